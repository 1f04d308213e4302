package simulate

import (
	"cmp"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelper "k8s.io/component-helpers/storage/volume"
	storageutil "k8s.io/kubernetes/pkg/apis/storage/util"

	"github.com/spreadpack/spreadpack/internal/snapshot"
)

// claimsOf returns the claims that a StatefulSet's controller would make.
func claimsOf(snap *snapshot.Snapshot, object snapshot.Object) (claims []*v1.PersistentVolumeClaim) {
	set, isSet := object.(*appsv1.StatefulSet)
	if !isSet {
		return nil
	}
	for _, pod := range podNames(set) {
		// A pod that exists has its claims, even if they cannot be seen.
		if snapshot.Get[*v1.Pod](snap, set.Namespace, pod) != nil {
			continue
		}
		for _, template := range set.Spec.VolumeClaimTemplates {
			claims = append(claims, &v1.PersistentVolumeClaim{
				ObjectMeta: metav1.ObjectMeta{Namespace: set.Namespace, Name: template.Name + "-" + pod},
				Spec:       *template.Spec.DeepCopy(),
			})
		}
	}
	return claims
}

// addClaims gives new claims the default class, as admission would.
func addClaims(snap *snapshot.Snapshot, claims []*v1.PersistentVolumeClaim) {
	var defaultClass *string
	for _, class := range snapshot.All[*storagev1.StorageClass](snap) {
		if storageutil.IsDefaultAnnotation(class.ObjectMeta) {
			defaultClass = &class.Name
		}
	}
	for _, claim := range claims {
		claim.Spec.StorageClassName = cmp.Or(claim.Spec.StorageClassName, defaultClass)
		if claim.Spec.VolumeName != "" {
			// The volume controller would have bound it by then.
			metav1.SetMetaDataAnnotation(&claim.ObjectMeta, volumehelper.AnnBindCompleted, "yes")
		}
		if snap.Twin(claim) == nil {
			snap.Add(claim)
		}
	}
}
