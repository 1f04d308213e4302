// Package plan plans the moves that give workloads their zones and pools back,
// and that empty spare nodes. It searches on counts and requests, and keeps a move
// only once the real scheduler has made it in a world. Ties go by name, so one
// snapshot always gives one plan.
//
// A world is a copy of the cluster that can be changed and rolled back, and to play a move is to make it there. A step is a
// move in the model, which has only the counts and requests. A hold is a reason why a pod or a node must stay as it is.
//
// For example, web has both its replicas in zone a, and b1 in zone b has room. The goal Spread finds in the
// model that a step to b1 gains a zone, and plays that step in the world. If the scheduler rejects b1 for a
// rule that the model lacks, such as another pod's anti-affinity, the step is taken back and b1 is ruled
// out for web. Otherwise it becomes a Move of the Report.
package plan

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/spreadpack/spreadpack/internal/cluster/measure"
	"github.com/spreadpack/spreadpack/internal/cluster/price"
	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/rebalance/candidate"
	"github.com/spreadpack/spreadpack/internal/rebalance/keep"
)

const (
	// DefaultMinAge leaves a pod alone until it has had time to warm up.
	DefaultMinAge = 10 * time.Minute
	// DefaultMinReady outlasts the first probes and connections, at which a faulty pod tends to fail.
	DefaultMinReady = 30 * time.Second
	// Unlimited is a value for MaxMoves.
	Unlimited = math.MaxInt
)

// Options says what to plan for.
type Options struct {
	candidate.Limits
	DrainOptions
	// Goals is highest first.
	Goals    []Goal
	MaxMoves int
	// Prices may be nil. With Reserve, it decides which nodes are worth emptying.
	Prices  *price.List
	Reserve keep.Reserve
	// RemoteStorage is that of capacity.Policy.
	RemoteStorage []string
	// NamesSpare is whether to fill in Report.Spare.
	NamesSpare bool
	// Opened names empty nodes that pods may be packed onto all the same, since they were brought for that.
	Opened sets.Set[string]
	// These may be nil. Covers picks the pods that may move, and Wants the gains that may be had.
	Covers   func(*v1.Pod) bool
	Wants    func(Gain) bool
	Progress func(string)
}

// Includes reports whether the pod is one of those that the plan is about.
func (o *Options) Includes(pod *v1.Pod) bool { return o.Covers == nil || o.Covers(pod) }

// reportProgress passes a line with one number in it to Progress, if that is set.
func (o *Options) reportProgress(format string, count int) {
	if o.Progress != nil {
		o.Progress(fmt.Sprintf(format, count))
	}
}

// Plan finds the moves for the goals of the options, and leaves the world as it was.
func Plan(ctx context.Context, w *world.World, o Options) (report *Report, _ error) {
	err := w.Try(ctx, func() (err error) {
		report, err = Play(ctx, w, o)
		return err
	})
	return report, err
}

// Play finds the moves, as Plan does, but leaves the world as the moves would.
func Play(ctx context.Context, w *world.World, o Options) (*Report, error) {
	measured, err := measure.New(ctx, w)
	if err != nil {
		return nil, err
	}
	m, err := newModel(ctx, w, measured, &o)
	if err != nil {
		return nil, err
	}
	report := &Report{Before: m.state(w, measured), Left: m.left, Open: openMoves(w, &o)}

	s := &search{
		model:          m,
		player:         &player{World: w, held: m.held, started: sets.New[types.UID]()},
		swapChecksLeft: swapChecks + swapChecksByNode*len(m.nodes),
	}
	// The search plays its steps in the world as it goes. They are rolled back, since commit merges them and plays them
	// again. But if it has found moves off closed nodes (s.drained), those are the whole plan, and stay as they were played.
	_, err = w.Attempt(ctx, func() (keep bool, _ error) {
		err := s.run(ctx)
		return len(s.drained) > 0, err
	})
	if err != nil {
		return nil, err
	}
	report.Gains = s.gains
	report.CutShort = s.cutShort
	if o.NamesSpare {
		report.Spare = s.spare()
	}
	// report.Left says what stays as it is, and why. Drop the workloads that move off closed nodes after all, and add what
	// has kept each goal from being reached. That is read from the model, so it must come before commit resets the model.
	report.Left = append(s.withoutDrained(report.Left), s.leftByGoals()...)
	if report.Moves, err = s.commit(ctx); err != nil {
		return nil, err
	}

	report.Risks = m.risksOf(report.Moves)
	if len(report.Moves) == 0 {
		report.After = report.Before
		return report, nil
	}
	if measured, err = measure.New(ctx, w); err != nil {
		return nil, err
	}
	report.After = m.state(w, measured)
	return report, nil
}

// risksOf returns the risks of dropped requests for the owners whose pods the moves replace.
func (m *model) risksOf(moves []Move) (risks []candidate.Risk) {
	moved := sets.New[workload.ID]()
	for _, move := range moves {
		moved.Insert(move.Owner)
	}
	// A set is the movable pods of one owner.
	for _, s := range m.sets() {
		if !moved.Has(s.ID) {
			continue
		}
		if risk, found := s.Risk(); found {
			risks = append(risks, risk)
		}
	}
	return risks
}

// openMoves returns the moves that are already under way for pods in the plan's scope, sorted by owner and pod.
func openMoves(w *world.World, o *Options) []OpenMove {
	open := []OpenMove{}
	for _, pod := range world.All[*v1.Pod](w) {
		if placement.IsBeingMoved(pod) && o.Includes(pod) {
			mark, err := placement.ReadMark(pod)
			if err != nil {
				// The move is still listed, and its empty target says that the mark cannot be read.
				mark.To = ""
			}
			open = append(open, OpenMove{Owner: workload.Of(pod), Pod: pod.Name, From: pod.Spec.NodeName, To: mark.To})
		}
	}
	slices.SortFunc(open, func(a, b OpenMove) int { return cmp.Or(a.Owner.Compare(b.Owner), cmp.Compare(a.Pod, b.Pod)) })
	return open
}
