package plan

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/spreadpack/spreadpack/internal/rebalance/candidate"
)

// Some holds are about a pod and its target together. The search passes such targets
// over in silence, so once it has ended, these functions ask which of them mattered.

// heldFromWidening looks for a move that would spread a workload further, and that only a difference between the two
// machines, such as their architecture, rules out. It returns the hold of the first such move, or else the zero Hold.
func (s *search) heldFromWidening(r *replicas) candidate.Hold {
	for _, source := range s.sourcesOf(r) {
		set := source.set
		from := source.from
		minPreference := set.minPreference(from)
		for _, to := range set.shape.nodes {
			hold := set.routeHold(from, to)
			// The hold must be the only obstacle: the target must suit the pod's own preferences and spread rules.
			if !hold.Holds() || !set.suits(from, to, minPreference) {
				continue
			}
			if _, spreadsFurther := r.widening(set, from, to, to.used); spreadsFurther {
				return hold
			}
		}
	}
	return candidate.Hold{}
}

// heldFromEmptying returns the holds that keep nodes from being emptied, with one entry for each workload and hold that
// counts its pods.
func (s *search) heldFromEmptying() (left []Left) {
	positions := map[Left]int{}
	for _, n := range s.nodes {
		for _, held := range holdsAgainstEmptying(n) {
			if _, known := positions[held]; !known {
				positions[held] = len(left)
				left = append(left, held)
			}
			left[positions[held]].Pods++
		}
	}
	return left
}

// holdsAgainstEmptying returns an entry for each of a node's pods that could be packed onto another node if it were not
// for a hold. It returns nothing if the node would stay in use even without those holds.
func holdsAgainstEmptying(from *node) (left []Left) {
	if !mayBeEmptied(from) {
		return nil
	}
	for _, set := range largestFirst(from, from.movable) {
		// This pod has somewhere to go, so it is not what keeps the node.
		if set.bestTarget(from, takesPacking) != nil {
			continue
		}
		hold := set.heldFromPacking(from)
		// This pod has nowhere to go in any case, so the other pods' holds do not matter.
		if !hold.Holds() {
			return nil
		}
		left = append(left, Left{Hold: hold, Workload: set.replicas.ID})
	}
	return left
}

// heldFromPacking returns the hold that keeps one of the set's pods off a node that it could otherwise be packed onto. It
// returns the zero Hold if there is no such node.
func (s *set) heldFromPacking(from *node) candidate.Hold {
	minPreference := s.minPreference(from)
	for _, to := range s.shape.nodes {
		if to.pods() == 0 || to.onlyUrgent || !s.packs(from, to, to.used) {
			continue
		}
		hold := cmp.Or(s.routeHold(from, to), to.packingHold(len(to.movable)))
		if hold.Holds() && s.suits(from, to, minPreference) {
			return hold
		}
	}
	return candidate.Hold{}
}

// leftByGoals returns what has kept each goal from being reached. A hold that stands in the way of two goals is listed
// once.
func (s *search) leftByGoals() (left []Left) {
	said := sets.New[Left]()
	for _, goal := range s.Goals {
		// s.drained is the moves that unblock a drain. A plan that has some has no others, so it reports only on the
		// drains goal, which comes first.
		if len(s.drained) > 0 && !goal.Traits().IsDrain {
			break
		}
		for _, l := range goal.left(s) {
			// Entries are compared without their number of pods, which may differ between goals.
			if subject := (Left{Hold: l.Hold, Workload: l.Workload, Node: l.Node}); !said.Has(subject) {
				said.Insert(subject)
				left = append(left, l)
			}
		}
	}
	return left
}

// withoutDrained removes the entries of the workloads that move for a drain. The holds that the other goals have found for
// them would contradict those moves.
func (s *search) withoutDrained(left []Left) []Left {
	return slices.DeleteFunc(left, func(l Left) bool {
		return slices.ContainsFunc(s.drained, func(m Move) bool { return m.Owner == l.Workload })
	})
}
