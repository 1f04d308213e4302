// Package execute carries a plan out on a live cluster. It checks each move just before
// it begins, and ends the plan at the first surprise. It keeps no state that matters:
// the marks say what is open, whoever began it.
//
// For example, a plan moves web from a1 to b1, and then api from c1 into the room that this frees on a1.
// The move of web is checked and begun. That of api waits, however many may be open at once, until web's
// has ended. If a1 has been cordoned by then, the check fails with a Surprise, and the Planner is asked for
// a new plan.
package execute

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/spreadpack/spreadpack/internal/access"
	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/move"
	"github.com/spreadpack/spreadpack/internal/rebalance/candidate"
	"github.com/spreadpack/spreadpack/internal/rebalance/plan"
)

// DefaultParallel is how many moves may be open in a cluster.
const DefaultParallel = 5

// retrier goes on after a forbidden read too, which an API server also answers while it starts.
var retrier = access.Retrier{
	Patience: access.Patience,
	IsFinal:  func(err error) bool { return errors.As(err, &finalError{}) },
}

// Executor is not safe for concurrent use.
type Executor struct {
	move.Client
	// Parallel limits the moves that are open in the cluster when one begins, and DrainParallel when a drain's does.
	Parallel, DrainParallel int
	// Patience is how long making or checking a plan may fail.
	Patience time.Duration
	// Tell hears of each move when it begins or is taken up, when it has to wait, and when it ends.
	Tell func(Notice)
	// OnStep, unless it is nil, is called each time that the open moves are looked at.
	OnStep func()

	// open is the moves under way. They outlast the plan that began them, so that none holds the next plan up.
	open []*openMove
	// leaving is the evicted pods that may still hold their room.
	leaving []leavingPod
	// setbacks is the failures that cannot be noted on a pod: denied moves, and restarts.
	setbacks map[workload.ID]candidate.Setback
	// givenUp is the moves that an earlier plan has left open. They are no surprise to the next.
	givenUp []types.NamespacedName
}

// HasOpenMoves reports whether any move is under way.
func (e *Executor) HasOpenMoves() bool { return len(e.open) > 0 }

// OpenPods returns the old pod of each move that is under way.
func (e *Executor) OpenPods() (pods []types.NamespacedName) {
	for _, o := range e.open {
		pods = append(pods, o.Pod)
	}
	return pods
}

// HasPodsInFluxSince reports whether a move that began after the given time is still open, or a pod
// that was evicted after that time is still terminating.
func (e *Executor) HasPodsInFluxSince(at time.Time) bool {
	return slices.ContainsFunc(e.open, func(o *openMove) bool { return o.begun.After(at) }) ||
		slices.ContainsFunc(e.leaving, func(l leavingPod) bool { return l.evicted.After(at) })
}

// LastSetback returns an owner's last denied move or failed restart. Without it, each plan would try that move again.
func (e *Executor) LastSetback(owner workload.ID) (candidate.Setback, bool) {
	setback, found := e.setbacks[owner]
	return setback, found
}

func (e *Executor) noteSetback(owner workload.ID, reason candidate.Reason, why string) {
	if e.setbacks == nil {
		e.setbacks = map[workload.ID]candidate.Setback{}
	}
	e.setbacks[owner] = candidate.Setback{Hold: candidate.Hold{Reason: reason, Detail: why}, At: time.Now()}
}

// NewClient returns a client for an Executor.
func NewClient(config *rest.Config, component string) (move.Client, error) {
	config = rest.CopyConfig(config)
	config.Timeout = cmp.Or(config.Timeout, access.RequestTimeout)
	// An Executor sends one request at a time, and pauses by itself.
	config.QPS = -1
	client, err := kubernetes.NewForConfig(config)
	return move.Client{Interface: client, Component: component}, err
}

// A Notice is news of one move. One with no Pod says why no move begins.
type Notice struct {
	move.Progress
	Pod        types.NamespacedName
	Owner      workload.ID
	Controller types.UID
	// To is where the new pod is, once the move has finished.
	From, To string
	Way      candidate.Way
	// LostZone is the zone in which a finished move has left its workload without a pod, if any.
	LostZone string
}

// Outcome is how a plan has ended.
type Outcome struct {
	Results map[move.Result]int
	// Surprise is why moves were not begun, if any were not.
	Surprise *Surprise
}

// A Surprise is a difference between the cluster and the plan.
type Surprise struct {
	// Owner is zero if it is about no one move.
	Owner workload.ID
	plan.Obstacle
}
