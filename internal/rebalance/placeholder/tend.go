package placeholder

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/spreadpack/spreadpack/internal/access"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/phrase"
	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/rebalance/candidate"
	"github.com/spreadpack/spreadpack/internal/rebalance/plan"
)

// Tend evicts the placeholders that are no longer wanted, have timed out or are in a Pending pod's way, creates
// the new placeholders, and saves the back-off memory. isDue says whether a gain may be acted on now.
func (r *Round) Tend(ctx context.Context, isDue func(plan.Gain) bool) error {
	staying, toEvict := r.splitPlaceholders(ctx)
	var toCreate []*v1.Pod
	for _, room := range r.grow(ctx, staying[Grow], isDue) {
		toCreate = append(toCreate, room.pod(r.template))
	}
	if r.canStartTrade(staying[Reserve], isDue) {
		toCreate = append(toCreate, r.trade.room.pod(r.template))
	}
	toClear, err := r.nodesToClear(ctx)
	if err != nil {
		return err
	}
	// The reserve is left alone while a zone is down or pods move. It also waits while nodes are cleared of placeholders,
	// since it would only take back the room that Pending pods wait for.
	if r.Reserves && !r.isRoomInUse() && len(toClear) == 0 {
		missing, unused, err := r.tendReserve(ctx, staying)
		if err != nil {
			return err
		}
		toCreate = append(toCreate, missing...)
		toEvict = append(toEvict, unused...)
	}

	err = r.write(ctx, toEvict, toClear, toCreate)
	// The memory is saved even after an error, since some requests may have been made.
	if text := r.memory.String(); text != r.remembered {
		err = errors.Join(err, r.remember(ctx, text))
	}
	return err
}

// canStartTrade reports whether this round has found a trade, and may create its placeholder now.
func (r *Round) canStartTrade(stayingReserve []*v1.Pod, isDue func(plan.Gain) bool) bool {
	// One node is traded at a time, so a trade waits until the only placeholders are the reserve's that stay.
	if r.trade == nil || len(r.Placeholders) != len(stayingReserve) {
		return false
	}
	room := r.trade.room
	return isDue(r.trade.gain) && room.size.MilliCPU <= r.MaxMilliCPU && !r.memory.isPaused(room.place())
}

// write evicts the placeholders in toEvict and those on the nodes in toClear, and then creates those in toCreate.
// Evictions come first, since the new placeholders may count on the room that they free. Nothing is created after an error.
func (r *Round) write(ctx context.Context, toEvict []*v1.Pod, toClear []*v1.Node, toCreate []*v1.Pod) error {
	r.hasWritten = len(toEvict)+len(toClear)+len(toCreate) > 0
	err := r.client.Dismiss(ctx, toEvict...)
	for _, node := range toClear {
		err = errors.Join(err, r.client.ClearFor(ctx, node))
	}
	if err != nil {
		return err
	}
	for _, pod := range toCreate {
		if err := r.create(ctx, pod); err != nil {
			return err
		}
	}
	return nil
}

// isRoomInUse reports whether the reserve must be left as it is. While a zone is down, its pods need
// that room. While pods move, the room that was freed for them is theirs.
func (r *Round) isRoomInUse() bool { return len(r.Measured.ZonesDown())+r.Plan.UnderWay() > 0 }

// splitPlaceholders returns the existing placeholders that stay, by purpose, and those to evict: the unwanted, the timed
// out, the ended, and those on a node that is out of service. It also starts back-offs: for the place of a wanted
// placeholder that has timed out, and for an instance type whose trade has brought no cheaper node.
func (r *Round) splitPlaceholders(ctx context.Context) (staying map[Purpose][]*v1.Pod, toEvict []*v1.Pod) {
	staying = map[Purpose][]*v1.Pod{}
	missed := sets.New[place]()
	for _, pod := range r.Placeholders {
		purpose := PurposeOf(pod)
		if purpose == Trade {
			r.noteFutileTrade(pod)
		}
		isWanted := r.isWanted(pod)
		// Only a reserve placeholder that has its node is meant to last. Any other waits for a node or a move.
		isMeantToLast := purpose == Reserve && pod.Spec.NodeName != ""
		hasTimedOut := !isMeantToLast && r.Options.Now.Sub(pod.CreationTimestamp.Time) > r.Timeout
		// A node that has only just joined may be missing from the reading.
		node := world.Get[*v1.Node](r.World, "", pod.Spec.NodeName)
		isOnBadNode := node != nil && !candidate.IsInService(node)
		if isWanted && !hasTimedOut && !placement.IsLeaving(pod) && !isOnBadNode {
			staying[purpose] = append(staying[purpose], pod)
			continue
		}
		toEvict = append(toEvict, pod)
		// Several placeholders that have waited for the same place in vain count as one failed request.
		if isWanted && hasTimedOut && !missed.Has(placeOf(pod)) {
			missed.Insert(placeOf(pod))
			r.noteMiss(ctx, pod)
		}
	}
	return staying, toEvict
}

