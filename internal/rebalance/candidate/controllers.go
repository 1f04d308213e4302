package candidate

import (
	"fmt"
	"regexp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/placement"
)

// This file holds what a restart must know of the controller that is to make the pod again.

// statefulSet returns the candidate's StatefulSet, or nil if its owner is no StatefulSet or is gone.
func (c *Candidate) statefulSet() *appsv1.StatefulSet {
	set, _ := c.judge.ControllerOf(c.ID).(*appsv1.StatefulSet)
	return set
}

// wantedReplicas returns how many pods the candidate's controller asks for. A controller of an unknown kind is taken to
// have all the pods that it wants.
func (c *Candidate) wantedReplicas() int {
	if set := c.statefulSet(); set != nil {
		return int(*set.Spec.Replicas)
	}
	if set := c.judge.ReplicaSetOf(c.Pods[0]); set != nil {
		return int(*set.Spec.Replicas)
	}
	return len(c.Pods)
}

// countHold returns the hold ShortOfPods if a workload has more or fewer pods than it wants.
func countHold(has, wants int) Hold {
	if has != wants {
		return Hold{ShortOfPods, fmt.Sprintf("it has %d of %d pods", has, wants)}
	}
	return Hold{}
}

// controllerHold returns a hold if the controller might not make an evicted pod again, or is replacing its pods by itself.
func (c *Candidate) controllerHold() Hold {
	if c.Deployment() != nil {
		return c.rolloutHold()
	}
	if set := c.statefulSet(); set != nil {
		return statefulRolloutHold(set, c.Pods)
	}
	// What is left is a controller that is missing from the world, a ReplicaSet without a Deployment, or a custom
	// controller.
	owner := metav1.GetControllerOfNoCopy(c.Pods[0])
	switch {
	// The pods belong to a Deployment that the world does not have.
	case c.Kind == workload.Deployment:
		return Hold{UnknownController, c.Kind}
	// The owner is of the group apps, but is no ReplicaSet that the world has. So it is gone, or of a kind that cannot be
	// judged.
	case owner.APIVersion == appsv1.SchemeGroupVersion.String() && c.judge.ReplicaSetOf(c.Pods[0]) == nil:
		return Hold{UnknownController, owner.Kind}
	// Pods of several revisions show that a custom controller, such as an Argo Rollout, is replacing them.
	case slices.ContainsFunc(c.Pods, func(pod *v1.Pod) bool { return workload.IsOtherRevision(pod, c.Pods[0]) }):
		return Hold{Reason: RollingOut}
	}
	return Hold{}
}

// statefulRolloutHold returns the hold RollingOut if the StatefulSet is replacing its pods, or may be about to.
func statefulRolloutHold(set *appsv1.StatefulSet, pods []*v1.Pod) Hold {
	// The controller has yet to see the latest spec, so the revisions in the status may be out of date.
	if set.Status.ObservedGeneration < set.Generation {
		return Hold{Reason: RollingOut}
	}
	isOutdated := func(pod *v1.Pod) bool { return workload.ChangesRevision(set, pod) }
	rollsByItself := set.Spec.UpdateStrategy.Type != appsv1.OnDeleteStatefulSetStrategyType
	if rollsByItself && slices.ContainsFunc(pods, isOutdated) {
		return Hold{Reason: RollingOut}
	}
	return Hold{}
}

// revisionHold returns a hold if a StatefulSet's pod would come back at another revision. A restart must neither upgrade a
// pod nor roll it back.
func (c *Candidate) revisionHold(pod *v1.Pod) Hold {
	if set := c.statefulSet(); set != nil && workload.ChangesRevision(set, pod) {
		return Hold{Reason: OtherRevision}
	}
	return Hold{}
}

// roleLabel matches the keys by which operators tell their pods' parts, as in ray.io/node-type.
var roleLabel = regexp.MustCompile(`(?i)(role|component|type|group)$`)

// areAlike reports whether other could serve in the place of pod, both being the candidate's. Pods of one template can. An
// operator may own pods with different jobs, so those must have the same role labels and the same containers, sidecars
// aside, and other must be behind all of pod's Services.
func (c *Candidate) areAlike(pod, other *v1.Pod) bool {
	if c.judge.TemplateOf(pod) != nil {
		return true
	}
	for key, value := range pod.Labels {
		if roleLabel.MatchString(key) && other.Labels[key] != value {
			return false
		}
	}
	services := c.judge.neighbours.servicesOf(other)
	isNotServed := func(service *v1.Service) bool { return !slices.Contains(services, service) }
	return placement.RunTheSame(pod, other) && !slices.ContainsFunc(c.judge.neighbours.servicesOf(pod), isNotServed)
}

// IsOfStatefulOperator reports whether the pod belongs to an operator that keeps data in it. Some such operators fail
// over, or restart a lone instance, as soon as the pod's node is cordoned.
func (j *Judge) IsOfStatefulOperator(pod *v1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	if set, is := j.ControllerOf(workload.Of(pod)).(*appsv1.StatefulSet); is {
		// A StatefulSet with an owner is an operator's. Zalando's Postgres operator sets no owner by default, so its pods
		// are known by their label.
		return len(set.OwnerReferences) > 0 || pod.Labels["application"] == "spilo"
	}
	// Other operators own their pods directly. Such a pod has a PersistentVolumeClaim and a controller from outside the
	// group apps, and does not run to an end as a Job's pod does.
	hasClaim := slices.ContainsFunc(pod.Spec.Volumes, func(volume v1.Volume) bool { return volume.PersistentVolumeClaim != nil })
	return hasClaim && owner != nil && owner.APIVersion != appsv1.SchemeGroupVersion.String() && !placement.RunsToAnEnd(pod)
}
