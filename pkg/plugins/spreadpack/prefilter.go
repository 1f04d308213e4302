package spreadpack

import (
	"context"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
)

// PreFilter brings the index up to date, works out the pod's view of it, and stores what the later extension points
// need. In a large cluster it also finds the best node, and narrows the cycle to that. Failing that, it tries to
// leave out the nodes whose kubelets have just refused the pod's workload.
func (pl *plugin) PreFilter(ctx context.Context, state fwk.CycleState, pod *v1.Pod, nodes []fwk.NodeInfo) (*fwk.PreFilterResult, *fwk.Status) {
	// Narrowing may run all PreFilter plugins again from within this function. Do nothing in that inner call.
	if _, probing := read[probeFlag](state, probeKey); probing {
		return nil, nil
	}
	if state.IsPodGroupSchedulingCycle() {
		// A group's pods enter and leave the snapshot without changing a node's
		// generation, so this cycle and the next must read every node.
		pl.cluster.invalidate()
		defer pl.cluster.invalidate()
	}
	// When a namespace's tenant changes, its pods do not, so the index must be made to read them again.
	if pl.tenants.refresh() {
		pl.cluster.index.ForgetVersions()
		pl.cluster.invalidate()
	}
	refusedBy := pl.refusals.Nodes(pod)
	view := pl.view(pod, nodes, refusedBy)
	pl.metrics.observeIndex(pl.cluster.index.Size())

	// Preemption reads the cycle's pod from here.
	pl.pod = pod
	// If the pod was postponed, this cycle decides anew whether it waits.
	pl.postponed.lift(pod)
	// Filter must leave room for the pods that other schedulers have nominated.
	promised := promises(pl.ledger.Promises(pod))
	state.Write(promisesKey, promised)
	// The new pod of a move IsReplacement. Replaces names its old pod only if it is also steered to the move's target.
	pl.isSteered = view.Replaces() != ""
	// Only the new pod of a move is barred from the nodes that have refused it: it can wait, since the pod that it
	// replaces still serves. Any other pod may go back to such a node if no other fits, since that is its only
	// chance to run.
	pl.barred = nil
	if view.IsReplacement() {
		pl.barred = refusedBy
	}

	// missed is whether the pod's last cycle was narrowed and failed.
	input := narrowing{pod: pod, view: view, nodes: nodes, promised: promised, volumes: pl.storage.needsOf(pod), missed: pl.takeMissed(pod)}
	// If a stock scorer knows more about this pod, it breaks the last ties in place of our fixed order of the nodes.
	input.leavesTies = pl.leavesTies(ctx, pod, input.volumes, nodes)
	if input.leavesTies {
		view.LeaveTies()
	}
	names, outcome := pl.narrow(ctx, state, input)
	narrowings.WithLabelValues(pl.metrics.profile, string(outcome)).Inc()
	if names == nil && len(refusedBy) > 0 {
		names = pl.withoutRefusers(ctx, state, input)
	}
	state.Write(cycleKey, &cycle{pod: pod, view: view, nodes: nodes, narrowed: names != nil, awaitsVolume: input.volumes.isUnbound})
	if names == nil {
		return nil, nil
	}
	return &fwk.PreFilterResult{NodeNames: names}, nil
}

// PreFilterExtensions returns nil: Filter reads the pods from the node it is given.
func (*plugin) PreFilterExtensions() fwk.PreFilterExtensions { return nil }
