package dryrun

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	configv1 "k8s.io/kube-scheduler/config/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	"k8s.io/utils/ptr"
)

// Evaluation is what a profile makes of every node for one pod.
type Evaluation struct {
	// Fits is the feasible nodes, best first.
	Fits    []fwk.NodeInfo
	Refused []Refusal
}

// Refusal is a node, and the first filter's reason against it.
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
		return cmp.Or(cmp.Compare(totals[b.Node().Name], totals[a.Node().Name]), cmp.Compare(a.Node().Name, b.Node().Name))
	})
	return e, status.AsError()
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
	return bound, c.scheduler.Cache.AddPod(klog.FromContext(ctx), bound)
}

// reachProfile has only the filters that do not depend on other pods. Its name
// is none that a pod could have.
var reachProfile = configv1.KubeSchedulerProfile{
	SchedulerName: ptr.To("(reach)"),
	Plugins: &configv1.Plugins{Filter: configv1.PluginSet{
		Enabled:  []configv1.Plugin{{Name: names.NodeUnschedulable}, {Name: names.TaintToleration}, {Name: names.NodeAffinity}},
		Disabled: []configv1.Plugin{{Name: "*"}},
	}},
}

// Reach returns the nodes that a pod could use if they had room, and a key that
// is the same for all pods with those constraints.
func (c *Cluster) Reach(ctx context.Context, pod *v1.Pod) (nodes []*v1.Node, key string, err error) {
	plain := &v1.Pod{Spec: v1.PodSpec{NodeSelector: pod.Spec.NodeSelector, Tolerations: pod.Spec.Tolerations}}
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.NodeAffinity != nil {
		plain.Spec.Affinity = &v1.Affinity{NodeAffinity: affinity.NodeAffinity}
	}
	constraints, err := json.Marshal(plain.Spec)
	key = string(constraints)
	if nodes, known := c.reaches[key]; known || err != nil {
		return nodes, key, err
	}
	infos, err := c.Nodes(ctx)
	state := framework.NewCycleState()
	for _, info := range infos {
		if c.scheduler.Profiles[*reachProfile.SchedulerName].RunFilterPlugins(ctx, state, plain, info).IsSuccess() {
			nodes = append(nodes, info.Node())
		}
	}
	c.reaches[key] = nodes
	return nodes, key, err
}
