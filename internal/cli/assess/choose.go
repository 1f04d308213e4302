package assess

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/spreadpack/spreadpack/internal/rebalance/candidate"
	"github.com/spreadpack/spreadpack/internal/rebalance/capacity"
	"github.com/spreadpack/spreadpack/internal/rebalance/keep"
	"github.com/spreadpack/spreadpack/internal/rebalance/plan"
)

// A scenario is the conditions under which machines are chosen: the user's consent, the reserve, and whether nodes may be added.
type scenario struct {
	candidate.Permissions
	reserve   keep.Reserve
	addsNodes bool
	// optsInFirst is whether the workloads opt in before the drain.
	optsInFirst bool
}

// A choice is the machines to keep in one scenario. It is an estimate while it rests on sums of requests
// alone, and is proved once a trial has played it with the real scheduler.
type choice struct {
	scenario
	// set is the search's latest proposal.
	set     *capacity.Proposal
	outlook *outlook
	// trial is the trial that has proved the set. It is nil for an estimate.
	trial *trial
	// missing is the same choice with further machines, if today's machines are too few. It may be nil.
	missing *choice
	// drainOnly is the best choice that a drain alone can reach. It is set only if this choice opts in first.
	drainOnly *choice
	search    *capacity.Search
	// stays has the pods that a trial could not move, although the outlook said that they could leave.
	stays []plan.Decision
}

// complete returns the choice that also has the missing machines, or ch itself if it has no such choice.
func (ch *choice) complete() *choice { return cmp.Or(ch.missing, ch) }

// An outlook forecasts what a drain would do with each pod under some permissions, if there were room for all.
type outlook struct {
	permissions candidate.Permissions
	// decisions has one entry for each pod, and removalCosts one for each machine.
	decisions    []plan.Decision
	removalCosts []keep.RemovalCost
}

// A chooser finds the machines to keep.
type chooser struct {
	cluster *cluster
	// outlooks caches one outlook for each set of permissions.
	outlooks []*outlook
	// searches counts the calls of prove, to number them in progress messages.
	searches int
}

// The work is bounded by the number of pods and not by time, so that one snapshot has one answer.
const (
	// podsToProveAll is the most for which every choice is proved. Beyond it, those that the user has not asked for are estimated.
	podsToProveAll = 400
	// podsForSmallSteps is the most for which a search may fail many times, and so come nearer to the cheapest set.
	podsForSmallSteps = 1500
	// These are how many proposals may fail, in a small and in a large cluster, before a search only adds machines to its last proposal.
	patienceIfSmall, patienceIfLarge = 6, 2
)

// outlookFor returns the outlook under the given permissions, and works it out only once.
func (c *chooser) outlookFor(ctx context.Context, permissions candidate.Permissions) *outlook {
	for _, cached := range c.outlooks {
		if slices.Equal(cached.permissions.Flags(), permissions.Flags()) {
			return cached
		}
	}
	decisions := plan.Outlook(ctx, c.cluster.world, c.cluster.pods, c.cluster.options.limits(permissions))
	o := &outlook{permissions: permissions, decisions: decisions, removalCosts: c.cluster.removalCostsOf(decisions)}
	c.outlooks = append(c.outlooks, o)
	return o
}

// removalCostsOf sums up, for each machine, what it would take to drain it. A machine must stay if one of its pods
// cannot leave or is outside the namespace being assessed, or if no other machine could stand in for it.
func (c *cluster) removalCostsOf(decisions []plan.Decision) []keep.RemovalCost {
	costs := make([]keep.RemovalCost, len(c.machines.Nodes))
	for _, decision := range decisions {
		cost := &costs[c.machines.Position(decision.From)]
		if decision.Way == plan.Stays || !c.options.covers(decision.Owner.Namespace) {
			cost.Stays = true
		}
		cost.Moves++
		switch decision.Interrupts {
		case candidate.AllowRestart:
			cost.Interruptions++
		case candidate.AllowDowntime:
			// A workload that is down altogether counts twice.
			cost.Interruptions += 2
		}
	}
	for name := range c.needs.Aside {
		costs[c.machines.Position(name)].Stays = true
	}
	return costs
}

