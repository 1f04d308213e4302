package booking

import (
	"maps"
	"slices"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/spreadpack/spreadpack/internal/placement"
)

// A Booking is a node that this scheduler has given to a pod, until the pod is bound.
type Booking struct {
	Pod  *v1.Pod
	Node string

	since time.Time
	// requests is the pod's CPU, memory and pod count. isSummed is whether the pod asks for nothing else.
	requests placement.Resources
	isSummed bool
	phase    atomic.Int32
}

// A Phase is whether a booking is still open, or how it has ended.
type Phase int32

// The values of Phase.
const (
	Open Phase = iota
	Bound
	Lost
)

// Phase returns whether the booking is still open, or how it has ended.
func (b *Booking) Phase() Phase { return Phase(b.phase.Load()) }

// lostMemory is longer than a scheduling cycle, whose snapshot may still show a pod that has lost its node.
const lostMemory = 10 * time.Second

// Book notes that this scheduler has given a pod its node. The booking ends with
// Release, or when the pod is bound or deleted.
func (l *Ledger) Book(pod *v1.Pod, node string) *Booking {
	b := &Booking{Pod: pod, Node: node, since: l.clock.Now()}
	b.requests, b.isSummed = requestsOf(pod)
	l.mu.Lock()
	defer l.mu.Unlock()
	// End any booking that is left from an earlier attempt of the same pod.
	l.release(pod.UID, "")
	delete(l.doubtful, pod.UID)
	l.bookings[node] = append(l.bookings[node], b)
	l.bookingOf[pod.UID] = b
	l.claim(node, b.requests)
	return b
}

// Release ends the pod's booking, if it has one.
func (l *Ledger) Release(pod *v1.Pod) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.release(pod.UID, "")
}

// release ends the pod's booking, if it has one. boundTo is the node that the pod is now bound to, or "". The
// booking ends as Bound if that is the booked node, and otherwise as Lost. The caller must hold l.mu.
func (l *Ledger) release(uid types.UID, boundTo string) {
	b := l.bookingOf[uid]
	if b == nil {
		return
	}
	delete(l.bookingOf, uid)
	// Claiming a negative amount gives the booked room back.
	l.claim(b.Node, placement.Resources{}.Minus(b.requests))
	l.bookings[b.Node] = slices.DeleteFunc(l.bookings[b.Node], func(other *Booking) bool { return other == b })
	if len(l.bookings[b.Node]) == 0 {
		delete(l.bookings, b.Node)
	}
	if boundTo == b.Node {
		b.phase.Store(int32(Bound))
		delete(l.doubtful, uid)
		return
	}
	b.phase.Store(int32(Lost))
	// A booking is doubtful if its pod was not to be bound at once. A running cycle may still count that pod as placed,
	// and rely on it. So the booking stays in l.doubtful a little longer, where that cycle can find that it is Lost.
	if l.doubtful[uid] == b {
		time.AfterFunc(lostMemory, func() { l.forgetDoubt(b) })
	}
}

// Doubt notes that a booked pod will not be bound at once, and so may yet lose its node.
func (l *Ledger) Doubt(pod *v1.Pod) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if b := l.bookingOf[pod.UID]; b != nil {
		l.doubtful[pod.UID] = b
	}
}

// forgetDoubt takes a lost booking out of the doubtful ones, unless its pod has a newer booking there.
func (l *Ledger) forgetDoubt(b *Booking) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.doubtful[b.Pod.UID] == b {
		delete(l.doubtful, b.Pod.UID)
	}
}

// Doubtful returns the bookings that are in doubt, or were until they were lost a moment ago.
func (l *Ledger) Doubtful() []*Booking {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Values(l.doubtful))
}

// bookedBefore returns the unbound pods that were given the node before this pod was, or all of them if this pod
// has no booking there. If another scheduler takes some of the room, the pods that were booked last give way.
func (l *Ledger) bookedBefore(pod *v1.Pod, node string) (earlier []*v1.Pod) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, b := range l.bookings[node] {
		if b.Pod.UID == pod.UID {
			break
		}
		earlier = append(earlier, b.Pod)
	}
	return earlier
}
