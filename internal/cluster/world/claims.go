package world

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
)

// judgeable returns a copy of pod without the volumes and device claims of which the snapshot knows too little,
// and notes each omission. The filters would take those for missing, and give a false cause.
func (w *World) judgeable(pod *v1.Pod) *v1.Pod {
	judged := *pod
	pod = &judged
	pod.Spec.Volumes = slices.DeleteFunc(slices.Clone(pod.Spec.Volumes), func(volume v1.Volume) bool {
		why := w.whyNotVolume(pod, &volume)
		if why != "" {
			w.Note("Some volumes were not judged, because %s.", why)
		}
		return why != ""
	})
	pod.Spec.ResourceClaims = slices.DeleteFunc(slices.Clone(pod.Spec.ResourceClaims), func(claim v1.PodResourceClaim) bool {
		why := w.whyNotDevice(pod, &claim)
		if why != "" {
			w.Note("Some devices were not judged, because %s.", why)
		}
		return why != ""
	})
	if why := w.Lacks("namespaces"); why != "" && selectsNamespaces(pod) {
		w.Note("The namespace selectors of affinity rules match nothing, because %s.", why)
	}
	return pod
}

// whyNotDevice returns why the filters cannot judge one of the pod's device claims, or "" if they can.
func (w *World) whyNotDevice(pod *v1.Pod, claim *v1.PodResourceClaim) string {
	if why := cmp.Or(w.Lacks("resourceclaims"), w.Lacks("resourceslices"), w.Lacks("deviceclasses")); why != "" {
		return why
	}
	if claim.ResourceClaimTemplateName == nil {
		return ""
	}
	name, _, err := resourceclaim.Name(pod, claim)
	if err != nil || Get[*resourcev1.ResourceClaim](w, pod.Namespace, ptr.Deref(name, "")) == nil {
		return "their claims are made only once the pod exists"
	}
	return ""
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

// ClaimsOf returns the pod's PersistentVolumeClaims, without any that the world does not have.
func (w *World) ClaimsOf(pod *v1.Pod) (claims []*v1.PersistentVolumeClaim) {
	for i := range pod.Spec.Volumes {
		if claim := Get[*v1.PersistentVolumeClaim](w, pod.Namespace, ClaimName(pod, &pod.Spec.Volumes[i])); claim != nil {
			claims = append(claims, claim)
		}
	}
	return claims
}

// VolumeOf returns the volume that a claim is bound to, or nil.
func (w *World) VolumeOf(claim *v1.PersistentVolumeClaim) *v1.PersistentVolume {
	return Get[*v1.PersistentVolume](w, "", claim.Spec.VolumeName)
}

// IsTied reports whether only some nodes can use the volume, because of its node affinity or its zone label. It is
// false for nil.
func IsTied(volume *v1.PersistentVolume) bool {
	if volume == nil {
		return false
	}
	hasAffinity := volume.Spec.NodeAffinity != nil && volume.Spec.NodeAffinity.Required != nil
	return hasAffinity || volume.Labels[v1.LabelTopologyZone] != ""
}

// IsTiedByVolume reports whether a volume keeps the pod, and its successors, to some nodes.
func (w *World) IsTiedByVolume(pod *v1.Pod) bool {
	return slices.ContainsFunc(w.ClaimsOf(pod), func(claim *v1.PersistentVolumeClaim) bool { return IsTied(w.VolumeOf(claim)) })
}

// AttachesOnce reports whether the claim's volume can be on only one node at a time.
// ReadWriteOnce is enforced when a volume is attached, and not all volumes are.
func (w *World) AttachesOnce(claim *v1.PersistentVolumeClaim) bool {
	volume := w.VolumeOf(claim)
	if volume == nil || !slices.Equal(volume.Spec.AccessModes, []v1.PersistentVolumeAccessMode{v1.ReadWriteOnce}) {
		return false
	}
	if csi := volume.Spec.CSI; csi != nil {
		driver := Get[*storagev1.CSIDriver](w, "", csi.Driver)
		return driver == nil || ptr.Deref(driver.Spec.AttachRequired, true)
	}
	return volume.Spec.AWSElasticBlockStore != nil || volume.Spec.GCEPersistentDisk != nil || volume.Spec.AzureDisk != nil ||
		volume.Spec.Cinder != nil || volume.Spec.VsphereVolume != nil
}

// whyNotVolume returns why the filters cannot judge one of the pod's volumes, or "" if they can. They cannot if they
// need an object of a kind that the snapshot lacks, or one that a controller has yet to create or bind. Any other
// missing object is really missing, and the filters may say so.
func (w *World) whyNotVolume(pod *v1.Pod, volume *v1.Volume) string {
	name := ClaimName(pod, volume)
	if name == "" {
		return ""
	}
	claim := Get[*v1.PersistentVolumeClaim](w, pod.Namespace, name)
	if volume.Ephemeral != nil {
		// A simulated pod may have the name of an earlier pod, whose claim is not its own.
		if claim == nil || (IsSimulated(pod) && ephemeral.VolumeIsForPod(pod, claim) != nil) {
			return "their claims are made only once the pod exists"
		}
	}
	switch {
	case claim == nil:
		return w.Lacks("persistentvolumeclaims")
	case Get[*v1.PersistentVolume](w, "", claim.Spec.VolumeName) != nil:
		return ""
	case claim.Spec.VolumeName != "":
		return w.Lacks("persistentvolumes")
	}
	// The claim is unbound. It is new if it comes from a file or a simulation, and not from the real cluster.
	isNew := claim.CreationTimestamp.IsZero() || IsSimulated(claim)
	className := volumehelper.GetPersistentVolumeClaimClass(claim)
	class := Get[*storagev1.StorageClass](w, "", className)
	// The class matters if the claim names one, or is new and so would get the default one.
	if why := w.Lacks("storageclasses"); why != "" && class == nil && (className != "" || isNew) {
		return why
	}
	if !isNew {
		return ""
	}
	// In these two cases, a real cluster would bind a new claim without waiting for its pod.
	mayGetClasslessVolume := className == "" && w.mayHaveClasslessVolume()
	bindsImmediately := class != nil && *class.VolumeBindingMode == storagev1.VolumeBindingImmediate
	if mayGetClasslessVolume || bindsImmediately {
		return "their claims get a volume before the pod is scheduled"
	}
	return ""
}

// mayHaveClasslessVolume reports whether the cluster has an unbound PersistentVolume with no StorageClass, or
// might have one that the snapshot does not show.
func (w *World) mayHaveClasslessVolume() bool {
	return w.Lacks("persistentvolumes") != "" || slices.ContainsFunc(All[*v1.PersistentVolume](w), func(volume *v1.PersistentVolume) bool {
		return volumehelper.GetPersistentVolumeClass(volume) == "" && volume.Status.Phase != v1.VolumeBound
	})
}

// selectsNamespaces reports whether a required pod (anti-)affinity term of the pod selects namespaces by their
// labels.
func selectsNamespaces(pod *v1.Pod) bool {
	var terms []v1.PodAffinityTerm
	if affinity := pod.Spec.Affinity; affinity != nil {
		terms = slices.Concat(
			ptr.Deref(affinity.PodAffinity, v1.PodAffinity{}).RequiredDuringSchedulingIgnoredDuringExecution,
			ptr.Deref(affinity.PodAntiAffinity, v1.PodAntiAffinity{}).RequiredDuringSchedulingIgnoredDuringExecution)
	}
	return slices.ContainsFunc(terms, func(term v1.PodAffinityTerm) bool { return term.NamespaceSelector.Size() > 0 })
}
