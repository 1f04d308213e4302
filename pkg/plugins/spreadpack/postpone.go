package spreadpack

import (
	"context"
	"fmt"
	"time"

	fwk "k8s.io/kube-scheduler/framework"

	"github.com/spreadpack/spreadpack/internal/placement"
)

const (
	// lookAgain is how soon a postponed pod is tried again. A deletion wakes it at once,
	// but no event says that room is no longer coming.
	lookAgain = time.Second
	// longRollout is how long a ReplicaSet's pods do not wait, once one has done so in vain.
	// Otherwise a pod that takes an hour to end would cost the rollout one wait for each replica.
	longRollout = time.Hour
)

// postpone decides whether the pod should wait for better room than the cycle has found: room that placeholders
// hold, or room that is coming free in a zone that its workload lacks. If so, it records the wait, evicts the
// placeholders if it waits for their room, and returns the reason. Otherwise it returns "". chosen is the node that
// the cycle has picked, or nil if the pod fits none.
//
// A postponed pod goes back to the queue. It keeps no room, counts for no other pod, and preempts nothing.
func (pl *plugin) postpone(ctx context.Context, state fwk.CycleState, c *cycle, chosen *placement.NodeID) string {
	// A pod that has preempted must take the room, or its victims have gone for nothing.
	if c.pod.Status.NominatedNodeName != "" || state.IsPodGroupSchedulingCycle() || placement.IsPlaceholder(c.pod) {
		return ""
	}
	if !c.view.HasPlaceholders() && !pl.couldGainAZone(c.view, chosen) {
		return ""
	}
	search, err := pl.newScout(state, c)
	if err != nil {
		return ""
	}
	// Room that placeholders hold counts as free, so first look there for a node that beats the chosen one.
	best := chosen
	held := search.amongPlaceholders(ctx, chosen)
	// Give up on that room if evicting placeholders has already failed for this pod.
	if held != nil && pl.postponed.of(c.pod).dismissal.hasFailed(held) {
		held = nil
	}
	if held != nil {
		best = &held.id
	}
	// Evict the placeholders only if waiting for another zone would not do better still.
	why := pl.waitForZone(ctx, search, best)
	if why != "" || held == nil {
		return why
	}
	return pl.dismiss(ctx, c.pod, held)
}

// couldGainAZone reports whether waiting could bring the pod's workload a further zone. best is the best node so
// far, or nil if the pod fits none.
func (pl *plugin) couldGainAZone(view *placement.View, best *placement.NodeID) bool {
	// A move has chosen its replacement's node already, and a first replica gains a zone on any node.
	if pl.args.ZoneWait <= 0 || view.IsReplacement() || !view.HasPeers() {
		return false
	}
	return best == nil || view.LacksAnother(*best)
}

// waitForZone postpones a rollout's new pod while room is coming free in a zone that its workload lacks, for at
// most ZoneWait. It returns the reason to show on the pod, or "" if the pod should not wait. best is the best node
// so far, or nil if the pod fits none.
func (pl *plugin) waitForZone(ctx context.Context, s *scout, best *placement.NodeID) string {
	if !pl.couldGainAZone(s.view, best) {
		return ""
	}
	now := time.Now()
	p := pl.postponed.of(s.pod)
	hasWaited := !p.waitingSince.IsZero()
	// A wait may begin only if other replicas serve meanwhile, and no pod of the ReplicaSet has lately waited in
	// vain. Neither is checked again: the old pods may go during the wait, but only as new pods turn ready.
	if !hasWaited {
		if _, wasInVain := pl.postponed.inVain.Get(controllerOf(s.pod)); wasInVain || !pl.rollouts.CanWait(s.pod) {
			return ""
		}
		p.waitingSince = now
	}
	deadline := p.waitingSince.Add(pl.args.ZoneWait)
	if !now.Before(deadline) {
		// The wait has run out. Spare the ReplicaSet's other pods the same delay.
		pl.postponed.inVain.Set(controllerOf(s.pod), true, longRollout)
		return ""
	}
	// The outlook says which pods will leave their nodes even if this one never starts.
	outlook := pl.rollouts.Outlook(s.pod, hasWaited, s, now)
	// Find a node that beats best, is in a lacking zone, and will fit the pod once those have left. Skip the zones that
	// other pods of the ReplicaSet wait for. One for each zone is enough, and the rest must start, since only then
	// does the rollout remove the old pods that have the room.
	coming := s.inALackingZone(ctx, best, outlook.IsOnItsWayOut, pl.postponed.awaitedBySiblings(s.pod))
	if coming == nil {
		return ""
	}
	if !hasWaited {
		pl.metrics.zoneWaits.Inc()
	}
	p.awaits = coming.name
	p.why = fmt.Sprintf("Waiting until %s at most for pods to leave %s, where this workload has no replica yet",
		deadline.UTC().Format(time.RFC3339), s.view.NameOfZone(coming.id))
	pl.postponed.set(s.pod, p)
	pl.wakeAfter(ctx, s.pod, min(lookAgain, deadline.Sub(now)))
	return p.why
}
