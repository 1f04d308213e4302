package execute

import (
	"context"
	"errors"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/spreadpack/spreadpack/internal/cluster/measure"
	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/move"
	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/rebalance/candidate"
	"github.com/spreadpack/spreadpack/internal/rebalance/plan"
)

const (
	// placingTime is how long the next move waits for a new pod to get its node. After that, its room is reserved on its target.
	placingTime = 2 * time.Second
	// A move that shows no change is looked at less often, so that many can be open.
	shortestLook, longestLook = 20 * time.Millisecond, time.Second
)

// An openMove is a move that has begun and not yet ended. Its Notice has what was last reported of it.
type openMove struct {
	Notice
	// planned has only a Method if the move was resumed, and old is then nil.
	planned  plan.Move
	old      *v1.Pod
	minReady time.Duration
	memory   move.Memory
	// isExtra is whether another executor began a move at the same moment, so that a limit was exceeded.
	isExtra bool

	// nextLook is when the move is due to be looked at again, and pause is the present interval between looks.
	begun, nextLook time.Time
	pause           time.Duration
}

// isBeingPlaced reports whether the next move must still wait for this move's new pod to get a node.
func (o *openMove) isBeingPlaced() bool { return !o.IsPlaced && time.Since(o.begun) < placingTime }

func (e *Executor) isOpen(pod types.NamespacedName) bool {
	return slices.ContainsFunc(e.open, func(o *openMove) bool { return o.Pod == pod })
}

// tend takes the next step of an open move, if a look at it is due. It reports the move's end, or a new reason to wait.
// changed is whether the move has ended or its new pod has just got a node, either of which may let another move begin.
func (r *round) tend(ctx context.Context, o *openMove) (changed bool, _ error) {
	if time.Now().Before(o.nextLook) {
		return false, nil
	}
	progress, err := movers[o.planned.Method].advance(ctx, r, o)
	if errors.Is(err, move.ErrEdited) {
		r.end(o, move.Progress{Result: move.LeftOpen, Why: err.Error()})
		return true, nil
	}
	if err != nil {
		return false, err
	}
	if progress.Result == move.Finished && progress.Replacement != nil {
		r.noteLanding(ctx, o, progress)
	}
	hasGotItsNode := progress.IsPlaced && !o.IsPlaced
	changed = progress.Result != "" || hasGotItsNode
	// A pod that was placed stays so, even if this look does not say it. progress needs the flag too,
	// since it replaces o.Progress if it is reported below.
	isPlaced := o.IsPlaced || progress.IsPlaced
	o.IsPlaced, progress.IsPlaced = isPlaced, isPlaced
	// The next move waits until this pod has its node. After that nothing is urgent, so the looks back off.
	if !o.isBeingPlaced() {
		o.pause = min(max(shortestLook, o.pause*2), longestLook)
		// The caller's loop itself sleeps for at least shortestLook between two calls.
		o.nextLook = time.Now().Add(o.pause - shortestLook)
	}
	if progress.Result != "" {
		r.end(o, progress)
	} else if progress.Why != "" && progress.Why != o.Why {
		progress.Result = move.Waiting
		r.tell(o, progress)
	}
	return changed, nil
}

// noteLanding puts a finished move into the world, and notes in o where the new pod is, and any zone that its workload
// has lost. The pod need not be on the planned target, since only SpreadPack's scheduler steers pods. If a restart has
// missed the zone that it was for, the plan ends, and the restart is remembered as failed.
func (r *round) noteLanding(ctx context.Context, o *openMove, progress move.Progress) {
	w := r.World
	pod := progress.Replacement
	r.known.Insert(pod.UID)
	plannedTo := world.Get[*v1.Node](w, "", o.To)
	o.To = pod.Spec.NodeName
	from, to := world.Get[*v1.Node](w, "", o.From), world.Get[*v1.Node](w, "", o.To)
	err := errors.Join(w.Evict(ctx, progress.Evicted), w.Restore(ctx, pod.DeepCopy()))
	if err != nil || from == nil || to == nil {
		// The move itself has succeeded. Only the remark on zones is lost.
		return
	}
	profile := w.SpreadProfile(placement.SchedulerOf(pod))
	if measure.LosesZone(w, pod, world.All[*v1.Pod](w), from, to) {
		o.LostZone = profile.Zone(from)
	}
	// A restart that was to win a zone has missed it, and another try would most likely end the same way.
	if o.planned.IsRestart && !o.planned.Gain.IsDrain && plannedTo != nil && profile.Zone(to) != profile.Zone(plannedTo) {
		r.noteSetback(o.planned.Owner, candidate.RestartFailed, "the new pod went to "+to.Name)
		r.endPlan("the new pod of " + o.Pod.String() + " went to " + to.Name)
	}
}

// abort tries once to undo each open move. Its results are those that Retrier.Repeat wants.
func (e *Executor) abort(ctx context.Context, why string) (changed, done bool, err error) {
	for _, o := range slices.Clone(e.open) {
		progress, abortErr := movers[o.planned.Method].abort(ctx, e.Client, o, why)
		if abortErr == nil {
			e.close(o, progress)
			e.Tell(o.Notice)
		}
		err = errors.Join(err, abortErr)
	}
	return false, len(e.open) == 0, err
}

// close stops tracking a move that has ended, and remembers what later plans must know of it.
func (e *Executor) close(o *openMove, progress move.Progress) {
	o.Progress = progress
	e.open = slices.DeleteFunc(e.open, func(other *openMove) bool { return other == o })
	switch progress.Result {
	case move.Finished:
		e.leaving = append(e.leaving, leavingPod{Pod: progress.Evicted, evicted: time.Now()})
	case move.Denied:
		e.noteSetback(o.planned.Owner, candidate.Denied, progress.Why)
	case move.Failed:
		e.noteSetback(o.planned.Owner, candidate.RestartFailed, progress.Why)
	case move.LeftOpen:
		if !slices.Contains(e.givenUp, o.Pod) {
			e.givenUp = append(e.givenUp, o.Pod)
		}
	}
}

// end closes a move and reports it. If a planned move has not finished, the plan ends too, since later moves may depend on it.
func (r *round) end(o *openMove, progress move.Progress) {
	r.close(o, progress)
	if progress.Result == move.LeftOpen {
		r.leftOpen = append(r.leftOpen, o.Pod)
	}
	// A move that was only resumed has no planned owner.
	if progress.Result != move.Finished && o.planned.Owner != (workload.ID{}) {
		r.endPlan("the move of " + o.Pod.String() + " did not go as planned")
	}
	// This move may have been what the others were waiting for.
	for _, queued := range r.queue {
		queued.notBefore = time.Time{}
	}
	r.tell(o, progress)
}

func (r *round) tell(o *openMove, progress move.Progress) {
	o.Progress = progress
	r.Results[progress.Result]++
	r.Tell(o.Notice)
}
