package simulate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
)

// ordinals plays the StatefulSet controller for one revision of one set.
type ordinals struct {
	*simulation
	set   *appsv1.StatefulSet
	owner *metav1.OwnerReference
	// hash is the revision label of up-to-date pods.
	hash string
	// names has the names of the wanted pods, by rising ordinal. A position is an index into it.
	names []string
	// hadPod lists the existing pods. Their claims exist too, even if the snapshot lacks them.
	hadPod sets.Set[string]
}

// statefulSet sets p's Action and its advance function for a StatefulSet, and stores the set with its update
// revision in the status. set is the version to roll out. before is the version that it replaces, or nil if that is
// not known.
func (s *simulation) statefulSet(ctx context.Context, p *play, set, before *appsv1.StatefulSet) error {
	existing := s.PodsOf(p.ID)
	original, _ := s.live[p.ID].(*appsv1.StatefulSet)
	controller := ordinals{
		simulation: s, set: set, names: podNames(set), hadPod: sets.New[string](),
		owner: metav1.NewControllerRef(set, appsv1.SchemeGroupVersion.WithKind(workload.StatefulSet)),
		hash:  revisionHash(set, before, original, existing),
	}
	for _, pod := range existing {
		controller.hadPod.Insert(pod.Name)
		// New pods get the same owner reference as the existing ones.
		controller.owner = metav1.GetControllerOf(pod)
	}
	switch {
	case len(existing) == 0:
		// With no pods yet, the action stays as it is.
	case slices.ContainsFunc(existing, controller.isOutdated):
		p.Action = Update
		if why := s.Lacks("statefulsets"); why != "" && before == nil {
			s.Note("Every StatefulSet that has pods counts as changed, because %s.", why)
		}
		if firstToUpdate(set) > 0 {
			s.Note("The update strategy of %s leaves old pods in place, and the new template was not tried for those.", p.ID)
		}
	case len(existing) != len(controller.names):
		p.Action = Scale
	default:
		p.Action = Unchanged
	}
	p.advance = func() error { return controller.advance(ctx, p) }

	observed := set.DeepCopy()
	observed.Status.UpdateRevision = controller.hash
	return s.Apply(ctx, observed)
}

// revisionHash returns the revision label that marks a pod of set as up to date. If the template is not new, that is
// the hash which it had earlier, so that its pods are not replaced.
//
// before is the version that set replaces, and original is the version from before the first manifest. They differ
// only if the workload has several manifests, and either may be nil. pods is the set's existing pods.
func revisionHash(set, before, original *appsv1.StatefulSet, pods []*v1.Pod) string {
	isUnchanged := before != nil && workload.SameTemplate(&before.Spec.Template, &set.Spec.Template)
	isRollback := original != nil && workload.SameTemplate(&original.Spec.Template, &set.Spec.Template)
	// The status has the earlier hash. If it is empty, use the label of the last pod, since updates start from that end.
	// With no pods, no hash needs to be matched, and a new one will do.
	for _, pod := range slices.Backward(pods) {
		label := pod.Labels[appsv1.StatefulSetRevisionLabel]
		if isUnchanged {
			return cmp.Or(before.Status.UpdateRevision, label)
		}
		// A simulated pod may be of a later manifest, so only a pod from the snapshot shows the original's hash.
		if isRollback && !world.IsSimulated(pod) {
			return cmp.Or(original.Status.UpdateRevision, label)
		}
	}
	return set.Name + "-" + workload.NewHash(&set.Spec.Template)
}

// pod returns the pod at a position among the set's ordinals, or nil if it does not exist.
func (o ordinals) pod(i int) *v1.Pod { return world.Get[*v1.Pod](o.World, o.set.Namespace, o.names[i]) }

func (o ordinals) isOutdated(pod *v1.Pod) bool {
	return pod != nil && pod.Labels[appsv1.StatefulSetRevisionLabel] != o.hash
}

// isOrdered reports whether the policy is OrderedReady, the default. While a pod is not ready, the
// controller then creates no later pod, removes none, and does not even replace that pod.
func (o ordinals) isOrdered() bool {
	return o.set.Spec.PodManagementPolicy == appsv1.OrderedReadyPodManagement
}

