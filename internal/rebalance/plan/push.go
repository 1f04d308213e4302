package plan

import (
	"cmp"
	"slices"
)

// maxPushes bounds the pods that are tried for pushing aside. Each try looks at all
// nodes, and the smallest pods are the likeliest to find a home.
const maxPushes = 24

// pushIn makes room for a pod of the set in, which is on the node from. It moves one other pod off a target, and then
// moves this pod there. It reports whether it has taken those two steps. admits says whether a target with the given load
// is of use to this pod, and isAllowed says where the other pod may go. That pod's workload loses no spread by its move.
func (s *search) pushIn(in *set, from *node, admits func(to *node, used load) bool, isAllowed func(*node) bool) bool {
	for _, push := range pushesFor(in, from, s.goal.IsUrgent, admits) {
		if next := push.set.bestTarget(push.from, isAllowed); next != nil {
			s.take(push.set, push.from, next)
			s.take(in, from, push.from)
			return true
		}
	}
	return false
}

// pushesFor finds pods to push out of the way of an incoming pod, which belongs to the set in and is on the node from. It
// returns up to maxPushes, smallest first, of which any one would make enough room by leaving its node. Each is a step
// with a set and a source, but no target yet. admits says whether a node with the given load is of use to the incoming
// pod. If isUrgent is set, the holds against packing do not apply.
func pushesFor(in *set, from *node, isUrgent bool, admits func(*node, load) bool) (pushes []step) {
	size := func(s *set) float64 { return from.shareOf(s.need) }
	smallestFirst := func(a, b step) int {
		return cmp.Or(cmp.Compare(size(a.set), size(b.set)), a.set.Compare(b.set.ID), cmp.Compare(a.cost(), b.cost()))
	}
	minPreference := in.minPreference(from)
	// When packing, a pushed pod needs room on a node in use. If none has room for the incoming pod, there is no use in
	// pushing out a pod that is at least as large.
	hasRoom := func(n *node) bool { return n != from && takesPacking(n) && in.isWelcome(n, n.used) }
	lacksRoom := !isUrgent && !slices.ContainsFunc(in.shape.nodes, hasRoom)
	var compared int
	for n := range in.targets {
		// Once there is a pod to push, only maxCompared more nodes are looked at.
		compared += bit(len(pushes) > 0)
		if compared > maxCompared {
			break
		}
		// Asking whether the node would do if it were empty rules out most nodes at once.
		if len(n.movable) == 0 || !in.mayGo(from, n, minPreference) || !admits(n, load{}) {
			continue
		}
		// The node must still be worth packing onto once the pushed pod has left, hence the -1. It is not if only Jobs'
		// pods would remain, since it is then about to be empty.
		if !isUrgent && n.packingHold(len(n.movable)-1).Holds() {
			continue
		}
		for i, out := range n.movable {
			isTooLarge := lacksRoom && out.need.covers(in.need)
			isHeld := out.PackingHold.Holds() && !isUrgent
			// A pod of the same workload would undo the gain, and no pod is restarted just to make room.
			mustStay := out.replicas == in.replicas || isHeld || !out.Surges()
			// The list is full, and this pod is no smaller than the largest in it.
			missesTheList := len(pushes) == maxPushes && size(out) >= size(pushes[maxPushes-1].set)
			if isTooLarge || mustStay || missesTheList {
				continue
			}
			usedWithoutOut := n.used.Minus(out.need)
			if !in.fits(n, usedWithoutOut) {
				continue
			}
			// movable has a set once for each of its pods, and targets may yield a node twice.
			push := step{set: out, from: n}
			isRepeat := slices.Index(n.movable, out) != i || slices.Contains(pushes, push)
			if isRepeat || !admits(n, usedWithoutOut) {
				continue
			}
			pushes = append(pushes, push)
			slices.SortStableFunc(pushes, smallestFirst)
			pushes = pushes[:min(len(pushes), maxPushes)]
		}
	}
	return pushes
}
