package execute

import (
	"context"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/spreadpack/spreadpack/internal/access"
	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/move"
	"github.com/spreadpack/spreadpack/internal/phrase"
	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/rebalance/candidate"
	"github.com/spreadpack/spreadpack/internal/rebalance/plan"
)

// maxTries is how often in a row a move may fail to begin, before it counts as denied.
const maxTries = 5

// A try is an attempt to begin a move that has ended in an error. The pod may be marked all the same.
type try struct {
	pod   types.NamespacedName
	count int
	err   error
}

// beginNext resumes the moves that other processes have left open, or else checks and begins the next move of the plan.
// A move that fails its check waits if the obstacle may pass, and otherwise ends the plan. changed is whether a move
// was resumed, begun or given up, or the plan has ended.
func (r *round) beginNext(ctx context.Context) (changed bool, _ error) {
	next := r.nextInQueue()
	// Even with no move to begin, a round looks once for moves to resume.
	if next == nil && r.hasListedMarks {
		return false, nil
	}
	marked, err := r.openMarks(ctx)
	if err != nil {
		return false, err
	}
	r.hasListedMarks = true
	hasResumed := r.resume(marked)
	switch {
	case hasResumed:
		return true, nil
	case next == nil:
		return false, nil
	case len(marked) >= r.limitFor(next.Move):
		// Each marked pod is an open move, of this process or another, and no more may be open at once.
		return false, r.checkStuck(marked)
	}

	checked, obstacle, err := r.check(ctx, next.Move)
	if err != nil {
		return false, err
	}
	if checked != nil {
		return r.begin(ctx, next, checked)
	}
	// The check has failed. Our own moves may be the obstacle, with the room or the quota that they hold.
	// r.leaving has the pods that we have evicted, and that may still be terminating.
	areWeInTheWay := len(r.open)+len(r.leaving) > 0
	// A plan with a time limit cannot get stuck, so it may wait for other obstacles too.
	isWorthWaiting := !r.Until.IsZero() && obstacle.IsLikelyToEnd()
	mayPass := areWeInTheWay || isWorthWaiting
	if !mayPass || obstacle.needsNewPlan {
		// This ends the plan: the moves that have not begun are dropped.
		r.surprise(Surprise{next.Owner, obstacle.Obstacle})
		return true, nil
	}
	// Try the move again shortly, and tell the user if an evicted pod is slow to leave.
	next.notBefore = time.Now().Add(longestLook)
	r.noteLeaving()
	return false, nil
}

func (e *Executor) limitFor(planned plan.Move) int {
	if planned.Gain.IsDrain {
		return e.DrainParallel
	}
	return e.Parallel
}

// turnsOf returns the locks that a move holds while it is open. Each workload has one move at a time, and each
// namespace one restart, for which an ID with only a namespace stands. A plain eviction is over at once, and holds none.
func turnsOf(planned plan.Move) []workload.ID {
	switch planned.Method {
	case candidate.Evict:
		return nil
	case candidate.Restart:
		return []workload.ID{planned.Workload, {Namespace: planned.Owner.Namespace}}
	}
	return []workload.ID{planned.Workload}
}

// nextInQueue returns the first move that may begin now, or nil. A move waits for any open or earlier move that holds
// one of its turns (its workload and, for a restart, its namespace), or that takes a pod off its target.
func (r *round) nextInQueue() *queuedMove {
	taken := sets.New[workload.ID]()
	beingLeft := sets.New[string]()
	for _, o := range r.open {
		taken.Insert(turnsOf(o.planned)...)
		beingLeft.Insert(o.From)
	}
	for _, m := range r.queue {
		// A drain's pod need not wait for room on its target, since any other node will do.
		lacksRoom := beingLeft.Has(m.To) && !m.Gain.IsDrain
		mustWait := taken.HasAny(turnsOf(m.Move)...) || lacksRoom || !time.Now().After(m.notBefore)
		if !mustWait && len(r.open) < r.limitFor(m.Move) {
			return m
		}
		// A move that waits keeps its turn, so that later ones which depend on it cannot overtake it.
		taken.Insert(turnsOf(m.Move)...)
		beingLeft.Insert(m.From)
	}
	return nil
}

// openMarks lists the pods that are being moved. A mark that cannot be read is no move: it
// holds its own workload, and takes no place from the others.
func (r *round) openMarks(ctx context.Context) ([]*v1.Pod, error) {
	marked, err := r.Marked(ctx)
	return slices.DeleteFunc(marked, func(pod *v1.Pod) bool {
		_, unreadable := placement.ReadMark(pod)
		return unreadable != nil
	}), err
}

