package spreadpack

import (
	"context"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
)

// slowFilters search all volumes or devices for each node.
var slowFilters = map[string]outcome{names.VolumeBinding: wantsVolumes, names.DynamicResources: wantsDevices}

// patience is after how many slow rejections a full cycle takes over, which tries many nodes at once.
// Nominees mean that the cluster is full, so that the next node is unlikely to fit either.
var patience = map[outcome]int{wantsVolumes: 32, wantsDevices: 32, manyNominees: 8}

// probe asks the profile's own filters about a pod, one node at a time.
type probe struct {
	*profile
	pod   *v1.Pod
	state fwk.CycleState
	// suspect is the filter that rejected the last node, and so is likely to reject the next.
	suspect        fwk.FilterPlugin
	slowRejections map[outcome]int
	// gaveUp, once it is set, is why no answer of the probe may be used.
	gaveUp outcome
}

// newProbe returns a probe, which runs the filters for the pod from within our PreFilter.
//
// A probe must know which filters to skip, and the framework says so only after every PreFilter plugin has
// returned. If all of those are known and ours runs last, idleFilters predicts the answer from the state that the
// others have written. Otherwise they are all run again on a new state, which is slow, since some go through every
// pod. Only that slow path can return nil: it does if a plugin fails, rejects the pod or limits it to certain nodes.
func newProbe(ctx context.Context, profile *profile, state fwk.CycleState, n narrowing) *probe {
	p := &probe{profile: profile, pod: n.pod, state: state, slowRejections: map[outcome]int{}}
	if profile.hasKnownPreFilters {
		// This does not affect the real cycle: the framework overwrites the set once all PreFilter plugins have
		// run.
		state.SetSkipFilterPlugins(idleFilters(state, n.pod))
		return p
	}
	p.state = framework.NewCycleState()
	// The flag makes our own PreFilter do nothing, so the promises that it would write for Filter are written here.
	p.state.Write(probeKey, probeFlag{})
	p.state.Write(promisesKey, n.promised)
	result, status, _ := p.framework.RunPreFilterPlugins(ctx, p.state, n.pod)
	if !status.IsSuccess() || !result.AllNodes() {
		return nil
	}
	return p
}

// runs reports whether the named filter is enabled, and is not skipped for this pod.
func (p *probe) runs(filter string) bool {
	return p.filters.Has(filter) && !p.state.GetSkipFilterPlugins().Has(filter)
}

// fits reports whether the pod passes all filters on the node. Once the probe has given up, it returns false for
// every node, so callers must check gaveUp before they trust a false answer.
func (p *probe) fits(ctx context.Context, node fwk.NodeInfo) bool {
	if p.gaveUp != "" {
		return false
	}
	if p.suspect != nil {
		// Try the likeliest filter first, by itself. Its rejection is final, because a node must pass each filter
		// without its nominated pods too.
		if status := p.suspect.Filter(ctx, p.state, p.pod, node); !status.IsSuccess() {
			p.noteRejection(status, slowFilters[p.suspect.Name()])
			return false
		}
	}
	status := p.framework.RunFilterPluginsWithNominatedPods(ctx, p.state, p.pod, node)
	if status.IsSuccess() {
		return true
	}
	// Too many slow rejections of one kind make the probe give up. slow is that kind, or "" for a quick one.
	slow := slowFilters[status.Plugin()]
	if p.suspect != nil && p.suspect.Name() == status.Plugin() {
		// This filter has just passed the node without its nominated pods, so those are the cause. Such a
		// rejection is slow, since the framework copies the node and the state to add them.
		slow = manyNominees
	}
	p.suspect, _ = p.plugins[status.Plugin()].(fwk.FilterPlugin)
	p.noteRejection(status, slow)
	return false
}

// noteRejection makes the probe give up if a filter has returned an error, or if there have been too many slow
// rejections of one kind. slow is that kind, or "" for a quick rejection.
func (p *probe) noteRejection(status *fwk.Status, slow outcome) {
	if !status.IsRejected() {
		p.gaveUp = pluginFailed
		return
	}
	if slow == "" {
		return
	}
	p.slowRejections[slow]++
	if p.slowRejections[slow] >= patience[slow] {
		p.gaveUp = slow
	}
}
