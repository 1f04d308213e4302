package workload

import (
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
)

// ChangesRevision reports whether the StatefulSet, if the pod were deleted, would make it again at another
// revision than it has.
func ChangesRevision(set *appsv1.StatefulSet, pod *v1.Pod) bool {
	next := set.Status.UpdateRevision
	ordinal, err := strconv.Atoi(strings.TrimPrefix(pod.Name, set.Name+"-"))
	first := int(ptr.Deref(set.Spec.Ordinals, appsv1.StatefulSetOrdinals{}).Start)
	if err == nil && ordinal-first < heldBack(set) {
		next = set.Status.CurrentRevision
	}
	return next != pod.Labels[appsv1.StatefulSetRevisionLabel]
}

// heldBack returns how many of the lowest ordinals keep the current revision.
func heldBack(set *appsv1.StatefulSet) int {
	switch strategy := set.Spec.UpdateStrategy; {
	case strategy.RollingUpdate != nil:
		return int(ptr.Deref(strategy.RollingUpdate.Partition, 0))
	case strategy.Type == appsv1.RollingUpdateStatefulSetStrategyType:
		// With no rollingUpdate block, the controller goes by how many pods are still at the current revision.
		return int(set.Status.CurrentReplicas)
	}
	return 0
}

// BudgetOfSet returns a StatefulSet's budget, whose Unavailable is how many pods a rollout takes down at once.
// There is no surge.
func BudgetOfSet(set *appsv1.StatefulSet) Budget {
	b := Budget{Replicas: int(*set.Spec.Replicas)}
	strategy := set.Spec.UpdateStrategy
	if strategy.Type == appsv1.RecreateStatefulSetStrategyType {
		b.Unavailable = b.Replicas
		return b
	}
	rolling := ptr.Deref(strategy.RollingUpdate, appsv1.RollingUpdateStatefulSetStrategy{})
	// The API server has denied a value that cannot be read.
	allowed, _ := intstr.GetScaledValueFromIntOrPercent(intstr.ValueOrDefault(rolling.MaxUnavailable, intstr.FromInt32(1)), b.Replicas, false)
	// The pods below the partition are not updated, so they are never taken down.
	b.Unavailable = max(1, min(allowed, b.Replicas-int(ptr.Deref(rolling.Partition, 0))))
	return b
}

// StatefulTemplate returns a StatefulSet's template with what the controller adds for one pod.
func StatefulTemplate(set *appsv1.StatefulSet, pod, hash string) *v1.PodTemplateSpec {
	template := set.Spec.Template.DeepCopy()
	template.Labels = labels.Merge(template.Labels, labels.Set{
		appsv1.StatefulSetRevisionLabel: hash, appsv1.StatefulSetPodNameLabel: pod, appsv1.PodIndexLabel: strings.TrimPrefix(pod, set.Name+"-"),
	})
	for _, claim := range set.Spec.VolumeClaimTemplates {
		template.Spec.Volumes = append(
			slices.DeleteFunc(template.Spec.Volumes, func(volume v1.Volume) bool { return volume.Name == claim.Name }),
			v1.Volume{Name: claim.Name, VolumeSource: v1.VolumeSource{
				PersistentVolumeClaim: &v1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name + "-" + pod},
			}})
	}
	return template
}
