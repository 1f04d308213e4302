package assess

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/spreadpack/spreadpack/internal/cluster/measure"
	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/rebalance/candidate"
	"github.com/spreadpack/spreadpack/internal/rebalance/capacity"
	"github.com/spreadpack/spreadpack/internal/rebalance/keep"
	"github.com/spreadpack/spreadpack/internal/rebalance/plan"
)

// A trial plays the commands of one choice in the world, and tells the choice's search whatever goes wrong.
type trial struct {
	cluster *cluster
	choice  *choice
	// name and step are for progress messages.
	name string
	step int

	optIns *optIns
	// hadOptIns is whether any workload was eligible at the start, even if its rollout then turned out to be stuck.
	hadOptIns bool
	drainage  *plan.Drainage
	// stays has the pods that the drain could not move, although the outlook said that they could leave.
	stays []plan.Decision
	// unmet has the pods that found no node in the proofs. If the trial holds, no available machine would help them.
	unmet []capacity.Unmet
	// inUse names the nodes that have more than their DaemonSet pods after the drain.
	inUse sets.Set[string]
	// spread is the rebalance that follows the opt-in, and is nil if optInAndSpread has skipped that.
	// after is set once the trial has held.
	spread *plan.Report
	after  *aftermath
}

func newTrial(c *cluster, ch *choice, name string) *trial {
	return &trial{cluster: c, choice: ch, name: name}
}

// play runs the trial's steps in the world, and reports whether the choice holds. A step that returns false
// has told the search what to keep next time. play does not undo its changes, so the caller must roll them back.
func (t *trial) play(ctx context.Context) (holds bool, err error) {
	t.optIns = t.cluster.findOptIns(t.choice.scenario)
	t.hadOptIns = len(t.optIns.eligible) > 0
	steps := []func(context.Context) (bool, error){t.prepareNodes, t.drain, t.proveDrained, t.optInAndSpread, t.proveOptedIn}
	for _, step := range steps {
		holds, err = step(ctx)
		if !holds || err != nil {
			return false, err
		}
		t.step++
	}
	t.after, err = t.cluster.observe(ctx, t.choice.set.New)
	return true, err
}

// progress passes a message on with the trial's name and step. To the user, prepareNodes and drain are both step 1.
func (t *trial) progress(text string) {
	t.cluster.options.Progress(fmt.Sprintf("%s, step %d of 4: %s", t.name, max(1, t.step), text))
}

// prepareNodes adds the choice's new nodes, and cordons those that are to go. If the choice opts in
// before the drain, it then plays those rollouts. As a step, it fails only with an error.
func (t *trial) prepareNodes(ctx context.Context) (bool, error) {
	w := t.cluster.world
	for _, node := range t.choice.set.New {
		if err := w.Restore(ctx, node); err != nil {
			return false, err
		}
	}
	// Virtual nodes are cordoned too, since they would seem to have room for anything.
	virtual := slices.DeleteFunc(world.All[*v1.Node](w), func(node *v1.Node) bool { return !measure.IsVirtual(node) })
	if err := w.Cordon(ctx, namesOf(slices.Concat(t.choice.set.Removable, virtual))...); err != nil {
		return false, err
	}
	if t.choice.optsInFirst {
		return true, t.optIns.play(ctx, t.progress)
	}
	return true, nil
}

