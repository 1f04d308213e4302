package spreadpack

import (
	"context"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	fwk "k8s.io/kube-scheduler/framework"
	schedutil "k8s.io/kubernetes/pkg/scheduler/util"

	"github.com/spreadpack/spreadpack/internal/placement"
)

// Bind binds as DefaultBinder does, with annotations on the Binding. The API
// server copies those to the pod, so they cost no request.
func (pl *plugin) Bind(ctx context.Context, state fwk.CycleState, pod *v1.Pod, nodeName string) *fwk.Status {
	// The supports are the pods on which this pod's required rules depend, so they must be bound first. Permit
	// leaves that wait to Bind if the pod has an unbound volume.
	supports, _ := read[supports](state, supportsKey)
	if err := supports.await(ctx); err != nil {
		return fwk.NewStatus(fwk.Unschedulable, err.Error())
	}
	// A pod can wait minutes for its volumes. Other schedulers do not see its booking, and may have taken the
	// room.
	if err := pl.checkRoom(pod, nodeName); err != nil {
		return fwk.NewStatus(fwk.Unschedulable, err.Error())
	}
	binding := &v1.Binding{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, Annotations: pl.annotations(state, pod)},
		Target:     v1.ObjectReference{Kind: "Node", Name: nodeName},
	}
	// The scheduler sets the cacher after it has built the plugins.
	cacher := pl.handle.APICacher()
	if cacher == nil {
		return fwk.AsStatus(schedutil.BindPod(ctx, pl.handle.ClientSet(), binding))
	}
	finished, err := cacher.BindPod(binding)
	if err != nil {
		return fwk.AsStatus(err)
	}
	return fwk.AsStatus(cacher.WaitOnFinish(ctx, finished))
}

// annotations returns the annotations that record what Reserve decided: the terms of the formula, the deletion
// cost, and the pod that this pod replaces. It returns nil if Reserve decided nothing.
func (pl *plugin) annotations(state fwk.CycleState, pod *v1.Pod) map[string]string {
	d, decided := read[*decision](state, decisionKey)
	if !decided {
		return nil
	}
	annotations := map[string]string{placement.Annotation: d.terms.String()}
	if d.slot != nil && !pl.gainedDeletionCost(pod) {
		annotations[v1.PodDeletionCost] = d.slot.DeletionCost()
	}
	if d.replaces != "" {
		annotations[placement.ReplacesAnnotation] = d.replaces
	}
	return annotations
}

// gainedDeletionCost reports whether someone else has given the pod a deletion cost since Reserve. Bind must not
// overwrite that cost.
func (pl *plugin) gainedDeletionCost(pod *v1.Pod) bool {
	latest := pl.latest(pod)
	return latest != nil && hasDeletionCost(latest)
}

// PostBind counts the placement, now that it has really happened.
func (pl *plugin) PostBind(_ context.Context, state fwk.CycleState, pod *v1.Pod, _ string) {
	pl.postponed.forget(pod)
	if d, decided := read[*decision](state, decisionKey); decided {
		pl.metrics.countPlacement(d)
	}
}
