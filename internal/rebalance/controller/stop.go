package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/spreadpack/spreadpack/internal/move"
	"github.com/spreadpack/spreadpack/internal/placement"
)

const (
	// instanceLabel has the Deployment's name, on the ReplicaSets and pods of the chart's rebalancer.
	instanceLabel = "app.kubernetes.io/instance"
	stopInterval  = 500 * time.Millisecond
)

// A stopper ends a rebalancer that runs in a cluster, and then the moves that it has left open.
type stopper struct {
	move.Client
	deployment types.NamespacedName
	// schedulerNames tells this release's pods from those of another.
	schedulerNames sets.Set[string]
}

// run tries until ctx ends. It may be run again after a failure at any step.
func (s stopper) run(ctx context.Context) error {
	// The moves come last, when no process is left that could begin another.
	for _, step := range []func(context.Context) error{s.deleteDeployment, s.checkStopped, s.endMoves} {
		if err := insist(ctx, step); err != nil {
			return err
		}
	}
	klog.FromContext(ctx).Info("The rebalancer has stopped, and no move is open")
	return nil
}

// insist repeats a step until it succeeds, and logs each new cause of failure.
func insist(ctx context.Context, step func(context.Context) error) error {
	var cause string
	err := wait.PollUntilContextCancel(ctx, stopInterval, true, func(ctx context.Context) (bool, error) {
		err := step(ctx)
		if err != nil && err.Error() != cause {
			cause = err.Error()
			klog.FromContext(ctx).Info("Waiting", "why", cause)
		}
		return err == nil, nil
	})
	if err != nil {
		return fmt.Errorf("%w: %s", err, cause)
	}
	return nil
}

// deleteDeployment does not scale to zero, since that would take the field from Helm and make
// its next server-side apply fail. Helm creates a missing Deployment again if it wants one.
func (s stopper) deleteDeployment(ctx context.Context) error {
	err := s.AppsV1().Deployments(s.deployment.Namespace).Delete(ctx, s.deployment.Name, metav1.DeleteOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// checkStopped returns an error while a pod of the rebalancer runs, or could still be created.
func (s stopper) checkStopped(ctx context.Context) error {
	ofRebalancer := metav1.ListOptions{LabelSelector: instanceLabel + "=" + s.deployment.Name}
	replicaSets, err := s.AppsV1().ReplicaSets(s.deployment.Namespace).List(ctx, ofRebalancer)
	if err != nil {
		return err
	}
	if len(replicaSets.Items) > 0 {
		return fmt.Errorf("the ReplicaSet %s is still there", replicaSets.Items[0].Name)
	}
	pods, err := s.ListPods(ctx, s.deployment.Namespace, ofRebalancer)
	if err != nil {
		return err
	}
	if running := slices.DeleteFunc(pods, hasStopped); len(running) > 0 {
		return fmt.Errorf("the pod %s has not stopped", running[0].Name)
	}
	return nil
}

// hasStopped counts a pod whose grace period is over, since one on a dead node never goes.
func hasStopped(pod *v1.Pod) bool {
	isOverdue := pod.DeletionTimestamp != nil && time.Now().After(pod.DeletionTimestamp.Time)
	return isOverdue || podutil.IsPodTerminal(pod)
}

// endMoves takes one step of each open move, and returns an error if any stays open.
func (s stopper) endMoves(ctx context.Context) error {
	marked, err := s.Marked(ctx)
	for _, pod := range marked {
		// The goal "drains" moves the pods of any scheduler.
		if m, _ := placement.ReadMark(pod); m.Drain != nil || s.schedulerNames.Has(placement.SchedulerOf(pod)) {
			err = errors.Join(err, s.endMove(ctx, types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}))
		}
	}
	return err
}

// endMove undoes a move. One that cannot be undone is finished once its Deployment can spare the pod.
// It takes one step, and returns an error if the move is still open, so that the caller tries again.
func (s stopper) endMove(ctx context.Context, pod types.NamespacedName) error {
	progress, err := s.Advance(ctx, pod, move.Guard{
		Memory:  &move.Memory{},
		CallOff: "the rebalancer was stopped",
		// Deletion costs are not renumbered: that takes a reading of the whole cluster, and stale ones do little harm.
		SlotsOf: func([]*v1.Pod) map[*v1.Pod]placement.Slot { return nil },
	})
	switch {
	case errors.Is(err, move.ErrEdited):
		// No amount of waiting would mend it.
		klog.FromContext(ctx).Error(err, "Left a mark as it is")
		return nil
	case err != nil:
		return err
	case progress.Result == "" || progress.Result == move.LeftOpen:
		return fmt.Errorf("the move of %s is still open: %s", pod, progress.Why)
	}
	klog.FromContext(ctx).Info("Move", "result", progress.Result, "pod", pod, "why", progress.Why)
	return nil
}
