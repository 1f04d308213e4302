package booking

import (
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/spreadpack/spreadpack/internal/placement"
)

// onChange returns an event handler that passes adds, updates and deletes to one function. before is nil for an
// add, and after is nil for a delete. isNews is false for the objects that were there when the informer started.
func onChange[T *v1.Pod | *v1.Node](handle func(before, after T, isNews bool)) cache.ResourceEventHandler {
	return cache.ResourceEventHandlerDetailedFuncs{
		AddFunc:    func(obj any, isInInitialList bool) { handle(nil, obj.(T), !isInInitialList) },
		UpdateFunc: func(before, after any) { handle(before.(T), after.(T), true) },
		DeleteFunc: func(obj any) {
			if tombstone, missed := obj.(cache.DeletedFinalStateUnknown); missed {
				obj = tombstone.Obj
			}
			if gone, known := obj.(T); known {
				handle(gone, nil, true)
			}
		},
	}
}

// nodeChanged records a node's latest state, and the time if the change may have opened room on it. before is nil for
// an add and after for a delete, and isNews is false for a node that was there at start-up.
func (l *Ledger) nodeChanged(before, after *v1.Node, isNews bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if after == nil {
		delete(l.seenNodes, before.Name)
		delete(l.opened, before.Name)
		return
	}
	l.seenNodes[after.Name] = after
	// The time is of use only while other schedulers have pods waiting.
	if !isNews || !l.matters() {
		return
	}
	if before == nil || mayOpen(before, after) {
		l.opened[after.Name] = l.clock.Now()
	}
}

// matters reports whether room that opens now could be fought over. A rival that
// comes later gets its turn for being new.
func (l *Ledger) matters() bool { return len(l.rivals) > 0 }

// mayOpen reports whether a change could let a pod onto a node, as when a new
// node turns ready.
func mayOpen(before, after *v1.Node) bool {
	return includes(framework.NodeSchedulingPropertiesChange(after, before), fwk.UpdateNodeAllocatable|fwk.UpdateNodeLabel|fwk.UpdateNodeTaint)
}

// includes reports whether any of the events has any of the actions.
func includes(events []fwk.ClusterEvent, actions fwk.ActionType) bool {
	return slices.ContainsFunc(events, func(event fwk.ClusterEvent) bool { return event.ActionType&actions != 0 })
}

// podChanged updates the ledger for a change to any pod. If the pod gives up its nomination, it wakes those of our pods
// that the nomination has kept from the node. before is nil for an add and after for a delete, and isNews is false for
// a pod that was there at start-up.
func (l *Ledger) podChanged(before, after *v1.Pod, isNews bool) {
	if before != nil && after != nil && before.UID != after.UID {
		// A pod was replaced by one of the same name while the watch was down.
		l.podChanged(before, nil, isNews)
		before = nil
	}
	l.mu.Lock()
	l.trackWaiting(before, after, isNews)
	l.trackBound(before, after)
	woken := l.unblock(before, after)
	l.mu.Unlock()

	// Waking takes the scheduling queue's lock, which must not nest in ours.
	for _, pod := range woken {
		pod.wake()
	}
}

// isWaiting reports whether the pod's scheduler could bind it at any moment. It is false for nil.
func isWaiting(pod *v1.Pod) bool {
	return pod != nil && pod.Spec.NodeName == "" && pod.DeletionTimestamp == nil && len(pod.Spec.SchedulingGates) == 0
}

// trackWaiting updates the counts of waiting pods, and the rivals (other schedulers' waiting pods), for a change to a
// pod. It takes the old version of the pod out, and puts the new one in. isNews is false for a pod that was there at
// start-up. The caller must hold l.mu.
func (l *Ledger) trackWaiting(before, after *v1.Pod, isNews bool) {
	// since is when the pod began to wait. It stays zero for a pod from before start-up, and an update keeps it.
	var since time.Time
	if isNews {
		since = l.clock.Now()
	}
	if isWaiting(before) {
		if known := l.rivals[before.UID]; known != nil {
			since = known.since
			l.noteProgress(known, after)
		}
		delete(l.rivals, before.UID)
		count(l.waiting, before.Spec.SchedulerName, -1)
	}
	if isWaiting(after) {
		count(l.waiting, after.Spec.SchedulerName, +1)
		if !l.ours.Has(after.Spec.SchedulerName) {
			l.rivals[after.UID] = newRival(after, since)
			if since.After(l.lastRival) {
				l.lastRival = since
			}
		}
	}
}

// noteProgress records the time if the rival's scheduler has just dealt with it: by binding it, or by finding for
// the first time that it fits nowhere. after is the rival's pod after the change, or nil if it is gone.
func (l *Ledger) noteProgress(r *rival, after *v1.Pod) {
	isBound := nodeOf(after) != ""
	hasJustFailed := after != nil && !r.backlog.hasFailed && hasFailed(after)
	if isBound || hasJustFailed {
		l.lastProgress = l.clock.Now()
		l.progress[r.backlog] = l.lastProgress
	}
}

// trackBound updates each node's count of bound pods and sum of requests for a change to a pod: it adds the new version,
// and subtracts the old one. For a pod that no longer waits, it also ends the booking and any wait for promised room.
// The caller must hold l.mu.
func (l *Ledger) trackBound(before, after *v1.Pod) {
	if node := nodeOf(after); node != "" {
		count(l.seenPods, node, +1)
		requests, _ := requestsOf(after)
		l.claim(node, requests)
	}
	if node := nodeOf(before); node != "" {
		count(l.seenPods, node, -1)
		requests, _ := requestsOf(before)
		l.claim(node, placement.Resources{}.Minus(requests))
		// Note when the node has gained room. That matters only while other schedulers have pods waiting.
		if l.matters() && l.seenNodes[node] != nil && (after == nil || shrank(before, after)) {
			l.opened[node] = l.clock.Now()
		}
	}
	if isWaiting(before) && !isWaiting(after) {
		l.release(before.UID, nodeOf(after))
		delete(l.blocked, before.UID)
	}
}

// shrank reports whether the pod has lowered its requests in place.
func shrank(before, after *v1.Pod) bool {
	return includes(framework.PodSchedulingPropertiesChange(after, before, false), fwk.UpdatePodScaleDown)
}

func nodeOf(pod *v1.Pod) string {
	if pod == nil {
		return ""
	}
	return pod.Spec.NodeName
}

// count adds n to the key's count, and removes a key whose count falls to zero.
func count(counts map[string]int, key string, n int) {
	counts[key] += n
	if counts[key] == 0 {
		delete(counts, key)
	}
}
