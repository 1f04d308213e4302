package execute

import (
	"context"
	"errors"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spreadpack/spreadpack/internal/access"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/move"
	"github.com/spreadpack/spreadpack/internal/rebalance/candidate"
	"github.com/spreadpack/spreadpack/internal/rebalance/plan"
)

// A mover takes the steps of one method on a live cluster. It keeps no state: what a move
// needs to go on after a crash must be in the cluster.
type mover interface {
	// rights is what it needs in the pod's namespace.
	rights() []access.Right
	begin(ctx context.Context, r *round, planned plan.Move, checked *plan.Checked) error
	// advance takes a move's next step, and abort ends it early.
	advance(ctx context.Context, r *round, o *openMove) (move.Progress, error)
	abort(ctx context.Context, client move.Client, o *openMove, why string) (move.Progress, error)
}

var movers = map[candidate.Method]mover{candidate.NewPodFirst: surger{}, candidate.Restart: restarter{}, candidate.Evict: evicter{}}

var rightsOfAll = []access.Right{
	{Resource: "nodes", Verbs: []string{"get"}},
	{Resource: "namespaces", Verbs: []string{"get"}},
	{Resource: "pods/eviction", Verbs: []string{"create"}},
	{Resource: "events", Verbs: []string{"create"}},
	{Group: appsv1.GroupName, Resource: "deployments", Verbs: []string{"get"}},
	{Group: appsv1.GroupName, Resource: "replicasets", Verbs: []string{"get"}},
}

// A surger starts the new pod first, and evicts the old pod once the new one has stayed ready.
type surger struct{}

func (surger) rights() []access.Right {
	// Some clusters, OpenShift among them, let only those who may delete a pod change its owner.
	return []access.Right{{Resource: "pods", Verbs: []string{"get", "patch", "delete"}}}
}

func (surger) begin(ctx context.Context, r *round, planned plan.Move, checked *plan.Checked) error {
	if err := r.ClearFor(ctx, world.Get[*v1.Node](r.World, "", checked.To)); err != nil {
		return err
	}
	return r.Begin(ctx, checked.Pod, checked.Deployment(), checked.Siblings(), checked.MoveSpec(checked.To, planned.HasFallback))
}

func (surger) advance(ctx context.Context, r *round, o *openMove) (move.Progress, error) {
	return r.Advance(ctx, o.Pod, r.guard(ctx, o, func(old, replacement *v1.Pod, mustLeave bool) (string, error) {
		return r.objection(ctx, old, replacement, mustLeave)
	}))
}

func (surger) abort(ctx context.Context, client move.Client, o *openMove, why string) (move.Progress, error) {
	return client.Abort(ctx, o.Pod, why)
}

// A restarter evicts the old pod first, and then watches its successor.
type restarter struct{}

func (restarter) rights() []access.Right {
	return []access.Right{{Resource: "pods", Verbs: []string{"get", "patch"}}, {Group: appsv1.GroupName, Resource: "statefulsets", Verbs: []string{"get"}}}
}

func (restarter) begin(ctx context.Context, r *round, _ plan.Move, checked *plan.Checked) error {
	if err := r.ClearFor(ctx, world.Get[*v1.Node](r.World, "", checked.To)); err != nil {
		return err
	}
	return r.Claim(ctx, checked.Pod, checked.To)
}

func (restarter) advance(ctx context.Context, r *round, o *openMove) (move.Progress, error) {
	return r.AdvanceRestart(ctx, o.Pod, r.guard(ctx, o, func(_, _ *v1.Pod, _ bool) (string, error) { return r.objectionToRestart(ctx, o) }))
}

func (restarter) abort(ctx context.Context, client move.Client, o *openMove, why string) (move.Progress, error) {
	return client.AbortRestart(ctx, o.Pod, why)
}

// An evicter is done as soon as it has begun.
type evicter struct{}

func (evicter) rights() []access.Right {
	return []access.Right{{Resource: "pods", Verbs: []string{"delete"}}}
}

func (evicter) begin(ctx context.Context, r *round, _ plan.Move, checked *plan.Checked) error {
	if checked.IsDead(checked.Pod) {
		return r.DeleteDead(ctx, checked.Pod)
	}
	return r.Evict(ctx, checked.Pod)
}

func (evicter) advance(_ context.Context, _ *round, o *openMove) (move.Progress, error) {
	return move.Progress{Result: move.Finished, Evicted: o.old}, nil
}

func (e evicter) abort(ctx context.Context, _ move.Client, o *openMove, _ string) (move.Progress, error) {
	return e.advance(ctx, nil, o)
}

// TryEvictions has the API server judge each eviction that a plan makes before there is a new pod. It changes nothing.
func (e *Executor) TryEvictions(ctx context.Context, moves []plan.Move) (err error) {
	for _, planned := range moves {
		if planned.Method != candidate.NewPodFirst {
			err = errors.Join(err, e.TryEvict(ctx, &v1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: planned.Owner.Namespace, Name: planned.Pod}}))
		}
	}
	return err
}
