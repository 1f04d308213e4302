package spreadpack

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/scheduler/booking"
)

const (
	reasonOtherOS = "node(s) didn't match the pod's spec.os"
	reasonRefused = "node(s) had just refused a pod of this workload, and the pod that this one replaces still serves"
)

// Filter rejects a node whose kubelet would refuse the pod, or whose room is needed by a pod that another scheduler
// has nominated for it. For the new pod of a move, it also rejects a node whose kubelet has just refused a pod of
// the same workload.
func (pl *plugin) Filter(ctx context.Context, state fwk.CycleState, pod *v1.Pod, node fwk.NodeInfo) *fwk.Status {
	// No stock filter reads spec.os, but the kubelet does.
	if os := pod.Spec.OS; os != nil && os.Name != placement.OSOf(node.Node()) {
		return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, reasonOtherOS)
	}
	if slices.Contains(pl.barred, node.Node().Name) {
		return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, reasonRefused)
	}
	return pl.keepPromises(ctx, state, pod, node)
}

// keepPromises rejects a node unless the pod also passes all filters with other schedulers' nominated pods on it.
// The framework does the same for this scheduler's nominated pods. Otherwise a victim's replacement would take the
// room that preemption has freed, and be preempted in its turn.
func (pl *plugin) keepPromises(ctx context.Context, state fwk.CycleState, pod *v1.Pod, node fwk.NodeInfo) *fwk.Status {
	promised, _ := read[promises](state, promisesKey)
	nominees := promised[node.Node().Name]
	if len(nominees) == 0 {
		return nil
	}
	state = state.Clone()
	node = node.Snapshot()
	// The filters below include this one, which would otherwise call itself without end.
	state.Delete(promisesKey)
	for _, nominee := range nominees {
		// Do not count a nominee twice if the snapshot already has it on the node.
		if slices.ContainsFunc(node.GetPods(), func(info fwk.PodInfo) bool { return info.GetPod().UID == nominee.UID }) {
			continue
		}
		info, _ := framework.NewPodInfo(nominee) // A term that cannot be parsed is left out.
		node.AddPodInfo(info)
		if status := pl.handle.RunPreFilterExtensionAddPod(ctx, state, pod, info, node); !status.IsSuccess() {
			return status
		}
	}
	status := pl.handle.RunFilterPlugins(ctx, state, pod, node)
	if !status.IsRejected() {
		return status
	}
	// The queue has no event for the end of a nomination, so the ledger must wake the pod.
	pl.ledger.Block(pod, nominees, func() { pl.wake(ctx, pod) })
	return fwk.NewStatus(status.Code(), booking.ReasonPromised)
}
