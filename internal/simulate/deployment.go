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

const hashLabel = appsv1.DefaultDeploymentUniqueLabelKey

// A revision is what makes the pods of one ReplicaSet.
type revision struct {
	template *v1.PodTemplateSpec
	owner    *metav1.OwnerReference
}

// deployment follows the Deployment controller's rules, with every pod that gets
// a node turning ready at once. before is nil if the cluster's is not known.
func (s *simulation) deployment(ctx context.Context, p *play, d, before *appsv1.Deployment) (err error) {
	old, replicas := slices.Clone(s.pods[p.Workload.Workload]), int(*d.Spec.Replicas)
	var next revision
	next.template, next.owner = dryrun.NextRevision(d)
	live, found := s.revisionOf(old, before, true)
	// A rollback goes on with the ReplicaSet that has its template.
	existing, exists := s.revisionOf(old, d, false)
	if found && sameTemplate(&before.Spec.Template, &d.Spec.Template) {
		existing, exists = live, true
	}
	switch {
	case len(old) == 0:
	case exists:
		next, p.pods = existing, slices.DeleteFunc(slices.Clone(old), existing.lacks)
		old = slices.DeleteFunc(old, func(pod *v1.Pod) bool { return !existing.lacks(pod) })
		if p.Action = Scale; len(old) > 0 {
			p.Action = Update
		} else if len(p.pods) == replicas {
			p.Action = Unchanged
		}
	default:
		p.Action = Update
		if why := s.Snapshot.Lacks("deployments"); why != "" && before == nil {
			s.Note("Every Deployment that has pods counts as changed, because %s.", why)
		}
		// The controller first scales the old revision to the new size, and only
		// then rolls. Those pods can take the room that the surge needs.
		if found && len(live.template.Spec.Containers) > 0 && *before.Spec.Replicas != *d.Spec.Replicas && !slices.ContainsFunc(old, live.lacks) {
			if old, err = s.resize(ctx, d, live, "old", old, replicas); err != nil {
				return err
			}
		}
	}
	if d.Spec.Paused {
		s.Note("%s is paused, and is shown as it would be once resumed.", p.Workload.Workload)
	}
	if !deploymentutil.IsRollingUpdate(d) {
		old, err = s.shrink(ctx, old, nil, 0)
	}

	surge, unavailable := int(deploymentutil.MaxSurge(*d)), int(deploymentutil.MaxUnavailable(*d))
	p.advance = func() (err error) {
		for moving := true; moving; {
			size := min(replicas, max(len(p.pods), replicas+surge-len(old)))
			if p.pods, err = s.resize(ctx, d, next, "new", p.pods, size); err != nil {
				return err
			}
			running := len(slices.DeleteFunc(slices.Clone(p.pods), hasNoNode))
			keep := max(0, replicas-unavailable-running)
			moving = len(old) > keep
			if old, err = s.shrink(ctx, old, p.pods, keep); err != nil {
				return err
			}
		}
		p.OldPods, p.uncreated, s.pods[p.Workload.Workload] = len(old), replicas-len(p.pods), slices.Concat(old, p.pods)
		return nil
	}
	return err
}

func (r revision) lacks(pod *v1.Pod) bool {
	return metav1.GetControllerOfNoCopy(pod).UID != r.owner.UID
}

// resize gives a revision that many pods, and places those that it can.
func (s *simulation) resize(ctx context.Context, d *appsv1.Deployment, r revision, label string, pods []*v1.Pod, size int) ([]*v1.Pod, error) {
	if err := s.AddReplicaSet(replicaSetOf(d, r)); err != nil {
		return nil, err
	}
	for len(pods) < size {
		pod, err := s.newPod(ctx, d.Namespace, fmt.Sprintf("%s-%s-%d", d.Name, label, len(pods)), r.template, r.owner)
		if err != nil {
			return nil, err
		}
		pods = append(pods, pod)
	}
	pods, err := s.shrink(ctx, pods, nil, size)
	if err != nil {
		return nil, err
	}
	return pods, s.placeAll(ctx, pods)
}

// replicaSetOf returns as much of a revision's ReplicaSet as the scheduler reads.
func replicaSetOf(d *appsv1.Deployment, r revision) *appsv1.ReplicaSet {
	return &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: d.Namespace, Name: r.owner.Name},
		Spec:       appsv1.ReplicaSetSpec{Selector: labelsutil.CloneSelectorAndAddLabel(d.Spec.Selector, hashLabel, r.template.Labels[hashLabel])},
	}
}

// revisionOf returns the revision of d's template, if any of the pods is of it.
// Without their ReplicaSets, a live template is taken to be the newest pod's.
func (s *simulation) revisionOf(pods []*v1.Pod, d *appsv1.Deployment, isLive bool) (r revision, found bool) {
	if d == nil {
		return r, false
	}
	for _, pod := range pods {
		set := snapshot.Get[*appsv1.ReplicaSet](s.Snapshot, pod.Namespace, metav1.GetControllerOf(pod).Name)
		if set == nil && !isLive {
			continue
		}
		if set == nil {
			pod = slices.MaxFunc(pods, func(a, b *v1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
		}
		if set == nil || deploymentutil.EqualIgnoreHash(&set.Spec.Template, &d.Spec.Template) {
			r = revision{d.Spec.Template.DeepCopy(), metav1.GetControllerOf(pod)}
			metav1.SetMetaDataLabel(&r.template.ObjectMeta, hashLabel, pod.Labels[hashLabel])
			return r, true
		}
	}
	return r, false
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
	if _, given := after.Annotations[restartedAt]; !given {
		before = before.DeepCopy()
		delete(before.Annotations, restartedAt)
	}
	// The API server keeps this older spelling in step with the newer.
	after = after.DeepCopy()
	after.Spec.DeprecatedServiceAccount = before.Spec.DeprecatedServiceAccount
	return deploymentutil.EqualIgnoreHash(before, after)
}
