package plan

import (
	"context"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/utils/ptr"

	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/move"
)

// A Room is what a pod's successor will need on a node, once it exists. Until then the node seems to have that room free.
type Room struct {
	Of   *v1.Pod
	Node string
	// Choices counts the nodes that the successor could use, full or not.
	Choices int
}

// claimedRooms returns the rooms that restarts under way have claimed, whichever process has begun them. A room is no
// longer needed once the pod's successor has a node.
func claimedRooms(w *world.World, now time.Time) (rooms []Room) {
	for _, pod := range world.All[*v1.Pod](w) {
		if node := pod.Annotations[move.RoomAnnotation]; node != "" && move.IsRestarting(pod, now) && !hasPlacedSuccessor(w, pod) {
			rooms = append(rooms, Room{Of: pod, Node: node})
		}
	}
	return rooms
}

// hasPlacedSuccessor reports whether a terminating pod's workload has a pod on a node that was created since the eviction.
// That happens under a ReplicaSet, which does not wait for an evicted pod to end.
func hasPlacedSuccessor(w *world.World, pod *v1.Pod) bool {
	if pod.DeletionTimestamp == nil {
		return false
	}
	// The deletion timestamp is when the grace period ends, so the eviction was that much earlier.
	evicted := pod.DeletionTimestamp.Add(-time.Duration(ptr.Deref(pod.DeletionGracePeriodSeconds, 0)) * time.Second)
	return slices.ContainsFunc(w.PodsOf(workload.Of(pod)), func(other *v1.Pod) bool {
		return other.DeletionTimestamp == nil && other.Spec.NodeName != "" && !other.CreationTimestamp.Time.Before(evicted)
	})
}

// fillRooms puts a stand-in pod into each room in the world, so that no other pod can be planned into it. It returns the
// stand-ins, which belong to no workload.
func fillRooms(ctx context.Context, w *world.World, rooms []Room) (standIns []*v1.Pod, _ error) {
	for _, room := range rooms {
		if world.Get[*v1.Node](w, "", room.Node) == nil {
			continue
		}
		requests := resourcehelper.PodRequests(w.Successor(room.Of), resourcehelper.PodResourcesOptions{})
		standIn := &v1.Pod{
			ObjectMeta: metav1.ObjectMeta{
				// No real namespace has this name, so no disruption budget selects the pod.
				Namespace: "(rooms)",
				Name:      room.Of.Namespace + "." + room.Of.Name,
				// A mirror pod counts as nobody's replica or neighbour.
				Annotations: map[string]string{v1.MirrorPodAnnotationKey: ""},
			},
			Spec: v1.PodSpec{NodeName: room.Node, Containers: []v1.Container{{Resources: v1.ResourceRequirements{Requests: requests}}}},
		}
		if err := w.Apply(ctx, standIn); err != nil {
			return nil, err
		}
		standIns = append(standIns, standIn)
	}
	return standIns, nil
}
