package placement

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

// avoidSpot makes spot nodes reluctant until the workload has a replica on an on-demand node. It does nothing for a
// pod that prefers spot nodes, or that has no room on any on-demand node.
func (v *View) avoidSpot(pod *v1.Pod) {
	x := v.index
	// Work that ends can be run again, which is what spot nodes are for. A placeholder or a node's agent has no
	// replicas to protect.
	if !x.policy.KeepOnDemand || x.traits.spot == 0 || RunsToAnEnd(pod) || IsPlaceholder(pod) || IsNodeAgent(pod) {
		return
	}
	hasPeerOnDemand := slices.ContainsFunc(v.related, func(id NodeID) bool { return v.nodes[id].peers > 0 && !x.nodes[id].isSpot })
	// If the pod has no room on demand, reluctance would only take the Pool and Host terms from the spot nodes.
	hasRoomOnDemand := func(id NodeID) bool {
		n := &x.nodes[id]
		// The node's free room is spare plus the headroom, since a pod that eats into the headroom still fits.
		return !n.isSpot && n.spare.Requested.Plus(n.headroom).Covers(v.need.Requested)
	}
	if hasPeerOnDemand || !v.reachesAny(hasRoomOnDemand) || v.prefersSpot(pod) {
		return
	}
	// The target of a move is exempt, since the move has already applied this rule in choosing it.
	v.avoid(Spot, func(id NodeID) bool { return x.nodes[id].isSpot && (v.replaces == "" || id != v.target) })
}

// prefersSpot reports whether a preferred term of the pod matches spot nodes and no others. A pod
// that requires spot needs no such test, since it reaches no on-demand node.
func (v *View) prefersSpot(pod *v1.Pod) bool {
	affinity := pod.Spec.Affinity
	if affinity == nil || affinity.NodeAffinity == nil {
		return false
	}
	return slices.ContainsFunc(affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution, func(term v1.PreferredSchedulingTerm) bool {
		selector := nodeaffinity.NewLazyErrorNodeSelector(&v1.NodeSelector{NodeSelectorTerms: []v1.NodeSelectorTerm{term.Preference}})
		matches := Ask(v, KeysOf(term.Preference), func(node *v1.Node) bool {
			matches, _ := selector.Match(node) // The scorer reports a term that cannot be parsed.
			return matches
		})
		matchesAny := func(isSpot bool) bool {
			return v.reachesAny(func(id NodeID) bool { return v.index.nodes[id].isSpot == isSpot && matches.For(id) })
		}
		return matchesAny(true) && !matchesAny(false)
	})
}
