package audit

import (
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/spreadpack/spreadpack/internal/placement"
)

// checkSoftRules finds preferences that say again what the formula says.
func (a *auditor) checkSoftRules(w Workload, policy placement.Policy, pod *v1.Pod) {
	selectsItself := func(selector *metav1.LabelSelector) bool {
		parsed, err := metav1.LabelSelectorAsSelector(selector)
		return err == nil && parsed.Matches(labels.Set(pod.Labels))
	}
	// Spread over hosts is not among them: by default the formula packs those.
	isSpreadKey := func(key string) bool {
		return slices.Contains(policy.ZoneLabels, key) || slices.Contains(policy.PoolLabels, key)
	}
	var rules []string
	affinity := ptr.Deref(pod.Spec.Affinity, v1.Affinity{})
	for _, term := range ptr.Deref(affinity.PodAntiAffinity, v1.PodAntiAffinity{}).PreferredDuringSchedulingIgnoredDuringExecution {
		if t := term.PodAffinityTerm; isSpreadKey(t.TopologyKey) && selectsItself(t.LabelSelector) {
			rules = append(rules, "preferred anti-affinity on "+t.TopologyKey)
		}
	}
	for _, term := range ptr.Deref(affinity.PodAffinity, v1.PodAffinity{}).PreferredDuringSchedulingIgnoredDuringExecution {
		if t := term.PodAffinityTerm; t.TopologyKey == v1.LabelHostname && selectsItself(t.LabelSelector) && policy.Tenant(pod) != "" {
			rules = append(rules, "preferred affinity on "+t.TopologyKey)
		}
	}
	for _, c := range pod.Spec.TopologySpreadConstraints {
		if c.WhenUnsatisfiable == v1.ScheduleAnyway && isSpreadKey(c.TopologyKey) && selectsItself(c.LabelSelector) {
			rules = append(rules, "ScheduleAnyway spread on "+c.TopologyKey)
		}
	}
	if len(rules) > 0 {
		a.find("RedundantRules", w, "SpreadPack already does what these ask, and they slow it down: "+strings.Join(rules, ", ")+".", "Remove them from the pod template.")
	}
}
