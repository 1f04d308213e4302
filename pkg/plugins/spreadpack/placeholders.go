package spreadpack

import (
	"context"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"
)

const (
	// dismissalTime is how long a pod waits for a placeholder to go. That has no grace
	// period, so the time runs out only if something denies the deletion.
	dismissalTime = 5 * time.Second
	// maxDismissals bounds how often a pod tries again, when other pods take the room that was freed for it.
	maxDismissals = 32
)

// A dismissal is the last eviction of placeholders for one pod.
type dismissal struct {
	// first is the first of the evicted placeholders, by which a repeat of the same eviction is recognized.
	first types.UID
	at    time.Time
	// count is how many different evictions there have been for the pod.
	count int
}

// hasFailed reports whether the pod should stop waiting for the vacancy's placeholders to go: either it has had
// too many evictions, or these placeholders are still there dismissalTime after theirs.
func (d dismissal) hasFailed(v *vacancy) bool {
	if d.count > maxDismissals {
		return true
	}
	isSameEviction := v.pods[0].UID == d.first
	return isSameEviction && time.Since(d.at) >= dismissalTime
}

// dismiss evicts the placeholders of a vacancy, and postpones the pod until they are gone. It returns the reason
// to show on the pod.
func (pl *plugin) dismiss(ctx context.Context, pod *v1.Pod, yielded *vacancy) string {
	p := pl.postponed.of(pod)
	// A repeat for the same placeholders keeps its start time, so that hasFailed can time it out.
	if first := yielded.pods[0].UID; first != p.dismissal.first {
		p.dismissal = dismissal{first: first, at: time.Now(), count: p.dismissal.count + 1}
	}
	p.awaits = yielded.name
	p.why = fmt.Sprintf("Waiting for placeholders to leave the node %s", yielded.name)
	pl.postponed.set(pod, p)
	pl.wakeAfter(ctx, pod, lookAgain)
	// The cycle's context ends with the cycle.
	go pl.evict(context.WithoutCancel(ctx), yielded.pods)
	return p.why
}

// evict deletes the placeholders. It only logs a failure, since the waiting pod gives up after dismissalTime.
func (pl *plugin) evict(ctx context.Context, placeholders []*v1.Pod) {
	ctx, cancel := context.WithTimeout(ctx, dismissalTime)
	defer cancel()
	for _, pod := range placeholders {
		// Preemption deletes its victims too, so every scheduler has this right.
		err := pl.handle.ClientSet().CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, *metav1.NewPreconditionDeleteOptions(string(pod.UID)))
		if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
			klog.FromContext(ctx).Error(err, "Could not evict a placeholder; the pod that needs its room will take another node", "placeholder", klog.KObj(pod))
		}
	}
}
