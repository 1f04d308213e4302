package workload

import (
	"cmp"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

// A Tool deploys workloads from manifests that it keeps elsewhere. It undoes an edit of the live
// object, or fails on it.
type Tool string

// The values of Tool.
const (
	Helm              Tool = "Helm release"
	ArgoCD            Tool = "Argo CD Application"
	FluxHelmRelease   Tool = "Flux HelmRelease"
	FluxKustomization Tool = "Flux Kustomization"
)

// A Manager is the release, Application or Kustomization that a workload is deployed by.
type Manager struct {
	Tool Tool `json:"tool"`
	// Namespace is empty for Argo CD.
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

func (m Manager) String() string {
	return string(m.Tool) + " " + strings.TrimPrefix(m.Namespace+"/"+m.Name, "/")
}

// ManagerOf returns the Flux, Argo CD or Helm object that deploys a workload, and whether there is one. It goes by
// the labels and annotations that each tool leaves on what it deploys.
func ManagerOf(object metav1.Object) (_ Manager, found bool) {
	labels, annotations := object.GetLabels(), object.GetAnnotations()
	application, _, _ := strings.Cut(annotations["argocd.argoproj.io/tracking-id"], ":")
	// The first match wins, and Helm comes last: Flux runs Helm, and a tool that takes a release over leaves Helm's
	// annotations in place.
	for _, m := range []Manager{
		{FluxHelmRelease, labels["helm.toolkit.fluxcd.io/namespace"], labels["helm.toolkit.fluxcd.io/name"]},
		{FluxKustomization, labels["kustomize.toolkit.fluxcd.io/namespace"], labels["kustomize.toolkit.fluxcd.io/name"]},
		{ArgoCD, "", cmp.Or(application, labels["argocd.argoproj.io/instance"])},
	} {
		if m.Name != "" {
			return m, true
		}
	}
	release := annotations["meta.helm.sh/release-name"]
	// An empty or invalid name means that there is no release. Helm allows no such name, and in a suggested command
	// it might be read as a flag.
	if len(validation.IsDNS1123Subdomain(release)) > 0 {
		return Manager{}, false
	}
	return Manager{Helm, cmp.Or(annotations["meta.helm.sh/release-namespace"], object.GetNamespace()), release}, true
}

// WhyNotEdit returns why an edit of a workload might not last, or "". Any owner counts, since
// some operators do not set the field controller in their owner references.
func WhyNotEdit(object metav1.Object) string {
	owners := object.GetOwnerReferences()
	if len(owners) == 0 {
		return ""
	}
	return "it belongs to the " + owners[0].Kind + " " + owners[0].Name + ", whose controller may undo the edit"
}

// WhyHookStays returns why a Helm hook must keep its scheduler, or "" for any other object.
func WhyHookStays(object metav1.Object) string {
	if object.GetAnnotations()["helm.sh/hook"] == "" {
		return ""
	}
	return "it is a Helm hook, and may run while SpreadPack is not installed"
}
