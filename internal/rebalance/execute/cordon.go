package execute

import (
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spreadpack/spreadpack/internal/access"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/move"
	"github.com/spreadpack/spreadpack/internal/rebalance/plan"
)

// CordonRight is what Cordon needs.
var CordonRight = access.Right{Resource: "nodes", Verbs: []string{"patch"}}

// TryCordon cordons nodes as a dry run, so that a policy which protects one leaves the others open too.
func (e *Executor) TryCordon(ctx context.Context, d *plan.Drainage) error {
	for _, node := range d.Nodes {
		if err := insist(ctx, func() error { return e.Client.Cordon(ctx, node, d.Debts[node], metav1.DryRunAll) }); err != nil {
			return fmt.Errorf("%s cannot be cordoned, so nothing was changed: %w", node, err)
		}
	}
	return nil
}

// Cordon closes a drain's nodes to new pods, and returns those that it has closed.
func (e *Executor) Cordon(ctx context.Context, d *plan.Drainage) (closed []string, _ error) {
	if err := e.TryCordon(ctx, d); err != nil {
		return nil, err
	}
	for _, node := range d.Nodes {
		// The patch may get through even if its answer does not.
		closed = append(closed, node)
		if err := insist(ctx, func() error { return e.Client.Cordon(ctx, node, d.Debts[node]) }); err != nil {
			return closed, fmt.Errorf("cordoning %s: %w", node, err)
		}
	}
	return closed, nil
}

// RecordDebts writes each node's debts into its annotation, unless the world shows that they are there already.
func (e *Executor) RecordDebts(ctx context.Context, w *world.World, debts map[string][]move.Debt) error {
	for node, owed := range debts {
		if recorded, _ := move.DebtsOf(world.Get[*v1.Node](w, "", node)); slices.Equal(recorded, owed) {
			continue
		}
		// An autoscaler may remove a node as soon as it is empty.
		if err := insist(ctx, func() error { return e.SetDebts(ctx, node, owed) }); err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("noting on %s what its drain owes: %w", node, err)
		}
	}
	return nil
}

// insist repeats a request through an outage of the API server, but not after a denial.
func insist(ctx context.Context, request func() error) error {
	return access.Retrier{Patience: access.Patience, IsFinal: isHopeless}.Do(ctx, request)
}

func isHopeless(err error) bool { return access.IsDenied(err) || apierrors.IsNotFound(err) }
