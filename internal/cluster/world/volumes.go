package world

import (
	"context"
	"errors"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelper "k8s.io/component-helpers/storage/volume"
	volumeutil "k8s.io/kubernetes/pkg/volume/util"

	"github.com/spreadpack/spreadpack/internal/cluster/manifest"
)

// admitClaim gives a new claim the default class, and binds one that names its volume.
func (w *World) admitClaim(object manifest.Object) {
	claim, isClaim := object.(*v1.PersistentVolumeClaim)
	if !isClaim {
		return
	}
	class, _ := volumeutil.GetDefaultClass(w.scheduler.Informers.Storage().V1().StorageClasses().Lister()) // A lister never fails.
	if class != nil && !volumehelper.PersistentVolumeClaimHasClass(claim) {
		claim.Spec.StorageClassName = &class.Name
	}
	if claim.Spec.VolumeName != "" {
		metav1.SetMetaDataAnnotation(&claim.ObjectMeta, volumehelper.AnnBindCompleted, "yes")
	}
}

// bindClaims plays the volume controller and the provisioners for a pod that has just got its node. It binds each of
// the pod's unbound claims to a matching volume of the claim's class, or else to a new one. A claim whose class is
// not known stays unbound.
func (w *World) bindClaims(ctx context.Context, pod *v1.Pod, node *v1.Node) error {
	for _, use := range pod.Spec.Volumes {
		claim := Get[*v1.PersistentVolumeClaim](w, pod.Namespace, ClaimName(pod, &use))
		if claim == nil || claim.Spec.VolumeName != "" {
			continue
		}
		class := Get[*storagev1.StorageClass](w, "", volumehelper.GetPersistentVolumeClaimClass(claim))
		if class == nil {
			continue
		}
		volumes := slices.DeleteFunc(All[*v1.PersistentVolume](w), func(volume *v1.PersistentVolume) bool {
			return volumehelper.GetPersistentVolumeClass(volume) != class.Name
		})
		volume, err := volumehelper.FindMatchingVolume(claim, volumes, node, nil, true, true)
		if err != nil {
			return err
		}
		if volume != nil {
			volume = volume.DeepCopy()
		} else {
			volume = w.provision(claim, class, node, volumes)
		}
		volume.Spec.ClaimRef = &v1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID}
		volume.Status.Phase = v1.VolumeBound
		claim = claim.DeepCopy()
		claim.Spec.VolumeName = volume.Name
		metav1.SetMetaDataAnnotation(&claim.ObjectMeta, volumehelper.AnnBindCompleted, "yes")
		if err := errors.Join(w.Apply(ctx, volume), w.Apply(ctx, claim)); err != nil {
			return err
		}
	}
	return nil
}

// provision returns the volume that the class's provisioner would make for a claim whose pod goes to the node.
// others is the class's existing volumes, which show what the new one will be tied to.
func (w *World) provision(claim *v1.PersistentVolumeClaim, class *storagev1.StorageClass, node *v1.Node, others []*v1.PersistentVolume) *v1.PersistentVolume {
	name := "for-" + claim.Namespace + "-" + claim.Name
	volume := &v1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1.PersistentVolumeSpec{
		StorageClassName: class.Name, AccessModes: claim.Spec.AccessModes, Capacity: claim.Spec.Resources.Requests,
		PersistentVolumeSource: v1.PersistentVolumeSource{CSI: &v1.CSIPersistentVolumeSource{Driver: class.Provisioner, VolumeHandle: name}},
	}}
	var term v1.NodeSelectorTerm
	for _, key := range w.topologyOf(claim, class, node, others) {
		if value := node.Labels[key]; value != "" {
			term.MatchExpressions = append(term.MatchExpressions, v1.NodeSelectorRequirement{Key: key, Operator: v1.NodeSelectorOpIn, Values: []string{value}})
		}
	}
	if len(term.MatchExpressions) > 0 {
		volume.Spec.NodeAffinity = &v1.VolumeNodeAffinity{Required: &v1.NodeSelector{NodeSelectorTerms: []v1.NodeSelectorTerm{term}}}
	}
	return volume
}

// topologyOf returns the keys of the node labels to which a new volume will be tied. Only its provisioner knows,
// so this goes by the best evidence there is: a real volume of the same class among others, else the driver's
// topology keys on the node, else a guess.
func (w *World) topologyOf(claim *v1.PersistentVolumeClaim, class *storagev1.StorageClass, node *v1.Node, others []*v1.PersistentVolume) (keys []string) {
	if i := slices.IndexFunc(others, func(volume *v1.PersistentVolume) bool { return !IsSimulated(volume) }); i >= 0 {
		if affinity := others[i].Spec.NodeAffinity; affinity != nil && affinity.Required != nil && len(affinity.Required.NodeSelectorTerms) > 0 {
			for _, requirement := range affinity.Required.NodeSelectorTerms[0].MatchExpressions {
				keys = append(keys, requirement.Key)
			}
		}
		return keys
	}
	if drivers := Get[*storagev1.CSINode](w, "", node.Name); drivers != nil {
		if i := slices.IndexFunc(drivers.Spec.Drivers, func(driver storagev1.CSINodeDriver) bool { return driver.Name == class.Provisioner }); i >= 0 {
			return drivers.Spec.Drivers[i].TopologyKeys
		}
	}
	// The guess is that a shared volume is tied to nothing, a local one to its node, and any other to its zone.
	switch {
	case slices.Contains(claim.Spec.AccessModes, v1.ReadWriteMany) || slices.Contains(claim.Spec.AccessModes, v1.ReadOnlyMany):
		w.Note("New volumes of the class %s are taken to be usable from every node, because their claims are for several nodes.", class.Name)
		return nil
	case strings.Contains(class.Provisioner, "local"):
		return []string{v1.LabelHostname}
	}
	return []string{v1.LabelTopologyZone}
}
