package rollout

import (
	"iter"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/spreadpack/spreadpack/internal/placement"
)

// A pace is what one new pod says of its rollout.
type pace uint8

const (
	// stalled is paused, failing or over. Its old pods stay.
	stalled pace = iota
	// blocked has a new pod that has found no node. It goes on if other pods make room.
	blocked
	advancing
)

// A Cluster is the nodes, as the waiting pod's cycle sees them.
type Cluster interface {
	// InFlux yields all nodes that have a pod which is terminating or in a rollout, and their pods.
	InFlux(yield func(*v1.Node, iter.Seq[*v1.Pod]) bool)
	SameZone(a, b string) bool
}

// maxBlocked bounds the blocked rollouts that one outlook follows, since each may take a pass over the cluster.
const maxBlocked = 64

// An Outlook says, for one waiting pod at one moment, which pods will leave even if it never starts.
type Outlook struct {
	index   Index
	cluster Cluster
	now     time.Time
	// own is the key of the pod's Deployment, and hasWaited whether the pod was postponed before.
	own       string
	hasWaited bool
	// leaving has, for each rollout that was looked at, the old pods that are on their way out.
	leaving map[string]sets.Set[types.UID]
	blocked int
}

// Outlook returns the Outlook for a waiting pod. hasWaited is whether the pod has been postponed for a zone
// before.
func (x Index) Outlook(pod *v1.Pod, hasWaited bool, cluster Cluster, now time.Time) *Outlook {
	return &Outlook{index: x, cluster: cluster, now: now, own: keyOf(pod), hasWaited: hasWaited, leaving: map[string]sets.Set[types.UID]{}}
}

// IsOnItsWayOut reports whether a bound pod will leave its node soon: it is terminating, is being moved, or is an
// old pod of a rollout that is making progress.
func (o *Outlook) IsOnItsWayOut(pod *v1.Pod) bool {
	if placement.IsReplaced(pod) {
		// A pod that is well past its deletion time is held by a finalizer or a dead node, and may stay for long.
		return pod.DeletionTimestamp == nil || o.now.Sub(pod.DeletionTimestamp.Time) <= lull
	}
	key := keyOf(pod)
	if key == "" {
		return false
	}
	// Each rollout is judged only once.
	if _, known := o.leaving[key]; !known {
		// isGettingOn may come back here for the same rollout, and then finds this empty set. So rollouts that
		// wait only for each other count as stalled, and one of them gives way.
		o.leaving[key] = sets.New[types.UID]()
		if r := o.index.rolloutOf(key); o.isGettingOn(key, r) {
			for _, old := range r.old {
				o.leaving[key].Insert(old.UID)
			}
		}
	}
	return o.leaving[key].Has(pod.UID)
}

// isGettingOn reports whether a rollout is making progress, and so will remove its old pods. That is so if no new
// pod is failing, and one of them is either advancing, or blocked but about to get room. key names the rollout's
// Deployment.
func (o *Outlook) isGettingOn(key string, r rollout) bool {
	if len(r.old) == 0 || slices.ContainsFunc(r.fresh, isFailing) {
		return false
	}
	// An Outlook serves one waiting pod, and o.own is that pod's rollout. It is judged more strictly, since the waiting
	// pod holds it up: only the start of another of its new pods can make an old one leave.
	paceOf := o.paceOf
	if key == o.own {
		paceOf = o.paceOfSibling
	}
	if slices.ContainsFunc(r.fresh, func(pod *v1.Pod) bool { return paceOf(pod) == advancing }) {
		return true
	}
	i := slices.IndexFunc(r.fresh, func(pod *v1.Pod) bool { return paceOf(pod) == blocked })
	return i >= 0 && o.mayGetRoom(r.fresh[i], r)
}

