package diagnose

import (
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/interpodaffinity"

	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/workload"
	"github.com/spreadpack/spreadpack/internal/world"
)

func (r refusal) podAffinity() (detail, fix string) {
	info, err := framework.NewPodInfo(r.pod)
	if err != nil {
		return "", "Correct the pod's affinity rules."
	}
	if r.reason == interpodaffinity.ErrReasonAffinityRulesNotMatch {
		var needs []string
		for _, term := range info.GetRequiredAffinityTerms() {
			needs = append(needs, fmt.Sprintf("a pod with %s in the same %s", term.Selector, term.TopologyKey))
		}
		return "It needs " + strings.Join(needs, ", and ") + ".", "Start that pod first, make room beside it, or make the rule preferred."
	}

	theirs := r.reason == interpodaffinity.ErrReasonExistingAntiAffinityRulesNotMatch
	blockers, key := r.blockers(info, theirs)
	var old, siblings, all []string
	if i := slices.IndexFunc(blockers, placement.IsLeaving); i >= 0 {
		return fmt.Sprintf("A required anti-affinity rule on %s has it wait for %s, which is terminating.", key, blockers[i].Name), ""
	}
	for _, other := range blockers {
		all = append(all, other.Namespace+"/"+other.Name)
		if workload.IsOtherRevision(other, r.pod) {
			old = append(old, other.Name)
		} else if workload.Of(other) == workload.Of(r.pod) {
			siblings = append(siblings, other.Name)
		}
	}
	switch {
	case len(old) > 0 && theirs:
		return fmt.Sprintf("The old %s a required anti-affinity rule on %s. It repels the new pods, even if those no longer have it.",
			podNames(old)+choose(len(old), " has", " have"), key), "Add a node."
	case len(old) > 0:
		return fmt.Sprintf("Its required anti-affinity rule on %s keeps it away from the old %s.", key, podNames(old)), "Add a node, or make the rule preferred."
	case len(siblings) > 0 && len(siblings) == len(all) && !theirs:
		return fmt.Sprintf("Its required anti-affinity rule allows one replica per %s, and each is taken, by %s. This replica can never fit on these nodes.", key, List(siblings)),
			fmt.Sprintf("Add a node with another %s, or lower the replicas.%s", key, r.howToDropTheRule(len(siblings)))
	case theirs:
		return fmt.Sprintf("%s %s it with a required anti-affinity rule on %s.", List(all), choose(len(all), "repels", "repel"), key), "Add a node, or change that rule or this pod's labels."
	default:
		return fmt.Sprintf("Its required anti-affinity rule on %s keeps it away from %s.", key, List(all)), "Add a node, or make the rule preferred."
	}
}

// howToDropTheRule warns of the deadlock that dropping it leads into.
func (r refusal) howToDropTheRule(running int) string {
	d := deploymentOf(r.cluster, r.pod)
	if d == nil {
		return ""
	}
	return fmt.Sprintf(" Or drop the rule and let SpreadPack spread them, with a maxUnavailable of %d or more: the running pods keep the rule until they are replaced.",
		max(1, int(*d.Spec.Replicas)-running+1))
}

// blockers finds the pods behind the filter's verdict, which names none: those
// whose rules match the pod (theirs), or those that the pod's rules match.
func (r refusal) blockers(pod fwk.PodInfo, theirs bool) (blockers []*v1.Pod, topologyKey string) {
	refusedDomains := map[string]sets.Set[string]{}
	isRefused := func(node *v1.Node, key string) bool {
		if refusedDomains[key] == nil {
			refusedDomains[key] = sets.New[string]()
			for _, refused := range r.nodes {
				refusedDomains[key].Insert(refused.Node().Labels[key])
			}
		}
		return node.Labels[key] != "" && refusedDomains[key].Has(node.Labels[key])
	}
	for _, node := range r.all {
		for _, other := range node.GetPods() {
			owner, target := pod, other.GetPod()
			if theirs {
				owner, target = other, pod.GetPod()
			}
			for _, term := range owner.GetRequiredAntiAffinityTerms() {
				if term.Matches(target, r.namespaceLabels(target)) && isRefused(node.Node(), term.TopologyKey) {
					blockers, topologyKey = append(blockers, other.GetPod()), term.TopologyKey
					break
				}
			}
		}
	}
	slices.SortFunc(blockers, func(a, b *v1.Pod) int { return strings.Compare(a.Name, b.Name) })
	return blockers, topologyKey
}

func (r refusal) namespaceLabels(pod *v1.Pod) labels.Set {
	if namespace := world.Get[*v1.Namespace](r.cluster, "", pod.Namespace); namespace != nil {
		return namespace.Labels
	}
	return nil
}
