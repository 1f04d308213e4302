package plan

import (
	"math"
	"slices"
)

const (
	// maxSwaps bounds the swaps that are made to empty one node. Each costs up to three moves.
	maxSwaps = 64
	// A check looks at one target, or weighs one swap. checksPerSwap bounds the checks for finding one swap. A whole plan
	// may make swapChecks, and swapChecksByNode more for each node.
	checksPerSwap    = 1 << 14
	swapChecks       = 1 << 22
	swapChecksByNode = 1 << 12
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

// A swap puts one pod (in) on a target node (to), in exchange for one or two of that node's pods (out).
type swap struct {
	in  *set
	to  *node
	out []*set
	// gain is the weight of the incoming pod, less that of the outgoing ones. A weight says how hard a pod is to place.
	// The gain may be negative.
	gain float64
}

// swap trades one of the pods that are left on s.from, the node being emptied, for one or two pods of a target node that
// should be easier to place. It makes the best swap that it finds on the model, and reports whether there was one.
func (s *swapper) swap() bool {
	s.swaps++
	if s.swaps > maxSwaps || s.swapChecksLeft <= 0 {
		return false
	}
	// movable has a set once for each of its pods, and one look at each set is enough.
	waiting := slices.Compact(largestFirst(s.from, s.from.movable))
	// Each time that a set is stuck here, it counts as harder to place, so that the swaps do not go round in circles.
	for _, set := range waiting {
		s.stuck[set]++
	}
	best := swap{gain: math.Inf(-1)}
	for _, in := range waiting {
		minPreference := in.minPreference(s.from)
		// Each waiting set gets an equal share of the checks, so that the first cannot use them all.
		stopAt := s.swapChecksLeft - checksPerSwap/len(waiting)
		for to := range in.targets {
			s.swapChecksLeft--
			// mayGo checks the rules, and packs the room and the spread. With an empty load, it asks whether the node
			// would take the pod once enough others have left.
			if s.isTarget(to) && in.mayGo(s.from, to, minPreference) && in.packs(s.from, to, load{}) {
				best = s.bestOnto(to, in, best)
			}
			if s.swapChecksLeft < stopAt {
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

// bestOnto tries swapping a pod of the set in, which is on the node being emptied, for each pod and each pair of pods on
// the node to. It returns the swap with the greatest gain, or best if none beats that.
func (s *swapper) bestOnto(to *node, in *set, best swap) swap {
	// mayGoOut reports whether a pod may leave the target for s.from, the node being emptied, if that has the load used.
	mayGoOut := func(out *set, used load) bool {
		isOtherWorkload := out.replicas != in.replicas
		return isOtherWorkload && !out.PackingHold.Holds() && out.packs(to, s.from, used) &&
			out.shape.has[s.from.id] && out.mayGo(to, s.from, out.minPreference(to))
	}
	// consider weighs the swap for the pods out, whose loads add up to freed, and stores it in best if it is better and
	// allowed. It returns true only if the swap would be better, but frees too little room for the incoming pod.
	consider := func(freed load, gain float64, out ...*set) (needsMoreRoom bool) {
		s.swapChecksLeft--
		if gain <= best.gain {
			return false
		}
		if !in.isWelcome(to, to.used.Minus(freed)) {
			return true
		}
		// The outgoing pods go to s.from, so the second must fit there beside the first. If out has only one pod, the
		// two checks are the same.
		last := out[len(out)-1]
		usedBeforeLast := s.from.used.Plus(freed).Minus(last.need)
		allMayGoOut := mayGoOut(out[0], s.from.used) && mayGoOut(last, usedBeforeLast)
		// The target must not be left with only Jobs' pods, since it would then count as about to be empty.
		if allMayGoOut && !to.packingHold(len(to.movable)-len(out)).Holds() {
			best = swap{in, to, slices.Clone(out), gain}
		}
		return false
	}
	for i, first := range to.movable {
		// A weight says how hard a pod is to place, so a swap gains by leaving easier pods on s.from.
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
