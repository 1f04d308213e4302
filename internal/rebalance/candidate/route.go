package candidate

import (
	v1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/placement"
)

// RouteHold returns why one of the candidate's pods should not go from one machine to the other, if there is a reason.
// onDemand is its workload's count before the move. It only compares values, so that a planner can ask it of every pair of
// nodes.
func (c *Candidate) RouteHold(from, to Machine, onDemand OnDemand) Hold {
	switch {
	// Only the node that a pod runs on shows what its images are built for.
	case from.Kind.os != to.Kind.os:
		return Hold{Reason: OtherOS}
	case from.Kind.architecture != to.Kind.architecture:
		return Hold{Reason: OtherArchitecture}
	case to.memory < c.memoryLimit:
		return Hold{Reason: LimitAboveNode}
	case !from.Kind.isSpot && to.Kind.isSpot && onDemand <= 1:
		return Hold{Reason: LastOnDemand}
	}
	return Hold{}
}

// HoldOnRoute is RouteHold for a pod and its target as they are in the world.
func (c *Candidate) HoldOnRoute(pod *v1.Pod, from, to *v1.Node) Hold {
	j := c.judge
	policy := j.SpreadProfile(placement.SchedulerOf(pod)).Policy
	peers := policy.PeersOf(pod, world.All[*v1.Pod](j.World))
	return c.RouteHold(MachineOf(from), MachineOf(to), j.CountOnDemand(append(peers, pod)))
}

// OnDemand counts the pods of a workload that would go on serving if all spot nodes were taken back.
type OnDemand int

// CountOnDemand counts the pods that are ready, and on an on-demand node that is in service.
func (j *Judge) CountOnDemand(pods []*v1.Pod) (count OnDemand) {
	for _, pod := range pods {
		if podutil.IsPodReady(pod) && j.onDemandNodes.Has(pod.Spec.NodeName) {
			count++
		}
	}
	return count
}

// findOnDemandNodes notes the nodes that are in service and not spot.
func (j *Judge) findOnDemandNodes() {
	for _, node := range world.All[*v1.Node](j.World) {
		if !placement.IsSpot(node) && !nodeHold(node).Holds() {
			j.onDemandNodes.Insert(node.Name)
		}
	}
}

// After returns the count once a pod has moved.
func (count OnDemand) After(from, to Machine) OnDemand {
	if !from.Kind.isSpot {
		count--
	}
	if !to.Kind.isSpot {
		count++
	}
	return count
}

// highestMemoryLimit returns the highest memory limit of the next pod and the running ones, in bytes, or 0 if none has
// one. What a webhook or a vertical autoscaler gave a running pod, it is likely to give the next one.
func (c *Candidate) highestMemoryLimit() int64 {
	limitOf := func(pod *v1.Pod) int64 {
		limits := resourcehelper.PodLimits(pod, resourcehelper.PodResourcesOptions{ExcludeOverhead: true})
		return limits.Memory().Value()
	}
	highest := limitOf(c.Next)
	for _, pod := range c.Pods {
		highest = max(highest, limitOf(pod))
	}
	return highest
}
