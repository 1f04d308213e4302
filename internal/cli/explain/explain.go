// Package explain says why a pod is where it is, or why it is nowhere.
package explain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/spreadpack/spreadpack/internal/cluster/diagnose"
	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/placement"
)

// Report explains one pod. For a workload it lists all pods, and explains the newest
// of those that have got least far.
type Report struct {
	Replicas []Pod `json:"replicas,omitempty"`
	Pod      Pod   `json:"pod"`

	// Obstacles are what delays the pod or its workload, apart from scheduling.
	Obstacles []diagnose.Cause `json:"obstacles,omitempty"`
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
	// UnavailableScheduler is the profile that was down when the pod was created, and in whose place Scheduler got it.
	UnavailableScheduler string `json:"unavailableScheduler,omitempty"`
	// SchedulerSaid is what its own scheduler wrote when it last found no node for the pod.
	SchedulerSaid string `json:"schedulerSaid,omitempty"`
}

// IsWell reports whether the pod has a node, and nothing is stuck for good.
func (r *Report) IsWell() bool {
	return r.Pod.Node != "" && !slices.ContainsFunc(r.Obstacles, func(c diagnose.Cause) bool {
		_, notCreated := c.Fact.(diagnose.NotCreated)
		return notCreated || c.Lasts()
	})
}

// Explain says why the target's pod is on its node, or why it has none. For a workload it explains the newest of the pods
// that have got least far. An empty namespace means whichever one has the target. If the pod has a node, Explain
// removes the pod from cluster, which is only a copy in memory.
func Explain(ctx context.Context, cluster *world.World, namespace string, target Target) (*Report, error) {
	pods, err := target.pods(cluster, namespace)
	// A workload with no pods has an explanation too, if something shows why they are missing.
	var empty *noPods
	if errors.As(err, &empty) {
		obstacles := slices.Concat(diagnose.NotCreatedOf(cluster, empty.ID), diagnose.KubeletRefusals(cluster, empty.ID))
		if obstacles != nil {
			return &Report{Pod: Pod{Namespace: empty.Namespace}, Obstacles: obstacles}, nil
		}
	}
	if err != nil {
		return nil, err
	}
	pod := slices.MinFunc(pods, func(a, b *v1.Pod) int {
		return cmp.Or(stage(a)-stage(b), b.CreationTimestamp.Compare(a.CreationTimestamp.Time))
	})
	report := &Report{Pod: describe(cluster, pod)}
	if target.kind != workload.Pod {
		report.Obstacles = diagnose.NotCreatedOf(cluster, workload.Of(pod))
		for _, replica := range pods {
			report.Replicas = append(report.Replicas, describe(cluster, replica))
		}
	}
	// A kubelet that refuses the workload's pods may be why this one has failed or not started.
	if pod.Status.Phase == v1.PodPending || pod.Status.Phase == v1.PodFailed {
		report.Obstacles = append(report.Obstacles, diagnose.KubeletRefusals(cluster, workload.Of(pod))...)
	}
	if pod.Spec.NodeName != "" {
		return report, report.explainBound(ctx, cluster, pod)
	}
	return report, report.explainUnbound(ctx, cluster, pod)
}

// explainBound adds what a pod that has a node still waits for, and how the nodes would rank for it today.
func (r *Report) explainBound(ctx context.Context, cluster *world.World, pod *v1.Pod) (err error) {
	r.WaitsFor = waitsFor(pod)
	if r.WaitsFor != nil {
		r.Obstacles = append(r.Obstacles, diagnose.NotStarted(cluster, pod)...)
	}
	r.Ranking, err = rank(ctx, cluster, pod)
	return err
}

// explainUnbound adds why a pod has no node, and which nodes it would fit now.
func (r *Report) explainUnbound(ctx context.Context, cluster *world.World, pod *v1.Pod) error {
	causes, fits, err := diagnose.Pending(ctx, cluster, pod)
	r.Causes = append(diagnose.FindSchedulers(cluster).Unserved(pod.Spec.SchedulerName), causes...)
	r.Fits = fits
	if node := pod.Status.NominatedNodeName; node != "" {
		cluster.Note("The pod is nominated for %s, where it waits for preempted pods to leave or for its volumes.", node)
	}
	return err
}

// stage says how far a pod has got: 0 if it waits for a node, 1 if it has a node but has not started, and 2 otherwise.
func stage(pod *v1.Pod) int {
	switch {
	case pod.Spec.NodeName == "" && !workload.IsFinished(pod):
		return 0
	case pod.Status.Phase == v1.PodPending:
		return 1
	}
	return 2
}

// describe returns where a pod is, and what its annotations and conditions say about its scheduling.
func describe(cluster *world.World, pod *v1.Pod) Pod {
	described := Pod{
		Namespace: pod.Namespace, Name: pod.Name, Scheduler: pod.Spec.SchedulerName, Phase: string(cmp.Or(pod.Status.Phase, v1.PodPending)),
		Node: pod.Spec.NodeName, Recorded: pod.Annotations[placement.Annotation], DeletionCost: pod.Annotations[v1.PodDeletionCost],
		UnavailableScheduler: placement.FellBackFrom(pod),
	}
	// The condition of a gated pod is written by the API server, and not by a scheduler.
	_, scheduled := podutil.GetPodCondition(&pod.Status, v1.PodScheduled)
	if scheduled != nil && scheduled.Status == v1.ConditionFalse && scheduled.Reason != v1.PodReasonSchedulingGated {
		described.SchedulerSaid = scheduled.Message
	}
	if node := world.Get[*v1.Node](cluster, "", described.Node); node != nil {
		profile := cluster.SpreadProfile(placement.SchedulerOf(pod))
		described.Zone = profile.Zone(node)
		described.Pool = profile.Policy.Pool(node)
	}
	return described
}

// waitsFor returns what a bound pod waits for, with a line for each container that holds it up. It returns nil unless the pod is Pending.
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
		// PodInitializing says only that an init container has yet to finish, and that container is named itself.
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
		return []string{"the kubelet, which has not said more; the pod's events may"}
	}
	return waits
}
