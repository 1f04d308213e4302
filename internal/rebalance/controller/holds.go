package controller

import (
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/spreadpack/spreadpack/internal/cluster/measure"
	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/phrase"
	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/rebalance/candidate"
)

// A cause is why the controller does less than it could. The values are metric labels, and so part of the API.
type cause string

const (
	zoneDown         cause = "zone_down"
	podPending       cause = "pending_pod"
	outsideWindow    cause = "window"
	movesSpent       cause = "max_moves"
	placeholderLimit cause = "max_placeholders"
	backingOff       cause = "back_off"
	paused           cause = "paused"
	staleWatch       cause = "stale_watch"
)

var causes = []cause{zoneDown, podPending, outsideWindow, movesSpent, placeholderLimit, backingOff, paused, staleWatch}

// holds has the causes that hold the controller back at present, each with the message for its Event.
type holds map[cause]string

func (h holds) stopAll() bool { return h[paused]+h[staleWatch] != "" }

func (h holds) stopPacking() bool { return h[zoneDown]+h[podPending]+h[outsideWindow] != "" }

// findStrain notes in h that no node may be emptied, if the cluster needs its spare room: because a zone is down, or
// because a Pending pod waits for room.
func (h holds) findStrain(ctx context.Context, w *world.World, measured *measure.Cluster) error {
	if down := measured.ZonesDown(); len(down) > 0 {
		h[zoneDown] = "No node is emptied, because no node works in " + phrase.Named("zone", down)
	}
	answered := map[workload.ID]bool{}
	for _, pod := range world.All[*v1.Pod](w) {
		if !workload.IsUnschedulable(pod) || answered[workload.Of(pod)] {
			continue
		}
		// One pod answers for its whole workload, unless it has volumes, in which replicas may differ.
		answered[workload.Of(pod)] = len(w.ClaimsOf(pod)) == 0
		if lacksRoom, err := wouldRoomHelp(ctx, w, pod); lacksRoom || err != nil {
			h[podPending] = fmt.Sprintf("No node is emptied, because the pod %s/%s waits for room", pod.Namespace, pod.Name)
			return err
		}
	}
	return nil
}

// wouldRoomHelp reports whether some node fits the pod, or rejects it only for the other pods that are there. A pod
// that is too large for every node, or that no node's labels suit, has nothing to lose by packing.
func wouldRoomHelp(ctx context.Context, w *world.World, pod *v1.Pod) (bool, error) {
	if placement.IsNodeAgent(pod) {
		// It can use only its own node.
		return false, nil
	}
	// The stock filters stand in for those of a scheduler that is not known.
	profile := pod.Spec.SchedulerName
	if _, isKnown := w.Profile(profile); !isKnown {
		profile = v1.DefaultSchedulerName
	}
	e, err := w.Evaluate(ctx, profile, pod)
	// Unschedulable, unlike UnschedulableAndUnresolvable, means that removing pods could help.
	return len(e.Fits) > 0 || slices.ContainsFunc(e.Rejected, func(r world.Rejection) bool {
		return r.Status.Code() == fwk.Unschedulable && candidate.IsInService(r.Node.Node())
	}), err
}

// announce sends an Event for each cause that is new.
func (c *controller) announce(ctx context.Context, now holds) {
	for _, why := range causes {
		if now[why] != "" && c.holds[why] == "" {
			c.tell(ctx, v1.EventTypeNormal, "HeldBack", now[why])
		}
	}
	c.holds = now
}
