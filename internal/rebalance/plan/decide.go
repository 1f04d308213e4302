package plan

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/rebalance/candidate"
)

// wayOf returns ByWaiting if the drain's Patience lets it wait for the hold to end, and Stays if not.
func (e *emptier) wayOf(hold candidate.Hold) Way {
	isAwaited := hold.IsSureToEnd()
	switch e.options.Patience {
	case ForWhatIsLikely:
		isAwaited = hold.IsLikelyToEnd()
	case ForOwnEnd:
		isAwaited = hold.Reason == candidate.RunsToAnEnd || hold.Reason == candidate.Terminating
	}
	if isAwaited {
		return ByWaiting
	}
	return Stays
}

// decisionToHold returns the decision for a pod that a hold keeps from moving now: the pod either waits or stays.
func (e *emptier) decisionToHold(pod *v1.Pod, hold candidate.Hold) Decision {
	return Decision{Owner: workload.Of(pod), Pod: pod.Name, From: pod.Spec.NodeName, Way: e.wayOf(hold), Hold: hold}
}

// outlook returns what would become of a pod under the method of the candidate c, if some node had room. The decision has
// no target yet.
func (e *emptier) outlook(pod *v1.Pod, c *candidate.Candidate) Decision {
	decision := e.decisionToHold(pod, c.HoldOn(pod))
	if !decision.Hold.Holds() {
		decision.Way = c.Method.Way()
	}
	// The user is told what the move takes if it will be made, or if a flag would allow it.
	if decision.Way != Stays || decision.Hold.LacksPermission() {
		needs := c.Needs(pod)
		decision.Interrupts = needs.Consent
		decision.IsForced = needs.Force
	}
	if decision.Hold.LacksPermission() {
		decision.Flags = c.Lacks(pod).Flags()
	}
	return decision
}

// decide plans a pod's move by the gentlest method that works, and plays it in the world. It tries a surge pod first, or a
// plain eviction if the pod needs no successor, and then a restart. If no method works, the decision has the hold.
func (e *emptier) decide(ctx context.Context, p podToMove) (Decision, error) {
	gentlest, err := e.try(ctx, p, e.gentlest(ctx, p.Pod))
	if err != nil {
		return gentlest, err
	}
	// noSurge is why the first try has failed, if it has. A restart can help only a pod that may have no surge pod, or
	// whose surge pod has found no room.
	noSurge := gentlest.Hold
	if !noSurge.CallsForRestart() && noSurge.Reason != candidate.NoRoom {
		return gentlest, nil
	}
	restart := e.candidate(ctx, p.Pod, candidate.Restart)
	if noSurge.Reason == candidate.NoRoom {
		// No new pod could start after an eviction, so a restart would not help.
		if restart.Next == nil {
			return gentlest, nil
		}
		// If there is no room even once the old pod is gone, asking for consent to a restart would not help.
		_, hold, err := restart.FindTarget(ctx, p.Pod, "")
		if hold.Reason == candidate.NoRoom || err != nil {
			return gentlest, err
		}
		// Room is lacking only while the old pod still runs.
		noSurge = candidate.Hold{Reason: candidate.SurgeFitsNowhere}
	}
	decision, err := e.try(ctx, p, restart)
	decision.NoSurge = noSurge
	return decision, err
}

// try plans a pod's move by the method of the candidate c, and plays it in the world. It adds the move, the room that a
// restart needs, and any risk to the emptier's lists. If something holds the pod, or no node would take its successor, the
// decision has the hold.
func (e *emptier) try(ctx context.Context, p podToMove, c *candidate.Candidate) (Decision, error) {
	decision := e.outlook(p.Pod, c)
	// There is nothing to place if the pod stays, or its successor (c.Next) is not known. A pod that only waits for its
	// turn (ByWaiting) is placed like any other, since it will need room too, and the user's consent.
	if decision.Way == Stays || c.Next == nil {
		return decision, nil
	}
	target, noTarget, err := c.FindTarget(ctx, p.Pod, "")
	if noTarget.Holds() || err != nil {
		return e.decisionToHold(p.Pod, noTarget), err
	}
	decision.To = target.Node
	decision.CostsZone = target.CostsZone
	decision.MayLandOnSpot = target.MayLandOnSpot
	// A plain eviction has no target. Any other move lasts until the new pod has started, and has stayed ready for long enough.
	if target.Node != "" {
		decision.takes = startTimeOf(p.Pod) + c.ProofTime()
	}
	// Only a restart interrupts. Its old pod goes first, so the room for the new one must be kept from other pods.
	if decision.Interrupts != "" {
		e.rooms = append(e.rooms, Room{p.Pod, target.Node, p.choices})
	}
	if c.Surges() {
		decision.Fallback = c.Fallback(p.Pod)
		e.noteRisk(c)
	}
	// A waiting pod gets its move from a later plan.
	if decision.Way != ByWaiting {
		planned := e.moveOf(p, c, target, Gain{Traits: drainsGoal{}.Traits(), Node: p.Spec.NodeName})
		planned.HasFallback = decision.Fallback != ""
		e.moves = append(e.moves, planned)
	}
	// The move is made in the world, so that the next pod finds this room taken.
	return decision, c.Settle(ctx, p.Pod, target)
}

// moveOf returns the Move that takes a pod to its target by the candidate's method.
func (e *emptier) moveOf(p podToMove, c *candidate.Candidate, target candidate.Target, gain Gain) Move {
	policy := e.judge.SpreadProfile(placement.SchedulerOf(p.Pod)).Policy
	spreadAs := policy.WorkloadOf(p.Pod)
	planned := moveBy(c, p.Spec.NodeName, target.Node, gain)
	planned.Pod = p.Name
	planned.Workload = workload.ID{Kind: spreadAs.Kind, Namespace: spreadAs.Namespace, Name: spreadAs.Name}
	planned.Choices = p.choices
	return planned
}

// noteRisk records, once for each owner, that replacing the candidate's pods may drop requests, if that is so.
func (e *emptier) noteRisk(c *candidate.Candidate) {
	isKnown := slices.ContainsFunc(e.risks, func(r candidate.Risk) bool { return r.Owner == c.ID })
	if risk, found := c.Risk(); found && !isKnown {
		e.risks = append(e.risks, risk)
	}
}
