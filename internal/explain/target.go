package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"

	"github.com/spreadpack/spreadpack/internal/diagnose"
	"github.com/spreadpack/spreadpack/internal/dryrun"
	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/snapshot"
)

// Target is a pod, or a workload that stands for its pods.
type Target struct{ kind, name string }

// spellings are kubectl's, with no plural and no group.
var spellings = map[string]string{
	"pod": "Pod", "po": "Pod", "deployment": "Deployment", "deploy": "Deployment",
	"statefulset": "StatefulSet", "sts": "StatefulSet", "daemonset": "DaemonSet", "ds": "DaemonSet", "job": "Job",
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
		return Target{}, fmt.Errorf("cannot explain the kind %q; name a pod, deployment, statefulset, daemonset or job, and give its namespace with -n", given)
	}
	return Target{kind, name}, nil
}

func (t Target) has(pod *v1.Pod) bool {
	if t.kind == "Pod" {
		return pod.Name == t.name
	}
	return dryrun.WorkloadOf(pod) == dryrun.Workload{Kind: t.kind, Namespace: pod.Namespace, Name: t.name} && (t.kind == "Job" || !placement.IsLeaving(pod))
}

// pods returns at least one pod, or an error.
func (t Target) pods(snap *snapshot.Snapshot, namespace string) (pods []*v1.Pod, err error) {
	var namespaces []string
	for _, pod := range snapshot.All[*v1.Pod](snap) {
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
	if why := snap.Lacks("pods"); why != "" {
		return nil, fmt.Errorf("%s; make one with: %s", why, snapshot.Command)
	}
	switch declared := kindNamed(snap, namespace, t.name); {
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

// kindNamed returns the kind of the Deployment or StatefulSet of that name, or "".
func kindNamed(snap *snapshot.Snapshot, namespace, name string) string {
	for _, object := range snap.Objects {
		if object.GetName() != name || namespace != "" && object.GetNamespace() != namespace {
			continue
		}
		switch object.(type) {
		case *appsv1.Deployment:
			return "Deployment"
		case *appsv1.StatefulSet:
			return "StatefulSet"
		}
	}
	return ""
}
