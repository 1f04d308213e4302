package placeholder

import (
	"context"
	"fmt"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/utils/ptr"

	"github.com/spreadpack/spreadpack/internal/cluster/snapshot"
	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
)

// A fitResult says where the scheduler would put some new placeholders.
type fitResult struct {
	// schedulable has the placeholders that would get a node, and unschedulable those that would stay Pending.
	schedulable, unschedulable []*room
	// nodes names the nodes that the schedulable placeholders would get.
	nodes sets.Set[string]
}

// fit simulates where the scheduler would put the new placeholders in newRooms, beside the existing ones that stay.
// It leaves the world as it was.
func (r *Round) fit(ctx context.Context, staying []*v1.Pod, newRooms []*room) (fitResult, error) {
	result := fitResult{nodes: sets.New[string]()}
	if len(newRooms) == 0 {
		return result, nil
	}
	err := r.World.Try(ctx, func() error {
		// A world is built without placeholders, so those that hold room must be put back first.
		for _, pod := range staying {
			if pod.Spec.NodeName != "" {
				if err := r.World.Restore(ctx, pod); err != nil {
					return err
				}
			}
		}
		for i, room := range newRooms {
			// No API server is there to give the pod its name, UID and defaults.
			pod := room.pod(r.template)
			pod.Name = fmt.Sprint(pod.GenerateName, i)
			pod.UID = types.UID(pod.Name)
			snapshot.Complete(pod)
			bound, err := r.World.Schedule(ctx, pod.Spec.SchedulerName, pod)
			switch {
			case err != nil:
				return err
			case bound == nil:
				result.unschedulable = append(result.unschedulable, room)
			default:
				result.schedulable = append(result.schedulable, room)
				result.nodes.Insert(bound.Spec.NodeName)
			}
		}
		return nil
	})
	return result, err
}

// priority is the value of the PriorityClass that the chart gives to placeholders.
const priority = -10

// nodesToClear returns the nodes whose placeholders must make way for Pending pods that cannot preempt
// them. These are the nodes that such pods would get in the world, which has no placeholders.
//
// A node is returned even if it has no placeholder now. The scheduler may retry the pod only seconds
// after the room is free, and the reserve must not take the room back in the meantime.
func (r *Round) nodesToClear(ctx context.Context) (nodes []*v1.Node, _ error) {
	err := r.World.Try(ctx, func() error {
		// Once one pod of a workload fits nowhere, its other pods are not tried.
		fitsNowhere := sets.New[workload.ID]()
		for _, pod := range world.All[*v1.Pod](r.World) {
			// The constant priority is that of the placeholders.
			canPreempt := corehelpers.PodPriority(pod) > priority && ptr.Deref(pod.Spec.PreemptionPolicy, "") != v1.PreemptNever
			_, hasKnownScheduler := r.World.Profile(pod.Spec.SchedulerName)
			if canPreempt || !hasKnownScheduler || !workload.IsUnschedulable(pod) || fitsNowhere.Has(workload.Of(pod)) {
				continue
			}
			bound, err := r.World.Schedule(ctx, pod.Spec.SchedulerName, pod)
			switch {
			case err != nil:
				return err
			case bound == nil:
				fitsNowhere.Insert(workload.Of(pod))
			default:
				nodes = append(nodes, world.Get[*v1.Node](r.World, "", bound.Spec.NodeName))
			}
		}
		return nil
	})
	return sets.New(nodes...).UnsortedList(), err
}
