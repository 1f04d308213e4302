package plan

import (
	"context"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/move"
	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/rebalance/candidate"
)

// DrainOptions is the part of Options that only a drain reads.
type DrainOptions struct {
	// Selector, unless it is nil, picks the pods that must leave.
	Selector labels.Selector
	// SkipsAfter, if it is set, leaves behind the pods that should have ended longer ago.
	SkipsAfter time.Duration
	Patience   Patience
	// DebtsOfGoneNodes is those that the drain has recorded on nodes that have been removed since.
	DebtsOfGoneNodes []move.Debt
	// MayEven counts, by owner, the moves made so far. Each allows one further move, to bring the workload back within its
	// spread constraint.
	MayEven map[workload.ID]int
}

// Patience is what a drain waits for.
type Patience int

// The values of Patience.
const (
	ForWhatIsSure Patience = iota
	ForWhatIsLikely
	// ForOwnEnd waits only for a pod that is ending, and no longer for other pods.
	ForOwnEnd
)

// A Drainage is the plan for emptying some nodes.
type Drainage struct {
	Nodes []string `json:"nodes"`
	// Pods has every pod on them but DaemonSet, mirror and finished ones. Those that move are in their order.
	Pods []Decision `json:"pods"`
	// Evens is the pods of other nodes that move afterwards, to bring a workload back within its spread constraint.
	Evens []Decision `json:"evens,omitempty"`
	// Cordons is the operators' pods that the cordon itself may interrupt. No node is cordoned while one of them stays.
	Cordons []Decision `json:"cordons,omitempty"`
	// Owed is the workloads that lack a proven successor for a pod that a drain of these nodes has taken away.
	Owed []Decision `json:"owed,omitempty"`
	// Lacking is the room that the other nodes lack.
	Lacking []Shortage       `json:"lacking"`
	Risks   []candidate.Risk `json:"risks,omitempty"`

	// The rest is what an executor needs. Debts is what each node must say before the moves begin.
	Report  *Report                `json:"-"`
	Options Options                `json:"-"`
	Debts   map[string][]move.Debt `json:"-"`
}

// With returns the decisions of the pods that leave in one way.
func (d *Drainage) With(way Way) []Decision { return With(way, d.Pods) }

// With joins the lists of decisions, and returns only the decisions that have the given way.
func With(way Way, decisions ...[]Decision) []Decision {
	return slices.DeleteFunc(slices.Concat(decisions...), func(decision Decision) bool { return decision.Way != way })
}

// MayBegin reports whether the nodes may be cordoned. They may not if the other nodes lack room, or if the cordon itself
// could interrupt an operator's pod without consent.
func (d *Drainage) MayBegin() bool { return len(d.Lacking) == 0 && len(With(Stays, d.Cordons)) == 0 }

// Drain plans how to empty some of the world's nodes, and leaves the world as it was.
func Drain(ctx context.Context, w *world.World, nodes []string, o Options) (d *Drainage, _ error) {
	err := w.Try(ctx, func() (err error) {
		d, err = PlayDrain(ctx, w, nodes, o)
		return err
	})
	return d, err
}

// PlayDrain plans how to empty some of the world's nodes, as Drain does, but leaves the world as the drain would.
func PlayDrain(ctx context.Context, w *world.World, nodes []string, o Options) (*Drainage, error) {
	names := sets.New(nodes...)
	// onNodes is the nodes' pods, without the DaemonSet, mirror and finished pods that every drain ignores. leaving is
	// those of them that the user has not told the drain to leave behind.
	onNodes := slices.DeleteFunc(world.All[*v1.Pod](w), func(pod *v1.Pod) bool {
		return !names.Has(pod.Spec.NodeName) || placement.IsNodeAgent(pod) || workload.IsFinished(pod)
	})
	leaving := slices.DeleteFunc(slices.Clone(onNodes), o.leavesBehind)
	// The plan covers the owners of those pods, and the owners that earlier moves may have left unevenly spread.
	owners := sets.KeySet(o.MayEven)
	for _, pod := range leaving {
		owners.Insert(workload.Of(pod))
	}
	o.Rules = candidate.MustLeave
	// It covers their pods on all nodes, since an abandoned move elsewhere would hold their pods here for ever.
	o.Covers = func(pod *v1.Pod) bool { return owners.Has(workload.Of(pod)) }

	wereOpen, err := cordon(ctx, w, nodes)
	if err != nil {
		return nil, err
	}
	e := newEmptier(w, &o)
	d := &Drainage{Nodes: sets.List(names), Options: o, Report: &Report{Open: openMoves(w, &o)}}
	// An operator may restart its pod when the node is cordoned. It reacts only to a new cordon, but does so even for a
	// pod that the drain leaves behind.
	newlyCordoned := slices.DeleteFunc(onNodes, func(pod *v1.Pod) bool { return !wereOpen.Has(pod.Spec.NodeName) })
	d.Cordons = e.cordons(ctx, newlyCordoned)
	// The debts, which are the healthy pods that workloads must get back, are read before the moves change the world.
	debts, err := e.readDebts(d.Nodes, leaving)
	if err != nil {
		return nil, err
	}
	if err := e.empty(ctx, leaving); err != nil {
		return nil, err
	}
	if d.Evens, err = e.evenOut(ctx); err != nil {
		return nil, err
	}
	d.Pods = e.decisions
	d.Lacking = shortagesOf(w, e.decisions)
	d.Risks = e.risks
	d.Owed = debts.unpaid
	d.Debts = debts.after(e.decisions)
	d.Report.Moves = e.moves
	d.Report.Rooms = e.rooms
	return d, nil
}

