package diagnose

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/podtopologyspread"
	"k8s.io/utils/ptr"
)

func (r refusal) spread(ctx context.Context) (detail, fix string) {
	var keys, rules []string
	fix = "Make room in the domain with the fewest of these pods, raise maxSkew, or use ScheduleAnyway."
	for _, c := range r.pod.Spec.TopologySpreadConstraints {
		if c.WhenUnsatisfiable != v1.DoNotSchedule {
			continue
		}
		counts, tolerated := r.countByDomain(ctx, c)
		var domains []string
		for _, domain := range slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(counts[a]-counts[b], cmp.Compare(a, b)) }) {
			text := fmt.Sprintf("%d in %s", counts[domain], domain)
			if !tolerated.Has(domain) {
				text += " (tainted, but counted)"
				fix = "Set nodeTaintsPolicy: Honor, raise maxSkew, or use ScheduleAnyway."
			}
			domains = append(domains, text)
		}
		rule := fmt.Sprintf("Its DoNotSchedule rule allows a skew of %d over %s, and the pods with %s are: %s.",
			c.MaxSkew, c.TopologyKey, metav1.FormatLabelSelector(c.LabelSelector), List(domains))
		if wanted := int(ptr.Deref(c.MinDomains, 0)); len(counts) < wanted {
			rule += fmt.Sprintf(" With fewer than its minDomains of %d, the fewest counts as 0.", wanted)
			fix = "Add a node in another domain, or lower minDomains."
		}
		keys, rules = append(keys, c.TopologyKey), append(rules, rule)
	}
	if r.reason == podtopologyspread.ErrReasonNodeLabelNotMatch {
		return fmt.Sprintf("Its DoNotSchedule rules need the labels %s, which are not all on %s.", List(keys), r.names()), "Label those nodes, or use ScheduleAnyway."
	}
	return strings.Join(rules, " "), fix
}

// countByDomain finds the numbers behind the filter's verdict, which gives none,
// and the domains that have a node whose taints the pod tolerates.
func (r refusal) countByDomain(ctx context.Context, c v1.TopologySpreadConstraint) (counts map[string]int, tolerated sets.Set[string]) {
	counts, tolerated = map[string]int{}, sets.New[string]()
	selector, err := metav1.LabelSelectorAsSelector(c.LabelSelector)
	required := nodeaffinity.GetRequiredNodeAffinity(r.pod)
	for _, node := range r.all {
		domain, labelled := node.Node().Labels[c.TopologyKey]
		selected, _ := required.Match(node.Node())
		_, tainted := r.untolerated(ctx, node.Node())
		if err != nil || !labelled || !selected && ptr.Deref(c.NodeAffinityPolicy, "") != v1.NodeInclusionPolicyIgnore ||
			tainted && ptr.Deref(c.NodeTaintsPolicy, "") == v1.NodeInclusionPolicyHonor {
			continue
		}
		if !tainted {
			tolerated.Insert(domain)
		}
		matching := 0
		for _, info := range node.GetPods() {
			if pod := info.GetPod(); pod.Namespace == r.pod.Namespace && pod.DeletionTimestamp == nil && selector.Matches(labels.Set(pod.Labels)) {
				matching++
			}
		}
		counts[domain] += matching
	}
	return counts, tolerated
}
