package candidate

import (
	"cmp"
	"context"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	deploymentutil "k8s.io/kubernetes/pkg/controller/deployment/util"

	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/move"
	"github.com/spreadpack/spreadpack/internal/placement"
)

// newPodFirst implements the method NewPodFirst.
type newPodFirst struct{}

// Deployment returns the candidate's Deployment, or nil if its owner is no Deployment or is gone.
func (c *Candidate) Deployment() *appsv1.Deployment {
	d, _ := c.judge.ControllerOf(c.ID).(*appsv1.Deployment)
	return d
}

func (newPodFirst) Way() Way { return "NewPodFirst" }

// predict returns the surge pod, or why there would be none. Only a Deployment can have one.
func (newPodFirst) predict(ctx context.Context, c *Candidate) (*v1.Pod, Hold) {
	switch {
	case c.Kind != workload.Deployment:
		return nil, Hold{NotADeployment, c.Kind}
	case c.Deployment() == nil:
		return nil, Hold{NotADeployment, cmp.Or(c.judge.Lacks("deployments"), "its Deployment is gone")}
	}
	return c.predict(ctx)
}

// ownerHold returns a hold if the Deployment's strategy allows no extra pod, or the Deployment is not at rest.
func (newPodFirst) ownerHold(c *Candidate) Hold {
	switch d := c.Deployment(); {
	case !deploymentutil.IsRollingUpdate(d):
		return Hold{CannotSurge, "strategy: Recreate"}
	case workload.BudgetOf(d).Surge == 0:
		return Hold{CannotSurge, "maxSurge: 0"}
	}
	return c.rolloutHold()
}

// rolloutHold returns a hold unless the candidate's Deployment is at rest: no pod is being moved, all are of the current
// revision, and there are as many as it wants. It goes by the pods, since a Deployment's status can be stale.
func (c *Candidate) rolloutHold() Hold {
	d := c.Deployment()
	set := c.judge.ReplicaSetOf(c.Pods[0])
	owner := metav1.GetControllerOfNoCopy(c.Pods[0])
	isOtherRevision := func(pod *v1.Pod) bool { return metav1.GetControllerOfNoCopy(pod).UID != owner.UID }
	switch {
	case slices.ContainsFunc(c.judge.PodsOf(c.ID), placement.IsBeingMoved):
		return Hold{Reason: BeingMoved}
	case slices.ContainsFunc(c.Pods, isOtherRevision):
		return Hold{Reason: RollingOut}
	// The template has changed, but the rollout has yet to start a pod.
	case set != nil && !workload.SameTemplate(&set.Spec.Template, &d.Spec.Template):
		return Hold{Reason: RollingOut}
	}
	return countHold(len(c.Pods), int(*d.Spec.Replicas))
}

// podHold returns what forbids starting a second pod, or taking the old pod out of its ReplicaSet.
func (newPodFirst) podHold(c *Candidate, pod *v1.Pod) Hold {
	n := c.judge.neighbours
	return likeliestToLast(c.judge.surgeVolumeHold(pod), n.hashHold(pod), n.quotaHold(c.Next, nil), c.judge.leaseHold(pod), c.judge.budgetHold(pod))
}

// needs asks for no consent, since nothing is interrupted. Only the loss of a scratch volume must be permitted.
func (newPodFirst) needs(c *Candidate, pod *v1.Pod) Needs {
	return Needs{EmptyDir: c.judge.scratchVolumeOf(pod)}
}

// endOfTime keeps a mark in a world from running out, whatever the clock says.
var endOfTime = time.Date(9000, 1, 1, 0, 0, 0, 0, time.UTC)

// open marks the old pod as a real move would, so that the scheduler's own code steers the new one.
func (newPodFirst) open(ctx context.Context, c *Candidate, old *v1.Pod, to string) error {
	w := c.judge.World
	return w.Restore(ctx, move.HandOver(old, c.Deployment(), w.PodsOf(c.ID), move.Spec{To: to}, endOfTime))
}

// MoveSpec returns the instructions for moving one of the candidate's pods to a node. A move that can fall back on a
// restart waits less long for its new pod to turn ready.
func (c *Candidate) MoveSpec(to string, hasFallback bool) move.Spec {
	spec := move.Spec{To: to, MinReady: c.ProofTime(), AnyNodeWillDo: c.judge.Rules.AnyNodeWillDo}
	if hasFallback {
		spec.StartLimit = standbyLimit
	}
	return spec
}

// Siblings returns all the owner's pods, with those that are leaving.
func (c *Candidate) Siblings() []*v1.Pod { return c.judge.PodsOf(c.ID) }

// nodeOf returns the pod's node, or nil if the pod is unbound or the node is gone.
func (c *Candidate) nodeOf(pod *v1.Pod) *v1.Node {
	return world.Get[*v1.Node](c.judge.World, "", pod.Spec.NodeName)
}
