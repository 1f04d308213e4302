package plan

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
)

// A timeline is a plan's steps in their order, indexed by node and by workload. Merging two steps changes nothing for any
// other node or workload, so the indexes let a merge check only the steps that it affects.
type timeline struct {
	// steps has the zero step where one was merged away.
	steps []step
	// ofNode and ofWorkload hold positions in steps, in rising order.
	ofNode     map[*node][]int
	ofWorkload map[*replicas][]int
}

// merge shortens a plan. If one pod of a set goes from node a to b, and another from b to c, then one move from a to c has
// the same result. Two steps are merged only if all steps then still fit, keep their zones and meet no hold. The sets in
// except are left alone. The model must be as it was before the first step.
func merge(steps []step, except sets.Set[*set]) []step {
	t := timeline{steps: slices.Clone(steps), ofNode: map[*node][]int{}, ofWorkload: map[*replicas][]int{}}
	for i, s := range steps {
		t.list(i)
		t.ofWorkload[s.set.replicas] = append(t.ofWorkload[s.set.replicas], i)
	}
	// One merge may make another possible, so the passes go on until one merges nothing.
	for again := true; again; {
		again = false
		for i := range t.steps {
			if t.steps[i].set == nil || except.Has(t.steps[i].set) {
				continue
			}
			merged := t.mergeArrival(i)
			again = again || merged
		}
	}
	return slices.DeleteFunc(t.steps, func(s step) bool { return s.set == nil })
}

// list adds step i to the indexes of its source and its target. Entries are never removed, since suitsNode and
// mergeArrival skip a step that no longer concerns the node.
func (t *timeline) list(i int) {
	for _, n := range []*node{t.steps[i].from, t.steps[i].to} {
		if at, found := slices.BinarySearch(t.ofNode[n], i); !found {
			t.ofNode[n] = slices.Insert(t.ofNode[n], at, i)
		}
	}
}

// mergeArrival tries to merge step i with a step that takes a pod of the same set off step i's target, and reports whether
// it has. The two become one step, at the time of either, or no step at all if they cancel out.
func (t *timeline) mergeArrival(i int) bool {
	arrival := t.steps[i]
	// The list is copied because t.list may insert into it.
	for _, j := range slices.Clone(t.ofNode[arrival.to]) {
		departure := t.steps[j]
		if departure.set != arrival.set || departure.from != arrival.to {
			continue
		}
		merged := step{arrival.set, arrival.from, departure.to, arrival.gain}
		// A move must not take a pod to a node that it likes less than the one it leaves.
		if preference := merged.set.shape.preference; preference[merged.to.id] < preference[merged.from.id] {
			continue
		}
		// The merged step is tried at the time of each of the two. At the earlier time, the target may have no room yet.
		// At the later time, another pod may already need the room on the source.
		for _, at := range []int{i, j} {
			t.steps[i], t.steps[j] = step{}, step{}
			if merged.from != merged.to {
				t.steps[at] = merged
				t.list(at)
			}
			// The steps are replayed for the three nodes and the workload, to see that all of them still work.
			if t.suitsNode(arrival.from) && t.suitsNode(arrival.to) && t.suitsNode(departure.to) && t.suitsWorkload(arrival.set.replicas) {
				return true
			}
		}
		// Neither time works, so the two steps are put back.
		t.steps[i], t.steps[j] = arrival, departure
	}
	return false
}

// suitsNode replays the steps onto and off a node. It reports whether each pod that arrives fits and meets no hold, and
// each pod that leaves is there at that time.
func (t *timeline) suitsNode(n *node) bool {
	used := n.used
	movable := slices.Clone(n.movable)
	for _, i := range t.ofNode[n] {
		// A step that was merged away, or no longer touches the node, matches neither case.
		switch s := t.steps[i]; n {
		case s.to:
			// A node that has only Jobs left is about to be empty, so only an urgent move may go there.
			isHeld := !s.gain.IsUrgent && n.packingHold(len(movable)).Holds()
			if isHeld || !s.set.fits(n, used) {
				return false
			}
			used = used.Plus(s.set.need)
			movable = append(movable, s.set)
		case s.from:
			at := slices.Index(movable, s.set)
			if at < 0 {
				return false
			}
			used = used.Minus(s.set.need)
			movable = slices.Delete(movable, at, at+1)
		}
	}
	return true
}

// suitsWorkload replays a workload's steps. It reports whether none of them loses a zone, or has a hold on its route, as
// when the last on-demand replica would go to a spot node.
func (t *timeline) suitsWorkload(r *replicas) bool {
	spread := r.Spread.Clone()
	onDemand := r.onDemand
	for _, i := range t.ofWorkload[r] {
		s := t.steps[i]
		if s.set == nil {
			continue
		}
		from, to := r.sites[s.from.id], r.sites[s.to.id]
		if spread.Change(from, to).LosesZone() || s.set.RouteHold(s.from.machine, s.to.machine, onDemand).Holds() {
			return false
		}
		spread.Add(from, -1)
		spread.Add(to, +1)
		onDemand = onDemand.After(s.from.machine, s.to.machine)
	}
	return true
}
