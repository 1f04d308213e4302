// Package workload knows how controllers own, revise and remove pods.
package workload

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/spreadpack/spreadpack/internal/placement"
)

// The kinds that get more than the usual treatment.
const (
	Pod         = "Pod"
	Deployment  = "Deployment"
	Rollout     = "Rollout"
	StatefulSet = "StatefulSet"
	DaemonSet   = "DaemonSet"
	Job         = "Job"
	CronJob     = "CronJob"
)

// ID names what a user thinks of as a pod's owner.
type ID struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// Of returns the pod's Deployment or Argo Rollout, else its controller, else the pod.
func Of(pod *v1.Pod) ID {
	kind, name := placement.NameOfOwner(pod)
	return ID{kind, pod.Namespace, name}
}

// TemplateOf returns the pod template of a Deployment, StatefulSet or DaemonSet, or else nil.
func TemplateOf(object metav1.Object) *v1.PodTemplateSpec {
	switch object := object.(type) {
	case *appsv1.Deployment:
		return &object.Spec.Template
	case *appsv1.StatefulSet:
		return &object.Spec.Template
	case *appsv1.DaemonSet:
		return &object.Spec.Template
	}
	return nil
}

// ReplicasOf returns how many pods a Deployment or StatefulSet wants, and 0 for anything else.
func ReplicasOf(object metav1.Object) int {
	switch object := object.(type) {
	case *appsv1.Deployment:
		return int(*object.Spec.Replicas)
	case *appsv1.StatefulSet:
		return int(*object.Spec.Replicas)
	}
	return 0
}

// CronJobOf returns the name of the CronJob behind a Job, or "". The controller
// names each Job after its CronJob and the minute for which it was scheduled.
func CronJobOf(job ID) string {
	i := strings.LastIndex(job.Name, "-")
	if job.Kind != Job || i < 0 {
		return ""
	}
	if _, err := strconv.ParseUint(job.Name[i+1:], 10, 64); err != nil {
		return ""
	}
	return job.Name[:i]
}

func (id ID) String() string { return fmt.Sprintf("%s %s/%s", id.Kind, id.Namespace, id.Name) }

// Compare orders workloads by namespace, name and kind.
func (id ID) Compare(other ID) int {
	return cmp.Or(cmp.Compare(id.Namespace, other.Namespace), cmp.Compare(id.Name, other.Name), cmp.Compare(id.Kind, other.Kind))
}

// IsAtWork reports whether the pod holds room on a node.
func IsAtWork(pod *v1.Pod) bool { return pod.Spec.NodeName != "" && !IsFinished(pod) }

// IsFinished reports whether the pod has given its resources back.
func IsFinished(pod *v1.Pod) bool {
	return pod.Status.Phase == v1.PodSucceeded || pod.Status.Phase == v1.PodFailed
}

// Newest returns the pod that was created last.
func Newest(pods []*v1.Pod) *v1.Pod {
	return slices.MaxFunc(pods, func(a, b *v1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
}

// GroupBy groups pods by the workload that of gives them, and yields the groups sorted by namespace and name.
func GroupBy(pods []*v1.Pod, of func(*v1.Pod) ID) iter.Seq2[ID, []*v1.Pod] {
	groups := map[ID][]*v1.Pod{}
	for _, pod := range pods {
		id := of(pod)
		groups[id] = append(groups[id], pod)
	}
	return func(yield func(ID, []*v1.Pod) bool) {
		for _, id := range slices.SortedFunc(maps.Keys(groups), ID.Compare) {
			if !yield(id, groups[id]) {
				return
			}
		}
	}
}

// IsUnschedulable reports whether a scheduler has found no node for a pod that still wants one.
func IsUnschedulable(pod *v1.Pod) bool {
	_, c := podutil.GetPodCondition(&pod.Status, v1.PodScheduled)
	return c != nil && c.Reason == v1.PodReasonUnschedulable && pod.Spec.NodeName == "" && !placement.IsLeaving(pod)
}
