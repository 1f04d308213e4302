package move

import (
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	deploymentutil "k8s.io/kubernetes/pkg/controller/deployment/util"

	"github.com/spreadpack/spreadpack/internal/placement"
)

// status is an open move, as the API server has it now.
type status struct {
	placement.Mark
	// pod is the marked pod.
	pod *v1.Pod

	// deployment and replicaSet are nil if they are gone.
	deployment *appsv1.Deployment
	replicaSet *appsv1.ReplicaSet
	// pods is the pods that the Deployment's selector matches.
	pods []*v1.Pod
	// onTrial is the UID of the new pod that has been watched so far, if any.
	onTrial types.UID
}

// A step is what an open move needs next.
type step int

// The values of step.
const (
	// awaitNode waits for the new pod to be scheduled, and awaitReady for it to become available.
	awaitNode step = iota
	awaitReady
	// awaitOthers is for a move that cannot be undone, and so waits for its Deployment.
	awaitOthers
	finish
	undo
	// undoForTarget is undo for a new pod that has failed on its node.
	undoForTarget
)

// next returns the step that the cluster's present state calls for. For an undo, or a wait whose cause is known, it also
// says why. It counts the pods itself, because just after a move has begun the Deployment's status still looks complete.
func (s *status) next(now time.Time) (_ step, why string) {
	// Once a rollout has begun, the pod has no current ReplicaSet to go back to, so the move can only finish.
	if s.isOvertaken() {
		// A rollout with the Recreate strategy wants all old pods gone first, so there is nothing to wait for.
		if s.isRecreated() || s.isAvailableWithout(now) {
			return finish, ""
		}
		return awaitOthers, "its Deployment has begun a rollout, and is not available without this pod yet"
	}
	siblings := s.siblings()
	replacement := s.replacement()
	wanted := int(*s.replicaSet.Spec.Replicas)
	// isPlaced is whether scheduling is over, wherever the new pod went. hasArrived is whether it went where the move wants it.
	isPlaced := len(siblings) >= wanted && !slices.ContainsFunc(s.awaited(), func(pod *v1.Pod) bool { return pod.Spec.NodeName == "" })
	hasArrived := s.hasArrived(isPlaced)
	crash := s.crash()
	// If the old pod serves nobody, a new pod that crashes is no worse.
	isGoodEnough := crash == "" || s.wasAiling()
	lacksPods := len(siblings) < wanted
	whyNotPlaced := s.trouble(lacksPods)
	switch {
	// Success comes first, so that a move which is complete is not undone merely for being late.
	case isGoodEnough && hasArrived && s.isAvailableWithout(now):
		return finish, ""
	// Every failure below ends in an undo. That must wait while the new pod is ready and an older one is not, since the
	// ReplicaSet would delete the older one.
	case !s.canBeUndone():
		return awaitOthers, "another pod of its Deployment is not ready"
	case crash != "":
		return undoForTarget, "the new pod " + crash
	case whyNotPlaced != "":
		return undo, whyNotPlaced
	// With all pods placed, no other will come to the target, so there is no use in waiting for the deadline.
	case isPlaced && !hasArrived && replacement != nil:
		return undo, "the new pod went to " + replacement.Spec.NodeName
	case isPlaced && !hasArrived:
		return undo, "the ReplicaSet has all its pods, and no new one is on the target"
	case now.After(s.Deadline) && replacement != nil && !podutil.IsPodReady(replacement):
		return undoForTarget, strings.TrimSuffix("the new pod was not available by the deadline: "+s.snag(), ": ")
	case now.After(s.Deadline):
		return undo, "the new pod was not available by the deadline"
	case hasArrived:
		return awaitReady, s.snag()
	}
	return awaitNode, ""
}

// awaited returns the pods that must have a node before the move can end. For a drain that is only the
// new pod, and otherwise it is all pods of the ReplicaSet.
func (s *status) awaited() []*v1.Pod {
	replacement := s.replacement()
	return slices.DeleteFunc(s.siblings(), func(pod *v1.Pod) bool { return s.Drain != nil && pod != replacement })
}

