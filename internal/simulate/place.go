package simulate

import (
	"context"
	"errors"
	"fmt"
	"maps"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spreadpack/spreadpack/internal/diagnose"
	"github.com/spreadpack/spreadpack/internal/dryrun"
)

// place returns the pod with a node, or nil.
func (s *simulation) place(ctx context.Context, pod *v1.Pod) (*v1.Pod, error) {
	if pod = s.retarget(pod); len(s.obstacles(pod)) > 0 {
		return nil, nil
	}
	s.used.Insert(pod.Spec.SchedulerName)
	s.Progress(fmt.Sprintf("Placing pods: %d moves so far", s.moves))
	bound, err := s.Place(ctx, pod)
	if bound != nil {
		s.moves++
	}
	return bound, err
}

func (s *simulation) retarget(pod *v1.Pod) *v1.Pod {
	if s.SchedulerName != "" {
		pod = pod.DeepCopy()
		pod.Spec.SchedulerName = s.SchedulerName
	}
	return pod
}

// obstacles returns what keeps a pod from ever reaching the filters. A scheduler
// that is known but not installed yet is none: trying it out is the point.
func (s *simulation) obstacles(pod *v1.Pod) []diagnose.Cause {
	return append(s.schedulers.Unknown(pod.Spec.SchedulerName), diagnose.Gates(pod)...)
}

// newPod makes a pod. One whose template names a node is there at once, if the
// node is.
func (s *simulation) newPod(ctx context.Context, namespace, name string, template *v1.PodTemplateSpec, owner *metav1.OwnerReference) (*v1.Pod, error) {
	pod, err := s.NewPod(ctx, namespace, name, template, owner)
	if err != nil || pod.Spec.NodeName == "" {
		return pod, err
	}
	if s.lost.Has(pod.Spec.NodeName) || s.IsOrphan(pod) {
		return dryrun.Pinned(pod), nil
	}
	s.Note("Pods that name their node skip the scheduler, and were not checked.")
	return s.Place(ctx, pod)
}

// placeAll gives the pods that have no node one, as far as it can.
func (s *simulation) placeAll(ctx context.Context, pods []*v1.Pod) error {
	var refused *v1.Pod
	for i, pod := range pods {
		// A failed cycle is slow, and a twin's would end the same way.
		if pod.Spec.NodeName != "" || refused != nil && maps.Equal(pod.Labels, refused.Labels) && equality.Semantic.DeepEqual(pod.Spec, refused.Spec) {
			continue
		}
		bound, err := s.place(ctx, pod)
		if err != nil {
			return err
		}
		if bound != nil {
			pods[i] = bound
		} else {
			refused = pod
		}
	}
	return nil
}

func (s *simulation) remove(ctx context.Context, pods ...*v1.Pod) (err error) {
	for _, pod := range pods {
		s.moves++
		err = errors.Join(err, s.Remove(ctx, pod))
	}
	return err
}
