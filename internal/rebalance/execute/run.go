package execute

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spreadpack/spreadpack/internal/access"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/phrase"
	"github.com/spreadpack/spreadpack/internal/rebalance/plan"
)

// A Plan is some moves, with what they were made from.
type Plan struct {
	// World is kept up to date where moves touch it, and Close ends it.
	World   *world.World
	Close   func()
	Report  *plan.Report
	Options plan.Options
	// IsChecked is whether it has passed Preflight.
	IsChecked bool

	// Rest is the pause between the start of the plan's last move and the next plan. Moves may still be open then.
	// If it is zero, the plan lasts until its last move has ended and the evicted pods are gone.
	Rest time.Duration
	// Until, if it is set, is when the plan ends even though some of its moves have not begun.
	Until time.Time
	// Wake ends the plan at once.
	Wake <-chan struct{}
}

// A Planner is told how the last plan has ended, and returns the next, or ErrDone. It is called again after any other error.
type Planner func(ctx context.Context, last Outcome) (*Plan, error)

// ErrDone ends a run that has nothing left to do.
var ErrDone = Final(errors.New("no plan is left"))

// Run carries out one plan after another. It also ends any other moves that are open among the pods
// that a plan's options include. If ctx ends or an error lasts, the open moves are undone.
func (e *Executor) Run(ctx context.Context, next Planner) error {
	err := e.follow(ctx, next)
	if len(e.open) == 0 {
		return err
	}
	why := "the run was stopped"
	if err != nil && ctx.Err() == nil {
		why = "the run met an error"
	}
	// The moves must be undone even though ctx has ended.
	uncut := context.WithoutCancel(ctx)
	undoErr := retrier.Repeat(uncut, func() (bool, bool, error) { return e.abort(uncut, why) })
	if undoErr != nil {
		// The failed undo matters more than the first error, even if that was an interrupt.
		return fmt.Errorf("%s, and could not undo %s, which the next run resumes or else SpreadPack's scheduler ends: %w",
			why, phrase.Count(len(e.open), "open move"), undoErr)
	}
	return err
}

// follow asks for a plan and carries it out, again and again, until the Planner is done or an error lasts.
func (e *Executor) follow(ctx context.Context, next Planner) error {
	var last Outcome
	for {
		var p *Plan
		err := e.patiently(ctx, func() (err error) {
			if err := e.forgetGone(ctx); err != nil {
				return err
			}
			p, err = next(ctx, last)
			// If this try fails, the next must not report the same outcome again.
			last = Outcome{}
			return err
		})
		if errors.Is(err, ErrDone) {
			return nil
		}
		if err != nil {
			return err
		}
		last, err = e.carry(ctx, p)
		p.Close()
		if err != nil {
			return err
		}
	}
}

type finalError struct{ error }

func (f finalError) Unwrap() error { return f.error }

// Final marks an error that no further try would mend.
func Final(err error) error { return finalError{err} }

// patiently repeats do while it fails, for as long as Patience allows.
func (e *Executor) patiently(ctx context.Context, do func() error) error {
	err := access.Retrier{Patience: e.Patience, IsFinal: retrier.IsFinal}.Do(ctx, do)
	if err != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}

// carry carries out one plan, and then waits until the next is due.
func (e *Executor) carry(ctx context.Context, p *Plan) (Outcome, error) {
	r := newRound(e, p)
	if !p.IsChecked && r.hasWork() {
		if err := e.patiently(ctx, func() error { return e.Preflight(ctx, p.World, p.Report) }); err != nil {
			return r.Outcome, err
		}
	}
	// An interrupt takes effect between two steps. If it cut a write off, nobody would know whether that was made.
	uncut := context.WithoutCancel(ctx)
	if err := retrier.Repeat(ctx, func() (bool, bool, error) { return r.advance(uncut) }); err != nil {
		return r.Outcome, err
	}
	return r.Outcome, r.rest(ctx)
}
