package simulate

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
)

// A revision is one ReplicaSet's pods. It is built afresh each time that a play advances.
type revision struct {
	// set is nil if the snapshot left it out, and its template is not known.
	set     *appsv1.ReplicaSet
	owner   *metav1.OwnerReference
	running workload.Replicas
	pending []*v1.Pod
	// created is when the ReplicaSet, or else its first pod, was made.
	created metav1.Time
	// next is the number from which its new pods are named.
	next int
	// wait is nil unless its pods may wait for a zone.
	wait *wait
}

func (r *revision) size() int { return r.running.Len() + len(r.pending) }

func (r *revision) add(pod *v1.Pod) {
	if hasNoNode(pod) {
		r.pending = append(r.pending, pod)
	} else {
		r.running.Add(pod)
	}
}

// revisions lists the revisions of one Deployment, oldest first.
type revisions []*revision

// revisionsOf returns the workload's revisions that have pods, oldest first.
func (s *simulation) revisionsOf(id workload.ID) revisions {
	var all revisions
	byOwner := map[types.UID]*revision{}
	for _, pod := range s.PodsOf(id) {
		owner := metav1.GetControllerOf(pod)
		r := byOwner[owner.UID]
		if r == nil {
			r = &revision{set: world.Get[*appsv1.ReplicaSet](s.World, id.Namespace, owner.Name), owner: owner, created: pod.CreationTimestamp}
			if r.set != nil && !r.set.CreationTimestamp.IsZero() {
				r.created = r.set.CreationTimestamp
			}
			byOwner[owner.UID] = r
			all = append(all, r)
		}
		r.add(pod)
		// New pods are numbered from the count of the existing ones.
		r.next++
	}
	slices.SortStableFunc(all, func(a, b *revision) int { return a.created.Compare(b.created.Time) })
	return all
}

// on counts the pods of all revisions on a node.
func (all revisions) on(node string) (pods int) {
	for _, r := range all {
		pods += r.running.On(node)
	}
	return pods
}

func (all revisions) size() (pods int) {
	for _, r := range all {
		pods += r.size()
	}
	return pods
}

// resize plays the ReplicaSet controller: it creates or removes pods until r has size of them, and then places
// those that it can. all is every revision of the Deployment, and new pods are named after prefix. A revision
// whose template is not known cannot grow.
func (s *simulation) resize(ctx context.Context, all revisions, r *revision, size int, prefix string) error {
	for r.size() < size && r.set != nil && len(r.set.Spec.Template.Spec.Containers) > 0 {
		pod, err := s.create(ctx, r.set.Namespace, s.freeName(r.set.Namespace, prefix, &r.next), &r.set.Spec.Template, r.owner)
		if err != nil {
			return err
		}
		r.add(pod)
	}
	if err := s.shrink(ctx, all, r, r.size()-size); err != nil {
		return err
	}
	// Take the pending pods out, try them, and add each back as running or pending.
	tried := r.pending
	r.pending = nil
	var err error
	if r.wait != nil {
		err = s.placeOrWait(ctx, r.wait, tried)
	} else {
		err = s.placeAll(ctx, tried)
	}
	for _, pod := range tried {
		r.add(pod)
	}
	return err
}

// shrink removes up to n pods of r: first those with no node, and then those that the ReplicaSet controller would
// pick.
func (s *simulation) shrink(ctx context.Context, all revisions, r *revision, n int) error {
	if n <= 0 {
		return nil
	}
	kept := max(0, len(r.pending)-n)
	gone := slices.Clone(r.pending[kept:])
	r.pending = r.pending[:kept]
	gone = append(gone, r.running.Remove(min(n-len(gone), r.running.Len()), all.on)...)
	return s.remove(ctx, gone...)
}
