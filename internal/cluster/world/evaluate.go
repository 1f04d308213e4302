package world

import (
	"cmp"
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/spreadpack/spreadpack/internal/placement"
)

// Evaluation is what a profile makes of every node for one pod.
type Evaluation struct {
	// Fits is the feasible nodes, best first.
	Fits     []fwk.NodeInfo
	Rejected []Rejection
	// View is what SpreadPack ranked the nodes by, until the profile is next used.
	// It is nil if the profile lacks SpreadPack, or the pod was rejected before its turn.
	View *placement.View
}

// Rejection is a node, and one filter's reason against it.
type Rejection struct {
	Node   fwk.NodeInfo
	Status *fwk.Status
}

// Evaluate filters and scores all nodes for an unbound pod. If several filters reject a node, it prefers a reason
// that does not depend on other pods, such as a taint, to one that does, such as a lack of room.
func (w *World) Evaluate(ctx context.Context, profile string, pod *v1.Pod) (Evaluation, error) {
	f := w.scheduler.Profiles[profile]
	pod = w.judgeable(pod)
	nodes, err := w.Nodes(ctx)
	if err != nil {
		return Evaluation{}, err
	}
	var e Evaluation
	state := framework.NewCycleState()
	// PreFilter may narrow the cycle to some nodes, but all are wanted here. That is safe to ignore, since a plugin
	// that rules nodes out in PreFilter rejects them in Filter too.
	_, preStatus, _ := f.RunPreFilterPlugins(ctx, state, pod)
	e.View = viewIn(state)
	for _, node := range nodes {
		status := preStatus
		if status.IsSuccess() {
			status = f.RunFilterPluginsWithNominatedPods(ctx, state, pod, node)
		}
		if status.IsSuccess() {
			e.Fits = append(e.Fits, node)
		} else {
			e.Rejected = append(e.Rejected, Rejection{node, status})
		}
	}
	if preStatus.IsSuccess() {
		w.preferLasting(ctx, pod, e.Rejected)
	}
	err = e.rank(ctx, f, state, pod)
	return e, err
}

// sampleSize is the fewest feasible nodes that the stock scheduler compares.
const sampleSize = 100

// Sample filters and scores only a part of a large cluster for an unbound pod, as the stock scheduler does. It stops
// at sampleSize feasible nodes, and lists no rejections. first names a node that is always looked at. For the
// others, each call goes on where the last one stopped.
func (w *World) Sample(ctx context.Context, profile string, pod *v1.Pod, first string) (e Evaluation, _ error) {
	f := w.scheduler.Profiles[profile]
	pod = w.judgeable(pod)
	state := framework.NewCycleState()
	nodes, err := w.Nodes(ctx)
	if _, status, _ := f.RunPreFilterPlugins(ctx, state, pod); !status.IsSuccess() || err != nil {
		return e, err
	}
	consider := func(node fwk.NodeInfo) {
		if f.RunFilterPluginsWithNominatedPods(ctx, state, pod, node).IsSuccess() {
			e.Fits = append(e.Fits, node)
		}
	}
	if node, err := w.scheduler.Snapshot.Get(first); err == nil {
		consider(node)
	}
	for i := 0; i < len(nodes) && len(e.Fits) < sampleSize; i++ {
		w.nextSample = (w.nextSample + 1) % len(nodes)
		if nodes[w.nextSample].Node().Name != first {
			consider(nodes[w.nextSample])
		}
	}
	return e, e.rank(ctx, f, state, pod)
}

// rank scores the feasible nodes, and sorts e.Fits in place. Nodes whose kubelet has just refused such a pod come
// last. Otherwise the highest score comes first, and ties go by name.
func (e Evaluation) rank(ctx context.Context, f framework.Framework, state fwk.CycleState, pod *v1.Pod) error {
	if len(e.Fits) < 2 {
		return nil
	}
	if err := f.RunPreScorePlugins(ctx, state, pod, e.Fits).AsError(); err != nil {
		return err
	}
	scores, status := f.RunScorePlugins(ctx, state, pod, e.Fits)
	totals := map[string]int64{}
	for _, score := range scores {
		totals[score.Name] = score.TotalScore
	}
	slices.SortFunc(e.Fits, func(a, b fwk.NodeInfo) int {
		return cmp.Or(e.lateness(a)-e.lateness(b), cmp.Compare(totals[b.Node().Name], totals[a.Node().Name]), cmp.Compare(a.Node().Name, b.Node().Name))
	})
	return status.AsError()
}

// lateness returns 1 for a node whose kubelet has just refused a pod like this one, and otherwise 0. Such a node
// comes last whatever its score.
func (e Evaluation) lateness(node fwk.NodeInfo) int {
	if e.View != nil {
		if id, known := e.View.Lookup(node.Node().Name); known && e.View.WasRefusedBy(id) {
			return 1
		}
	}
	return 0
}

// Fits reports whether any node passes the filters for an unbound pod. It stops at the first.
func (w *World) Fits(ctx context.Context, pod *v1.Pod) (bool, error) {
	profile, _ := w.Profile(pod.Spec.SchedulerName)
	f := w.scheduler.Profiles[profile.Name]
	state := framework.NewCycleState()
	pod = w.judgeable(pod)
	nodes, err := w.Nodes(ctx)
	if _, status, _ := f.RunPreFilterPlugins(ctx, state, pod); !status.IsSuccess() || err != nil {
		return false, err
	}
	return slices.ContainsFunc(nodes, func(node fwk.NodeInfo) bool {
		return f.RunFilterPluginsWithNominatedPods(ctx, state, pod, node).IsSuccess()
	}), nil
}

// FitsWithout returns the nodes that an unbound pod would fit if the others were gone.
func (w *World) FitsWithout(ctx context.Context, profile string, pod *v1.Pod, others []*v1.Pod) (fits []string, err error) {
	err = w.Try(ctx, func() error {
		if err := w.Evict(ctx, others...); err != nil {
			return err
		}
		evaluation, err := w.Evaluate(ctx, profile, pod)
		for _, node := range evaluation.Fits {
			fits = append(fits, node.Node().Name)
		}
		return err
	})
	return fits, err
}
