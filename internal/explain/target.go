package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"

	"github.com/spreadpack/spreadpack/internal/diagnose"
	"github.com/spreadpack/spreadpack/internal/manifest"
	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/snapshot"
	"github.com/spreadpack/spreadpack/internal/workload"
	"github.com/spreadpack/spreadpack/internal/world"
)

// Target is a pod, or a workload that stands for its pods.
type Target struct{ kind, name string }

// spellings are kubectl's, with no plural and no group.
var spellings = map[string]string{
	"pod": workload.Pod, "po": workload.Pod, "deployment": workload.Deployment, "deploy": workload.Deployment,
	"statefulset": workload.StatefulSet, "sts": workload.StatefulSet, "daemonset": workload.DaemonSet, "ds": workload.DaemonSet,
	"job": workload.Job, "cronjob": workload.CronJob, "cj": workload.CronJob, "rollout": workload.Rollout, "ro": workload.Rollout,
}

// ParseTarget takes a pod's NAME, or KIND/NAME.
func ParseTarget(text string) (Target, error) {
	given, name, hasKind := strings.Cut(text, "/")
	if !hasKind {
		given, name = "pod", text
	}
	spelling, _, _ := strings.Cut(strings.ToLower(given), ".")
	kind := cmp.Or(spellings[spelling], spellings[strings.TrimSuffix(spelling, "s")])
	if kind == "" {
		return Target{}, fmt.Errorf("cannot explain the kind %q; name a pod, deployment, statefulset, daemonset, job, cronjob or rollout, and give its namespace with -n", given)
	}
	return Target{kind, name}, nil
}

func (t Target) has(pod *v1.Pod) bool {
	switch owner := workload.Of(pod); t.kind {
	case workload.Pod:
		return pod.Name == t.name
	case workload.CronJob:
		return workload.CronJobOf(owner) == t.name
	default:
		return owner.Kind == t.kind && owner.Name == t.name && (t.kind == workload.Job || !placement.IsLeaving(pod))
	}
}

// pods returns at least one pod, or an error.
func (t Target) pods(cluster *world.World, namespace string) (pods []*v1.Pod, err error) {
	var namespaces []string
	for _, pod := range world.All[*v1.Pod](cluster) {
		if !t.has(pod) {
			continue
		}
		if !slices.Contains(namespaces, pod.Namespace) {
			namespaces = append(namespaces, pod.Namespace)
		}
		if namespace == "" || pod.Namespace == namespace {
			pods = append(pods, pod)
		}
	}
	if len(pods) > 0 && (namespace != "" || len(namespaces) == 1) {
		return pods, nil
	}
	kind := strings.ToLower(t.kind)
	if why := cluster.Lacks("pods"); why != "" {
		return nil, fmt.Errorf("%s; make one with: %s", why, snapshot.Command)
	}
	switch declared := kindNamed(cluster, namespace, t.name); {
	case len(pods) == 0 && declared == t.kind:
		return nil, fmt.Errorf("the %s %s has no pods to explain; if it should have, kubectl describe shows why they were not created", t.kind, t.name)
	case len(namespaces) == 1:
		return nil, fmt.Errorf("%s/%s is in the namespace %s; choose it with -n", kind, t.name, namespaces[0])
	case len(namespaces) > 1:
		return nil, fmt.Errorf("%s/%s is in the namespaces %s; choose one with -n", kind, t.name, diagnose.List(namespaces))
	case declared != "":
		return nil, fmt.Errorf("there is no %s named %q; did you mean %s/%s?", kind, t.name, strings.ToLower(declared), t.name)
	}
	return nil, fmt.Errorf("there is no %s named %q in any namespace", kind, t.name)
}

// kindNamed returns the kind of the workload of that name, or "".
func kindNamed(cluster *world.World, namespace, name string) string {
	switch {
	case exists[*appsv1.Deployment](cluster, namespace, name):
		return workload.Deployment
	case exists[*appsv1.StatefulSet](cluster, namespace, name):
		return workload.StatefulSet
	case exists[*appsv1.DaemonSet](cluster, namespace, name):
		return workload.DaemonSet
	}
	return ""
}

func exists[T manifest.Object](cluster *world.World, namespace, name string) bool {
	return slices.ContainsFunc(world.All[T](cluster), func(object T) bool {
		return object.GetName() == name && (namespace == "" || object.GetNamespace() == namespace)
	})
}
