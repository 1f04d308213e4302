package booking

import (
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/spreadpack/spreadpack/internal/placement"
)

const (
	// FirstTruce is how long a workload leaves other schedulers' pods alone, once one of
	// those schedulers has refilled the room that it preempted for. Each further truce is
	// twice as long, up to longestTruce, since each try that ends one costs more victims.
	FirstTruce   = 5 * time.Minute
	longestTruce = 4 * time.Hour
	// truceMemory is how long after its end a truce still lengthens the next. It
	// must cover the next preemption, and the grace period of its victims.
	truceMemory = 2 * evictionMemory
	// evictionMemory is above any usual grace period.
	evictionMemory = time.Hour
)

// An eviction is a node on which one of our pods has preempted another scheduler's.
type eviction struct {
	node string
	// present is the pods that were there at the time.
	present sets.Set[types.UID]
}

// NoteEviction remembers the node on which one of our pods evicts another scheduler's pod, and which pods are
// there, so that NoteNeedToPreempt can tell whether the room was refilled. It must be called before the victim is
// deleted.
func (l *Ledger) NoteEviction(preemptor types.UID, victim *v1.Pod) {
	if l.isOurs(victim) {
		return
	}
	e := eviction{node: victim.Spec.NodeName, present: sets.New[types.UID]()}
	for _, pod := range l.podsAt(e.node) {
		e.present.Insert(pod.UID)
	}
	// For further victims on the same node, keep the first record: the room of the first victim may have been
	// refilled by now.
	if earlier, found := l.evictions.Get(preemptor); !found || earlier.(eviction).node != e.node {
		l.evictions.Set(preemptor, e, evictionMemory)
	}
}

// NoteNeedToPreempt checks whether the pod has preempted before, and another scheduler has put new pods of a lower
// priority into that room. If so, it starts a truce, in which the pod's workload evicts no pods of other schedulers.
// The stock one ignores our nominations, so it would refill the room after every further eviction. Each eviction is
// checked only once.
func (l *Ledger) NoteNeedToPreempt(pod *v1.Pod) {
	stored, found := l.evictions.Get(pod.UID)
	if !found {
		return
	}
	l.evictions.Delete(pod.UID)
	e := stored.(eviction)
	isNextVictim := func(other *v1.Pod) bool {
		return !e.present.Has(other.UID) && !l.isOurs(other) && corehelpers.PodPriority(other) < corehelpers.PodPriority(pod)
	}
	if slices.ContainsFunc(l.podsAt(e.node), isNextVictim) {
		l.startTruce(workloadOf(pod))
	}
}

// A truce is a time in which a workload does not preempt other schedulers' pods. See FirstTruce.
type truce struct {
	length time.Duration
	end    time.Time
}

// lastTruce returns the workload's latest truce, which may be over, or the zero truce if none is remembered.
func (l *Ledger) lastTruce(w workload) truce {
	stored, _ := l.truces.Get(w)
	last, _ := stored.(truce)
	return last
}

// startTruce starts a time in which the workload does not preempt other schedulers' pods. Each is twice as long as the
// last: 5 minutes, then 10, then 20, up to longestTruce.
func (l *Ledger) startTruce(w workload) {
	last := l.lastTruce(w)
	now := l.clock.Now()
	// A truce is running already. Replicas that preempted together count as one failure.
	if now.Before(last.end) {
		return
	}
	length := min(max(FirstTruce, 2*last.length), longestTruce)
	l.truces.Set(w, truce{length, now.Add(length)}, length+truceMemory)
}

// TruceEnd returns when the truce of the pod's workload ends, and false if none is running.
func (l *Ledger) TruceEnd(pod *v1.Pod) (time.Time, bool) {
	end := l.lastTruce(workloadOf(pod)).end
	return end, l.clock.Now().Before(end)
}

// MayEvict reports whether preemptor may evict victim. It may not if its workload is in a truce, and the victim is
// another scheduler's pod that is not already terminating.
func (l *Ledger) MayEvict(preemptor, victim *v1.Pod) bool {
	if l.truces.Len() == 0 || victim.DeletionTimestamp != nil || l.isOurs(victim) {
		return true
	}
	_, inTruce := l.TruceEnd(preemptor)
	return !inTruce
}

// A workload is an owner, or a pod that has none.
type workload struct {
	owner placement.Owner
	pod   types.UID
}

func workloadOf(pod *v1.Pod) workload {
	if owner, owned := placement.OwnerOf(pod); owned {
		return workload{owner: owner}
	}
	return workload{pod: pod.UID}
}

// isOurs reports whether the pod names one of this scheduler's profiles.
func (l *Ledger) isOurs(pod *v1.Pod) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.ours.Has(pod.Spec.SchedulerName)
}