// drain plays the drain of the removable nodes, and deletes them from the world. It reports whether all of them could
// go. If not, it has told the search how much room is lacking, or has pinned nodes, which every later proposal must
// then keep.
func (t *trial) drain(ctx context.Context) (_ bool, err error) {
	w := t.cluster.world
	removable := t.choice.set.Removable
	t.drainage, err = plan.PlayDrain(ctx, w, namesOf(removable), plan.Options{Limits: t.cluster.options.limits(t.choice.Permissions), Progress: t.progress})
	if err != nil {
		return false, err
	}
	var leftovers []*v1.Pod
	var leftoverDecisions []plan.Decision
	var hasPinned bool
	for _, decision := range t.drainage.Pods {
		pod := world.Get[*v1.Pod](w, decision.Owner.Namespace, decision.Pod)
		hasLeft := pod == nil || pod.Spec.NodeName != decision.From
		switch {
		case hasLeft:
			// No saving is worth leaving a workload in a single zone for good.
			if decision.CostsZone && t.isLeftInOneZone(decision.Owner) {
				t.choice.search.Pin(decision.From, "a second zone for the "+decision.Owner.String())
				hasPinned = true
			}
		case decision.Way == plan.ByWaiting || decision.Hold.Reason == candidate.NoRoom:
			// Both kinds of pod are placed anew below. A Job's pod ends by itself, but the next Job will
			// want its room. A pod that has found no room shows the search what is lacking.
			leftovers = append(leftovers, world.Unbound(pod))
			leftoverDecisions = append(leftoverDecisions, decision)
			err = errors.Join(err, w.Evict(ctx, pod))
		default:
			// More room would not help this pod, so its node must stay.
			t.choice.search.Pin(decision.From, "")
			t.stays = append(t.stays, decision)
			hasPinned = true
		}
	}
	for _, node := range removable {
		err = errors.Join(err, w.Remove(ctx, w.Stored(node)))
	}
	if err != nil {
		return false, err
	}
	hasRoom, err := t.placeLeftovers(ctx, leftovers, leftoverDecisions)
	return hasRoom && !hasPinned, err
}

// placeLeftovers schedules copies of the pods that the drain has not moved, because they end by themselves or have found
// no room. It reports whether their nodes can go all the same. If not, it has told the search to keep more machines, or
// has pinned those very nodes, so that every later proposal keeps them. decisions[i] is the drain's decision about pods[i].
func (t *trial) placeLeftovers(ctx context.Context, pods []*v1.Pod, decisions []plan.Decision) (bool, error) {
	unmet, err := t.cluster.needs.Place(ctx, t.capacityTrial(), pods)
	if err != nil {
		return false, err
	}
	// unmet is the pods that fit nowhere. If more machines would help them, Learn has the next proposal keep more.
	moreWouldHelp := t.choice.search.Learn(unmet)
	if moreWouldHelp {
		return false, nil
	}
	// Otherwise a node can go only if its pod ends by itself, and a pod like it fits elsewhere.
	allCanGo := true
	for i, decision := range decisions {
		endsByItself := decision.Way == plan.ByWaiting
		fitsNowhere := slices.ContainsFunc(unmet, func(u capacity.Unmet) bool { return slices.Contains(u.Pods, pods[i]) })
		if !endsByItself || fitsNowhere {
			t.choice.search.Pin(decision.From, "")
			allCanGo = false
		}
	}
	return allCanGo, nil
}

// isLeftInOneZone reports whether all of a workload's pods are in one zone, and no opt-in would change that.
func (t *trial) isLeftInOneZone(id workload.ID) bool {
	w := t.cluster.world
	nodes := measure.NodesOf(w, slices.DeleteFunc(w.PodsOf(id), placement.IsReplaced))
	return measure.Among(nodes).Domains(measure.ZonesOf(t.cluster.profile)).Len() < 2 && !slices.Contains(t.optIns.eligible, id)
}

// capacityTrial returns the settings for a proof of this choice, in which displaced pods come in the given orders.
func (t *trial) capacityTrial(orders ...capacity.Order) capacity.Trial {
	return capacity.Trial{Reserve: t.choice.reserve, Spares: t.choice.set.Spares, Orders: orders, Progress: t.progress}
}

// prove has the real scheduler place the pods that do not run yet, and the pods that each loss would displace.
// It returns false if the search can do better, with more machines or by keeping a cordoned node. So
// a proof also holds if pods lack room, but nothing would help them; isShort and tied then say so.
func (t *trial) prove(ctx context.Context, orders ...capacity.Order) (bool, error) {
	unmet, err := t.cluster.needs.Prove(ctx, t.capacityTrial(orders...))
	if err != nil {
		return false, err
	}
	t.unmet = append(t.unmet, unmet...)
	moreWouldHelp := t.choice.search.Learn(unmet)
	if moreWouldHelp {
		return false, nil
	}
	hasPinned := t.pinClosedNodes()
	return !hasPinned, nil
}

