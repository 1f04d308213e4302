package spreadpack

import (
	"context"
	"math"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
)

// probe asks the profile's own plugins about a pod's constraints and stated
// preferences, one node at a time.
type probe struct {
	framework framework.Framework
	pod       *v1.Pod
	// state is the probe's own: the cycle's is not complete, and does not say
	// which filters to skip, until every PreFilter plugin has returned.
	state fwk.CycleState

	// demand and selector rule nodes out at a fraction of the filters' cost.
	// Each is empty unless the filter that it anticipates is enabled.
	demand   demand
	selector nodeaffinity.RequiredNodeAffinity

	// ideal is a preference that no node can better.
	ideal preference
	// needsSample is whether the stock scorers have more to weigh than how full a node is.
	needsSample bool
}

// preference is a node's raw scores for what was stated about it.
type preference struct {
	// taints is the number of PreferNoSchedule taints that are not tolerated.
	taints int64
	// affinity is the summed weight of the preferred terms that match.
	affinity int64
}

// newProbe returns a probe, or nil and the reason why one could not be trusted.
func newProbe(ctx context.Context, profile profile, n narrowing) (*probe, outcome) {
	// PreScore must be shown some node.
	pod, node := n.pod, n.nodes[0]
	p := &probe{framework: profile.framework, pod: pod, state: framework.NewCycleState()}
	p.state.Write(probeKey, probeMark{})
	p.state.Write(promisesKey, n.promised)
	result, status, _ := p.framework.RunPreFilterPlugins(ctx, p.state, pod)
	if !status.IsSuccess() || !result.AllNodes() {
		return nil, preFiltered
	}
	filters := func(name string) bool { return profile.filters.Has(name) && !p.state.GetSkipFilterPlugins().Has(name) }
	if filters(names.DynamicResources) {
		// How well devices match is known only once all nodes are filtered.
		return nil, wantsDevices
	}
	if filters(names.NodeResourcesFit) {
		p.demand = demandOf(pod)
	}
	if filters(names.NodeAffinity) {
		p.selector = nodeaffinity.GetRequiredNodeAffinity(pod)
	}

	plain, hadSoftRules := withoutSoftPodRules(pod)
	if !p.framework.RunPreScorePlugins(ctx, p.state, plain, []fwk.NodeInfo{node}).IsSuccess() {
		return nil, pluginFailed
	}
	idle := p.state.GetSkipScorePlugins()
	if !filters(names.VolumeBinding) {
		// Its PreScore does not say so when a pod has no claims.
		idle.Insert(names.VolumeBinding)
	}
	p.needsSample = hadSoftRules || slices.ContainsFunc(profile.sampleScorers, func(name string) bool { return !idle.Has(name) })
	if profile.weighsAffinity && !idle.Has(names.NodeAffinity) {
		p.ideal.affinity = p.mostAffinity(ctx, node)
	}
	p.state.SetSkipScorePlugins(idle.Union(profile.notExplicit).Insert(names.DynamicResources))
	return p, narrowed
}

// mostAffinity returns the affinity of a node that matches every preferred term.
// The profile may add terms that a plugin cannot see; NodeAffinity then has work
// to do even for a pod with none, and no bound is known.
func (p *probe) mostAffinity(ctx context.Context, node fwk.NodeInfo) (sum int64) {
	state := p.state.Clone()
	if status := p.framework.RunPreScorePlugins(ctx, state, &v1.Pod{}, []fwk.NodeInfo{node}); !status.IsSuccess() ||
		!state.GetSkipScorePlugins().Has(names.NodeAffinity) || p.pod.Spec.Affinity == nil || p.pod.Spec.Affinity.NodeAffinity == nil {
		return math.MaxInt64
	}
	for _, term := range p.pod.Spec.Affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution {
		sum += int64(term.Weight)
	}
	return sum
}

// mayFit is false only if the NodeAffinity filter would refuse the node.
func (p *probe) mayFit(node fwk.NodeInfo) bool {
	matches, _ := p.selector.Match(node.Node()) // The filter, too, ignores a term that it cannot parse.
	return matches
}

func (p *probe) fits(ctx context.Context, node fwk.NodeInfo) bool {
	return p.framework.RunFilterPluginsWithNominatedPods(ctx, p.state, p.pod, node).IsSuccess()
}

func (p *probe) preference(ctx context.Context, node fwk.NodeInfo) (preference, bool) {
	var result preference
	if p.ideal == result && len(node.Node().Spec.Taints) == 0 {
		return result, true
	}
	scores, status := p.framework.RunRawScorePlugins(ctx, p.state, p.pod, node)
	for _, score := range scores {
		switch score.Name {
		case names.TaintToleration:
			result.taints = score.Score
		case names.NodeAffinity:
			result.affinity = score.Score
		}
	}
	return result, status.IsSuccess()
}

// withoutSoftPodRules returns the pod without its preferred pod (anti-)affinity
// and ScheduleAnyway spread, and whether it had any. PreScore would go through
// every pod of the cluster for those, and a probe has no use for the result.
func withoutSoftPodRules(pod *v1.Pod) (*v1.Pod, bool) {
	soft := slices.ContainsFunc(pod.Spec.TopologySpreadConstraints, func(c v1.TopologySpreadConstraint) bool {
		return c.WhenUnsatisfiable == v1.ScheduleAnyway
	})
	affinity := pod.Spec.Affinity
	if affinity != nil {
		soft = soft || affinity.PodAffinity != nil && len(affinity.PodAffinity.PreferredDuringSchedulingIgnoredDuringExecution) > 0
		soft = soft || affinity.PodAntiAffinity != nil && len(affinity.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution) > 0
	}
	if !soft {
		return pod, false
	}
	plain := *pod
	plain.Spec.TopologySpreadConstraints = nil
	if affinity != nil {
		plain.Spec.Affinity = &v1.Affinity{NodeAffinity: affinity.NodeAffinity}
	}
	return &plain, true
}
