package move

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/spreadpack/spreadpack/internal/access"
	"github.com/spreadpack/spreadpack/internal/placement"
)

// A restart is what a process remembers once it has tried to evict a claimed pod. None of it is stored in the
// cluster. After a crash, the workload's missing or unready pod is what holds the next restart back.
type restart struct {
	old *v1.Pod
	// known has the pods of the old pod's controller, at the time of the eviction.
	known sets.Set[types.UID]
	// standbys has the known pods that ran but were not ready, as a pod does that waits to be its app's leader.
	// Such a pod may take the old pod's place.
	standbys sets.Set[types.UID]
	// deadline is when a successor must have turned ready.
	deadline time.Time
}

func newRestart(old *v1.Pod, siblings []*v1.Pod, deadline time.Time) *restart {
	r := &restart{old: old, known: sets.New[types.UID](), standbys: sets.New[types.UID](), deadline: deadline}
	for _, sibling := range siblings {
		r.known.Insert(sibling.UID)
		if sibling.UID != old.UID && isRunningUnready(sibling) {
			r.standbys.Insert(sibling.UID)
		}
	}
	return r
}

// AdvanceRestart evicts a claimed pod, and then watches its successor. It returns an error only if it could not
// read the cluster, or must read it again.
func (c Client) AdvanceRestart(ctx context.Context, name types.NamespacedName, guard Guard) (Progress, error) {
	progress, err := c.stepRestart(ctx, name, guard)
	if err != nil && !apierrors.IsConflict(err) {
		// If reads fail too, the API server is down. Its errors then say nothing about this pod.
		guard.failingSince = time.Time{}
		guard.hasMetOutage = true
	}
	return progress, err
}

// stepRestart tries to evict the claimed pod until that has taken effect, and from then on watches its successor. An eviction
// has taken effect once the pod is leaving or gone, or once its operator has started the successor beside it (isMigrating).
func (c Client) stepRestart(ctx context.Context, name types.NamespacedName, guard Guard) (Progress, error) {
	pod, err := c.getClaimed(ctx, name)
	if err != nil {
		return Progress{}, err
	}
	hasTriedEviction := guard.restart != nil
	switch {
	case !hasTriedEviction && pod == nil:
		return Progress{Result: EndedElsewhere}, nil
	case !hasTriedEviction:
		return c.evictClaimed(ctx, pod, guard)
	}
	siblings, wanted, err := c.siblingsOf(ctx, guard.restart.old)
	if err != nil {
		return Progress{}, err
	}
	// The UID matters because a StatefulSet's new pod has the old pod's name.
	isStillThere := pod != nil && pod.UID == guard.restart.old.UID
	if isStillThere && !guard.restart.isMigrating(siblings) {
		return c.evictClaimed(ctx, pod, guard)
	}
	return c.watchSuccessor(ctx, siblings, wanted, guard)
}

// AbortRestart calls a restart off, if its pod has not been evicted yet.
func (c Client) AbortRestart(ctx context.Context, name types.NamespacedName, why string) (Progress, error) {
	pod, err := c.getClaimed(ctx, name)
	if pod == nil {
		return Progress{Result: Unwatched}, err
	}
	return c.release(ctx, pod, Progress{Result: Undone, Why: why})
}

// getClaimed returns nil if the pod is on its way out, or has no claim.
func (c Client) getClaimed(ctx context.Context, name types.NamespacedName) (*v1.Pod, error) {
	pod, err := orNil(c.CoreV1().Pods(name.Namespace).Get(ctx, name.Name, metav1.GetOptions{}))
	if pod == nil || placement.IsLeaving(pod) || !metav1.HasAnnotation(pod.ObjectMeta, ClaimAnnotation) || metav1.GetControllerOfNoCopy(pod) == nil {
		return nil, err
	}
	return pod, nil
}

// release takes the claim off a pod, and returns the progress that it is given. Only a conflict is worth
// another try. After any other error the claim stays, and lapses within a minute.
func (c Client) release(ctx context.Context, pod *v1.Pod, progress Progress) (Progress, error) {
	released := pod.DeepCopy()
	Unclaim(released)
	if err := c.patch(ctx, pod, released); apierrors.IsConflict(err) {
		return Progress{}, err
	}
	return progress, nil
}

