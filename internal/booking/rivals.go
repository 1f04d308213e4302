package booking

import (
	"cmp"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/spreadpack/spreadpack/internal/placement"
)

// HeadStart is the longest that another scheduler may go first, from when its pod
// or the room for it appeared.
const HeadStart = 5 * time.Second

// A rival is a pod that waits for another scheduler.
type rival struct {
	pod *v1.Pod
	// since is when it began to wait, or zero if that was before start-up.
	since    time.Time
	requests fwk.Resource
	reach    placement.Reach
}

func newRival(pod *v1.Pod, since time.Time) rival {
	info := &framework.PodInfo{Pod: pod}
	return rival{pod: pod, since: since, requests: info.CalculateResource().Resource, reach: placement.ReachOf(pod)}
}

// fits leaves out volumes and pod affinity. Where those keep the rival away, the
// only cost is a wait in vain.
func (r rival) fits(in *room) bool {
	total, taken := in.Allocatable, in.Requested
	holds := func(amount, free int64) bool { return amount == 0 || amount <= free }
	// Most rivals wait for one of these, and are ruled out here at little cost.
	if !holds(r.requests.GetMilliCPU(), total.MilliCPU-taken.MilliCPU) || !holds(r.requests.GetMemory(), total.Memory-taken.Memory) {
		return false
	}
	for name, amount := range r.requests.GetScalarResources() {
		if !holds(amount, total.ScalarResources[name]-taken.ScalarResources[name]) {
			return false
		}
	}
	return r.reach.Has(in.Node())
}

// Patience returns how much longer a pod should wait before it takes its node. It
// is 0 unless other schedulers may be about to leave too little room there.
func (l *Ledger) Patience(pod *v1.Pod, nodeName string) time.Duration {
	// A pod that is bound between these reads must show up in one of them.
	ahead := l.rivalsAhead(pod, nodeName)
	if len(ahead) == 0 {
		return 0
	}
	earlier := l.heldBefore(pod, nodeName)
	theirs := l.roomOf(nodeName)
	if theirs == nil {
		return 0
	}
	// Another scheduler sees only the bound pods.
	ours := &room{theirs.SnapshotConcrete()}
	l.addExpected(ours, earlier)
	for _, r := range ahead {
		if !r.fits(theirs) || theirs.has(r.pod) {
			continue
		}
		ours.add(r.pod)
		if len(ours.lacks(pod)) > 0 {
			return r.left
		}
	}
	return 0
}

// A turn is a rival's right to go first.
type turn struct {
	rival
	left time.Duration
}

// rivalsAhead returns the rivals whose turn on the node is not over, with the
// longest turn first.
func (l *Ledger) rivalsAhead(pod *v1.Pod, node string) []turn {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.rivals) == 0 {
		return nil
	}
	now, length := l.clock.Now(), l.turnLength(pod.Spec.SchedulerName)
	sinceOpened := now.Sub(l.opened[node])
	if l.isBehindOn(node) {
		sinceOpened = 0
	}
	// Giving way to the replacements of its own victims, a pod would preempt for ever.
	hasPreempted := pod.Status.NominatedNodeName == node
	var turns []turn
	for _, r := range l.rivals {
		age := min(sinceOpened, now.Sub(r.since))
		if age < length && !(hasPreempted && corehelpers.PodPriority(r.pod) < corehelpers.PodPriority(pod)) {
			turns = append(turns, turn{r, length - age})
		}
	}
	slices.SortFunc(turns, func(a, b turn) int { return cmp.Compare(b.left, a.left) })
	return turns
}

// turnLength returns how long the pods of a scheduler name let others go first.
// The other may be a SpreadPack too, and if both waited equally long they would
// collide at the end. So the names that have waiting pods, which all of them see
// alike, share the head start out in alphabetical order.
func (l *Ledger) turnLength(own string) time.Duration {
	place, places := 1, 1
	for name := range l.waiting {
		if name != own {
			places++
		}
		if name < own {
			place++
		}
	}
	return HeadStart * time.Duration(place) / time.Duration(places)
}

// isBehindOn reports whether the node has a change that may have opened room, and
// that reached the scheduling cycle before it reached the handlers.
func (l *Ledger) isBehindOn(name string) bool {
	node, err := l.nodes.Get(name)
	if err != nil {
		return false
	}
	seen := l.seenNodes[name]
	return seen == nil || seen != node && mayOpen(seen, node) || len(l.podsAt(name)) < l.seenPods[name]
}
