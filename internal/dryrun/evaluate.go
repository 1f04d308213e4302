package dryrun

import (
	"cmp"
	"context"
	"errors"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/spreadpack/spreadpack/internal/placement"
)

// Evaluation is what a profile makes of every node for one pod.
type Evaluation struct {
	// Fits is the feasible nodes, best first.
	Fits    []fwk.NodeInfo
	Refused []Refusal
	// View is what SpreadPack ranked the nodes by, until the profile is next used.
	// It is nil if the profile lacks SpreadPack, or the pod was refused before its turn.
	View *placement.View
}

// Refusal is a node, and one filter's reason against it.
type Refusal struct {
	Node   fwk.NodeInfo
	Status *fwk.Status
}

// Evaluate filters and scores all nodes for an unbound pod.
func (c *Cluster) Evaluate(ctx context.Context, profile string, pod *v1.Pod) (Evaluation, error) {
	f, pod := c.scheduler.Profiles[profile], c.judgeable(pod)
	nodes, err := c.Nodes(ctx)
	if err != nil {
		return Evaluation{}, err
	}
	var e Evaluation
	state := framework.NewCycleState()
	// Narrowing is passed over. Other plugins that name nodes filter them too.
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
			e.Refused = append(e.Refused, Refusal{node, status})
		}
	}
	if preStatus.IsSuccess() {
		c.preferLasting(ctx, pod, e.Refused)
	}
	if len(e.Fits) < 2 {
		return e, nil
	}
	if err := f.RunPreScorePlugins(ctx, state, pod, e.Fits).AsError(); err != nil {
		return e, err
	}
	scores, status := f.RunScorePlugins(ctx, state, pod, e.Fits)
	totals := map[string]int64{}
	for _, score := range scores {
		totals[score.Name] = score.TotalScore
	}
	slices.SortFunc(e.Fits, func(a, b fwk.NodeInfo) int {
		return cmp.Or(e.lateness(a)-e.lateness(b), cmp.Compare(totals[b.Node().Name], totals[a.Node().Name]), cmp.Compare(a.Node().Name, b.Node().Name))
	})
	return e, status.AsError()
}

// lateness is 1 for a node that comes last whatever its score, and else 0.
func (e Evaluation) lateness(node fwk.NodeInfo) int {
	if e.View != nil {
		if id, known := e.View.Lookup(node.Node().Name); known && e.View.WasRefusedBy(id) {
			return 1
		}
	}
	return 0
}

// Place schedules an unbound pod under its own profile, and returns it bound, or
// nil if it fits nowhere. Nothing is preempted.
func (c *Cluster) Place(ctx context.Context, pod *v1.Pod) (*v1.Pod, error) {
	if pod.Spec.NodeName != "" {
		return pod, c.scheduler.Add(ctx, nil, pod)
	}
	profile, _ := c.Profile(pod.Spec.SchedulerName)
	pod = c.judgeable(pod)
	pod.Spec.SchedulerName = profile.Name
	bound, err := c.scheduler.Place(ctx, framework.NewCycleState(), pod)
	if fit := (*framework.FitError)(nil); errors.As(err, &fit) || errors.Is(err, scheduler.ErrNoNodesAvailable) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	c.provision(bound)
	return bound, c.scheduler.Cache.AddPod(klog.FromContext(ctx), bound)
}
