package execute

import (
	"context"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/spreadpack/spreadpack/internal/access"
	"github.com/spreadpack/spreadpack/internal/move"
)

// A leavingPod has been evicted, and may still hold its room.
type leavingPod struct {
	*v1.Pod
	evicted time.Time
}

// forgetGone stops tracking the evicted pods that have exited, or that are taking too long to. To save requests,
// it returns at the first pod that is still terminating, and puts that pod at the end of the list.
func (e *Executor) forgetGone(ctx context.Context) error {
	for len(e.leaving) > 0 {
		first := e.leaving[0]
		pod, err := e.CoreV1().Pods(first.Namespace).Get(ctx, first.Name, metav1.GetOptions{})
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
		e.leaving = slices.Delete(e.leaving, 0, 1)
		if err == nil && pod.UID == first.UID && isExitingSoon(pod) {
			e.leaving = append(e.leaving, leavingPod{pod, first.evicted})
			return nil
		}
	}
	return nil
}

// isExitingSoon reports whether a pod is worth waiting for: its grace period is not very long, and not long over.
func isExitingSoon(pod *v1.Pod) bool {
	if pod.DeletionTimestamp == nil {
		return false
	}
	left := time.Until(pod.DeletionTimestamp.Time)
	return left < move.StartLimit && left > -access.Patience
}

// noteLeaving tells the user if an evicted pod has a grace period above the default. Of several such pods it
// names the first by name, so that the message does not change from one look to the next.
func (r *round) noteLeaving() {
	var slow *v1.Pod
	for _, pod := range r.leaving {
		isSlow := ptr.Deref(pod.DeletionGracePeriodSeconds, 0) > v1.DefaultTerminationGracePeriodSeconds
		if isSlow && (slow == nil || pod.Name < slow.Name) {
			slow = pod.Pod
		}
	}
	if slow != nil {
		r.wait(fmt.Sprintf("the evicted pod %s keeps its room for a grace period of up to %d s", nameOf(slow), *slow.DeletionGracePeriodSeconds))
	}
}
