package execute

import (
	"context"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/move"
	"github.com/spreadpack/spreadpack/internal/rebalance/candidate"
	"github.com/spreadpack/spreadpack/internal/rebalance/plan"
)

// An obstacle is why a planned move cannot begin now.
type obstacle struct {
	plan.Obstacle
	// needsNewPlan is whether no wait would help, as when there is a pod that the plan knows nothing of.
	needsNewPlan bool
}

// maxTargets is how many targets one check tries for a move.
const maxTargets = 5

// check tests a move against the live cluster. It returns either the checked move, with its pod as the API server has
// it, or an obstacle. A drain's move may switch to another target, which must then be read and checked in its turn.
func (r *round) check(ctx context.Context, planned plan.Move) (*plan.Checked, obstacle, error) {
	for range maxTargets {
		checked, why, err := r.checkTarget(ctx, planned)
		if checked == nil || checked.To == planned.To {
			return checked, why, err
		}
		planned.To = checked.To
	}
	return nil, obstacle{Obstacle: plan.Obstacle{Why: "the other nodes have changed"}, needsNewPlan: true}, nil
}

// checkTarget reads again all that bears on a move to its planned target, and simulates the move in the updated world.
// It returns either the checked move, which for a drain may have another target, or an obstacle.
func (r *round) checkTarget(ctx context.Context, planned plan.Move) (*plan.Checked, obstacle, error) {
	scopes, err := r.refreshObjects(ctx, planned.Owner, planned.From, planned.To)
	if apierrors.IsNotFound(err) {
		return nil, obstacle{Obstacle: plan.Obstacle{Why: err.Error()}, needsNewPlan: true}, nil
	}
	if err != nil {
		return nil, obstacle{}, err
	}
	if err := r.refreshClaims(ctx, planned); err != nil {
		return nil, obstacle{}, err
	}
	var siblings []*v1.Pod
	for i, s := range scopes {
		pods, strangers, err := r.refreshPods(ctx, s)
		if err != nil {
			return nil, obstacle{}, err
		}
		// A stranger, which is a pod that the plan does not know, may spoil the gain: it changes its workload's spread, or
		// keeps a node in use. On other nodes, and in a drain, it matters only if the move no longer fits.
		isBeingEmptied := planned.Gain.EmptiesNode && s.node == planned.Gain.Node
		isOfWorkload := s.node == ""
		wouldStrangerMatter := !planned.Gain.IsDrain && (isOfWorkload || isBeingEmptied)
		if len(strangers) > 0 && wouldStrangerMatter {
			return nil, obstacle{Obstacle: plan.Obstacle{Why: "the pod " + nameOf(strangers[0]).String() + " is new"}, needsNewPlan: true}, nil
		}
		// The first scope is the owner's own pods.
		if i == 0 {
			siblings = pods
		}
	}

	checked, why, err := plan.Check(ctx, r.World, planned, r.limits(), r.roomsAgainst(planned))
	if checked == nil {
		return nil, obstacle{Obstacle: why}, err
	}
	// The write needs the pod's resourceVersion as the API server has it, which the world's copy lacks.
	i := slices.IndexFunc(siblings, func(pod *v1.Pod) bool { return pod.UID == checked.Pod.UID })
	if i < 0 {
		return nil, obstacle{Obstacle: plan.Obstacle{Why: "its pods have just changed"}}, nil
	}
	checked.Pod = siblings[i]
	return checked, obstacle{}, nil
}

// refreshClaims reads the pods that any process has claimed for a restart, since their successors need room.
// For a restart it also reads the whole namespace, in which only one restart may run at a time.
func (r *round) refreshClaims(ctx context.Context, planned plan.Move) error {
	_, _, err := r.refreshPods(ctx, scope{labels: labels.SelectorFromSet(labels.Set{move.ClaimLabel: "true"})})
	if planned.IsRestart && err == nil {
		_, _, err = r.refreshPods(ctx, scope{namespace: planned.Owner.Namespace, labels: labels.Everything()})
	}
	return err
}

// roomsAgainst returns the room that a move must not take, although no pod occupies it yet.
func (r *round) roomsAgainst(planned plan.Move) (rooms []plan.Room) {
	// A restart that is still to come keeps its room if its pod can use fewer nodes (Choices) than this move's pod.
	// It is still to come while its old pod is there and not terminating.
	for _, room := range r.Report.Rooms {
		pod := world.Get[*v1.Pod](r.World, room.Of.Namespace, room.Of.Name)
		if room.Choices < planned.Choices && pod != nil && pod.UID == room.Of.UID && pod.DeletionTimestamp == nil {
			rooms = append(rooms, room)
		}
	}
	// An open move keeps the room on its target until its new pod has a node.
	for _, o := range r.open {
		if !o.IsPlaced && o.old != nil {
			rooms = append(rooms, plan.Room{Of: o.old, Node: o.To})
		}
	}
	return rooms
}

// limits returns the plan's limits, with the current time.
func (r *round) limits() candidate.Limits {
	limits := r.Options.Limits
	limits.Now = time.Now()
	return limits
}
