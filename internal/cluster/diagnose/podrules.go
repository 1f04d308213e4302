package diagnose

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/interpodaffinity"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/podtopologyspread"
	"k8s.io/utils/ptr"

	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/placement"
)

// podAffinity explains a rejection by InterPodAffinity. The fact is NeedsPods for an affinity that no pod meets,
// Repelled for an anti-affinity of this pod or of others, and BadAffinity for rules that cannot be parsed.
func (r rejection) podAffinity() Fact {
	info, err := framework.NewPodInfo(r.pod)
	if err != nil {
		return BadAffinity{}
	}
	if r.reason == interpodaffinity.ErrReasonAffinityRulesNotMatch {
		var fact NeedsPods
		for _, term := range info.GetRequiredAffinityTerms() {
			fact.Terms = append(fact.Terms, Need{term.Selector.String(), term.TopologyKey})
		}
		return fact
	}

	// theirs is true if the anti-affinity rule is on the other pods, and false if it is on this one.
	theirs := r.reason == interpodaffinity.ErrReasonExistingAntiAffinityRulesNotMatch
	blockers, key := r.blockers(info, theirs)
	fact := Repelled{Key: key, Theirs: theirs}
	if i := slices.IndexFunc(blockers, placement.IsLeaving); i >= 0 {
		fact.Terminating = blockers[i].Name
	}
	for _, other := range blockers {
		fact.All = append(fact.All, other.Namespace+"/"+other.Name)
		if workload.IsOtherRevision(other, r.pod) {
			fact.Old = append(fact.Old, other.Name)
		} else if workload.Of(other) == workload.Of(r.pod) {
			fact.Siblings = append(fact.Siblings, other.Name)
		}
	}
	if d := deploymentOf(r.cluster, workload.Of(r.pod)); d != nil {
		// Unavailable is the maxUnavailable that a rollout would need in order to drop the rule, if only siblings are
		// in the way. The replicas that do not run are unavailable already, and one sibling must go as well, to free
		// its domain. So 3 replicas of which 1 runs need 2 + 1.
		fact.Unavailable = max(1, int(*d.Spec.Replicas)-len(fact.Siblings)+1)
	}
	return fact
}

// blockers finds the pods whose anti-affinity conflicts made the filter reject the nodes, since the filter names
// none. If theirs is true, those are the pods whose rules match this pod; otherwise, the pods that this pod's
// rules match. topologyKey is that of the last term that matched.
func (r rejection) blockers(pod fwk.PodInfo, theirs bool) (blockers []*v1.Pod, topologyKey string) {
	rejectedDomains := map[string]sets.Set[string]{}
	// isRejected reports whether the node shares its domain for key with one of the rejected nodes.
	isRejected := func(node *v1.Node, key string) bool {
		if rejectedDomains[key] == nil {
			rejectedDomains[key] = sets.New[string]()
			for _, rejected := range r.nodes {
				rejectedDomains[key].Insert(rejected.Node().Labels[key])
			}
		}
		return node.Labels[key] != "" && rejectedDomains[key].Has(node.Labels[key])
	}
	for _, node := range r.all {
		for _, other := range node.GetPods() {
			// owner is the pod that has the rule, and target is the pod that the rule may match.
			owner, target := pod, other.GetPod()
			if theirs {
				owner, target = other, pod.GetPod()
			}
			for _, term := range owner.GetRequiredAntiAffinityTerms() {
				if term.Matches(target, r.namespaceLabels(target)) && isRejected(node.Node(), term.TopologyKey) {
					blockers = append(blockers, other.GetPod())
					topologyKey = term.TopologyKey
					break
				}
			}
		}
	}
	slices.SortFunc(blockers, func(a, b *v1.Pod) int { return strings.Compare(a.Name, b.Name) })
	return blockers, topologyKey
}

func (r rejection) namespaceLabels(pod *v1.Pod) labels.Set {
	if namespace := world.Get[*v1.Namespace](r.cluster, "", pod.Namespace); namespace != nil {
		return namespace.Labels
	}
	return nil
}

// spread explains a rejection by PodTopologySpread. For each DoNotSchedule constraint, it lists the domains and
// their numbers of matching pods, emptiest first.
func (r rejection) spread(ctx context.Context) Skewed {
	fact := Skewed{Unlabelled: r.reason == podtopologyspread.ErrReasonNodeLabelNotMatch}
	rules := slices.DeleteFunc(slices.Clone(r.pod.Spec.TopologySpreadConstraints), func(c v1.TopologySpreadConstraint) bool {
		return c.WhenUnsatisfiable != v1.DoNotSchedule
	})
	// A node that lacks the key of one rule counts for none.
	nodes := slices.DeleteFunc(slices.Clone(r.all), func(node fwk.NodeInfo) bool {
		return slices.ContainsFunc(rules, func(c v1.TopologySpreadConstraint) bool { return !labels.Set(node.Node().Labels).Has(c.TopologyKey) })
	})
	for _, c := range rules {
		counts, tolerated := r.countByDomain(ctx, c, nodes)
		skew := Skew{TopologySpreadConstraint: c}
		for _, name := range slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(counts[a]-counts[b], cmp.Compare(a, b)) }) {
			skew.Domains = append(skew.Domains, Domain{name, counts[name], !tolerated.Has(name)})
		}
		fact.Rules = append(fact.Rules, skew)
	}
	return fact
}

// countByDomain repeats the count of PodTopologySpread for one constraint, since the filter gives no numbers.
// counts has the matching pods by domain. tolerated has the domains with a node whose taints the pod tolerates.
func (r rejection) countByDomain(ctx context.Context, c v1.TopologySpreadConstraint, nodes []fwk.NodeInfo) (counts map[string]int, tolerated sets.Set[string]) {
	counts = map[string]int{}
	tolerated = sets.New[string]()
	selector, err := metav1.LabelSelectorAsSelector(c.LabelSelector)
	if err != nil {
		return counts, tolerated
	}
	// By default, a constraint leaves out the nodes that the pod does not select, but counts tainted ones.
	honorsAffinity := ptr.Deref(c.NodeAffinityPolicy, "") != v1.NodeInclusionPolicyIgnore
	honorsTaints := ptr.Deref(c.NodeTaintsPolicy, "") == v1.NodeInclusionPolicyHonor
	required := nodeaffinity.GetRequiredNodeAffinity(r.pod)
	for _, node := range nodes {
		domain := node.Node().Labels[c.TopologyKey]
		selected, _ := required.Match(node.Node())
		_, tainted := r.untolerated(ctx, node.Node())
		if (honorsAffinity && !selected) || (honorsTaints && tainted) {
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
