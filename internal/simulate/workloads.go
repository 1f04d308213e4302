package simulate

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/utils/ptr"
)

// statefulSet adds the missing pods. If the template has changed, it then replaces
// the others from the last to the first, for as long as all have a node.
func (s *simulation) statefulSet(ctx context.Context, result *Workload, set *appsv1.StatefulSet, before *v1.PodTemplateSpec) error {
	owner := metav1.NewControllerRef(set, appsv1.SchemeGroupVersion.WithKind("StatefulSet"))
	existing := map[string]*v1.Pod{}
	for _, pod := range s.pods[result.Workload] {
		existing[pod.Name], owner = pod, metav1.GetControllerOf(pod)
	}
	names, changed := podNames(set), !sameTemplate(before, &set.Spec.Template)
	switch {
	case len(existing) == 0:
	case changed:
		result.Action = Update
	case len(existing) != len(names):
		result.Action = Scale
	default:
		result.Action = Unchanged
	}

	pods := make([]*v1.Pod, len(names))
	for i, name := range names {
		pods[i] = existing[name]
		delete(existing, name)
	}
	for _, surplus := range existing {
		if err := s.Remove(ctx, surplus); err != nil {
			return err
		}
	}
	place := func(i int) (err error) {
		if pods[i], err = s.newPod(ctx, set.Namespace, names[i], withClaims(set, names[i]), owner); err != nil {
			return err
		}
		return s.placeAll(ctx, pods[i:i+1])
	}
	var outdated []int
	for i, pod := range pods {
		if pod == nil || pod.Spec.NodeName == "" {
			if err := place(i); err != nil {
				return err
			}
		} else if changed && i >= firstToUpdate(set) {
			outdated = append(outdated, i)
		}
	}
	for left, i := range slices.Backward(outdated) {
		if slices.ContainsFunc(pods, func(pod *v1.Pod) bool { return pod.Spec.NodeName == "" }) {
			result.OldPods = left + 1
			break
		}
		if err := errors.Join(s.Remove(ctx, pods[i]), place(i)); err != nil {
			return err
		}
	}
	return s.finish(ctx, result, pods)
}

// firstToUpdate returns the position of the first pod that an update replaces.
func firstToUpdate(set *appsv1.StatefulSet) int {
	strategy := set.Spec.UpdateStrategy
	if strategy.Type == appsv1.OnDeleteStatefulSetStrategyType {
		return math.MaxInt
	}
	return int(ptr.Deref(ptr.Deref(strategy.RollingUpdate, appsv1.RollingUpdateStatefulSetStrategy{}).Partition, 0))
}

func podNames(set *appsv1.StatefulSet) (names []string) {
	first := ptr.Deref(set.Spec.Ordinals, appsv1.StatefulSetOrdinals{}).Start
	for i := range *set.Spec.Replicas {
		names = append(names, fmt.Sprint(set.Name, "-", first+i))
	}
	return names
}

func withClaims(set *appsv1.StatefulSet, pod string) *v1.PodTemplateSpec {
	template := set.Spec.Template.DeepCopy()
	for _, claim := range set.Spec.VolumeClaimTemplates {
		template.Spec.Volumes = append(
			slices.DeleteFunc(template.Spec.Volumes, func(volume v1.Volume) bool { return volume.Name == claim.Name }),
			v1.Volume{Name: claim.Name, VolumeSource: v1.VolumeSource{
				PersistentVolumeClaim: &v1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name + "-" + pod},
			}})
	}
	return template
}

// jobPods returns how many pods a Job runs at once.
func jobPods(job *batchv1.Job) int32 {
	if ptr.Deref(job.Spec.Suspend, false) {
		return 0
	}
	return min(*job.Spec.Parallelism, ptr.Deref(job.Spec.Completions, *job.Spec.Parallelism))
}

func (s *simulation) job(ctx context.Context, result *Workload, job *batchv1.Job) error {
	job.UID = uuid.NewUUID()
	template := job.Spec.Template.DeepCopy()
	metav1.SetMetaDataLabel(&template.ObjectMeta, batchv1.JobNameLabel, job.Name)
	var names []string
	for i := range jobPods(job) {
		names = append(names, fmt.Sprintf("%s-new-%d", job.Name, i))
	}
	return s.replace(ctx, result, names, template, metav1.NewControllerRef(job, batchv1.SchemeGroupVersion.WithKind("Job")))
}

func (s *simulation) barePod(ctx context.Context, result *Workload, pod *v1.Pod) error {
	return s.replace(ctx, result, []string{pod.Name}, &v1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec}, nil)
}

// replace is for kinds whose pods cannot be changed, only deleted and made again.
func (s *simulation) replace(ctx context.Context, result *Workload, names []string, template *v1.PodTemplateSpec, owner *metav1.OwnerReference) error {
	old := s.pods[result.Workload]
	if len(old) > 0 {
		result.Action = Update
	}
	if err := s.remove(ctx, old...); err != nil {
		return err
	}
	var pods []*v1.Pod
	for _, name := range names {
		pod, err := s.newPod(ctx, result.Namespace, name, template, owner)
		if err != nil {
			return err
		}
		pods = append(pods, pod)
	}
	if err := s.placeAll(ctx, pods); err != nil {
		return err
	}
	return s.finish(ctx, result, pods)
}
