package plan

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/rebalance/candidate"
)

// spreadGoal gives workloads the zones and pools that they could have.
type spreadGoal struct{}

func (spreadGoal) Traits() Traits { return Traits{Goal: "spread", IsDefault: true, IsUrgent: true} }

// pursue spreads each workload further, one pod at a time, until it is no longer short or no move helps.
func (spreadGoal) pursue(ctx context.Context, s *search) error {
	for _, r := range s.workloads {
		for r.Spread.IsShort() {
			landings, err := s.landingsOf(ctx, r)
			if err != nil {
				return err
			}
			widened, err := s.attempt(ctx, Gain{Workload: r.ID}, func() bool { return s.widen(r, landings) })
			if err != nil {
				return err
			}
			if !widened {
				break
			}
		}
	}
	return nil
}

// left returns the workloads that have movable pods, but are still short of zones or pools. It returns none if the limit
// on moves has cut the search short, since that may be the only reason.
func (spreadGoal) left(s *search) (left []Left) {
	for _, r := range s.workloads {
		if !s.cutShort && r.Spread.IsShort() {
			hold := cmp.Or(s.heldFromWidening(r), candidate.Hold{Reason: candidate.NoPlace})
			left = append(left, Left{Hold: hold, Workload: r.ID, Pods: r.Up()})
		}
	}
	return left
}

// A widening is a move that spreads a workload further.
type widening struct {
	step
	change      placement.Change
	isReluctant bool
}

// widening describes the move of a pod of the set to a node that has the load used. It also reports whether the move is
// worth making: the pod fits, no zone is lost, and the workload's spread improves.
func (r *replicas) widening(set *set, from, to *node, used load) (widening, bool) {
	w := widening{step{set: set, from: from, to: to}, r.change(from, to), !set.isWelcome(to, used)}
	if w.isReluctant {
		w.change = w.change.OntoReluctant()
	}
	return w, set.fits(to, used) && !w.change.LosesZone() && r.Spread.Compare(w.change, placement.Change{}) > 0
}

// landingsOf asks the scheduler where the workload's pods that can only be restarted would land, since nothing can steer
// those. Each key is a source: a step with a set and the node to leave, but no target. The value is the name of the node
// that the pod would land on, or "" if it would fit nowhere.
func (s *search) landingsOf(ctx context.Context, r *replicas) (map[step]string, error) {
	landings := map[step]string{}
	// Most workloads move with a surge pod, and need not have their sources worked out.
	if !slices.ContainsFunc(r.sets, func(set *set) bool { return !set.Surges() }) {
		return landings, nil
	}
	for _, source := range s.sourcesOf(r) {
		if !source.set.Surges() {
			node, err := source.set.Landing(ctx, s.player.pick(source.set, source.from.Name))
			if err != nil {
				return nil, err
			}
			landings[source] = node
		}
	}
	return landings, nil
}

// widen takes the step on the model that spreads a workload best, and reports whether there is one. If no node has room
// for such a step, it first moves another pod out of the way. landings has, for each source whose pod cannot be steered,
// the node on which the scheduler would put it.
func (s *search) widen(r *replicas, landings map[step]string) bool {
	var best widening
	// A source is a set of the workload, and a node from which it is worth taking one of the set's pods.
	sources := s.sourcesOf(r)
	for _, source := range sources {
		set := source.set
		from := source.from
		minPreference := set.minPreference(from)
		landing, isUnsteered := landings[source]
		var compared int
		for to := range set.targets {
			// A pod that nothing steers goes where the scheduler puts it, so no other target counts.
			if isUnsteered && to.Name != landing {
				continue
			}
			if !set.fits(to, to.used) || !set.mayGo(from, to, minPreference) {
				continue
			}
			w, spreadsFurther := r.widening(set, from, to, to.used)
			if spreadsFurther && (best.set == nil || r.prefers(w, best)) {
				best = w
			}
			// Once there is a step to take, only maxCompared more targets are compared for each source.
			compared += bit(best.set != nil)
			if compared > maxCompared {
				break
			}
		}
	}
	if best.set != nil {
		s.take(best.set, best.from, best.to)
		return true
	}
	return s.widenByPush(r, sources)
}

