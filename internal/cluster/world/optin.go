package world

import (
	"cmp"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/utils/ptr"

	"github.com/spreadpack/spreadpack/internal/cluster/workload"
)

const policies = "mutatingadmissionpolicies"

// optIn plays the chart's admission policy: if that is installed, a pod in a namespace with the opt-in label gets
// the scheduler that the label names.
func (w *World) optIn(pod *v1.Pod) {
	namespace := Get[*v1.Namespace](w, "", pod.Namespace)
	// The policy passes over a pod that has chosen a scheduler, and one that must never use SpreadPack.
	if namespace == nil || pod.Spec.SchedulerName != v1.DefaultSchedulerName || workload.ApplicantOf(pod.ObjectMeta, &pod.Spec).WhyNever() != "" {
		return
	}
	profile, known := w.Profile(namespace.Labels[workload.OptInLabel])
	if !known || !profile.Spreads {
		return
	}
	if w.OptsInByLabel(namespace.Name, profile.Name) {
		pod.Spec.SchedulerName = profile.Name
		w.Note("New pods go to the profile that their namespace's label %s names, as the installed policy has it.", workload.OptInLabel)
	} else {
		w.Note("The label %s of the namespace %s has no effect, because %s.", workload.OptInLabel, namespace.Name,
			cmp.Or(w.Lacks(policies), "no installed policy covers it; see the chart's namespaceOptIn"))
	}
}

// OptsInByLabel reports whether an installed policy would act on a namespace that is labelled with a profile.
func (w *World) OptsInByLabel(namespace, profile string) bool {
	labelled := labels.Set{v1.LabelMetadataName: namespace, workload.OptInLabel: profile}
	return slices.ContainsFunc(All[*admissionv1.MutatingAdmissionPolicy](w), func(policy *admissionv1.MutatingAdmissionPolicy) bool {
		selector, err := metav1.LabelSelectorAsSelector(ptr.Deref(policy.Spec.MatchConstraints, admissionv1.MatchResources{}).NamespaceSelector)
		// The chart's other policy, for failing open, has an empty selector and does not count.
		return workload.IsInstalled(policy) && err == nil && !selector.Empty() && selector.Matches(labelled)
	})
}

// ServesPolicies reports whether the cluster serves MutatingAdmissionPolicies, so that the chart would install its
// own. A snapshot file does not say, but a kubelet of 1.36 or later proves it, since no kubelet is newer than its
// API server.
func (w *World) ServesPolicies() bool {
	return w.origin.Serves(policies) || slices.ContainsFunc(All[*v1.Node](w), func(node *v1.Node) bool {
		kubelet, err := version.ParseMajorMinor(node.Status.NodeInfo.KubeletVersion)
		return err == nil && kubelet.AtLeast(version.MajorMinor(1, 36))
	})
}