// leavesBehind reports whether the user has told the drain to ignore the pod, by SkipsAfter or by Selector.
func (o *Options) leavesBehind(pod *v1.Pod) bool {
	isOverdue := o.SkipsAfter > 0 && pod.DeletionTimestamp != nil && o.Now.Sub(pod.DeletionTimestamp.Time) > o.SkipsAfter
	if isOverdue {
		return true
	}
	return o.Selector != nil && !o.Selector.Matches(labels.Set(pod.Labels))
}

// cordon marks the nodes as unschedulable in the world, and returns the names of those that were not so before.
func cordon(ctx context.Context, w *world.World, nodes []string) (sets.Set[string], error) {
	wereOpen := sets.New[string]()
	for _, name := range nodes {
		node := world.Get[*v1.Node](w, "", name).DeepCopy()
		if node.Spec.Unschedulable {
			continue
		}
		wereOpen.Insert(name)
		node.Spec.Unschedulable = true
		// A drain notes on the node which workloads it owes a pod. On an open node, that is left over from a drain that
		// someone has called off.
		delete(node.Annotations, move.DebtsAnnotation)
		if err := w.Apply(ctx, node); err != nil {
			return nil, err
		}
	}
	return wereOpen, nil
}

// cordons returns a decision for each pod whose operator may restart it as soon as its node is cordoned. The decision is
// ByRestart if the user has consented to that, and otherwise has the hold.
func (e *emptier) cordons(ctx context.Context, pods []*v1.Pod) (decisions []Decision) {
	for _, pod := range pods {
		if placement.IsReplaced(pod) || !e.judge.IsOfStatefulOperator(pod) {
			continue
		}
		consent, hold := e.candidate(ctx, pod, candidate.Restart).CordonHold(pod)
		decision := e.decisionToHold(pod, hold)
		decision.Interrupts = consent
		switch {
		case hold.LacksPermission():
			decision.Flags = candidate.Needs{Consent: consent}.Flags()
		case !hold.Holds():
			decision.Way = ByRestart
		}
		decisions = append(decisions, decision)
	}
	return decisions
}

// Outlook returns what a drain would do about each of the pods, if there were room for it. It looks for no targets, and
// moves no pod in the world.
func Outlook(ctx context.Context, w *world.World, pods []*v1.Pod, limits candidate.Limits) (decisions []Decision) {
	limits.Rules = candidate.MustLeave
	e := newEmptier(w, &Options{Limits: limits})
	risky := map[workload.ID]bool{}
	for _, pod := range pods {
		if hold := e.judge.EndsByItself(pod); hold.Holds() {
			decisions = append(decisions, e.decisionToHold(pod, hold))
			continue
		}
		// The first method to try is an eviction if the pod needs no successor, and otherwise new pod first.
		decision := e.outlook(pod, e.gentlest(ctx, pod))
		if decision.Way == ByNewPodFirst {
			// The risk is the same for all of an owner's pods, so it is worked out once.
			if _, isKnown := risky[decision.Owner]; !isKnown {
				_, risky[decision.Owner] = e.gentlest(ctx, pod).Risk()
			}
			decision.MayDropRequests = risky[decision.Owner]
		}
		// If the hold only rules out a surge pod, a restart might still move the pod.
		if decision.Hold.CallsForRestart() {
			decision = e.outlook(pod, e.candidate(ctx, pod, candidate.Restart))
		}
		decisions = append(decisions, decision)
	}
	return decisions
}
