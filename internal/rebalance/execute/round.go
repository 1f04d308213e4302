package execute

import (
	"context"
	"errors"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/move"
	"github.com/spreadpack/spreadpack/internal/rebalance/plan"
)

// A round is one plan being carried out.
type round struct {
	*Executor
	*Plan
	Outcome

	// known is the pods that the plan was made with.
	known sets.Set[types.UID]
	queue []*queuedMove
	// leftOpen is the moves that this round has given up waiting for.
	leftOpen []types.NamespacedName
	// tries is the attempts to begin a move that have ended in an error, by owner.
	tries map[workload.ID]try
	// waitsFor is the last reported reason why no move begins. It keeps that from being reported twice.
	waitsFor string
	// hasListedMarks is whether this round has looked for open moves to resume, or has no need to.
	hasListedMarks bool
	// restsUntil is when the next plan is due. It is zero until the queue is empty.
	restsUntil time.Time
	// isOver is whether the next plan is due at once.
	isOver bool
}

// A queuedMove is a planned move that has not begun.
type queuedMove struct {
	plan.Move
	// notBefore is when to check the move again, after a check has met an obstacle that may pass.
	notBefore time.Time
}

func newRound(e *Executor, p *Plan) *round {
	r := &round{Executor: e, Plan: p, Outcome: Outcome{Results: map[move.Result]int{}}, known: sets.New[types.UID](), tries: map[workload.ID]try{}}
	for _, planned := range p.Report.Moves {
		if !e.isOpen(types.NamespacedName{Namespace: planned.Owner.Namespace, Name: planned.Pod}) {
			r.queue = append(r.queue, &queuedMove{Move: planned})
		}
	}
	for _, pod := range world.All[*v1.Pod](p.World) {
		r.known.Insert(pod.UID)
	}
	r.hasListedMarks = !r.hasWork()
	return r
}

// hasWork reports whether the plan has a move to begin, or an open move of another process to resume.
func (r *round) hasWork() bool {
	return len(r.queue) > 0 || slices.ContainsFunc(r.Report.Open, func(open plan.OpenMove) bool {
		return open.To != "" && !r.isOpen(types.NamespacedName{Namespace: open.Owner.Namespace, Name: open.Pod})
	})
}

// advance tends the open moves, and begins at most one more. changed tells the caller to come back soon,
// and done that the plan has ended.
func (r *round) advance(ctx context.Context) (changed, done bool, err error) {
	if r.OnStep != nil {
		r.OnStep()
	}
	// The list is copied because a move that ends leaves it. One move's error must not keep the others from their steps.
	for _, o := range slices.Clone(r.open) {
		stepped, stepErr := r.tend(ctx, o)
		changed = changed || stepped
		err = errors.Join(err, stepErr)
	}
	if err = errors.Join(err, r.forgetGone(ctx)); err != nil {
		return changed, false, err
	}
	select {
	case <-r.Wake:
		r.isOver = true
	default:
	}
	// A plan expires at Until if moves are still queued. But it first gets one call of beginNext, or a slow machine would
	// never begin a move. hasListedMarks shows that it has had that call, or needs none.
	isLate := !r.Until.IsZero() && time.Now().After(r.Until) && len(r.queue) > 0
	isExpired := isLate && r.hasListedMarks
	if r.isOver || isExpired {
		r.isOver = true
		return changed, true, nil
	}
	// New pods are placed one at a time, so that each check sees where the last has landed.
	mayBegin := len(r.queue) > 0 && !slices.ContainsFunc(r.open, (*openMove).isBeingPlaced)
	// beginNext also lists the marked pods, to resume the moves that others have left open. That is due even with no move to begin.
	if mayBegin || !r.hasListedMarks {
		began, err := r.beginNext(ctx)
		if began || err != nil {
			return began, false, err
		}
	}
	return changed, r.windDown(), nil
}

// windDown reports whether the round can stop stepping, which it never can while moves are queued. Rest is the pause before
// the next plan. If it is zero, the round can stop once all moves have ended and the evicted pods are gone. Otherwise the
// first call with an empty queue starts the pause, and the round can stop once no move is open or the pause is over.
func (r *round) windDown() (isDone bool) {
	switch {
	case len(r.queue) > 0:
		return false
	case r.Rest == 0:
		// The next plan must see the room that the evicted pods give back.
		r.noteLeaving()
		return len(r.open)+len(r.leaving) == 0
	case r.restsUntil.IsZero():
		r.restsUntil = time.Now().Add(r.Rest)
	}
	// isOver cuts the pause short. If a move has finished and none is open, the next plan is due at once, since other
	// moves may have waited for that one's room or its turn.
	r.isOver = r.Results[move.Finished] > 0 && len(r.open) == 0
	return len(r.open) == 0 || time.Now().After(r.restsUntil)
}

// rest waits out what is left of the plan's Rest, once there is no move to look after.
func (r *round) rest(ctx context.Context) error {
	if !r.isOver {
		select {
		case <-ctx.Done():
		case <-r.Wake:
		case <-time.After(time.Until(r.restsUntil)):
		}
	}
	return ctx.Err()
}

// wait reports why no move begins, unless that has just been reported.
func (r *round) wait(why string) {
	if why != r.waitsFor {
		r.waitsFor = why
		r.Tell(Notice{Progress: move.Progress{Result: move.Waiting, Why: why}})
	}
}

// surprise drops the moves that have not begun, and records why. The open moves go on.
func (r *round) surprise(s Surprise) {
	if len(r.queue) > 0 {
		r.Surprise = &s
		r.queue = nil
	}
}

func (r *round) endPlan(why string) { r.surprise(Surprise{Obstacle: plan.Obstacle{Why: why}}) }
