package workload

import (
	"regexp"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/kubernetes/pkg/apis/scheduling"

	"github.com/spreadpack/spreadpack/internal/placement"
)

const (
	// OptInLabel is what the chart's admission policy reads on a namespace.
	OptInLabel = "spreadpack.io/scheduler"
	// OptOutLabel exempts a pod from that policy.
	OptOutLabel = "spreadpack.io/opt-out"
	// InstallSelector picks the objects of installed SpreadPack releases.
	InstallSelector = installKey + "=" + installValue

	installKey, installValue = "app.kubernetes.io/name", "spreadpack"
)

// IsInstalled reports whether the object is of a SpreadPack release.
func IsInstalled(object metav1.Object) bool { return object.GetLabels()[installKey] == installValue }

// An Applicant is what decides whether a pod may opt in. It may come from a template, so any field may be empty.
type Applicant struct {
	Namespace                                  string
	Labels                                     map[string]string
	SchedulerName, NodeName, PriorityClassName string
	IsNodeAgent                                bool
}

// ApplicantOf reads a pod, or a template with its namespace filled in.
func ApplicantOf(meta metav1.ObjectMeta, spec *v1.PodSpec) Applicant {
	return Applicant{
		Namespace: meta.Namespace, Labels: meta.Labels, IsNodeAgent: placement.IsNodeAgent(&v1.Pod{ObjectMeta: meta}),
		SchedulerName: spec.SchedulerName, NodeName: spec.NodeName, PriorityClassName: spec.PriorityClassName,
	}
}

// gkeStamp is what GKE writes on every pod that names no scheduler, under its profile optimize-utilization.
const gkeStamp = "gke.io/optimize-utilization-scheduler"

// WhyNot returns why the pod must keep the scheduler that it has, or "" if it may opt in to SpreadPack.
func (a Applicant) WhyNot() string {
	if !slices.Contains([]string{"", v1.DefaultSchedulerName, gkeStamp}, a.SchedulerName) {
		return "it has the scheduler " + a.SchedulerName
	}
	return a.WhyNever()
}

// WhyNever returns why the pod must not use SpreadPack, whichever scheduler it has now, or "" if it may.
func (a Applicant) WhyNever() string {
	switch {
	case IsProvidersNamespace(a.Namespace) || a.Labels[installKey] == installValue:
		// The pod belongs to the platform, or to SpreadPack itself.
		return "it must not depend on a second scheduler"
	case strings.HasPrefix(a.PriorityClassName, scheduling.SystemPriorityClassPrefix):
		return "it is system-critical, and must not depend on a second scheduler"
	case a.IsAutoscaler():
		return "it adds the nodes that SpreadPack may need in order to start"
	case a.Labels[OptOutLabel] == "true":
		return "it has the label " + OptOutLabel
	case a.NodeName != "" || a.IsNodeAgent:
		return "it names its node"
	}
	return ""
}

// The chart's admission policy repeats these three.
var (
	providersNamespaces = regexp.MustCompile(`^((kube|openshift|gke|gmp|aks|amazon|cattle)-.*|openshift|calico-system|tigera-operator|app-routing-system|gatekeeper-system)$`)
	autoscalers         = regexp.MustCompile(`^(karpenter|(.*-)?cluster-autoscaler)$`)
	nameLabels          = []string{installKey, "app", "k8s-app"}
)

// IsProvidersNamespace reports whether Kubernetes, a cloud or a distribution keeps its own workloads there.
func IsProvidersNamespace(name string) bool { return providersNamespaces.MatchString(name) }

// IsAutoscaler reports whether the pod is Karpenter or the cluster autoscaler, going by the name labels that their
// charts set.
func (a Applicant) IsAutoscaler() bool {
	return slices.ContainsFunc(nameLabels, func(key string) bool { return autoscalers.MatchString(a.Labels[key]) })
}
