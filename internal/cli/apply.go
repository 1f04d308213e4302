package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spreadpack/spreadpack/internal/cli/render"
	"github.com/spreadpack/spreadpack/internal/move"
	"github.com/spreadpack/spreadpack/internal/phrase"
	"github.com/spreadpack/spreadpack/internal/rebalance/execute"
)

// applyPlans is rebalance --apply. It shows the first plan and asks, makes the moves, plans again until no move is left,
// and prints the result. A pod whose mark (the record of its move) cannot be read holds back only its own workload,
// so that error is returned after the result has been printed.
func (o *rebalanceOptions) applyPlans(ctx context.Context, first planned) error {
	executor, err := o.newExecutor()
	if err != nil {
		return err
	}
	o.progress.step("Checking your permissions and the scheduler")
	if err := executor.Preflight(ctx, first.world, first.Report); err != nil {
		return err
	}
	output := o.outputFor(first.world)
	// Only text output shows the plan first. JSON and YAML are one document, which is printed at the end.
	if o.output == "" {
		out, err := output.Rebalancing(&render.Rebalancing{Report: first.Report})
		if err := o.write(out, err, true); err != nil {
			return err
		}
		// With no move to make there is nothing to ask, but a mark that cannot be read is still an error.
		if first.Due() == 0 {
			return execute.EditedMarks(first.world, first.Report)
		}
	}
	if err := o.confirm("Make " + phrase.Count(first.Due(), "move") + ", and plan again until nothing is left?"); err != nil {
		return err
	}

	ctx, stop := untilInterrupted(ctx)
	defer stop()
	answer := &render.Rebalancing{Report: first.Report, Applied: &render.Applied{}}
	err = o.carryAll(ctx, executor, first, answer.Applied)
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		return fmt.Errorf("interrupted, with %s finished and %d undone", phrase.Count(answer.Applied.Finished, "move"), answer.Applied.Undone)
	}
	if err != nil && !errors.Is(err, move.ErrEdited) {
		return err
	}
	if o.output == "" {
		fmt.Fprintln(o.Out)
	}
	out, renderErr := output.Rebalancing(answer)
	writeErr := o.write(out, renderErr, answer.Applied.IsWell())
	// By now err is nil, or is about a mark that cannot be read.
	return cmp.Or(err, writeErr)
}

// carryAll has the executor carry out the first plan and then fresh plans, until no move is left or the plans
// make no progress. It fills in applied, whose counts of plans and ended moves are valid even after an error.
func (o *rebalanceOptions) carryAll(ctx context.Context, executor *execute.Executor, first planned, applied *render.Applied) error {
	tally := newTally(executor, o.ErrOut)
	current := first
	defer func() { current.close() }()
	// The executor calls this function whenever it needs a plan, with the outcome of the previous one.
	err := executor.Run(ctx, func(ctx context.Context, last execute.Outcome) (*execute.Plan, error) {
		tally.noteEnd(last)
		if tally.plans > 0 {
			wanted := first.options
			wanted.LastSetback = executor.LastSetback
			// --max-moves limits all plans together.
			wanted.MaxMoves -= tally.results[move.Begun]
			next, err := o.plan(ctx, wanted)
			if err != nil {
				return nil, err
			}
			current = next
		}
		if current.Due() == 0 || tally.isStuck() {
			return nil, execute.ErrDone
		}
		tally.plans++
		tally.total = len(tally.finished) + current.Due()
		// Only the first plan has passed Preflight, in applyPlans.
		return &execute.Plan{World: current.world, Close: current.close, Report: current.Report, Options: current.options, IsChecked: tally.plans == 1}, nil
	})
	*applied = render.Applied{Plans: tally.plans, Finished: len(tally.finished), Undone: tally.results[move.Undone], Denied: tally.results[move.Denied], Failed: tally.results[move.Failed]}
	if err != nil {
		return err
	}
	// The last plan was made after all moves, so the state that it starts from is the final state.
	applied.After = current.Before
	applied.Left = current.Left
	applied.Remaining = current.Due()
	applied.Relapsed = tally.relapsed(current.world)
	return execute.EditedMarks(current.world, current.Report)
}
