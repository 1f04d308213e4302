package plan

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/spreadpack/spreadpack/internal/rebalance/candidate"
)

// A set is those of a candidate's pods that may be moved. The model treats them as interchangeable: each takes the load
// need, which is that of the pod that would replace it.
type set struct {
	*candidate.Candidate
	count    int
	model    *model
	replicas *replicas
	profile  *layout
	tenant   string
	need     load
	shape    *shape

	// evensNodes and evensZones are whether the pods' own rules ask to spread them over nodes, and over zones.
	evensNodes, evensZones bool
	// ruledOut is the targets that have failed when they were played in the world.
	ruledOut sets.Set[*node]
	// costs has the own deletion costs of the pods that each node began with, lowest
	// first. It is nil if none of them has one.
	costs map[*node][]int
}

// A shape says how well each node's labels and taints suit a pod. Pods with equal node rules share one.
type shape struct {
	// nodes is those within reach, and has says the same by node.
	nodes []*node
	has   []bool
	// preference is, by node, the scheduler's score for soft taints and preferred node affinity.
	preference []int64
	// isReluctant says, by node, whether SpreadPack avoids the node for a reason that does not depend on its pods.
	isReluctant []bool
	// hasPreferences is whether the nodes within reach differ in preference.
	hasPreferences bool
}

func (s *set) isLone() bool { return s.replicas.IsLone() }

// fits reports whether the node would have room for a pod of the set, if its other pods took the load used.
func (s *set) fits(n *node, used load) bool {
	return n.size.Covers(used.Requested.Plus(s.need.Requested)) && s.fitsSpecials(n, used)
}

// fitsSpecials is the part of fits for the special resources, such as GPUs.
func (s *set) fitsSpecials(n *node, used load) bool {
	for i, asked := range &s.need.specials {
		if asked > 0 && used.specials[i]+asked > n.specials[i] {
			return false
		}
	}
	return true
}

// isWelcome reports whether a pod of the set fits a node that has the load used, and SpreadPack would not be reluctant to
// put it there. With headroom, that means that the pod must also leave the headroom free.
func (s *set) isWelcome(n *node, used load) bool {
	if s.profile.Policy.HeadroomPercent == 0 {
		return s.fits(n, used) && !s.shape.isReluctant[n.id]
	}
	return s.profile.usable[n.id].Covers(used.Assumed.Plus(s.need.Assumed)) && s.fitsSpecials(n, used) && !s.shape.isReluctant[n.id]
}

// fullness returns how full the node would be with one more pod of the set, as a share of its scarcest resource.
func (s *set) fullness(n *node) float64 { return n.shareOf(n.used.Plus(s.need)) }

// costOn returns the deletion cost of the next of the set's pods to leave a node. The cheapest pods leave first.
func (s *set) costOn(n *node) int {
	costs := s.costs[n]
	if len(costs) == 0 {
		return 0
	}
	// The model does not track single pods, so the number that are gone is those that the node began with, less those that
	// it has now. With the costs 1, 5 and 9 and two pods now, one is gone, and the next costs 5. If pods have arrived,
	// gone may be negative.
	gone := len(costs)
	for _, other := range n.movable {
		gone -= bit(other == s)
	}
	return costs[max(0, gone)]
}

// minPreference returns the lowest preference that a target may have, for a pod that leaves the node from. A move must not
// take the pod to a node that it prefers less than its own. Nor can it pass over a more preferred node that has room,
// since the scheduler would choose that node in spite of the steering.
func (s *set) minPreference(from *node) int64 {
	least := s.shape.preference[from.id]
	if s.shape.hasPreferences {
		for _, n := range s.shape.nodes {
			if !s.fits(n, n.used) {
				continue
			}
			// A pod that spreads over nodes is not drawn to a node that has one of its peers.
			if s.evensNodes && s.replicas.on(n) != 0 {
				continue
			}
			least = max(least, s.shape.preference[n.id])
		}
	}
	return least
}

// mayGo reports whether a move passes the rules that apply to every move, whatever its goal. It does not check for room.
func (s *set) mayGo(from, to *node, minPreference int64) bool {
	return s.suits(from, to, minPreference) && !s.routeHold(from, to).Holds()
}

