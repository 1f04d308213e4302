package simulate

import (
	"context"
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spreadpack/spreadpack/internal/cluster/manifest"
	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
)

// NotSwitched is the workloads that Switch left as they were.
type NotSwitched struct {
	// Stuck lists those that would not get all their pods.
	Stuck []Workload
	// Untried says of each of the others why its rollout could not be played.
	Untried map[workload.ID]error
}

var errTooManyReplicas = fmt.Errorf("its replicas take the cluster past the limit of %d pods", maxPods)

// Switch rolls the given Deployments and StatefulSets out under options.SchedulerName, one after another. It
// undoes a rollout that gets stuck or cannot be played, and returns those workloads.
func Switch(ctx context.Context, w *world.World, ids []workload.ID, options Options) (NotSwitched, error) {
	s := newSimulation(w, options)
	if err := s.endTransitions(ctx); err != nil {
		return NotSwitched{}, err
	}
	notSwitched := NotSwitched{Untried: map[workload.ID]error{}}
	// podsLeft bounds the work: all rollouts together may have at most maxPods replicas.
	podsLeft := int32(maxPods)
	for _, id := range ids {
		pods := s.podsWanted(s.ControllerOf(id))
		if pods > podsLeft {
			notSwitched.Untried[id] = errTooManyReplicas
			continue
		}
		podsLeft -= pods
		p := &play{Workload: Workload{ID: id}, wrap: func(err error) error { return err }}
		kept, err := w.Attempt(ctx, func() (bool, error) {
			if err := s.startRollout(ctx, p, func(t *v1.PodTemplateSpec) { t.Spec.SchedulerName = s.SchedulerName }); err != nil {
				return false, err
			}
			// Keep a rollout that completes; Attempt rolls back on an error anyway. For a stuck rollout, record the
			// causes before it is undone.
			if err := p.advance(); err != nil || !p.isStuck() {
				return true, err
			}
			return false, s.finish(ctx, p)
		})
		switch {
		case errors.Is(err, world.ErrInvalidPod):
			notSwitched.Untried[id] = err
		case err != nil:
			return NotSwitched{}, fmt.Errorf("%s: %w", id, err)
		case !kept:
			notSwitched.Stuck = append(notSwitched.Stuck, p.Workload)
		}
	}
	return notSwitched, nil
}

// RollOut plays a restart of a Deployment or StatefulSet, and returns the new pods that find no node. It leaves its
// changes in the world. If the pods are invalid, or too many to simulate, it returns no pods and no error.
func RollOut(ctx context.Context, w *world.World, id workload.ID) (stuck []*v1.Pod, _ error) {
	s := newSimulation(w, Options{Progress: func(string) {}})
	if s.podsWanted(s.ControllerOf(id)) > maxPods {
		return nil, nil
	}
	p := &play{Workload: Workload{ID: id}, wrap: func(err error) error { return err }}
	err := s.startRollout(ctx, p, func(t *v1.PodTemplateSpec) {
		metav1.SetMetaDataAnnotation(&t.ObjectMeta, "kubectl.kubernetes.io/restartedAt", "later")
	})
	if err == nil {
		err = p.advance()
	}
	if errors.Is(err, world.ErrInvalidPod) {
		return nil, nil
	}
	return slices.DeleteFunc(p.pods, func(pod *v1.Pod) bool { return !hasNoNode(pod) }), err
}

// startRollout applies an edit to the pod template of a Deployment or StatefulSet, and prepares p to play the
// rollout.
func (s *simulation) startRollout(ctx context.Context, p *play, edit func(*v1.PodTemplateSpec)) error {
	before := s.ControllerOf(p.ID)
	after := before.DeepCopyObject().(manifest.Object)
	edit(workload.TemplateOf(after))
	if err := s.Apply(ctx, after); err != nil {
		return err
	}
	if d, isDeployment := after.(*appsv1.Deployment); isDeployment {
		return s.deployment(ctx, p, d, before.(*appsv1.Deployment))
	}
	return s.statefulSet(ctx, p, after.(*appsv1.StatefulSet), before.(*appsv1.StatefulSet))
}
