package dryrun

import (
	"context"
	"errors"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/kubernetes/pkg/api/legacyscheme"
	"k8s.io/kubernetes/pkg/apis/core"
	"k8s.io/kubernetes/pkg/capabilities"
	"k8s.io/kubernetes/pkg/controller"
	podregistry "k8s.io/kubernetes/pkg/registry/core/pod"
	"k8s.io/utils/ptr"

	"github.com/spreadpack/spreadpack/internal/placement"
)

// NewPod returns the pod that the API server would store for a template: with
// its defaults, and its matchLabelKeys resolved. No admission plugin is run.
func NewPod(ctx context.Context, namespace, name string, template *v1.PodTemplateSpec, owner *metav1.OwnerReference) (*v1.Pod, error) {
	template = template.DeepCopy()
	pod := &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, UID: uuid.NewUUID(), Labels: template.Labels, Annotations: template.Annotations},
		Spec:       template.Spec,
	}
	if owner != nil {
		pod.OwnerReferences = []metav1.OwnerReference{*owner}
	}
	legacyscheme.Scheme.Default(pod)
	internal := &core.Pod{}
	if err := legacyscheme.Scheme.Convert(pod, internal, nil); err != nil {
		return nil, err
	}
	podregistry.Strategy.PrepareForCreate(ctx, internal)
	// Whether privileged pods are allowed is not for a dry run to say.
	capabilities.Initialize(capabilities.Capabilities{AllowPrivileged: true})
	if errs := podregistry.Strategy.Validate(ctx, internal); len(errs) > 0 {
		return nil, fmt.Errorf("the API server would refuse its pods: %w", errors.Join(errs.ToAggregate().Errors()...))
	}
	pod = &v1.Pod{}
	return pod, legacyscheme.Scheme.Convert(internal, pod, nil)
}

// NextRevision returns the template and the owner of the pods of a revision that
// the Deployment has not had before.
func NextRevision(d *appsv1.Deployment) (*v1.PodTemplateSpec, *metav1.OwnerReference) {
	template := d.Spec.Template.DeepCopy()
	// No real Deployment has a negative number of collisions.
	hash := controller.ComputeHash(template, ptr.To[int32](-1))
	metav1.SetMetaDataLabel(&template.ObjectMeta, appsv1.DefaultDeploymentUniqueLabelKey, hash)
	name := d.Name + "-" + hash
	return template, &metav1.OwnerReference{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: name, UID: types.UID(name), Controller: ptr.To(true)}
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