// routeHold returns what keeps the set's pods from going from one node's kind of machine to the other's, such as another
// architecture.
func (s *set) routeHold(from, to *node) candidate.Hold {
	return s.RouteHold(from.machine, to.machine, s.replicas.onDemand)
}

// suits reports whether a target is open to the set's pods, and agrees with their own preferences and spread rules.
func (s *set) suits(from, to *node, minPreference int64) bool {
	switch {
	case to == from || to.isClosed || s.shape.preference[to.id] < minPreference:
		return false
	// After too many targets have failed in the world, the set is given up.
	case s.ruledOut.Has(to) || s.ruledOut.Len() >= maxRuledOut:
		return false
	// A pod that spreads over nodes moves only to a node with fewer of its workload's pods.
	case s.evensNodes && s.replicas.on(to) >= s.replicas.on(from):
		return false
	case s.evensZones && s.replicas.tilts(from, to):
		return false
	}
	return true
}

// isInUse reports whether the node has pods, or was opened for packing. A node that has only Jobs' pods does not count,
// since it will be empty once they have ended.
func isInUse(n *node) bool {
	return (n.pods() > 0 || n.isOpened) && !n.packingHold(len(n.movable)).Holds()
}

// takesPacking reports whether pods may be moved to the node in order to save room.
func takesPacking(n *node) bool { return isInUse(n) && !n.onlyUrgent }

// largestFirst returns the sets sorted by the share of the node that one of their pods takes, largest first. Ties go by
// name.
func largestFirst(n *node, sets []*set) []*set {
	return slices.SortedFunc(slices.Values(sets), func(a, b *set) int {
		return cmp.Or(-cmp.Compare(n.shareOf(a.need), n.shareOf(b.need)), a.Compare(b.ID))
	})
}

// packs reports whether a pod of the set can be packed onto the node to, if that has the load used. The pod must be
// welcome there, and its workload must lose no spread.
func (s *set) packs(from, to *node, used load) bool {
	return s.isWelcome(to, used) && s.replicas.Spread.Keeps(s.replicas.sites[from.id], s.replicas.sites[to.id])
}

// bestTarget returns the best of the allowed nodes to pack one of the set's pods onto, or nil if none would take it.
func (s *set) bestTarget(from *node, isAllowed func(*node) bool) (best *node) {
	minPreference := s.minPreference(from)
	compared := 0
	for to := range s.targets {
		// Once there is a target, only maxCompared more nodes are looked at.
		compared += bit(best != nil)
		if compared > maxCompared {
			break
		}
		// The cheap tests come first, since this is where a plan spends its time. A pod is welcome on a node that has room
		// for it, and that SpreadPack does not avoid.
		if !s.isWelcome(to, to.used) || !isAllowed(to) {
			continue
		}
		if best != nil && !s.isBetterTarget(from, to, best) {
			continue
		}
		// mayGo has the rules for any move, and packs adds that the workload must lose no spread.
		if s.mayGo(from, to, minPreference) && s.packs(from, to, to.used) {
			best = to
		}
	}
	return best
}

// isBetterTarget reports whether node a is better than node b to pack a pod from the node from onto. The first line below
// that tells them apart decides.
func (s *set) isBetterTarget(from, a, b *node) bool {
	return cmp.Or(
		// The tenant is on it already.
		bit(b.tenants[s.tenant] > 0)-bit(a.tenants[s.tenant] > 0),
		// It is in use.
		bit(isInUse(b))-bit(isInUse(a)),
		// It will never be emptied.
		bit(b.isKept)-bit(a.isKept),
		// It does not make the zones less even.
		bit(s.replicas.tilts(from, a))-bit(s.replicas.tilts(from, b)),
		// For a lone replica, it has fewer other lone replicas, so that its loss takes fewer workloads down.
		bit(s.isLone())*(a.lone-b.lone),
		// It is the tighter fit.
		-cmp.Compare(s.fullness(a), s.fullness(b)),
		// The scheduler fills it first.
		a.order.Compare(b.order),
	) < 0
}
