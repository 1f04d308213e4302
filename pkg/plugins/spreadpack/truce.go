package spreadpack

import (
	"context"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/preemption"
)

// reasonTruce takes the end of the truce, and the pod's own scheduler.
const reasonTruce = "node(s) had pods of another scheduler that are not preempted again until %s, " +
	"because that scheduler refilled the room last time (give those pods schedulerName: %s, or add a node)"

// SelectVictimsOnNode gives the stock answer, but rewords a rejection if a truce has spared pods on the node. A
// truce is a time during which the pod's workload may not preempt other schedulers' pods. The stock message is that
// there are no victims, which would have the user look at the pods' priorities.
func (p steered) SelectVictimsOnNode(ctx context.Context, state fwk.CycleState, pod *v1.Pod, node fwk.NodeInfo,
	possible []*preemption.DomainVictim, budgets []*policyv1.PodDisruptionBudget,
) ([]*v1.Pod, int, *fwk.Status) {
	victims, violations, status := p.Interface.SelectVictimsOnNode(ctx, state, pod, node, possible, budgets)
	end, inTruce := p.plugin.ledger.TruceEnd(pod)
	isSpared := func(other fwk.PodInfo) bool {
		return corehelpers.PodPriority(other.GetPod()) < corehelpers.PodPriority(pod) && !p.plugin.ledger.MayEvict(pod, other.GetPod())
	}
	if inTruce && status.IsRejected() && slices.ContainsFunc(node.GetPods(), isSpared) {
		status = fwk.NewStatus(status.Code(), fmt.Sprintf(reasonTruce, end.UTC().Format(time.RFC3339), pod.Spec.SchedulerName))
	}
	return victims, violations, status
}

// wakeAfterTruce has the pod tried again when its workload's truce ends, if one is running.
func (pl *plugin) wakeAfterTruce(ctx context.Context, pod *v1.Pod) {
	if end, inTruce := pl.ledger.TruceEnd(pod); inTruce {
		pl.wakeAfter(ctx, pod, time.Until(end))
	}
}
