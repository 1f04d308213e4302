package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/spreadpack/spreadpack/internal/cli/render"
	"github.com/spreadpack/spreadpack/internal/cluster/manifest"
	"github.com/spreadpack/spreadpack/internal/cluster/snapshot"
	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/move"
	"github.com/spreadpack/spreadpack/internal/phrase"
	"github.com/spreadpack/spreadpack/internal/rebalance/execute"
	"github.com/spreadpack/spreadpack/internal/rebalance/plan"
)

const (
	// While a drain only waits, it plans less and less often.
	shortestRest = 200 * time.Millisecond
	longestRest  = 5 * time.Second
	// lag is how long after a move a quota or a budget may still show the old state.
	lag = 5 * time.Second
	// After shortPatience without a move, a drain waits only for holds that are sure to end. After longPatience it waits
	// only for pods that are ending. The wait for one pod to start has its own limit, but a namespace may never stop getting new pods.
	shortPatience = 10 * time.Minute
	longPatience  = 30 * time.Minute
)

// An emptying is a drain under way.
type emptying struct {
	options  *drainOptions
	executor *execute.Executor
	tally    *tally
	watcher  *snapshot.Watcher
	// wanted has the options for every plan after the first.
	wanted plan.Options
	// drained names the nodes to empty, and cordoned those of them that still exist and are cordoned.
	drained, cordoned []string
	// debts has, by node, the workloads that lack the successor of an evicted pod. The nodes have the same
	// in an annotation, which is lost if a node is deleted.
	debts map[string][]move.Debt
	// current is the latest plan.
	current drainPlan

	// started is when the drain began. lastMove is when a move last ended, and is zero until one has.
	started, lastMove time.Time
	// rest is the current pause between two plans. It grows while no move ends.
	rest time.Duration
	// waitsFor is the last line that tellOfWaits has printed, so that it does not repeat itself.
	waitsFor string
}

// newEmptying prepares to carry out a drain, starting with the plan that the user has agreed to. The caller must close its watcher.
func newEmptying(o *drainOptions, executor *execute.Executor, first drainPlan) (*emptying, error) {
	config, err := o.restConfig()
	if err != nil {
		return nil, err
	}
	e := &emptying{
		options:  o,
		executor: executor,
		tally:    newTally(executor, o.ErrOut),
		wanted:   first.Options,
		drained:  first.Nodes,
		debts:    maps.Clone(first.Debts),
		current:  first,
		started:  time.Now(),
	}
	// No later plan may interrupt a workload that the user has not been shown.
	shown := sets.New[workload.ID]()
	for _, decision := range first.Pods {
		if decision.MayInterrupt() {
			shown.Insert(decision.Owner)
		}
	}
	e.wanted.MayInterrupt = shown.Has
	e.wanted.LastSetback = executor.LastSetback
	e.wanted.Progress = nil
	// The watcher is only asked for snapshots, so it needs no callback for changes.
	e.watcher, err = snapshot.NewWatcher(config, func(manifest.Object, bool) {})
	return e, err
}

// next gives the executor its next plan, or ErrDone at the end. The first is the one that the user has agreed to. Each
// later one is fresh, since the cluster changes, and pods may have come to the nodes before the cordon did.
func (e *emptying) next(ctx context.Context, last execute.Outcome) (*execute.Plan, error) {
	e.tally.noteEnd(last)
	// The pause between plans, e.rest, grows while nothing happens. A move that has ended resets it.
	if ended := last.Results; ended[move.Finished]+ended[move.Undone]+ended[move.EndedElsewhere] > 0 {
		e.lastMove = time.Now()
		e.rest = 0
	}
	planningBegan := time.Now()
	isFirst := e.tally.plans == 0
	if !isFirst {
		if err := e.look(ctx); err != nil {
			return nil, err
		}
		// Before more pods go, the nodes record which workloads will need a successor, so that a later run knows too.
		if err := e.executor.RecordDebts(ctx, e.current.world, e.current.Debts); err != nil {
			return nil, execute.Final(err)
		}
	}
	e.tellOfWaits()
	e.tally.plans++
	p := e.current
	e.tally.total = len(e.tally.finished) + e.movesToCome(p)

	// The executor may begin this plan's moves up to the time until, and pauses for rest after it has begun the last.
	// Only the first plan has passed Preflight already, which is what IsChecked says.
	rest, until := e.pace(time.Since(planningBegan))
	return &execute.Plan{World: p.world, Close: p.close, Report: p.Report, Options: e.optionsOf(p), IsChecked: isFirst, Rest: rest, Until: until}, nil
}

// pace returns how long the executor rests after it has begun a plan's last move, and until when it may begin the
// plan's moves. Each call lengthens e.rest by half, within its bounds. planningTime is how long the plan took to make.
func (e *emptying) pace(planningTime time.Duration) (rest time.Duration, until time.Time) {
	e.rest = min(max(shortestRest, e.rest*3/2), longestRest)
	// A pause of four times the planning keeps planning to a fifth of the time, as far as longestRest allows.
	afterPlanning := 4 * planningTime
	rest = max(e.rest, min(afterPlanning, longestRest))
	// The jitter keeps two drains that have given way to each other from trying again together.
	return wait.Jitter(rest, 0.5), time.Now().Add(max(longestRest, afterPlanning))
}

// optionsOf returns the options under which the executor checks a plan's moves: the plan's own, with the
// limits that newEmptying has set. The first plan was made before those.
func (e *emptying) optionsOf(p drainPlan) plan.Options {
	options := p.Options
	options.Limits = e.wanted.Limits
	return options
}

