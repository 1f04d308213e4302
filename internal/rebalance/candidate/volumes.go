package candidate

import (
	"cmp"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/utils/ptr"

	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/placement"
)

// Data on a node is treated as the cluster autoscaler does, except that only a template's volumes count.
// One that a webhook has added is a sidecar's or an agent's, and holds no data.

// ownVolumes returns the pod's volumes whose content may matter. It leaves out a volume that a webhook has added to the
// template, and one that the pod says it can afford to lose.
func (j *Judge) ownVolumes(pod *v1.Pod) []v1.Volume {
	template := j.TemplateOf(pod)
	return slices.DeleteFunc(slices.Clone(pod.Spec.Volumes), func(volume v1.Volume) bool {
		isInjected := template != nil && !slices.ContainsFunc(template.Spec.Volumes, func(own v1.Volume) bool { return own.Name == volume.Name })
		return isInjected || placement.MayLose(pod, volume.Name)
	})
}

// scratchVolumeOf returns the name of a volume whose data a move would lose, or "". That is an emptyDir on disk, or a
// generic ephemeral volume.
func (j *Judge) scratchVolumeOf(pod *v1.Pod) string {
	for _, volume := range j.ownVolumes(pod) {
		isEmptyDirOnDisk := volume.EmptyDir != nil && volume.EmptyDir.Medium == v1.StorageMediumDefault
		if isEmptyDirOnDisk || volume.Ephemeral != nil {
			return volume.Name
		}
	}
	return ""
}

// hostPathHold returns a hold if the pod may have written to a hostPath volume, since that data would stay behind on the
// node.
func (j *Judge) hostPathHold(pod *v1.Pod) Hold {
	for _, volume := range j.ownVolumes(pod) {
		if path := volume.HostPath; path != nil && !isSocket(path) && mayWrite(pod, volume.Name) {
			return Hold{LocalVolume, volume.Name}
		}
	}
	return Hold{}
}

// isSocket reports whether a hostPath is a Unix socket, by its type or its name. A socket holds no data.
func isSocket(path *v1.HostPathVolumeSource) bool {
	return ptr.Deref(path.Type, "") == v1.HostPathSocket || strings.HasSuffix(path.Path, ".sock")
}

// mayWrite reports whether any container mounts the named volume for writing. It is also true if none mounts it, since a
// snapshot may have lost the mounts.
func mayWrite(pod *v1.Pod, volume string) bool {
	var mounts []v1.VolumeMount
	for container := range podutil.ContainerIter(&pod.Spec, podutil.AllContainers) {
		mounts = append(mounts, container.VolumeMounts...)
	}
	mounts = slices.DeleteFunc(mounts, func(mount v1.VolumeMount) bool { return mount.Name != volume })
	return len(mounts) == 0 || slices.ContainsFunc(mounts, func(mount v1.VolumeMount) bool { return !mount.ReadOnly })
}

// surgeVolumeHold returns a hold if the pod has a volume that a surge pod on another node could not use at the same time.
func (j *Judge) surgeVolumeHold(pod *v1.Pod) Hold {
	if hold := j.hostPathHold(pod); hold.Holds() {
		return Hold{Volume, hold.Detail}
	}
	for _, volume := range pod.Spec.Volumes {
		// The surge pod gets its own copy of these.
		getsOwnCopy := volume.EmptyDir != nil || volume.Ephemeral != nil || volume.HostPath != nil
		if !getsOwnCopy && !j.isShareable(pod.Namespace, volume) {
			return Hold{Volume, volume.Name}
		}
	}
	return Hold{}
}

// restartVolumeHold returns a hold if the pod has a volume that could not follow it to another node, or a claim that is
// not known.
func (j *Judge) restartVolumeHold(pod *v1.Pod) Hold {
	if hold := j.hostPathHold(pod); hold.Holds() {
		return hold
	}
	for _, volume := range pod.Spec.Volumes {
		// What is left to check is the claims that only one node at a time can use.
		if volume.PersistentVolumeClaim == nil || j.isShareable(pod.Namespace, volume) {
			continue
		}
		claim := world.Get[*v1.PersistentVolumeClaim](j.World, pod.Namespace, volume.PersistentVolumeClaim.ClaimName)
		switch {
		case claim == nil:
			return Hold{UnknownClaim, cmp.Or(j.Lacks("persistentvolumeclaims"), volume.PersistentVolumeClaim.ClaimName)}
		case isLocal(j.VolumeOf(claim)):
			return Hold{LocalVolume, volume.Name}
		}
		// A disk cannot follow the pod while another pod on the old node keeps it attached, which the scheduler does not
		// know.
		for _, other := range j.neighbours.in(pod.Namespace).pods {
			if other.UID != pod.UID && other.Spec.NodeName == pod.Spec.NodeName && slices.Contains(j.ClaimsOf(other), claim) {
				return Hold{SharedDisk, other.Name}
			}
		}
	}
	return Hold{}
}

// tiedVolumeHold returns a hold if the pod has a disk that only some nodes can use, such as a zonal one. Moving the pod
// could then win its workload no zone.
func (c *Candidate) tiedVolumeHold(pod *v1.Pod) Hold {
	j := c.judge
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim == nil {
			continue
		}
		claim := world.Get[*v1.PersistentVolumeClaim](j.World, pod.Namespace, volume.PersistentVolumeClaim.ClaimName)
		if claim != nil && !j.isShareable(pod.Namespace, volume) && world.IsTied(j.VolumeOf(claim)) {
			return Hold{Volume, volume.Name}
		}
	}
	return Hold{}
}

// isLocal reports whether the PersistentVolume, which may be nil, lies on a node's own disk.
func isLocal(volume *v1.PersistentVolume) bool {
	return volume != nil && (volume.Spec.HostPath != nil || volume.Spec.Local != nil)
}

// isShareable reports whether pods on two nodes can mount the volume at once, and see the same content.
func (j *Judge) isShareable(namespace string, v v1.Volume) bool {
	if v.PersistentVolumeClaim == nil {
		return v.ConfigMap != nil || v.Secret != nil || v.Projected != nil || v.DownwardAPI != nil || v.Image != nil || v.CSI != nil || v.NFS != nil || v.AzureFile != nil
	}
	claim := world.Get[*v1.PersistentVolumeClaim](j.World, namespace, v.PersistentVolumeClaim.ClaimName)
	if claim == nil || isLocal(j.VolumeOf(claim)) {
		return false
	}
	modes := claim.Spec.AccessModes
	// A claim that also allows ReadWriteOnce may be attached for writing, which shuts other nodes out.
	isReadOnly := v.PersistentVolumeClaim.ReadOnly || !slices.Contains(modes, v1.ReadWriteOnce)
	isSharedForReading := slices.Contains(modes, v1.ReadOnlyMany) && isReadOnly
	return slices.Contains(modes, v1.ReadWriteMany) || isSharedForReading
}
