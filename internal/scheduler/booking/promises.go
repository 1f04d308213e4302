package booking

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
)

// ReasonPromised is what the plugin's Filter says of a node whose room is promised.
const ReasonPromised = "node(s) had their room promised to a pod of another scheduler"

// Promises returns, by node, the other schedulers' pods that are nominated for it
// and that pod must leave room for: those of its priority or a higher one.
func (l *Ledger) Promises(pod *v1.Pod) map[string][]*v1.Pod {
	nominees := l.podsAt(nominated)
	if len(nominees) == 0 {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	promises := map[string][]*v1.Pod{}
	for _, nominee := range nominees {
		if nominee.UID != pod.UID && !l.ours.Has(nominee.Spec.SchedulerName) && corehelpers.PodPriority(nominee) >= corehelpers.PodPriority(pod) {
			node := nominationOf(nominee)
			promises[node] = append(promises[node], nominee)
		}
	}
	return promises
}

// nominationOf returns the node that a pod is nominated for while it waits, or "".
func nominationOf(pod *v1.Pod) string {
	if !isWaiting(pod) {
		return ""
	}
	return pod.Status.NominatedNodeName
}

// A blockedPod is one of our pods that other schedulers' nominations have kept from some nodes. wake has it tried
// again.
type blockedPod struct {
	nodes sets.Set[string]
	wake  func()
}

// Block notes that other schedulers' nominated pods have kept pod from a node. nominees must not be empty, and
// must all be nominated for that node. Block has wake called when a nomination for the node is given up, for which
// the scheduling queue has no event.
func (l *Ledger) Block(pod *v1.Pod, nominees []*v1.Pod, wake func()) {
	node := nominationOf(nominees[0])
	l.mu.Lock()
	if l.blocked[pod.UID] == nil {
		l.blocked[pod.UID] = &blockedPod{nodes: sets.New[string](), wake: wake}
	}
	l.blocked[pod.UID].nodes.Insert(node)
	l.mu.Unlock()

	// A nominee may have given up between the call of Promises and now, when no handler would have woken the pod.
	if slices.ContainsFunc(nominees, func(nominee *v1.Pod) bool { return givesUp(nominee, l.latest(nominee)) }) {
		wake()
	}
}

// givesUp reports whether a change ends a pod's nomination, other than by binding
// the pod there.
func givesUp(before, after *v1.Pod) bool {
	node := nominationOf(before)
	return node != "" && nominationOf(after) != node && nodeOf(after) != node
}

// unblock checks whether a change to a pod gives up its nomination. If so, it removes the pods that were blocked
// on that node, and returns them for the caller to wake. The caller must hold l.mu.
func (l *Ledger) unblock(before, after *v1.Pod) (woken []*blockedPod) {
	if !givesUp(before, after) {
		return nil
	}
	for uid, blocked := range l.blocked {
		if blocked.nodes.Has(nominationOf(before)) {
			woken = append(woken, blocked)
			delete(l.blocked, uid)
		}
	}
	return woken
}
