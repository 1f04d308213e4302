package simulate

import (
	"context"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/placement"
)

// A wait simulates how a rollout's new pods wait for room in the zones that their workload lacks.
//
// The scheduler must foresee whether room is coming. A simulation can find out: a waiting pod lets all other plays
// go first, and takes another zone only when none of them moves any more.
type wait struct {
	// pods is those that wait now.
	pods sets.Set[types.UID]
	// isOver is true once the pods have given up. No pod of the rollout waits after that.
	isOver bool
}

// placeOrWait tries to schedule a rollout's new pods, and updates the slice with those that were bound. It holds
// back one pod for each zone that the workload lacks and has no room in, and records those pods in w.
func (s *simulation) placeOrWait(ctx context.Context, w *wait, pods []*v1.Pod) (err error) {
	waitedBefore := w.pods
	w.pods = sets.New[types.UID]()
	for i, pod := range pods {
		var gainsZone bool
		pods[i], err = s.placeUnless(ctx, pod, func(view *placement.View, id placement.NodeID) bool {
			gainsZone = view.Lacks(id)
			profile, _ := s.Profile(s.schedulerOf(pod))
			// The pod waits if the chosen node adds no zone although another could, unless each missing zone has a
			// waiting pod already.
			if profile.WaitsForZones && view.LacksAnother(id) && w.pods.Len() < view.Lacking() {
				w.pods.Insert(pod.UID)
			}
			return w.pods.Has(pod.UID)
		})
		if err != nil {
			return err
		}
		if hasNoNode(pods[i]) && !w.pods.Has(pod.UID) {
			// This pod fits nowhere, and the remaining pods are just like it.
			return nil
		}
		if gainsZone && waitedBefore.Has(pod.UID) {
			s.Note("A new pod of %s would wait for old pods to leave a zone. If that took longer than zone.wait, it would take another.", workload.Of(pod))
		}
	}
	return nil
}

// endWaits makes the waiting pods give up and take any zone. It does so for one play after another, since each
// rollout that goes on may make room for the next.
func (s *simulation) endWaits(plays []*play) error {
	for _, p := range plays {
		// An earlier play may just have freed the room, so give the wait one last try.
		podsMovedSinceLastTry := p.triedAt != s.steps
		if p.wait.pods.Len() > 0 && podsMovedSinceLastTry {
			if err := s.try(p); err != nil {
				return err
			}
		}
		wasWaiting := p.wait.pods.Len() > 0
		p.wait = wait{isOver: true}
		if wasWaiting {
			if err := s.try(p); err != nil {
				return err
			}
		}
	}
	return nil
}
