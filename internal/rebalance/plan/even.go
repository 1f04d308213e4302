package plan

import (
	"context"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/rebalance/candidate"
)

// evenOut plans further moves for the workloads that the drain's moves have left outside their DoNotSchedule spread
// constraints. Such a move takes a pod out of a domain that has too many, and the constraint itself sends the new pod to a
// better one. A workload gets at most one such move for each move that the drain has made or planned for it.
func (e *emptier) evenOut(ctx context.Context) (decisions []Decision, _ error) {
	// By owner, planned counts this plan's moves, and allowed adds those that the drain has made before.
	planned := map[workload.ID]int{}
	allowed := map[workload.ID]int{}
	maps.Copy(allowed, e.options.MayEven)
	for _, decision := range With(ByNewPodFirst, e.decisions) {
		planned[decision.Owner]++
		allowed[decision.Owner]++
	}
	for _, owner := range slices.SortedFunc(maps.Keys(allowed), workload.ID.Compare) {
		for turn := range allowed[owner] {
			// If this plan has an earlier move of the owner, the right target depends on where that one really ends. So
			// this move is only a forecast: it is shown, and left for a later plan to make.
			isForecast := turn > 0 || planned[owner] > 0
			decision, err := e.evenOutOnce(ctx, owner, isForecast)
			if err != nil {
				return nil, err
			}
			// The workload is within its constraints, or no move would help.
			if decision.To == "" {
				break
			}
			decisions = append(decisions, decision)
		}
	}
	return decisions, nil
}

// evenOutOnce simulates the move of one of the owner's pods that breaks its spread constraint, and returns the decision.
// That is the zero Decision if no movable pod breaks it, or if the first that does has no target. A forecast is only shown
// to the user, and is not added to the plan's moves: a later plan makes it, once it sees where earlier pods have gone.
func (e *emptier) evenOutOnce(ctx context.Context, owner workload.ID, isForecast bool) (Decision, error) {
	pods := e.judge.PodsOf(owner)
	if len(pods) == 0 || len(pods[0].Spec.TopologySpreadConstraints) == 0 {
		return Decision{}, nil
	}
	c := e.judge.CandidateBy(ctx, owner, candidate.NewPodFirst)
	// The youngest pod has the least to lose by a move.
	youngestFirst := slices.SortedStableFunc(slices.Values(c.Pods), func(a, b *v1.Pod) int {
		return b.CreationTimestamp.Compare(a.CreationTimestamp.Time)
	})
	for _, pod := range youngestFirst {
		node := world.Get[*v1.Node](e.judge.World, "", pod.Spec.NodeName)
		if node == nil || candidate.IsClosed(node) || c.HoldOn(pod).Holds() {
			continue
		}
		isSkewed, err := c.IsSkewed(ctx, pod)
		if err != nil {
			return Decision{}, err
		}
		if !isSkewed {
			continue
		}
		target, hold, err := c.FindTarget(ctx, pod, "")
		if hold.Holds() || err != nil {
			return Decision{}, err
		}
		if !isForecast {
			e.moves = append(e.moves, e.moveOf(podToMove{Pod: pod}, c, target, Gain{Traits: drainsGoal{}.Traits(), Workload: owner}))
		}
		decision := Decision{Owner: owner, From: node.Name, Way: ByNewPodFirst, To: target.Node, takes: usualStart + c.ProofTime()}
		// A pod that an earlier move of this plan would start has no real name yet.
		if !world.IsSimulated(pod) {
			decision.Pod = pod.Name
		}
		return decision, c.Settle(ctx, pod, target)
	}
	return Decision{}, nil
}
