package plan

import (
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/move"
)

// usualStart stands in where a pod does not show how long it took to start.
const usualStart = 5 * time.Second

// startTimeOf returns how long a pod took to turn ready, or usualStart if its status does not show that.
func startTimeOf(pod *v1.Pod) time.Duration {
	if ready := podutil.GetPodReadyCondition(pod.Status); ready != nil && ready.Status == v1.ConditionTrue {
		// A time longer than a move allows means that the pod has lost and regained its readiness since it started.
		if took := ready.LastTransitionTime.Sub(pod.CreationTimestamp.Time); took > 0 && took < move.StartLimit {
			return took
		}
	}
	return usualStart
}

// Expected estimates how long the drain's moves take, if up to parallel of them run at once. It leaves out the time
// that pods take to terminate, and the wait for those that end by themselves, such as a Job's.
func (d *Drainage) Expected(parallel int) time.Duration {
	// A workload's moves take turns, and so do all restarts of a namespace.
	queues := map[workload.ID]time.Duration{}
	var longest, total time.Duration
	// Evens is the moves that follow the drain, to bring workloads back within their spread constraints.
	for _, decision := range slices.Concat(d.Pods, d.Evens) {
		queue := decision.Owner
		if decision.Interrupts != "" {
			queue = workload.ID{Namespace: decision.Owner.Namespace}
		}
		queues[queue] += decision.takes
		longest = max(longest, queues[queue])
		total += decision.takes
	}
	// The drain lasts as long as its longest queue, or as all the work shared out evenly, whichever is longer.
	return max(longest, total/time.Duration(parallel))
}
