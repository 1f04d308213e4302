package placeholder

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/spreadpack/spreadpack/internal/cluster/diagnose"
	"github.com/spreadpack/spreadpack/internal/cluster/measure"
	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/rebalance/candidate"
	"github.com/spreadpack/spreadpack/internal/rebalance/plan"
)

// A shortfall is a workload that has more replicas than zones, and could have another zone.
type shortfall struct {
	*measure.Workload
	// name is the workload's name in annotations and Events.
	name string
	// lacks has the known zones in which the workload has no working replica.
	lacks sets.Set[string]
	// pod is a replica, and node the node in service that it runs on.
	pod   *v1.Pod
	node  *v1.Node
	rules *rules
}

// nameOf returns a workload's name as it appears in annotations and Events, such as "Deployment/shop/web".
func nameOf(id workload.ID) string { return fmt.Sprintf("%s/%s/%s", id.Kind, id.Namespace, id.Name) }

// pool returns the name of the Karpenter NodePool that the sample replica runs in, or "".
func (s *shortfall) pool() string { return s.node.Labels[diagnose.KarpenterLabel] }

// A wish is a move that would give a workload another zone, and that lacks only a node in that zone.
type wish struct {
	*shortfall
	zone string
	gain plan.Gain
}

// noteWins tells the back-off memory how many zones each workload covers now, so that it can tell when one is lost again.
// A planned move into a missing zone counts as made already, because the zone could be won and lost before the next reading.
func (r *Round) noteWins() {
	// gained is 1 for a workload that has such a move, however many it has.
	gained := map[workload.ID]int{}
	for _, planned := range r.Plan.Moves {
		s := r.shortfalls[nameOf(planned.Workload)]
		if s == nil {
			continue
		}
		target := world.Get[*v1.Node](r.World, "", planned.To)
		if s.lacks.Has(target.Labels[s.rules.zoneLabel]) {
			gained[s.ID] = 1
		}
	}
	for _, w := range r.Measured.Workloads {
		// Just after an autoscaler has evicted some pods, only the controller's spec has the true number of replicas.
		replicas := max(len(w.Pods), workload.ReplicasOf(r.World.ControllerOf(w.ID)))
		r.memory.noteZones(nameOf(w.ID), w.Zones.Covered+gained[w.ID], replicas)
	}
}

// findShortfalls sets r.shortfalls to the workloads that could gain a zone, even one that has no node yet.
func (r *Round) findShortfalls() {
	r.shortfalls = map[string]*shortfall{}
	for _, w := range r.Measured.Workloads {
		profile, isKnown := r.World.Profile(w.Scheduler)
		// A new node is of use only to a workload that SpreadPack spreads, that runs indefinitely, and
		// that has more working replicas than zones.
		if !isKnown || !profile.Spreads || !w.IsLasting() || w.Zones.Covered >= w.Up() {
			continue
		}
		s := &shortfall{Workload: w, name: nameOf(w.ID)}
		// A zone with no node is known only from --zones or a NodePool. Those that have a replica are struck off below.
		s.lacks = r.Measured.Everywhere.Domains(measure.ZonesOf(profile)).Clone().Insert(r.Zones...).Delete("")
		for _, pool := range r.pools {
			s.lacks.Insert(pool.zones(profile.Policy.ZoneLabels)...)
		}
		for _, pod := range w.Pods {
			node := world.Get[*v1.Node](r.World, "", pod.Spec.NodeName)
			if node == nil || measure.IsDown(node) {
				continue
			}
			s.lacks.Delete(profile.Zone(node))
			// Any such replica will do as the pattern for the placeholder, and its node for the node to ask for.
			if candidate.IsInService(node) && profile.Zone(node) != "" && r.Options.Includes(pod) {
				s.pod = pod
				s.node = node
			}
		}
		if s.pod != nil && s.lacks.Len() > 0 {
			s.rules = rulesOf(s.pod, s.node, &profile)
			r.shortfalls[s.name] = s
		}
	}
}

