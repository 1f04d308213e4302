package nearby

import (
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

const anyNamespace = "*"

// A label is a pod label in one namespace, or in anyNamespace. The zero value stands for every pod.
type label struct{ namespace, key, value string }

// requirementsOf returns those requirements of a term's selector that name label values, each as the labels that
// would meet it. A pod that the term selects has one label of every requirement. For example, "app=web, tier in (a,b)"
// gives [[app=web] [tier=a tier=b]], and "app exists" gives nothing. ownNamespace is that of the pod which has the term.
func requirementsOf(term v1.PodAffinityTerm, ownNamespace string) (requirements [][]label) {
	selector := term.LabelSelector
	if selector == nil {
		// A nil selector selects nothing, and so is one requirement that no label meets.
		return [][]label{nil}
	}
	namespaces := term.Namespaces
	switch {
	case term.NamespaceSelector != nil:
		// The namespaces' labels are not known here, so accept any namespace. That finds more pods than the term selects,
		// which is safe, since the stock plugin then checks each.
		namespaces = []string{anyNamespace}
	case len(namespaces) == 0:
		namespaces = []string{ownNamespace}
	}
	require := func(key string, values ...string) {
		labels := make([]label, 0, len(namespaces)*len(values))
		for _, namespace := range namespaces {
			for _, value := range values {
				labels = append(labels, label{namespace, key, value})
			}
		}
		requirements = append(requirements, labels)
	}
	for _, key := range slices.Sorted(maps.Keys(selector.MatchLabels)) {
		require(key, selector.MatchLabels[key])
	}
	for _, r := range selector.MatchExpressions {
		if r.Operator == metav1.LabelSelectorOpIn {
			require(r.Key, r.Values...)
		}
	}
	return requirements
}

// preferredTerms returns a pod's preferred affinity and anti-affinity terms, without their weights.
func preferredTerms(pod *v1.Pod) (terms []v1.PodAffinityTerm) {
	affinity := ptr.Deref(pod.Spec.Affinity, v1.Affinity{})
	toward := ptr.Deref(affinity.PodAffinity, v1.PodAffinity{})
	away := ptr.Deref(affinity.PodAntiAffinity, v1.PodAntiAffinity{})
	for _, term := range slices.Concat(toward.PreferredDuringSchedulingIgnoredDuringExecution, away.PreferredDuringSchedulingIgnoredDuringExecution) {
		terms = append(terms, term.PodAffinityTerm)
	}
	return terms
}

// spreadTerms returns the pod's spread constraints with the given whenUnsatisfiable, as affinity terms that the
// index can look up. It ignores matchLabelKeys, so the terms may select more pods than the constraints, but never fewer.
func spreadTerms(pod *v1.Pod, when v1.UnsatisfiableConstraintAction) (terms []v1.PodAffinityTerm) {
	for _, c := range pod.Spec.TopologySpreadConstraints {
		if c.WhenUnsatisfiable == when {
			terms = append(terms, v1.PodAffinityTerm{TopologyKey: c.TopologyKey, LabelSelector: c.LabelSelector})
		}
	}
	return terms
}
