package simulate

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/spreadpack/spreadpack/internal/dryrun"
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
		if why := s.Snapshot.Lacks("statefulsets"); why != "" {
			s.Note("Every StatefulSet that has pods counts as changed, because %s.", why)
		}
	case len(existing) != len(names):
		result.Action = Scale
	default:
		result.Action = Unchanged
	}

	revision := dryrun.NewHash(&set.Spec.Template)
	pods := make([]*v1.Pod, len(names))
	for i, name := range names {
		if pods[i] = existing[name]; pods[i] != nil && !changed {
			revision = pods[i].Labels[appsv1.StatefulSetRevisionLabel]
		}
		delete(existing, name)
	}
	for _, surplus := range existing {
		if err := s.Remove(ctx, surplus); err != nil {
			return err
		}
	}
	place := func(i int) (err error) {
		if pods[i], err = s.newPod(ctx, set.Namespace, names[i], templateOf(set, names[i], revision), owner); err != nil {
			return err
		}
		// By default the controller makes a pod only once all before it are ready.
		if set.Spec.PodManagementPolicy == appsv1.OrderedReadyPodManagement && slices.ContainsFunc(pods[:i], hasNoNode) {
			return nil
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
		if slices.ContainsFunc(pods, hasNoNode) {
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

// templateOf returns the template with what the controller adds for one pod.
func templateOf(set *appsv1.StatefulSet, pod, revision string) *v1.PodTemplateSpec {
	template := set.Spec.Template.DeepCopy()
	template.Labels = labels.Merge(template.Labels, labels.Set{
		appsv1.StatefulSetRevisionLabel: revision, appsv1.StatefulSetPodNameLabel: pod, appsv1.PodIndexLabel: strings.TrimPrefix(pod, set.Name+"-"),
	})
	for _, claim := range set.Spec.VolumeClaimTemplates {
		template.Spec.Volumes = append(
			slices.DeleteFunc(template.Spec.Volumes, func(volume v1.Volume) bool { return volume.Name == claim.Name }),
			v1.Volume{Name: claim.Name, VolumeSource: v1.VolumeSource{
				PersistentVolumeClaim: &v1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name + "-" + pod},
			}})
	}
	return template
}
