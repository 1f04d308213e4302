package candidate

import (
	"cmp"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/spreadpack/spreadpack/internal/cluster/measure"
	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/move"
	"github.com/spreadpack/spreadpack/internal/placement"
)

// This file holds what makes restarts take turns. It goes only by the cluster, and so also
// covers a restart whose process has died, or is another's.

// othersHold returns a hold if the workload's other pods cannot be relied on to serve while this pod restarts: one of them
// is unhealthy or about to go, or their number is wrong.
func (c *Candidate) othersHold(pod *v1.Pod) Hold {
	// A pod that is held for its lease is a leader whose other replicas do not turn ready while it runs.
	hasStandbys := c.judge.leaseHold(pod).Holds()
	var holds []Hold
	for _, other := range c.judge.PodsOf(c.ID) {
		// A standby turns ready only once it has this pod's lease, so it is enough that it runs.
		isOnStandby := hasStandbys && other.Status.Phase == v1.PodRunning && other.DeletionTimestamp == nil && move.Crash(other) == ""
		if other.UID != pod.UID && !workload.IsFinished(other) && !isOnStandby {
			holds = append(holds, c.judge.doubtAbout(other))
		}
	}
	return cmp.Or(append(holds, countHold(len(c.Pods), c.wantedReplicas()))...)
}

// turnHold returns a hold while another restart in the pod's namespace is under way, or its new pod has yet to prove
// healthy. Restarts take turns by namespace because one database is often several workloads, such as a StatefulSet for
// each zone, and nothing else is sure to join them.
func (c *Candidate) turnHold(pod *v1.Pod) Hold {
	j := c.judge
	var holds []Hold
	// A debt is the number of healthy pods that a workload must have again after a drain has taken one away. DebtHold
	// returns a hold until it has them.
	for _, debt := range j.debts[pod.Namespace] {
		holds = append(holds, j.DebtHold(debt, pod))
	}
	// The unsettled pods are those that are being restarted, or that may be the successor of a restart.
	for _, other := range j.neighbours.in(pod.Namespace).unsettled(j) {
		switch {
		case workload.Of(other) == c.ID:
			// othersHold judges the workload's own pods.
		case move.IsRestarting(other, j.Now):
			holds = append(holds, Hold{AwaitsTurn, other.Name})
		default:
			// This may be a successor. doubtAbout returns a hold until it has proved healthy.
			holds = append(holds, j.doubtAbout(other))
		}
	}
	return cmp.Or(holds...)
}

// earlierRestartHold returns a hold against a restart, if the namespace has an unhealthy pod that can move only by a
// restart. That pod may be the successor of a restart that failed long ago. A drain knows such failures by its debts, but
// rebalancing records none.
func (c *Candidate) earlierRestartHold() Hold {
	if c.Surges() {
		return Hold{}
	}
	for _, pod := range c.judge.neighbours.in(c.Namespace).pods {
		if hold := c.judge.doubtAboutHealth(pod); hold.Holds() && c.judge.canOnlyRestart(pod) {
			return hold
		}
	}
	return Hold{}
}

// unsettled returns the namespace's pods that are being restarted, or that are new enough to be the successor of a
// restart. It works them out once.
func (n *neighbourhood) unsettled(j *Judge) []*v1.Pod {
	if n.recent != nil {
		return n.recent
	}
	n.recent = []*v1.Pod{}
	for _, pod := range slices.Concat(n.leaving, n.pods) {
		// A successor has StartLimit to turn ready, and must then stay so for MinReady.
		isNew := pod.DeletionTimestamp == nil && j.Now.Sub(pod.CreationTimestamp.Time) < move.StartLimit+j.MinReady
		mayBeSuccessor := isNew && j.canOnlyRestart(pod)
		if mayBeSuccessor || move.IsRestarting(pod, j.Now) {
			n.recent = append(n.recent, pod)
		}
	}
	return n.recent
}

