package plan

import (
	"cmp"
	"context"
	"errors"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/spreadpack/spreadpack/internal/cluster/measure"
	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/rebalance/candidate"
)

// An Obstacle is why a planned move cannot begin, or why one that has begun cannot finish. It has a Hold, another reason
// that Why puts in words, or both. The zero Obstacle stops nothing.
type Obstacle struct {
	candidate.Hold
	Why string
}

// A Checked move may begin. Only a drain's may have another target than was planned.
type Checked struct {
	*candidate.Candidate
	Pod *v1.Pod
	To  string
}

// Check judges a planned move again just before it begins, in a world that has been brought up to date. It returns the
// checked move, or else nil and the obstacle. rooms is the room on nodes that is kept for the successors of restarted
// pods. The new pod must not take any of it, nor any that a restart under way has claimed. The world is left as it was.
func Check(ctx context.Context, w *world.World, move Move, limits candidate.Limits, rooms []Room) (checked *Checked, obstacle Obstacle, _ error) {
	limits.Rules = candidate.RulesOf(move.Gain.IsDrain)
	if move.Pod == "" {
		// An earlier move of this plan has started the pod, so its youth is no reason to hold it.
		limits.MinAge = 0
	}
	judge := candidate.NewJudge(w, limits)
	c := judge.CandidateBy(ctx, move.Owner, move.Method)
	i := slices.IndexFunc(c.Pods, move.isOf)
	if i < 0 {
		return nil, Obstacle{Hold: c.Hold, Why: "its pod is gone"}, nil
	}
	old := c.Pods[i]
	// Two kinds of room are dropped: the pod's own, which it may use, and one on a node that is gone. The claimed rooms
	// come last, so that one takes the place of a planned room for the same pod.
	rooms = slices.DeleteFunc(slices.Concat(rooms, claimedRooms(w, limits.Now)), func(room Room) bool {
		return room.Of.UID == old.UID || world.Get[*v1.Node](w, "", room.Node) == nil
	})
	check := checkGain
	if limits.Rules.AnyNodeWillDo {
		check = checkDrain
	}
	err := w.Try(ctx, func() error {
		conflictNode, err := fillRoomsAndFindConflict(ctx, w, c, old, rooms)
		if err != nil {
			return err
		}
		checked, obstacle, err = check(ctx, judge, c, old, move)
		// Any other obstacle says more, so the conflict is reported only for a move that could otherwise begin.
		if checked != nil && conflictNode != "" {
			checked, obstacle = nil, Obstacle{Hold: candidate.Hold{Reason: candidate.RoomClaimed, Detail: conflictNode}}
		}
		return err
	})
	return checked, obstacle, err
}

// isOf reports whether the move is about the given pod of its owner.
func (m *Move) isOf(pod *v1.Pod) bool {
	if pod.Spec.NodeName != m.From {
		return false
	}
	// The plan cannot name a pod that one of its own moves will start, so any pod that a move has started will do.
	standsForUnnamed := m.Pod == "" && pod.Annotations[placement.ReplacesAnnotation] != ""
	return pod.Name == m.Pod || standsForUnnamed
}

// fillRoomsAndFindConflict fills the rooms in the world. It returns a node on which old's successor would fit only by
// taking one of the rooms, or "" if there is none. The successor's scheduler might well send it to that node.
func fillRoomsAndFindConflict(ctx context.Context, w *world.World, c *candidate.Candidate, old *v1.Pod, rooms []Room) (string, error) {
	nodes := sets.New[string]()
	// A steered pod goes only to its target, and an eviction has no successor to watch, so neither has a conflict.
	if c.Next != nil && !c.IsSteered() && c.Method != candidate.Evict {
		for _, room := range rooms {
			nodes.Insert(room.Node)
		}
	}
	fitsBefore, err := c.FitsOn(ctx, old, sets.List(nodes))
	if err != nil {
		return "", err
	}
	if _, err := fillRooms(ctx, w, rooms); err != nil {
		return "", err
	}
	fitsAfter, err := c.FitsOn(ctx, old, fitsBefore)
	conflicts := sets.List(sets.New(fitsBefore...).Delete(fitsAfter...))
	// cmp.Or gives the first name, or "" for an empty list.
	return cmp.Or(conflicts...), err
}

