package spreadpack

import (
	"context"
	"time"

	v1 "k8s.io/api/core/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	schedutil "k8s.io/kubernetes/pkg/scheduler/util"

	"github.com/spreadpack/spreadpack/internal/placement"
)

// ReportWaits keeps a scheduler from calling a pod unschedulable that the plugin only postpones for
// better room. Call it before the scheduler runs. Without it, such a pod waits all the same, but an
// autoscaler may add a node for it: the framework has no other word for a pod that goes back to the queue.
func ReportWaits(sched *scheduler.Scheduler) {
	plugins := map[string]*plugin{}
	for name, profile := range sched.Profiles {
		plugins[name], _ = stockPluginsOf(profile)[Name].(*plugin)
	}
	fail := sched.FailureHandler
	sched.FailureHandler = func(ctx context.Context, f framework.Framework, info *framework.QueuedPodInfo, status *fwk.Status, nominating *fwk.NominatingInfo, start time.Time) {
		pl := plugins[f.ProfileName()]
		// Every failure but a postponement goes to the stock handler.
		if pl == nil || !status.IsRejected() || pl.postponed.of(info.Pod).why == "" {
			fail(ctx, f, info, status, nominating, start)
			return
		}
		why := pl.postponed.of(info.Pod).why
		pod := pl.latest(info.Pod)
		// The pod was deleted or bound during its cycle, so it does not go back to the queue.
		if pod == nil || pod.Spec.NodeName != "" {
			pl.postponed.forget(info.Pod)
			sched.SchedulingQueue.Done(info.Pod.UID)
			return
		}
		// Queue the pod as the stock handler does, but without marking it as Unschedulable.
		info = info.DeepCopy()
		info.PodInfo, _ = framework.NewPodInfo(pod.DeepCopy()) // The cycle has parsed the same terms.
		info.ClearRejectorPlugins()
		// A pending pod skips the back-off, so it is first in line when the room comes.
		info.PendingPlugins = sets.New(Name)
		err := sched.SchedulingQueue.AddUnschedulablePodIfNotPresent(klog.FromContext(ctx), info, sched.SchedulingQueue.SchedulingCycle())
		if err == nil {
			err = pl.sayWhy(ctx, pod, why)
		}
		if err != nil {
			utilruntime.HandleErrorWithContext(ctx, err, "Error postponing a pod", "pod", klog.KObj(pod))
		}
	}
}

// sayWhy writes the reason for a postponement to the pod's PodScheduled condition and to an event, unless the
// condition says so already.
func (pl *plugin) sayWhy(ctx context.Context, pod *v1.Pod, why string) error {
	status := pod.Status.DeepCopy()
	isNews := podutil.UpdatePodCondition(status, &v1.PodCondition{
		Type: v1.PodScheduled, Status: v1.ConditionFalse, Reason: placement.ReasonWaitingForRoom, Message: why,
		ObservedGeneration: podutil.CalculatePodConditionObservedGeneration(&pod.Status, pod.Generation, v1.PodScheduled),
	})
	if !isNews {
		return nil
	}
	pl.handle.EventRecorder().Eventf(pod, nil, v1.EventTypeNormal, placement.ReasonWaitingForRoom, "Scheduling", "%s", why)
	return schedutil.PatchPodStatus(ctx, pl.handle.ClientSet(), pod.Name, pod.Namespace, &pod.Status, status)
}

// latest returns the pod as the informer has it now, or nil if it is gone.
func (pl *plugin) latest(pod *v1.Pod) *v1.Pod {
	latest, err := pl.handle.SharedInformerFactory().Core().V1().Pods().Lister().Pods(pod.Namespace).Get(pod.Name)
	if err != nil || latest.UID != pod.UID {
		return nil
	}
	return latest
}