// evictClaimed makes the last checks before a restart, and then evicts the pod. It calls the restart off if the guard
// objects, or if the pod's claim, which keeps other processes from restarting at the same time, is about to expire.
// It waits while another ready replica is on a node that has stopped renewing its lease.
func (c Client) evictClaimed(ctx context.Context, pod *v1.Pod, guard Guard) (Progress, error) {
	// A restart has no replacement yet, and no mark that could say mustLeave.
	objection, err := guard.Objection(pod, nil, false)
	if err != nil {
		return Progress{}, err
	}
	siblings, _, err := c.siblingsOf(ctx, pod)
	if err != nil {
		return Progress{}, err
	}
	// Other processes ignore a claim that has lapsed, so no eviction may be sent that could arrive after that.
	isClaimLapsing := !IsClaimed(pod, time.Now().Add(claimMargin))
	switch {
	case guard.restart != nil && guard.restart.isMigrating(siblings):
		// An earlier eviction has just taken effect: the pod's operator has started a successor, which the next look watches.
		return Progress{}, nil
	case objection != "":
		return c.release(ctx, pod, Progress{Result: Undone, Why: objection})
	case isClaimLapsing && guard.whyNotEvicted != "" && !guard.hasMetOutage:
		// Something, such as a disruption budget, has held the eviction up until the claim ran out.
		return c.release(ctx, pod, Progress{Result: Denied, Why: guard.whyNotEvicted})
	case isClaimLapsing:
		// An outage or a delay has used up the time. The pod is not to blame, so the next plan may claim the pod again.
		return c.release(ctx, pod, Progress{Result: Undone, Why: "its claim lapsed before the pod could be evicted"})
	}
	// The other replicas must really serve. On a node that has just died, they would still look ready.
	others := slices.DeleteFunc(slices.Clone(siblings), func(sibling *v1.Pod) bool { return sibling.UID == pod.UID })
	if silence, err := c.silenceAmong(ctx, others, guard.Memory); silence != "" {
		guard.whyNotEvicted = "evicting the pod: " + silence
		return Progress{Why: silence}, err
	}
	grace := time.Duration(ptr.Deref(cmp.Or(c.GracePeriod, pod.Spec.TerminationGracePeriodSeconds), 0)) * time.Second
	// The restart is noted first, since the eviction may take effect even if its answer is lost.
	guard.restart = newRestart(pod, siblings, time.Now().Add(grace+StartLimit+guard.MinReady))
	if err := c.evict(ctx, pod); err != nil {
		return c.afterFailedEviction(ctx, pod, err, guard)
	}
	c.Record(ctx, controllerOf(pod), v1.EventTypeNormal, "Restarting", fmt.Sprintf("Evicted %s from %s, to start it on another node", pod.Name, pod.Spec.NodeName))
	return Progress{Why: "the pod was evicted, and has no successor yet"}, nil
}

// afterFailedEviction gives the restart up if the eviction was denied, or has kept failing for undoAfter. Otherwise it
// leaves the restart open for another try, and remembers the cause, which is reported if the claim runs out.
func (c Client) afterFailedEviction(ctx context.Context, pod *v1.Pod, err error, guard Guard) (Progress, error) {
	if access.IsDenied(err) || guard.hasFailedFor(undoAfter) {
		return c.release(ctx, pod, Progress{Result: Denied, Why: err.Error()})
	}
	if access.IsStale(err) {
		// Most likely the pod has just changed, and the next look shows how. An earlier cause says more, and is kept.
		guard.whyNotEvicted = cmp.Or(guard.whyNotEvicted, err.Error())
		return Progress{}, nil
	}
	guard.whyNotEvicted = err.Error()
	// A spent disruption budget is no failure, and is waited for until the claim lapses.
	if !apierrors.IsTooManyRequests(err) {
		guard.failingSince = cmp.Or(guard.failingSince, time.Now())
	}
	return Progress{Why: err.Error()}, nil
}
