package capacity

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	fwk "k8s.io/kube-scheduler/framework"
	schedutil "k8s.io/kubernetes/pkg/scheduler/util"

	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/placement"
)

// DependsOnOtherPods reports whether a node with room may still reject the pod because of where other pods run. That is so
// if it has a required pod affinity or anti-affinity, a host port, or a DoNotSchedule spread constraint.
func DependsOnOtherPods(pod *v1.Pod) bool {
	isRequired := func(c v1.TopologySpreadConstraint) bool { return c.WhenUnsatisfiable == v1.DoNotSchedule }
	terms := len(fwk.GetPodAffinityTerms(pod.Spec.Affinity)) + len(fwk.GetPodAntiAffinityTerms(pod.Spec.Affinity))
	return terms+len(schedutil.GetHostPorts(pod)) > 0 || slices.ContainsFunc(pod.Spec.TopologySpreadConstraints, isRequired)
}

// isOnePerNode reports whether no two replicas like the pod may share a node, because of a host port or a required
// anti-affinity. This is the commonest rule between pods, and simple enough for sums.
func isOnePerNode(pod *v1.Pod) bool {
	if len(schedutil.GetHostPorts(pod)) > 0 {
		return true
	}
	return slices.ContainsFunc(fwk.GetPodAntiAffinityTerms(pod.Spec.Affinity), func(term v1.PodAffinityTerm) bool {
		// A term that says nothing of namespaces is about the pod's own.
		namesNoNamespace := len(term.Namespaces) == 0 && term.NamespaceSelector == nil
		isOwnNamespace := namesNoNamespace || slices.Contains(term.Namespaces, pod.Namespace)
		selector, err := metav1.LabelSelectorAsSelector(term.LabelSelector)
		return err == nil && term.TopologyKey == v1.LabelHostname && isOwnNamespace && selector.Matches(labels.Set(pod.Labels))
	})
}

// hasUnseenRule reports whether the pod has a required rule about the other pods on a node, which a check by requests does
// not know. Rules about zones are left out: where such a rule stops a pod, no room would help.
func hasUnseenRule(pod *v1.Pod) bool {
	isByNode := func(term v1.PodAffinityTerm) bool { return term.TopologyKey == v1.LabelHostname }
	if slices.ContainsFunc(fwk.GetPodAffinityTerms(pod.Spec.Affinity), isByNode) {
		return true
	}
	// One replica per node is the only such rule that the check knows.
	if slices.ContainsFunc(fwk.GetPodAntiAffinityTerms(pod.Spec.Affinity), isByNode) && !isOnePerNode(pod) {
		return true
	}
	return slices.ContainsFunc(pod.Spec.TopologySpreadConstraints, func(c v1.TopologySpreadConstraint) bool {
		return c.TopologyKey == v1.LabelHostname && c.WhenUnsatisfiable == v1.DoNotSchedule
	})
}

// areAlike reports whether two pods are sure to ask the same of a node: one ReplicaSet has made them, they have no volume
// claims, and their requests are equal.
func areAlike(a, b *v1.Pod) bool {
	first, second := metav1.GetControllerOfNoCopy(a), metav1.GetControllerOfNoCopy(b)
	hasClaim := func(volume v1.Volume) bool { return world.ClaimName(a, &volume) != "" }
	return first != nil && second != nil && first.UID == second.UID && first.Kind == "ReplicaSet" &&
		!slices.ContainsFunc(a.Spec.Volumes, hasClaim) && placement.RequestOf(a) == placement.RequestOf(b)
}

// withoutRequests returns a copy of the pod that requests no resources, so that only its rules decide where it fits.
func withoutRequests(pod *v1.Pod) *v1.Pod {
	pod = pod.DeepCopy()
	pod.Spec.Overhead = nil
	pod.Spec.Resources = nil
	for _, containers := range [][]v1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			containers[i].Resources = v1.ResourceRequirements{}
		}
	}
	return pod
}
