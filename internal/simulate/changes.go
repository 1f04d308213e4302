package simulate

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	volumehelper "k8s.io/component-helpers/storage/volume"
	"k8s.io/kubernetes/pkg/api/legacyscheme"
	storageutil "k8s.io/kubernetes/pkg/apis/storage/util"

	"github.com/spreadpack/spreadpack/internal/snapshot"
)

// maxPods is as many as Kubernetes supports in one cluster.
const maxPods = 150_000

// A change is a workload of the files, with defaults applied.
type change struct {
	snapshot.Item
	// before is the pod template of the same workload in the cluster, if any.
	before *v1.PodTemplateSpec
}

// readChanges returns the files' workloads, and the kinds of those that cannot
// be simulated. What they depend on, such as claims, goes into snap.
func readChanges(snap *snapshot.Snapshot, files []snapshot.File, namespace string) (changes []change, ignored []string, err error) {
	var claims []*v1.PersistentVolumeClaim
	var total int64
	for _, file := range files {
		items, err := file.Objects(snapshot.Strict)
		if err != nil {
			return nil, nil, err
		}
		for _, item := range items {
			if slices.Contains([]string{"DaemonSet", "CronJob", "ReplicaSet", "ReplicationController"}, item.Kind) && !slices.Contains(ignored, item.Kind) {
				ignored = append(ignored, item.Kind)
			}
			switch object := item.Object.(type) {
			case *v1.Node, *v1.Namespace, *v1.PersistentVolume, *storagev1.StorageClass:
				object.SetNamespace("")
				snap.AddNew(object)
			case *v1.PersistentVolumeClaim:
				object.Namespace = cmp.Or(object.Namespace, namespace)
				claims = append(claims, object)
			case *appsv1.Deployment, *appsv1.StatefulSet, *batchv1.Job, *v1.Pod:
				object.SetNamespace(cmp.Or(object.GetNamespace(), namespace))
				object.SetName(cmp.Or(object.GetName(), fmt.Sprint(object.GetGenerateName(), len(changes))))
				c, pods, err := newChange(snap, item)
				if total += int64(pods); err == nil && total > maxPods {
					err = fmt.Errorf("the files ask for more than the limit of %d pods", maxPods)
				}
				if err != nil {
					return nil, nil, item.Wrap(fmt.Errorf("%s %s: %w", item.Kind, object.GetName(), err))
				}
				changes, claims = append(changes, c), append(claims, claimsOf(object)...)
			}
		}
	}
	if len(files) > 0 && len(changes) == 0 {
		return nil, nil, errors.New("the files have no Deployment, StatefulSet, Job or Pod")
	}
	addClaims(snap, claims)
	return changes, ignored, nil
}

// newChange also returns how many pods the workload wants.
func newChange(snap *snapshot.Snapshot, item snapshot.Item) (c change, pods int32, err error) {
	c.Item = item
	// As with kubectl apply, replicas that a manifest leaves out stay as they are.
	switch object := item.Object.(type) {
	case *appsv1.Deployment:
		if old := snapshot.Get[*appsv1.Deployment](snap, object.Namespace, object.Name); old != nil {
			c.before, object.Spec.Replicas = &old.Spec.Template, cmp.Or(object.Spec.Replicas, old.Spec.Replicas)
		}
		snap.Add(object)
		pods, err = *object.Spec.Replicas, errors.Join(checkSelector(object.Spec.Selector, &object.Spec.Template), checkStrategy(object))
	case *appsv1.StatefulSet:
		if old := snapshot.Get[*appsv1.StatefulSet](snap, object.Namespace, object.Name); old != nil {
			c.before, object.UID, object.Spec.Replicas = &old.Spec.Template, old.UID, cmp.Or(object.Spec.Replicas, old.Spec.Replicas)
		}
		snap.Add(object)
		pods, err = *object.Spec.Replicas, checkSelector(object.Spec.Selector, &object.Spec.Template)
	case *batchv1.Job:
		legacyscheme.Scheme.Default(object)
		pods = jobPods(object)
	default:
		pods = 1
	}
	if pods < 0 {
		err = errors.Join(err, fmt.Errorf("it asks for %d pods; the number must not be negative", pods))
	}
	return c, pods, err
}

func checkSelector(selector *metav1.LabelSelector, template *v1.PodTemplateSpec) error {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if err == nil && !parsed.Matches(labels.Set(template.Labels)) {
		return errors.New("spec.selector must be set, and must match the template's labels")
	}
	return err
}

// claimsOf returns the claims that a StatefulSet's controller would make.
func claimsOf(object snapshot.Object) (claims []*v1.PersistentVolumeClaim) {
	set, isSet := object.(*appsv1.StatefulSet)
	if !isSet {
		return nil
	}
	for _, pod := range podNames(set) {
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
		snap.AddNew(claim)
	}
}
