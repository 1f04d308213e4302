package world

import (
	"cmp"
	"context"
	"errors"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	clienttesting "k8s.io/client-go/testing"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/utils/ptr"

	"github.com/spreadpack/spreadpack/internal/placement"
)

// Schedule takes one of the world's pods that has no node through the profile's
// plugins, up to and including Bind. It returns the pod as it then runs, or nil if
// it fits nowhere. Nothing is preempted, and the pod waits for no room.
func (w *World) Schedule(ctx context.Context, profileName string, pod *v1.Pod) (*v1.Pod, error) {
	return w.ScheduleUnless(ctx, profileName, pod, func(*placement.View, placement.NodeID) bool { return false })
}

// ScheduleUnless schedules a pod that has no node, and binds it and its claims in the world. It returns the pod as
// it then runs, or nil if it fits nowhere.
//
// Under a profile with SpreadPack, it first calls shouldWait with the chosen node. If that returns true, the pod
// stays unbound and the result is nil. This lets the caller simulate a wait for a better node, which the plugin
// cannot do here: it looks for rollouts in an informer that has no running pods.
func (w *World) ScheduleUnless(ctx context.Context, profileName string, pod *v1.Pod, shouldWait func(*placement.View, placement.NodeID) bool) (*v1.Pod, error) {
	profile, _ := w.Profile(profileName)
	f := w.scheduler.Profiles[profile.Name]
	state := framework.NewCycleState()
	// The plugins see a copy of the pod, without the volumes and devices of which the snapshot knows too little.
	judged := w.judgeable(pod)
	result, err := w.scheduler.DecideBy(ctx, &inOrder{Framework: f, isTrial: w.IsForTrials}, state, judged)
	var fitsNowhere *framework.FitError
	if errors.As(err, &fitsNowhere) || errors.Is(err, scheduler.ErrNoNodesAvailable) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	node := result.SuggestedHost
	if view := viewIn(state); view != nil {
		if id, _ := view.Lookup(node); shouldWait(view, id) {
			return nil, nil
		}
	}
	if err := f.RunReservePluginsReserve(ctx, state, judged, node).AsError(); err != nil {
		return nil, err
	}
	if err := f.RunBindPlugins(ctx, state, judged, node).AsError(); err != nil {
		return nil, err
	}
	// The fake client would otherwise keep every request in memory.
	w.client.ClearActions()

	// The store is about to record the pod and its volumes, so the plugins can let go of what they have reserved.
	// It does not record devices, so those stay reserved until a rollback.
	unreserve := func(ctx context.Context) error {
		f.RunReservePluginsUnreserve(ctx, state, judged, node)
		return nil
	}
	if len(judged.Spec.ResourceClaims) > 0 {
		w.onRollback(unreserve)
	} else {
		_ = unreserve(ctx)
	}
	if err := w.bindClaims(ctx, judged, Get[*v1.Node](w, "", node)); err != nil {
		return nil, err
	}
	bound := Running(pod, node)
	bound.Spec.SchedulerName = profileName
	// w.binding is the Binding that the bind plugin has just sent. The API server would copy its annotations too.
	bound.Annotations = labels.Merge(bound.Annotations, w.binding.Annotations)
	return bound, w.replace(ctx, w.Stored(pod), bound)
}

// takeBinding is a reactor of the fake client. It catches the scheduler's Binding, so that its annotations can be
// copied to the pod.
func (w *World) takeBinding(action clienttesting.Action) (handled bool, _ runtime.Object, _ error) {
	w.binding, handled = action.(clienttesting.CreateAction).GetObject().(*v1.Binding)
	return handled, nil, nil
}

// inOrder makes a cycle repeatable. The nodes that PreFilter names come in the order
// of a map, and of equal nodes the first wins.
type inOrder struct {
	framework.Framework
	// named is whether PreFilter has named the nodes, and isTrial is World.IsForTrials.
	named, isTrial bool
}

// PercentageOfNodesToScore returns the profile's own percentage. In a trial, a profile that sets none gets 1, so
// that the scheduler looks at as few nodes as it ever does.
func (f *inOrder) PercentageOfNodesToScore() *int32 {
	if own := f.Framework.PercentageOfNodesToScore(); !f.isTrial || ptr.Deref(own, 0) != 0 {
		return own
	}
	return new(int32(1))
}

// RunPreFilterPlugins runs the plugins, and notes whether they have limited the cycle to named nodes.
func (f *inOrder) RunPreFilterPlugins(ctx context.Context, state fwk.CycleState, pod *v1.Pod) (*fwk.PreFilterResult, *fwk.Status, sets.Set[string]) {
	result, status, by := f.Framework.RunPreFilterPlugins(ctx, state, pod)
	f.named = !result.AllNodes()
	return result, status, by
}

// RunScorePlugins sorts the nodes by name where their order could vary between runs, and then scores them.
func (f *inOrder) RunScorePlugins(ctx context.Context, state fwk.CycleState, pod *v1.Pod, nodes []fwk.NodeInfo) ([]fwk.NodePluginScores, *fwk.Status) {
	if f.named || f.isTrial {
		slices.SortFunc(nodes, func(a, b fwk.NodeInfo) int { return cmp.Compare(a.Node().Name, b.Node().Name) })
	}
	return f.Framework.RunScorePlugins(ctx, state, pod, nodes)
}
