package placement

import (
	"maps"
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
	// keys is what selector looks at.
	keys []string
	// recovered is whether nodes that are out of service count.
	recovered bool
}

// ReachOf returns the pod's reach.
func ReachOf(pod *v1.Pod) Reach {
	keys := slices.AppendSeq(KeysOf(RequiredTerms(pod)...), maps.Keys(pod.Spec.NodeSelector))
	return Reach{selector: nodeaffinity.GetRequiredNodeAffinity(pod), tolerations: pod.Spec.Tolerations, keys: keys}
}

// RequiredTerms returns those of the pod's node affinity.
func RequiredTerms(pod *v1.Pod) []v1.NodeSelectorTerm {
	if a := pod.Spec.Affinity; a != nil && a.NodeAffinity != nil && a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution != nil {
		return a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
	}
	return nil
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
	return !r.Tolerates(taint)
}

// Tolerates reports whether the pod does.
func (r Reach) Tolerates(taint v1.Taint) bool {
	// The API server has refused Gt and Lt where they are not enabled.
	const withComparisons = true
	return corehelpers.TolerationsTolerateTaint(klog.Logger{}, r.tolerations, &taint, withComparisons)
}

// Reach returns the pod's reach.
func (v *View) Reach() Reach { return v.reach }

// Reaches returns what Reach says of each node.
func (v *View) Reaches() *Answers[bool] { return v.reaches }

// canUse reports whether there is such a node within reach, and it offers the extended
// resources that the pod asks for.
func (v *View) canUse(reaches *Answers[bool], id NodeID) bool {
	if reaches.kindOf[id] == unlabelled || !reaches.For(id) {
		return false
	}
	return !slices.ContainsFunc(v.wanted, func(name v1.ResourceName) bool { return !slices.Contains(v.index.nodes[id].extended, name) })
}

// reachesAny reports whether the pod can use a node that passes a test.
func (v *View) reachesAny(passes func(NodeID) bool) bool {
	for id := range NodeID(len(v.index.nodes)) {
		if v.canUse(v.reaches, id) && passes(id) {
			return true
		}
	}
	return false
}
