package startup

import (
	"time"

	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/framework"
)

// longestCycle is far above any decision, even with preemption on thousands of nodes.
const longestCycle = time.Minute

// watchCycles calls onHang if the scheduler takes a pod, and does not ask for the next in time.
// Such a leader would go on renewing its lease, and so keep the standby from taking over.
func watchCycles(sched *scheduler.Scheduler, limit time.Duration, onHang func()) {
	// The timer runs only from the return of one NextEntity to the next call, and not while the queue is empty.
	timer := time.AfterFunc(limit, onHang)
	timer.Stop()
	next := sched.NextEntity
	sched.NextEntity = func(logger klog.Logger) (framework.QueuedEntityInfo, error) {
		timer.Stop()
		defer timer.Reset(limit)
		return next(logger)
	}
}

func exitForHang() {
	klog.Background().Error(nil, "A scheduling cycle hangs, so this replica exits and lets another lead", "after", longestCycle)
	klog.FlushAndExit(klog.ExitFlushTimeout, 1)
}
