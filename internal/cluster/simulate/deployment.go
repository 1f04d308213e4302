package simulate

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spreadpack/spreadpack/internal/cluster/workload"
)

// deployment sets p's Action and its advance function for a Deployment. It also adds the ReplicaSet for a new
// template, and applies a change of replicas. d is the version to roll out. before is the version that it replaces,
// or nil if that is not known.
func (s *simulation) deployment(ctx context.Context, p *play, d, before *appsv1.Deployment) error {
	// A snapshot may lack the ReplicaSet of the running pods, whose template is compared below. If so, make it from before.
	if err := s.restoreLiveRevision(ctx, p.ID, before); err != nil {
		return err
	}
	all := s.revisionsOf(p.ID)
	// If a ReplicaSet already has this template, as after a rollback, the rollout goes on with that one.
	matching := slices.IndexFunc(all, func(r *revision) bool {
		return r.set != nil && workload.SameTemplate(&r.set.Spec.Template, &d.Spec.Template)
	})
	switch {
	case len(all) == 0:
		// With no pods yet, the action stays as it is.
	case matching < 0 || len(all) > 1:
		// The template is new, or a rollout is under way.
		p.Action = Update
	case all.size() == int(*d.Spec.Replicas):
		p.Action = Unchanged
	default:
		p.Action = Scale
	}
	hasPodsOfUnknownTemplate := before == nil && matching < 0 && len(all) > 0
	// An Argo Rollout is played as a Deployment too, but this note is not about those.
	if why := s.Lacks("deployments"); why != "" && hasPodsOfUnknownTemplate && p.Kind == workload.Deployment {
		s.Note("Every Deployment that has pods counts as changed, because %s.", why)
	}
	if d.Spec.Paused {
		s.Note("%s is paused, and is shown as it would be once resumed.", p.ID)
	}

	current := &revision{}
	if matching >= 0 {
		current = all[matching]
	} else {
		current.set = workload.NextRevision(p.Kind, d)
		if err := s.Apply(ctx, current.set); err != nil {
			return err
		}
		current.owner = workload.OwnedBy(current.set)
	}
	// Each advance gets an empty copy of the revision, since roll reads its pods from the world again.
	p.advance = func() error { return s.roll(ctx, p, d, &revision{set: current.set, owner: current.owner}) }
	if before == nil {
		return nil
	}
	return s.scaleFirst(ctx, all, current, d, before)
}

// restoreLiveRevision adds the ReplicaSet of a Deployment's newest pod to the world, if the snapshot lacks it.
// That pod is taken to have the template of the live Deployment.
func (s *simulation) restoreLiveRevision(ctx context.Context, id workload.ID, live *appsv1.Deployment) error {
	pods := s.PodsOf(id)
	if live == nil || len(pods) == 0 {
		return nil
	}
	newest := workload.Newest(pods)
	set := workload.Revision(id.Kind, live, newest.Labels[workload.HashLabel(id.Kind)])
	if s.Stored(set) != nil {
		return nil
	}
	set.UID = metav1.GetControllerOfNoCopy(newest).UID
	return s.Restore(ctx, set)
}

// scaleFirst scales the existing ReplicaSets from before's number of replicas to d's, as the controller does before
// it rolls out. The added pods can take the room that the surge needs. current is the revision with d's template,
// and only decides how new pods are named.
func (s *simulation) scaleFirst(ctx context.Context, all revisions, current *revision, d, before *appsv1.Deployment) error {
	if *before.Spec.Replicas == *d.Spec.Replicas {
		return nil
	}
	var sizes []int
	for _, r := range all {
		sizes = append(sizes, r.size())
	}
	for i, size := range workload.Resize(before, d, sizes) {
		prefix := d.Name + "-old"
		if all[i] == current {
			prefix = d.Name + "-new"
		}
		if err := s.resize(ctx, all, all[i], size, prefix); err != nil {
			return err
		}
	}
	return nil
}

// roll plays the Deployment controller: it replaces old pods with those of the current revision, as far as
// maxSurge and maxUnavailable allow, and records the result in the play.
func (s *simulation) roll(ctx context.Context, p *play, d *appsv1.Deployment, current *revision) error {
	// current comes in with no pods. If its ReplicaSet has some, take the revision that lists them instead.
	var old revisions
	for _, r := range s.revisionsOf(p.ID) {
		if r.owner.UID == current.owner.UID {
			current = r
		} else {
			old = append(old, r)
		}
	}
	all := append(slices.Clone(old), current)
	budget := workload.BudgetOf(d)
	if d.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType {
		if err := s.retire(ctx, all, old, old.size()); err != nil {
			return err
		}
	}
	// As in the scheduler, new pods may wait for room in a zone that the workload lacks. Such a wait begins only
	// while old pods serve, but may then go on without them.
	serves := func(r *revision) bool { return r.running.Len() > 0 }
	if !p.wait.isOver && (p.wait.pods.Len() > 0 || slices.ContainsFunc(old, serves)) {
		current.wait = &p.wait
	}
	// Scale the new ReplicaSet up and the old ones down in turn, until no old pod may be removed.
	for {
		if err := s.resize(ctx, all, current, budget.NewSize(current.size(), old.size()), d.Name+"-new"); err != nil {
			return err
		}
		removable := budget.OldToRemove(old.size(), current.running.Len())
		if removable == 0 {
			break
		}
		if err := s.retire(ctx, all, old, removable); err != nil {
			return err
		}
	}
	// Old pods that are still Pending may fit where the new ones do not, so try them again.
	for _, r := range old {
		// At an unchanged size, resize only places pods.
		if err := s.resize(ctx, all, r, r.size(), ""); err != nil {
			return err
		}
	}
	p.pods = slices.DeleteFunc(s.PodsOf(p.ID), func(pod *v1.Pod) bool { return metav1.GetControllerOfNoCopy(pod).UID != current.owner.UID })
	p.OldPods = old.size()
	p.uncreated = budget.Replicas - current.size()
	return nil
}

// retire removes n pods of the old revisions: first those that have no node, and then running ones, oldest revision
// first. all is every revision of the Deployment, by which the running pods are ranked.
func (s *simulation) retire(ctx context.Context, all, old revisions, n int) error {
	pendingPods := func(r *revision) int { return len(r.pending) }
	for _, removableOf := range []func(*revision) int{pendingPods, (*revision).size} {
		for _, r := range old {
			taken := min(n, removableOf(r))
			if err := s.shrink(ctx, all, r, taken); err != nil {
				return err
			}
			n -= taken
		}
	}
	return nil
}
