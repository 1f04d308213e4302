package candidate

import (
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/spreadpack/spreadpack/internal/move"
)

// standbyLimit is how long the surge pod of a lease's holder has to turn ready, where a restart could take the move's place.
const standbyLimit = 2 * time.Minute

// leaseOf returns the name of a Lease that the pod holds, or "".
func (j *Judge) leaseOf(pod *v1.Pod) string {
	for _, lease := range j.neighbours.in(pod.Namespace).leases {
		// Leader election names the holder by its host name, often followed by "_" and a random suffix.
		if holder, _, _ := strings.Cut(ptr.Deref(lease.Spec.HolderIdentity, ""), "_"); holder == pod.Name {
			return lease.Name
		}
	}
	return ""
}

// leaseHold returns a hold if the pod holds a Lease, and its surge pod has recently run without ever turning ready. Some
// programs are ready only as the leader, and so cannot move with the new pod first.
func (j *Judge) leaseHold(pod *v1.Pod) Hold {
	failure, found := move.LastFailure(pod)
	if !found || !failure.NeverReady || j.Now.Sub(failure.At) >= restAfterFailure {
		return Hold{}
	}
	if lease := j.leaseOf(pod); lease != "" {
		return Hold{HoldsLease, lease}
	}
	return Hold{}
}

// Fallback returns the consent under which the pod is restarted if its surge pod never turns ready. It returns "" if there
// would be no such restart, because the pod holds no Lease or the restart is not permitted.
func (c *Candidate) Fallback(pod *v1.Pod) Consent {
	if c.judge.leaseOf(pod) == "" {
		return ""
	}
	needs := Restart.needs(c, pod)
	if c.judge.permissionHold(pod, needs).Holds() {
		return ""
	}
	return needs.Consent
}
