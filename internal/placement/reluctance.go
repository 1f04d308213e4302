package placement

import (
	"slices"

	v1 "k8s.io/api/core/v1"
)

// Reluctance is the set of reasons why a pod should use a node only to gain a zone.
type Reluctance uint8

// The causes of reluctance.
const (
	// Headroom means that the pod would leave too little of the node free.
	Headroom Reluctance = 1 << iota
	// Autoscaler means that an autoscaler would like to remove the node.
	Autoscaler
	// Accelerator means that the node has one that the pod does not ask for.
	Accelerator
	// AvoidedPool means that the policy says to avoid the node's pool.
	AvoidedPool
	// SoftRule means that the pod asks to stay away from a pod on or near the node.
	SoftRule
	// Spot means that a cloud may take the node back, and that no peer is on one that it may not.
	Spot
)

// causeNames is in the order of the causes. The names stand in annotations,
// metrics and JSON, and so are part of the API.
var causeNames = [...]string{"headroom", "autoscaler", "accelerator", "pool", "soft-rule", "spot"}

// Names returns the names of the causes.
func (r Reluctance) Names() []string {
	var names []string
	for i, name := range causeNames {
		if r&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return names
}

// An aversion is one cause of reluctance, made concrete for a pod.
type aversion struct {
	cause     Reluctance
	appliesTo func(NodeID) bool
}

// reluctance returns all the causes for which the node is reluctant to take the pod, or 0 if there is none.
func (v *View) reluctance(id NodeID) Reluctance {
	n := &v.index.nodes[id]
	var r Reluctance
	if v.index.policy.HeadroomPercent > 0 && !n.spare.Assumed.Covers(v.need.Assumed) {
		r = Headroom
	}
	for _, a := range v.aversions {
		if a.appliesTo(id) {
			r |= a.cause
		}
	}
	return r
}

// A Grade orders nodes by how reluctant they are.
type Grade uint8

// From the best grade to the worst.
const (
	Willing Grade = iota
	// Crowded is reluctant only if containers with no requests are counted with default requests.
	// Such a node is filled before one that has really come to its headroom.
	Crowded
	Reluctant
	// Revocable is reluctant for being spot. Any other cause costs less than losing every replica at once.
	Revocable
	// RevocableAndReluctant has another cause too.
	RevocableAndReluctant
	gradeCount
)

// grade returns how reluctant the node is to take the pod.
func (v *View) grade(id NodeID) Grade {
	switch r := v.reluctance(id); {
	case r == 0:
		return Willing
	case r == Headroom && v.index.nodes[id].spare.Requested.Covers(v.need.Requested):
		return Crowded
	case r == Spot:
		return Revocable
	case r&Spot != 0:
		return RevocableAndReluctant
	default:
		return Reluctant
	}
}

// avoid makes the nodes for which appliesTo is true reluctant for a cause. It does nothing if that is true of
// every node within the pod's reach: no node could then be avoided, and the Pool and Host terms would lose their
// effect.
func (v *View) avoid(cause Reluctance, appliesTo func(NodeID) bool) {
	if v.reachesAny(func(id NodeID) bool { return !appliesTo(id) }) {
		v.aversions = append(v.aversions, aversion{cause, appliesTo})
	}
}

// avoidTraits makes the nodes reluctant that have an autoscaler's taint, are in an avoided pool, or have an
// accelerator that the pod does not ask for. It skips each test if no node has that trait.
func (v *View) avoidTraits(pod *v1.Pod) {
	counts := &v.index.traits
	nodes := v.index.nodes
	if counts.tainted > 0 {
		v.avoid(Autoscaler, func(id NodeID) bool {
			return slices.ContainsFunc(nodes[id].autoscalerTaints, func(taint v1.Taint) bool { return !v.reach.Tolerates(taint) })
		})
	}
	if counts.avoided > 0 {
		v.avoid(AvoidedPool, func(id NodeID) bool { return nodes[id].avoided })
	}
	// A ResourceClaim does not say which extended resource it stands for, so a pod with a claim may need any
	// accelerator.
	if len(counts.extended) > 0 && len(pod.Spec.ResourceClaims) == 0 {
		v.avoidAccelerators()
	}
}

// avoidAccelerators makes the nodes reluctant that have an accelerator which the pod does not ask for. An
// accelerator that all nodes within reach have is exempt, since the pod cannot avoid it. One aversion covers all
// accelerators, since every node may have a resource name of its own.
func (v *View) avoidAccelerators() {
	nodes := v.index.nodes
	var exempt []v1.ResourceName
	isAvoided := func(name v1.ResourceName) bool {
		return !slices.Contains(v.wanted, name) && !slices.Contains(exempt, name) && v.index.traits.extended[name].isAccelerator(len(v.index.ids))
	}
	// Find any one node within reach.
	var first NodeID
	noteFirst := func(id NodeID) bool {
		first = id
		return true
	}
	isFound := v.reachesAny(noteFirst)
	if !isFound {
		return
	}
	// An exempt accelerator is on every node within reach, so only those of the first node need checking.
	for _, name := range nodes[first].extended {
		lacksIt := func(id NodeID) bool { return !slices.Contains(nodes[id].extended, name) }
		if isAvoided(name) && !v.reachesAny(lacksIt) {
			exempt = append(exempt, name)
		}
	}
	v.aversions = append(v.aversions, aversion{Accelerator, func(id NodeID) bool { return slices.ContainsFunc(nodes[id].extended, isAvoided) }})
}
