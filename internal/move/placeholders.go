package move

import (
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spreadpack/spreadpack/internal/placement"
)

// Placeholders lists the placeholder pods of a namespace, or of all namespaces.
func (c Client) Placeholders(ctx context.Context, namespace string) ([]*v1.Pod, error) {
	pods, err := c.ListPods(ctx, namespace, metav1.ListOptions{LabelSelector: placement.PlaceholderLabel})
	return slices.DeleteFunc(pods, func(pod *v1.Pod) bool { return !placement.IsPlaceholder(pod) }), err
}

// Dismiss evicts placeholders. They have no grace period, so their room is free when it returns.
func (c Client) Dismiss(ctx context.Context, placeholders ...*v1.Pod) error {
	for _, pod := range placeholders {
		eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}}
		if err := c.CoreV1().Pods(pod.Namespace).EvictV1(ctx, eviction); err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("evicting the placeholder %s/%s: %w", pod.Namespace, pod.Name, err)
		}
	}
	return nil
}

// ClearFor frees the room that placeholders hold on a move's target. The new pod could not do that
// by preemption, since any other node with room would take it first.
func (c Client) ClearFor(ctx context.Context, target *v1.Node) error {
	all, err := c.Placeholders(ctx, metav1.NamespaceAll)
	if err != nil {
		return err
	}
	// Pending placeholders that fit the target go first, or they would take the room that the others leave.
	waiting := slices.DeleteFunc(slices.Clone(all), func(pod *v1.Pod) bool { return pod.Spec.NodeName != "" || !placement.ReachOf(pod).Admits(target) })
	there := slices.DeleteFunc(all, func(pod *v1.Pod) bool { return pod.Spec.NodeName != target.Name })
	return c.Dismiss(ctx, slices.Concat(waiting, there)...)
}
