package placement

import (
	"hash/maphash"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A group names a set of pods: those of one workload label, owner or
// tenant. It is a 64-bit hash, which keeps the index small and free of
// pointers. Among a million groups the chance that any two collide is 3 in 10^8,
// and a collision could only bend a preference.
type group uint64

const noGroup group = 0

var groupSeed = maphash.MakeSeed()

func groupOf(kind, namespace, name string) group {
	return group(maphash.Comparable(groupSeed, [...]string{kind, namespace, name}))
}

// A revision tells the ReplicaSets of one Deployment apart.
type revision uint32

// notReplicaSet is the revision of pods with any other controller, or none.
const notReplicaSet revision = 0

// member is the groups that a pod belongs to.
type member struct {
	labelled group
	// owner is the pod's Deployment if it has one, and else its controller.
	// With revision, it names the controller either way.
	owner    group
	tenant   group
	revision revision
	slot     Slot
}

// member reads all but the slot, which depends on the node.
func (p *Policy) member(pod *v1.Pod) member {
	var m member
	if controller := metav1.GetControllerOfNoCopy(pod); controller != nil && controller.UID != "" {
		m.owner = groupOf("by controller", pod.Namespace, string(controller.UID))
		if isReplicaSet(controller) {
			m.revision = max(revision(m.owner), notReplicaSet+1)
		}
		if name := DeploymentName(pod, controller); name != "" {
			m.owner = groupOf("by deployment", pod.Namespace, name)
		}
	}
	if key, value := firstLabel(pod.Labels, p.WorkloadLabels); value != "" {
		m.labelled = groupOf(key, pod.Namespace, value)
	}
	if name := p.Tenant(pod); name != "" {
		m.tenant = groupOf("by tenant", "", name)
	}
	return m
}

// PeersOf returns a test for the pods that count as pod's peers.
func (p *Policy) PeersOf(pod *v1.Pod) func(*v1.Pod) bool {
	own := p.member(pod)
	return func(other *v1.Pod) bool {
		if other.Namespace != pod.Namespace || IsLeaving(other) {
			return false
		}
		m := p.member(other)
		if own.labelled != noGroup {
			return m.labelled == own.labelled
		}
		return own.owner != noGroup && m.owner == own.owner && m.revision == own.revision
	}
}

func isReplicaSet(controller *metav1.OwnerReference) bool {
	return controller.Kind == "ReplicaSet" && controller.APIVersion == "apps/v1"
}

// DeploymentName returns the Deployment behind a pod's controller, or "". It
// needs no lookup: each revision is named <deployment>-<pod-template-hash>.
func DeploymentName(pod *v1.Pod, controller *metav1.OwnerReference) string {
	name, found := strings.CutSuffix(controller.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey])
	if !found || !isReplicaSet(controller) {
		return ""
	}
	return name
}

// IsLeaving reports whether the pod is terminating or finished. Such a pod must
// not hold its zone against its own replacement.
func IsLeaving(pod *v1.Pod) bool {
	return pod.DeletionTimestamp != nil || pod.Status.Phase == v1.PodSucceeded || pod.Status.Phase == v1.PodFailed
}

// IsNodeAgent reports whether the pod comes with its node. Counting it would
// make every node a host of its tenant.
func IsNodeAgent(pod *v1.Pod) bool {
	if _, mirror := pod.Annotations[v1.MirrorPodAnnotationKey]; mirror {
		return true
	}
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner != nil && owner.Kind == "DaemonSet"
}
