package spreadpack

import (
	"context"
	"time"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
)

// maxMissed bounds the memory left by pods deleted before their next attempt.
const maxMissed = 1024

// barredRetry is how soon a pod that was barred from a node is tried again. The bar ends
// when the refusal is forgotten or the marked pod starts to terminate, and neither wakes it.
const barredRetry = 15 * time.Second

// PostFilter runs before the stock preemption, and keeps it from running, by returning UnschedulableAndUnresolvable,
// in two cases:
//
// The cycle tried all nodes, and the pod is postponed, because room for it is about to come free.
//
// The cycle was narrowed, and its node stopped fitting before Filter ran, as when a volume is claimed in between.
// The other nodes were never tried, so the pod goes straight back for a full cycle.
func (pl *plugin) PostFilter(ctx context.Context, state fwk.CycleState, pod *v1.Pod, _ fwk.NodeToStatusReader) (*fwk.PostFilterResult, *fwk.Status) {
	// Filter has kept the pod from nodes whose kubelets refused its workload. No event says when that ends.
	if len(pl.barred) > 0 {
		pl.wakeAfter(ctx, pod, barredRetry)
	}
	// Clear the last cycle's reason to wait. PreFilter does this too, but another plugin may have ended the cycle
	// before our PreFilter ran.
	pl.postponed.lift(pod)
	c, found := read[*cycle](state, cycleKey)
	if found && !c.narrowed {
		if why := pl.postpone(ctx, state, c, nil); why != "" {
			return nil, fwk.NewStatus(fwk.UnschedulableAndUnresolvable, why)
		}
	}
	if !found || !c.narrowed {
		// With no reason given, the pod's message stays the stock one.
		return nil, fwk.NewStatus(fwk.Unschedulable)
	}
	// Keep the next cycle from being narrowed. The pod's own status cannot serve for that, since the pod may be
	// back before the informer shows it as unschedulable.
	pl.missed.Add(pod.UID, struct{}{})
	pl.metrics.misses.Inc()
	pl.wake(ctx, pod)
	return nil, fwk.NewStatus(fwk.UnschedulableAndUnresolvable, "The best node stopped fitting; trying again on all nodes")
}

// takeMissed reports whether the pod's last cycle was narrowed and failed, and forgets that it was.
func (pl *plugin) takeMissed(pod *v1.Pod) bool {
	_, missed := pl.missed.Get(pod.UID)
	pl.missed.Remove(pod.UID)
	return missed
}
