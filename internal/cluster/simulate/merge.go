package simulate

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/kubernetes/pkg/api/legacyscheme"

	"github.com/spreadpack/spreadpack/internal/cluster/manifest"
	"github.com/spreadpack/spreadpack/internal/cluster/workload"
)

// update returns a live workload as it is once a manifest is applied. given is the decoded manifest, which update
// may change, and text is its JSON. A change to an immutable field is an error.
//
// If kubectl apply manages the workload, the manifest is merged into it. For any other, such as Helm's, the last
// manifest is not known, and merging would keep a rule that the new one drops. The manifest then replaces the whole
// spec, and differs reports whether merging would have given another template or strategy.
func update(live, given manifest.Object, text []byte) (updated manifest.Object, differs bool, err error) {
	merged := reflect.New(reflect.TypeOf(live).Elem()).Interface().(manifest.Object)
	err = merge(live, text, merged)
	switch wasApplied := len(lastApplied(live)) > 0; {
	case wasApplied && err != nil:
		return given, false, err
	case wasApplied:
		return merged, false, checkFixedFields(live, merged)
	}
	// A manifest with no replicas keeps the live number, which an autoscaler may own.
	if replicas := partsOf(given).replicas; replicas != nil {
		*replicas = cmp.Or(*replicas, *partsOf(live).replicas)
	}
	legacyscheme.Scheme.Default(given)
	// Here the merge serves only for comparison, so its failure is no error.
	isSameTemplate := workload.SameTemplate(workload.TemplateOf(merged), workload.TemplateOf(given))
	differs = !isSameTemplate || !equality.Semantic.DeepEqual(partsOf(merged).strategy, partsOf(given).strategy)
	return given, differs && err == nil, checkFixedFields(live, given)
}

// parts is what the kinds that roll out have in common, under different types.
type parts struct {
	// replicas is nil for a DaemonSet.
	replicas **int32
	selector *metav1.LabelSelector
	strategy fmt.Stringer
}

func partsOf(object manifest.Object) parts {
	switch object := object.(type) {
	case *appsv1.Deployment:
		return parts{&object.Spec.Replicas, object.Spec.Selector, &object.Spec.Strategy}
	case *appsv1.StatefulSet:
		return parts{&object.Spec.Replicas, object.Spec.Selector, &object.Spec.UpdateStrategy}
	case *appsv1.DaemonSet:
		return parts{nil, object.Spec.Selector, &object.Spec.UpdateStrategy}
	}
	return parts{}
}

func lastApplied(live manifest.Object) []byte {
	return []byte(live.GetAnnotations()[v1.LastAppliedConfigAnnotation])
}

// merge applies the manifest in text to live as kubectl apply would, and stores the result in merged. A field that
// the manifest does not name stays, unless the last apply had set it.
func merge(live manifest.Object, text []byte, merged manifest.Object) error {
	current, err := json.Marshal(live)
	if err != nil {
		return err
	}
	schema, err := strategicpatch.NewPatchMetaFromStruct(live)
	if err != nil {
		return err
	}
	patch, err := strategicpatch.CreateThreeWayMergePatch(lastApplied(live), text, current, schema, true)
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
	merged.SetAnnotations(labels.Merge(merged.GetAnnotations(), labels.Set{v1.LastAppliedConfigAnnotation: string(text)}))
	legacyscheme.Scheme.Default(merged)
	return nil
}

// checkFixedFields returns an error if an update changes an immutable field: the selector, or a StatefulSet's
// serviceName, podManagementPolicy or volumeClaimTemplates. Of a claim template it compares only the name and the
// spec, since a live one has a status and a type that no manifest repeats.
func checkFixedFields(before, after manifest.Object) error {
	if was, is := partsOf(before).selector, partsOf(after).selector; was != nil && is != nil && !equality.Semantic.DeepEqual(was, is) {
		return fmt.Errorf("spec.selector cannot be changed; keep %s, or give the workload a new name", metav1.FormatLabelSelector(was))
	}
	set, isSet := after.(*appsv1.StatefulSet)
	if !isSet {
		return nil
	}
	var changed string
	switch was, is := &before.(*appsv1.StatefulSet).Spec, &set.Spec; {
	case was.ServiceName != is.ServiceName:
		changed = "serviceName"
	case was.PodManagementPolicy != is.PodManagementPolicy:
		changed = "podManagementPolicy"
	case !slices.EqualFunc(was.VolumeClaimTemplates, is.VolumeClaimTemplates, func(a, b v1.PersistentVolumeClaim) bool {
		return a.Name == b.Name && equality.Semantic.DeepEqual(a.Spec, b.Spec)
	}):
		changed = "volumeClaimTemplates"
	default:
		return nil
	}
	return fmt.Errorf("spec.%s cannot be changed; keep it, or first delete the StatefulSet with --cascade=orphan", changed)
}