// widenByPush spreads a workload further by two moves on the model: another pod leaves a full node, and a pod from one
// of the sources takes its room. It uses the first source for which that works, and reports whether there was one.
func (s *search) widenByPush(r *replicas, sources []step) bool {
	anyNode := func(*node) bool { return true }
	for _, source := range sources {
		// Only a surge pod can be steered to the room that is made. A restarted pod might land elsewhere.
		if !source.set.Surges() {
			continue
		}
		widens := func(to *node, used load) bool {
			_, spreadsFurther := r.widening(source.set, source.from, to, used)
			return spreadsFurther
		}
		// The workload's pod must go to a node where it widens the spread. The other pod may go to any node.
		pushed := s.pushIn(source.set, source.from, widens, anyNode)
		if pushed {
			return true
		}
	}
	return false
}

// sourcesOf returns the nodes from which it is worth taking one of a workload's pods, as steps without a target. The
// workload has a set of movable pods for each owner. For each set, it gives only the best node of those that share a
// zone, a pool and a kind of machine, since a move from the others would gain no more.
func (s *search) sourcesOf(r *replicas) (sources []step) {
	type group struct {
		zone, pool string
		kind       candidate.MachineKind
	}
	for _, set := range r.sets {
		var nodes []*node
		for name := range r.Spread.Nodes() {
			if slices.Contains(s.byName[name].movable, set) {
				nodes = append(nodes, s.byName[name])
			}
		}
		slices.SortFunc(nodes, func(a, b *node) int { return r.compareSources(step{set: set, from: a}, step{set: set, from: b}) })
		seen := sets.New[group]()
		for _, n := range nodes {
			if g := (group{r.sites[n.id].Zone, r.sites[n.id].Pool, n.machine.Kind}); !seen.Has(g) {
				seen.Insert(g)
				sources = append(sources, step{set: set, from: n})
			}
		}
	}
	return sources
}

// compareSources is negative if a has the better source to take a pod from. It prefers the zone and then the node with
// most of the workload's pods, then the lowest deletion cost, then a node that may be emptied, and then the node with the
// fewest pods.
func (r *replicas) compareSources(a, b step) int {
	return cmp.Or(
		-cmp.Compare(r.inZone(a.from), r.inZone(b.from)),
		-cmp.Compare(r.on(a.from), r.on(b.from)),
		cmp.Compare(a.cost(), b.cost()),
		bit(a.from.isKept)-bit(b.from.isKept),
		cmp.Compare(a.from.pods(), b.from.pods()),
		cmp.Compare(a.from.id, b.from.id),
	)
}

// prefers reports whether a is a better move than b. The greater gain in spread wins, then a target that is not reluctant,
// then the target zone with fewer of the workload's pods. The targets and then the sources break ties.
func (r *replicas) prefers(a, b widening) bool {
	return cmp.Or(
		-r.Spread.Compare(a.change, b.change),
		bit(a.isReluctant)-bit(b.isReluctant),
		cmp.Compare(r.inZone(a.to), r.inZone(b.to)),
		compareTargets(a.step, b.step),
		r.compareSources(a.step, b.step),
	) < 0
}

// compareTargets is negative if a has the better target. Best is the fullest node that the tenant is on. Next is the
// roomiest node in use, where the tenant's other pods can follow, and last is an empty node.
func compareTargets(a, b step) int {
	isHostA, isHostB := a.to.tenants[a.set.tenant] > 0, b.to.tenants[b.set.tenant] > 0
	roomier := cmp.Compare(a.set.fullness(a.to), b.set.fullness(b.to))
	if isHostA && isHostB {
		return -roomier
	}
	return cmp.Or(bit(isHostB)-bit(isHostA), bit(isInUse(b.to))-bit(isInUse(a.to)), roomier)
}
