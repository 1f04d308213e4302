package plan

import (
	"math"
	"slices"
)

const (
	// maxSwaps bounds the swaps that are made to empty one node. Each costs up to three moves.
	maxSwaps = 64
	// A step weighs one swap. These bound the steps for finding one, and for a plan: so many, and more for each node.
	stepsPerSwap    = 1 << 14
	swapSteps       = 1 << 22
	swapStepsByNode = 1 << 12
)

// A swapper trades the pods that fit nowhere for others, which then wait on the node that is being emptied.
type swapper struct {
	*search
	from     *node
	isTarget func(*node) bool
	// stuck counts how often a set has been left on the node. It weighs more each time, so that
	// the swaps do not go round in circles, and the pods that are hard to place end up placed.
	stuck map[*set]int
	swaps int
}

// A swap is of one pod for one or two on another node.
type swap struct {
	in  *set
	to  *node
	out []*set
	// gain is how much less weight is then left to place. It may be negative.
	gain float64
}

// swap trades one of the pods that are left on the node for one or two pods of another node, which should be easier to
// place. It takes the steps of the best swap that it finds, and reports whether there was one.
func (s *swapper) swap() bool {
	s.swaps++
	if s.swaps > maxSwaps || s.swapStepsLeft <= 0 {
		return false
	}
	// movable has a set once for each of its pods, and one look at each set is enough.
	waiting := slices.Compact(largestFirst(s.from, s.from.movable))
	for _, set := range waiting {
		s.stuck[set]++
	}
	best := swap{gain: math.Inf(-1)}
	for _, in := range waiting {
		minPreference := in.minPreference(s.from)
		// Each waiting set gets an equal share of the steps, so that the first cannot use them all.
		stopAt := s.swapStepsLeft - stepsPerSwap/len(waiting)
		for to := range in.targets {
			s.swapStepsLeft--
			// The empty load asks whether the node would take the pod once enough others have left.
			if s.isTarget(to) && in.mayGo(s.from, to, minPreference) && in.packs(s.from, to, load{}) {
				best = s.bestOnto(to, in, best)
			}
			if s.swapStepsLeft < stopAt {
				break
			}
		}
	}
	if best.in == nil {
		return false
	}
	// The other pods leave first, since each new pod must fit while its old one still runs.
	for _, out := range best.out {
		s.take(out, best.to, s.from)
	}
	s.take(best.in, s.from, best.to)
	return true
}

// bestOnto tries swapping a pod of the set in for each pod, and each pair of pods, on the node to. It returns the swap
// with the greatest gain, or best if none beats that.
func (s *swapper) bestOnto(to *node, in *set, best swap) swap {
	// mayCome reports whether a pod may move from to onto the node that is being emptied, if that has the load used.
	mayCome := func(out *set, used load) bool {
		return out.replicas != in.replicas && !out.PackingHold.Holds() && out.packs(to, s.from, used) &&
			out.shape.has[s.from.id] && out.mayGo(to, s.from, out.minPreference(to))
	}
	// consider makes the swap for the pods out, which free the load freed, the best so far if it is better and allowed.
	consider := func(freed load, gain float64, out ...*set) (needsMoreRoom bool) {
		s.swapStepsLeft--
		if gain <= best.gain {
			return false
		}
		if !in.isWelcome(to, to.used.Minus(freed)) {
			return true
		}
		// The pods wait on the node that is being emptied, so the last must fit there beside the first.
		last := out[len(out)-1]
		usedBeforeLast := s.from.used.Plus(freed).Minus(last.need)
		allMayCome := mayCome(out[0], s.from.used) && mayCome(last, usedBeforeLast)
		// They must not be all that keeps their node in use.
		if allMayCome && !to.packingHold(len(to.movable)-len(out)).Holds() {
			best = swap{in, to, slices.Clone(out), gain}
		}
		return false
	}
	for i, first := range to.movable {
		gain := s.weight(in) - s.weight(first)
		// A second pod only lowers the gain, so it is tried only if the first frees too little room.
		needsMoreRoom := consider(first.need, gain, first)
		if !needsMoreRoom {
			continue
		}
		for _, second := range to.movable[i+1:] {
			// The rules of spread are asked of one move at a time, so the two must be of different workloads.
			if second.replicas != first.replicas {
				consider(first.need.Plus(second.need), gain-s.weight(second), first, second)
			}
		}
	}
	return best
}

// weight estimates how hard a pod of the set is to place. It is the sum of the shares that the pod takes of each resource
// of the node being emptied, plus 30% for each time that the set has been stuck there. A pod with a quarter of the CPU and
// half of the memory weighs 0.75, and 1.2 once it has been stuck twice.
func (s *swapper) weight(set *set) float64 {
	share := func(part, all int64) float64 { return float64(part) / float64(max(1, all)) }
	bulk := share(set.need.Assumed.MilliCPU, s.from.size.MilliCPU) + share(set.need.Assumed.Memory, s.from.size.Memory)
	for i, asked := range &set.need.specials {
		bulk += share(asked, s.from.specials[i])
	}
	const growth = 0.3
	return bulk * (1 + growth*float64(s.stuck[set]))
}
