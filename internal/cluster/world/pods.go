package world

import (
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spreadpack/spreadpack/internal/placement"
)

// Running returns a copy of pod that is ready on a node.
func Running(pod *v1.Pod, node string) *v1.Pod {
	running := *pod
	running.Spec.NodeName = node
	running.Status = v1.PodStatus{Phase: v1.PodRunning, Conditions: []v1.PodCondition{
		{Type: v1.PodReady, Status: v1.ConditionTrue, LastTransitionTime: pod.CreationTimestamp},
	}}
	return &running
}

// Unbound returns a copy of a bound pod as it was before it had a node.
func Unbound(pod *v1.Pod) *v1.Pod {
	pod = pod.DeepCopy()
	pod.Spec.NodeName = ""
	pod.Spec.SchedulerName = placement.SchedulerOf(pod)
	pod.DeletionTimestamp = nil
	pod.Status = v1.PodStatus{Phase: v1.PodPending, ResourceClaimStatuses: pod.Status.ResourceClaimStatuses}
	// A pod that SpreadPack has placed is taken to have its deletion cost from SpreadPack too.
	if _, ours := pod.Annotations[placement.Annotation]; ours {
		delete(pod.Annotations, v1.PodDeletionCost)
	}
	return pod
}

// Pinned is Unbound for a pod whose template names its node, so that it can go
// nowhere else.
func Pinned(pod *v1.Pod) *v1.Pod {
	unbound := Unbound(pod)
	unbound.Spec.Affinity = &v1.Affinity{NodeAffinity: &v1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &v1.NodeSelector{
		NodeSelectorTerms: []v1.NodeSelectorTerm{{MatchFields: []v1.NodeSelectorRequirement{
			{Key: metav1.ObjectNameField, Operator: v1.NodeSelectorOpIn, Values: []string{pod.Spec.NodeName}},
		}}},
	}}}
	return unbound
}
