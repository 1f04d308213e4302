package world

import (
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/webhook"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/predicates/rules"
	"k8s.io/utils/ptr"
)

// WebhookServedBy returns an admission webhook that fails closed for new pods, and whose Service selects
// pods with these labels, or "". While such pods are down, no pod that the webhook covers can be created.
func (w *World) WebhookServedBy(namespace string, podLabels labels.Set) string {
	for _, hook := range w.webhooks() {
		backend := hook.GetClientConfig().Service
		if backend == nil || backend.Namespace != namespace || ptr.Deref(hook.GetFailurePolicy(), admissionv1.Fail) != admissionv1.Fail {
			continue
		}
		service := Get[*v1.Service](w, namespace, backend.Name)
		isBackend := service != nil && len(service.Spec.Selector) > 0 && labels.SelectorFromValidatedSet(service.Spec.Selector).Matches(podLabels)
		if isBackend && slices.ContainsFunc(hook.GetRules(), coversNewPods) {
			return hook.GetName()
		}
	}
	return ""
}

func (w *World) webhooks() (all []webhook.WebhookAccessor) {
	for _, c := range All[*admissionv1.MutatingWebhookConfiguration](w) {
		for i := range c.Webhooks {
			all = append(all, webhook.NewMutatingWebhookAccessor("", c.Name, &c.Webhooks[i]))
		}
	}
	for _, c := range All[*admissionv1.ValidatingWebhookConfiguration](w) {
		for i := range c.Webhooks {
			all = append(all, webhook.NewValidatingWebhookAccessor("", c.Name, &c.Webhooks[i]))
		}
	}
	return all
}

// coversNewPods reports whether a webhook's rule matches the creation of a pod.
func coversNewPods(rule admissionv1.RuleWithOperations) bool {
	creation := admission.NewAttributesRecord(nil, nil, v1.SchemeGroupVersion.WithKind("Pod"), "any", "",
		v1.SchemeGroupVersion.WithResource("pods"), "", admission.Create, nil, false, nil)
	return (&rules.Matcher{Rule: rule, Attr: creation}).Matches()
}
