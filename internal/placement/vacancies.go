package placement

import (
	"iter"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
)

// ReasonWaitingForRoom is that of the PodScheduled condition, and of the event, of a pod that is postponed for better room.
const ReasonWaitingForRoom = "WaitingForRoom"

// HasPeers reports whether any of the pod's peers has a node.
func (v *View) HasPeers() bool { return v.peers > 0 }

// Lacks reports whether the node is within reach and in a zone, real or stand-in, that the pod's workload lacks.
// It is false for a pod with no peers.
func (v *View) Lacks(id NodeID) bool { return v.HasPeers() && v.CanUse(id) && !v.Facts(id).Zone }

// LacksAnother reports whether placing the pod on this node would bring its workload no new zone, although a node
// within its reach would.
func (v *View) LacksAnother(id NodeID) bool {
	wantsMoreStandIns := v.standIn && v.peerNodes < v.index.policy.StandInNodes
	gainsNoZone := v.LeavesAZone(id) || (wantsMoreStandIns && v.Facts(id).Zone)
	return gainsNoZone && v.reachesAny(v.Lacks)
}

// Lacking returns how many zones within reach, real or stand-in, the pod's workload lacks.
func (v *View) Lacking() int {
	zones := sets.New[*zoneView]()
	for id := range NodeID(len(v.nodes)) {
		if v.Lacks(id) {
			zones.Insert(v.zone(id))
		}
	}
	return zones.Len()
}

// NameOfZone returns the node's zone for use in a message: "the zone a", or "the node n1" where nodes stand in for
// zones.
func (v *View) NameOfZone(id NodeID) string {
	n := &v.index.nodes[id]
	if v.standIn {
		return "the node " + n.api.Name
	}
	return "the zone " + v.index.zones.byID[n.zone].name
}

// HasPlaceholders reports whether any node runs a placeholder pod.
func (v *View) HasPlaceholders() bool { return len(v.index.withPlaceholders) > 0 }

// WithPlaceholders yields the nodes that run a placeholder pod, in no order.
func (v *View) WithPlaceholders() iter.Seq[NodeID] { return maps.Keys(v.index.withPlaceholders) }

// HeldOn returns the room that a node's placeholders hold.
func (v *View) HeldOn(id NodeID) (held Resources) {
	for _, p := range v.index.nodes[id].placeholders {
		held = held.Plus(p.Requested)
	}
	return held
}

// InFlux yields the nodes on which room may be about to come free: first those with
// a pod that is leaving, and then those with a pod of a Deployment that runs two revisions.
// It must not be used concurrently.
func (v *View) InFlux() iter.Seq[NodeID] {
	return func(yield func(NodeID) bool) {
		x := v.index
		for id := range NodeID(len(x.nodes)) {
			if x.nodes[id].roles[outgoing] > 0 && !yield(id) {
				return
			}
		}
		if v.inRollouts == nil {
			v.inRollouts = sets.List(x.census.inRollouts())
		}
		for _, id := range v.inRollouts {
			// The first loop has yielded the nodes with an outgoing pod.
			if x.nodes[id].roles[outgoing] == 0 && !yield(id) {
				return
			}
		}
	}
}

// inRollouts returns the nodes of the owners that have pods of more than one revision.
func (c *census) inRollouts() sets.Set[NodeID] {
	nodes := sets.New[NodeID]()
	for _, tallies := range c.tallies {
		// The census mixes three kinds of group, and only an owner's are wanted. A workload label's tallies are
		// told by their owner field, and a tenant's never differ in revision.
		first := tallies[0]
		if first.owner == 0 && slices.ContainsFunc(tallies, func(t tally) bool { return t.revision != first.revision }) {
			for _, t := range tallies {
				nodes.Insert(t.node)
			}
		}
	}
	return nodes
}
