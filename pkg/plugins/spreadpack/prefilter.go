package spreadpack

import (
	"context"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
)

// PreFilter brings the index up to date and works out the pod's view of it. In
// a large cluster it also finds the best node, and narrows the cycle to that.
func (pl *plugin) PreFilter(ctx context.Context, state fwk.CycleState, pod *v1.Pod, nodes []fwk.NodeInfo) (*fwk.PreFilterResult, *fwk.Status) {
	if _, probing := read[probeMark](state, probeKey); probing {
		return nil, nil
	}
	if state.IsPodGroupSchedulingCycle() {
		// A group's pods enter and leave the snapshot with no new generation,
		// so neither this cycle nor the next can go by generations.
		pl.cluster.invalidate()
		defer pl.cluster.invalidate()
	}
	pl.cluster.sync(nodes)
	pl.metrics.observeIndex(pl.cluster.index.Size())

	view := pl.cluster.index.View(pod)
	names, outcome := pl.narrow(ctx, state, pod, view, nodes)
	pl.metrics.countNarrowing(outcome)
	state.Write(cycleKey, &cycle{view: view, narrowed: outcome == narrowed})
	if outcome != narrowed {
		return nil, nil
	}
	return &fwk.PreFilterResult{NodeNames: names}, nil
}

// PreFilterExtensions returns nil: the plugin has no filter for preemption to
// run again.
func (*plugin) PreFilterExtensions() fwk.PreFilterExtensions { return nil }
