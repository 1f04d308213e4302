package execute

import (
	"context"
	"fmt"
	"strings"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/move"
	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/rebalance/candidate"
	"github.com/spreadpack/spreadpack/internal/rebalance/plan"
)

// guard returns the settings and the checks with which the package move advances an open move.
func (r *round) guard(ctx context.Context, o *openMove, objection func(old, replacement *v1.Pod, mustLeave bool) (string, error)) move.Guard {
	guard := move.Guard{
		Memory: &o.memory, MinReady: o.minReady, Objection: objection,
		SlotsOf: func(pods []*v1.Pod) map[*v1.Pod]placement.Slot { return r.slotsOf(ctx, pods) },
	}
	if o.isExtra {
		guard.CallOff = "another process began a move at the same moment"
	}
	return guard
}

// objectionToRestart repeats the check that let a restart begin, and returns why it must not go on, or "". Each
// process claims its pod before this check. So of two processes that race, at least one sees the other's claim.
func (r *round) objectionToRestart(ctx context.Context, o *openMove) (string, error) {
	checked, obstacle, err := r.check(ctx, o.planned)
	if checked != nil && checked.To != o.planned.To {
		return "its room on " + o.planned.To + " has been taken", nil
	}
	return wordObjection(obstacle.Obstacle), err
}

// objection is the last check before a move's old pod is evicted. It reads the cluster around the move again, and returns
// why that pod must stay after all, or "". mustLeave is whether the pod's mark says that its node is being drained.
func (r *round) objection(ctx context.Context, old, replacement *v1.Pod, mustLeave bool) (string, error) {
	// If the old pod's node is gone, the replacement is all the more needed.
	if err := r.refreshNode(ctx, old.Spec.NodeName); err != nil && !apierrors.IsNotFound(err) {
		return "", err
	}
	// refreshObjects reads all but the pods. Each scope selects pods that are still to be read, by node or by labels.
	scopes, err := r.refreshObjects(ctx, workload.Of(replacement), replacement.Spec.NodeName)
	if apierrors.IsNotFound(err) {
		// The owner, its namespace or the replacement's node is gone. That is an objection, and not a failure to read.
		return err.Error(), nil
	}
	if err != nil {
		return "", err
	}
	for _, s := range append(scopes, scope{node: old.Spec.NodeName}) {
		if _, _, err := r.refreshPods(ctx, s); err != nil {
			return "", err
		}
	}
	// The rules are those of the mark, since a drain and the controller may each take up the other's move.
	limits := r.limits()
	limits.Rules = candidate.RulesOf(mustLeave)
	// Whoever began the move was already allowed to delete the pod's emptyDir data.
	limits.DeletesEmptyDirs = true
	obstacle, err := plan.Recheck(ctx, r.World, old.DeepCopy(), replacement, limits)
	return wordObjection(obstacle), err
}

func wordObjection(obstacle plan.Obstacle) string {
	if obstacle.Holds() {
		return strings.TrimSuffix(fmt.Sprintf("the pod must now stay: %s: %s", obstacle.Reason, obstacle.Detail), ": ")
	}
	return obstacle.Why
}

// slotsOf returns the slots, and so the deletion costs, that a ReplicaSet's pods should have. It asks the
// scheduler's own code, so that both agree. It returns nil, and so changes no cost, if that cannot answer.
func (r *round) slotsOf(ctx context.Context, pods []*v1.Pod) map[*v1.Pod]placement.Slot {
	// Nodes brings the scheduler's view of the world up to date.
	if _, err := r.World.Nodes(ctx); err != nil || len(pods) == 0 {
		return nil
	}
	newest := workload.Newest(pods)
	view := r.World.View(ctx, r.World.SpreadProfile(placement.SchedulerOf(newest)).Name, placement.NodeRulesOf(newest))
	if view == nil {
		return nil
	}
	return view.Renumber(pods)
}
