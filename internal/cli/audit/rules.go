package audit

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/spreadpack/spreadpack/internal/cluster/diagnose"
	"github.com/spreadpack/spreadpack/internal/cluster/measure"
	"github.com/spreadpack/spreadpack/internal/placement"
)

// checkSoftRules gives advice on those of a pod's preferred rules that ask only for what SpreadPack does
// anyway: to spread the workload over zones and pools, and to pack the pods of its tenant.
func (a *auditor) checkSoftRules(w *measure.Workload, policy placement.Policy, pod *v1.Pod) {
	isOwnWorkload := func(other *measure.Workload) bool { return other == w }
	isOwnTenant := func(other *measure.Workload) bool { return policy.Tenant(other.Pods[0]) == policy.Tenant(pod) }
	// A rule that spreads over nodes is not redundant, since the formula does not by default. Nor is
	// any spreading rule under Karpenter, which goes by it when it chooses the zone of a new node.
	spreadsAnyway := func(topologyKey string) bool {
		isZoneOrPool := slices.Contains(policy.ZoneLabels, topologyKey) || slices.Contains(policy.PoolLabels, topologyKey)
		return isZoneOrPool && !diagnose.HasKarpenter(w.Reach)
	}
	var rules []Rule
	affinity := ptr.Deref(pod.Spec.Affinity, v1.Affinity{})
	for _, weighted := range ptr.Deref(affinity.PodAntiAffinity, v1.PodAntiAffinity{}).PreferredDuringSchedulingIgnoredDuringExecution {
		term := weighted.PodAffinityTerm
		if spreadsAnyway(term.TopologyKey) && isWithinNamespace(term, pod.Namespace) && a.selectsOnly(pod, term.LabelSelector, isOwnWorkload) {
			rules = append(rules, Rule{AntiAffinity, term.TopologyKey})
		}
	}
	for _, weighted := range ptr.Deref(affinity.PodAffinity, v1.PodAffinity{}).PreferredDuringSchedulingIgnoredDuringExecution {
		term := weighted.PodAffinityTerm
		packsAnyway := term.TopologyKey == v1.LabelHostname && policy.Tenant(pod) != ""
		if packsAnyway && isWithinNamespace(term, pod.Namespace) && a.selectsOnly(pod, term.LabelSelector, isOwnTenant) {
			rules = append(rules, Rule{Affinity, term.TopologyKey})
		}
	}
	for _, constraint := range pod.Spec.TopologySpreadConstraints {
		if constraint.WhenUnsatisfiable == v1.ScheduleAnyway && spreadsAnyway(constraint.TopologyKey) && a.selectsOnly(pod, constraint.LabelSelector, isOwnWorkload) {
			rules = append(rules, Rule{Spread, constraint.TopologyKey})
		}
	}
	if len(rules) > 0 {
		a.advise("RedundantRules", w.ID, Redundant{rules})
	}
}

// isWithinNamespace reports whether an affinity term selects pods only in the namespace of the pod that has it.
func isWithinNamespace(term v1.PodAffinityTerm, ownNamespace string) bool {
	return term.NamespaceSelector == nil && !slices.ContainsFunc(term.Namespaces, func(name string) bool { return name != ownNamespace })
}

// A labelIndex finds workloads by a label of their pods. An empty key finds a whole namespace.
type labelIndex map[label][]*measure.Workload

type label struct{ namespace, key, value string }

// indexLabels lists each workload once under its namespace, and once under each label that any of its pods has.
func indexLabels(workloads []*measure.Workload) labelIndex {
	index := labelIndex{}
	for _, w := range workloads {
		entries := sets.New(label{namespace: w.Namespace})
		for _, pod := range w.Pods {
			for key, value := range pod.Labels {
				entries.Insert(label{w.Namespace, key, value})
			}
		}
		for l := range entries {
			index[l] = append(index[l], w)
		}
	}
	return index
}

// selectsOnly reports whether a selector matches the pod, and otherwise matches only pods of
// allowed workloads in its namespace.
func (a *auditor) selectsOnly(pod *v1.Pod, given *metav1.LabelSelector, allowed func(*measure.Workload) bool) bool {
	selector, err := metav1.LabelSelectorAsSelector(given)
	selects := func(pod *v1.Pod) bool { return selector.Matches(labels.Set(pod.Labels)) }
	if err != nil || !selects(pod) {
		return false
	}
	if a.labelled == nil {
		a.labelled = indexLabels(a.Workloads)
	}
	// A selected pod has every label that the selector requires, so it is enough to search the workloads with the rarest.
	candidates := a.labelled[label{namespace: pod.Namespace}]
	for key := range pod.Labels {
		value, isRequired := selector.RequiresExactMatch(key)
		if !isRequired {
			continue
		}
		if withLabel := a.labelled[label{pod.Namespace, key, value}]; len(withLabel) < len(candidates) {
			candidates = withLabel
		}
	}
	return !slices.ContainsFunc(candidates, func(other *measure.Workload) bool { return !allowed(other) && slices.ContainsFunc(other.Pods, selects) })
}
