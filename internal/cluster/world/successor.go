package world

import (
	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	quota "k8s.io/apiserver/pkg/quota/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/spreadpack/spreadpack/internal/cluster/workload"
)

// Successor predicts the unbound pod that a controller would make in place of a running pod. That is the template
// plus what admission adds, which only the running pod shows, so the prediction starts from that pod.
func (w *World) Successor(pod *v1.Pod) *v1.Pod {
	template := w.TemplateOf(pod)
	if template == nil {
		return Unbound(pod)
	}
	next := Unbound(pod)
	if template.Spec.NodeName == pod.Spec.NodeName {
		next = Pinned(pod)
	}
	// A pod that was shrunk in place comes back with the requests of its template.
	PadRequests(next, &v1.Pod{Spec: template.Spec})
	return next
}

// TemplateOf returns the template that a pod was made from, or nil if its controller is not known.
func (w *World) TemplateOf(pod *v1.Pod) *v1.PodTemplateSpec {
	// A snapshot drops the template of a Deployment's ReplicaSet that wants no pods.
	if set := w.ReplicaSetOf(pod); set != nil && len(set.Spec.Template.Spec.Containers) > 0 {
		return &set.Spec.Template
	}
	return workload.TemplateOf(w.ControllerOf(workload.Of(pod)))
}

// ReplicaSetOf returns a pod's ReplicaSet, or nil.
func (w *World) ReplicaSetOf(pod *v1.Pod) *appsv1.ReplicaSet {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && owner.Kind == "ReplicaSet" {
		return Get[*appsv1.ReplicaSet](w, pod.Namespace, owner.Name)
	}
	return nil
}

// PadRequests raises a pod's requests to at least those of other, by adding the difference to its overhead.
func PadRequests(pod, other *v1.Pod) {
	asked := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
	for name, lacking := range resourcehelper.PodRequests(other, resourcehelper.PodResourcesOptions{}) {
		lacking.Sub(asked[name])
		if lacking.Sign() > 0 {
			pod.Spec.Overhead = quota.Add(pod.Spec.Overhead, v1.ResourceList{name: lacking})
		}
	}
}
