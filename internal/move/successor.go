package move

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/spreadpack/spreadpack/internal/placement"
)

// watchSuccessor reports on a restart whose pod has been evicted, and records an Event if the restart has failed.
// siblings is the pods of the old pod's controller, and wanted is how many pods that controller wants.
func (c Client) watchSuccessor(ctx context.Context, siblings []*v1.Pod, wanted int, guard Guard) (Progress, error) {
	r := guard.restart
	progress := r.judge(siblings, wanted, guard, time.Now())
	// A successor still looks ready for a while after its node has died, so the node must show life too.
	if progress.Result == Finished && progress.Replacement != nil {
		silence, err := c.silenceAmong(ctx, []*v1.Pod{progress.Replacement}, guard.Memory)
		switch {
		case err != nil:
			return Progress{IsPlaced: true, Why: silence}, err
		case silence != "" && time.Now().Before(r.deadline):
			return Progress{IsPlaced: true, Why: silence}, nil
		case silence != "":
			progress.Result = Failed
			progress.Why = silence
		}
	}
	if progress.Result == Failed {
		c.Record(ctx, controllerOf(r.old), v1.EventTypeWarning, "RestartFailed", fmt.Sprintf("The restart of %s has failed, because %s", r.old.Name, progress.Why))
	}
	return progress, nil
}

// judge says how far a restart has come, once its eviction has been sent. The restart is Finished when the successor has
// stayed ready for MinReady. It has Failed if that pod crashes, returns to the old node, turns unready or is late.
// siblings is the pods of the old pod's controller, and wanted is how many pods that controller wants.
func (r *restart) judge(siblings []*v1.Pod, wanted int, guard Guard, now time.Time) Progress {
	// Of several possible successors, the one that earlier calls have watched (onTrial) is preferred.
	successor := likeliest(r.successorsAmong(siblings), guard.onTrial)
	// watch sets guard.seenReady when the successor is first ready, and returns false if it has been unready since.
	isSteady := guard.watch(successor, now)
	isOld := func(pod *v1.Pod) bool { return pod.UID == r.old.UID }
	staying := slices.DeleteFunc(slices.Clone(siblings), placement.IsLeaving)
	// While the old pod terminates, it is neither staying nor gone.
	isOldStaying := slices.ContainsFunc(staying, isOld)
	isOldGone := !slices.ContainsFunc(siblings, isOld)
	progress := Progress{Evicted: r.old, Replacement: successor, IsPlaced: successor != nil && successor.Spec.NodeName != ""}
	end := func(result Result, why string) Progress {
		progress.Result = result
		progress.Why = why
		return progress
	}
	// The first case that applies wins. One that only sets Why is a wait, which the deadline below may end.
	switch {
	case isOldStaying && r.isMigrating(siblings) && Crash(successor) == "":
		// An operator has answered the eviction by starting the successor first, as KubeVirt does.
		progress.Why = "its operator is moving it to the new pod"
	case isOldStaying && !r.isMigrating(siblings):
		// The eviction did not get through, and someone has taken the claim off.
		return Progress{Result: EndedElsewhere}
	case successor == nil && isOldGone && len(staying) >= wanted:
		// The workload has all the pods that it wants, as after a scale-down, so no successor will come.
		return end(Finished, "")
	case successor == nil:
		progress.Why = "the pod was evicted, and has no successor yet"
	case Crash(successor) != "":
		return end(Failed, "the new pod "+Crash(successor))
	case successor.Spec.NodeName == r.old.Spec.NodeName && !r.standbys.Has(successor.UID):
		// A standby, a sibling that already ran unready before the eviction, has not come back: it was there all along.
		return end(Failed, "the new pod came back to "+successor.Spec.NodeName)
	case !isSteady:
		return end(Failed, "the new pod did not stay ready")
	case guard.seenReady.IsZero():
		// The successor has not been ready yet. The reason is the scheduler's, or else the kubelet's.
		progress.Why = cmp.Or(whyUnschedulable(successor), snag(successor))
	case now.Sub(guard.seenReady) < guard.MinReady:
		progress.Why = fmt.Sprintf("the new pod is ready, and must stay so for %s", guard.MinReady)
		// The deadline is for turning ready, and so does not end this wait.
		return progress
	default:
		return end(Finished, "")
	}
	if now.After(r.deadline) {
		return end(Failed, strings.TrimSuffix("no new pod was ready by the deadline: "+progress.Why, ": "))
	}
	return progress
}

// successorsAmong returns the pods that may be taking the old one's place: those created since the eviction, and the
// standbys that have turned ready. A StatefulSet's new pod must have the old one's name.
func (r *restart) successorsAmong(siblings []*v1.Pod) []*v1.Pod {
	owner := metav1.GetControllerOfNoCopy(r.old)
	keepsName := owner.APIVersion == "apps/v1" && owner.Kind == "StatefulSet"
	return slices.DeleteFunc(slices.Clone(siblings), func(pod *v1.Pod) bool {
		if r.standbys.Has(pod.UID) {
			return !podutil.IsPodReady(pod)
		}
		isNew := !r.known.Has(pod.UID) && pod.DeletionTimestamp == nil
		hasRightName := !keepsName || pod.Name == r.old.Name
		// An operator may own pods of several kinds, so the successor must also run what the old pod ran.
		return !isNew || !hasRightName || !placement.RunTheSame(pod, r.old)
	})
}

// isMigrating reports whether an operator has answered the eviction by starting the successor first, as KubeVirt does.
func (r *restart) isMigrating(siblings []*v1.Pod) bool {
	return metav1.GetControllerOfNoCopy(r.old).APIVersion != "apps/v1" && len(r.successorsAmong(siblings)) > 0
}

// siblingsOf returns the pods of a pod's controller, and how many pods the controller wants. Only Kubernetes' own
// controllers say so; any other is taken to want every pod back.
func (c Client) siblingsOf(ctx context.Context, pod *v1.Pod) (_ []*v1.Pod, wanted int, _ error) {
	owner := metav1.GetControllerOfNoCopy(pod)
	selector := &metav1.LabelSelector{}
	switch owner.APIVersion + " " + owner.Kind {
	case "apps/v1 StatefulSet":
		set, err := orNil(c.AppsV1().StatefulSets(pod.Namespace).Get(ctx, owner.Name, metav1.GetOptions{}))
		if set == nil {
			return nil, 0, err
		}
		selector = set.Spec.Selector
		wanted = int(*set.Spec.Replicas)
	case "apps/v1 ReplicaSet":
		set, err := orNil(c.AppsV1().ReplicaSets(pod.Namespace).Get(ctx, owner.Name, metav1.GetOptions{}))
		if set == nil {
			return nil, 0, err
		}
		selector = set.Spec.Selector
		wanted = int(*set.Spec.Replicas)
	default:
		wanted = math.MaxInt
	}
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		return nil, 0, err
	}
	pods, err := c.ListPods(ctx, pod.Namespace, metav1.ListOptions{LabelSelector: parsed.String()})
	return slices.DeleteFunc(pods, func(other *v1.Pod) bool {
		controller := metav1.GetControllerOfNoCopy(other)
		return controller == nil || controller.UID != owner.UID
	}), wanted, err
}

func controllerOf(pod *v1.Pod) *v1.ObjectReference {
	owner := metav1.GetControllerOfNoCopy(pod)
	return &v1.ObjectReference{APIVersion: owner.APIVersion, Kind: owner.Kind, Namespace: pod.Namespace, Name: owner.Name, UID: owner.UID}
}
