package candidate

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/utils/ptr"

	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/placement"
)

// apartFromLone returns the nodes that the evaluated pod fits, in the scheduler's order. If the pod is steered and is
// lone, which means its workload's only replica, the suitable node with the fewest other lone pods moves to the front. The
// loss of one node then takes few workloads down.
func (c *Candidate) apartFromLone(e world.Evaluation) []fwk.NodeInfo {
	if len(c.Pods) != 1 || !c.IsSteered() || e.View == nil {
		return e.Fits
	}
	// A pod's own preferences outweigh ours, and the scheduler's order already reflects them.
	affinity := ptr.Deref(c.Next.Spec.Affinity, v1.Affinity{})
	if affinity.PodAffinity != nil || len(ptr.Deref(affinity.NodeAffinity, v1.NodeAffinity{}).PreferredDuringSchedulingIgnoredDuringExecution) > 0 {
		return e.Fits
	}
	isSuitable := func(info fwk.NodeInfo) bool {
		id, _ := e.View.Lookup(info.Node().Name)
		// Keeping lone replicas apart is not worth putting an empty node to use.
		isInUse := slices.ContainsFunc(info.GetPods(), func(p fwk.PodInfo) bool { return !placement.IsNodeAgent(p.GetPod()) })
		// Nor is it worth a node that SpreadPack avoids, or whose kubelet has refused such a pod.
		if !isInUse || e.View.Terms(id).Reluctance != 0 || e.View.WasRefusedBy(id) {
			return false
		}
		// A node with other taints than the scheduler's first choice may score lower for them.
		return slices.Equal(info.Node().Spec.Taints, e.Fits[0].Node().Spec.Taints)
	}
	lone := c.judge.loneReplicas()
	// The scheduler's first choice stays in front unless a suitable node has fewer lone pods.
	best := 0
	for i, info := range e.Fits {
		if lone[info.Node().Name] < lone[e.Fits[best].Node().Name] && isSuitable(info) {
			best = i
		}
	}
	if best > 0 {
		return slices.Concat(e.Fits[best:best+1], e.Fits[:best], e.Fits[best+1:])
	}
	return e.Fits
}

// loneReplicas counts, by node, the workloads whose only replica runs there. The world is read once, and Settle adds to the count.
func (j *Judge) loneReplicas() map[string]int {
	if j.lone == nil {
		j.lone = map[string]int{}
		serving := slices.DeleteFunc(world.All[*v1.Pod](j.World), func(pod *v1.Pod) bool {
			return pod.Spec.NodeName == "" || placement.IsReplaced(pod) || placement.IsNodeAgent(pod) || placement.RunsToAnEnd(pod)
		})
		for _, pods := range workload.GroupBy(serving, workload.Of) {
			if len(pods) == 1 {
				j.lone[pods[0].Spec.NodeName]++
			}
		}
	}
	return j.lone
}
