package booking

import (
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	fwk "k8s.io/kube-scheduler/framework"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/spreadpack/spreadpack/internal/placement"
)

const (
	// HeadStart is how long another scheduler may go first: from when its pod or the
	// room for it appeared, and again from each pod that it places meanwhile.
	HeadStart = 5 * time.Second
	// LongestTurn bounds that. The stock scheduler binds 3,000 pods in this time.
	LongestTurn = time.Minute
)

// A backlog is the waiting pods of one scheduler that it has tried in vain, or those that it has not.
// The two move apart: a pod that fits nowhere can wait for days while all new ones are bound.
type backlog struct {
	scheduler string
	hasFailed bool
}

// hasFailed reports whether a scheduler has tried the pod, and has not placed it.
func hasFailed(pod *v1.Pod) bool {
	_, scheduled := podutil.GetPodCondition(&pod.Status, v1.PodScheduled)
	return scheduled != nil && scheduled.Status == v1.ConditionFalse && scheduled.Reason != v1.PodReasonSchedulingGated
}

// A rival is a pod that waits for another scheduler.
type rival struct {
	pod *v1.Pod
	// since is when it began to wait, or zero if that was before start-up.
	since    time.Time
	backlog  backlog
	requests fwk.Resource
	reach    placement.Reach
}

func newRival(pod *v1.Pod, since time.Time) *rival {
	info := &framework.PodInfo{Pod: pod}
	return &rival{
		pod: pod, since: since, backlog: backlog{pod.Spec.SchedulerName, hasFailed(pod)},
		requests: info.CalculateResource().Resource, reach: placement.ReachOf(pod),
	}
}

// fits reports whether the rival could take the node, going by its requests and by the node's labels and taints.
// It ignores volumes and pod affinity. Where those keep the rival away, the only cost is a wait in vain.
func (r *rival) fits(in *room) bool {
	total, taken := in.Allocatable, in.Requested
	isFree := func(amount, free int64) bool { return amount == 0 || amount <= free }
	// Most rivals wait for CPU or memory, and are ruled out here at little cost.
	if !isFree(r.requests.GetMilliCPU(), total.MilliCPU-taken.MilliCPU) || !isFree(r.requests.GetMemory(), total.Memory-taken.Memory) {
		return false
	}
	for name, amount := range r.requests.GetScalarResources() {
		if !isFree(amount, total.ScalarResources[name]-taken.ScalarResources[name]) {
			return false
		}
	}
	return r.reach.Admits(in.Node())
}

// WaitLeft returns how much longer a pod should wait before it takes its node, so that other schedulers' waiting pods
// (rivals) can go first. A rival may do so only for a limited time, its turn. The result is 0 unless the rivals whose
// turns still run could leave the pod too little room.
func (l *Ledger) WaitLeft(pod *v1.Pod, nodeName string) time.Duration {
	turnLeft, anyTurnRuns := l.turnsOn(nodeName, pod)
	if !anyTurnRuns {
		return 0
	}
	// Read the bookings before the bound pods, so that a pod which is bound in between shows up in at least one.
	earlier := l.bookedBefore(pod, nodeName)
	theirView := l.roomOf(nodeName)
	if theirView == nil {
		return 0
	}
	// Another scheduler sees only the bound pods. We also know of the pods that we have booked.
	ourView := &room{theirView.SnapshotConcrete()}
	l.addExpected(ourView, earlier)
	// A pod that gave way to the replacements of its own victims would never be bound.
	hasPreempted := pod.Status.NominatedNodeName == nodeName

	l.mu.Lock()
	defer l.mu.Unlock()
	var longest time.Duration
	// Add each rival that could take the node to our view. The pod must wait only if they leave it too little
	// room.
	for _, r := range l.rivals {
		left := turnLeft(r.since, l.progress[r.backlog])
		if left <= 0 || !r.fits(theirView) || theirView.has(r.pod) {
			continue
		}
		if hasPreempted && corehelpers.PodPriority(r.pod) < corehelpers.PodPriority(pod) {
			continue
		}
		longest = max(longest, left)
		ourView.AddPodInfo(l.weigh(r.pod))
		if len(ourView.lacks(pod)) > 0 {
			return longest
		}
	}
	return 0
}

// turnsOn returns a function, turnLeft, that says how much longer one waiting pod of another scheduler (a rival) may go
// ahead of pod on a node. Its arguments are when the rival began to wait, and when its scheduler last dealt with a pod
// of the same backlog. running is false if no rival can have any time left, and turnLeft must then not be called.
func (l *Ledger) turnsOn(node string, pod *v1.Pod) (turnLeft func(since, progress time.Time) time.Duration, running bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.rivals) == 0 {
		return nil, false
	}
	now := l.clock.Now()
	// Each scheduler name waits for a different part of these limits, so that two SpreadPacks do not end their waits
	// together.
	headStart := l.turnLength(pod.Spec.SchedulerName, HeadStart)
	longestTurn := l.turnLength(pod.Spec.SchedulerName, LongestTurn)
	sinceOpened := now.Sub(l.opened[node])
	if l.isBehindOn(node) {
		// The room has opened so recently that the handlers have yet to note it.
		sinceOpened = 0
	}
	var sinceBooked time.Duration
	if b := l.bookingOf[pod.UID]; b != nil {
		sinceBooked = now.Sub(b.since)
	}
	turnLeft = func(since, progress time.Time) time.Duration {
		// A turn starts when both the rival and the room are there. It starts at the pod's booking at the latest,
		// or a stream of new rivals would never let it end.
		elapsed := max(sinceBooked, min(sinceOpened, now.Sub(since)))
		// The head start begins again whenever the other scheduler makes progress, but the whole turn is bounded.
		// For example, with a head start of 5s, a turn that began 20s ago with progress 2s ago has 3s left.
		return min(headStart-min(elapsed, now.Sub(progress)), longestTurn-elapsed)
	}
	// No rival has more time left than the newest would with the latest progress.
	return turnLeft, turnLeft(l.lastRival, l.lastProgress) > 0
}

// turnLength returns the part of whole for which the pods of the scheduler name own let others go first.
//
// The other scheduler may be a SpreadPack too, and if both waited equally long they would collide at the end. So
// the names that have waiting pods get different parts, in alphabetical order. With two names and 5s, the first
// waits 2.5s and the second 5s.
func (l *Ledger) turnLength(own string, whole time.Duration) time.Duration {
	names := sets.List(sets.KeySet(l.waiting).Insert(own))
	place := slices.Index(names, own) + 1
	return whole * time.Duration(place) / time.Duration(len(names))
}

// isBehindOn reports whether the node has a change that may have opened room, and that the informer's store shows but
// the ledger's handlers have yet to see. The caller must hold l.mu.
func (l *Ledger) isBehindOn(name string) bool {
	node, err := l.nodes.Get(name)
	if err != nil {
		return false
	}
	seen := l.seenNodes[name]
	if seen == nil {
		return true
	}
	if seen != node && mayOpen(seen, node) {
		return true
	}
	// The informer's store has lost a pod that the handlers still count.
	return len(l.podsAt(name)) < l.seenPods[name]
}
