package candidate

import (
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	quota "k8s.io/apiserver/pkg/quota/v1"
	quotacore "k8s.io/kubernetes/pkg/quota/v1/evaluator/core"
	"k8s.io/utils/clock"

	"github.com/spreadpack/spreadpack/internal/cluster/workload"
)

// affinityHold returns a hold if some workload's required pod affinity selects the pod. Moving the pod could leave that
// rule broken.
func (n neighbours) affinityHold(pod *v1.Pod) Hold {
	for _, term := range slices.Concat(n.in(pod.Namespace).affinities, n.in(metav1.NamespaceAll).affinities) {
		if term.Matches(pod, n.in(pod.Namespace).labels) {
			return Hold{AffinityRestsOnIt, term.of.String()}
		}
	}
	return Hold{}
}

// hashHold returns a hold if a selector would start or stop matching the pod when it loses its pod-template-hash label. A
// move removes that label, to take the old pod out of its ReplicaSet.
func (n neighbours) hashHold(pod *v1.Pod) Hold {
	for _, selector := range slices.Concat(n.in(pod.Namespace).byHash, n.in(metav1.NamespaceAll).byHash) {
		handedOver := maps.Clone(pod.Labels)
		delete(handedOver, appsv1.DefaultDeploymentUniqueLabelKey)
		if selector.Matches(labels.Set(pod.Labels)) != selector.Matches(labels.Set(handedOver)) {
			return Hold{SelectedByHash, selector.of}
		}
	}
	return Hold{}
}

// avoiding returns the soft rules by which other workloads ask to stay away from the pod.
func (n neighbours) avoiding(pod *v1.Pod) []avoidance {
	rules := slices.Concat(n.in(pod.Namespace).avoidances, n.in(metav1.NamespaceAll).avoidances)
	return slices.DeleteFunc(rules, func(rule avoidance) bool { return !rule.Selects(pod) || rule.of == workload.Of(pod) })
}

// quotaHold returns a hold if a ResourceQuota has no room for the pod next. gone, unless it is nil, is a pod that will
// have left by then.
func (n neighbours) quotaHold(next, gone *v1.Pod) Hold {
	evaluator := quotacore.NewPodEvaluator(nil, clock.RealClock{})
	for _, q := range n.in(next.Namespace).quotas {
		// Both calls fail only for an object that is no pod.
		applies, _ := evaluator.Matches(q, next)
		usage, _ := evaluator.Usage(next)
		usage = quota.RemoveZeros(usage)
		// wanted is what the quota would have in use with next. It has only the resources that next uses, so a quota that
		// is exceeded in any other does not hold the pod.
		wanted := quota.Mask(quota.Add(q.Status.Used, usage), quota.ResourceNames(usage))
		if gone != nil {
			freed, _ := evaluator.Usage(gone)
			wanted = quota.Subtract(wanted, freed)
		}
		if fits, _ := quota.LessThanOrEqual(wanted, q.Status.Hard); applies && !fits {
			return Hold{QuotaSpent, q.Name}
		}
	}
	return Hold{}
}
