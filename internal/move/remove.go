package move

import (
	"context"
	"fmt"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Evict takes away a pod whose successor, if it gets one, is not watched.
func (c Client) Evict(ctx context.Context, pod *v1.Pod) error { return c.evict(ctx, pod) }

// TryEvict asks the API server whether it would evict a pod, and changes nothing. A budget
// that is spent at the moment is no error, since a drain waits for that.
func (c Client) TryEvict(ctx context.Context, pod *v1.Pod) error {
	current, err := orNil(c.CoreV1().Pods(pod.Namespace).Get(ctx, pod.Name, metav1.GetOptions{}))
	if current == nil {
		return err
	}
	err = c.evict(ctx, current, metav1.DryRunAll)
	// A conflict means only that the pod has changed since the line above read it.
	if apierrors.IsTooManyRequests(err) || apierrors.IsConflict(err) {
		return nil
	}
	return err
}

// DeleteDead deletes a pod whose node is down, as Kubernetes would after five minutes. An eviction
// would not do: a budget that lacks such pods keeps them from being evicted, and so from being replaced.
func (c Client) DeleteDead(ctx context.Context, pod *v1.Pod) error {
	options := metav1.NewRVDeletionPrecondition(pod.ResourceVersion)
	options.GracePeriodSeconds = c.GracePeriod
	if err := c.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, *options); err != nil {
		return fmt.Errorf("deleting the pod %s/%s: %w", pod.Namespace, pod.Name, err)
	}
	return nil
}
