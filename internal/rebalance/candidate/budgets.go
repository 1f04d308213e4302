package candidate

import (
	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/utils/ptr"
)

// budgetOf returns the PodDisruptionBudget that selects a pod, or nil if none does. If two do, it returns nil and the hold
// TwoBudgets, since the Eviction API denies such a pod.
func (n neighbours) budgetOf(pod *v1.Pod) (found *budget, _ Hold) {
	for _, b := range n.in(pod.Namespace).budgets {
		switch {
		case !b.selector.Matches(labels.Set(pod.Labels)):
		case found != nil:
			return nil, Hold{TwoBudgets, found.Name + ", " + b.Name}
		default:
			found = &b
		}
	}
	return found, Hold{}
}

// budgetHold returns a hold if the pod's disruption budget would forbid its eviction even once a surge pod is ready, or if
// the pod has two budgets. A lasting reason comes before one that may pass.
func (j *Judge) budgetHold(pod *v1.Pod) Hold {
	b, hold := j.neighbours.budgetOf(pod)
	if b == nil {
		return hold
	}
	// A budget fails to sync if, say, it has maxUnavailable and selects a Job's pod: a Job has no scale.
	sync := meta.FindStatusCondition(b.Status.Conditions, policyv1.DisruptionAllowedCondition)
	switch {
	case b.ignores(pod):
		return Hold{}
	case b.forbidsAllEvictions():
		return b.closedHold()
	case sync != nil && sync.Reason == policyv1.SyncFailedReason:
		return Hold{BudgetBroken, b.Name + ": " + sync.Message}
	// A surge pod only makes up for the evicted one, so it does not help a budget that is short already.
	case b.Status.CurrentHealthy < b.Status.DesiredHealthy:
		return j.spentHold(b)
	}
	return Hold{}
}

// BlockingBudget returns a hold if the pod's disruption budget forbids its eviction as things stand, with no surge pod. It
// counts the pods itself, since a budget's status lags behind a pod that has just turned ready. A pod with two budgets
// gets no hold here.
func (j *Judge) BlockingBudget(pod *v1.Pod) Hold {
	b, _ := j.neighbours.budgetOf(pod)
	if b == nil || b.ignores(pod) {
		return Hold{}
	}
	var others, readyOthers int32
	for _, other := range j.neighbours.in(pod.Namespace).pods {
		if other.UID != pod.UID && b.selector.Matches(labels.Set(other.Labels)) {
			others++
			if podutil.IsPodReady(other) {
				readyOthers++
			}
		}
	}
	switch needed := b.Status.DesiredHealthy; {
	case readyOthers >= needed:
		return Hold{}
	// The budget is closed: even if all the other pods existed and were ready, they would be too few. ExpectedPods
	// includes this pod, hence the -1.
	case max(others, b.Status.ExpectedPods-1) < needed:
		return b.closedHold()
	}
	// The budget is only spent: it would allow the eviction once more of its pods are ready.
	return j.spentHold(b)
}

// closedHold returns the hold for a budget that allows no eviction even when all its pods are ready. If the budget has a
// controller, the hold may end by itself: operators close their budgets for a while, as during a switchover.
func (b *budget) closedHold() Hold {
	if metav1.GetControllerOfNoCopy(b.PodDisruptionBudget) != nil {
		return Hold{BudgetClosed, b.Name}
	}
	return Hold{StrictBudget, b.Name}
}

// spentHold returns the hold for a budget that has too few ready pods. That is BudgetSpent if one of them has long been
// unready, and otherwise BudgetRecovering, which a drain may wait for.
func (j *Judge) spentHold(b *budget) Hold {
	for _, pod := range j.neighbours.in(b.Namespace).pods {
		// A pod that has gone down with its node does not count, since a drain replaces it at once.
		if b.selector.Matches(labels.Set(pod.Labels)) && j.doubtAboutHealth(pod).Reason == NotReady && !j.IsDead(pod) {
			return Hold{BudgetSpent, b.Name}
		}
	}
	return Hold{BudgetRecovering, b.Name}
}

// ignores reports whether the Eviction API lets the pod go without asking the budget.
func (b *budget) ignores(pod *v1.Pod) bool {
	evictsUnready := ptr.Deref(b.Spec.UnhealthyPodEvictionPolicy, "") == policyv1.AlwaysAllow
	if pod.Status.Phase == v1.PodPending {
		return true
	}
	return evictsUnready && !podutil.IsPodReady(pod)
}

// forbidsAllEvictions reports whether a budget is written to allow no eviction at all. The extra pod
// of a move might make it allow one, which its author did not intend.
func (b *budget) forbidsAllEvictions() bool {
	// Scaled to 100 pods, both 0 and "0%" give 0, and any other value gives more.
	const hundredPods = 100
	if b.Spec.MaxUnavailable != nil {
		pods, _ := intstr.GetScaledValueFromIntOrPercent(b.Spec.MaxUnavailable, hundredPods, true)
		return pods == 0
	}
	// With neither number, the disruption controller expects no pods, and then allows no eviction.
	return b.Spec.MinAvailable == nil || b.Spec.MinAvailable.StrVal == "100%"
}
