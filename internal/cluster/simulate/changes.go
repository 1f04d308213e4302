package simulate

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/spreadpack/spreadpack/internal/cluster/manifest"
	"github.com/spreadpack/spreadpack/internal/cluster/snapshot"
	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/phrase"
)

// maxPods is as many as Kubernetes supports in one cluster.
const maxPods = 150_000

var errTooManyPods = fmt.Errorf("the files ask for more than the limit of %d pods", maxPods)

// A change is one workload's manifest.
type change struct{ manifest.Item }

func (c change) id() workload.ID {
	return workload.ID{Kind: c.Kind, Namespace: c.Object.GetNamespace(), Name: c.Object.GetName()}
}

func (c change) wrap(err error) error {
	return c.Wrap(fmt.Errorf("%s %s: %w", c.Kind, c.Object.GetName(), err))
}

// readFiles reads the manifests, and returns their workloads to be played. The objects that workloads depend on,
// such as nodes and claims, are applied to the world at once, so that the order of documents does not matter.
func (s *simulation) readFiles(ctx context.Context) ([]change, error) {
	var changes, claims []change
	var ignored []string
	var pods int64
	for _, file := range s.Files {
		items, err := file.Objects(manifest.Strict)
		if err != nil {
			return nil, err
		}
		for _, item := range items {
			// ignored collects the kinds that make pods but are not simulated, for a note.
			if makesOtherPods(item) && !slices.Contains(ignored, item.Kind) {
				ignored = append(ignored, item.Kind)
			}
			// Helm creates a chart's tests only for helm test.
			if item.Object == nil || strings.HasPrefix(item.Object.GetAnnotations()["helm.sh/hook"], "test") {
				continue
			}
			item.PutIn(s.Namespace)
			c := change{item}
			switch object := item.Object.(type) {
			case *v1.Node, *v1.Namespace, *v1.LimitRange, *v1.PersistentVolume, *storagev1.StorageClass, *nodev1.RuntimeClass,
				*schedulingv1.PriorityClass, *admissionv1.MutatingAdmissionPolicy:
				err = s.mergeIn(ctx, c)
			case *v1.PersistentVolumeClaim:
				claims = append(claims, c)
			case *appsv1.Deployment, *appsv1.StatefulSet, *appsv1.DaemonSet, *batchv1.Job, *batchv1.CronJob, *v1.Pod:
				// An object that has only a generateName gets a number in place of the random suffix.
				object.SetName(cmp.Or(object.GetName(), fmt.Sprint(object.GetGenerateName(), len(changes))))
				changes = append(changes, c)
				pods += int64(s.podsWanted(object))
				if pods > maxPods {
					err = errTooManyPods
				}
			}
			if err != nil {
				return nil, c.wrap(err)
			}
		}
	}
	// Claims come last, since each gets the StorageClass that is the default when it is created.
	for _, c := range claims {
		if s.Stored(c.Object) == nil {
			if err := s.Apply(ctx, c.Object); err != nil {
				return nil, c.wrap(err)
			}
		}
	}
	if len(ignored) > 0 {
		s.Note("These kinds make pods, but are not simulated: %s.", phrase.List(ignored))
	}
	return withoutOwnedPods(changes), nil
}

// mergeIn applies an object as kubectl apply would: it is merged into the live object, if there is one.
func (s *simulation) mergeIn(ctx context.Context, c change) error {
	if live := s.Stored(c.Object); live != nil {
		if err := merge(live, c.JSON, c.Object); err != nil {
			return err
		}
	}
	return s.Apply(ctx, c.Object)
}

// makesOtherPods reports whether the item makes pods, but is of no simulated kind.
func makesOtherPods(item manifest.Item) bool {
	if item.Kind == "ReplicaSet" {
		return true
	}
	if item.Object != nil {
		return false
	}
	// This is a Rollout that borrows its template, or an unknown kind with a pod template in it.
	return item.Kind == workload.Rollout || bytes.Contains(item.JSON, []byte(`"containers":[`))
}

// podsWanted returns how many pods a workload asks for at once. For a DaemonSet it assumes one on every node.
func (s *simulation) podsWanted(object manifest.Object) int32 {
	switch object := object.(type) {
	case *appsv1.Deployment:
		return max(0, ptr.Deref(object.Spec.Replicas, 1))
	case *appsv1.StatefulSet:
		return max(0, ptr.Deref(object.Spec.Replicas, 1))
	case *appsv1.DaemonSet:
		return int32(len(world.All[*v1.Node](s.World)))
	case *batchv1.Job:
		return max(0, jobPods(&object.Spec))
	case *batchv1.CronJob:
		return max(0, jobPods(&object.Spec.JobTemplate.Spec))
	}
	return 1
}

// withoutOwnedPods drops the pods that "kubectl get all" prints beside their workloads.
func withoutOwnedPods(changes []change) []change {
	workloads := sets.New[workload.ID]()
	for _, c := range changes {
		workloads.Insert(c.id())
	}
	return slices.DeleteFunc(changes, func(c change) bool {
		pod, isPod := c.Object.(*v1.Pod)
		return isPod && metav1.GetControllerOfNoCopy(pod) != nil && workloads.Has(workload.Of(pod))
	})
}

// store merges a workload's manifest with its live version, fills in the defaults and validates it, as kubectl and the
// API server would. It replaces c.Object with the result, and stores that if the world keeps its kind. It returns the
// live version, or nil if there was none.
func (s *simulation) store(ctx context.Context, c *change) (before manifest.Object, err error) {
	template := workload.TemplateOf(c.Object)
	// Only Deployments, StatefulSets and DaemonSets have a template here, and are stored in the world. Jobs and pods
	// are only validated. So is an Argo Rollout: it is decoded into a Deployment, and storing that could overwrite a
	// real one of the same name.
	isStored := template != nil && c.Kind != workload.Rollout
	if isStored {
		before = s.Stored(c.Object)
	}
	if before != nil {
		var dropsLiveFields bool
		c.Object, dropsLiveFields, err = update(before, c.Object, c.JSON)
		if dropsLiveFields {
			s.Note("The manifest of %s is taken as its whole spec, as by Helm. It leaves out live fields that kubectl apply would keep.", c.id())
		}
		template = workload.TemplateOf(c.Object)
	}
	if template != nil && c.Kind != workload.DaemonSet {
		// s.SchedulerName, if set, overrides the manifest's. A running workload then rolls out under that scheduler.
		template.Spec.SchedulerName = cmp.Or(s.SchedulerName, template.Spec.SchedulerName)
	}
	if d, _ := c.Object.(*appsv1.Deployment); c.Kind == workload.Rollout && d.Spec.Replicas == nil {
		// An autoscaler sets the replicas, so take the current number of pods.
		d.Spec.Replicas = new(int32(max(1, len(s.PodsOf(c.id())))))
	}
	if c.Kind == workload.Job {
		// A Job's selector is made from its UID, which must be a label's value.
		c.Object.SetUID(cmp.Or(c.Object.GetUID(), types.UID(c.Object.GetName())))
	}
	snapshot.Complete(c.Object)
	err = errors.Join(err, world.Validate(ctx, c.Object))
	if err != nil || !isStored {
		return nil, err
	}
	return before, s.Apply(ctx, c.Object)
}
