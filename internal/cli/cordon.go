package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/spreadpack/spreadpack/internal/cli/render"
	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/move"
	"github.com/spreadpack/spreadpack/internal/phrase"
	"github.com/spreadpack/spreadpack/internal/rebalance/execute"
	"github.com/spreadpack/spreadpack/internal/rebalance/plan"
)

// prepare returns an executor for a drain. It fails if the user lacks a permission that the plan needs, or a pod's mark cannot be read.
func (o *drainOptions) prepare(ctx context.Context, p drainPlan) (*execute.Executor, error) {
	executor, err := o.newExecutor()
	if err != nil {
		return nil, err
	}
	if o.gracePeriod >= 0 {
		executor.GracePeriod = &o.gracePeriod
	}
	o.progress.step("Checking your permissions")
	return executor, cmp.Or(execute.EditedMarks(p.world, p.Report), executor.Preflight(ctx, p.world, p.Report, execute.CordonRight))
}

// tryOut is --dry-run=server. It has the API server check the cordon and the evictions, and changes nothing.
func (o *drainOptions) tryOut(ctx context.Context, p drainPlan) error {
	executor, err := o.prepare(ctx, p)
	if err != nil {
		return err
	}
	return errors.Join(executor.TryCordon(ctx, p.Drainage), executor.TryEvictions(ctx, p.Report.Moves))
}

// carryOut shows the plan and asks, cordons the nodes, empties them, and prints the result. After an
// error the nodes stay cordoned, and the message says how to go on or to uncordon them.
func (o *drainOptions) carryOut(ctx context.Context, first drainPlan, answer *render.Draining) error {
	executor, err := o.prepare(ctx, first)
	if err != nil {
		return err
	}
	output := o.outputFor(first.world)
	// Only text output shows the plan first. JSON and YAML are one document, which is printed at the end.
	if o.output == "" {
		out, err := output.Draining(&render.Draining{Drainage: first.Drainage, ExpectedSeconds: answer.ExpectedSeconds})
		if err := o.write(out, err, true); err != nil {
			return err
		}
	}
	if err := o.confirm("Cordon " + phrase.Count(len(first.Nodes), "node") + ", and go ahead?"); err != nil {
		return err
	}

	ctx, stop := untilInterrupted(ctx)
	defer stop()
	drain, err := newEmptying(o, executor, first)
	if err != nil {
		return err
	}
	defer drain.watcher.Close()
	// drain.current changes with each new plan, and it is the last one that needs closing.
	defer func() { drain.current.close() }()
	drain.cordoned, err = executor.Cordon(ctx, first.Drainage)
	if err == nil {
		answer.Result, err = drain.untilDone(ctx)
	}
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		err = fmt.Errorf("interrupted, with %s finished and %d undone", phrase.Count(len(drain.tally.finished), "move"), drain.tally.results[move.Undone])
	}
	if err != nil && len(drain.cordoned) > 0 {
		return fmt.Errorf("%w\nstill cordoned: %s; run this again to go on, or else: %s", err, strings.Join(drain.cordoned, ", "), output.Uncordon(drain.cordoned))
	}
	if err != nil {
		return err
	}
	if o.output == "" {
		fmt.Fprintln(o.Out)
	}
	out, err := output.Draining(answer)
	return o.write(out, err, answer.IsWell())
}

// untilDone carries out plans until nothing more can be done or --timeout is over, and returns what came of the drain.
func (e *emptying) untilDone(ctx context.Context) (*render.Drained, error) {
	limited := ctx
	if e.options.timeout > 0 {
		var cancel context.CancelFunc
		limited, cancel = context.WithTimeout(ctx, e.options.timeout)
		defer cancel()
	}
	err := e.executor.Run(limited, e.next)
	timedOut := limited.Err() != nil && errors.Is(err, context.DeadlineExceeded)
	if timedOut {
		// Running out of time is a result and not an error. A last plan shows which pods are left.
		err = e.planAgain(ctx, e.options.readSnapshot)
	}
	// A debt is a note on a node that a workload still lacks the successor of an evicted pod. Once no
	// successor is lacking, the notes are erased.
	if err == nil && len(e.current.Owed) == 0 {
		noDebts := map[string][]move.Debt{}
		for _, node := range e.current.Nodes {
			noDebts[node] = nil
		}
		err = e.executor.RecordDebts(ctx, e.current.world, noDebts)
	}
	if err != nil {
		return nil, err
	}
	return e.result(timedOut), nil
}

// result returns what came of the drain. The counts are of all moves so far, and what is left is from the last plan.
func (e *emptying) result(timedOut bool) *render.Drained {
	tally := e.tally
	result := &render.Drained{
		// A relapsed pod is a new one that has failed after its move was finished.
		Undone: tally.results[move.Undone], Failed: tally.results[move.Failed] + tally.relapsed(e.current.world), TimedOut: timedOut,
		Cordoned: e.cordoned, Left: e.current.Pods, Owed: e.current.Owed, Lacking: e.current.Lacking, LostZones: []workload.ID{},
	}
	byWay := map[plan.Way]int{}
	for _, notice := range tally.finished {
		byWay[notice.Way]++
		owner := workload.Of(notice.Evicted)
		if notice.LostZone != "" && !slices.Contains(result.LostZones, owner) && e.isShortOfZone(owner, notice.LostZone) {
			result.LostZones = append(result.LostZones, owner)
		}
	}
	result.Moved = byWay[plan.ByNewPodFirst]
	result.Restarted = byWay[plan.ByRestart]
	result.Evicted = byWay[plan.ByEviction]
	return result
}

// isShortOfZone reports whether a workload has no pod on any uncordoned node of a zone. A move may
// have cost it the zone, but a later move may have won the zone back.
func (e *emptying) isShortOfZone(owner workload.ID, zone string) bool {
	w := e.current.world
	return !slices.ContainsFunc(w.PodsOf(owner), func(pod *v1.Pod) bool {
		node := world.Get[*v1.Node](w, "", pod.Spec.NodeName)
		return node != nil && !node.Spec.Unschedulable && w.SpreadProfile(pod.Spec.SchedulerName).Zone(node) == zone
	})
}
