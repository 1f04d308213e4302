package move

import (
	"cmp"
	"context"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/spreadpack/spreadpack/internal/access"
	"github.com/spreadpack/spreadpack/internal/placement"
)

// A Guard holds the settings and the checks that the caller of Advance provides.
type Guard struct {
	*Memory
	// MinReady is how long the new pod must stay ready.
	MinReady time.Duration
	// CallOff, unless it is empty, is why the move is to be undone.
	CallOff string
	// Objection returns why the old pod must not be evicted after all, or "". It is given that
	// pod as it would be without its mark. A restart has no replacement yet. mustLeave is true in a drain.
	Objection func(old, replacement *v1.Pod, mustLeave bool) (string, error)
	// SlotsOf returns the slots that a ReplicaSet's pods should have.
	SlotsOf func([]*v1.Pod) map[*v1.Pod]placement.Slot
}

// A webhook can fail all writes to one workload's pods. As the failure goes on, the move first
// skips renumbering the slots, then tries to undo itself, and at last is left open.
const (
	skipSlotsAfter = 3 * time.Second
	undoAfter      = 10 * time.Second
	leaveOpenAfter = 20 * time.Second
)

// reportConflictsAfter is how long conflicts are retried in silence, since a single conflict is normal.
const reportConflictsAfter = 3 * time.Second

// Advance looks at a marked pod, and takes the step that its move needs next. It returns an error only if it could
// not read the cluster, or ErrEdited for a damaged mark. A failing step is no error, so that it does not stop other moves.
// What it sees is kept in guard.Memory, for the next call.
func (c Client) Advance(ctx context.Context, pod types.NamespacedName, guard Guard) (Progress, error) {
	s, err := c.look(ctx, pod, guard.Memory)
	if err != nil {
		// An outage does not count as a failing step.
		guard.failingSince = time.Time{}
		return Progress{}, err
	}
	if s == nil {
		// The move is over. Our last write may have ended it although that returned an error.
		progress := guard.unanswered
		progress.Result = cmp.Or(progress.Result, EndedElsewhere)
		return progress, nil
	}
	progress, err := c.step(ctx, s, guard)
	guard.unanswered = Progress{}
	if err == nil {
		guard.failingSince = time.Time{}
		return progress, nil
	}
	// progress is what the failed step would have achieved. Keep it for the next call, in case its write has reached the
	// server after all. Only a write that was turned down as stale certainly has not.
	if !access.IsStale(err) {
		guard.unanswered = progress
	}
	return c.afterFailedStep(ctx, s, err, guard.Memory), nil
}

// afterFailedStep decides what becomes of a move whose step has failed. At first the step is only tried again. Once it
// has failed for undoAfter, the move is undone. If that fails too until leaveOpenAfter, the move is given up as LeftOpen.
func (c Client) afterFailedStep(ctx context.Context, s *status, err error, memory *Memory) Progress {
	memory.failingSince = cmp.Or(memory.failingSince, time.Now())
	// The text follows the word "because".
	why := "of an error in " + err.Error()
	if memory.hasFailedFor(undoAfter) {
		progress, undoErr := c.undo(ctx, s, why, &Failure{})
		if undoErr == nil {
			return progress
		}
	}
	switch {
	case memory.hasFailedFor(leaveOpenAfter):
		return Progress{Result: LeftOpen, Why: why}
	case access.IsStale(err) && !memory.hasFailedFor(reportConflictsAfter):
		// Most likely the pod has just changed, and the next look shows how.
		return Progress{}
	}
	// IsPlaced lets the caller begin its next move meanwhile.
	return Progress{IsPlaced: true, Why: err.Error()}
}

func (m *Memory) hasFailedFor(limit time.Duration) bool {
	return !m.failingSince.IsZero() && time.Since(m.failingSince) > limit
}

// step waits, finishes the move or undoes it. s.next proposes which, from the cluster's present state alone. What this
// process has seen of the new pod over time can overrule that. With an error, the Progress is what the step would have achieved.
func (c Client) step(ctx context.Context, s *status, guard Guard) (Progress, error) {
	now := time.Now()
	next, why := s.next(now)
	// isSteady is false only if the new pod has been ready, and has then lost its readiness.
	isSteady := guard.watch(s.replacement(), now)
	wasSeenReady := !guard.seenReady.IsZero()
	// The new pod need not stay ready for MinReady if a rollout has overtaken the move, or if the old pod is ailing, which
	// means that a drain moves it while it is unready.
	needsProof := !s.isOvertaken() && !s.wasAiling()
	// This goes by our own clock, since the kubelet's may be behind.
	isReadyTooBriefly := needsProof && wasSeenReady && now.Sub(guard.seenReady) < guard.MinReady
	// The first case that applies wins: every reason to undo comes before the wait for MinReady, and that before finishing.
	switch {
	case guard.CallOff != "" && s.canBeUndone():
		return c.undo(ctx, s, guard.CallOff, nil)
	case next == undo || next == undoForTarget:
		// undoForTarget blames the new pod's node. But a pod that runs with no fault and never turns ready is probably
		// standing by while the old pod is its app's leader, and then the node is not to blame.
		neverReady := next == undoForTarget && !wasSeenReady && s.isStandingBy()
		return c.undo(ctx, s, why, &Failure{OnTarget: next == undoForTarget && !neverReady, NeverReady: neverReady})
	case !isSteady && s.canBeUndone() && !s.wasAiling():
		return c.undo(ctx, s, "the new pod did not stay ready", &Failure{OnTarget: true})
	case isReadyTooBriefly:
		return Progress{IsPlaced: true, Why: fmt.Sprintf("the new pod is ready, and must stay so for %s", guard.MinReady)}, nil
	case next == finish:
		return c.finish(ctx, s, guard)
	case next == awaitOthers && now.After(s.Deadline):
		// The move can be neither finished nor undone, and its time is up. A later run, or the scheduler, ends it.
		return Progress{Result: LeftOpen}, nil
	}
	return Progress{IsPlaced: next != awaitNode, Why: why}, nil
}

