package move

import (
	"context"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/klog/v2"

	"github.com/spreadpack/spreadpack/internal/access"
	"github.com/spreadpack/spreadpack/internal/placement"
)

const sweepInterval = 5 * time.Second

// Sweep ends the moves that their process has abandoned, until ctx ends. Such a pod
// is in no ReplicaSet, so it would outlive every rollout and go on serving old code.
func (c Client) Sweep(ctx context.Context) {
	informer := coreinformers.NewFilteredPodInformer(c, metav1.NamespaceAll, 0, nil,
		func(options *metav1.ListOptions) { options.LabelSelector = placement.MarkLabel })
	go informer.RunWithContext(ctx)
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		for _, object := range informer.GetStore().List() {
			pod := object.(*v1.Pod)
			if err := c.sweep(ctx, pod); err != nil && !access.IsStale(err) && !apierrors.IsTooManyRequests(err) {
				klog.FromContext(ctx).Error(err, "Could not end an abandoned move", "pod", klog.KObj(pod))
			}
		}
	}, sweepInterval)
}

// sweep evicts one marked pod, if its move is past the deadline and its Deployment can spare it. If a disruption
// budget blocks that, the pod is deleted, but only if a rollout or a scale-down would remove it anyway.
func (c Client) sweep(ctx context.Context, pod *v1.Pod) error {
	// A mark that cannot be read has no deadline. The audit reports it.
	if m, err := placement.ReadMark(pod); err != nil || time.Now().Before(m.Deadline) {
		return nil //nolint:nilerr // See above.
	}
	s, err := c.look(ctx, types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}, &Memory{})
	if s == nil || err != nil || !s.mayBeSwept(time.Now()) {
		return err
	}
	err = c.evictReplaced(ctx, s)
	if apierrors.IsTooManyRequests(err) && s.isSurplus() {
		// The scheduler has no permission to hand the pod back, so it deletes it, as the ReplicaSet would.
		err = c.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, *metav1.NewRVDeletionPrecondition(s.pod.ResourceVersion))
	}
	if err != nil {
		return err
	}
	klog.FromContext(ctx).Info("Evicted the spare pod of an abandoned move", "pod", klog.KObj(pod))
	return nil
}

// mayBeSwept reports whether the old pod of a move that nobody tends can be evicted. The
// scheduler cannot undo a move, so in doubt the pod stays, and the audit reports it.
func (s *status) mayBeSwept(now time.Time) bool {
	// A pod stays if its Deployment is gone or if it has asked to stay, unless its ReplicaSet would remove it anyway.
	hasCauseToStay := s.deployment == nil || placement.AskedToStay(s.pod) != ""
	if hasCauseToStay && !s.isSurplus() {
		return false
	}
	// A pod in a crash loop is ready now and then. So once it has crashed, it must stay ready for much longer.
	if replacement := s.replacement(); replacement != nil && Crash(replacement) != "" {
		s.MinReadySeconds = max(s.MinReadySeconds, int32(StartLimit.Seconds()))
	}
	return now.After(s.Deadline) && (s.isRecreated() || s.isAvailableWithout(now))
}
