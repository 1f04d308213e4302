package plan

import (
	"cmp"
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/rebalance/candidate"
)

// A player makes moves in a world as they would go in a cluster.
type player struct {
	*world.World
	// held is the pods that must not be moved.
	held map[types.UID]candidate.Hold
	// started is the pods that moves have started.
	started sets.Set[types.UID]
}

// playAll has the scheduler make the steps in the world, and returns a move for each. If a step fails, all of them are
// rolled back, and the result has only the moves before that step, so that its length tells which has failed. A step onto
// a node that SpreadPack is reluctant to use fails unless mayBeReluctant is set.
func (p *player) playAll(ctx context.Context, steps []step, mayBeReluctant bool) ([]Move, error) {
	moves := []Move{}
	_, err := p.Attempt(ctx, func() (bool, error) {
		for _, s := range steps {
			old := p.pick(s.set, s.from.Name)
			started, whyNot, err := s.set.Play(ctx, old, s.to.Name)
			if err != nil || whyNot != "" {
				return false, err
			}
			if placement.WasReluctant(started) && !mayBeReluctant {
				return false, nil
			}
			p.started.Insert(started.UID)
			move := moveBy(s.set.Candidate, s.from.Name, s.to.Name, s.gain)
			move.Workload = s.set.replicas.ID
			move.IsReluctant = placement.WasReluctant(started)
			// A pod that an earlier move has started has no real name yet.
			if !p.started.Has(old.UID) {
				move.Pod = old.Name
			}
			moves = append(moves, move)
		}
		return true, nil
	})
	return moves, err
}

// pick returns which of a set's pods on a node is to move. It prefers a pod that no move of this plan has started, and
// then the lowest deletion cost. The node must have a movable pod of the set.
func (p *player) pick(s *set, node string) *v1.Pod {
	pods := slices.DeleteFunc(p.PodsOf(s.ID), func(pod *v1.Pod) bool {
		_, isHeld := p.held[pod.UID]
		return pod.Spec.NodeName != node || isHeld || placement.IsReplaced(pod)
	})
	return slices.MinFunc(pods, func(a, b *v1.Pod) int {
		return cmp.Or(
			bit(p.started.Has(a.UID))-bit(p.started.Has(b.UID)),
			cmp.Compare(s.OwnCost(a), s.OwnCost(b)),
			cmp.Compare(a.Name, b.Name),
		)
	})
}
