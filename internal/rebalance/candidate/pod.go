package candidate

import (
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/kubernetes/pkg/apis/scheduling"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"github.com/spreadpack/spreadpack/internal/cluster/measure"
	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/placement"
)

// This file holds the rules that go by what a pod, or its owner, says of itself.

// optInHold returns a hold unless SpreadPack would schedule the candidate's next pod. The hold says whether the workload
// could opt in.
func (c *Candidate) optInHold() Hold {
	if c.judge.isUnderSpreadPack(c.Next) {
		return Hold{}
	}
	if why := workload.ApplicantOf(c.Next.ObjectMeta, &c.Next.Spec).WhyNever(); why != "" {
		return Hold{CannotOptIn, why}
	}
	return Hold{NotOptedIn, c.Next.Spec.SchedulerName}
}

// pausedHold returns a hold if the candidate's Deployment is paused.
func (c *Candidate) pausedHold() Hold {
	if d := c.Deployment(); d != nil && d.Spec.Paused {
		return Hold{Reason: Paused}
	}
	return Hold{}
}

// readinessHold returns a hold unless all the candidate's pods are ready, and on nodes that are up.
func (c *Candidate) readinessHold() Hold {
	isUnready := func(pod *v1.Pod) bool {
		node := c.nodeOf(pod)
		return node == nil || measure.IsDown(node) || !podutil.IsPodReady(pod)
	}
	if slices.ContainsFunc(c.Pods, isUnready) {
		return Hold{Reason: NotReady}
	}
	return Hold{}
}

// criticalHold returns a hold for a pod of system-critical priority.
func (*Candidate) criticalHold(pod *v1.Pod) Hold {
	if corehelpers.PodPriority(pod) >= scheduling.SystemCriticalPriority {
		return Hold{Critical, pod.Spec.PriorityClassName}
	}
	return Hold{}
}

// deviceClaimHold returns a hold for a pod that has a ResourceClaim.
func (*Candidate) deviceClaimHold(pod *v1.Pod) Hold {
	if len(pod.Spec.ResourceClaims) > 0 {
		return Hold{DeviceClaim, pod.Spec.ResourceClaims[0].Name}
	}
	return Hold{}
}

// drainDeviceHold is deviceClaimHold for a drain, which may move a pod with devices if a wrong guess does no harm.
func (c *Candidate) drainDeviceHold(pod *v1.Pod) Hold {
	if c.Method == Evict {
		return Hold{}
	}
	// A world only estimates how many devices a node has left. That is enough for a surge pod, which can be taken back,
	// but not for a restart.
	if _, areKnown := c.judge.BlankClaims(pod); areKnown && c.Surges() {
		return Hold{}
	}
	return c.deviceClaimHold(pod)
}

// podGroupHold returns a hold for a pod that is scheduled as part of a group.
func (*Candidate) podGroupHold(pod *v1.Pod) Hold {
	if pod.Spec.SchedulingGroup != nil || pod.Labels[v1alpha1.PodGroupLabel] != "" {
		return Hold{Reason: PodGroup}
	}
	return Hold{}
}

// optOutHold returns a hold if the pod, its namespace or its node asks that the pod not be moved. It also honours the
// annotations of other tools, such as Karpenter's.
func (c *Candidate) optOutHold(pod *v1.Pod) Hold {
	node := c.nodeOf(pod)
	namespace := world.Get[*v1.Namespace](c.judge.World, "", pod.Namespace)
	switch {
	case placement.AskedToStay(pod) != "":
		return Hold{OptedOut, placement.AskedToStay(pod)}
	case namespace != nil && placement.SwitchOn(namespace) == "false":
		return Hold{OptedOut, placement.Switch + " on its namespace"}
	case node != nil && placement.SwitchOn(node) == "false":
		return Hold{OptedOut, placement.Switch + " on its node"}
	case node != nil && node.Annotations[placement.DoNotDisrupt] == "true":
		return Hold{OptedOut, placement.DoNotDisrupt + " on its node"}
	}
	return Hold{}
}

// sourceNodeHold returns a hold if the pod's own node is gone, out of service or virtual.
func (c *Candidate) sourceNodeHold(pod *v1.Pod) Hold { return nodeHold(c.nodeOf(pod)) }

// affinityHold returns a hold if a required pod affinity selects the pod.
func (c *Candidate) affinityHold(pod *v1.Pod) Hold { return c.judge.neighbours.affinityHold(pod) }

// doNotDisruptHold returns a hold if the pod's karpenter.sh/do-not-disrupt annotation has a duration, and the pod has not
// run that long yet.
func (c *Candidate) doNotDisruptHold(pod *v1.Pod) Hold {
	protection, err := time.ParseDuration(pod.Annotations[placement.DoNotDisrupt])
	if err == nil && c.judge.Now.Before(startOf(pod).Add(protection)) {
		return Hold{TooYoung, placement.DoNotDisrupt}
	}
	return Hold{}
}

// ageHold returns a hold for a pod that has run for less than MinAge.
func (c *Candidate) ageHold(pod *v1.Pod) Hold {
	// A pod from a manifest that was written by hand has no timestamps, and is not held.
	if j := c.judge; j.MinAge > 0 && !startOf(pod).IsZero() && j.Now.Before(startOf(pod).Add(j.MinAge)) {
		return Hold{Reason: TooYoung}
	}
	return Hold{}
}

// startOf returns when the kubelet started the pod, or else when it was created.
func startOf(pod *v1.Pod) time.Time {
	return ptr.Deref(pod.Status.StartTime, pod.CreationTimestamp).Time
}
