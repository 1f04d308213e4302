package world

import (
	"context"

	v1 "k8s.io/api/core/v1"
	configv1 "k8s.io/kube-scheduler/config/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	"k8s.io/utils/ptr"

	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/pkg/plugins/spreadpack"
)

// An Opinion is what a profile makes of one node for a pod. Its scores mean something
// only beside those of the other nodes that were asked about.
type Opinion struct {
	Fits bool
	// Stated is the score for soft taints and preferred node affinity.
	Stated int64
	// ByAffinity and BySpread are the scores for soft rules about other pods.
	ByAffinity, BySpread int64
	// Reluctance is why SpreadPack would avoid the node, if it would.
	Reluctance placement.Reluctance
}

// Opinions filters and scores the named nodes for an unbound pod, whether they fit or not. It returns one Opinion
// for each name, in order. If PreFilter rejects the pod, all of them are empty.
func (w *World) Opinions(ctx context.Context, profile string, pod *v1.Pod, nodeNames ...string) ([]Opinion, error) {
	// Nodes brings the scheduler's snapshot up to date.
	if _, err := w.Nodes(ctx); err != nil {
		return nil, err
	}
	f := w.scheduler.Profiles[profile]
	state := framework.NewCycleState()
	// judged is the pod without the volumes and device claims that the snapshot knows too little about.
	judged := w.judgeable(pod)
	opinions := make([]Opinion, len(nodeNames))
	if _, status, _ := f.RunPreFilterPlugins(ctx, state, judged); !status.IsSuccess() || len(nodeNames) == 0 {
		return opinions, nil
	}
	// view is SpreadPack's picture of the nodes for this pod. It is nil under a profile without SpreadPack.
	view := viewIn(state)
	var nodes []fwk.NodeInfo
	for i, name := range nodeNames {
		node, err := w.scheduler.Snapshot.Get(name)
		if err != nil {
			return nil, err
		}
		nodes = append(nodes, node)
		opinions[i].Fits = f.RunFilterPluginsWithNominatedPods(ctx, state, judged, node).IsSuccess()
		if view != nil {
			id, _ := view.Lookup(name)
			opinions[i].Reluctance = view.Terms(id).Reluctance
		}
	}
	if err := f.RunPreScorePlugins(ctx, state, judged, nodes).AsError(); err != nil {
		return nil, err
	}
	scores, status := f.RunScorePlugins(ctx, state, judged, nodes)
	for i, node := range scores {
		for _, score := range node.Scores {
			switch score.Name {
			case names.TaintToleration, names.NodeAffinity:
				// Both score the wishes about the node itself: soft taints and preferred node affinity.
				opinions[i].Stated += score.Score
			case names.InterPodAffinity:
				opinions[i].ByAffinity = score.Score
			case names.PodTopologySpread:
				opinions[i].BySpread = score.Score
			}
		}
	}
	return opinions, status.AsError()
}

// viewProfile only works out a view. Its name is not a valid schedulerName, so no pod can ask for it.
var viewProfile = configv1.KubeSchedulerProfile{
	SchedulerName: ptr.To("(view)"),
	Plugins:       &configv1.Plugins{PreFilter: only(spreadpack.Name)},
}

// DefaultView returns the pod's view under the default policy, for an Evaluation
// that has none.
func (w *World) DefaultView(ctx context.Context, pod *v1.Pod) *placement.View {
	return w.View(ctx, *viewProfile.SchedulerName, pod)
}

// View returns SpreadPack's view for the pod, of the nodes as Nodes last returned them. The view is valid until
// the profile is next used. It is nil if the profile lacks SpreadPack, or the pod is rejected before SpreadPack's
// turn.
func (w *World) View(ctx context.Context, profile string, pod *v1.Pod) *placement.View {
	state := framework.NewCycleState()
	w.scheduler.Profiles[profile].RunPreFilterPlugins(ctx, state, pod)
	return viewIn(state)
}

// viewIn returns the view that the plugin has left in a cycle's state, or nil.
func viewIn(state fwk.CycleState) *placement.View {
	data, _ := state.Read(spreadpack.Name)
	if cycle, found := data.(interface{ View() *placement.View }); found {
		return cycle.View()
	}
	return nil
}