// hasArrived reports whether the new pod is where the move wants it: on the target, or for a drain on any
// other node. isPlaced is whether the ReplicaSet has all its pods, and the awaited ones have nodes.
func (s *status) hasArrived(isPlaced bool) bool {
	if s.Drain == nil {
		// Count is how many pods the ReplicaSet had on the target when the move began.
		return countOnTarget(s.Mark, s.siblings()) > s.Count
	}
	replacement := s.replacement()
	if replacement == nil {
		// After a scale-down, the ReplicaSet may have enough pods without a new one.
		return isPlaced
	}
	return replacement.Spec.NodeName != "" && replacement.Spec.NodeName != s.pod.Spec.NodeName
}

// wasAiling reports whether a drain moves a pod that serves nobody. Its replacement has
// nothing to prove, and may well crash in the same way.
func (s *status) wasAiling() bool {
	return s.Drain != nil && s.Drain.Unready > 0 && !podutil.IsPodReady(s.pod)
}

// crash returns how a new pod of this move has failed, or "".
func (s *status) crash() string {
	// A ReplicaSet does not delete its Failed pods, so some of them may be from an earlier move.
	if failed := failedReplacements(s.Mark, s.pod, s.pods); len(failed) > s.Failed {
		return Crash(slices.MaxFunc(failed, func(a, b *v1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) }))
	}
	if replacement := s.replacement(); replacement != nil {
		return Crash(replacement)
	}
	return ""
}

// snag returns what keeps the new pod from starting, in its kubelet's words, or "".
func (s *status) snag() string {
	if replacement := s.replacement(); replacement != nil {
		return snag(replacement)
	}
	return ""
}

// isOvertaken reports whether the pod's ReplicaSet is gone, or a rollout has replaced its template.
func (s *status) isOvertaken() bool {
	if s.replicaSet == nil {
		return true
	}
	return s.deployment != nil && !deploymentutil.EqualIgnoreHash(&s.replicaSet.Spec.Template, &s.deployment.Spec.Template)
}

// canBeUndone is false once a rollout has begun. It is also false while the new pod is
// ready and an older one is not, since the ReplicaSet would then drop the older one.
func (s *status) canBeUndone() bool {
	spare := s.replacement()
	wouldDropAnother := spare != nil && podutil.IsPodReady(spare) && slices.ContainsFunc(s.siblings(), isRunningUnready)
	return !s.isOvertaken() && !wouldDropAnother
}

// siblings returns the pods that the ReplicaSet counts.
func (s *status) siblings() []*v1.Pod {
	return slices.DeleteFunc(slices.Clone(s.pods), func(pod *v1.Pod) bool { return !isOfReplicaSet(s.Mark, pod) })
}

// ready counts the ready pods, including the marked one, and the replicas that the Deployment wants.
func (s *status) ready() (ready, wanted int) {
	for _, pod := range s.pods {
		if pod.DeletionTimestamp == nil && podutil.IsPodReady(pod) && (pod.UID == s.pod.UID || s.isReplica(pod)) {
			ready++
		}
	}
	wanted, _ = s.wanted()
	return ready, wanted
}

// wanted returns what the Deployment asks for, or what the ReplicaSet does if the Deployment is gone.
func (s *status) wanted() (replicas int, minReadySeconds int32) {
	switch {
	case s.deployment != nil:
		return int(*s.deployment.Spec.Replicas), s.deployment.Spec.MinReadySeconds
	case s.replicaSet != nil:
		return int(*s.replicaSet.Spec.Replicas), s.replicaSet.Spec.MinReadySeconds
	}
	return 0, 0
}

