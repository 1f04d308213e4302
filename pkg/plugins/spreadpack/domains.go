package spreadpack

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/interpodaffinity"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/podtopologyspread"

	"github.com/spreadpack/spreadpack/internal/placement"
)

// domainLimits returns, for each kind of required pod rule (affinity, anti-affinity and DoNotSchedule spread),
// whether that rule allows a node. The stock filter is asked once for each topology domain, and not for each node.
// Without these limits, a rule that closes the best zone would have narrowing run the filters on every node in that
// zone.
func (p *probe) domainLimits(ctx context.Context, view *placement.View) (limits []*placement.Answers[bool]) {
	// ask adds the limit for one kind of rule. Only the given reasons count as a rejection, because the filter
	// would give them for every node with the same values for keys.
	ask := func(name string, keys []string, reasons ...string) {
		filter, found := p.plugins[name].(fwk.FilterPlugin)
		// With the hostname as a key, each node is its own domain, so asking by domain would save nothing.
		if !found || !p.runs(name) || len(keys) == 0 || slices.Contains(keys, v1.LabelHostname) {
			return
		}
		limits = append(limits, placement.Ask(view, keys, func(example *v1.Node) bool {
			empty := framework.NewNodeInfo()
			empty.SetNode(example)
			return !slices.Contains(reasons, filter.Filter(ctx, p.state, p.pod, empty).Message())
		}))
	}
	ask(names.InterPodAffinity, topologyKeys(fwk.GetPodAffinityTerms(p.pod.Spec.Affinity)), interpodaffinity.ErrReasonAffinityRulesNotMatch)
	ask(names.InterPodAffinity, topologyKeys(fwk.GetPodAntiAffinityTerms(p.pod.Spec.Affinity)), interpodaffinity.ErrReasonAntiAffinityRulesNotMatch)
	ask(names.PodTopologySpread, hardSpreadKeys(p.pod), podtopologyspread.ErrReasonConstraintsNotMatch, podtopologyspread.ErrReasonNodeLabelNotMatch)
	return limits
}

func topologyKeys(terms []v1.PodAffinityTerm) (keys []string) {
	for _, term := range terms {
		keys = append(keys, term.TopologyKey)
	}
	return keys
}

// hardSpreadKeys returns the topology keys of the pod's DoNotSchedule spread constraints.
func hardSpreadKeys(pod *v1.Pod) (keys []string) {
	for _, c := range pod.Spec.TopologySpreadConstraints {
		if c.WhenUnsatisfiable == v1.DoNotSchedule {
			keys = append(keys, c.TopologyKey)
		}
	}
	return keys
}
