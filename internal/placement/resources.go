package placement

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"
)

// Resources is an amount of each thing of which a node keeps headroom.
type Resources struct {
	MilliCPU int64
	Memory   int64
	Pods     int64
}

// RequestOf returns what a pod asks for.
func RequestOf(pod *v1.Pod) Resources {
	return ofOnePod(resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}))
}

// assumedRequests is what the stock scorers count for a container that has no requests.
var assumedRequests = v1.ResourceList{v1.ResourceCPU: resource.MustParse("100m"), v1.ResourceMemory: resource.MustParse("200Mi")}

// isSilent reports whether the container lacks a request for CPU or for memory.
func isSilent(c v1.Container) bool {
	_, hasCPU := c.Resources.Requests[v1.ResourceCPU]
	_, hasMemory := c.Resources.Requests[v1.ResourceMemory]
	return !hasCPU || !hasMemory
}

// ofOnePod returns the Resources of one pod with these requests.
func ofOnePod(requests v1.ResourceList) Resources {
	return Resources{MilliCPU: requests.Cpu().MilliValue(), Memory: requests.Memory().Value(), Pods: 1}
}

// AllocatableOf returns what a node offers.
func AllocatableOf(node *v1.Node) Resources {
	all := node.Status.Allocatable
	return Resources{all.Cpu().MilliValue(), all.Memory().Value(), all.Pods().Value()}
}

// Usable returns what a node offers, less the headroom.
func (p *Policy) Usable(node *v1.Node) Resources {
	usable := func(all int64) int64 { return all - int64(float64(all)*float64(p.HeadroomPercent)/100) }
	all := AllocatableOf(node)
	return Resources{usable(all.MilliCPU), usable(all.Memory), usable(all.Pods)}
}

// Plus returns the sum.
func (r Resources) Plus(other Resources) Resources {
	return Resources{r.MilliCPU + other.MilliCPU, r.Memory + other.Memory, r.Pods + other.Pods}
}

// Minus returns the difference.
func (r Resources) Minus(other Resources) Resources {
	return Resources{r.MilliCPU - other.MilliCPU, r.Memory - other.Memory, r.Pods - other.Pods}
}

// Min returns the lesser amount of each thing.
func (r Resources) Min(other Resources) Resources {
	return Resources{min(r.MilliCPU, other.MilliCPU), min(r.Memory, other.Memory), min(r.Pods, other.Pods)}
}

// Covers reports whether r has at least as much of each thing.
func (r Resources) Covers(other Resources) bool {
	return r.MilliCPU >= other.MilliCPU && r.Memory >= other.Memory && r.Pods >= other.Pods
}

// ShareOf returns the largest share that r is of any one thing in whole.
func (r Resources) ShareOf(whole Resources) float64 {
	share := func(part, all int64) float64 { return float64(part) / float64(max(1, all)) }
	return max(share(r.MilliCPU, whole.MilliCPU), share(r.Memory, whole.Memory), share(r.Pods, whole.Pods))
}

// Usage is what some pods take of a node.
type Usage struct {
	Requested Resources
	// Assumed counts a container that requests nothing as the stock scorers do.
	Assumed Resources
}

// UsageOf returns what one pod takes.
func UsageOf(pod *v1.Pod) Usage { return usageOf(pod, RequestOf(pod)) }

// usageOf returns the Usage of a pod whose requests are already summed up. It goes through the containers again
// only if one of them lacks a request, since the two amounts are otherwise equal.
func usageOf(pod *v1.Pod, requested Resources) Usage {
	if !slices.ContainsFunc(pod.Spec.Containers, isSilent) && !slices.ContainsFunc(pod.Spec.InitContainers, isSilent) {
		return Usage{Requested: requested, Assumed: requested}
	}
	assumed := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{NonMissingContainerRequests: assumedRequests})
	return Usage{Requested: requested, Assumed: ofOnePod(assumed)}
}

// Plus returns the sum.
func (u Usage) Plus(other Usage) Usage {
	return Usage{u.Requested.Plus(other.Requested), u.Assumed.Plus(other.Assumed)}
}

// Minus returns the difference.
func (u Usage) Minus(other Usage) Usage {
	return Usage{u.Requested.Minus(other.Requested), u.Assumed.Minus(other.Assumed)}
}
