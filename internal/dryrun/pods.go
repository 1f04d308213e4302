package dryrun

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/kubernetes/pkg/controller"
	"k8s.io/utils/ptr"

	"github.com/spreadpack/spreadpack/internal/placement"
)

// NextRevision returns the template and the owner of the pods of a revision that
// the Deployment has not had before.
func NextRevision(d *appsv1.Deployment) (*v1.PodTemplateSpec, *metav1.OwnerReference) {
	template := d.Spec.Template.DeepCopy()
	hash := NewHash(template)
	metav1.SetMetaDataLabel(&template.ObjectMeta, appsv1.DefaultDeploymentUniqueLabelKey, hash)
	name := d.Name + "-" + hash
	return template, &metav1.OwnerReference{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: name, UID: types.UID(name), Controller: ptr.To(true)}
}

// NewHash returns a template's hash that no pod of the cluster has.
func NewHash(template *v1.PodTemplateSpec) string {
	// No real workload has a negative number of collisions.
	return controller.ComputeHash(template, ptr.To[int32](-1))
}

// Unbound returns a copy of a bound pod as it was before it had a node.
func Unbound(pod *v1.Pod) *v1.Pod {
	pod = pod.DeepCopy()
	pod.Spec.NodeName, pod.DeletionTimestamp, pod.Status.Phase, pod.Status.NominatedNodeName = "", nil, v1.PodPending, ""
	pod.Status.Conditions, pod.Status.ContainerStatuses = nil, nil
	if _, ours := pod.Annotations[placement.Annotation]; ours {
		delete(pod.Annotations, v1.PodDeletionCost)
	}
	return pod
}

// Pinned is Unbound for a pod whose template names its node, so that it can go
// nowhere else.
func Pinned(pod *v1.Pod) *v1.Pod {
	unbound := Unbound(pod)
	unbound.Spec.Affinity = &v1.Affinity{NodeAffinity: &v1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &v1.NodeSelector{
		NodeSelectorTerms: []v1.NodeSelectorTerm{{MatchFields: []v1.NodeSelectorRequirement{
			{Key: metav1.ObjectNameField, Operator: v1.NodeSelectorOpIn, Values: []string{pod.Spec.NodeName}},
		}}},
	}}}
	return unbound
}

// Workload names what a user thinks of as a pod's owner.
type Workload struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// WorkloadOf returns the pod's Deployment, else its controller, else the pod.
func WorkloadOf(pod *v1.Pod) Workload {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil {
		return Workload{"Pod", pod.Namespace, pod.Name}
	}
	if name := placement.DeploymentName(pod, owner); name != "" {
		return Workload{"Deployment", pod.Namespace, name}
	}
	return Workload{owner.Kind, pod.Namespace, owner.Name}
}

func (w Workload) String() string { return fmt.Sprintf("%s %s/%s", w.Kind, w.Namespace, w.Name) }