// isWanted reports whether the reason for which a placeholder was created still holds.
func (r *Round) isWanted(placeholder *v1.Pod) bool {
	switch PurposeOf(placeholder) {
	case Reserve:
		return r.Reserves
	case Grow:
		return r.isWaitedFor(placeholder)
	case Trade:
		return r.isWorthTrading(placeholder)
	}
	return false
}

// noteMiss stops requests for a while in the place (zone and kind of node) of a placeholder that has timed out. It sends
// an Event that says whether no node came or no pod moved to the node, and when the next try is.
func (r *Round) noteMiss(ctx context.Context, pod *v1.Pod) {
	at := placeOf(pod)
	r.memory.noteMiss(at)
	nextTry := r.memory.pauseAt(at)
	reason := "NoNodeCame"
	message := fmt.Sprintf("No node came within %v for %s. See whether the autoscaler may add one with the labels %v", r.Timeout, describe(pod), pod.Spec.NodeSelector)
	if pod.Spec.NodeName != "" {
		reason = "NoMoveFollowed"
		message = fmt.Sprintf("No pod moved to %s within %v, although it has %s. kubectl spreadpack rebalance -A says why", pod.Spec.NodeName, r.Timeout, describe(pod))
		// Each such try may have bought a node for nothing. After mostLosses misses in this place, the placeholder's
		// workloads rest: no node is requested for them for a week, which is the constant rest.
		if r.memory.Misses[at.String()].Count >= mostLosses {
			for _, name := range waitersOf(pod) {
				r.memory.rest(name, mostLosses)
			}
			nextTry = rest
		}
	}
	if PurposeOf(pod) == Trade {
		// A node is offered for a trade only once a week, which began when this placeholder was created.
		nextTry = rest
	}
	r.Tell(ctx, v1.EventTypeWarning, reason, fmt.Sprintf("%s. The next try is in %v", message, nextTry))
}

// describe returns a placeholder's size, zone and waiters, as words for an Event or an error.
func describe(pod *v1.Pod) string {
	request := placement.RequestOf(pod)
	whom := "the reserve"
	if PurposeOf(pod) != Reserve {
		whom = phrase.List(waitersOf(pod))
	}
	return fmt.Sprintf("a placeholder of %s CPU and %s of memory in the zone %s, for %s",
		resource.NewMilliQuantity(request.MilliCPU, resource.DecimalSI), resource.NewQuantity(request.Memory, resource.BinarySI), placeOf(pod).zone, whom)
}

// create creates a placeholder, and records the request in the memory. If the API server denies it, create
// backs off and returns no error, since a quota or a webhook would only deny an immediate retry too.
func (r *Round) create(ctx context.Context, pod *v1.Pod) error {
	// Denials have a back-off of their own, apart from that for nodes which do not come. A made-up kind gives it its key.
	denials := place{placeOf(pod).zone, placeOf(pod).kind + "/denied"}
	if r.memory.isPaused(denials) {
		r.Paused++
		return nil
	}
	_, err := r.client.CoreV1().Pods(pod.Namespace).Create(ctx, pod, metav1.CreateOptions{})
	switch {
	case access.IsDenied(err):
		r.memory.noteMiss(denials)
		r.Tell(ctx, v1.EventTypeWarning, "PlaceholderDenied", fmt.Sprintf("Could not create %s: %v. The next try is in %v", describe(pod), err, r.memory.pauseAt(denials)))
		return nil
	case err != nil:
		return fmt.Errorf("creating %s: %w", describe(pod), err)
	}
	// The names are of the workloads that the placeholder is for or, in a trade, of the node to replace.
	for _, name := range waitersOf(pod) {
		if PurposeOf(pod) == Trade {
			// The node rests for a week, in which it is not offered again, whether or not this trade succeeds.
			r.memory.rest(name, 1)
		} else {
			// Its number of zones now is the baseline for telling whether the workload then wins a zone, and loses it again.
			r.memory.noteAsk(name, r.shortfalls[name].Zones.Covered)
		}
	}
	if PurposeOf(pod) != Reserve {
		r.Tell(ctx, v1.EventTypeNormal, "AskingForNode", "Created "+describe(pod))
	}
	return nil
}

// remember stores the memory's text in the template's annotation.
func (r *Round) remember(ctx context.Context, text string) error {
	quoted, _ := json.Marshal(text) // Any string can be written.
	patch := fmt.Sprintf(`{"metadata":{"annotations":{%q:%s}}}`, memoryAnnotation, quoted)
	_, err := r.client.CoreV1().PodTemplates(r.Template.Namespace).Patch(ctx, r.Template.Name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	return err
}