// Abort undoes a pod's move at once, or else leaves it open.
func (c Client) Abort(ctx context.Context, pod types.NamespacedName, why string) (Progress, error) {
	s, err := c.look(ctx, pod, &Memory{})
	if s == nil || err != nil {
		return Progress{Result: EndedElsewhere}, err
	}
	return c.undo(ctx, s, why, nil)
}

// finish evicts the old pod of a move whose new pod is available. Before that, the new pod's node must show life and the
// guard must have no objection, or else the move waits or is undone. It also renumbers the deletion costs of the pods that stay.
func (c Client) finish(ctx context.Context, s *status, guard Guard) (Progress, error) {
	// A pod still looks ready for a while after its node has died, so the node must show life before a serving pod goes.
	if replacement := s.replacement(); replacement != nil && podutil.IsPodReady(s.pod) {
		node := replacement.Spec.NodeName
		// The node's lease is silent if it has missed a renewal, and recent if it is on time but unchanged since our last look.
		heard, err := c.pulseOf(ctx, node, guard.Memory)
		switch {
		case err != nil:
			return Progress{}, err
		case heard == silent && time.Now().After(s.Deadline):
			return c.undo(ctx, s, wordSilence(node), &Failure{OnTarget: true})
		case heard == silent:
			return Progress{IsPlaced: true, Why: wordSilence(node)}, nil
		case heard == recent && s.isReadyOnlyOn(node):
			// The node may have died since it last renewed its lease, so the eviction waits for the next renewal.
			return Progress{IsPlaced: true, Why: "no other node has a ready pod, so " + node + " must renew its lease first"}, nil
		}
	}
	// The cluster may have changed while the new pod started, and this is the last chance to turn back.
	if replacement := s.replacement(); replacement != nil && s.canBeUndone() {
		// HandBack writes nothing. It returns a copy of the old pod as it would be without its mark.
		unmarked := HandBack(s.Mark, s.pod)
		mustLeave := s.Drain != nil
		objection, err := guard.Objection(unmarked, replacement, mustLeave)
		if err != nil {
			return Progress{}, err
		}
		if objection != "" {
			return c.undo(ctx, s, objection, nil)
		}
	}
	// A failed write is retried until skipSlotsAfter, and a denied one not at all. The move then goes on without the annotations.
	err := c.annotate(ctx, s, guard.SlotsOf)
	if err != nil && !access.IsDenied(err) && !guard.hasFailedFor(skipSlotsAfter) {
		return Progress{}, err
	}
	return c.evictOrUndo(ctx, s)
}

// evictOrUndo evicts the old pod. It waits for a disruption budget until the deadline. After that, or if the eviction
// is denied, it undoes the move. A blocked pod that a rollout or a scale-down would remove anyway is handed back at once.
func (c Client) evictOrUndo(ctx context.Context, s *status) (Progress, error) {
	err := c.evictReplaced(ctx, s)
	isOverBudget := apierrors.IsTooManyRequests(err)
	isBlocked := isOverBudget || access.IsDenied(err)
	switch {
	case isBlocked && s.isSurplus():
		// The budget may never allow it again. A ReplicaSet drops its surplus without asking.
		const why = "its Deployment has changed, and may now remove the pod itself"
		return Progress{Result: Undone, Why: why}, c.handBack(ctx, s, why, nil)
	case isOverBudget && !time.Now().After(s.Deadline):
		return Progress{IsPlaced: true, Why: err.Error()}, nil
	case isBlocked:
		return c.undo(ctx, s, "of an error in "+err.Error(), &Failure{})
	}
	ready, wanted := s.ready()
	return Progress{Result: Finished, Evicted: s.pod, Replacement: s.replacement(), Ready: ready, Wanted: wanted}, err
}

// undo hands the old pod back to its ReplicaSet. It leaves the move open if that is unsafe, or is denied.
// failure is nil if the move is called off although nothing has gone wrong.
func (c Client) undo(ctx context.Context, s *status, why string, failure *Failure) (Progress, error) {
	if !s.canBeUndone() {
		return Progress{Result: LeftOpen, Why: why}, nil
	}
	err := c.handBack(ctx, s, why, failure)
	if access.IsDenied(err) {
		return Progress{Result: LeftOpen, Why: why}, nil
	}
	return Progress{Result: Undone, Why: why}, err
}