// checkGain is the part of Check for a rebalancing move, which is worth making only to its planned target. It looks for
// holds, and then plays the move to see that the scheduler would still put the new pod there at no loss.
func checkGain(ctx context.Context, judge *candidate.Judge, c *candidate.Candidate, old *v1.Pod, move Move) (*Checked, Obstacle, error) {
	w := judge.World
	from, to := world.Get[*v1.Node](w, "", move.From), world.Get[*v1.Node](w, "", move.To)
	hold := cmp.Or(c.HoldOn(old), judge.TargetHold(to))
	if !hold.Holds() {
		// Only now are both nodes known to exist.
		hold = c.HoldOnRoute(old, from, to)
	}
	// A move that only saves room must also pass the holds against packing, on the pod and on its target.
	if !move.Gain.IsUrgent {
		hold = cmp.Or(hold, c.PackingHold, judge.OccupantsOf(move.To).PackingHold())
	}
	if hold.Holds() {
		return nil, Obstacle{Hold: hold}, nil
	}
	var why string
	err := w.Try(ctx, func() error {
		started, whyNot, err := c.Play(ctx, old, move.To)
		switch {
		case whyNot != "" || err != nil:
			why = whyNot
		// A reluctant node is one that SpreadPack avoids. That is an obstacle only if the plan did not know of it.
		case placement.WasReluctant(started) && !move.IsReluctant:
			why = move.To + " has become reluctant"
		case measure.LosesZone(w, started, world.All[*v1.Pod](w), from, to):
			why = "it would lose a zone"
		}
		return err
	})
	if why != "" || err != nil {
		return nil, Obstacle{Why: why}, err
	}
	return &Checked{c, old, move.To}, Obstacle{}, nil
}

// checkDrain is the part of Check for a drain's move. Any other node will do, so the move may get a new target.
func checkDrain(ctx context.Context, judge *candidate.Judge, c *candidate.Candidate, old *v1.Pod, move Move) (*Checked, Obstacle, error) {
	// Whoever uncordons the node has called off its drain. A move that only evens out a workload names no node.
	if drained := world.Get[*v1.Node](judge.World, "", move.Gain.Node); drained != nil && !candidate.IsClosed(drained) {
		return nil, Obstacle{Why: drained.Name + " is no longer cordoned"}, nil
	}
	if hold := c.HoldOn(old); hold.Holds() {
		return nil, Obstacle{Hold: hold}, nil
	}
	target, hold, err := c.FindTarget(ctx, old, move.To)
	if hold.Holds() || err != nil {
		return nil, Obstacle{Hold: hold}, err
	}
	return &Checked{c, old, target.Node}, Obstacle{}, nil
}

// Recheck judges a move once more, just before its old pod is evicted. The world must be up to date, and is left as it
// was. old is that pod as it was before the move, and replacement is its new pod. The zero Obstacle means that the
// eviction may go ahead. The Obstacle's Hold is a rule that now keeps the pod. Its Why is a change in the cluster: the
// target has left service, or the move would lose a zone.
func Recheck(ctx context.Context, w *world.World, old, replacement *v1.Pod, limits candidate.Limits) (obstacle Obstacle, _ error) {
	// A drained pod must leave even if that costs a zone or takes it to a less suitable machine. Any other pod could stay.
	mayStay := limits.Rules != candidate.MustLeave
	err := w.Try(ctx, func() error {
		from, to := world.Get[*v1.Node](w, "", old.Spec.NodeName), world.Get[*v1.Node](w, "", replacement.Spec.NodeName)
		losesZone := mayStay && from != nil && measure.LosesZone(w, replacement, world.All[*v1.Pod](w), from, to)
		// The rules judge a move that has yet to begin, so the world is put back to that moment.
		if err := errors.Join(w.Evict(ctx, replacement), w.Restore(ctx, old)); err != nil {
			return err
		}
		judge := candidate.NewJudge(w, limits)
		switch targetHold := judge.TargetHold(to); {
		case targetHold.Reason == candidate.NodeOutOfService:
			obstacle.Why = to.Name + " is " + targetHold.Detail
		case losesZone:
			obstacle.Why = "it has become the last replica in its zone"
		}
		c := judge.CandidateBy(ctx, workload.Of(old), candidate.NewPodFirst)
		obstacle.Hold = c.HoldOnEviction(old)
		// The rules about the two machines need the pod that the workload would create next. They do not
		// apply if the old pod's node has left service, since any target is better than that node.
		knowsNextPod := c.Next != nil
		if !obstacle.Holds() && mayStay && knowsNextPod && candidate.IsInService(from) {
			obstacle.Hold = c.HoldOnRoute(old, from, to)
		}
		return nil
	})
	return obstacle, err
}
