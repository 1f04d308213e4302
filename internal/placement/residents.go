package placement

import (
	"hash/maphash"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Pods is the list of the pods on a node.
type Pods struct {
	Count int
	At    func(position int) *v1.Pod
	// Changed has, in rising order, the positions whose pod may not be the one that the index last saw there.
	Changed []int
}

// AllOf returns a list in which any pod may have changed.
func AllOf(pods []*v1.Pod) Pods {
	all := Pods{Count: len(pods), At: func(position int) *v1.Pod { return pods[position] }}
	for position := range pods {
		all.Changed = append(all.Changed, position)
	}
	return all
}

// isAsBefore reports whether the pod that the index last saw at a position is still there.
func (p Pods) isAsBefore(position int) bool {
	_, hasChanged := slices.BinarySearch(p.Changed, position)
	return 0 <= position && position < p.Count && !hasChanged
}

// A resident is what the index keeps of one pod on a node. It holds no pointer to the pod, or an idle profile
// would keep a whole cluster's old pods alive.
type resident struct {
	member
	role    role
	isReady bool
	// version is 0 for a pod that must be read each time.
	version version
}

// A version is a hash of the resourceVersion that a pod was read from. No two pods have the same one.
type version uint64

// versionOf returns the pod's version, or 0 if it has no resourceVersion.
func versionOf(pod *v1.Pod) version {
	if pod.ResourceVersion == "" {
		return 0
	}
	return version(maphash.String(groupSeed, pod.ResourceVersion))
}

// A role is what a pod means for the future of its node.
type role uint8

const (
	// bystander is a node's agent, a placeholder, or no pod at all.
	bystander role = iota
	// outgoing is a pod that is terminating, finished or being moved.
	outgoing
	// movable is a pod that will end, or that rebalancing may move.
	movable
	// anchor is a pod that keeps its node in use indefinitely.
	anchor
	roleCount
)

// A placeholder is the room that a placeholder pod holds, and that pod's position in its node's list.
type placeholder struct {
	position int
	Usage
}

// setPods brings a node's residents, and their counts in the census, in line with its list of pods. It looks only
// at the positions that have changed, so its cost follows their number.
func (x *Index) setPods(id NodeID, pods Pods) {
	// What soft rules have found on this node is now stale.
	x.sieve.spoil(id)
	x.selections.spoil(id)
	reserved := x.forgetChanged(id, pods)

	n := &x.nodes[id]
	// If the list has shrunk, take the residents past its end out of the counts.
	for _, gone := range n.residents[min(pods.Count, len(n.residents)):] {
		x.count(id, gone, -1)
	}
	n.residents = resized(n.residents, pods.Count)
	for _, position := range pods.Changed {
		pod := pods.At(position)
		before := n.residents[position]
		after := before
		// Most updates add or remove one pod and leave the others as they were. Read a pod only if it has a new
		// version, or none, since fetching its labels is the slow part.
		if before.version == 0 || before.version != versionOf(pod) {
			after = x.read(id, position, pod)
		}
		// A ReplicaSet's pod counts with the slot that was reserved for it, until its deletion cost records that
		// slot. Till then, put back the reservation that forgetChanged has dropped.
		held, isReserved := reserved[pod.UID]
		if isReserved && after.revision != notReplicaSet && !metav1.HasAnnotation(pod.ObjectMeta, v1.PodDeletionCost) {
			after.slot = held.slot
			n.reserve(pod.UID, reservation{held.slot, position})
		}
		if after.member != before.member || after.role != before.role {
			x.count(id, after, +1)
			x.count(id, before, -1)
		}
		n.residents[position] = after
	}
}

// forgetChanged drops what the index has noted about the node's pods at the positions that have changed:
// placeholders, the marks of moves, and slot reservations. setPods notes again those that still apply. It returns
// all the reservations that the node had before, since a pod with a reservation may only have changed its position.
func (x *Index) forgetChanged(id NodeID, pods Pods) map[types.UID]reservation {
	n := &x.nodes[id]
	n.placeholders = slices.DeleteFunc(n.placeholders, func(p placeholder) bool { return !pods.isAsBefore(p.position) })
	x.steers[id] = slices.DeleteFunc(x.steers[id], func(s steer) bool { return !pods.isAsBefore(s.position) })
	if len(x.steers[id]) == 0 {
		delete(x.steers, id)
	}
	reserved := n.reserved
	n.reserved = nil
	for uid, held := range reserved {
		if pods.isAsBefore(held.position) {
			n.reserve(uid, held)
		}
	}
	return reserved
}

// resized returns residents cut or extended to count elements. It gives back the memory of a list that has shrunk
// to less than half of its capacity.
func resized(residents []resident, count int) []resident {
	if count > len(residents) {
		return append(residents, make([]resident, count-len(residents))...)
	}
	if count < cap(residents)/2 {
		return slices.Clone(residents[:count])
	}
	return residents[:count]
}

// read returns the resident for the pod at a position of a node's list. If the pod is a placeholder or is marked
// for a move, it also notes that in the index. Such pods, and those that are leaving, belong to no group.
func (x *Index) read(id NodeID, position int, pod *v1.Pod) resident {
	// Placeholders and marked pods get no version, so that they are read again whenever their position changes.
	// They must be, because setPods has then erased what was noted about that position.
	switch {
	case IsPlaceholder(pod):
		x.nodes[id].placeholders = append(x.nodes[id].placeholders, placeholder{position, UsageOf(pod)})
		return resident{}
	case IsLeaving(pod):
		return resident{role: outgoing, version: versionOf(pod)}
	case IsMarked(pod):
		x.readMark(id, position, pod)
		return resident{role: outgoing}
	}
	r := resident{member: x.policy.member(pod), role: movable, isReady: isReady(pod), version: versionOf(pod)}
	// A node's agent, such as a DaemonSet pod, must not make every node a host of its tenant.
	if IsNodeAgent(pod) {
		r.tenant = noGroup
		r.role = bystander
	} else if anchorsItsNode(pod, r.member) {
		r.role = anchor
	}
	if r.revision != notReplicaSet {
		r.slot, _ = slotOf(pod)
	}
	return r
}

// ForgetVersions has SetNode read every changed position again, for when a namespace's tenant has changed.
func (x *Index) ForgetVersions() {
	for _, n := range x.nodes {
		for i := range n.residents {
			n.residents[i].version = 0
		}
	}
}

// count adds a resident to all counts if pods is +1, and takes it out of them if pods is -1.
func (x *Index) count(id NodeID, r resident, pods int32) {
	if r.member != (member{}) {
		x.pods += int(pods)
	}
	if r.role != bystander {
		x.nodes[id].roles[r.role] += pods
	}
	x.census.count(r.tenant, tally{node: id, pods: pods})
	x.census.count(r.labelled, tally{node: id, owner: uint32(r.owner), revision: r.revision, pods: pods})
	x.census.count(r.owner, tally{node: id, revision: r.revision, slot: r.slot, pods: pods})
}

func isReady(pod *v1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c v1.PodCondition) bool { return c.Type == v1.PodReady && c.Status == v1.ConditionTrue })
}
