package placement

import (
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"
)

// conditionTaintPrefix begins the taints by which Kubernetes says that a node is
// cordoned, unreachable or under pressure.
const conditionTaintPrefix = "node.kubernetes.io/"

var cordon = v1.Taint{Key: v1.TaintNodeUnschedulable, Effect: v1.TaintEffectNoSchedule}

// Reach is the nodes that a pod's selector, required node affinity and
// tolerations let it use, whether or not they have room.
type Reach struct {
	selector    nodeaffinity.RequiredNodeAffinity
	tolerations []v1.Toleration
	// recovered is whether nodes that are out of service count.
	recovered bool
}

// ReachOf returns the pod's reach.
func ReachOf(pod *v1.Pod) Reach {
	return Reach{selector: nodeaffinity.GetRequiredNodeAffinity(pod), tolerations: pod.Spec.Tolerations}
}

func (r Reach) onceRecovered() Reach {
	r.recovered = true
	return r
}

// Has reports whether the node is within reach.
func (r Reach) Has(node *v1.Node) bool {
	if node.Spec.Unschedulable && r.isKeptOffBy(cordon) || slices.ContainsFunc(node.Spec.Taints, r.isKeptOffBy) {
		return false
	}
	matches, _ := r.selector.Match(node) // The filter, too, ignores a term that it cannot parse.
	return matches
}

func (r Reach) isKeptOffBy(taint v1.Taint) bool {
	if taint.Effect == v1.TaintEffectPreferNoSchedule || r.recovered && strings.HasPrefix(taint.Key, conditionTaintPrefix) {
		return false
	}
	return !r.tolerates(taint)
}

func (r Reach) tolerates(taint v1.Taint) bool {
	// The API server has refused Gt and Lt where they are not enabled.
	const withComparisons = true
	return corehelpers.TolerationsTolerateTaint(klog.Logger{}, r.tolerations, &taint, withComparisons)
}

// canUse reports whether the node is within reach, and offers the extended
// resources that the pod asks for.
func (v *View) canUse(reach Reach, n *node) bool {
	for _, name := range v.wanted {
		if !slices.Contains(n.extended, name) {
			return false
		}
	}
	return n.api != nil && reach.Has(n.api)
}

// reachesAny reports whether the pod can use a node that passes a test.
func (v *View) reachesAny(passes func(NodeID) bool) bool {
	for id := range NodeID(len(v.index.nodes)) {
		if n := &v.index.nodes[id]; n.api != nil && passes(id) && v.canUse(v.reach, n) {
			return true
		}
	}
	return false
}
