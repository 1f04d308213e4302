package spreadpack

import (
	"context"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"github.com/spreadpack/spreadpack/internal/scheduler/booking"
)

const (
	// lookInterval is how often a waiting pod looks whether its rivals are gone.
	lookInterval = 100 * time.Millisecond
	// permitTimeout is only a backstop, and the most that the framework allows. A pod may wait for another's volume.
	permitTimeout = 15 * time.Minute
)

// Permit books the pod's room, and makes the pod wait in two cases: another scheduler may be about to take the
// same room, or the pod's required rules hold only thanks to pods that may still lose their nodes (its supports).
//
// Waiting here, with its node chosen, costs a pod no zone and starts no preemption. The only other pods that it
// delays are those whose required rules depend on this pod.
func (pl *plugin) Permit(ctx context.Context, state fwk.CycleState, pod *v1.Pod, nodeName string) (*fwk.Status, time.Duration) {
	if !pl.guardsRoom() {
		return nil, 0
	}
	booked := pl.ledger.Book(pod, nodeName)
	// givesWay is whether the pod must let another scheduler go first on this node.
	givesWay := pl.ledger.WaitLeft(pod, nodeName) > 0
	supports := pl.supportsOf(ctx, state, nodeName)
	c, found := read[*cycle](state, cycleKey)
	awaitsVolume := found && c.awaitsVolume
	// A pod that is not bound at once may yet lose its node, so pods that depend on it must wait for it.
	if givesWay || awaitsVolume || len(supports) > 0 {
		pl.ledger.Doubt(pod)
	}
	// Leave the wait for the supports to Bind, which runs after the volume is made. Otherwise the spread
	// constraints of a StatefulSet would have its volumes made one after another. A pod with a required affinity
	// must wait here, since its volume could tie it to the wrong place.
	if awaitsVolume && len(fwk.GetPodAffinityTerms(pod.Spec.Affinity)) == 0 {
		state.Write(supportsKey, supports)
		supports = nil
	}
	if !givesWay && len(supports) == 0 {
		return nil, 0
	}
	if givesWay {
		pl.metrics.waits.Inc()
	}
	go pl.endWait(context.WithoutCancel(ctx), booked, supports)
	return fwk.NewStatus(fwk.Wait), permitTimeout
}

// endWait polls until it can allow or reject a pod that waits in Permit. It allows the pod once its supports (the
// pods on which its required rules depend) are bound, and the other schedulers have had their turn. It rejects the
// pod if a support has lost its node, or if the pod's own room has been taken.
func (pl *plugin) endWait(ctx context.Context, booked *booking.Booking, supports supports) {
	pod, nodeName := booked.Pod, booked.Node
	// It times out only if the framework does.
	_ = wait.PollUntilContextTimeout(ctx, lookInterval, permitTimeout, false, func(ctx context.Context) (bool, error) {
		waiting := pl.handle.GetWaitingPod(pod.UID)
		if waiting == nil || waiting.GetPod() != pod {
			// Either the framework has yet to list the pod as waiting, or the pod was deleted or preempted as it
			// waited. Stop polling only in the second case, in which its booking has ended.
			return booked.Phase() != booking.Open, nil
		}
		areBound, err := supports.areBound()
		// Keep waiting while a support is unbound or another scheduler has its turn. A lost support ends the wait.
		if err == nil && (!areBound || pl.ledger.WaitLeft(pod, nodeName) > 0) {
			return false, nil
		}
		if err == nil {
			// Bind checks too, but by then a volume would have been made for this node.
			err = pl.checkRoom(pod, nodeName)
		}
		if err != nil {
			// Another node may fit, so have the pod tried again without waiting for an event.
			pl.wake(ctx, pod)
			waiting.Reject(Name, err.Error())
		} else {
			waiting.Allow(Name)
		}
		return true, nil
	})
}

// guardsRoom reports whether the plugin should check that pods still have their room. It should not in a profile
// without the NodeResourcesFit filter, which overbooks nodes on purpose.
func (pl *plugin) guardsRoom() bool { return pl.profile().filters.Has(names.NodeResourcesFit) }

// checkRoom returns an error if the room that the pod was given has been taken.
func (pl *plugin) checkRoom(pod *v1.Pod, nodeName string) error {
	if !pl.guardsRoom() {
		return nil
	}
	err := pl.ledger.Check(pod, nodeName)
	if err != nil {
		pl.metrics.roomLost.Inc()
	}
	return err
}
