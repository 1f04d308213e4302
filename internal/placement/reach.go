package placement

import (
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"
)

// conditionTaintPrefix begins the taints by which Kubernetes says that a node is
// cordoned, unreachable or under pressure.
const conditionTaintPrefix = "node.kubernetes.io/"

var cordon = v1.Taint{Key: v1.TaintNodeUnschedulable, Effect: v1.TaintEffectNoSchedule}

// Reach is the nodes that a pod could use if they had room: those that its selector,
// required node affinity and tolerations allow, that offer the extended resources that
// it asks for, and that run its operating system.
type Reach struct {
	selector    nodeaffinity.RequiredNodeAffinity
	tolerations []v1.Toleration
	// keys is the labels that selector looks at.
	keys     []string
	requests v1.ResourceList
	// declaredOS is the pod's spec.os, or anyOS.
	declaredOS v1.OSName
	// ignores, unless it is nil, picks the taints that keep the pod off no node.
	ignores func(v1.Taint) bool
}

// ReachOf returns the pod's reach.
func ReachOf(pod *v1.Pod) Reach {
	return Reach{
		selector:    nodeaffinity.GetRequiredNodeAffinity(pod),
		tolerations: pod.Spec.Tolerations,
		keys:        slices.AppendSeq(KeysOf(RequiredTerms(pod)...), maps.Keys(pod.Spec.NodeSelector)),
		requests:    resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}),
		declaredOS:  declaredOS(pod),
	}
}

// NodeRulesOf returns a stripped-down pod that has only the given pod's rules about nodes: its selector, node
// affinity, tolerations, operating system, and requests other than for CPU, memory and ephemeral storage. Many
// workloads have equal rules, and so can share the work of finding their nodes.
func NodeRulesOf(pod *v1.Pod) *v1.Pod {
	special := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
	for _, name := range []v1.ResourceName{v1.ResourceCPU, v1.ResourceMemory, v1.ResourceEphemeralStorage} {
		delete(special, name)
	}
	// Overhead counts as a request, and needs no container.
	plain := &v1.Pod{Spec: v1.PodSpec{NodeSelector: pod.Spec.NodeSelector, Tolerations: pod.Spec.Tolerations, Overhead: special, OS: pod.Spec.OS}}
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.NodeAffinity != nil {
		plain.Spec.Affinity = &v1.Affinity{NodeAffinity: affinity.NodeAffinity}
	}
	return plain
}

// RequiredTerms returns the terms of the pod's required node affinity, or nil if it has none.
func RequiredTerms(pod *v1.Pod) []v1.NodeSelectorTerm {
	if a := pod.Spec.Affinity; a != nil && a.NodeAffinity != nil && a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution != nil {
		return a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
	}
	return nil
}

// onceRecovered returns the reach widened by the nodes that are only out of service, such as cordoned or
// unreachable ones.
func (r Reach) onceRecovered() Reach {
	r.ignores = func(taint v1.Taint) bool { return strings.HasPrefix(taint.Key, conditionTaintPrefix) }
	return r
}

// DespiteTaints returns the reach widened by the nodes that only a taint or a cordon keeps the pod off.
func (r Reach) DespiteTaints() Reach {
	r.ignores = func(v1.Taint) bool { return true }
	return r
}

// Among returns the nodes that are within reach. nodes must be all nodes of the cluster, since they decide which
// extended resources count, and which operating system the pod is taken to need.
func (r Reach) Among(nodes []*v1.Node) []*v1.Node {
	wanted := r.wants(func(name v1.ResourceName) bool {
		return slices.ContainsFunc(nodes, func(node *v1.Node) bool { return offers(node, name) })
	})
	allowed := slices.DeleteFunc(slices.Clone(nodes), func(node *v1.Node) bool {
		return !r.Admits(node) || slices.ContainsFunc(wanted, func(name v1.ResourceName) bool { return !offers(node, name) })
	})
	os := r.os(func() bool {
		return slices.ContainsFunc(allowed, func(node *v1.Node) bool { return OSOf(node) == v1.Linux })
	})
	return slices.DeleteFunc(allowed, func(node *v1.Node) bool { return os != anyOS && OSOf(node) != os })
}

// wants returns the extended resources that the pod requests and that some node offers, as isOffered tells. A
// resource that no node offers does not limit the reach, because a DRA driver or an extender may provide it.
func (r Reach) wants(isOffered func(v1.ResourceName) bool) (wanted []v1.ResourceName) {
	for name, quantity := range r.requests {
		if !quantity.IsZero() && isOffered(name) {
			wanted = append(wanted, name)
		}
	}
	return wanted
}

// Admits reports whether a node's labels, taints and cordon let the pod use it. Like
// the stock filters, it does not guess the pod's operating system.
func (r Reach) Admits(node *v1.Node) bool {
	isCordonedOff := node.Spec.Unschedulable && r.isKeptOffBy(cordon)
	if isCordonedOff || slices.ContainsFunc(node.Spec.Taints, r.isKeptOffBy) {
		return false
	}
	matches, _ := r.selector.Match(node) // The filter, too, ignores a term that it cannot parse.
	return matches
}

// isKeptOffBy reports whether the taint keeps the pod off a node.
func (r Reach) isKeptOffBy(taint v1.Taint) bool {
	if taint.Effect == v1.TaintEffectPreferNoSchedule {
		return false
	}
	if r.ignores != nil && r.ignores(taint) {
		return false
	}
	return !r.Tolerates(taint)
}

// Tolerates reports whether the pod tolerates a taint.
func (r Reach) Tolerates(taint v1.Taint) bool {
	// Where the operators Gt and Lt are not enabled, the API server has already denied such pods.
	const withComparisons = true
	return corehelpers.TolerationsTolerateTaint(klog.Logger{}, r.tolerations, &taint, withComparisons)
}

// Reach returns the pod's reach.
func (v *View) Reach() Reach { return v.reach }

// Reaches returns what Admits says of each node.
func (v *View) Reaches() *Answers[bool] { return v.scope.admits }

// CanUse reports whether a node is within the pod's reach.
func (v *View) CanUse(id NodeID) bool { return v.canUse(v.scope, id) }

// A scope is a Reach as it applies to the nodes of an index.
type scope struct {
	admits *Answers[bool]
	os     v1.OSName
}

func (v *View) scopeOf(reach Reach) scope {
	admits := Ask(v, reach.keys, reach.Admits)
	return scope{admits, v.osWithin(admits)}
}

// canUse reports whether a node is within a scope, by the same rules as Reach.Among but from what the index has
// noted. It is false for an ID that no node has at present.
func (v *View) canUse(s scope, id NodeID) bool {
	// In this grouping, only an unused ID has no kind.
	if s.admits.kindOf[id] == unlabelled || !s.admits.For(id) || !v.index.runs(id, s.os) {
		return false
	}
	// The node must offer every extended resource that the pod wants.
	return !slices.ContainsFunc(v.wanted, func(name v1.ResourceName) bool { return !slices.Contains(v.index.nodes[id].extended, name) })
}

// reachesAny reports whether the pod can use a node that passes a test.
func (v *View) reachesAny(passes func(NodeID) bool) bool {
	for id := range NodeID(len(v.index.nodes)) {
		if v.CanUse(id) && passes(id) {
			return true
		}
	}
	return false
}

// TakesOrdinaryPods reports whether a pod with no tolerations may use the node.
func TakesOrdinaryPods(node *v1.Node) bool { return ReachOf(&v1.Pod{}).Admits(node) }
