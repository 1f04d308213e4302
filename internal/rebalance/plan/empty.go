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

// An emptier takes pods off closed nodes in a world. It needs no search, since it does not
// choose which pods move: each goes where its own scheduler would send it.
type emptier struct {
	judge      *candidate.Judge
	options    *Options
	candidates map[ownerAndMethod]*candidate.Candidate
	maxMoves   int

	decisions []Decision
	moves     []Move
	rooms     []Room
	risks     []candidate.Risk
	// isCutShort is whether the limit on moves has left a pod without a decision.
	isCutShort bool
}

type ownerAndMethod struct {
	owner  workload.ID
	method candidate.Method
}

// A podToMove is a pod on a drained node for which no decision has been made yet.
type podToMove struct {
	*v1.Pod
	// choices counts the nodes that its successor may use.
	choices int
	// size is the share of its node that it requests.
	size float64
	// noRoom is why its last try has failed.
	noRoom candidate.Hold
}

func newEmptier(w *world.World, o *Options) *emptier {
	return &emptier{judge: candidate.NewJudge(w, o.Limits), options: o, candidates: map[ownerAndMethod]*candidate.Candidate{}, maxMoves: Unlimited, decisions: []Decision{}}
}

// candidate returns the pod's owner as judged for one method. Each owner is judged once for each method.
func (e *emptier) candidate(ctx context.Context, pod *v1.Pod, method candidate.Method) *candidate.Candidate {
	key := ownerAndMethod{workload.Of(pod), method}
	if e.candidates[key] == nil {
		e.candidates[key] = e.judge.CandidateBy(ctx, key.owner, method)
	}
	return e.candidates[key]
}

// gentlest returns the pod's candidate for the first method to try.
func (e *emptier) gentlest(ctx context.Context, pod *v1.Pod) *candidate.Candidate {
	if e.judge.NeedsNoSuccessor(pod) {
		return e.candidate(ctx, pod, candidate.Evict)
	}
	return e.candidate(ctx, pod, candidate.NewPodFirst)
}

// empty makes a decision for each pod, and plays the moves in the world. It leaves alone the room that other restarts have
// claimed.
func (e *emptier) empty(ctx context.Context, pods []*v1.Pod) error {
	w := e.judge.World
	// A restart under way has claimed room on a node for the successor of the pod room.Of. If that pod is among pods, and
	// not yet terminating, its move is planned again here and may use the room. All other claimed room is filled with
	// stand-in pods until the plan is made.
	isPlannedAgain := func(room Room) bool { return room.Of.DeletionTimestamp == nil && slices.Contains(pods, room.Of) }
	standIns, err := fillRooms(ctx, w, slices.DeleteFunc(claimedRooms(w, e.options.Now), isPlannedAgain))
	if err != nil {
		return err
	}
	toMove, err := e.queue(ctx, pods)
	if err != nil {
		return err
	}
	// A pod's required affinity may ask for a pod that moves later. So the pods without room are tried again, until a pass
	// decides nothing more.
	for len(toMove) > 0 {
		decidedBefore := len(e.decisions)
		toMove, err = e.pass(ctx, toMove)
		if err != nil {
			return err
		}
		if len(e.decisions) == decidedBefore {
			break
		}
	}
	// The rest cannot move. If even a new node would not take a pod, the user must not be told to add room.
	for _, p := range toMove {
		// The question is asked for a restart, which needs the least: the old pod is gone by then.
		fits, err := e.candidate(ctx, p.Pod, candidate.Restart).WouldFitNewNode(ctx, p.Pod)
		if err != nil {
			return err
		}
		if !fits {
			p.noRoom = candidate.Hold{Reason: candidate.NoOtherNode}
		}
		e.decisions = append(e.decisions, e.decisionToHold(p.Pod, p.noRoom))
	}
	return w.Evict(ctx, standIns...)
}

// pass tries to make a decision for each pod in turn, and returns the pods that have found no room. At the limit on moves
// it stops, and returns no pods.
func (e *emptier) pass(ctx context.Context, toMove []podToMove) (left []podToMove, _ error) {
	for _, p := range toMove {
		if len(e.moves) >= e.maxMoves {
			e.isCutShort = true
			return nil, nil
		}
		e.options.reportProgress("Planning: %d moves so far", len(e.moves))
		decision, err := e.decide(ctx, p)
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}
		if decision.Hold.Reason == candidate.NoRoom {
			p.noRoom = decision.Hold
			left = append(left, p)
		} else {
			e.decisions = append(e.decisions, decision)
		}
	}
	return left, nil
}

// queue returns the pods that need a move, the hardest to place first: those that can use the fewest nodes, and among
// equals the largest. A pod that will end by itself gets its decision at once, and is not returned.
func (e *emptier) queue(ctx context.Context, pods []*v1.Pod) (toMove []podToMove, _ error) {
	// Ties go by name, so that one snapshot always gives one plan.
	byName := slices.SortedFunc(slices.Values(pods), func(a, b *v1.Pod) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	for _, pod := range byName {
		if hold := e.judge.EndsByItself(pod); hold.Holds() {
			e.decisions = append(e.decisions, e.decisionToHold(pod, hold))
			continue
		}
		choices, err := e.gentlest(ctx, pod).Choices(ctx, pod)
		if err != nil {
			return nil, err
		}
		node := world.Get[*v1.Node](e.judge.World, "", pod.Spec.NodeName)
		size := placement.RequestOf(pod).ShareOf(placement.AllocatableOf(node))
		toMove = append(toMove, podToMove{Pod: pod, choices: choices, size: size})
	}
	slices.SortStableFunc(toMove, func(a, b podToMove) int {
		return cmp.Or(cmp.Compare(a.choices, b.choices), cmp.Compare(b.size, a.size))
	})
	return toMove, nil
}