// canOnlyRestart reports whether a restart is the method by which the pod would be moved.
func (j *Judge) canOnlyRestart(pod *v1.Pod) bool {
	if d, isDeployment := j.ControllerOf(workload.Of(pod)).(*appsv1.Deployment); isDeployment {
		return workload.BudgetOf(d).Surge == 0 || j.surgeVolumeHold(pod).Holds()
	}
	// No other kind of workload can have a surge pod. But these pods are never restarted either.
	if metav1.GetControllerOfNoCopy(pod) == nil || workload.IsFinished(pod) {
		return false
	}
	return !placement.RunsToAnEnd(pod) && !placement.IsNodeAgent(pod) && !placement.IsPausePod(pod)
}

// doubtAbout returns why a pod cannot be relied on to serve: a restart has claimed it, or its health is in doubt.
func (j *Judge) doubtAbout(pod *v1.Pod) Hold {
	if move.IsClaimed(pod, j.Now) && pod.DeletionTimestamp == nil {
		return Hold{BeingMoved, pod.Name}
	}
	return j.doubtAboutHealth(pod)
}

// doubtAboutHealth returns why a pod does not count as healthy, or the zero Hold if it does. A healthy pod is not
// terminating, is on no node that is down, has not crashed recently, and has been ready for its proof time: MinReady, or
// its minReadySeconds if that is longer. The reason is NotReady if there is no sign that waiting will help.
func (j *Judge) doubtAboutHealth(pod *v1.Pod) Hold {
	node := world.Get[*v1.Node](j.World, "", pod.Spec.NodeName)
	// StartLimit is how long a new pod may take to turn ready. It also serves for crashes, since it outlasts the pauses of
	// a crash loop, which are up to 5 minutes long.
	isRecent := func(at time.Time) bool { return j.Now.Sub(at) < move.StartLimit }
	isReady := podutil.IsPodReady(pod)
	proofTime := j.proofTimeOf(workload.Of(pod))
	switch {
	// A pod that the plan itself has started has no history to doubt.
	case world.IsSimulated(pod):
		return Hold{}
	// A pod that is stuck, or on a node that is down, will not end soon. So these two come before the case of a pod that
	// is merely terminating.
	case pod.DeletionTimestamp != nil && j.isStuck(pod):
		return Hold{NotReady, pod.Name}
	case node != nil && measure.IsDown(node):
		return Hold{NotReady, pod.Name}
	case pod.DeletionTimestamp != nil:
		return Hold{BeingMoved, pod.Name}
	case move.Crash(pod) != "" && isRecent(move.LastCrash(pod)):
		return Hold{CrashedLately, pod.Name + " " + move.Crash(pod)}
	case !isReady && isRecent(pod.CreationTimestamp.Time):
		return Hold{Starting, pod.Name}
	case !isReady:
		return Hold{NotReady, pod.Name}
	case proofTime > 0 && j.Now.Sub(podutil.GetPodReadyCondition(pod.Status).LastTransitionTime.Time) < proofTime:
		return Hold{Starting, pod.Name}
	}
	return Hold{}
}

// proofTimeOf returns how long a workload's pod must have been ready before it counts as healthy: the greater of MinReady
// and the workload's own minReadySeconds.
func (j *Judge) proofTimeOf(id workload.ID) time.Duration {
	var seconds int32
	switch controller := j.ControllerOf(id).(type) {
	case *appsv1.Deployment:
		seconds = controller.Spec.MinReadySeconds
	case *appsv1.StatefulSet:
		seconds = controller.Spec.MinReadySeconds
	}
	return max(j.MinReady, time.Duration(seconds)*time.Second)
}

// balancerTime is how long a load balancer is given to find a new node by its health checks.
const balancerTime = time.Minute

// ProofTime returns how long the candidate's new pod must stay ready before its move counts as a success.
func (c *Candidate) ProofTime() time.Duration {
	// The old pod must go on serving until the load balancer has found the new node.
	if c.Surges() && c.Next != nil && c.localTrafficHold().Holds() {
		return max(c.judge.proofTimeOf(c.ID), balancerTime)
	}
	return c.judge.proofTimeOf(c.ID)
}
