// Package explain says why a pod is where it is, or why it is nowhere.
package explain

import (
	"cmp"
	"context"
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

// Report explains one pod. For a Deployment it lists all pods, and explains the
// newest that has no node, or else the newest.
type Report struct {
	Replicas []Pod `json:"replicas,omitempty"`
	Pod      Pod   `json:"pod"`

	// Causes and Fits are for a pod with no node.
	Causes []diagnose.Cause `json:"causes,omitempty"`
	Fits   []string         `json:"fits,omitempty"`
	// WaitsFor is for a pod that has a node but has not started.
	WaitsFor []string `json:"waitsFor,omitempty"`
	// Ranking is for a pod with a node.
	Ranking *Ranking `json:"ranking,omitempty"`
}

// Pod is where a pod is, and what was recorded when it was bound.
type Pod struct {
	Namespace    string `json:"namespace"`
	Name         string `json:"name"`
	Scheduler    string `json:"scheduler"`
	Phase        string `json:"phase"`
	Node         string `json:"node,omitempty"`
	Zone         string `json:"zone,omitempty"`
	Pool         string `json:"pool,omitempty"`
	Recorded     string `json:"recorded,omitempty"`
	DeletionCost string `json:"deletionCost,omitempty"`
}

// Explain takes "NAME", "pod/NAME" or "deployment/NAME". An empty namespace
// means whichever one has that name.
func Explain(ctx context.Context, cluster *dryrun.Cluster, namespace, target string) (*Report, error) {
	pods, isDeployment, err := find(cluster.Snapshot, namespace, target)
	if err != nil {
		return nil, err
	}
	pod := slices.MinFunc(pods, func(a, b *v1.Pod) int {
		return cmp.Or(min(len(a.Spec.NodeName), 1)-min(len(b.Spec.NodeName), 1), b.CreationTimestamp.Compare(a.CreationTimestamp.Time))
	})
	report := &Report{Pod: describe(cluster, pod)}
	if isDeployment {
		for _, replica := range pods {
			report.Replicas = append(report.Replicas, describe(cluster, replica))
		}
	}

	if pod.Spec.NodeName != "" {
		report.WaitsFor = waitsFor(pod)
		report.Ranking, err = rank(ctx, cluster, pod)
		return report, err
	}
	causes, fits, err := diagnose.Pending(ctx, cluster, pod)
	report.Causes = append(diagnose.FindSchedulers(cluster).Unserved(pod.Spec.SchedulerName), causes...)
	for _, node := range fits {
		report.Fits = append(report.Fits, node.Node().Name)
	}
	if node := pod.Status.NominatedNodeName; node != "" {
		cluster.Note("The pod is nominated for %s, where it waits for preempted pods to leave or for its volumes.", node)
	}
	return report, err
}

func find(snap *snapshot.Snapshot, namespace, target string) (pods []*v1.Pod, isDeployment bool, err error) {
	kind, name, hasKind := strings.Cut(target, "/")
	if !hasKind {
		kind, name = "pod", target
	}
	switch strings.TrimSuffix(strings.ToLower(kind), ".apps") {
	case "pod", "pods", "po":
	case "deployment", "deployments", "deploy":
		isDeployment = true
	default:
		return nil, false, fmt.Errorf("cannot explain a %s; name one of its pods, or deployment/NAME", kind)
	}
	var namespaces []string
	for _, pod := range snapshot.All[*v1.Pod](snap) {
		matches := pod.Name == name
		if isDeployment {
			matches = dryrun.WorkloadOf(pod) == dryrun.Workload{Kind: "Deployment", Namespace: pod.Namespace, Name: name} && !placement.IsLeaving(pod)
		}
		if matches && !slices.Contains(namespaces, pod.Namespace) {
			namespaces = append(namespaces, pod.Namespace)
		}
		if matches && (namespace == "" || pod.Namespace == namespace) {
			pods = append(pods, pod)
		}
	}
	switch {
	case len(pods) > 0 && (namespace != "" || len(namespaces) == 1):
		return pods, isDeployment, nil
	case len(namespaces) > 0:
		return nil, false, fmt.Errorf("%s/%s is in the namespace %s; choose with -n", kind, name, strings.Join(namespaces, " and in "))
	}
	for _, d := range snapshot.All[*appsv1.Deployment](snap) {
		if isDeployment && d.Name == name && (namespace == "" || d.Namespace == namespace) {
			return nil, false, fmt.Errorf("the Deployment %s has no pods to explain; if it should have, kubectl describe shows why they were not created", name)
		}
	}
	return nil, false, fmt.Errorf("there is no %s named %q in any namespace", kind, name)
}

func describe(cluster *dryrun.Cluster, pod *v1.Pod) Pod {
	p := Pod{
		Namespace: pod.Namespace, Name: pod.Name, Scheduler: pod.Spec.SchedulerName, Phase: string(cmp.Or(pod.Status.Phase, v1.PodPending)),
		Node: pod.Spec.NodeName, Recorded: pod.Annotations[placement.Annotation], DeletionCost: pod.Annotations[v1.PodDeletionCost],
	}
	if node := snapshot.Get[*v1.Node](cluster.Snapshot, "", p.Node); node != nil {
		policy := cluster.SpreadProfile(p.Scheduler).Policy
		p.Zone, p.Pool = policy.Zone(node), policy.Pool(node)
	}
	return p
}

// waitsFor returns what a bound pod that is still Pending waits for.
func waitsFor(pod *v1.Pod) (waits []string) {
	if pod.Status.Phase != v1.PodPending {
		return nil
	}
	for i, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		isInit := i < len(pod.Status.InitContainerStatuses)
		name := fmt.Sprintf("container %s (%s)", status.Name, status.Image)
		if isInit {
			name = "init " + name
		}
		switch state := status.State; {
		case state.Waiting != nil && state.Waiting.Reason != "PodInitializing":
			waits = append(waits, strings.TrimSuffix(fmt.Sprintf("%s: %s: %s", name, state.Waiting.Reason, state.Waiting.Message), ": "))
		case isInit && state.Running != nil && !status.Ready:
			waits = append(waits, name+": still running")
		case isInit && state.Terminated != nil && state.Terminated.ExitCode != 0:
			waits = append(waits, fmt.Sprintf("%s: exited with code %d", name, state.Terminated.ExitCode))
		}
	}
	if len(waits) == 0 {
		return []string{"the kubelet, which has not said more; kubectl describe shows the pod's events"}
	}
	return waits
}
