package dryrun

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/component-helpers/storage/ephemeral"
	volumehelper "k8s.io/component-helpers/storage/volume"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	"k8s.io/utils/ptr"

	"github.com/spreadpack/spreadpack/internal/snapshot"
)

// judgeable returns a copy of pod without the volumes and devices of which the
// snapshot knows too little. The filters would take those for missing, and give
// a false cause.
func (c *Cluster) judgeable(pod *v1.Pod) *v1.Pod {
	pod = pod.DeepCopy()
	pod.Spec.Volumes = slices.DeleteFunc(pod.Spec.Volumes, func(volume v1.Volume) bool {
		why := c.whyNotVolume(pod, &volume)
		if why != "" {
			c.Note("Some volumes were not judged, because %s.", why)
		}
		return why != ""
	})
	pod.Spec.ResourceClaims = slices.DeleteFunc(pod.Spec.ResourceClaims, func(claim v1.PodResourceClaim) bool {
		why := cmp.Or(c.Snapshot.Lacks("resourceclaims"), c.Snapshot.Lacks("resourceslices"), c.Snapshot.Lacks("deviceclasses"))
		if name, _, err := resourceclaim.Name(pod, &claim); why == "" && claim.ResourceClaimTemplateName != nil &&
			(err != nil || snapshot.Get[*resourcev1.ResourceClaim](c.Snapshot, pod.Namespace, ptr.Deref(name, "")) == nil) {
			why = "their claims are made only once the pod exists"
		}
		if why != "" {
			c.Note("Some devices were not judged, because %s.", why)
		}
		return why != ""
	})
	if why := c.Snapshot.Lacks("namespaces"); why != "" && selectsNamespaces(pod) {
		c.Note("The namespace selectors of affinity rules match nothing, because %s.", why)
	}
	return pod
}

// ClaimName returns the claim that a pod's volume uses, or "".
func ClaimName(pod *v1.Pod, volume *v1.Volume) string {
	switch {
	case volume.PersistentVolumeClaim != nil:
		return volume.PersistentVolumeClaim.ClaimName
	case volume.Ephemeral != nil:
		return ephemeral.VolumeClaimName(pod, volume)
	}
	return ""
}

func (c *Cluster) whyNotVolume(pod *v1.Pod, volume *v1.Volume) string {
	name := ClaimName(pod, volume)
	if name == "" {
		return ""
	}
	claim := snapshot.Get[*v1.PersistentVolumeClaim](c.Snapshot, pod.Namespace, name)
	switch {
	case volume.Ephemeral != nil && (claim == nil || c.isSimulated(pod) && ephemeral.VolumeIsForPod(pod, claim) != nil):
		return "their claims are made only once the pod exists"
	case claim == nil:
		return c.Snapshot.Lacks("persistentvolumeclaims")
	case snapshot.Get[*v1.PersistentVolume](c.Snapshot, "", claim.Spec.VolumeName) != nil:
		return ""
	case claim.Spec.VolumeName != "":
		return c.Snapshot.Lacks("persistentvolumes")
	}
	if c.provisioned[claim.UID] {
		return "their shared claims get a volume only once a first pod has a node"
	}
	// A claim that does not exist yet may be bound before the scheduler is asked.
	isNew, className := claim.CreationTimestamp.IsZero(), volumehelper.GetPersistentVolumeClaimClass(claim)
	class := snapshot.Get[*storagev1.StorageClass](c.Snapshot, "", className)
	switch {
	case c.Snapshot.Lacks("storageclasses") != "" && class == nil:
		return c.Snapshot.Lacks("storageclasses")
	case isNew && (className == "" && c.mayHaveClasslessVolume() || class != nil && *class.VolumeBindingMode == storagev1.VolumeBindingImmediate):
		return "their claims get a volume before the pod is scheduled"
	}
	return ""
}

func (c *Cluster) isSimulated(pod *v1.Pod) bool {
	twin := c.Snapshot.Twin(pod)
	return twin == nil || twin.GetUID() != pod.UID
}

func (c *Cluster) mayHaveClasslessVolume() bool {
	return c.Snapshot.Lacks("persistentvolumes") != "" || slices.ContainsFunc(snapshot.All[*v1.PersistentVolume](c.Snapshot), func(volume *v1.PersistentVolume) bool {
		return volumehelper.GetPersistentVolumeClass(volume) == "" && volume.Status.Phase != v1.VolumeBound
	})
}

// provision stands in for a provisioner, for a placed pod's claims that several
// nodes may mount. The scheduler holds an unbound claim to its first pod's node.
func (c *Cluster) provision(pod *v1.Pod) {
	for _, volume := range pod.Spec.Volumes {
		claim := snapshot.Get[*v1.PersistentVolumeClaim](c.Snapshot, pod.Namespace, ClaimName(pod, &volume))
		if claim != nil && (slices.Contains(claim.Spec.AccessModes, v1.ReadWriteMany) || slices.Contains(claim.Spec.AccessModes, v1.ReadOnlyMany)) {
			c.provisioned[claim.UID] = true
		}
	}
}

func selectsNamespaces(pod *v1.Pod) bool {
	var terms []v1.PodAffinityTerm
	if affinity := pod.Spec.Affinity; affinity != nil {
		terms = slices.Concat(
			ptr.Deref(affinity.PodAffinity, v1.PodAffinity{}).RequiredDuringSchedulingIgnoredDuringExecution,
			ptr.Deref(affinity.PodAntiAffinity, v1.PodAntiAffinity{}).RequiredDuringSchedulingIgnoredDuringExecution)
	}
	return slices.ContainsFunc(terms, func(term v1.PodAffinityTerm) bool { return term.NamespaceSelector.Size() > 0 })
}
