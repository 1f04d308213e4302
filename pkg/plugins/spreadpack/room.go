package spreadpack

import (
	v1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/spreadpack/spreadpack/internal/placement"
)

// demandOf returns a lower bound on the resources that the pod needs of a node, for ruling out full nodes without
// the filters. request is the pod's total request, which includes any pod-level requests.
func demandOf(pod *v1.Pod, request placement.Resources) placement.Resources {
	if pod.Spec.Resources == nil {
		return request
	}
	// Pod-level requests are never below the containers' sum, so leaving them
	// out errs on the low side whatever the feature gates say.
	requests := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{SkipPodLevelResources: true})
	return placement.Resources{MilliCPU: requests.Cpu().MilliValue(), Memory: requests.Memory().Value(), Pods: 1}
}

// freeOn returns the node's allocatable resources, less what its pods request. No amount is negative, since an
// overcommitted node still takes a pod that asks for none of that resource.
func freeOn(node fwk.NodeInfo) placement.Resources {
	total, used := node.GetAllocatable(), usedOn(node).Requested
	return placement.Resources{
		MilliCPU: max(0, total.GetMilliCPU()-used.MilliCPU),
		Memory:   max(0, total.GetMemory()-used.Memory),
		Pods:     max(0, int64(total.GetAllowedPodNumber())-used.Pods),
	}
}
