package plan

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
)

// A target may fail in the world for a reason that the model does not know. These bound
// how often another is tried: for one gain, and for one set.
const (
	maxTries    = 8
	maxRuledOut = 32
)

// A search makes steps on the model, and has the player follow in the world.
type search struct {
	*model
	player *player

	steps    []step
	gains    []Gain
	cutShort bool
	// goal is being pursued, and gain is what the steps that are being proposed are for.
	goal Traits
	gain Gain
	// swapChecksLeft is what the plan may still spend on swaps.
	swapChecksLeft int
	// drained is the moves off closed nodes. The model knows nothing of them, so a plan
	// that has any has no others. undrained is the pods that cannot leave such nodes.
	drained   []Move
	undrained []Left
}

// run pursues the goals, highest priority first, until none of them finds another step. It stops early if there are moves
// for a drain, since a plan that has those has no others.
func (s *search) run(ctx context.Context) error {
	for _, goal := range s.Goals {
		before := len(s.steps)
		s.goal = goal.Traits()
		if err := goal.pursue(ctx, s); err != nil || len(s.drained) > 0 {
			return err
		}
		// The new steps may have made room for a higher goal, so the search starts again from the top.
		if len(s.steps) > before {
			return s.run(ctx)
		}
	}
	return nil
}

// attempt tries to achieve one gain, and reports whether it has. propose takes steps on the model, and returns true if
// they achieve the gain. The steps are kept if the scheduler then puts each pod on its target in the world. Otherwise all
// of them are taken back.
func (s *search) attempt(ctx context.Context, gain Gain, propose func() bool) (kept bool, _ error) {
	// A gain has the traits, such as urgency, of the goal that is being pursued.
	gain.Traits = s.goal
	if s.Wants != nil && !s.Wants(gain) {
		return false, nil
	}
	s.reportProgress("Planning: %d moves so far", len(s.steps))
	s.gain = gain
	start := len(s.steps)
	for range maxTries {
		if err := ctx.Err(); err != nil {
			return false, err
		}
		isAchieved := propose()
		if !isAchieved || len(s.steps) > s.MaxMoves {
			// If the gain was achieved, only the limit on moves has stopped it.
			s.cutShort = s.cutShort || isAchieved
			s.takeBack(start)
			return false, nil
		}
		// Only an urgent gain is worth a step onto a node that SpreadPack avoids.
		mayBeReluctant := gain.IsUrgent
		moves, err := s.player.playAll(ctx, s.steps[start:], mayBeReluctant)
		if err != nil {
			return false, err
		}
		// playAll returns a move for each step up to the first that fails.
		if start+len(moves) == len(s.steps) {
			s.gains = append(s.gains, gain)
			return true, nil
		}
		// The scheduler knows a rule that the model lacks. The next proposal must do without the target that has failed.
		failed := s.steps[start+len(moves)]
		failed.set.ruledOut.Insert(failed.to)
		s.takeBack(start)
	}
	return false, nil
}

// take moves one of a set's pods on the model, and records the step for the gain that is being attempted.
func (s *search) take(set *set, from, to *node) {
	next := step{set, from, to, s.gain}
	s.do(next)
	s.steps = append(s.steps, next)
}

// takeBack undoes the latest steps on the model, until only length of them are left.
func (s *search) takeBack(length int) {
	for _, taken := range slices.Backward(s.steps[length:]) {
		s.undo(taken)
	}
	s.steps = s.steps[:length]
}

// commit plays the search's steps in the world for good, and returns them as moves. It first merges steps, so that a to b
// and b to c become a to c, as far as the scheduler accepts the result. The world must be as it was before the search.
// A drain is the exception: its moves have been played already, and are only returned.
func (s *search) commit(ctx context.Context) ([]Move, error) {
	if len(s.drained) > 0 {
		return s.drained, nil
	}
	// Whether a step may go to a node that SpreadPack avoids was judged during the search.
	const mayBeReluctant = true
	found := slices.Clone(s.steps)
	// merge needs the model as it was before the first step.
	s.takeBack(0)
	// unmerged is the sets whose steps must stay as they were found.
	unmerged := sets.New[*set]()
	for range maxTries {
		steps := merge(found, unmerged)
		s.reportProgress("Playing %d moves", len(steps))
		moves, err := s.player.playAll(ctx, steps, mayBeReluctant)
		if err != nil || len(moves) == len(steps) {
			return moves, err
		}
		// playAll has stopped at a step that failed, and rolled back. The next try leaves that set's steps unmerged.
		failed := steps[len(moves)].set
		if unmerged.Has(failed) {
			// The merged steps of some other set block this one, and we cannot tell which set.
			break
		}
		unmerged.Insert(failed)
	}
	// The scheduler has accepted the unmerged steps during the search, so it must do so again.
	moves, err := s.player.playAll(ctx, found, mayBeReluctant)
	if err == nil && len(moves) < len(found) {
		return nil, errors.New("the scheduler gave two answers to one question; this is a fault in SpreadPack")
	}
	return moves, err
}

// bit returns 1 for true and 0 for false. In a comparison, bit(a)-bit(b) sorts false before true.
func bit(b bool) int {
	if b {
		return 1
	}
	return 0
}
