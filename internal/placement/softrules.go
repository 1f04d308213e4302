package placement

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// A softRule is a pod's wish to stay away from some pods, along a topology key:
// a preferred anti-affinity term or a ScheduleAnyway constraint.
type softRule struct {
	key         string
	selector    labels.Selector
	inNamespace func(name string) bool
	// selectsItsPod is whether the rule selects the pod that has it.
	selectsItsPod bool
}

func (r *softRule) selects(pod *v1.Pod) bool {
	return r.inNamespace(pod.Namespace) && r.selector.Matches(labels.Set(pod.Labels))
}

// softRulesOf leaves out the rules that it cannot parse. The API server has
// already merged each rule's matchLabelKeys into its selector.
func softRulesOf(pod *v1.Pod, namespaceLabels func(name string) labels.Set) []softRule {
	var rules []softRule
	add := func(key string, selector *metav1.LabelSelector, inNamespace func(string) bool) {
		parsed, err := metav1.LabelSelectorAsSelector(selector)
		if err != nil {
			return
		}
		rule := softRule{key: key, selector: parsed, inNamespace: inNamespace}
		rule.selectsItsPod = rule.selects(pod)
		rules = append(rules, rule)
	}
	for _, c := range pod.Spec.TopologySpreadConstraints {
		// Unlike a term, a constraint with an empty selector selects nothing.
		if c.WhenUnsatisfiable == v1.ScheduleAnyway && !isEmpty(c.LabelSelector) {
			add(c.TopologyKey, c.LabelSelector, func(name string) bool { return name == pod.Namespace })
		}
	}
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.PodAntiAffinity != nil {
		for _, weighted := range affinity.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution {
			term := weighted.PodAffinityTerm
			add(term.TopologyKey, term.LabelSelector, namespacesOf(term, pod.Namespace, namespaceLabels))
		}
	}
	return rules
}

func isEmpty(selector *metav1.LabelSelector) bool {
	return selector == nil || len(selector.MatchLabels)+len(selector.MatchExpressions) == 0
}

// namespacesOf returns a test for the namespaces that a term looks at.
func namespacesOf(term v1.PodAffinityTerm, own string, namespaceLabels func(name string) labels.Set) func(string) bool {
	listed := term.Namespaces
	if len(listed) == 0 && term.NamespaceSelector == nil {
		listed = []string{own}
	}
	selector, err := metav1.LabelSelectorAsSelector(term.NamespaceSelector)
	if term.NamespaceSelector == nil || err != nil {
		return func(name string) bool { return slices.Contains(listed, name) }
	}
	return func(name string) bool {
		return slices.Contains(listed, name) || selector.Empty() || selector.Matches(namespaceLabels(name))
	}
}
