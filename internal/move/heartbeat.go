package move

import (
	"context"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/sets"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/utils/ptr"
)

// A pulse is what a node's lease shows of its kubelet. The pods of a node that has died seem ready
// for another 50 seconds, until Kubernetes gives it up.
type pulse int

const (
	// A silent node has missed a renewal.
	silent pulse = iota
	// A recent node has renewed in time, but may have died since.
	recent
	// A node that has justRenewed has done so since the last look, or has no lease to go by.
	justRenewed
)

// A heartbeat is what is known of a node's lease.
type heartbeat struct {
	// at is the last renewal, by the node's clock.
	at time.Time
	// read is when we read the lease, and changed is when we last saw it change. Both go by our clock.
	read, changed time.Time
}

// pulseOf tells from a node's lease whether its kubelet is alive. It keeps the reading in memory, to compare the next with.
func (c Client) pulseOf(ctx context.Context, node string, memory *Memory) (pulse, error) {
	// Whoever plans moves may list leases, but perhaps not get them.
	leases, err := c.CoordinationV1().Leases(v1.NamespaceNodeLease).List(ctx, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", node).String()})
	if err != nil {
		return silent, err
	}
	if len(leases.Items) == 0 || leases.Items[0].Spec.RenewTime == nil {
		return justRenewed, nil
	}
	lease := leases.Items[0].Spec
	// A kubelet renews after 25% of the duration, and 30% allows for its jitter and the request: 12 s of the usual 40 s.
	limit := time.Duration(ptr.Deref(lease.LeaseDurationSeconds, 40)) * time.Second * 3 / 10
	return memory.hear(node, heartbeat{at: lease.RenewTime.Time, read: time.Now()}, limit), nil
}

// hear records a reading of a node's lease, and judges whether the node is alive. limit is the longest time that a live
// node takes between two renewals. The result is justRenewed if the lease has changed since the last reading. It is recent
// if the lease's timestamp is within limit, or if we saw a change within limit, which works even if the node's clock is
// off. Otherwise it is silent.
func (m *Memory) hear(node string, beat heartbeat, limit time.Duration) pulse {
	last, isKnown := m.heartbeats[node]
	if m.heartbeats == nil {
		m.heartbeats = map[string]heartbeat{}
	}
	// beat.at is the lease's timestamp, by the node's clock. beat.read is when we read it, by ours.
	// A change since a reading that is older than limit does not count, since the node may have made it long ago.
	hasChanged := isKnown && !beat.at.Equal(last.at) && beat.read.Sub(last.read) < limit
	beat.changed = last.changed
	if hasChanged {
		beat.changed = beat.read
	}
	m.heartbeats[node] = beat
	// A renewal that lies over a second in the future shows only that the node's clock is ahead.
	age := beat.read.Sub(beat.at)
	isStampedLately := -time.Second < age && age < limit
	wasSeenLately := beat.read.Sub(beat.changed) < limit
	switch {
	case hasChanged:
		return justRenewed
	case isStampedLately || wasSeenLately:
		return recent
	}
	return silent
}

func wordSilence(node string) string {
	return "the node " + node + " has not renewed its lease in time"
}

// silenceAmong returns a message if one of the ready pods is on a silent node, and otherwise "".
func (c Client) silenceAmong(ctx context.Context, pods []*v1.Pod, memory *Memory) (string, error) {
	nodes := sets.New[string]()
	for _, pod := range pods {
		if podutil.IsPodReady(pod) {
			nodes.Insert(pod.Spec.NodeName)
		}
	}
	for _, node := range sets.List(nodes) {
		if heard, err := c.pulseOf(ctx, node, memory); heard == silent {
			return wordSilence(node), err
		}
	}
	return "", nil
}
