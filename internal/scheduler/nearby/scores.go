package nearby

import (
	"context"
	"maps"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	selectionop "k8s.io/apimachinery/pkg/selection"
	"k8s.io/client-go/informers"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/helper"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/podtopologyspread"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"
)

// Replace swaps InterPodAffinity and PodTopologySpread for their wrappers, in a registry of the stock plugins. That makes
// both their filtering and their scoring quick. It is for a caller that builds its own profiles, as a simulation does.
// The wrappers share one index of a snapshot, so the registry must serve only one scheduler.
func Replace(registry frameworkruntime.Registry) {
	f := &finder{isForScores: true}
	stockSpread := registry[names.PodTopologySpread]
	registry[names.InterPodAffinity] = func(ctx context.Context, args runtime.Object, handle fwk.Handle) (fwk.Plugin, error) {
		return f.newAffinity(ctx, args, handle)
	}
	registry[names.PodTopologySpread] = func(ctx context.Context, args runtime.Object, handle fwk.Handle) (fwk.Plugin, error) {
		v := &view{SharedLister: handle.SnapshotSharedLister()}
		stock, err := stockSpread(ctx, args, viewingHandle{handle, v})
		if err != nil {
			return nil, err
		}
		return &spread{PodTopologySpread: stock.(*podtopologyspread.PodTopologySpread), finder: f, view: v, informers: handle.SharedInformerFactory()}, nil
	}
}

// PreScore calls the stock PreScore with the view cut to the nodes that can add to a score: those with a pod that
// the incoming pod's preferred terms may select, and those with a pod whose own terms may select the incoming pod.
func (pl *affinity) PreScore(ctx context.Context, state fwk.CycleState, pod *v1.Pod, nodes []fwk.NodeInfo) *fwk.Status {
	// The stock plugin reads the cluster through the view, so a cut must not outlast this call.
	defer pl.view.showAll()
	ownTerms := preferredTerms(pod)
	withAffinity, _ := pl.view.HavePodsWithAffinityList() // A snapshot's lists never fail.
	// For a pod with no preferred terms, the stock plugin reads only the nodes whose pods have affinity.
	// While those are few, that is quicker than updating the index.
	if len(ownTerms) == 0 && len(withAffinity) <= fewNodes {
		return pl.InterPodAffinity.PreScore(ctx, state, pod, nodes)
	}
	all, _ := pl.view.List()
	index := pl.syncedIndex(all)
	selected := index.selectedBy(ownTerms, pod.Namespace)
	// The selection is nil if a term names no label value to look up. Any node may then count, so the view stays whole.
	if selected != nil {
		// Affinity scores both ways: a running pod's terms also draw this pod to its domain, or push it away.
		maps.Copy(selected, index.weighing.selecting(pod))
		pl.view.show(selected.among(all))
	}
	return pl.InterPodAffinity.PreScore(ctx, state, pod, nodes)
}

// spread wraps the stock PodTopologySpread plugin, and shows it only the nodes that can add to its counts.
type spread struct {
	*podtopologyspread.PodTopologySpread
	*finder
	view      *view
	informers informers.SharedInformerFactory
	// selected has the nodes on which the soft constraints may count a pod. PreScore sets it for Score.
	selected selection
}

// PreFilter calls the stock PreFilter with only the nodes that forSpread returns.
func (pl *spread) PreFilter(ctx context.Context, state fwk.CycleState, pod *v1.Pod, nodes []fwk.NodeInfo) (*fwk.PreFilterResult, *fwk.Status) {
	return pl.PodTopologySpread.PreFilter(ctx, state, pod, pl.forSpread(state, pod, nodes))
}

// softTerms returns terms that select at least the pods which the pod's soft spread constraints count.
func (pl *spread) softTerms(pod *v1.Pod) []v1.PodAffinityTerm {
	if len(pod.Spec.TopologySpreadConstraints) > 0 {
		return spreadTerms(pod, v1.ScheduleAnyway)
	}
	// A pod with no constraints gets the default ones, which select by its controller and its Services.
	core := pl.informers.Core().V1()
	apps := pl.informers.Apps().V1()
	byDefault := helper.DefaultSelector(pod, core.Services().Lister(), core.ReplicationControllers().Lister(), apps.ReplicaSets().Lister(), apps.StatefulSets().Lister())
	requirements, _ := byDefault.Requirements()
	selector := &metav1.LabelSelector{}
	// The index can look up only requirements that name values. Leaving out the others only widens the selection.
	for _, r := range requirements {
		if r.Operator() == selectionop.Equals || r.Operator() == selectionop.In {
			selector.MatchExpressions = append(selector.MatchExpressions, metav1.LabelSelectorRequirement{Key: r.Key(), Operator: metav1.LabelSelectorOpIn, Values: r.ValuesUnsorted()})
		}
	}
	return []v1.PodAffinityTerm{{LabelSelector: selector}}
}

// PreScore shows the plugin only the nodes with a pod that the soft constraints may count. The others would add 0 to their domains.
func (pl *spread) PreScore(ctx context.Context, state fwk.CycleState, pod *v1.Pod, nodes []fwk.NodeInfo) *fwk.Status {
	// The stock plugin reads the cluster through the view, so a cut must not outlast this call.
	defer pl.view.showAll()
	all, _ := pl.view.List()
	// Score needs the selection too. It is nil if a selector names no label value to look up, and the view then stays whole.
	pl.selected = pl.syncedIndex(all).selectedBy(pl.softTerms(pod), pod.Namespace)
	if pl.selected != nil && len(nodes) > 0 {
		// The plugin skips scoring if it sees no node, as it would for a workload's first pod.
		// One more node, with its pods hidden, prevents that and changes no count.
		pl.view.show(append(pl.selected.among(all), withoutPods{nodes[0]}))
	}
	return pl.PodTopologySpread.PreScore(ctx, state, pod, nodes)
}

// Score returns the stock plugin's score for a node.
func (pl *spread) Score(ctx context.Context, state fwk.CycleState, pod *v1.Pod, node fwk.NodeInfo) (int64, *fwk.Status) {
	// For a constraint by hostname, the stock plugin passes over the node's pods here. If PreScore has
	// found that none of them can match, hiding them saves that pass.
	if pl.selected != nil && pl.selected[pl.index.byName[node.Node().Name]] == 0 {
		node = withoutPods{node}
	}
	return pl.PodTopologySpread.Score(ctx, state, pod, node)
}
