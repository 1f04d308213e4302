package simulate

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/kubernetes/pkg/api/legacyscheme"

	"github.com/spreadpack/spreadpack/internal/snapshot"
)

// A manifest is merged into a workload that kubectl apply keeps. For any other, such
// as Helm's, it is not known which fields the last manifest had, and merging would
// keep a rule that the new one drops. So the manifest is then the whole spec, but
// for replicas, which an autoscaler may own.

// updateDeployment also reports whether a merge would have come to another result.
func updateDeployment(live, given *appsv1.Deployment, manifest []byte) (updated *appsv1.Deployment, differs bool, err error) {
	merged := &appsv1.Deployment{}
	switch err = merge(live, manifest, merged); {
	case wasApplied(live) && err != nil:
		return given, false, err
	case wasApplied(live):
		return merged, false, checkSelector(live.Spec.Selector, merged.Spec.Selector)
	}
	given.Spec.Replicas = cmp.Or(given.Spec.Replicas, live.Spec.Replicas)
	legacyscheme.Scheme.Default(given)
	differs = !sameTemplate(&merged.Spec.Template, &given.Spec.Template) || !equality.Semantic.DeepEqual(merged.Spec.Strategy, given.Spec.Strategy)
	return given, differs && err == nil, checkSelector(live.Spec.Selector, given.Spec.Selector)
}

// updateStatefulSet is updateDeployment for a StatefulSet.
func updateStatefulSet(live, given *appsv1.StatefulSet, manifest []byte) (updated *appsv1.StatefulSet, differs bool, err error) {
	merged := &appsv1.StatefulSet{}
	switch err = merge(live, manifest, merged); {
	case wasApplied(live) && err != nil:
		return given, false, err
	case wasApplied(live):
		return merged, false, checkFixedFields(&live.Spec, &merged.Spec)
	}
	given.UID, given.Spec.Replicas = live.UID, cmp.Or(given.Spec.Replicas, live.Spec.Replicas)
	legacyscheme.Scheme.Default(given)
	differs = !sameTemplate(&merged.Spec.Template, &given.Spec.Template) || !equality.Semantic.DeepEqual(merged.Spec.UpdateStrategy, given.Spec.UpdateStrategy)
	return given, differs && err == nil, checkFixedFields(&live.Spec, &given.Spec)
}

func lastApplied(live snapshot.Object) []byte {
	return []byte(live.GetAnnotations()[v1.LastAppliedConfigAnnotation])
}

func wasApplied(live snapshot.Object) bool { return len(lastApplied(live)) > 0 }

// merge fills in merged as kubectl apply would: a field that the manifest does not
// name stays, unless the last apply had set it.
func merge(live snapshot.Object, manifest []byte, merged snapshot.Object) error {
	current, err := json.Marshal(live)
	if err != nil {
		return err
	}
	schema, err := strategicpatch.NewPatchMetaFromStruct(live)
	if err != nil {
		return err
	}
	patch, err := strategicpatch.CreateThreeWayMergePatch(lastApplied(live), manifest, current, schema, true)
	if err == nil {
		current, err = strategicpatch.StrategicMergePatchUsingLookupPatchMeta(current, patch, schema)
	}
	if err == nil {
		err = json.Unmarshal(current, merged)
	}
	if err != nil {
		return fmt.Errorf("it cannot be merged into the live object: %w", err)
	}
	merged.SetNamespace(live.GetNamespace())
	merged.SetAnnotations(labels.Merge(merged.GetAnnotations(), labels.Set{v1.LastAppliedConfigAnnotation: string(manifest)}))
	legacyscheme.Scheme.Default(merged)
	return nil
}

func checkSelector(before, after *metav1.LabelSelector) error {
	if before == nil || after == nil || equality.Semantic.DeepEqual(before, after) {
		return nil
	}
	return fmt.Errorf("spec.selector cannot be changed; keep %s, or give the workload a new name", metav1.FormatLabelSelector(before))
}

// checkFixedFields compares less than the API server does, since a live claim
// template has a status and a type that no manifest repeats.
func checkFixedFields(before, after *appsv1.StatefulSetSpec) error {
	var changed string
	switch {
	case before.ServiceName != after.ServiceName:
		changed = "serviceName"
	case before.PodManagementPolicy != after.PodManagementPolicy:
		changed = "podManagementPolicy"
	case !slices.EqualFunc(before.VolumeClaimTemplates, after.VolumeClaimTemplates, func(a, b v1.PersistentVolumeClaim) bool {
		return a.Name == b.Name && equality.Semantic.DeepEqual(a.Spec, b.Spec)
	}):
		changed = "volumeClaimTemplates"
	default:
		return checkSelector(before.Selector, after.Selector)
	}
	return fmt.Errorf("spec.%s cannot be changed; keep it, or first delete the StatefulSet with --cascade=orphan", changed)
}
