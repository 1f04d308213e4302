package spreadpack

import (
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"github.com/spreadpack/spreadpack/internal/scheduler/booking"
)

// supports is the booked pods on which a pod's required affinity or spread constraints depend. They must be bound
// before that pod is.
type supports []*booking.Booking

// Clone returns s, which is never changed.
func (s supports) Clone() fwk.StateData { return s }

// supportsOf returns the pods that must be bound before the cycle's pod may be bound to the node, or nil if there
// are none.
//
// The scheduler counts a pod as placed once it has been given a node. A doubtful pod is one that still waits to be
// bound, and so may lose that node. supportsOf takes the doubtful pods that help the pod's required affinity or
// spread constraints out of a copy of the cycle's state, and runs those two filters again. If the node then fails,
// those pods are the supports.
func (pl *plugin) supportsOf(ctx context.Context, state fwk.CycleState, nodeName string) supports {
	c, found := read[*cycle](state, cycleKey)
	if !found {
		return nil
	}
	affinityKeys := topologyKeys(fwk.GetPodAffinityTerms(c.pod.Spec.Affinity))
	spreadKeys := hardSpreadKeys(c.pod)
	if len(affinityKeys)+len(spreadKeys) == 0 {
		return nil
	}
	doubtful := pl.ledger.Doubtful()
	snapshot := pl.handle.SnapshotSharedLister().NodeInfos()
	ownNode, err := snapshot.Get(nodeName)
	if len(doubtful) == 0 || err != nil {
		return nil
	}
	matches := hardRulesOf(c.pod, pl.namespaceLabels)
	stateWithout := state.Clone()
	ownNode = ownNode.Snapshot()
	var helping supports
	for _, booked := range doubtful {
		node, err := snapshot.Get(booked.Node)
		if err != nil {
			continue
		}
		isShared := func(key string) bool { return node.Node().Labels[key] == ownNode.Node().Labels[key] }
		// A pod in the same domain meets an affinity, and one in another domain lowers the skew.
		meetsAffinity := matches.near(booked.Pod) && slices.ContainsFunc(affinityKeys, isShared)
		lowersSkew := matches.apart(booked.Pod) && slices.ContainsFunc(spreadKeys, func(key string) bool { return !isShared(key) })
		if !meetsAffinity && !lowersSkew {
			continue
		}
		at := slices.IndexFunc(node.GetPods(), func(pod fwk.PodInfo) bool { return pod.GetPod().UID == booked.Pod.UID })
		if at < 0 {
			continue
		}
		// These fail only for a pod that is not on its node, or a state that the filters would have found missing.
		_ = pl.handle.RunPreFilterExtensionRemovePod(ctx, stateWithout, c.pod, node.GetPods()[at], node)
		if booked.Node == nodeName {
			_ = ownNode.RemovePod(klog.FromContext(ctx), booked.Pod)
		}
		helping = append(helping, booked)
	}
	if len(helping) == 0 || pl.keepsHardRules(ctx, stateWithout, c.pod, ownNode) {
		return nil
	}
	return helping
}

// keepsHardRules reports whether the pod passes InterPodAffinity and PodTopologySpread on the node. The other
// filters are not run again, since some of their plugins have reserved something for the pod by now.
func (pl *plugin) keepsHardRules(ctx context.Context, state fwk.CycleState, pod *v1.Pod, node fwk.NodeInfo) bool {
	profile := pl.profile()
	for _, name := range []string{names.InterPodAffinity, names.PodTopologySpread} {
		filter, found := profile.plugins[name].(fwk.FilterPlugin)
		runs := found && profile.filters.Has(name) && !state.GetSkipFilterPlugins().Has(name)
		if runs && !filter.Filter(ctx, state, pod, node).IsSuccess() {
			return false
		}
	}
	return true
}

// hardRules tells whether another pod is selected by a pod's required affinity (near), or by its DoNotSchedule
// spread constraints (apart).
type hardRules struct{ near, apart func(*v1.Pod) bool }

// hardRulesOf returns the pod's hardRules. It ignores parse errors, since the filters would have rejected such a
// pod.
func hardRulesOf(pod *v1.Pod, namespaceLabels func(name string) labels.Set) hardRules {
	terms, _ := fwk.GetAffinityTerms(pod, fwk.GetPodAffinityTerms(pod.Spec.Affinity))
	var selectors []labels.Selector
	for _, constraint := range pod.Spec.TopologySpreadConstraints {
		if selector, err := metav1.LabelSelectorAsSelector(constraint.LabelSelector); err == nil && constraint.WhenUnsatisfiable == v1.DoNotSchedule {
			selectors = append(selectors, selector)
		}
	}
	return hardRules{
		near: func(other *v1.Pod) bool {
			return slices.ContainsFunc(terms, func(term fwk.AffinityTerm) bool { return term.Matches(other, namespaceLabels(other.Namespace)) })
		},
		apart: func(other *v1.Pod) bool {
			return other.Namespace == pod.Namespace && slices.ContainsFunc(selectors, func(s labels.Selector) bool { return s.Matches(labels.Set(other.Labels)) })
		},
	}
}

// await blocks until all the supports are bound. It returns an error if a support loses its node, or if the wait
// times out or is cancelled.
func (s supports) await(ctx context.Context) error {
	if len(s) == 0 {
		return nil
	}
	return wait.PollUntilContextTimeout(ctx, lookInterval, permitTimeout, true, func(context.Context) (bool, error) { return s.areBound() })
}

// areBound reports whether all the supports are bound. It returns an error if a support has lost its node.
func (s supports) areBound() (bool, error) {
	all := true
	for _, b := range s {
		switch b.Phase() {
		case booking.Lost:
			return false, fmt.Errorf("the pod's required rules rested on %s, which has lost its room on %s", klog.KObj(b.Pod), b.Node)
		case booking.Open:
			all = false
		case booking.Bound:
		}
	}
	return all, nil
}