// look replaces the current plan with a fresh one, and returns ErrDone if there is nothing left to do. While the drain is
// clearly still going on, it reads the cluster from a watch. A watch may lag, so only a fresh list can end the drain.
func (e *emptying) look(ctx context.Context) error {
	// It is going on while a move is open, the plan waits for a pod, or a quota or budget may not have caught up with the
	// last move.
	isGoingOn := e.executor.HasOpenMoves() || len(e.awaited()) > 0 || e.mayBeLag()
	if isGoingOn {
		err := e.planAgain(ctx, e.watcher.Snapshot)
		if err == nil && !e.isDone() {
			return nil
		}
		// The watch has given an error or shown the end, and a fresh list must confirm either.
		e.current.close()
	}
	if err := e.planAgain(ctx, e.options.readSnapshot); err != nil {
		return err
	}
	if e.isDone() {
		return execute.ErrDone
	}
	return nil
}

// isDone reports whether the drain should end: no move is open, and either the plans
// make no progress or nothing is left to move or to wait for.
func (e *emptying) isDone() bool {
	if e.executor.HasOpenMoves() {
		return false
	}
	if e.tally.isStuck() {
		return true
	}
	return e.current.Report.Due() == 0 && len(e.awaited()) == 0 && !e.mayBeLag()
}

// awaited returns the pods and the owed successors that the current plan waits for.
func (e *emptying) awaited() []plan.Decision {
	return plan.With(plan.ByWaiting, e.current.Pods, e.current.Owed)
}

// mayBeLag reports whether a pod may be held only because a quota or a budget has not yet caught up with the last move.
func (e *emptying) mayBeLag() bool {
	return time.Since(e.lastMove) < lag && slices.ContainsFunc(e.current.Pods, plan.Decision.MayBeLag)
}

// tellOfWaits prints what the drain waits for, whenever that changes. It is silent while moves
// are open or due, since each move says what it waits for.
func (e *emptying) tellOfWaits() {
	awaited := e.awaited()
	if len(awaited) == 0 || e.executor.HasOpenMoves() || e.current.Report.Due() > 0 {
		return
	}
	if line := render.Awaited(awaited); line != e.waitsFor {
		e.waitsFor = line
		fmt.Fprintln(e.tally.log, line)
	}
}

// planAgain reads the cluster, and replaces the current plan with one for the drained nodes that still exist. It returns
// an error that ends the drain if someone has uncordoned a node, or the record of a move on a pod cannot be read.
func (e *emptying) planAgain(ctx context.Context, read reader) error {
	wanted := e.wanted
	wanted.Patience = e.patience()
	wanted.MayEven = e.mayEven()
	var uncordoned []string
	next, err := e.options.plan(ctx, read, &wanted, func(w *world.World) (cordoned []string, _ error) {
		for _, name := range e.drained {
			switch node := world.Get[*v1.Node](w, "", name); {
			case node == nil:
				// An autoscaler may remove a node as soon as it is empty, but its evicted pods still need successors.
				wanted.DebtsOfGoneNodes = append(wanted.DebtsOfGoneNodes, e.debts[name]...)
			case node.Spec.Unschedulable:
				cordoned = append(cordoned, name)
			default:
				uncordoned = append(uncordoned, name)
			}
		}
		return cordoned, nil
	})
	if err != nil {
		return err
	}
	e.current = next
	maps.Copy(e.debts, next.Debts)
	e.cordoned = next.Nodes
	if len(uncordoned) > 0 {
		return execute.Final(fmt.Errorf("someone has uncordoned %s, so the drain has stopped", phrase.List(uncordoned)))
	}
	if err := execute.EditedMarks(next.world, next.Report); err != nil {
		return execute.Final(err)
	}
	return nil
}

// patience returns what the drain still waits for. The longer no move has ended, the less that is.
func (e *emptying) patience() plan.Patience {
	// A new pod must stay ready for --min-ready, so that much waiting is not idleness.
	idle := time.Since(cmp.Or(e.lastMove, e.started)) - e.wanted.MinReady
	switch {
	case e.executor.HasOpenMoves() || idle < shortPatience:
		return plan.ForWhatIsLikely
	case idle < longPatience:
		return plan.ForWhatIsSure
	}
	return plan.ForOwnEnd
}

// mayEven returns, by workload, how many further moves a plan may make to bring it back within its spread constraint.
// Each move off a drained node allows one. Each move from another node was such a further move, and uses one up.
func (e *emptying) mayEven() map[workload.ID]int {
	counts := map[workload.ID]int{}
	// Moves that have ended elsewhere count too, since SpreadPack's controller may finish any open move.
	for _, notice := range slices.Concat(e.tally.finished, e.tally.endedElsewhere) {
		if notice.Way != plan.ByNewPodFirst {
			continue
		}
		if slices.Contains(e.drained, notice.From) {
			counts[notice.Owner]++
		} else {
			counts[notice.Owner]--
		}
	}
	return counts
}

// movesToCome counts the moves that are open or planned. An open restart is in no plan once its pod has been evicted.
func (e *emptying) movesToCome(p drainPlan) int {
	pods := sets.New(e.executor.OpenPods()...)
	for _, open := range p.Report.Open {
		pods.Insert(types.NamespacedName{Namespace: open.Owner.Namespace, Name: open.Pod})
	}
	for _, decision := range p.Pods {
		if decision.To != "" || decision.Way == plan.ByEviction {
			pods.Insert(types.NamespacedName{Namespace: decision.Owner.Namespace, Name: decision.Pod})
		}
	}
	return pods.Len()
}