// advance plays the StatefulSet controller as far as it gets: it creates the missing pods, removes those beyond
// the replicas, and then replaces the outdated ones. It records the result in the play.
func (o ordinals) advance(ctx context.Context, p *play) error {
	wanted := sets.New(o.names...)
	// spare is the pods that a scale-down removes.
	spare := slices.DeleteFunc(o.PodsOf(p.ID), func(pod *v1.Pod) bool { return wanted.Has(pod.Name) })
	if o.set.Spec.UpdateStrategy.Type == appsv1.RecreateStatefulSetStrategyType {
		// All old pods go before any new one comes, even those that never started.
		if err := o.remove(ctx, slices.DeleteFunc(o.PodsOf(p.ID), func(pod *v1.Pod) bool { return !o.isOutdated(pod) })...); err != nil {
			return err
		}
	}
	// Under the Parallel policy, the spare pods go at once, and so do outdated pods that never started.
	if !o.isOrdered() {
		for i := firstToUpdate(o.set); i < len(o.names); i++ {
			if pod := o.pod(i); o.isOutdated(pod) && hasNoNode(pod) {
				spare = append(spare, pod)
			}
		}
		if err := o.remove(ctx, spare...); err != nil {
			return err
		}
		spare = nil
	}
	waiting, err := o.fill(ctx, 0, len(o.names))
	// Under OrderedReady, the spare pods go only once all the others run.
	if err == nil && waiting == 0 {
		err = o.remove(ctx, spare...)
	}
	if err == nil {
		err = o.update(ctx, waiting)
	}

	p.pods = nil
	p.OldPods = 0
	for i := range o.names {
		pod := o.pod(i)
		if pod != nil {
			p.pods = append(p.pods, pod)
		}
		// An outdated pod counts only if it runs, and the update strategy is meant to replace it.
		if i >= firstToUpdate(o.set) && o.isOutdated(pod) && !hasNoNode(pod) {
			p.OldPods++
		}
	}
	p.uncreated = len(o.names) - len(p.pods)
	return err
}

// fill creates the missing pods at the positions from start up to, but not including, end, and places those with no
// node. It returns how many are left with no node. Under OrderedReady it stops at the first such pod, and counts the
// rest as waiting too.
func (o ordinals) fill(ctx context.Context, start, end int) (waiting int, err error) {
	for i := start; i < end; i++ {
		pod := o.pod(i)
		if pod == nil {
			pod, err = o.createPod(ctx, o.names[i])
			if err != nil {
				return 0, err
			}
		}
		pod, err = o.place(ctx, pod)
		if err != nil {
			return 0, err
		}
		if hasNoNode(pod) && o.isOrdered() {
			return end - i, nil
		}
		if hasNoNode(pod) {
			waiting++
		}
	}
	return waiting, nil
}

// update replaces outdated pods in batches, from the last position down to the partition. waiting is how many of the
// set's pods have no node. Those count against maxUnavailable, so they make the batches smaller, and can stall the
// update.
func (o ordinals) update(ctx context.Context, waiting int) error {
	maxUnavailable := workload.BudgetOfSet(o.set).Unavailable
	for end := len(o.names); end > firstToUpdate(o.set) && waiting < maxUnavailable; {
		if waiting > 0 && o.isOrdered() {
			break
		}
		// The batch is the outdated running pods at the positions from start up to end.
		var batch []*v1.Pod
		var waitedAlready int
		start := end
		for start > firstToUpdate(o.set) && waiting+len(batch) < maxUnavailable {
			start--
			if pod := o.pod(start); hasNoNode(pod) {
				waitedAlready++
			} else if o.isOutdated(pod) {
				batch = append(batch, pod)
			}
		}
		if err := o.remove(ctx, batch...); err != nil {
			return err
		}
		stillWaiting, err := o.fill(ctx, start, end)
		if err != nil {
			return err
		}
		// fill also counts the pods that were waiting before this batch, so do not add those twice.
		waiting += stillWaiting - waitedAlready
		end = start
	}
	return nil
}

// createPod creates the named pod of the set. A pod that is new to the set also gets the claims of the
// volumeClaimTemplates that do not exist yet.
func (o ordinals) createPod(ctx context.Context, name string) (*v1.Pod, error) {
	var err error
	for _, template := range o.set.Spec.VolumeClaimTemplates {
		claim := &v1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: o.set.Namespace, Name: template.Name + "-" + name}, Spec: *template.Spec.DeepCopy()}
		if !o.hadPod.Has(name) && o.Stored(claim) == nil {
			err = errors.Join(err, o.Apply(ctx, claim))
		}
	}
	if err != nil {
		return nil, err
	}
	return o.create(ctx, o.set.Namespace, name, workload.StatefulTemplate(o.set, name, o.hash), o.owner)
}

// firstToUpdate returns the lowest position that an update replaces, which is the partition. Under OnDelete, it is
// beyond all pods.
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
