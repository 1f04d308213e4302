package placement

import (
	"hash/maphash"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A group names a set of pods: a workload, a tenant, a ReplicaSet or a
// Deployment. It is a 64-bit hash, which keeps the index small and free of
// pointers. Among a million groups the chance that any two collide is 3 in 10^8,
// and a collision could only bend a preference.
type group uint64

const noGroup group = 0

var groupSeed = maphash.MakeSeed()

func groupOf(kind, namespace, name string) group {
	return group(maphash.Comparable(groupSeed, [...]string{kind, namespace, name}))
}

// membership is the groups that one pod belongs to.
type membership struct {
	workload   group
	tenant     group
	replicaSet group
	deployment group
}

func (p *Policy) membership(pod *v1.Pod) membership {
	var m membership
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && owner.UID != "" {
		m.workload = groupOf("controller", pod.Namespace, string(owner.UID))
		if owner.Kind == "ReplicaSet" && owner.APIVersion == "apps/v1" {
			m.replicaSet = m.workload
			m.deployment = deploymentOf(pod, owner.Name)
		}
	}
	if key, value := firstLabel(pod.Labels, p.WorkloadLabels); value != "" {
		m.workload = groupOf("label "+key, pod.Namespace, value)
	}
	if _, value := firstLabel(pod.Labels, p.TenantLabels); value != "" {
		m.tenant = groupOf("tenant", "", value)
	}
	return m
}

// deploymentOf needs no ReplicaSet lookup: the Deployment controller names each
// revision <deployment>-<pod-template-hash>.
func deploymentOf(pod *v1.Pod, replicaSet string) group {
	hash := pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]
	prefix, found := strings.CutSuffix(replicaSet, hash)
	if hash == "" || !found {
		return noGroup
	}
	return groupOf("deployment", pod.Namespace, prefix)
}

// isLeaving reports whether the pod is terminating or finished. Such a pod must
// not hold its zone against its own replacement.
func isLeaving(pod *v1.Pod) bool {
	return pod.DeletionTimestamp != nil || pod.Status.Phase == v1.PodSucceeded || pod.Status.Phase == v1.PodFailed
}

// isNodeAgent reports whether the pod comes with its node. Counting it would
// make every node a host of its tenant.
func isNodeAgent(pod *v1.Pod) bool {
	if _, mirror := pod.Annotations[v1.MirrorPodAnnotationKey]; mirror {
		return true
	}
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner != nil && owner.Kind == "DaemonSet"
}
