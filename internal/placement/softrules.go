package placement

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

const (
	// spreadWeight is that of the strongest term. A constraint has none of its own.
	spreadWeight = 100
	// keylessPods puts the nodes that lack a constraint's key last, as Kubernetes does.
	keylessPods = 1 << 20
)

// A softRule is a pod's wish to stay away from some pods, or near them, along a
// topology key: a preferred term or a ScheduleAnyway constraint.
type softRule struct {
	key string
	// weight is negative if the rule attracts.
	weight   int64
	selector labels.Selector
	// A pod must be in one of namespaces, or in one that namespaceSelector, if set, selects.
	namespaces        []string
	namespaceSelector func(name string) bool
	// selectsItsPod is whether the rule selects the pod that has it.
	selectsItsPod bool

	// counted is the pods that count for the rule, by their domain in topology.
	topology *grouping
	counted  []int32
	// keyless is what counts against a node that has no such domain.
	keyless int32
}

// selects reports whether the pod is in one of the rule's namespaces, and matches its selector.
func (r *softRule) selects(pod *v1.Pod) bool {
	isInScope := slices.Contains(r.namespaces, pod.Namespace)
	if !isInScope && r.namespaceSelector != nil {
		isInScope = r.namespaceSelector(pod.Namespace)
	}
	return isInScope && r.selector.Matches(labels.Set(pod.Labels))
}

// counts reports whether the rule counts a pod. isOutgoing is whether that pod is of another revision of the same
// Deployment. A rule about the workload's own replicas ignores such a pod, which is about to go. A rule that does
// not select its own pod may well mean the old revision, as when green avoids blue.
func (r *softRule) counts(pod *v1.Pod, isOutgoing bool) bool {
	if isOutgoing && r.selectsItsPod {
		return false
	}
	return r.selects(pod)
}

func (r *softRule) repels() bool { return r.weight > 0 }

// softRulesOf returns the pod's ScheduleAnyway constraints, and its preferred pod anti-affinity and affinity
// terms. It leaves out the rules that it cannot parse. The API server has already merged each rule's
// matchLabelKeys into its selector.
func softRulesOf(pod *v1.Pod, namespaceLabels func(name string) labels.Set) []softRule {
	var rules []softRule
	// add appends one rule. Its weight is positive if it repels, and keyless is how many pods count against a node
	// that lacks its topology key.
	add := func(weight int64, term v1.PodAffinityTerm, keyless int32) {
		selector, err := metav1.LabelSelectorAsSelector(term.LabelSelector)
		if err != nil || term.LabelSelector == nil {
			return
		}
		rule := softRule{key: term.TopologyKey, weight: weight, selector: selector, keyless: keyless}
		rule.namespaces, rule.namespaceSelector = namespacesOf(term, pod.Namespace, namespaceLabels)
		rule.selectsItsPod = rule.selects(pod)
		rules = append(rules, rule)
	}
	addTerms := func(sign int64, terms []v1.WeightedPodAffinityTerm) {
		for _, term := range terms {
			add(sign*int64(term.Weight), term.PodAffinityTerm, 0)
		}
	}
	for _, c := range pod.Spec.TopologySpreadConstraints {
		// Unlike a term, a constraint with an empty selector selects nothing.
		if c.WhenUnsatisfiable == v1.ScheduleAnyway && !isEmpty(c.LabelSelector) {
			add(spreadWeight, v1.PodAffinityTerm{TopologyKey: c.TopologyKey, LabelSelector: c.LabelSelector}, keylessPods)
		}
	}
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.PodAntiAffinity != nil {
		addTerms(+1, affinity.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.PodAffinity != nil {
		addTerms(-1, affinity.PodAffinity.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	return rules
}

func isEmpty(selector *metav1.LabelSelector) bool {
	return selector == nil || len(selector.MatchLabels)+len(selector.MatchExpressions) == 0
}

// namespacesOf returns the namespaces that a term lists, and a test for the namespaces that its namespaceSelector
// matches. The test is nil if there is no valid selector. A term with neither a list nor a selector means own, the
// namespace of its pod.
func namespacesOf(term v1.PodAffinityTerm, own string, namespaceLabels func(name string) labels.Set) ([]string, func(string) bool) {
	if len(term.Namespaces) == 0 && term.NamespaceSelector == nil {
		return []string{own}, nil
	}
	selector, err := metav1.LabelSelectorAsSelector(term.NamespaceSelector)
	if term.NamespaceSelector == nil || err != nil {
		return term.Namespaces, nil
	}
	return term.Namespaces, func(name string) bool { return selector.Empty() || selector.Matches(namespaceLabels(name)) }
}

// friction returns how much the pod's soft rules object to the node. Each rule adds its weight once for each pod
// that it counts in the node's domain. For example, an anti-affinity of weight 50 with two such pods adds 100, and
// an affinity would subtract as much.
func (v *View) friction(id NodeID) (sum int64) {
	for i := range v.rules {
		rule := &v.rules[i]
		sum += rule.weight * int64(rule.counted[rule.topology.kindOf[id]])
	}
	return sum
}

// An Avoidance is a pod's soft rule to stay out of the domains that have some other pods.
type Avoidance struct {
	// Key is the topology key.
	Key string
	// Namespaces is where it selects pods. It has only "" if they may be in any.
	Namespaces []string
	Selects    func(*v1.Pod) bool
}

// AvoidancesOf returns the pod's preferred anti-affinity terms and ScheduleAnyway constraints.
func AvoidancesOf(pod *v1.Pod, namespaceLabels func(name string) labels.Set) (all []Avoidance) {
	for _, rule := range softRulesOf(pod, namespaceLabels) {
		avoidance := Avoidance{Key: rule.key, Namespaces: rule.namespaces, Selects: rule.selects}
		if rule.namespaceSelector != nil {
			avoidance.Namespaces = []string{metav1.NamespaceAll}
		}
		if rule.repels() {
			all = append(all, avoidance)
		}
	}
	return all
}
