package controller

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/spreadpack/spreadpack/internal/rebalance/plan"
)

// day is how long a move counts against its ReplicaSet, and how long that then rests.
const day = 24 * time.Hour

// restraint is what keeps the controller from moving too soon or too often. A restart
// forgets it, and so begins with a full wait for every gain.
type restraint struct {
	// firstSeen is when each gain first appeared. A gain is forgotten once a plan lacks it.
	firstSeen map[plan.Gain]time.Time
	// moves has the start times of each ReplicaSet's moves, oldest first.
	moves map[types.UID][]time.Time
}

// see records when each gain of a plan first appeared, and reports whether the gains differ from those of the last plan.
func (r *restraint) see(gains []plan.Gain, now time.Time) (changed bool) {
	seen := map[plan.Gain]time.Time{}
	for _, gain := range gains {
		seen[gain] = cmp.Or(r.firstSeen[gain], now)
	}
	changed = !maps.Equal(seen, r.firstSeen)
	r.firstSeen = seen
	return changed
}

func (r *restraint) hasSeenFor(gain plan.Gain, settle time.Duration, now time.Time) bool {
	first, seen := r.firstSeen[gain]
	return seen && now.Sub(first) >= settle
}

// noteMove records that a move of a ReplicaSet has begun, and forgets the moves that are over a day old.
func (r *restraint) noteMove(set types.UID, now time.Time) {
	if r.moves == nil {
		r.moves = map[types.UID][]time.Time{}
	}
	isOld := func(at time.Time) bool { return now.Sub(at) >= day }
	maps.DeleteFunc(r.moves, func(_ types.UID, moves []time.Time) bool { return isOld(moves[len(moves)-1]) })
	r.moves[set] = append(slices.DeleteFunc(r.moves[set], isOld), now)
}

func (r *restraint) movesSince(start time.Time) (count int) {
	for _, moves := range r.moves {
		for _, at := range moves {
			if at.After(start) {
				count++
			}
		}
	}
	return count
}

// isResting is true for a day after a ReplicaSet's moves within a day have reached twice
// its replicas. Something is then likely to be moving its pods back, so packing leaves it alone.
func (r *restraint) isResting(set types.UID, replicas int, now time.Time) bool {
	moves := r.moves[set]
	return len(moves) > 0 && len(moves) >= 2*replicas && now.Sub(moves[len(moves)-1]) < day
}