// resume takes over the moves of the marked pods, and reports whether it has taken any. It skips the moves that this
// round tracks already or has stopped waiting for (leftOpen), and the pods that the plan's options do not include.
func (r *round) resume(marked []*v1.Pod) (found bool) {
	for _, pod := range marked {
		name := nameOf(pod)
		owner := workload.Of(pod)
		isKnown := slices.Contains(r.leftOpen, name) || r.isOpen(name)
		if isKnown || !r.Options.Includes(pod) {
			continue
		}
		found = true
		m, _ := placement.ReadMark(pod)
		notice := Notice{Pod: name, Owner: owner, Controller: m.UID, From: pod.Spec.NodeName, To: m.To, Way: candidate.NewPodFirst.Way()}
		i := slices.IndexFunc(r.queue, func(queued *queuedMove) bool { return queued.Owner == owner })
		if i >= 0 && r.tries[owner].pod == name {
			// Our own try to begin this move returned an error, but has marked the pod all the same.
			r.opened(r.queue[i], notice, pod, r.Options.MinReady)
			continue
		}
		// The plan has not counted on this move, so the plan ends. The exceptions are an overdue move, and one that an
		// earlier plan has stopped waiting for (givenUp): those may never go away, and would then end every plan.
		if time.Now().Before(m.Deadline) && !slices.Contains(r.givenUp, name) {
			r.endPlan("the move of " + name.String() + " was already open")
		}
		o := &openMove{planned: plan.Move{Method: candidate.NewPodFirst}, Notice: notice, minReady: r.Options.MinReady, begun: time.Now()}
		r.open = append(r.open, o)
		r.tell(o, move.Progress{Result: move.Resumed})
	}
	return found
}

// checkStuck is called when the marked pods use up the limit of open moves. If this executor tends none of them, it
// reports the wait, or returns a final error if all of them are long past their deadline.
func (r *round) checkStuck(marked []*v1.Pod) error {
	var names []string
	isStuck := true
	for _, pod := range marked {
		m, _ := placement.ReadMark(pod)
		isStuck = isStuck && time.Since(m.Deadline) > access.Patience
		names = append(names, nameOf(pod).String())
	}
	switch {
	case len(r.open) > 0:
		// One of our own moves will end, and free a place.
	case isStuck:
		return Final(fmt.Errorf("no move can begin, because all that may be open at once are stuck: %s; kubectl spreadpack audit -A says what to do", phrase.List(names)))
	default:
		r.wait("as many moves are open as --parallel allows: those of " + phrase.List(names))
	}
	return nil
}

// begin makes the first write of a checked move, and tracks the move as open. A write that fails is only noted in
// r.tries. The next call gives the move up if that write was denied, or has failed maxTries times. changed is whether
// the move has begun or was given up.
func (r *round) begin(ctx context.Context, next *queuedMove, checked *plan.Checked) (changed bool, _ error) {
	planned := next.Move
	pod := checked.Pod
	controller := ptr.Deref(metav1.GetControllerOfNoCopy(pod), metav1.OwnerReference{}).UID
	notice := Notice{Pod: nameOf(pod), Owner: planned.Owner, Controller: controller, From: planned.From, To: checked.To, Way: planned.Method.Way()}
	// The check has just read the cluster, so an error that comes every time is about this workload.
	last := r.tries[planned.Owner]
	if last.count >= maxTries || access.IsDenied(last.err) {
		r.end(&openMove{planned: planned, Notice: notice}, move.Progress{Result: move.Denied, Why: last.err.Error()})
		return true, nil
	}
	if err := movers[planned.Method].begin(ctx, r, planned, checked); err != nil {
		r.tries[planned.Owner] = try{notice.Pod, last.count + 1, err}
		return false, nil //nolint:nilerr // The next look shows whether the pod was marked.
	}
	o := r.opened(next, notice, pod, checked.ProofTime())
	if !checked.Surges() {
		return true, nil
	}

	// Another process may have begun a move at the same moment. Only a look after our own write can show that.
	// Ours is then flagged as extra, and its next step undoes it.
	marked, err := r.openMarks(ctx)
	isOfSameOwner := func(other *v1.Pod) bool { return other.UID != pod.UID && workload.Of(other) == planned.Owner }
	o.isExtra = len(marked) > r.limitFor(planned) || slices.ContainsFunc(marked, isOfSameOwner)
	return true, err
}

// opened takes a move that has begun out of the queue, tracks it as open, and reports it.
func (r *round) opened(queued *queuedMove, notice Notice, old *v1.Pod, minReady time.Duration) *openMove {
	o := &openMove{planned: queued.Move, Notice: notice, old: old, minReady: minReady, begun: time.Now()}
	o.planned.To = notice.To
	delete(r.tries, queued.Owner)
	r.queue = slices.DeleteFunc(r.queue, func(other *queuedMove) bool { return other == queued })
	r.open = append(r.open, o)
	r.tell(o, move.Progress{Result: move.Begun})
	return o
}

func nameOf(pod *v1.Pod) types.NamespacedName {
	return types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}
}
