package dryrun

import (
	"context"
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/client-go/informers"
	"k8s.io/kubernetes/pkg/api/legacyscheme"
	"k8s.io/kubernetes/pkg/apis/core"
	"k8s.io/kubernetes/pkg/capabilities"
	deploymentregistry "k8s.io/kubernetes/pkg/registry/apps/deployment"
	statefulsetregistry "k8s.io/kubernetes/pkg/registry/apps/statefulset"
	jobregistry "k8s.io/kubernetes/pkg/registry/batch/job"
	podregistry "k8s.io/kubernetes/pkg/registry/core/pod"
	"k8s.io/kubernetes/plugin/pkg/admission/limitranger"
	"k8s.io/kubernetes/plugin/pkg/admission/runtimeclass"

	"github.com/spreadpack/spreadpack/internal/snapshot"
)

// optInLabel is the namespace label that the chart's admission policy reads.
const optInLabel = "spreadpack.io/scheduler"

// Validate returns why the API server would refuse to create a Deployment,
// StatefulSet or Job that has its defaults. Pods are left to NewPod.
func Validate(ctx context.Context, workload snapshot.Object) error {
	var strategy rest.RESTCreateStrategy
	switch workload.(type) {
	case *appsv1.Deployment:
		strategy = deploymentregistry.Strategy
	case *appsv1.StatefulSet:
		strategy = statefulsetregistry.Strategy
	case *batchv1.Job:
		strategy = jobregistry.Strategy
	default:
		return nil
	}
	internal, err := legacyscheme.Scheme.ConvertToVersion(workload, runtime.InternalGroupVersioner)
	if err != nil {
		return err
	}
	return create(ctx, strategy, internal)
}

func create(ctx context.Context, strategy rest.RESTCreateStrategy, internal runtime.Object) error {
	// Whether privileged pods are allowed is not for a dry run to say.
	capabilities.Initialize(capabilities.Capabilities{AllowPrivileged: true})
	strategy.PrepareForCreate(ctx, internal)
	if errs := strategy.Validate(ctx, internal); len(errs) > 0 {
		return errors.Join(errs.ToAggregate().Errors()...)
	}
	return nil
}

// NewPod returns the pod that the API server would store for a template: with its
// defaults, its matchLabelKeys resolved, and what its namespace's LimitRanges,
// its runtime and priority classes and the namespace opt-in add.
func (c *Cluster) NewPod(ctx context.Context, namespace, name string, template *v1.PodTemplateSpec, owner *metav1.OwnerReference) (*v1.Pod, error) {
	template = template.DeepCopy()
	pod := &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, UID: uuid.NewUUID(), Labels: template.Labels, Annotations: template.Annotations},
		Spec:       template.Spec,
	}
	if owner != nil {
		pod.OwnerReferences = []metav1.OwnerReference{*owner}
	}
	legacyscheme.Scheme.Default(pod)
	c.optIn(pod)
	internal := &core.Pod{}
	if err := legacyscheme.Scheme.Convert(pod, internal, nil); err != nil {
		return nil, err
	}
	if err := errors.Join(c.applyLimitRanges(internal), c.applyRuntimeClass(ctx, internal), c.applyPriorityClass(internal),
		create(ctx, podregistry.Strategy, internal)); err != nil {
		return nil, fmt.Errorf("the API server would refuse its pods: %w", err)
	}
	pod = &v1.Pod{}
	return pod, legacyscheme.Scheme.Convert(internal, pod, nil)
}

func (c *Cluster) optIn(pod *v1.Pod) {
	namespace := snapshot.Get[*v1.Namespace](c.Snapshot, "", pod.Namespace)
	if namespace == nil || namespace.Name == metav1.NamespaceSystem || pod.Spec.SchedulerName != v1.DefaultSchedulerName || pod.Spec.NodeName != "" {
		return
	}
	if profile, known := c.Profile(namespace.Labels[optInLabel]); known && profile.Spreads && namespace.Name != profile.Lease.Namespace {
		pod.Spec.SchedulerName = profile.Name
		c.Note("New pods go to the profile that their namespace's label %s names, as they do with the chart's namespaceOptIn.", optInLabel)
	}
}

func (c *Cluster) applyLimitRanges(pod *core.Pod) (err error) {
	if why := c.Snapshot.Lacks("limitranges"); why != "" && c.limitRanges[pod.Namespace] == nil && slices.ContainsFunc(pod.Spec.Containers, func(container core.Container) bool {
		return len(container.Resources.Requests) == 0
	}) {
		c.Note("Containers with no requests were given no default ones, because %s.", why)
	}
	for _, step := range []func(*v1.LimitRange, *core.Pod) error{limitranger.PodMutateLimitFunc, limitranger.PodValidateLimitFunc} {
		for _, limits := range c.limitRanges[pod.Namespace] {
			if refusal := step(limits, pod); refusal != nil {
				err = errors.Join(err, fmt.Errorf("LimitRange %s: %w", limits.Name, refusal))
			}
		}
	}
	return err
}

func (c *Cluster) applyPriorityClass(pod *core.Pod) error {
	name := pod.Spec.PriorityClassName
	switch class, why := snapshot.Get[*schedulingv1.PriorityClass](c.Snapshot, "", name), c.Snapshot.Lacks("priorityclasses"); {
	case name == "":
	case class != nil:
		pod.Spec.Priority = &class.Value
	case why != "":
		c.Note("Priority classes were taken to exist, because %s.", why)
	default:
		return fmt.Errorf("there is no PriorityClass %q; create it, or correct priorityClassName", name)
	}
	return nil
}

func (c *Cluster) applyRuntimeClass(ctx context.Context, pod *core.Pod) error {
	if pod.Spec.RuntimeClassName == nil {
		return nil
	}
	if why := c.Snapshot.Lacks("runtimeclasses"); why != "" && snapshot.Get[*nodev1.RuntimeClass](c.Snapshot, "", *pod.Spec.RuntimeClassName) == nil {
		c.Note("The overhead and node selectors of runtime classes were left out, because %s.", why)
		return nil
	}
	plugin := runtimeclass.NewRuntimeClass()
	plugin.SetExternalKubeClientSet(c.client)
	// The plugin asks the client for whatever its informer does not have.
	plugin.SetExternalKubeInformerFactory(informers.NewSharedInformerFactory(c.client, 0))
	return plugin.Admit(ctx, admission.NewAttributesRecord(pod, nil, v1.SchemeGroupVersion.WithKind("Pod"), pod.Namespace, pod.Name,
		v1.SchemeGroupVersion.WithResource("pods"), "", admission.Create, nil, true, nil), nil)
}
