package workload

import (
	"math"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/kubernetes/pkg/controller"
	deploymentutil "k8s.io/kubernetes/pkg/controller/deployment/util"
	labelsutil "k8s.io/kubernetes/pkg/util/labels"
	"k8s.io/utils/ptr"

	"github.com/spreadpack/spreadpack/internal/placement"
)

// HashLabel returns the label that tells apart the revisions of a Deployment or Rollout.
func HashLabel(kind string) string {
	if kind == Rollout {
		return placement.ArgoHashLabel
	}
	return appsv1.DefaultDeploymentUniqueLabelKey
}

// NewHash returns a hash of the template that differs from any that a real controller gives it.
func NewHash(template *v1.PodTemplateSpec) string {
	// No real workload has a negative number of collisions.
	return controller.ComputeHash(template, ptr.To[int32](-1))
}

// Revision returns a ReplicaSet for d's template, with the given hash in its name and labels. kind says whether d
// is a Deployment, or stands for a Rollout.
func Revision(kind string, d *appsv1.Deployment, hash string) *appsv1.ReplicaSet {
	name := d.Name + "-" + hash
	set := &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: d.Namespace, Name: name, UID: types.UID(name)},
		Spec: appsv1.ReplicaSetSpec{
			Selector: labelsutil.CloneSelectorAndAddLabel(ptr.To(ptr.Deref(d.Spec.Selector, metav1.LabelSelector{})), HashLabel(kind), hash),
			Template: *d.Spec.Template.DeepCopy(),
		},
	}
	metav1.SetMetaDataLabel(&set.Spec.Template.ObjectMeta, HashLabel(kind), hash)
	return set
}

// NextRevision returns a ReplicaSet that d has not had before.
func NextRevision(kind string, d *appsv1.Deployment) *appsv1.ReplicaSet {
	return Revision(kind, d, NewHash(&d.Spec.Template))
}

// OwnedBy returns the reference that a ReplicaSet's pods carry.
func OwnedBy(set *appsv1.ReplicaSet) *metav1.OwnerReference {
	return metav1.NewControllerRef(set, appsv1.SchemeGroupVersion.WithKind("ReplicaSet"))
}

// SameTemplate reports whether applying after to before would start no rollout.
// The annotation of "kubectl rollout restart" is in no manifest, and applying one keeps it.
func SameTemplate(before, after *v1.PodTemplateSpec) bool {
	const restartedAt = "kubectl.kubernetes.io/restartedAt"
	before = before.DeepCopy()
	if _, given := after.Annotations[restartedAt]; !given {
		delete(before.Annotations, restartedAt)
	}
	delete(before.Labels, placement.ArgoHashLabel)
	// The API server keeps this older spelling in step with the newer.
	before.Spec.DeprecatedServiceAccount = after.Spec.DeprecatedServiceAccount
	return deploymentutil.EqualIgnoreHash(before, after)
}

// IsOtherRevision reports whether other is of pod's Deployment or Rollout, but not
// of its ReplicaSet.
func IsOtherRevision(other, pod *v1.Pod) bool {
	id := Of(pod)
	return (id.Kind == Deployment || id.Kind == Rollout) && Of(other) == id &&
		metav1.GetControllerOfNoCopy(other).UID != metav1.GetControllerOfNoCopy(pod).UID
}

// Budget is how far a rollout may stray from the wanted number of pods.
type Budget struct {
	Replicas, Surge, Unavailable int
}

// BudgetOf returns a Deployment's budget. Under Recreate, all pods may be unavailable.
func BudgetOf(d *appsv1.Deployment) Budget {
	b := Budget{Replicas: int(*d.Spec.Replicas), Surge: int(deploymentutil.MaxSurge(*d)), Unavailable: int(deploymentutil.MaxUnavailable(*d))}
	if !deploymentutil.IsRollingUpdate(d) {
		b.Unavailable = b.Replicas
	}
	return b
}

// MinAvailable returns how many pods must stay available.
func (b Budget) MinAvailable() int { return b.Replicas - b.Unavailable }

// NewSize returns how many pods the new ReplicaSet may have, given its current size and the old ReplicaSets'
// total. For example, with 10 replicas, a surge of 3 and 8 old pods, it may have 5.
func (b Budget) NewSize(current, old int) int {
	return min(b.Replicas, max(current, b.Replicas+b.Surge-old))
}

// OldToRemove returns how many of the old pods may be removed, unavailable ones first, when newAvailable new pods
// are available. For example, if 8 pods must stay available, 7 old and 3 new pods allow 2 removals.
func (b Budget) OldToRemove(old, newAvailable int) int {
	return max(0, min(old, old+newAvailable-b.MinAvailable()))
}

// Resize returns the sizes that the controller gives a Deployment's ReplicaSets when its replicas
// change, before it looks at the template. sizes has their current sizes, oldest first, all above
// 0.
func Resize(before, after *appsv1.Deployment, sizes []int) []int {
	oldBudget, newBudget := BudgetOf(before), BudgetOf(after)
	resized := slices.Clone(sizes)
	switch {
	case len(sizes) == 0 || oldBudget.Replicas == newBudget.Replicas:
		return resized
	case len(sizes) == 1:
		return []int{newBudget.Replicas}
	case newBudget.Replicas == 0:
		return make([]int, len(sizes))
	}
	// During a rollout the ReplicaSets share the change in proportion. order lists their indexes, the largest first.
	// Among equals, the newer gains first and the older loses first.
	order := make([]int, len(sizes))
	// left is how many pods are still to be added, or removed if it is negative.
	left := newBudget.Replicas + newBudget.Surge
	for i, size := range sizes {
		order[i] = i
		left -= size
	}
	grows := left > 0
	if grows {
		slices.Reverse(order)
	}
	slices.SortStableFunc(order, func(a, b int) int { return sizes[b] - sizes[a] })
	for _, i := range order {
		// For example, if replicas and surge together go from 10 to 15, a ReplicaSet of 4 pods is to have 6.
		scaled := float64(sizes[i]*(newBudget.Replicas+newBudget.Surge)) / float64(max(1, oldBudget.Replicas+oldBudget.Surge))
		share := int(math.Round(scaled)) - sizes[i]
		// No ReplicaSet gains or loses more than is left. A loss is negative, so max is what limits it.
		switch {
		case left == 0:
			share = 0
		case grows:
			share = min(share, left)
		default:
			share = max(share, left)
		}
		resized[i] += share
		left -= share
	}
	// What rounding has left over goes to the largest ReplicaSet.
	resized[order[0]] = max(0, resized[order[0]]+left)
	return resized
}
