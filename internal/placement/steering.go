package placement

import (
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A steer is the mark of a pod that is being moved.
type steer struct {
	Mark
	namespace string
	pod       string
	// position is the pod's in its node's list.
	position int
}

// readMark notes the move of a marked pod, so that its replacement can be steered to the target. It ignores a mark
// that cannot be read.
func (x *Index) readMark(id NodeID, position int, pod *v1.Pod) {
	if move, err := ReadMark(pod); err == nil {
		x.steers[id] = append(x.steers[id], steer{move, pod.Namespace, pod.Name, position})
	}
}

// findTarget looks for a move of the pod's ReplicaSet that has no new pod yet. If there is one, the pod is that
// move's replacement, and isReplacement is set. If the move is also within its deadline and its target node exists,
// the pod is steered there: target is set to that node, and replaces to the old pod's name.
func (v *View) findTarget(pod *v1.Pod, now time.Time) {
	if len(v.index.steers) == 0 || v.pod.revision == notReplicaSet {
		return
	}
	replicaSet := metav1.GetControllerOfNoCopy(pod).UID
	// A steer is an open move: s.pod is its old pod, s.UID that pod's ReplicaSet, and s.To its target.
	for _, steers := range v.index.steers {
		for _, s := range steers {
			if s.UID != replicaSet || s.namespace != pod.Namespace {
				continue
			}
			target, known := v.index.ids[s.To]
			// The target has more of the ReplicaSet's pods than when the move began, so the new pod is there
			// already.
			if known && v.siblingsOn(target) > s.Count {
				continue
			}
			v.isReplacement = true
			isOpen := known && now.Before(s.Deadline)
			// For a moment, two processes may each have begun a move. Take the first by name, so that the choice
			// does not depend on the order of the map.
			if isOpen && (v.replaces == "" || s.pod < v.replaces) {
				v.target = target
				v.replaces = s.pod
			}
		}
	}
	if v.replaces != "" {
		// The target must be ranked by itself, and not in a batch with the nodes that are otherwise like it.
		v.relate(v.target)
	}
}

// siblingsOn counts the pods of the pod's ReplicaSet on a node.
func (v *View) siblingsOn(id NodeID) (pods int) {
	for _, t := range v.index.census.tallies[v.pod.owner] {
		if t.node == id && t.revision == v.pod.revision {
			pods += int(t.pods)
		}
	}
	return pods
}

// Replaces returns the pod whose mark steers this one, or "".
func (v *View) Replaces() string { return v.replaces }

// IsReplacement reports whether the pod is to replace a marked one that still serves.
// That stays so when the move's deadline has passed, and the mark steers no more.
func (v *View) IsReplacement() bool { return v.isReplacement }
