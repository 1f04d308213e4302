package candidate

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/spreadpack/spreadpack/internal/cluster/measure"
	"github.com/spreadpack/spreadpack/internal/placement"
)

// restart implements the method Restart.
type restart struct{}

func (restart) Way() Way { return "Restart" }

// predict returns the pod that the controller would make after the eviction, or why there would be none. A pod without a
// controller cannot be restarted, nor can one that runs to an end.
func (restart) predict(ctx context.Context, c *Candidate) (*v1.Pod, Hold) {
	switch {
	case len(c.Pods) == 0:
		// c.predict has the hold for this case.
	case metav1.GetControllerOfNoCopy(c.Pods[0]) == nil:
		return nil, Hold{Reason: NoController}
	case placement.RunsToAnEnd(c.Pods[0]):
		return nil, Hold{NotADeployment, c.Kind}
	}
	return c.predict(ctx)
}

func (restart) ownerHold(c *Candidate) Hold { return c.controllerHold() }

// podHold returns what makes it unsafe to take one pod down now.
func (restart) podHold(c *Candidate, pod *v1.Pod) Hold {
	j := c.judge
	if node := c.nodeOf(pod); node != nil && measure.IsDown(node) {
		// No kubelet would confirm that the pod has stopped, or let go of its disks.
		return Hold{NodeOutOfService, "not ready"}
	}
	return likeliestToLast(j.restartVolumeHold(pod), c.revisionHold(pod), c.othersHold(pod), c.turnHold(pod),
		j.BlockingBudget(pod), j.budgetHold(pod), j.neighbours.quotaHold(c.Successor(pod), pod))
}

// needs returns the permissions for restarting the pod. The consent is AllowRestart if another replica would serve in the
// meantime, and AllowDowntime if none would.
func (restart) needs(c *Candidate, pod *v1.Pod) Needs {
	needs := Needs{Consent: AllowDowntime, EmptyDir: c.judge.scratchVolumeOf(pod)}
	others := slices.DeleteFunc(slices.Clone(c.Pods), func(other *v1.Pod) bool { return other.UID == pod.UID || !c.areAlike(pod, other) })
	if c.judge.leaseOf(pod) != "" && len(others) > 0 && !slices.ContainsFunc(others, podutil.IsPodReady) {
		// The others are on standby, and serve only once they have the lease.
		return needs
	}
	// A missing replica counts as one that serves, since the restart is held back until it is there.
	if len(others) > 0 || c.wantedReplicas() > len(c.Pods) {
		needs.Consent = AllowRestart
	}
	return needs
}

// open removes the old pod from the world, since a restart's new pod is placed only after the eviction.
func (restart) open(ctx context.Context, c *Candidate, old *v1.Pod, _ string) error {
	return c.judge.Evict(ctx, old)
}
