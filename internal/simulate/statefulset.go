package simulate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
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

// statefulSet adds the missing pods. It then replaces those of older revisions from
// the last to the first, for as long as all have a node. before is nil if the
// cluster's is not known.
func (s *simulation) statefulSet(ctx context.Context, p *play, set, before *appsv1.StatefulSet) error {
	owner, names := metav1.NewControllerRef(set, appsv1.SchemeGroupVersion.WithKind("StatefulSet")), podNames(set)
	existing, hash := map[string]*v1.Pod{}, set.Name+"-"+dryrun.NewHash(&set.Spec.Template)
	changed := before == nil || !sameTemplate(&before.Spec.Template, &set.Spec.Template)
	for _, pod := range s.pods[p.Workload.Workload] {
		if existing[pod.Name], owner = pod, metav1.GetControllerOf(pod); !changed {
			hash = cmp.Or(before.Status.UpdateRevision, pod.Labels[appsv1.StatefulSetRevisionLabel])
		}
	}
	set.Status.UpdateRevision = hash
	isOutdated := func(pod *v1.Pod) bool { return pod != nil && pod.Labels[appsv1.StatefulSetRevisionLabel] != hash }
	switch {
	case len(existing) == 0:
	case slices.ContainsFunc(s.pods[p.Workload.Workload], isOutdated):
		p.Action = Update
		if why := s.Snapshot.Lacks("statefulsets"); why != "" && before == nil {
			s.Note("Every StatefulSet that has pods counts as changed, because %s.", why)
		}
	case len(existing) != len(names):
		p.Action = Scale
	default:
		p.Action = Unchanged
	}

	if p.Action == Update && firstToUpdate(set) > 0 {
		s.Note("The update strategy of %s leaves old pods in place, and the new template was not tried for those.", p.Workload.Workload)
	}

	p.pods = make([]*v1.Pod, len(names))
	create := func(i int) (err error) {
		p.pods[i], err = s.newPod(ctx, set.Namespace, names[i], podTemplate(set, names[i], hash), owner)
		return err
	}
	// By default the controller does nothing while an earlier pod is not ready: it
	// makes no later one, and does not even replace that pod.
	ordered := set.Spec.PodManagementPolicy == appsv1.OrderedReadyPodManagement
	for i, name := range names {
		pod := existing[name]
		if p.pods[i] = pod; pod == nil || !ordered && hasNoNode(pod) && isOutdated(pod) && i >= firstToUpdate(set) {
			if err := create(i); err != nil {
				return err
			}
		}
		delete(existing, name)
	}
	s.pods[p.Workload.Workload] = p.pods

	p.advance = func() error {
		for i := range p.pods {
			if err := s.placeAll(ctx, p.pods[i:i+1]); err != nil {
				return err
			}
			if ordered && hasNoNode(p.pods[i]) {
				break
			}
		}
		blocked := slices.ContainsFunc(p.pods, hasNoNode)
		p.OldPods = 0
		for i, pod := range slices.Backward(p.pods) {
			switch {
			case i < firstToUpdate(set) || !isOutdated(pod) || hasNoNode(pod):
			case blocked:
				p.OldPods++
			default:
				if err := errors.Join(s.remove(ctx, pod), create(i)); err != nil {
					return err
				}
				if err := s.placeAll(ctx, p.pods[i:i+1]); err != nil {
					return err
				}
				blocked = hasNoNode(p.pods[i])
			}
		}
		return nil
	}
	return s.remove(ctx, slices.Collect(maps.Values(existing))...)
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

// podTemplate returns the template with what the controller adds for one pod.
func podTemplate(set *appsv1.StatefulSet, pod, hash string) *v1.PodTemplateSpec {
	template := set.Spec.Template.DeepCopy()
	template.Labels = labels.Merge(template.Labels, labels.Set{
		appsv1.StatefulSetRevisionLabel: hash, appsv1.StatefulSetPodNameLabel: pod, appsv1.PodIndexLabel: strings.TrimPrefix(pod, set.Name+"-"),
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