// mayGetRoom reports whether any pod is leaving a node that pod could then take. pod is a new pod of the rollout r, and
// has been tried and found no node, so it has a PodScheduled condition. A call may scan the whole cluster, so after
// maxBlocked calls on one Outlook, the answer is always false.
func (o *Outlook) mayGetRoom(pod *v1.Pod, r rollout) bool {
	o.blocked++
	if o.blocked > maxBlocked {
		return false
	}
	_, scheduled := podutil.GetPodCondition(&pod.Status, v1.PodScheduled)
	// A pod that SpreadPack has postponed is taken to wait for a zone that has none of the rollout's new pods (r.fresh).
	waitsForZone := scheduled.Reason == placement.ReasonWaitingForRoom
	reach := placement.ReachOf(pod)
	// InFlux has the nodes that a pod may be about to leave.
	for node, pods := range o.cluster.InFlux {
		isInThisZone := func(sibling *v1.Pod) bool { return o.cluster.SameZone(sibling.Spec.NodeName, node.Name) }
		if !reach.Admits(node) {
			continue
		}
		if waitsForZone && slices.ContainsFunc(r.fresh, isInThisZone) {
			continue
		}
		for other := range pods {
			if o.IsOnItsWayOut(other) {
				return true
			}
		}
	}
	return false
}

// paceOf judges from one new pod whether its rollout is advancing, blocked or stalled. The rollout advances for a short
// while (lull) after the pod is made or turns ready, and for longer (patience) while the pod starts on a node. It is
// blocked while a young pod has been tried, and has found no node. Otherwise it has stalled.
func (o *Outlook) paceOf(pod *v1.Pod) pace {
	_, scheduled := podutil.GetPodCondition(&pod.Status, v1.PodScheduled)
	switch age := o.now.Sub(pod.CreationTimestamp.Time); {
	case podutil.IsPodReady(pod):
		// The controller removes an old pod soon after a new one turns ready, or not at all.
		return advancingIf(o.sinceReady(pod) < lull)
	case pod.Spec.NodeName != "":
		// The pod is starting. Its time for that runs from when it got its node.
		isRecentlyBound := scheduled != nil && o.now.Sub(scheduled.LastTransitionTime.Time) < patience
		return advancingIf(age < patience || isRecentlyBound)
	case scheduled == nil:
		// Its scheduler has not come to it yet.
		return advancingIf(age < lull)
	case age < patience && len(pod.Spec.SchedulingGates) == 0:
		return blocked
	}
	return stalled
}

// paceOfSibling is paceOf for the waiting pod's own rollout, where only another pod's start can make room.
func (o *Outlook) paceOfSibling(pod *v1.Pod) pace {
	switch {
	case pod.Spec.NodeName == "":
		return stalled
	case podutil.IsPodReady(pod):
		// A sibling that was ready before the wait began has already had its old pod removed, or the waiting pod
		// would not exist. Only one that has just turned ready can still free room.
		return advancingIf(o.hasWaited && o.sinceReady(pod) < reaction)
	}
	return o.paceOf(pod)
}

// sinceReady returns for how long a ready pod has been ready.
func (o *Outlook) sinceReady(pod *v1.Pod) time.Duration {
	return o.now.Sub(podutil.GetPodReadyCondition(pod.Status).LastTransitionTime.Time)
}

func advancingIf(condition bool) pace {
	if condition {
		return advancing
	}
	return stalled
}

// isFailing reports whether an unready pod has crashed, or cannot start a container.
func isFailing(pod *v1.Pod) bool {
	fails := func(c v1.ContainerStatus) bool {
		waiting := c.State.Waiting
		isStuck := waiting != nil && waiting.Reason != "ContainerCreating" && waiting.Reason != "PodInitializing"
		return c.RestartCount > 0 || isStuck
	}
	if podutil.IsPodReady(pod) {
		return false
	}
	return slices.ContainsFunc(pod.Status.ContainerStatuses, fails) || slices.ContainsFunc(pod.Status.InitContainerStatuses, fails)
}