// pinClosedNodes tells the search to keep the removable nodes that are out of service but still run pods, if the trial
// is short of room. Such a node takes no new pods, but keeping it spares the room that its own pods would take
// elsewhere. It reports whether there was such a node.
func (t *trial) pinClosedNodes() (hasPinned bool) {
	if !t.isShort() {
		return false
	}
	measured := t.cluster.measured
	for _, node := range t.choice.set.Removable {
		hasPods := measured.Free(node.Name) != measured.Room(node)
		if hasPods && !candidate.IsInService(node) {
			t.choice.search.Pin(node.Name, "its pods, for which the other nodes have no room to spare")
			hasPinned = true
		}
	}
	return hasPinned
}

// proveDrained records which nodes are in use after the drain, and proves that the remaining nodes meet the cluster's needs.
func (t *trial) proveDrained(ctx context.Context) (bool, error) {
	t.inUse = sets.New[string]()
	for _, pod := range world.All[*v1.Pod](t.cluster.world) {
		if workload.IsAtWork(pod) && !placement.IsNodeAgent(pod) && !placement.IsReplaced(pod) {
			t.inUse.Insert(pod.Spec.NodeName)
		}
	}
	// The proof places the pods that an outage displaces, the largest last. A user may check the report by running
	// simulate before the first command or after the last, so in those two states they must fit in simulate's order too.
	isAsToday := len(t.drainage.Pods) == 0
	mayBeFinal := !t.hadOptIns
	if isAsToday || mayBeFinal {
		return t.prove(ctx, capacity.LargestLast, capacity.AsSimulated)
	}
	return t.prove(ctx, capacity.LargestLast)
}

// optInAndSpread plays the opt-in, unless that came before the drain, and then a rebalance that wins
// back the zones which workloads lack. As a step, it fails only with an error.
func (t *trial) optInAndSpread(ctx context.Context) (_ bool, err error) {
	options := t.cluster.options
	// A choice with no reserve is only there for comparison, unless the user has asked for none. It can skip this step,
	// since it has no reserve to prove again, and the report does not describe its commands.
	isForComparison := !t.choice.reserve.IsKept() && options.Reserve != keep.ReserveNone
	if isForComparison {
		return true, nil
	}
	if !t.choice.optsInFirst {
		if err := t.optIns.play(ctx, t.progress); err != nil {
			return false, err
		}
	}
	t.spread, err = plan.Play(ctx, t.cluster.world, plan.Options{
		Goals: []plan.Goal{plan.Spread}, MaxMoves: plan.Unlimited, Limits: candidate.Limits{Now: options.Now}, Progress: t.progress,
		Covers: func(pod *v1.Pod) bool { return options.covers(pod.Namespace) },
	})
	return true, err
}

// proveOptedIn proves that the reserve still holds once SpreadPack has packed the pods.
func (t *trial) proveOptedIn(ctx context.Context) (bool, error) {
	if !t.choice.reserve.IsKept() {
		return true, nil
	}
	// If no pod has changed its place, proveDrained has proved this very state.
	if !t.hadOptIns && len(t.spread.Moves) == 0 {
		return true, nil
	}
	return t.prove(ctx, capacity.AsSimulated)
}

// isShort reports whether pods that must run lack room, now or after a loss. Pods that no
// further machine would help do not count, since it is not room that they lack.
func (t *trial) isShort() bool {
	return slices.ContainsFunc(t.unmet, func(u capacity.Unmet) bool {
		mustRun := u.Loss != "" || u.IsDue
		return mustRun && !u.IsHopeless()
	})
}

// tied returns the workloads with a pod that no machine could take after a loss.
func (t *trial) tied() []workload.ID {
	ids := sets.New[workload.ID]()
	for _, u := range t.unmet {
		if u.Loss != "" && u.IsHopeless() {
			ids.Insert(workload.Of(u.Pods[0]))
		}
	}
	return sortedIDs(ids)
}

// sortedIDs returns the IDs in order. The result is never nil, so that JSON shows an empty list.
func sortedIDs(ids sets.Set[workload.ID]) []workload.ID {
	return append([]workload.ID{}, slices.SortedFunc(maps.Keys(ids), workload.ID.Compare)...)
}
