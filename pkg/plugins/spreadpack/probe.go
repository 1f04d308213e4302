package spreadpack

import (
	"context"
	"iter"
	"slices"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
)

// probe asks the profile's own plugins about steps 1 and 2 of the order of
// precedence, one node at a time.
type probe struct {
	framework framework.Framework
	pod       *v1.Pod
	// state is the probe's own: the cycle's is not complete, and does not say
	// which filters to skip, until every PreFilter plugin has returned.
	state fwk.CycleState
	// bestAffinity is the highest raw NodeAffinity score of any node with room.
	bestAffinity int64
	// needsSample is whether step 7 has more to weigh than how full a node is.
	needsSample bool
}

// newProbe returns a probe, or nil and the reason why one could not be trusted.
func newProbe(ctx context.Context, profile profile, pod *v1.Pod, nodes []fwk.NodeInfo, candidates iter.Seq[int]) (*probe, outcome) {
	p := &probe{framework: profile.framework, pod: pod, state: framework.NewCycleState()}
	p.state.Write(probeKey, probeMark{})
	result, status, _ := p.framework.RunPreFilterPlugins(ctx, p.state, pod)
	if !status.IsSuccess() || !result.AllNodes() {
		return nil, preFiltered
	}
	// How well devices match is known only once all nodes have been filtered.
	if profile.checksDevices && !p.state.GetSkipFilterPlugins().Has(names.DynamicResources) {
		return nil, wantsDevices
	}

	plain, hadSoftRules := withoutSoftPodRules(pod)
	if !p.framework.RunPreScorePlugins(ctx, p.state, plain, nodes[:1]).IsSuccess() {
		return nil, preFiltered
	}
	idle := p.state.GetSkipScorePlugins()
	if p.state.GetSkipFilterPlugins().Has(names.VolumeBinding) {
		// Its PreScore does not say so when a pod has no claims.
		idle.Insert(names.VolumeBinding)
	}
	p.needsSample = hadSoftRules || slices.ContainsFunc(profile.sampleScorers, func(name string) bool { return !idle.Has(name) })
	p.state.SetSkipScorePlugins(idle.Union(profile.notExplicit).Insert(names.DynamicResources))

	if profile.weighsAffinity && !idle.Has(names.NodeAffinity) {
		for position := range candidates {
			_, affinity, _ := p.preferences(ctx, nodes[position])
			p.bestAffinity = max(p.bestAffinity, affinity)
		}
	}
	return p, narrowed
}

// accepts reports whether the pod fits the node, and step 2 prefers no other.
// That is certain only of a node that is ideal on both counts: between a soft
// taint and a missed affinity, the outcome depends on all feasible nodes.
func (p *probe) accepts(ctx context.Context, node fwk.NodeInfo) bool {
	taints, affinity, ok := p.preferences(ctx, node)
	return ok && taints == 0 && affinity == p.bestAffinity &&
		p.framework.RunFilterPluginsWithNominatedPods(ctx, p.state, p.pod, node).IsSuccess()
}

// preferences returns the node's number of untolerated PreferNoSchedule taints,
// and the summed weight of the preferred affinity terms that it matches.
func (p *probe) preferences(ctx context.Context, node fwk.NodeInfo) (taints, affinity int64, ok bool) {
	scores, status := p.framework.RunRawScorePlugins(ctx, p.state, p.pod, node)
	for _, score := range scores {
		switch score.Name {
		case names.TaintToleration:
			taints = score.Score
		case names.NodeAffinity:
			affinity = score.Score
		}
	}
	return taints, affinity, status.IsSuccess()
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
