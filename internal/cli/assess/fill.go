package assess

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/rebalance/capacity"
)

// report turns a menu of choices into the Report. The world must be as it was read, with no trial under way.
func (c *cluster) report(m *menu) *Report {
	ch := m.chosen
	o := c.options
	r := &Report{
		SchedulerName: c.profile.Name, Namespace: o.Namespace, IsInstalled: isInstalled(c.world, c.profile), IsTrial: o.IsTrial,
		KeptFor: ch.reserve, PeakShare: o.Peak, Permissions: ch.Permissions, OnlyZone: c.onlyZone(), Architectures: architectures(c.world),
	}
	c.fillInFigures(r, m.tight, m.forZone)
	r.Choices, r.Consents = c.choicesOf(m)
	// The order matters, since each of these reads fields that an earlier one has written.
	c.fillInMachines(r, ch)
	c.fillInReserve(r, m)
	c.fillInSteps(r, ch)
	c.fillInRisks(r, ch.trial.after)
	return r
}

// fillInMachines writes which machines the chosen choice gives back and adds, what that saves, and why
// others must stay. It also adds the notes about those machines to the world.
func (c *cluster) fillInMachines(r *Report, ch *choice) {
	r.Removable = namesOf(ch.set.Removable)
	r.Saving = c.worthOf(c.prices.Sum(c.machines.Nodes) - ch.set.Cost)
	// The first row of Choices is that of ch.
	r.Add = r.Choices[0].Add
	r.Machines = []Machine{}
	for _, node := range c.machines.Nodes {
		r.Machines = append(r.Machines, c.machineOf(node, node))
	}
	for i, node := range ch.set.New {
		r.New = append(r.New, c.machineOf(node, ch.set.Bought[i].Like))
	}
	// If the choice opts in before its drain, a part of its saving depends on the scheduler.
	if ch.drainOnly != nil {
		r.NeedsScheduler = &Part{
			Nodes: len(ch.set.Removable) - len(ch.drainOnly.set.Removable),
			Worth: c.worthOf(ch.drainOnly.set.Cost - ch.set.Cost),
		}
	}
	r.Bounds = c.boundsOf(ch)
	r.Pinned = c.pinned(ch)
	c.notePurposes(ch)
	c.noteLostAgents(r.Removable)
	if len(r.Removable) > 0 {
		r.Unchecked = c.unchecked()
		r.MayLackPods = c.world.MayLackPods()
	}
}

// fillInReserve writes whether m.chosen lacks room (IsShort), and which of its nodes stay empty as a reserve (Reserve).
// It also writes how many nodes the reserve lacks (NodesToAdd), and which workloads no node could take after a loss
// (Tied). If m.chosen keeps no reserve, those last two come from m.forZone, the choice with room for a zone's loss.
func (c *cluster) fillInReserve(r *Report, m *menu) {
	r.IsShort = m.chosen.trial.isShort()
	r.Tied = []workload.ID{}
	r.Reserve = []string{}
	withReserve := m.forZone
	if m.chosen.reserve.IsKept() {
		withReserve = m.chosen
		empty := slices.DeleteFunc(namesOf(c.reportedNodes(withReserve)), withReserve.trial.after.inUse.Has)
		// reportedNodes lists each node to add as an existing node of the same kind. So empty may name a node that
		// is given back, which is no reserve.
		r.Reserve = sets.List(sets.New(empty...).Delete(r.Removable...))
	}
	// Only a trial shows what is lacking, and a choice that is just an estimate has had none.
	if withReserve == nil || withReserve.trial == nil {
		return
	}
	// If today's machines are too few, missing is the same choice with further machines, and complete returns that one.
	r.Tied = withReserve.complete().trial.tied()
	if withReserve.missing != nil {
		r.NodesToAdd = len(withReserve.missing.set.New)
	}
}

// fillInSteps writes what it takes to reach ch, the choice that the report describes: the drain, the opt-in and the
// rebalance afterwards.
func (c *cluster) fillInSteps(r *Report, ch *choice) {
	t := ch.trial
	r.LacksController = lacksController(c.world)
	r.noteOptIns(c.world, t.optIns)
	// Labelled has the namespaces that opt in by a label, with no edit of their workloads. Such a label takes effect only
	// with the next deploy, which is too late if the opt-in must come before the drain.
	if !ch.optsInFirst {
		r.Labelled = c.namespacesToLabel(r)
	}
	r.noteDrain(t.drainage.Pods)
	needsFreeRoom := func(id workload.ID) bool { return capacity.NeedsFreeRoom(c.world, id) }
	// Editing a workload to opt it in starts a rollout. In a tight cluster, which has no full reserve for a zone's loss,
	// whether that finds room depends on where the real drain has put the pods. The opt-in must then wait for that drain.
	drainsFirst := !ch.optsInFirst && r.Drain.Moves+r.Drain.Restarts > 0
	r.OptInMustWait = drainsFirst && r.IsTight() && slices.ContainsFunc(r.Edited(), needsFreeRoom)
	// The first row of Choices is that of ch.
	r.Interrupts = r.Choices[0].Interrupts
	r.MayDropRequests = r.Choices[0].MayDropRequests
	r.Moves = len(t.spread.Moves)
	r.noteLeft(t.spread.Left, t.optIns.passedOver)
}

// fillInRisks writes the maps and the risks, for today and for after the commands.
func (c *cluster) fillInRisks(r *Report, after *aftermath) {
	now := c.stateOf(c.measured, c.machines.Nodes)
	r.Maps = Maps{now.zoneMap, after.zoneMap}
	r.NodeLoss = riskOf(now.byNode, after.byNode)
	r.ZoneLoss = riskOf(now.byZone, after.byZone)
	if slices.ContainsFunc(c.machines.Nodes, placement.IsSpot) {
		r.Spot = &Spot{now.spot, after.spot}
	}
	r.Overcommitted = after.overcommitted
	// Missing requests are a new risk only if pods are packed closer.
	if r.Drain.Moves+r.Drain.Restarts > 0 || r.NeedsScheduler != nil {
		r.WithoutRequests = after.withoutRequests
	}
	r.Peak = after.peak
}
