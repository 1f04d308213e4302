package nearby

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/features"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/interpodaffinity"
)

// fewNodes is as many nodes as the stock plugin reads in the time that it takes to bring the index up to date.
const fewNodes = 16

// affinity wraps the stock InterPodAffinity plugin, and shows it only the nodes that can add to its counts.
type affinity struct {
	*interpodaffinity.InterPodAffinity
	*finder
	view *view
	// hasFastPath is whether the feature gate InterPodAffinityHostnameFastPath is on. The stock plugin then leaves
	// other pods' terms by hostname to its Filter, and its PreFilter must see the snapshot's lists uncut.
	hasFastPath bool
}

// newAffinity builds the stock InterPodAffinity plugin on a view of the snapshot, and wraps it.
func (f *finder) newAffinity(ctx context.Context, args runtime.Object, handle fwk.Handle) (*affinity, error) {
	v := &view{SharedLister: handle.SnapshotSharedLister()}
	stock, err := plugins.NewInTreeRegistry()[interpodaffinity.Name](ctx, args, viewingHandle{handle, v})
	if err != nil {
		return nil, err
	}
	return &affinity{
		InterPodAffinity: stock.(*interpodaffinity.InterPodAffinity),
		finder:           f,
		view:             v,
		hasFastPath:      utilfeature.DefaultFeatureGate.Enabled(features.InterPodAffinityHostnameFastPath),
	}, nil
}

// PreFilter calls the stock PreFilter with only the nodes that matter: those with a pod that the incoming pod's
// required terms may select, and those with a pod whose required anti-affinity may select the incoming pod.
func (pl *affinity) PreFilter(ctx context.Context, state fwk.CycleState, pod *v1.Pod, nodes []fwk.NodeInfo) (*fwk.PreFilterResult, *fwk.Status) {
	// The stock plugin reads the cluster through the view, so any nodes that are hidden below must be shown again.
	defer pl.view.showAll()
	ownTerms := slices.Concat(fwk.GetPodAffinityTerms(pod.Spec.Affinity), fwk.GetPodAntiAffinityTerms(pod.Spec.Affinity))
	// The index is not worth updating if the pod has no terms, and the stock plugin is quick with those of other pods.
	withAntiAffinity, _ := pl.view.HavePodsWithRequiredAntiAffinityList() // A snapshot's lists never fail.
	othersAreCheap := len(withAntiAffinity) <= fewNodes || pl.hasFastPath
	stockIsQuick := len(ownTerms) == 0 && othersAreCheap
	// The index would be wrong for a pod group, whose pods enter the snapshot without changing a node's generation.
	if stockIsQuick || state.IsPodGroupSchedulingCycle() {
		pl.noteIdle()
		return pl.InterPodAffinity.PreFilter(ctx, state, pod, nodes)
	}
	index := pl.syncedIndex(nodes)
	// The stock plugin finds other pods' anti-affinity through the view. hasFastPath means that its own shortcut for
	// hostname terms is on, and that needs the whole view.
	if !pl.hasFastPath {
		pl.view.show(index.repelling.selecting(pod).among(nodes))
	}
	// It matches this pod's own terms against the nodes that it is passed.
	return pl.InterPodAffinity.PreFilter(ctx, state, pod, index.selectedBy(ownTerms, pod.Namespace).among(nodes))
}

// A viewingHandle is a framework handle that gives a stock plugin a view in place of the scheduler's snapshot.
type viewingHandle struct {
	fwk.Handle
	view *view
}

func (h viewingHandle) SnapshotSharedLister() fwk.SharedLister { return h.view }

// A view is a snapshot whose lists can be cut down to some nodes.
type view struct {
	fwk.SharedLister
	isCut bool
	nodes []fwk.NodeInfo
}

// show makes every list of the view return just these nodes, until showAll is called.
func (v *view) show(nodes []fwk.NodeInfo) {
	v.isCut = true
	v.nodes = nodes
}

// showAll makes the view's lists those of the snapshot again.
func (v *view) showAll() {
	v.isCut = false
	v.nodes = nil
}

// whole returns the snapshot's own lister, which is never cut.
func (v *view) whole() fwk.NodeInfoLister { return v.SharedLister.NodeInfos() }

// cut returns the shown nodes while the view is cut, and otherwise the result of the snapshot's list.
func (v *view) cut(list func() ([]fwk.NodeInfo, error)) ([]fwk.NodeInfo, error) {
	if v.isCut {
		return v.nodes, nil
	}
	return list()
}

// The methods below make a view its own NodeInfoLister. Get finds any node, even while the lists are cut.

func (v *view) NodeInfos() fwk.NodeInfoLister         { return v }
func (v *view) Get(name string) (fwk.NodeInfo, error) { return v.whole().Get(name) }
func (v *view) List() ([]fwk.NodeInfo, error)         { return v.cut(v.whole().List) }

func (v *view) HavePodsWithAffinityList() ([]fwk.NodeInfo, error) {
	return v.cut(v.whole().HavePodsWithAffinityList)
}

func (v *view) HavePodsWithRequiredAntiAffinityList() ([]fwk.NodeInfo, error) {
	return v.cut(v.whole().HavePodsWithRequiredAntiAffinityList)
}

func (v *view) HavePodsWithRequiredNonHostScopedAntiAffinityList() ([]fwk.NodeInfo, error) {
	return v.cut(v.whole().HavePodsWithRequiredNonHostScopedAntiAffinityList)
}