// isAvailableWithout reports whether the Deployment can do without the marked pod. As a rule, all the replicas that it
// wants must be available. A drain asks for less, once its new pod is available or the old pod serves nobody.
func (s *status) isAvailableWithout(now time.Time) bool {
	wanted, minReadySeconds := s.wanted()
	missing := wanted
	isAvailable := func(pod *v1.Pod) bool {
		return podutil.IsPodAvailable(pod, max(minReadySeconds, s.MinReadySeconds), metav1.NewTime(now))
	}
	for _, pod := range s.pods {
		if s.isReplica(pod) && isAvailable(pod) {
			missing--
		}
	}
	replacement := s.replacement()
	isReplaced := replacement != nil && (s.wasAiling() || isAvailable(replacement))
	if s.Drain == nil || !isReplaced {
		return missing <= 0
	}
	// A drain need not leave the Deployment better off than it found it. So it does not wait
	// for pods that were unready at the start, or for replicas that were added since: if 1 was unready, and 3 replicas
	// have become 5, then 3 may be missing.
	missing -= s.Drain.Unready + max(0, wanted-int(s.Replicas))
	// An old pod that is not ready, as when its node has died, can go in any case.
	return missing <= 0 || !podutil.IsPodReady(s.pod)
}

// isReplica reports whether a pod belongs to any ReplicaSet of the Deployment. It checks the
// pod's owner, because the selectors of two Deployments may overlap.
func (s *status) isReplica(pod *v1.Pod) bool {
	kind, name := placement.NameOfOwner(pod)
	return kind == "Deployment" && name == s.Deployment() && metav1.GetControllerOfNoCopy(pod).Kind == "ReplicaSet" && !placement.IsLeaving(pod)
}

// trouble returns why a new pod cannot be scheduled or created, or "". The ReplicaSet's failure to
// create a pod counts only while it lacks pods, since the condition may be an old one.
func (s *status) trouble(lacksPods bool) string {
	for _, pod := range s.awaited() {
		if why := whyUnschedulable(pod); why != "" && !awaitsItsClaim(pod, why) {
			return why
		}
	}
	for _, c := range s.replicaSet.Status.Conditions {
		if c.Type == appsv1.ReplicaSetReplicaFailure && c.Status == v1.ConditionTrue && lacksPods {
			return "the new pod cannot be created: " + c.Message
		}
	}
	return ""
}

// awaitsItsClaim reports whether a pod is unschedulable only because the claim of its
// generic ephemeral volume is made, and bound, after the pod.
func awaitsItsClaim(pod *v1.Pod, message string) bool {
	isEphemeral := func(volume v1.Volume) bool { return volume.Ephemeral != nil }
	return slices.ContainsFunc(pod.Spec.Volumes, isEphemeral) && strings.Contains(strings.ToLower(message), "persistentvolumeclaim")
}

// isRecreated reports whether a rollout has begun that wants all old pods gone before a new one starts.
func (s *status) isRecreated() bool {
	return s.isOvertaken() && s.deployment != nil && s.deployment.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType
}

// isSurplus reports whether a rollout or a scale-down would remove the old pod, whatever becomes of the move.
func (s *status) isSurplus() bool {
	wanted, _ := s.wanted()
	return s.isOvertaken() || wanted < int(s.Replicas)
}

// replacement returns the pod that was started for this move, or nil.
func (s *status) replacement() *v1.Pod {
	return likeliest(slices.DeleteFunc(s.siblings(), func(pod *v1.Pod) bool { return !replaces(s.Mark, pod, s.pod) }), s.onTrial)
}

// isStandingBy reports whether the new pod runs with no fault. The caller knows that the pod is not ready.
func (s *status) isStandingBy() bool {
	pod := s.replacement()
	return pod != nil && pod.Status.Phase == v1.PodRunning && s.crash() == "" && snag(pod) == ""
}

// isReadyOnlyOn reports whether all of the ReplicaSet's ready pods are on one node. The marked pod does not count.
func (s *status) isReadyOnlyOn(node string) bool {
	return !slices.ContainsFunc(s.siblings(), func(pod *v1.Pod) bool { return podutil.IsPodReady(pod) && pod.Spec.NodeName != node })
}
