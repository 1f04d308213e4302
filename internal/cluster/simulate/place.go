package simulate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spreadpack/spreadpack/internal/cluster/diagnose"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/placement"
)

func hasNoNode(pod *v1.Pod) bool { return pod.Spec.NodeName == "" }

// schedulerOf returns the scheduler that the pod is tried with.
func (s *simulation) schedulerOf(pod *v1.Pod) string {
	if placement.IsNodeAgent(pod) {
		return pod.Spec.SchedulerName
	}
	return cmp.Or(s.SchedulerName, pod.Spec.SchedulerName)
}

// place tries to schedule a pod. It returns the bound pod, or the same pod if no node fits. A
// profile that is not installed yet is used too, since trying it out is the point.
func (s *simulation) place(ctx context.Context, pod *v1.Pod) (*v1.Pod, error) {
	return s.placeUnless(ctx, pod, func(*placement.View, placement.NodeID) bool { return false })
}

// placeUnless tries to schedule a pod, and returns the bound pod, or else the same pod. It calls shouldWait with the
// node that SpreadPack has picked, and leaves the pod unbound if that returns true.
func (s *simulation) placeUnless(ctx context.Context, pod *v1.Pod, shouldWait func(*placement.View, placement.NodeID) bool) (*v1.Pod, error) {
	scheduler := s.schedulerOf(pod)
	if !hasNoNode(pod) {
		return pod, nil
	}
	// No scheduler would look at a pod that is gated, or that names an unknown scheduler.
	if len(s.schedulers.Unknown(scheduler)) > 0 || len(diagnose.Gates(pod)) > 0 {
		return pod, nil
	}
	s.used.Insert(scheduler)
	s.Progress(fmt.Sprintf("Placing pods: %d moves so far", s.steps))
	bound, err := s.ScheduleUnless(ctx, scheduler, pod, shouldWait)
	if bound == nil {
		return pod, err
	}
	if user, _ := diagnose.DiskUser(s.World, bound, bound.Spec.NodeName); user != nil {
		// A pod on another node has its disk attached, so it would not start. Undo the binding.
		return pod, errors.Join(err, s.Restore(ctx, pod))
	}
	s.steps++
	return bound, err
}

// placeAll tries to schedule the pods, and updates the slice with those that were bound.
func (s *simulation) placeAll(ctx context.Context, pods []*v1.Pod) (err error) {
	var unplaced *v1.Pod
	for i, pod := range pods {
		// A failed scheduling cycle is slow, and would fail again for an identical pod.
		if unplaced != nil && maps.Equal(pod.Labels, unplaced.Labels) && equality.Semantic.DeepEqual(pod.Spec, unplaced.Spec) {
			continue
		}
		pods[i], err = s.place(ctx, pod)
		if err != nil {
			return err
		}
		if hasNoNode(pods[i]) {
			unplaced = pod
		}
	}
	return nil
}

// create makes a pod from a template, and adds it to the world. If the template has the nodeName of a working
// node, the pod runs at once. If it names a lost or unknown node, the pod stays Pending.
func (s *simulation) create(ctx context.Context, namespace, name string, template *v1.PodTemplateSpec, owner *metav1.OwnerReference) (*v1.Pod, error) {
	pod, err := s.NewPod(ctx, namespace, name, template, owner)
	switch {
	case err != nil:
		return nil, err
	case hasNoNode(pod):
	case s.lost.Has(pod.Spec.NodeName) || s.IsOrphan(pod):
		pod = world.Pinned(pod)
	default:
		s.Note("Pods that name their node skip the scheduler, and were not checked.")
		pod = world.Running(pod, pod.Spec.NodeName)
	}
	return pod, s.Apply(ctx, pod)
}

// freeName returns the first unused pod name that is numbered next or higher, and advances next.
func (s *simulation) freeName(namespace, prefix string, next *int) string {
	for {
		name := fmt.Sprint(prefix, "-", *next)
		*next++
		if world.Get[*v1.Pod](s.World, namespace, name) == nil {
			return name
		}
	}
}

// remove evicts pods from the world, and counts each as a step.
func (s *simulation) remove(ctx context.Context, pods ...*v1.Pod) error {
	s.steps += len(pods)
	return s.Evict(ctx, pods...)
}
