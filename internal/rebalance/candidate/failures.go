package candidate

import (
	"time"

	v1 "k8s.io/api/core/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/move"
	"github.com/spreadpack/spreadpack/internal/placement"
)

const (
	// restAfterFailure is how long a whole workload is left alone, since all its new pods would fail alike.
	restAfterFailure = time.Hour
	// maxFailuresOnNode new pods must fail on a node before it is blamed. One may be the workload's fault.
	maxFailuresOnNode = 2
)

// A Setback is a failure that has left no note in the cluster.
type Setback struct {
	Hold
	At time.Time
}

// isRecent reports whether a failure at the given time still holds moves back. It does for restAfterFailure, unless
// someone has asked for these moves since.
func (j *Judge) isRecent(at time.Time) bool {
	return j.Now.Sub(at) < restAfterFailure && !at.Before(j.Since)
}

// failureSinceMove returns how a pod that a move has started has failed since that move ended. It returns "" if the pod
// has not failed, or no move has started it.
func failureSinceMove(w *world.World, pod *v1.Pod) string {
	replaces := pod.Annotations[placement.ReplacesAnnotation]
	if replaces == "" || pod.DeletionTimestamp != nil {
		return ""
	}
	// While the old pod has not been evicted, the move has not ended.
	if old := world.Get[*v1.Pod](w, pod.Namespace, replaces); old != nil && old.DeletionTimestamp == nil {
		return ""
	}
	return Failing(pod)
}

// Failing returns how a pod that was once ready has failed since it started, or "".
func Failing(pod *v1.Pod) string {
	crash := move.Crash(pod)
	if crash == "" && pod.Status.Phase == v1.PodRunning && !podutil.IsPodReady(pod) {
		return "is no longer ready"
	}
	return crash
}

// recentFailureSinceMove is failureSinceMove for a pod that was created recently enough to hold moves back. For an older
// pod it returns "".
func (j *Judge) recentFailureSinceMove(pod *v1.Pod) string {
	// The API server rounds the time down to whole seconds, which could put it just before Since.
	if !j.isRecent(pod.CreationTimestamp.Add(time.Second)) {
		return ""
	}
	return failureSinceMove(j.World, pod)
}

// recentFailureHold returns a hold if a recent move of one of the candidate's pods has failed, or the pod that it started
// has failed since.
func (c *Candidate) recentFailureHold() Hold {
	j := c.judge
	for _, pod := range j.PodsOf(c.ID) {
		// A surge pod that only waited for the old pod's lease is no fault of the workload. leaseHold reports that case.
		if failure, found := move.LastFailure(pod); found && j.isRecent(failure.At) && !j.leaseHold(pod).Holds() {
			return Hold{FailedLately, failure.Why}
		}
		if how := j.recentFailureSinceMove(pod); how != "" {
			return Hold{MovedPodFailed, pod.Name + " " + how}
		}
	}
	return j.setbackOf(c.ID)
}

// setbackOf returns the hold for a workload's recent failure that could not be noted on a pod, or the zero Hold.
func (j *Judge) setbackOf(id workload.ID) Hold {
	if j.LastSetback != nil {
		if setback, found := j.LastSetback(id); found && j.isRecent(setback.At) {
			return setback.Hold
		}
	}
	return Hold{}
}

// countFailures counts, by node, the pods that moves have started there and that have failed recently, during the move or
// after it.
func (j *Judge) countFailures() {
	j.failuresOn = map[string]int{}
	for _, pod := range world.All[*v1.Pod](j.World) {
		if failure, found := move.LastFailure(pod); found && failure.OnTarget && j.isRecent(failure.At) {
			j.failuresOn[failure.To]++
		}
		if j.recentFailureSinceMove(pod) != "" {
			j.failuresOn[pod.Spec.NodeName]++
		}
	}
}

// TargetHold returns why no pod should be moved to a node: it is gone, out of service or virtual, or too many moved pods
// have failed on it recently. The node may be nil.
func (j *Judge) TargetHold(node *v1.Node) Hold {
	if hold := nodeHold(node); hold.Holds() || j.failuresOn[node.Name] < maxFailuresOnNode {
		return hold
	}
	return Hold{Reason: NewPodsFail}
}
