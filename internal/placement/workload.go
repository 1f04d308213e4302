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
	// owner is the pod's Deployment or Argo Rollout, and else its controller.
	// With revision, it names the controller either way.
	owner    group
	tenant   group
	revision revision
	slot     Slot
}

// member returns the groups that the pod belongs to. It leaves the slot at 0, for Index.read to fill in.
func (p *Policy) member(pod *v1.Pod) member {
	var m member
	m.owner, m.revision = ownerOf(pod)
	if key, value := firstLabel(pod.Labels, p.WorkloadLabels); value != "" {
		m.labelled = groupOf(key, pod.Namespace, value)
	}
	if name := p.Tenant(pod); name != "" {
		m.tenant = groupOf("by tenant", "", name)
	}
	return m
}

// ownerOf returns the group of the pod's Deployment or Argo Rollout, else that of its controller, else noGroup.
// The revision tells which ReplicaSet the pod has, and is notReplicaSet if it has none.
func ownerOf(pod *v1.Pod) (group, revision) {
	controller := metav1.GetControllerOfNoCopy(pod)
	if controller == nil || controller.UID == "" {
		return noGroup, notReplicaSet
	}
	owner := groupOf("by controller", pod.Namespace, string(controller.UID))
	if !isReplicaSet(controller) {
		return owner, notReplicaSet
	}
	// A group is a 64-bit hash, and the revision is the low 32 bits of the ReplicaSet's. max keeps it from being
	// notReplicaSet by chance.
	replicaSet := max(revision(owner), notReplicaSet+1)
	// The kinds differ if the ReplicaSet belongs to a Deployment or a Rollout. All its revisions share one group.
	if kind, name := NameOfOwner(pod); kind != controller.Kind {
		return groupOf(kind, pod.Namespace, name), replicaSet
	}
	return owner, replicaSet
}

// An Owner stands for a pod's Deployment in all its revisions, or else for its
// controller. It means nothing outside this process.
type Owner group

// OwnerOf returns the pod's owner, and false if it has none.
func OwnerOf(pod *v1.Pod) (Owner, bool) {
	owner, _ := ownerOf(pod)
	return Owner(owner), owner != noGroup
}

// IsLeaving reports whether the pod is terminating or finished. Such a pod must
// not hold its zone against its own replacement.
func IsLeaving(pod *v1.Pod) bool {
	return pod.DeletionTimestamp != nil || pod.Status.Phase == v1.PodSucceeded || pod.Status.Phase == v1.PodFailed
}

// IsReplaced reports whether the pod is leaving, or is marked to leave once its
// replacement is ready. It is then neither a peer nor a tenant's host.
func IsReplaced(pod *v1.Pod) bool { return IsLeaving(pod) || IsMarked(pod) }

// ArgoHashLabel is to an Argo Rollout what pod-template-hash is to a Deployment.
const ArgoHashLabel = "rollouts-pod-template-hash"

// A Workload names the pods that are spread as one, in all their revisions.
type Workload struct {
	// Label is the key of the workload label that joins the pods, and Name its value.
	// If they have no such label, Label is empty, and Kind and Name are their owner's.
	Label                 string
	Kind, Namespace, Name string
}

// WorkloadOf returns the pod's workload.
func (p *Policy) WorkloadOf(pod *v1.Pod) Workload {
	if key, value := firstLabel(pod.Labels, p.WorkloadLabels); value != "" {
		return Workload{Label: key, Kind: "Workload", Namespace: pod.Namespace, Name: value}
	}
	kind, name := NameOfOwner(pod)
	return Workload{Kind: kind, Namespace: pod.Namespace, Name: name}
}

// NameOfOwner returns the pod's Deployment or Argo Rollout, else its controller, else the
// pod itself. It needs no lookup, because each revision is named <deployment>-<hash>.
func NameOfOwner(pod *v1.Pod) (kind, name string) {
	controller := metav1.GetControllerOfNoCopy(pod)
	if controller == nil {
		return "Pod", pod.Name
	}
	if isReplicaSet(controller) {
		if name, found := strings.CutSuffix(controller.Name, "-"+pod.Labels[ArgoHashLabel]); found {
			return "Rollout", name
		}
		if name, found := strings.CutSuffix(controller.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]); found {
			return "Deployment", name
		}
	}
	return controller.Kind, controller.Name
}

func isReplicaSet(controller *metav1.OwnerReference) bool {
	return controller.Kind == "ReplicaSet" && controller.APIVersion == "apps/v1"
}

// PlaceholderLabel is on the pods with which the rebalancer holds room. Its value says what for.
const PlaceholderLabel = "spreadpack.io/placeholder"

// IsPlaceholder reports whether the pod only holds room, and gives that up to any other.
func IsPlaceholder(pod *v1.Pod) bool {
	if pod.Labels[PlaceholderLabel] == "" {
		return false
	}
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner != nil && owner.Kind == "PodTemplate"
}