// estimate returns the cheapest set of machines by sums of requests, without a trial. If other is a choice
// with the same reserve, the search starts from what other's failed trials have taught. other may be nil.
func (c *chooser) estimate(ctx context.Context, sc scenario, other *choice) *choice {
	ch := &choice{scenario: sc, outlook: c.outlookFor(ctx, sc.Permissions)}
	if other != nil && other.reserve == sc.reserve {
		ch.search = other.search.Under(ch.outlook.removalCosts, sc.addsNodes)
	} else {
		patience := patienceIfLarge
		if len(c.cluster.pods) <= podsForSmallSteps {
			patience = patienceIfSmall
		}
		ch.search = c.cluster.needs.Search(sc.reserve, ch.outlook.removalCosts, sc.addsNodes, patience)
	}
	ch.set = ch.search.Propose()
	return ch
}

// prove plays an estimate's drain and opt-in with the real scheduler, and rolls them back. If such a trial fails, it
// tells the search what was lacking, and the search's next proposal is played, until one holds. prove returns a copy of
// the estimate with that proposal and its trial. The copy shares the estimate's search.
func (c *chooser) prove(ctx context.Context, estimate *choice) (*choice, error) {
	c.searches++
	ch := *estimate
	// The loop ends, because a trial fails only if it has made the search ask for more, and there is only so much to have.
	for try := 1; ; try++ {
		t := newTrial(c.cluster, &ch, fmt.Sprintf("Choice %d, try %d", c.searches, try))
		var holds bool
		err := c.cluster.world.Try(ctx, func() (err error) {
			holds, err = t.play(ctx)
			return err
		})
		if holds || err != nil {
			ch.trial = t
			return &ch, err
		}
		ch.search.Fail()
		ch.set = ch.search.Propose()
		ch.stays = append(ch.stays, t.stays...)
	}
}

// choose returns the cheapest proved choice for a scenario. It may search a second time, for one of two reasons. If
// pods lack room and the scenario adds no nodes, it finds the machines that are missing. Otherwise, if opting in before
// the drain might save more, it tries that, and returns the cheaper of the two.
func (c *chooser) choose(ctx context.Context, sc scenario) (*choice, error) {
	bySums := c.estimate(ctx, sc, nil)
	proved, err := c.prove(ctx, bySums)
	if err != nil {
		return nil, err
	}
	if proved.trial.isShort() && !sc.addsNodes {
		proved.missing, err = c.findMissing(ctx, proved)
		return proved, err
	}
	// If the drain needed more machines than the sums did, SpreadPack may pack tighter than the pods' own
	// scheduler. That is tried only without a reserve, since a reserve leaves enough slack for a drain alone.
	mayPackTighter := !sc.reserve.IsKept() && proved.set.Cost > bySums.set.Cost && proved.trial.hadOptIns
	if !mayPackTighter {
		return proved, nil
	}
	sc.optsInFirst = true
	optedIn, err := c.prove(ctx, c.estimate(ctx, sc, nil))
	if err != nil {
		return nil, err
	}
	if optedIn.set.Cost >= proved.set.Cost {
		return proved, nil
	}
	optedIn.drainOnly = proved
	return optedIn, nil
}

// findMissing takes a choice that lacks room, and returns the same choice with the new machines that
// make up for it. It returns nil if no number of new machines would do.
func (c *chooser) findMissing(ctx context.Context, short *choice) (*choice, error) {
	// Each of today's machines is fixed as kept or as gone, so that the search chooses only among new machines.
	removalCosts := make([]keep.RemovalCost, len(short.set.Kept))
	for i, isKept := range short.set.Kept {
		removalCosts[i] = keep.RemovalCost{Stays: isKept, IsGone: !isKept}
	}
	// Under copies the search with those costs, and Learn makes the copy ask for room for the pods that lacked it.
	const mayBuy = true
	ch := &choice{scenario: short.scenario, outlook: short.outlook, search: short.search.Under(removalCosts, mayBuy)}
	ch.search.Learn(short.trial.unmet)
	ch.set = ch.search.Propose()
	ch, err := c.prove(ctx, ch)
	if err != nil || ch.trial.isShort() {
		return nil, err
	}
	return ch, nil
}
