package placement

import (
	"cmp"
	"math"
)

// Rank is a node's standing for one pod. Its fields are in the order of
// precedence: the first that differs decides.
type Rank struct {
	// Refused is whether the node's kubelet has just refused a pod like this one.
	Refused bool
	// OtherOS is whether the node runs another operating system than the pod is taken to need.
	OtherOS bool
	// OffTarget is whether the pod replaces one that is being moved to another node.
	OffTarget bool
	// AwayFromVolume is whether a ReadWriteOnce claim of the pod is in use, but
	// not on this node.
	AwayFromVolume bool
	// Stacks is whether the node holds all the peers that there are.
	Stacks bool
	// Unevenness is ZonePeers if the policy asks for even zones.
	Unevenness int32
	// PastGap sends a replacement to the zone whose slots have a gap. It is 0 if the
	// pod would fill the lowest gap here or take a lower slot, if the zone has no
	// peer, or if there is no gap. Zones with higher gaps follow, and then the rest.
	PastGap Slot

	Value int32

	Grade     Grade
	ZonePeers int32
	// Excess is by how many pods the node would go past its share of the workload.
	Excess    int32
	PoolPeers int32

	Rollout RolloutRisk
	// Friction weighs the pods that the pod's own soft rules select.
	Friction int64
	Order    Order
}

// RolloutRisk orders nodes so that a rollout's ready pods stay in more than one
// zone. The ReplicaSet controller picks the old pod to remove without looking at
// zones, but takes one that shares its node with a related pod first.
type RolloutRisk uint8

// From the safest node to the least safe.
const (
	NoOldPodInZone RolloutRisk = iota
	BesideOneOfTwo
	OldPodInZone
)

// Compare returns a negative number if r is the better rank, a positive one if
// other is, and 0 for a tie.
func (r Rank) Compare(other Rank) int {
	return cmp.Or(
		falseFirst(r.Refused, other.Refused),
		falseFirst(r.OtherOS, other.OtherOS),
		falseFirst(r.OffTarget, other.OffTarget),
		falseFirst(r.AwayFromVolume, other.AwayFromVolume),
		falseFirst(r.Stacks, other.Stacks),
		cmp.Compare(r.Unevenness, other.Unevenness),
		cmp.Compare(r.PastGap, other.PastGap),
		-cmp.Compare(r.Value, other.Value),
		cmp.Compare(r.Grade, other.Grade),
		cmp.Compare(r.ZonePeers, other.ZonePeers),
		cmp.Compare(r.Excess, other.Excess),
		cmp.Compare(r.PoolPeers, other.PoolPeers),
		cmp.Compare(r.Rollout, other.Rollout),
		cmp.Compare(r.Friction, other.Friction),
		r.Order.Compare(other.Order),
	)
}

// falseFirst compares two booleans, with false before true.
func falseFirst(a, b bool) int { return int(bit(a) - bit(b)) }

// Rank returns the node's standing for the pod, by all the criteria in the order of precedence.
func (v *View) Rank(id NodeID) Rank {
	r := v.rank(id, v.isHost[id], v.grade(id))
	r.Friction = v.friction(id)
	if !v.leavesTies {
		r.Order = v.Order(id)
	}
	return r
}

// rank returns the node's Rank without its Friction and Order. isHost is whether the node runs the pod's tenant.
//
// Unless the node is related to the pod, by running a peer for example, the result depends only on isHost, grade,
// and the node's zone, pool and operating system. Classes relies on that to rank many nodes at once.
func (v *View) rank(id NodeID, isHost bool, grade Grade) Rank {
	policy := &v.index.policy
	node := &v.nodes[id]
	zone := v.zone(id)
	terms := v.terms(id, isHost, grade != Willing)
	r := Rank{
		Refused:        node.refused,
		OtherOS:        !v.index.runs(id, v.scope.os),
		OffTarget:      v.replaces != "" && id != v.target,
		AwayFromVolume: v.hasVolume && !node.usesVolume,
		Stacks:         node.peers > 0 && v.peerNodes == 1 && policy.StandInNodes >= 2,
		PastGap:        v.pastGap(id, terms, grade),
		Value:          terms.Value,
		Grade:          grade,
		ZonePeers:      zone.peers,
		Excess:         max(0, node.peers+1-v.share()),
		PoolPeers:      v.poolPeers[v.index.nodes[id].pool],
		Rollout:        v.rolloutRisk(id),
	}
	// A node with no zone label may be in any zone, so it loses this tie-break to every labelled node.
	if zone.unknown {
		r.ZonePeers = math.MaxInt32
	}
	// EvenZones applies only to real zones. Where nodes stand in for zones, it would give every replica a node of
	// its own.
	if policy.EvenZones && !v.standIn {
		r.Unevenness = r.ZonePeers
	}
	// Where nodes stand in for zones, the tie-break by ZonePeers would also give every replica its own node. So once
	// Zone is 1, it prefers only the nodes that have some peers, but fewer than one node's share. With a share of 3,
	// a node with 1 peer beats one with 2, and those with 0, 3 or more tie for last.
	if v.standIn && terms.Zone && (zone.peers == 0 || zone.peers > v.share()) {
		r.ZonePeers = v.share()
	}
	return r
}

// share returns how many of the workload's pods one node takes before other nodes are preferred: a quarter of
// them, and at least 3. The final number of replicas is not known, so it counts the placed peers and this pod. For
// example, the share is 3 up to the 15th replica, and 4 from the 16th.
func (v *View) share() int32 { return max(12, v.peers+1) / 4 }

// rolloutRisk returns how likely placing the pod on the node is to leave a rollout's ready pods in a single zone.
func (v *View) rolloutRisk(id NodeID) RolloutRisk {
	switch {
	// There is no risk without real zones, with fewer than two old pods, or in a zone that has no old pod.
	case v.standIn || v.oldPods < 2 || !v.realZone(id).hasOld:
		return NoOldPodInZone
	case v.restsOnTwo && v.nodes[id].asZone.hasOld:
		// Only two old pods are left and no new pod is ready, so one removal can leave the ready pods in a single
		// zone. Sharing a node with an old pod makes that pod the one to go. At any other time, new pods are free
		// to leave the old pods' nodes, which is how a rollout packs.
		return BesideOneOfTwo
	}
	return OldPodInZone
}
