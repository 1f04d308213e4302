package world

import (
	"cmp"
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
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/kubernetes/pkg/api/legacyscheme"
	"k8s.io/kubernetes/pkg/apis/core"
	"k8s.io/kubernetes/pkg/capabilities"
	daemonsetregistry "k8s.io/kubernetes/pkg/registry/apps/daemonset"
	deploymentregistry "k8s.io/kubernetes/pkg/registry/apps/deployment"
	statefulsetregistry "k8s.io/kubernetes/pkg/registry/apps/statefulset"
	cronjobregistry "k8s.io/kubernetes/pkg/registry/batch/cronjob"
	jobregistry "k8s.io/kubernetes/pkg/registry/batch/job"
	podregistry "k8s.io/kubernetes/pkg/registry/core/pod"
	"k8s.io/kubernetes/plugin/pkg/admission/limitranger"
	"k8s.io/kubernetes/plugin/pkg/admission/runtimeclass"

	"github.com/spreadpack/spreadpack/internal/cluster/manifest"
)

// ErrInvalidPod is in the error for a template from which no pod could be made.
var ErrInvalidPod = errors.New("the API server would deny its pods")

// Validate returns why the API server would not create a workload, or nil. The caller must have filled in the
// object's defaults. Other kinds always pass, and so do pods, which NewPod checks.
func Validate(ctx context.Context, object manifest.Object) error {
	var strategy rest.RESTCreateStrategy
	switch typed := object.(type) {
	case *appsv1.Deployment:
		strategy = deploymentregistry.Strategy
	case *appsv1.StatefulSet:
		strategy = statefulsetregistry.Strategy
		if typed.Spec.UpdateStrategy.Type == appsv1.RecreateStatefulSetStrategyType {
			// Recreate needs a feature gate that is off here, but must be on in a cluster that uses it. So
			// validate a copy with another strategy.
			typed = typed.DeepCopy()
			typed.Spec.UpdateStrategy.Type = appsv1.OnDeleteStatefulSetStrategyType
			object = typed
		}
	case *batchv1.Job:
		strategy = jobregistry.Strategy
	case *appsv1.DaemonSet:
		strategy = daemonsetregistry.Strategy
	case *batchv1.CronJob:
		strategy = cronjobregistry.Strategy
	default:
		return nil
	}
	internal, err := legacyscheme.Scheme.ConvertToVersion(object, runtime.InternalGroupVersioner)
	if err != nil {
		return err
	}
	return create(ctx, strategy, internal)
}

// create prepares and validates a new object as the API server does, with the strategy of its kind. It stores
// nothing.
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
// its runtime and priority classes and the namespace opt-in add. It is not applied.
func (w *World) NewPod(ctx context.Context, namespace, name string, template *v1.PodTemplateSpec, owner *metav1.OwnerReference) (*v1.Pod, error) {
	template = template.DeepCopy()
	pod := &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: template.Labels, Annotations: template.Annotations},
		Spec:       template.Spec,
	}
	if owner != nil {
		pod.OwnerReferences = []metav1.OwnerReference{*owner}
	}
	legacyscheme.Scheme.Default(pod)
	// Validation relies on admission for this, wherever a volume has a token.
	pod.Spec.ServiceAccountName = cmp.Or(pod.Spec.ServiceAccountName, "default")
	pod.Spec.DeprecatedServiceAccount = pod.Spec.ServiceAccountName
	w.optIn(pod)
	internal := &core.Pod{}
	if err := legacyscheme.Scheme.Convert(pod, internal, nil); err != nil {
		return nil, err
	}
	if err := errors.Join(w.applyLimitRanges(internal), w.applyRuntimeClass(ctx, internal), w.applyPriorityClass(internal),
		create(ctx, podregistry.Strategy, internal)); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalidPod, err)
	}
	pod = &v1.Pod{}
	return pod, legacyscheme.Scheme.Convert(internal, pod, nil)
}

// applyLimitRanges plays the LimitRanger admission plugin: it gives the pod the defaults of its namespace's
// LimitRanges, and returns an error if the pod then violates any of them.
func (w *World) applyLimitRanges(pod *core.Pod) error {
	ranges, err := w.scheduler.Informers.Core().V1().LimitRanges().Lister().LimitRanges(pod.Namespace).List(labels.Everything())
	slices.SortFunc(ranges, func(a, b *v1.LimitRange) int { return cmp.Compare(a.Name, b.Name) })
	hasNoRequests := func(container core.Container) bool { return len(container.Resources.Requests) == 0 }
	if why := w.Lacks("limitranges"); why != "" && len(ranges) == 0 && slices.ContainsFunc(pod.Spec.Containers, hasNoRequests) {
		w.Note("Containers with no requests were given no default ones, because %s.", why)
	}
	// All ranges add their defaults before any of them checks the pod.
	for _, step := range []func(*v1.LimitRange, *core.Pod) error{limitranger.PodMutateLimitFunc, limitranger.PodValidateLimitFunc} {
		for _, limits := range ranges {
			if denial := step(limits, pod); denial != nil {
				err = errors.Join(err, fmt.Errorf("LimitRange %s: %w", limits.Name, denial))
			}
		}
	}
	return err
}

// applyPriorityClass sets the pod's priority from its PriorityClass. A missing class is an error, unless the
// snapshot lacks all PriorityClasses.
func (w *World) applyPriorityClass(pod *core.Pod) error {
	name := pod.Spec.PriorityClassName
	switch class, why := Get[*schedulingv1.PriorityClass](w, "", name), w.Lacks("priorityclasses"); {
	case name == "":
	case class != nil:
		pod.Spec.Priority = &class.Value
	case why != "":
		w.Note("Priority classes were taken to exist, because %s.", why)
	default:
		return fmt.Errorf("there is no PriorityClass %q; create it, or correct priorityClassName", name)
	}
	return nil
}

// applyRuntimeClass runs the RuntimeClass admission plugin, which adds the class's overhead, node selector and
// tolerations to the pod.
func (w *World) applyRuntimeClass(ctx context.Context, pod *core.Pod) error {
	if pod.Spec.RuntimeClassName == nil {
		return nil
	}
	if why := w.Lacks("runtimeclasses"); why != "" && Get[*nodev1.RuntimeClass](w, "", *pod.Spec.RuntimeClassName) == nil {
		w.Note("The overhead and node selectors of runtime classes were left out, because %s.", why)
		return nil
	}
	plugin := runtimeclass.NewRuntimeClass()
	plugin.SetExternalKubeClientSet(w.client)
	plugin.SetExternalKubeInformerFactory(w.scheduler.Informers)
	return plugin.Admit(ctx, admission.NewAttributesRecord(pod, nil, v1.SchemeGroupVersion.WithKind("Pod"), pod.Namespace, pod.Name,
		v1.SchemeGroupVersion.WithResource("pods"), "", admission.Create, nil, true, nil), nil)
}
