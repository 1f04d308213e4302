package move

import (
	"context"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spreadpack/spreadpack/internal/access"
)

// A claim is on a pod that is about to be evicted for a restart, and stays there while the pod terminates. Each
// process writes its own before it looks for others. So two never restart together, or count on the same room.
const (
	// ClaimAnnotation has the time at which the claim lapses, unless the pod has been evicted.
	ClaimAnnotation = "spreadpack.io/restart"
	// RoomAnnotation names the node whose room the successor needs, and ClaimLabel lets such pods be listed.
	// The claims of earlier releases have neither.
	RoomAnnotation = "spreadpack.io/restart-to"
	ClaimLabel     = "spreadpack.io/restarting"

	// claimTime is also how long a restart waits for its disruption budget.
	claimTime = time.Minute
	// claimMargin lets an eviction that is already on its way arrive before the claim lapses.
	claimMargin = access.RequestTimeout
)

// IsClaimed reports whether some process may be about to evict the pod.
func IsClaimed(pod *v1.Pod, now time.Time) bool {
	until, err := time.Parse(time.RFC3339, pod.Annotations[ClaimAnnotation])
	return err == nil && now.Before(until)
}

// IsRestarting reports whether the pod is claimed, or has been evicted under a claim and has yet to end.
func IsRestarting(pod *v1.Pod, now time.Time) bool {
	if pod.DeletionTimestamp == nil {
		return IsClaimed(pod, now)
	}
	// A pod that is stuck in termination must not hold other restarts back for ever.
	return metav1.HasAnnotation(pod.ObjectMeta, ClaimAnnotation) && now.Sub(pod.DeletionTimestamp.Time) < StartLimit
}

// Claim begins a restart, unless the pod has changed since it was read.
func (c Client) Claim(ctx context.Context, pod *v1.Pod, to string) error {
	// The answer to the last try may have been lost. That claim will do, if enough of its time is left.
	if IsClaimed(pod, time.Now().Add(2*claimMargin)) && pod.Annotations[RoomAnnotation] == to {
		return nil
	}
	claimed := pod.DeepCopy()
	metav1.SetMetaDataLabel(&claimed.ObjectMeta, ClaimLabel, "true")
	metav1.SetMetaDataAnnotation(&claimed.ObjectMeta, RoomAnnotation, to)
	metav1.SetMetaDataAnnotation(&claimed.ObjectMeta, ClaimAnnotation, time.Now().Add(claimTime).UTC().Format(time.RFC3339))
	return c.patch(ctx, pod, claimed)
}

// Unclaim takes a claim off a copy of a pod.
func Unclaim(pod *v1.Pod) {
	delete(pod.Labels, ClaimLabel)
	delete(pod.Annotations, RoomAnnotation)
	delete(pod.Annotations, ClaimAnnotation)
}
