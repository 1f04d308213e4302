package spreadpack

import (
	"context"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"
)

// wake has the pod tried again, even if its present attempt has yet to fail.
func (pl *plugin) wake(ctx context.Context, pod *v1.Pod) {
	pl.handle.Activate(klog.FromContext(ctx), map[string]*v1.Pod{pod.Name: pod})
}

// wakeAfter has the pod tried again after a delay. It replaces any earlier call for the same pod. The queue itself
// has no event for the passing of time.
func (pl *plugin) wakeAfter(ctx context.Context, pod *v1.Pod, delay time.Duration) {
	pl.alarms.set(pod.UID, delay, func() { pl.wake(ctx, pod) })
}

// alarms keeps at most one timer for each pod, however often the pod is tried.
type alarms struct {
	mu     sync.Mutex
	timers map[types.UID]*time.Timer
}

// set calls ring after the delay, and cancels the pod's earlier alarm if it has one.
func (a *alarms) set(pod types.UID, delay time.Duration, ring func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if earlier := a.timers[pod]; earlier != nil {
		earlier.Stop()
	}
	var timer *time.Timer
	timer = time.AfterFunc(delay, func() {
		a.mu.Lock()
		// A later call of set may have replaced this timer just as it fired.
		if a.timers[pod] == timer {
			delete(a.timers, pod)
		}
		a.mu.Unlock()
		ring()
	})
	a.timers[pod] = timer
}
