package move

import (
	"encoding/json"
	"math"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	deploymentutil "k8s.io/kubernetes/pkg/controller/deployment/util"
	"k8s.io/utils/ptr"

	"github.com/spreadpack/spreadpack/internal/placement"
)

const (
	// StartLimit is how long a new pod may take to turn ready, unless its Deployment says otherwise.
	StartLimit = 10 * time.Minute
	// Erasure is the patch that takes a mark off a pod that is not being moved.
	Erasure = `{"metadata":{"labels":{"` + placement.MarkLabel + `":null},"annotations":{"` + placement.MarkAnnotation + `":null}}}`
)

// A Spec is what a move sets out to do.
type Spec struct {
	To       string
	MinReady time.Duration
	// StartLimit, if it is set, shortens the time that the new pod has to turn ready.
	StartLimit time.Duration
	// AnyNodeWillDo makes To a wish: it is enough that the new pod is not on the old one's node.
	AnyNodeWillDo bool
}

// HandOver returns the copy of a pod that begins its move. The copy has the mark, which records the move, and belongs to
// the Deployment instead of the ReplicaSet. It needs some owner, or it would block a drain, outlive its Deployment, and be
// pruned by GitOps tools. siblings is the Deployment's pods.
func HandOver(pod *v1.Pod, d *appsv1.Deployment, siblings []*v1.Pod, spec Spec, now time.Time) *v1.Pod {
	set := metav1.GetControllerOfNoCopy(pod)
	m := placement.Mark{
		To: spec.To, ReplicaSet: set.Name, UID: set.UID, Hash: pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey],
		MinReadySeconds: int32(math.Ceil(spec.MinReady.Seconds())), Replicas: ptr.Deref(d.Spec.Replicas, 0),
	}
	if spec.AnyNodeWillDo {
		m.Drain = drainMarkOf(m, siblings)
	}
	// Failed pods of earlier moves stay around, and must not count against this move.
	m.Failed = len(failedReplacements(m, pod, siblings))
	// The deadline allows for the new pod to turn ready, and then to stay ready for long enough.
	toStart := StartLimit
	if deploymentutil.HasProgressDeadline(d) {
		toStart = time.Duration(*d.Spec.ProgressDeadlineSeconds) * time.Second
	}
	if spec.StartLimit != 0 {
		toStart = min(toStart, spec.StartLimit)
	}
	toStayReady := time.Duration(max(m.MinReadySeconds, d.Spec.MinReadySeconds)) * time.Second
	m.Deadline = now.Add(toStart + toStayReady).UTC().Truncate(time.Second)
	// The ReplicaSet's pods that are on the target already must not be taken for the new pod.
	m.Count = countOnTarget(m, siblings)

	marked := withController(pod, "Deployment", d.Name, d.UID)
	// Without this label the ReplicaSet's selector no longer matches, but those of Services still do.
	delete(marked.Labels, appsv1.DefaultDeploymentUniqueLabelKey)
	metav1.SetMetaDataLabel(&marked.ObjectMeta, placement.MarkLabel, "true")
	metav1.SetMetaDataAnnotation(&marked.ObjectMeta, placement.MarkAnnotation, encode(m))
	return marked
}

// drainMarkOf records what a drain needs to recognise the new pod under any scheduler: the newest creation time
// so far, and the pods that have that time, since it is exact only to a second. It also counts the unready pods.
func drainMarkOf(m placement.Mark, pods []*v1.Pod) *placement.DrainMark {
	d := &placement.DrainMark{}
	for _, pod := range pods {
		switch created := pod.CreationTimestamp.UTC(); {
		case created.After(d.Newest):
			d.Newest = created
			d.NewestPods = []string{pod.Name}
		case created.Equal(d.Newest):
			d.NewestPods = append(d.NewestPods, pod.Name)
		}
		if isOfReplicaSet(m, pod) && !podutil.IsPodReady(pod) {
			d.Unready++
		}
	}
	return d
}