// findWishes sets r.wishes. It adds imaginary nodes to the zones that workloads lack, and sees which pods
// the planner would move there. So a node is requested only if every rule of a move would let a pod use it.
func (r *Round) findWishes(ctx context.Context) error {
	// short has the workloads that lack a zone, except those that are backing off after earlier requests.
	short := map[workload.ID]*shortfall{}
	for _, s := range r.shortfalls {
		if !r.isResting(s) {
			short[s.ID] = s
		}
	}
	// A workload that the plan can already protect better on existing nodes does that first.
	for _, planned := range r.Plan.Moves {
		if planned.Gain.IsUrgent {
			delete(short, planned.Workload)
		}
	}
	workingZones := sets.New[string]()
	zoneOf := r.World.SpreadProfile("").Zone
	for _, node := range r.Measured.Everywhere.Nodes {
		if !measure.IsDown(node) {
			workingZones.Insert(zoneOf(node))
		}
	}
	return r.World.Try(ctx, func() error {
		// A zone with no working node may have an outage, so it is tried only after the working zones.
		if err := r.wishIn(ctx, short, workingZones.Has); err != nil {
			return err
		}
		return r.wishIn(ctx, short, func(zone string) bool { return !workingZones.Has(zone) })
	})
}

// wishIn adds imaginary nodes to the chosen zones, and simulates the moves that would spread the workloads in short, which
// lack a zone. It appends a wish to r.wishes for each zone that a workload gains. The nodes and the moves stay in the world.
func (r *Round) wishIn(ctx context.Context, short map[workload.ID]*shortfall, isChosen func(zone string) bool) error {
	added, pods := r.imagineNodes(short, isChosen)
	if len(added) == 0 {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(added)) {
		if err := r.World.Apply(ctx, added[name]); err != nil {
			return err
		}
	}
	options := r.Options
	options.Goals = []plan.Goal{plan.Spread}
	options.Covers = pods.Has
	report, err := plan.Play(ctx, r.World, options)
	if err != nil {
		return err
	}
	type workloadInZone struct{ workload, zone string }
	wished := sets.New[workloadInZone]()
	for _, planned := range report.Moves {
		s := short[planned.Workload]
		target := added[planned.To]
		if s == nil || target == nil {
			continue
		}
		// Only the first move into a missing zone is worth a node. Others only gain a pool, or even the zones out.
		zone := target.Labels[s.rules.zoneLabel]
		key := workloadInZone{s.name, zone}
		if s.lacks.Has(zone) && !wished.Has(key) {
			wished.Insert(key)
			r.wishes = append(r.wishes, wish{shortfall: s, zone: zone, gain: plan.Gain{Traits: plan.Spread.Traits(), Workload: s.ID}})
		}
	}
	return nil
}

// imagineNodes returns, by name, one imaginary node for each zone and kind of node that a workload in short lacks and could
// use. It skips the zones that are not chosen, or are backing off after a failed request. It also returns the pods of the
// workloads that could use those nodes.
func (r *Round) imagineNodes(short map[workload.ID]*shortfall, isChosen func(zone string) bool) (map[string]*v1.Node, sets.Set[*v1.Pod]) {
	nodes := map[string]*v1.Node{}
	pods := sets.New[*v1.Pod]()
	for _, id := range slices.SortedFunc(maps.Keys(short), workload.ID.Compare) {
		s := short[id]
		for zone := range s.lacks {
			if !isChosen(zone) || r.memory.isPaused(place{zone, s.rules.kind}) {
				continue
			}
			// Workloads with the same node rules get the same name, and so share the node.
			name := "new-" + s.rules.kind + "-" + zone
			node := cmp.Or(nodes[name], hugeNodeLike(s, name, zone))
			if placement.ReachOf(s.pod).Admits(node) {
				nodes[name] = node
				pods.Insert(s.Pods...)
			}
		}
	}
	return nodes, pods
}

// hugeNodeLike returns an imaginary node like the one that the shortfall's replica runs on, but in the given zone.
// It is a thousand times as large, and so stands for as many nodes as an autoscaler might add.
func hugeNodeLike(s *shortfall, name, zone string) *v1.Node {
	const times = 1000
	node := world.NodeLike(s.node, name)
	world.Relabel(node, s.node.Labels[s.rules.zoneLabel], zone)
	for what, amount := range node.Status.Allocatable {
		node.Status.Allocatable[what] = *resource.NewQuantity(amount.Value()*times, amount.Format)
	}
	return node
}

// memoryLimitOf returns a pod's memory limit in bytes. No pod is moved to a node that has less memory than that.
func memoryLimitOf(pod *v1.Pod) int64 {
	limits := resourcehelper.PodLimits(pod, resourcehelper.PodResourcesOptions{})
	return limits.Memory().Value()
}
