package simulate

import (
	"context"
	"fmt"
	"slices"
	"sort"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/kubernetes/pkg/controller"
	deploymentutil "k8s.io/kubernetes/pkg/controller/deployment/util"
	labelsutil "k8s.io/kubernetes/pkg/util/labels"

	"github.com/spreadpack/spreadpack/internal/dryrun"
	"github.com/spreadpack/spreadpack/internal/snapshot"
)

// deployment follows the Deployment controller's rules, with every pod that gets
// a node turning ready at once.
func (s *simulation) deployment(ctx context.Context, result *Workload, d *appsv1.Deployment, before *v1.PodTemplateSpec) error {
	old := slices.Clone(s.pods[result.Workload])
	var current []*v1.Pod
	template, owner := dryrun.NextRevision(d)
	replicas := int(*d.Spec.Replicas)
	switch sample := s.podOfTemplate(old, before); {
	case len(old) == 0:
	case sample == nil || !sameTemplate(before, &d.Spec.Template):
		result.Action = Update
		if why := s.Snapshot.Lacks("deployments"); why != "" {
			s.Note("Every Deployment that has pods counts as changed, because %s.", why)
		}
	default:
		owner = metav1.GetControllerOf(sample)
		template.Labels[appsv1.DefaultDeploymentUniqueLabelKey] = sample.Labels[appsv1.DefaultDeploymentUniqueLabelKey]
		isCurrent := func(pod *v1.Pod) bool { return metav1.GetControllerOf(pod).UID == owner.UID }
		current = slices.DeleteFunc(slices.Clone(old), func(pod *v1.Pod) bool { return !isCurrent(pod) })
		old = slices.DeleteFunc(old, isCurrent)
		if result.Action = Scale; len(old) > 0 {
			result.Action = Update
		} else if len(current) == replicas {
			result.Action = Unchanged
		}
	}
	if d.Spec.Paused {
		s.Note("%s is paused, and is shown as it would be once resumed.", result.Workload)
	}
	if err := s.AddReplicaSet(replicaSetOf(d, owner.Name, template)); err != nil {
		return err
	}
	current, err := s.shrink(ctx, current, old, replicas)
	if err != nil {
		return err
	}

	surge, unavailable := int(deploymentutil.MaxSurge(*d)), int(deploymentutil.MaxUnavailable(*d))
	if !deploymentutil.IsRollingUpdate(d) {
		if old, err = s.shrink(ctx, old, nil, 0); err != nil {
			return err
		}
	}
	for moving := true; moving; {
		for len(current) < min(replicas, replicas+surge-len(old)) {
			pod, err := s.newPod(ctx, d.Namespace, fmt.Sprintf("%s-new-%d", d.Name, len(current)), template, owner)
			if err != nil {
				return err
			}
			current = append(current, pod)
		}
		if err := s.placeAll(ctx, current); err != nil {
			return err
		}
		running := len(slices.DeleteFunc(slices.Clone(current), hasNoNode))
		keep := max(0, replicas-unavailable-running)
		moving = len(old) > keep
		if old, err = s.shrink(ctx, old, current, keep); err != nil {
			return err
		}
	}

	result.OldPods = len(old)
	if err := s.finish(ctx, result, current); err != nil {
		return err
	}
	result.Unplaced = replicas - len(result.Pods)
	s.pods[result.Workload] = slices.Concat(old, current)
	return nil
}

// replicaSetOf returns as much of a revision's ReplicaSet as the scheduler reads.
func replicaSetOf(d *appsv1.Deployment, name string, template *v1.PodTemplateSpec) *appsv1.ReplicaSet {
	const hash = appsv1.DefaultDeploymentUniqueLabelKey
	return &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: d.Namespace, Name: name},
		Spec:       appsv1.ReplicaSetSpec{Selector: labelsutil.CloneSelectorAndAddLabel(d.Spec.Selector, hash, template.Labels[hash])},
	}
}

// podOfTemplate returns one of the pods that were made from template, or nil.
func (s *simulation) podOfTemplate(pods []*v1.Pod, template *v1.PodTemplateSpec) *v1.Pod {
	if len(pods) == 0 || template == nil {
		return nil
	}
	for _, pod := range pods {
		set := snapshot.Get[*appsv1.ReplicaSet](s.Snapshot, pod.Namespace, metav1.GetControllerOf(pod).Name)
		if set == nil {
			// Without its ReplicaSets, the newest pod is the best guess.
			return slices.MaxFunc(pods, func(a, b *v1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
		}
		if deploymentutil.EqualIgnoreHash(&set.Spec.Template, template) {
			return pod
		}
	}
	return nil
}

// shrink removes pods down to keep, in the ReplicaSet controller's own order.
func (s *simulation) shrink(ctx context.Context, pods, related []*v1.Pod, keep int) ([]*v1.Pod, error) {
	if len(pods) <= keep {
		return pods, nil
	}
	perNode := map[string]int{}
	for _, pod := range slices.Concat(pods, related) {
		perNode[pod.Spec.NodeName]++
	}
	ranked := controller.ActivePodsWithRanks{Pods: pods}
	for _, pod := range pods {
		ranked.Rank = append(ranked.Rank, perNode[pod.Spec.NodeName])
	}
	sort.Stable(ranked)
	return pods[len(pods)-keep:], s.remove(ctx, pods[:len(pods)-keep]...)
}

// sameTemplate leaves aside the mark of "kubectl rollout restart", which is in no
// manifest and which applying one keeps.
func sameTemplate(before, after *v1.PodTemplateSpec) bool {
	const restartedAt = "kubectl.kubernetes.io/restartedAt"
	if before == nil {
		return false
	}
	if _, given := after.Annotations[restartedAt]; !given {
		before = before.DeepCopy()
		delete(before.Annotations, restartedAt)
	}
	// The API server keeps this older spelling in step with the newer.
	after = after.DeepCopy()
	after.Spec.DeprecatedServiceAccount = before.Spec.DeprecatedServiceAccount
	return deploymentutil.EqualIgnoreHash(before, after)
}
