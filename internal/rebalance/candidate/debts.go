package candidate

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/move"
)

// OwnerOf returns the workload that a debt is owed to.
func OwnerOf(debt move.Debt) workload.ID {
	return workload.ID{Kind: debt.Kind, Namespace: debt.Namespace, Name: debt.Name}
}

// findDebts reads the debts that drains have noted on the nodes, and files them by namespace.
func (j *Judge) findDebts() {
	j.debts = map[string][]move.Debt{}
	for _, node := range world.All[*v1.Node](j.World) {
		debts, _ := move.DebtsOf(node) // The drain of that node reports what cannot be read.
		for _, debt := range debts {
			j.debts[debt.Namespace] = append(j.debts[debt.Namespace], debt)
		}
	}
}

// DebtTo returns what a drain will owe a workload once it takes one of its pods away: as many ready pods as the workload has now.
func (j *Judge) DebtTo(id workload.ID) move.Debt {
	var owed int
	for _, pod := range j.PodsOf(id) {
		if pod.DeletionTimestamp != nil {
			continue
		}
		// A pod that has gone down with its node counts too, since the drain sets out to replace it.
		if podutil.IsPodReady(pod) || j.IsDead(pod) {
			owed++
		}
	}
	return move.Debt{Kind: id.Kind, Namespace: id.Namespace, Name: id.Name, Pods: owed, IsBuiltIn: j.ControllerOf(id) != nil}
}

// DebtHold returns why a debt is not paid yet, or the zero Hold if it is. A debt is the number of healthy pods that a
// workload must have again after a drain has taken one away. next, which may be nil, is the pod that is to be taken away
// next. It counts as healthy, so that it does not hold up its own move.
func (j *Judge) DebtHold(debt move.Debt, next *v1.Pod) Hold {
	id := OwnerOf(debt)
	owed := debt.Pods
	// A workload that has been scaled down or deleted since is owed that much less.
	switch controller := j.ControllerOf(id).(type) {
	case *appsv1.Deployment:
		owed = min(owed, int(*controller.Spec.Replicas))
	case *appsv1.StatefulSet:
		owed = min(owed, int(*controller.Spec.Replicas))
	case nil:
		// The world never has a custom controller, so only a built-in one's absence shows that it is gone.
		if debt.IsBuiltIn {
			return Hold{}
		}
	}
	var healthy int
	var doubt Hold
	for _, pod := range slices.DeleteFunc(j.PodsOf(id), workload.IsFinished) {
		isNext := next != nil && pod.UID == next.UID
		if hold := j.doubtAboutHealth(pod); hold.Holds() && !isNext {
			doubt = likeliestToEnd(doubt, hold)
		} else {
			healthy++
		}
	}
	if healthy >= owed {
		return Hold{}
	}
	// The most telling reason is reported: a failed restart, else an unhealthy pod, else that pods are missing.
	if setback := j.setbackOf(id); setback.Reason == RestartFailed {
		return setback
	}
	return cmp.Or(doubt, countHold(healthy, owed))
}

// likeliestToEnd returns the first hold, unless that is zero or only the second is likely to end. So a pod that is gone
// for good does not hide its successor, which is still starting.
func likeliestToEnd(first, second Hold) Hold {
	onlySecondEnds := !first.IsLikelyToEnd() && second.IsLikelyToEnd()
	if !first.Holds() || onlySecondEnds {
		return second
	}
	return first
}
