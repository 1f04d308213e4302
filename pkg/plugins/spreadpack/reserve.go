package spreadpack

import (
	"context"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/spreadpack/spreadpack/internal/placement"
)

// Reserve postpones the pod if better room is about to come free. Otherwise it records why the pod got its node, and
// reserves its slot, the number in its zone that sets its deletion cost. Score is no place for that: it does not run
// when only one node fits or one is nominated.
func (pl *plugin) Reserve(ctx context.Context, state fwk.CycleState, pod *v1.Pod, nodeName string) *fwk.Status {
	c, found := read[*cycle](state, cycleKey)
	id, known := pl.cluster.index.Lookup(nodeName)
	if !found || !known {
		return nil
	}
	if why := pl.postpone(ctx, state, c, &id); why != "" {
		return fwk.NewStatus(fwk.Pending, why)
	}
	// A pod group's pods are reserved again once all have a node. By then the
	// view is another pod's, so the first decision stands.
	d, decided := read[*decision](state, decisionKey)
	if !decided || d.node != nodeName {
		d = pl.decide(c.view, pod, nodeName, id)
		state.Write(decisionKey, d)
	}
	if d.slot != nil {
		pl.cluster.index.ReserveSlot(id, pod.UID, *d.slot)
	}
	return nil
}

// decide records all that the binding cycle needs to know of the pod's placement on a node, since the view is no
// longer valid by then.
func (pl *plugin) decide(view *placement.View, pod *v1.Pod, nodeName string, id placement.NodeID) *decision {
	// A reluctant node's Terms always have Pool and never Host. Its Facts say whether the pool really has a peer, and the
	// node a pod of the tenant.
	facts := view.Facts(id)
	d := &decision{
		node:       nodeName,
		terms:      view.Terms(id),
		sharesPool: facts.Pool,
		opensNode:  view.HasTenant() && !facts.Host,
		leavesZone: view.LeavesAZone(id),
		replaces:   view.Replaces(),
	}
	if slot, ok := view.FreeSlot(id); ok && pl.getsSlot(pod) {
		d.slot = &slot
	}
	return d
}

// getsSlot reports whether the plugin may give the pod a deletion cost. It never replaces a cost that the pod has.
func (pl *plugin) getsSlot(pod *v1.Pod) bool { return pl.args.DeletionCost && !hasDeletionCost(pod) }

// Unreserve gives the pod's room back. The index needs nothing undone: the next
// cycle's reading of the node drops both the pod and its slot.
func (pl *plugin) Unreserve(_ context.Context, _ fwk.CycleState, pod *v1.Pod, _ string) {
	pl.ledger.Release(pod)
}

func hasDeletionCost(pod *v1.Pod) bool {
	return metav1.HasAnnotation(pod.ObjectMeta, v1.PodDeletionCost)
}
