package plan

import (
	"cmp"
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/rebalance/candidate"
)

// drainsGoal unblocks the drains that others start. It moves only the pods that a disruption
// budget keeps them from evicting, since a cordon alone is no wish to empty a node.
type drainsGoal struct{}

func (drainsGoal) Traits() Traits { return Traits{Goal: "drains", IsUrgent: true, IsDrain: true} }

// pursue plans moves off closed nodes for the Deployments' pods whose eviction a disruption budget blocks. It works in the
// world and not on the model, and leaves its results in s.drained and s.undrained.
func (drainsGoal) pursue(ctx context.Context, s *search) error {
	w := s.player.World
	options := *s.Options
	options.Rules = candidate.MustLeave
	// The drain is someone else's, so this goal restarts no pod, whatever consent there is.
	options.MayInterrupt = func(workload.ID) bool { return false }
	e := newEmptier(w, &options)
	e.maxMoves = s.MaxMoves
	blocksDrain := func(pod *v1.Pod) bool {
		node := world.Get[*v1.Node](w, "", pod.Spec.NodeName)
		if node == nil || !candidate.IsClosed(node) || placement.IsReplaced(pod) || e.judge.NeedsNoSuccessor(pod) {
			return false
		}
		return s.Includes(pod) && workload.Of(pod).Kind == workload.Deployment && e.judge.BlockingBudget(pod).Holds()
	}
	blocked := slices.DeleteFunc(world.All[*v1.Pod](w), func(pod *v1.Pod) bool { return !blocksDrain(pod) })
	if err := e.empty(ctx, blocked); err != nil {
		return err
	}
	s.drained = e.moves
	s.cutShort = s.cutShort || e.isCutShort
	// What an earlier call has found is out of date.
	s.undrained = nil
	for _, decision := range e.decisions {
		// No restart is on offer, so the reason to report is why the pod can have no surge pod.
		if hold := cmp.Or(decision.NoSurge, decision.Hold); hold.Holds() {
			s.undrained = append(s.undrained, Left{Hold: hold, Workload: decision.Owner, Pods: 1})
		}
	}
	for _, m := range s.drained {
		s.gains = append(s.gains, m.Gain)
	}
	return nil
}

// left returns the pods that still block a drain.
func (drainsGoal) left(s *search) []Left { return s.undrained }
