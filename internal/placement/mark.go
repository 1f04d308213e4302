package placement

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// The mark is what a pod carries while it is being moved. It is a move's only state:
// the scheduler steers the new pod by it, and any process can end the move from it.
const (
	// MarkLabel is on a pod that still serves, but that its ReplicaSet is replacing.
	MarkLabel = "spreadpack.io/moving"
	// MarkAnnotation has that pod's Mark, as JSON.
	MarkAnnotation = "spreadpack.io/move"
	// ReplacesAnnotation names, on the new pod of a move, the one that it replaces.
	ReplacesAnnotation = "spreadpack.io/replaces"
)

// Mark says where a pod's replacement is to go, and where the pod came from.
type Mark struct {
	To string `json:"to"`
	// Count is how many pods the ReplicaSet had on that node when the move began.
	Count      int       `json:"count"`
	ReplicaSet string    `json:"replicaSet"`
	UID        types.UID `json:"uid"`
	Hash       string    `json:"hash"`
	Deadline   time.Time `json:"deadline"`

	// The marks of earlier releases lack the rest. MinReadySeconds is how long the new pod
	// must stay ready. Replicas and Failed are the Deployment's wanted pods, and the failed
	// replacements of this pod, when the move began.
	MinReadySeconds int32 `json:"minReadySeconds,omitempty"`
	Replicas        int32 `json:"replicas,omitempty"`
	Failed          int   `json:"failed,omitempty"`

	// Drain is set if the pod's node is being emptied. Any other node will then do for the
	// new pod, and any scheduler may place it.
	Drain *DrainMark `json:"drain,omitempty"`
}

// DrainMark is the ReplicaSet as it was when a drain's move began. Only SpreadPack says
// which pod replaces which, so under other schedulers the new pod is known by its age.
type DrainMark struct {
	// Newest is when the last of its pods was created. Such times are whole seconds, so NewestPods
	// names all the pods of that second. Its JSON key stands in stored marks.
	Newest     time.Time `json:"newest"`
	NewestPods []string  `json:"twins"`
	// Unready counts its pods that were not ready. The move does not wait for those.
	Unready int `json:"unready,omitempty"`
}

// IsNew reports whether one of the ReplicaSet's pods was created after the move began.
func (d *DrainMark) IsNew(pod *v1.Pod) bool {
	created := pod.CreationTimestamp.Time
	if created.Equal(d.Newest) {
		// Creation times are whole seconds, so within that second only the name can tell.
		return !slices.Contains(d.NewestPods, pod.Name)
	}
	return created.After(d.Newest)
}

// Deployment returns the name of the ReplicaSet's Deployment.
func (m Mark) Deployment() string { return strings.TrimSuffix(m.ReplicaSet, "-"+m.Hash) }

// IsMarked reports whether the pod has the label or the annotation of a mark. ReadMark tells whether the mark is
// valid.
func IsMarked(pod *v1.Pod) bool {
	return metav1.HasLabel(pod.ObjectMeta, MarkLabel) || metav1.HasAnnotation(pod.ObjectMeta, MarkAnnotation)
}

// IsBeingMoved reports whether the pod is marked, and has not been evicted yet.
func IsBeingMoved(pod *v1.Pod) bool { return IsMarked(pod) && !IsLeaving(pod) }

// ReadMark returns the mark of a marked pod. It returns an error if the label or the annotation is missing, if the
// annotation is malformed or incomplete, or if it names another Deployment than the pod's owner.
func ReadMark(pod *v1.Pod) (Mark, error) {
	var m Mark
	text, found := pod.Annotations[MarkAnnotation]
	if !found {
		return m, fmt.Errorf("it has the label %s but no annotation %s", MarkLabel, MarkAnnotation)
	}
	if !metav1.HasLabel(pod.ObjectMeta, MarkLabel) {
		return m, fmt.Errorf("it has the annotation %s but no label %s", MarkAnnotation, MarkLabel)
	}
	if err := json.Unmarshal([]byte(text), &m); err != nil {
		return m, fmt.Errorf("its annotation %s cannot be read: %w", MarkAnnotation, err)
	}
	// The last test finds a ReplicaSet whose name does not end in the hash, and so gives no Deployment.
	if m.To == "" || m.Count < 0 || m.UID == "" || m.Hash == "" || m.Deadline.IsZero() || m.Deployment() == m.ReplicaSet {
		return m, fmt.Errorf("its annotation %s is incomplete", MarkAnnotation)
	}
	// A pod has no owner once its Deployment was deleted with --cascade=orphan.
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && (owner.Kind != "Deployment" || owner.Name != m.Deployment()) {
		return m, fmt.Errorf("its annotation %s names the Deployment %s, but its owner is the %s %s", MarkAnnotation, m.Deployment(), owner.Kind, owner.Name)
	}
	return m, nil
}
