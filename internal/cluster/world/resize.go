package world

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	quota "k8s.io/apiserver/pkg/quota/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/spreadpack/spreadpack/internal/cluster/manifest"
)

// dropInfeasibleResize gives a pod's spec the resources that the pod really has. A resize
// that the kubelet has found infeasible stays in the spec, though it takes no room and the
// pod's successor would not ask for it. A deferred one may still happen, and so counts.
func dropInfeasibleResize(object manifest.Object) {
	pod, isPod := object.(*v1.Pod)
	if !isPod || !resourcehelper.IsPodResizeInfeasible(pod) {
		return
	}
	statuses := slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
	for container := range podutil.ContainerIter(&pod.Spec, podutil.InitContainers|podutil.Containers) {
		status, _ := podutil.GetContainerStatus(statuses, container.Name)
		takeFromStatus(&container.Resources, status.Resources, status.AllocatedResources)
	}
	if pod.Spec.Resources != nil {
		takeFromStatus(pod.Spec.Resources, pod.Status.Resources, pod.Status.AllocatedResources)
	}
}

// takeFromStatus overwrites a spec's resources with those that the status reports. Of the actual and the allocated
// requests it takes the larger, as the scheduler does.
func takeFromStatus(spec, actual *v1.ResourceRequirements, allocated v1.ResourceList) {
	switch {
	case actual != nil:
		spec.Requests = quota.Max(actual.Requests, allocated)
		spec.Limits = actual.Limits
	case allocated != nil:
		spec.Requests = allocated
	}
}