// HandBack returns a copy of a marked pod that is its ReplicaSet's again.
func HandBack(m placement.Mark, marked *v1.Pod) *v1.Pod {
	pod := withController(marked, "ReplicaSet", m.ReplicaSet, m.UID)
	pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey] = m.Hash
	delete(pod.Labels, placement.MarkLabel)
	delete(pod.Annotations, placement.MarkAnnotation)
	return pod
}

// isOfReplicaSet reports whether the ReplicaSet counts the pod.
func isOfReplicaSet(m placement.Mark, pod *v1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner != nil && owner.UID == m.UID && !placement.IsLeaving(pod)
}

// countOnTarget returns how many of the pods are the ReplicaSet's, and on the target.
func countOnTarget(m placement.Mark, pods []*v1.Pod) (count int) {
	for _, pod := range pods {
		if pod.Spec.NodeName == m.To && isOfReplicaSet(m, pod) {
			count++
		}
	}
	return count
}

// replaces reports whether a pod was started in place of old, which has the mark. SpreadPack's scheduler says so
// in an annotation. A drain works under any scheduler, so there it is any pod that the ReplicaSet has created since.
func replaces(m placement.Mark, pod, old *v1.Pod) bool {
	if m.Drain == nil {
		return pod.Annotations[placement.ReplacesAnnotation] == old.Name
	}
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner != nil && owner.UID == m.UID && m.Drain.IsNew(pod)
}

// failedReplacements returns those of the pods that were started in place of old, and have failed.
func failedReplacements(m placement.Mark, old *v1.Pod, pods []*v1.Pod) []*v1.Pod {
	return slices.DeleteFunc(slices.Clone(pods), func(pod *v1.Pod) bool {
		return pod.Status.Phase != v1.PodFailed || !replaces(m, pod, old)
	})
}

// withController returns a copy of the pod with another controller. It does not set blockOwnerDeletion:
// some clusters require an extra permission for that, and without it the move could not be undone.
func withController(pod *v1.Pod, kind, name string, uid types.UID) *v1.Pod {
	changed := *pod
	pod.ObjectMeta.DeepCopyInto(&changed.ObjectMeta)
	changed.OwnerReferences = slices.DeleteFunc(changed.OwnerReferences, func(owner metav1.OwnerReference) bool { return ptr.Deref(owner.Controller, false) })
	changed.OwnerReferences = append(changed.OwnerReferences, metav1.OwnerReference{
		APIVersion: appsv1.SchemeGroupVersion.String(), Kind: kind, Name: name, UID: uid, Controller: ptr.To(true),
	})
	return &changed
}

func encode[T placement.Mark | Failure | []Debt](value T) string {
	text, _ := json.Marshal(value) // Only a year past 9999 could fail.
	return string(text)
}

// FailedAnnotation has the Failure of a pod's last move, as JSON.
const FailedAnnotation = "spreadpack.io/move-failed"

// Failure is a move that was undone.
type Failure struct {
	At  time.Time `json:"at"`
	To  string    `json:"to"`
	Why string    `json:"why"`
	// OnTarget is whether the new pod got to that node, and failed there.
	OnTarget bool `json:"onTarget,omitempty"`
	// NeverReady is whether it ran there until the deadline, and never turned ready.
	NeverReady bool `json:"neverReady,omitempty"`
}

// NoteOn writes the failure on a pod.
func (f Failure) NoteOn(pod *v1.Pod) {
	// The fraction of a second tells a run's own failures from those just before it.
	f.At = f.At.UTC()
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, FailedAnnotation, encode(f))
}

// LastFailure returns the pod's, and false if it has none that can be read.
func LastFailure(pod *v1.Pod) (Failure, bool) {
	var f Failure
	text, found := pod.Annotations[FailedAnnotation]
	return f, found && json.Unmarshal([]byte(text), &f) == nil
}
