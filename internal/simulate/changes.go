package simulate

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/kubernetes/pkg/api/legacyscheme"

	"github.com/spreadpack/spreadpack/internal/dryrun"
	"github.com/spreadpack/spreadpack/internal/snapshot"
)

// maxPods is as many as Kubernetes supports in one cluster.
const maxPods = 150_000

// A change is a workload of the files, with defaults applied.
type change struct {
	snapshot.Item
	// before is the same Deployment or StatefulSet in the cluster, if any.
	before snapshot.Object
	// dropsLiveFields is whether kubectl apply would come to another result.
	dropsLiveFields bool
}

// readChanges returns the files' workloads, and the kinds of those that cannot
// be simulated. What they depend on, such as claims, goes into snap.
func readChanges(ctx context.Context, snap *snapshot.Snapshot, options Options) (changes []change, ignored []string, err error) {
	var items []snapshot.Item
	for _, file := range options.Files {
		more, err := file.Objects(snapshot.Strict)
		if err != nil {
			return nil, nil, err
		}
		items = append(items, more...)
	}
	var claims []*v1.PersistentVolumeClaim
	var total int64
	for _, item := range items {
		if makesOtherPods(item) && !slices.Contains(ignored, item.Kind) {
			ignored = append(ignored, item.Kind)
		}
		// Helm creates a chart's tests only for helm test.
		if item.Object == nil || strings.HasPrefix(item.Object.GetAnnotations()["helm.sh/hook"], "test") {
			continue
		}
		item.PutIn(options.Namespace)
		switch object := item.Object.(type) {
		case *v1.Node, *v1.Namespace, *v1.LimitRange, *v1.PersistentVolume, *storagev1.StorageClass, *nodev1.RuntimeClass, *schedulingv1.PriorityClass:
			if live := snap.Twin(object); live != nil {
				if err := merge(live, item.JSON, object); err != nil {
					return nil, nil, change{Item: item}.wrap(err)
				}
			}
			snap.Add(object)
		case *v1.PersistentVolumeClaim:
			claims = append(claims, object)
		case *appsv1.Deployment, *appsv1.StatefulSet, *batchv1.Job, *v1.Pod:
			object.SetName(cmp.Or(object.GetName(), fmt.Sprint(object.GetGenerateName(), len(changes))))
			c, pods, err := newChange(snap, item, options.SchedulerName)
			if total += int64(pods); total > maxPods {
				err = fmt.Errorf("the files ask for more than the limit of %d pods", maxPods)
			}
			if err = errors.Join(err, dryrun.Validate(ctx, c.Object)); err != nil {
				return nil, nil, c.wrap(err)
			}
			changes, claims = append(changes, c), append(claims, claimsOf(snap, c.Object)...)
		}
	}
	if len(changes)+len(options.WithoutZones)+len(options.WithoutNodes) == 0 {
		return nil, nil, errors.New("the files have no Deployment, StatefulSet, Job or Pod")
	}
	addClaims(snap, claims)
	return withoutOwnedPods(changes), ignored, nil
}

// makesOtherPods reports whether the item makes pods, but is of no simulated kind.
func makesOtherPods(item snapshot.Item) bool {
	return slices.Contains([]string{"DaemonSet", "CronJob", "ReplicaSet", "ReplicationController"}, item.Kind) ||
		item.Object == nil && bytes.Contains(item.JSON, []byte(`"containers":[`))
}

// withoutOwnedPods drops the pods that "kubectl get all" prints beside their workloads.
func withoutOwnedPods(changes []change) []change {
	workloads := sets.New[dryrun.Workload]()
	for _, c := range changes {
		workloads.Insert(c.workload())
	}
	return slices.DeleteFunc(changes, func(c change) bool {
		pod, isPod := c.Object.(*v1.Pod)
		return isPod && metav1.GetControllerOfNoCopy(pod) != nil && workloads.Has(dryrun.WorkloadOf(pod))
	})
}

func (c change) workload() dryrun.Workload {
	return dryrun.Workload{Kind: c.Kind, Namespace: c.Object.GetNamespace(), Name: c.Object.GetName()}
}

func (c change) wrap(err error) error {
	return c.Wrap(fmt.Errorf("%s %s: %w", c.Kind, c.Object.GetName(), err))
}

// newChange also returns how many pods the workload wants. A schedulerName goes
// into the template, so that a running workload is rolled out under it.
func newChange(snap *snapshot.Snapshot, item snapshot.Item, schedulerName string) (c change, pods int32, err error) {
	c.Item = item
	switch object := item.Object.(type) {
	case *appsv1.Deployment:
		if old := snapshot.Get[*appsv1.Deployment](snap, object.Namespace, object.Name); old != nil {
			c.before = old
			object, c.dropsLiveFields, err = updateDeployment(old, object, item.JSON)
		}
		object.Spec.Template.Spec.SchedulerName = cmp.Or(schedulerName, object.Spec.Template.Spec.SchedulerName)
		c.Object = object
		snap.Add(object)
		return c, *object.Spec.Replicas, err
	case *appsv1.StatefulSet:
		if old := snapshot.Get[*appsv1.StatefulSet](snap, object.Namespace, object.Name); old != nil {
			c.before = old
			object, c.dropsLiveFields, err = updateStatefulSet(old, object, item.JSON)
		}
		object.Spec.Template.Spec.SchedulerName = cmp.Or(schedulerName, object.Spec.Template.Spec.SchedulerName)
		c.Object = object
		snap.Add(object)
		return c, *object.Spec.Replicas, err
	case *batchv1.Job:
		// A Job that was saved from a cluster has its UID in its selector.
		object.UID = cmp.Or(object.UID, uuid.NewUUID())
		legacyscheme.Scheme.Default(object)
		return c, jobPods(object), nil
	}
	return c, 1, nil
}
