// Package mark is what a pod carries while it is being moved. The mark is a move's
// only state: the scheduler steers by it, and any mover can go on from it.
package mark

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

const (
	// Label is on a pod that still serves, but that its ReplicaSet is replacing.
	Label = "spreadpack.io/moving"
	// Annotation holds that pod's Move.
	Annotation = "spreadpack.io/move"
	// FailedAnnotation holds the Failure of a pod's last move.
	FailedAnnotation = "spreadpack.io/move-failed"
	// ReplacesAnnotation names, on a steered pod, the one whose mark steered it.
	ReplacesAnnotation = "spreadpack.io/replaces"

	// Erasure is the patch that takes a mark off a pod that is not being moved.
	Erasure = `{"metadata":{"labels":{"` + Label + `":null},"annotations":{"` + Annotation + `":null}}}`

	// Patience is how long a move may take.
	Patience = 10 * time.Minute
)

// Move says where a pod's replacement is to go, and where the pod came from.
type Move struct {
	To string `json:"to"`
	// Count is how many pods the ReplicaSet had on that node when the move began.
	Count      int       `json:"count"`
	ReplicaSet string    `json:"replicaSet"`
	UID        types.UID `json:"uid"`
	Hash       string    `json:"hash"`
	Deadline   time.Time `json:"deadline"`
}

// Deployment returns the name of the ReplicaSet's Deployment.
func (m Move) Deployment() string { return strings.TrimSuffix(m.ReplicaSet, "-"+m.Hash) }

// IsOn reports whether the pod is marked, whether or not its mark is whole.
func IsOn(pod *v1.Pod) bool {
	return metav1.HasLabel(pod.ObjectMeta, Label) || metav1.HasAnnotation(pod.ObjectMeta, Annotation)
}

// Read returns the move of a marked pod.
func Read(pod *v1.Pod) (Move, error) {
	var m Move
	text, found := pod.Annotations[Annotation]
	if !found {
		return m, fmt.Errorf("it has the label %s but no annotation %s", Label, Annotation)
	}
	if !metav1.HasLabel(pod.ObjectMeta, Label) {
		return m, fmt.Errorf("it has the annotation %s but no label %s", Annotation, Label)
	}
	if err := json.Unmarshal([]byte(text), &m); err != nil {
		return m, fmt.Errorf("its annotation %s cannot be read: %w", Annotation, err)
	}
	if m.To == "" || m.Count < 0 || m.UID == "" || m.Hash == "" || m.Deadline.IsZero() || m.Deployment() == m.ReplicaSet {
		return m, fmt.Errorf("its annotation %s is incomplete", Annotation)
	}
	// A pod has no owner once its Deployment was deleted with --cascade=orphan.
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && (owner.Kind != "Deployment" || owner.Name != m.Deployment()) {
		return m, fmt.Errorf("its annotation %s names the Deployment %s, but its owner is the %s %s", Annotation, m.Deployment(), owner.Kind, owner.Name)
	}
	return m, nil
}

// HandOver returns a copy of a ReplicaSet's pod that is marked, and that belongs to
// the Deployment instead. siblings is the Deployment's pods. A pod with no owner
// would block a drain, outlive its Deployment, and be pruned by GitOps tools.
func HandOver(pod *v1.Pod, d *appsv1.Deployment, siblings []*v1.Pod, to string, now time.Time) *v1.Pod {
	set := metav1.GetControllerOfNoCopy(pod)
	m := Move{
		To: to, ReplicaSet: set.Name, UID: set.UID, Hash: pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey],
		Deadline: now.Add(Patience).UTC().Truncate(time.Second),
	}
	m.Count = m.CountOnTarget(siblings)

	marked := withController(pod, "Deployment", d.Name, d.UID)
	delete(marked.Labels, appsv1.DefaultDeploymentUniqueLabelKey)
	metav1.SetMetaDataLabel(&marked.ObjectMeta, Label, "true")
	metav1.SetMetaDataAnnotation(&marked.ObjectMeta, Annotation, encode(m))
	return marked
}

// HandBack returns a copy of a marked pod that is its ReplicaSet's again.
func (m Move) HandBack(marked *v1.Pod) *v1.Pod {
	pod := withController(marked, "ReplicaSet", m.ReplicaSet, m.UID)
	pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey] = m.Hash
	delete(pod.Labels, Label)
	delete(pod.Annotations, Annotation)
	return pod
}

// IsOfReplicaSet reports whether the ReplicaSet counts the pod.
func (m Move) IsOfReplicaSet(pod *v1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner != nil && owner.UID == m.UID && pod.DeletionTimestamp == nil && pod.Status.Phase != v1.PodFailed && pod.Status.Phase != v1.PodSucceeded
}

// CountOnTarget returns how many of the pods are the ReplicaSet's, and on the target.
func (m Move) CountOnTarget(pods []*v1.Pod) (count int) {
	for _, pod := range pods {
		if pod.Spec.NodeName == m.To && m.IsOfReplicaSet(pod) {
			count++
		}
	}
	return count
}

// withController sets no blockOwnerDeletion. Some clusters ask for a further right
// to do that, and a move must never begin that could not be undone.
func withController(pod *v1.Pod, kind, name string, uid types.UID) *v1.Pod {
	changed := *pod
	pod.ObjectMeta.DeepCopyInto(&changed.ObjectMeta)
	changed.OwnerReferences = slices.DeleteFunc(changed.OwnerReferences, func(owner metav1.OwnerReference) bool { return ptr.Deref(owner.Controller, false) })
	changed.OwnerReferences = append(changed.OwnerReferences, metav1.OwnerReference{
		APIVersion: appsv1.SchemeGroupVersion.String(), Kind: kind, Name: name, UID: uid, Controller: ptr.To(true),
	})
	return &changed
}

func encode[T Move | Failure](value T) string {
	text, _ := json.Marshal(value) // Only a year past 9999 could fail.
	return string(text)
}
