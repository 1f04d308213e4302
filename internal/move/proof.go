package move

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
)

// A Memory holds what has been seen of one move so far. Losing it in a restart does no harm:
// the next process only watches the new pod for longer.
type Memory struct {
	// readySince is when the new pod turned ready by its kubelet's clock, and seenReady by ours.
	readySince, seenReady time.Time
	// onTrial is the pod that is being watched, to which those two times belong. It stays the move's new pod, whatever
	// other pods its workload gets.
	onTrial types.UID
	// heartbeats is by node.
	heartbeats map[string]heartbeat
	// failingSince is when the move's next step began to fail. It is zero after a success.
	failingSince time.Time
	// unanswered is how the move ends if the last failed write has reached the server after all.
	unanswered Progress
	// restart is nil until a restart's eviction has been tried.
	restart *restart
	// whyNotEvicted is what has last held up a restart's eviction, or "".
	whyNotEvicted string
	// hasMetOutage is whether the API server was down during a restart. That also makes nodes look silent for a while.
	hasMetOutage bool
}

// watch records when the new pod, which may be nil, is first seen ready. It returns false if the pod has lost its
// readiness since then, even if it has it back. A pod that has never been ready counts as steady.
func (m *Memory) watch(pod *v1.Pod, now time.Time) (isSteady bool) {
	var since time.Time
	isReady := pod != nil && podutil.IsPodReady(pod)
	if isReady {
		since = podutil.GetPodReadyCondition(pod.Status).LastTransitionTime.Time
	}
	// If this is not the pod that was watched so far, the watch starts afresh.
	if pod == nil || pod.UID != m.onTrial {
		m.seenReady = time.Time{}
	}
	switch {
	case !m.seenReady.IsZero():
		// A pod that was unready between two looks has a later transition time.
		return isReady && since.Equal(m.readySince)
	case isReady:
		m.onTrial = pod.UID
		m.readySince = since
		m.seenReady = now
	}
	return true
}

// Crash returns how a pod has failed or restarted, in its kubelet's words, or "".
func Crash(pod *v1.Pod) string {
	if pod.Status.Phase == v1.PodFailed {
		return "has failed: " + strings.Trim(pod.Status.Reason+": "+pod.Status.Message, ": ")
	}
	// An init container is meant to exit, but not to restart.
	restarted := slices.DeleteFunc(slices.Clone(pod.Status.InitContainerStatuses), func(c v1.ContainerStatus) bool { return c.RestartCount == 0 })
	for _, container := range slices.Concat(restarted, pod.Status.ContainerStatuses) {
		if end := cmp.Or(container.LastTerminationState.Terminated, container.State.Terminated); end != nil {
			return fmt.Sprintf("has crashed: its container %s exited with code %d (%s)", container.Name, end.ExitCode, end.Reason)
		}
		if container.RestartCount > 0 {
			return "has crashed: its container " + container.Name + " has restarted"
		}
	}
	return ""
}

// LastCrash returns when one of a pod's containers last ended, or else when the pod was created.
func LastCrash(pod *v1.Pod) time.Time {
	last := pod.CreationTimestamp.Time
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if end := cmp.Or(container.State.Terminated, container.LastTerminationState.Terminated); end != nil && end.FinishedAt.After(last) {
			last = end.FinishedAt.Time
		}
	}
	return last
}

// snag returns what the kubelet says is wrong with a pod that it is starting, or "".
func snag(pod *v1.Pod) string {
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if w := container.State.Waiting; w != nil && w.Reason != "ContainerCreating" && w.Reason != "PodInitializing" {
			return strings.TrimSuffix(fmt.Sprintf("container %s: %s: %s", container.Name, w.Reason, w.Message), ": ")
		}
	}
	return ""
}

// whyUnschedulable returns what a scheduler has said on finding no node for a new pod, or "".
// A nominated pod has found one, and waits for those that it has preempted.
func whyUnschedulable(pod *v1.Pod) string {
	if _, c := podutil.GetPodCondition(&pod.Status, v1.PodScheduled); c != nil && c.Reason == v1.PodReasonUnschedulable && pod.Status.NominatedNodeName == "" {
		return "the new pod fits no node: " + c.Message
	}
	return ""
}

// likeliest picks a move's new pod, where a scale-up at the same time has made several that look alike.
// It prefers the pod that is already being watched, then a ready pod, and then a pod that has a node.
func likeliest(pods []*v1.Pod, onTrial types.UID) *v1.Pod {
	for _, is := range []func(*v1.Pod) bool{
		func(pod *v1.Pod) bool { return pod.UID == onTrial },
		podutil.IsPodReady,
		func(pod *v1.Pod) bool { return pod.Spec.NodeName != "" },
		func(*v1.Pod) bool { return true },
	} {
		if i := slices.IndexFunc(pods, is); i >= 0 {
			return pods[i]
		}
	}
	return nil
}

func isRunningUnready(pod *v1.Pod) bool {
	return pod.Status.Phase == v1.PodRunning && !podutil.IsPodReady(pod)
}
