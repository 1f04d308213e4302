package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"

	"github.com/spreadpack/spreadpack/internal/cluster/manifest"
	"github.com/spreadpack/spreadpack/internal/cluster/snapshot"
	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/phrase"
	"github.com/spreadpack/spreadpack/internal/placement"
)

// Target is a pod, or a workload that stands for its pods.
type Target struct{ kind, name string }

// spellings maps kubectl's singular and short names to kinds.
var spellings = map[string]string{
	"pod": workload.Pod, "po": workload.Pod, "deployment": workload.Deployment, "deploy": workload.Deployment,
	"statefulset": workload.StatefulSet, "sts": workload.StatefulSet, "daemonset": workload.DaemonSet, "ds": workload.DaemonSet,
	"job": workload.Job, "cronjob": workload.CronJob, "cj": workload.CronJob, "rollout": workload.Rollout, "ro": workload.Rollout,
}

// ParseTarget parses a pod's NAME, or KIND/NAME.
func ParseTarget(text string) (Target, error) {
	given, name, hasKind := strings.Cut(text, "/")
	if !hasKind {
		given, name = "pod", text
	}
	// As with kubectl, the kind may have a group and be in the plural, as in "deployments.apps".
	spelling, _, _ := strings.Cut(strings.ToLower(given), ".")
	kind := cmp.Or(spellings[spelling], spellings[strings.TrimSuffix(spelling, "s")])
	if kind == "" {
		return Target{}, fmt.Errorf("cannot explain the kind %q; name a pod, deployment, statefulset, daemonset, job, cronjob or rollout, and give its namespace with -n", given)
	}
	return Target{kind, name}, nil
}

// has reports whether a pod is the target, or belongs to it. It ignores namespaces.
func (t Target) has(pod *v1.Pod) bool {
	owner := workload.Of(pod)
	switch t.kind {
	case workload.Pod:
		return pod.Name == t.name
	case workload.CronJob:
		return workload.CronJobOf(owner) == t.name
	}
	if owner.Kind != t.kind || owner.Name != t.name {
		return false
	}
	// A Job's pods are meant to end, so those that have ended still belong to it.
	return t.kind == workload.Job || !placement.IsLeaving(pod)
}

// pods returns the target's pods, of which there is at least one, or an error. With an empty namespace,
// the target must exist in exactly one namespace. The error is a *noPods if the workload exists but has no pods.
func (t Target) pods(cluster *world.World, namespace string) (pods []*v1.Pod, err error) {
	// namespaces has every namespace with such pods, even if the user has asked for another.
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
	isUnambiguous := namespace != "" || len(namespaces) == 1
	if len(pods) > 0 && isUnambiguous {
		return pods, nil
	}
	// What follows only chooses the most helpful error.
	kind := strings.ToLower(t.kind)
	// declared is a workload of that name, which may be of another kind than the user has asked for.
	declared := named(cluster, namespace, t.name)
	if len(pods) == 0 && declared.Kind == t.kind {
		return nil, &noPods{declared}
	}
	if why := cluster.Lacks("pods"); why != "" {
		return nil, fmt.Errorf("%s; make one with: %s", why, snapshot.Command)
	}
	switch {
	case len(namespaces) == 1:
		return nil, fmt.Errorf("%s/%s is in the namespace %s; choose it with -n", kind, t.name, namespaces[0])
	case len(namespaces) > 1:
		return nil, fmt.Errorf("%s/%s is in the namespaces %s; choose one with -n", kind, t.name, phrase.List(namespaces))
	case declared.Kind != "":
		return nil, fmt.Errorf("there is no %s named %q; did you mean %s/%s?", kind, t.name, strings.ToLower(declared.Kind), t.name)
	}
	return nil, fmt.Errorf("there is no %s named %q in any namespace", kind, t.name)
}

// noPods is the error for a workload that exists, but has no pods.
type noPods struct{ workload.ID }

func (e *noPods) Error() string {
	return fmt.Sprintf("the %s %s has no pods to explain; if it should have, its events say why they were not created", e.Kind, e.Name)
}

// named returns a Deployment, StatefulSet, DaemonSet or CronJob of that name, or the zero ID. An empty namespace matches any.
func named(cluster *world.World, namespace, name string) workload.ID {
	return cmp.Or(
		find[*appsv1.Deployment](cluster, workload.Deployment, namespace, name), find[*appsv1.StatefulSet](cluster, workload.StatefulSet, namespace, name),
		find[*appsv1.DaemonSet](cluster, workload.DaemonSet, namespace, name), find[*batchv1.CronJob](cluster, workload.CronJob, namespace, name))
}

// find returns the ID of the first object of type T that has the name, or the zero ID. An empty namespace matches any.
func find[T manifest.Object](cluster *world.World, kind, namespace, name string) workload.ID {
	for _, object := range world.All[T](cluster) {
		if object.GetName() == name && (namespace == "" || object.GetNamespace() == namespace) {
			return workload.ID{Kind: kind, Namespace: object.GetNamespace(), Name: name}
		}
	}
	return workload.ID{}
}
