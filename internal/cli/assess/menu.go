package assess

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/spreadpack/spreadpack/internal/rebalance/candidate"
	"github.com/spreadpack/spreadpack/internal/rebalance/keep"
)

// A menu is the choices that a report compares.
type menu struct {
	// chosen is the choice that the user has asked for, and that the commands lead to. It may also be tight or forZone.
	chosen *choice
	// tight keeps no reserve. forZone keeps room for the loss of a zone, and is nil if there is only one zone.
	tight, forZone *choice
	// consents has the cheaper choices that take more consent than the user has given.
	consents []*choice
	// withMore is the cheapest of chosen and consents, made cheaper still by adding machines. It may be nil.
	withMore *choice
}

// menu finds the choice that the user has asked for, and the alternatives that the report shows beside it.
func (c *chooser) menu(ctx context.Context) (*menu, error) {
	asked := c.askedScenario()
	chosen, err := c.chooseWithLeastConsent(ctx, asked)
	if err != nil {
		return nil, err
	}
	m := &menu{chosen: chosen}
	m.tight, err = c.withReserve(ctx, asked, chosen, keep.ReserveNone)
	if err != nil {
		return nil, err
	}
	if len(c.cluster.machines.Zones()) > 1 {
		m.forZone, err = c.withReserve(ctx, asked, chosen, keep.ReserveZone)
		if err != nil {
			return nil, err
		}
	}
	// The searches are not exact, so a choice with a reserve may be cheaper than m.tight, which has none. It then replaces
	// m.tight, and m.chosen if that is the same. So this comes before the alternatives that are measured against m.chosen.
	m.preferReserve()
	m.consents, err = c.furtherConsents(ctx, m.chosen)
	if err != nil {
		return nil, err
	}
	cheapest := slices.MinFunc(append([]*choice{m.chosen}, m.consents...), byCost)
	m.withMore, err = c.withMoreMachines(ctx, cheapest)
	return m, err
}

// askedScenario returns the scenario that the options ask for. Where no other zone could take
// the pods, a reserve for a zone's loss becomes a reserve for a node's loss.
func (c *chooser) askedScenario() scenario {
	options := c.cluster.options
	asked := scenario{Permissions: options.Permissions, reserve: cmp.Or(options.Reserve, keep.ReserveZone), addsNodes: options.AddsNodes}
	hasOneZone := len(c.cluster.machines.Zones()) <= 1
	// If the other zones have only tainted nodes, a reserve for a zone is kept only on request.
	defaultsToNode := options.Reserve == "" && c.cluster.onlyZone() != ""
	if asked.reserve == keep.ReserveZone && (hasOneZone || defaultsToNode) {
		asked.reserve = keep.ReserveNode
	}
	return asked
}

// withReserve returns the choice for the asked scenario under the given reserve. That is chosen itself if
// the reserve is the same. Otherwise it is proved in a small cluster, and only estimated in a large one.
func (c *chooser) withReserve(ctx context.Context, asked scenario, chosen *choice, reserve keep.Reserve) (*choice, error) {
	if reserve == asked.reserve {
		return chosen, nil
	}
	sc := asked
	sc.reserve = reserve
	maxPods := podsToProveAll
	if reserve == keep.ReserveNone {
		// With no reserve there is no loss to play, so the proof is quick enough for a larger cluster.
		maxPods = podsForSmallSteps
	}
	if len(c.cluster.pods) <= maxPods {
		return c.chooseWithLeastConsent(ctx, sc)
	}
	return c.estimate(ctx, sc, nil), nil
}

// byCost orders choices by their hourly cost, including that of any missing machines.
func byCost(a, b *choice) int { return cmp.Compare(a.complete().set.Cost, b.complete().set.Cost) }

// preferReserve replaces the choice with no reserve (m.tight, and m.chosen if that is the same) if a proved choice with
// a reserve is cheaper. The searches are not exact, so that can happen, and machines that are enough with a reserve are
// also enough without one.
func (m *menu) preferReserve() {
	for _, safe := range []*choice{m.chosen, m.forZone} {
		isProvedEnough := safe != nil && safe.trial != nil && !safe.trial.isShort()
		if !isProvedEnough || byCost(safe, m.tight) >= 0 {
			continue
		}
		sameMachines := *safe
		sameMachines.reserve = keep.ReserveNone
		if m.chosen == m.tight {
			m.chosen = &sameMachines
		}
		m.tight = &sameMachines
	}
}

// chooseWithLeastConsent returns the choice for a scenario, or the choice that uses none of the scenario's consent if
// that is better. More moves can end in a worse packing, and giving consent must never make the answer cost more.
func (c *chooser) chooseWithLeastConsent(ctx context.Context, sc scenario) (*choice, error) {
	withConsent, err := c.choose(ctx, sc)
	if err != nil || len(sc.Flags()) == 0 {
		return withConsent, err
	}
	sc.Permissions = candidate.Permissions{}
	// A proof only adds machines to an estimate. So if even the estimate is no cheaper, a second proof can win only
	// where the first lacks room.
	if byCost(c.estimate(ctx, sc, nil), withConsent) >= 0 && !withConsent.trial.isShort() {
		return withConsent, nil
	}
	withoutConsent, err := c.choose(ctx, sc)
	if err != nil {
		return nil, err
	}
	// Room for every pod comes first, and the cost decides only between choices that are alike in that.
	isBetter := byCost(withoutConsent, withConsent) < 0
	if withConsent.trial.isShort() != withoutConsent.trial.isShort() {
		isBetter = withConsent.trial.isShort()
	}
	if isBetter {
		return withoutConsent, nil
	}
	return withConsent, nil
}

// ifCheaper returns the choice for a scenario if it costs less than other, and nil otherwise. In a small cluster the
// choice is proved. In a large one it is only estimated by sums, and must save more than 1%.
func (c *chooser) ifCheaper(ctx context.Context, sc scenario, other *choice) (*choice, error) {
	if len(c.cluster.pods) > podsToProveAll {
		// Passing other lets the search start from the lessons of its failed proofs.
		estimate := c.estimate(ctx, sc, other)
		// A saving of 1% or less might not survive a proof. complete counts in any machines that other is short of.
		if 100*estimate.set.Cost >= 99*other.complete().set.Cost {
			return nil, nil
		}
		return estimate, nil
	}
	// A proof only adds to an estimate, so an estimate that is no cheaper is not worth proving.
	if byCost(c.estimate(ctx, sc, nil), other) >= 0 {
		return nil, nil
	}
	proved, err := c.choose(ctx, sc)
	if err != nil || byCost(proved, other) >= 0 {
		return nil, err
	}
	// A saving does not count if it leaves pods without room that other has room for.
	if proved.trial.isShort() && !other.trial.isShort() {
		return nil, nil
	}
	return proved, nil
}

// furtherConsents returns the choices that more consent would make cheaper. It tries each combination of
// --allow and --delete-emptydir-data that goes beyond the user's, from the weakest to the strongest.
func (c *chooser) furtherConsents(ctx context.Context, chosen *choice) (consents []*choice, _ error) {
	given := c.cluster.options.Permissions
	for _, allow := range candidate.ConsentsUpTo(candidate.AllowDowntime) {
		for _, deletesEmptyDirs := range []bool{false, true} {
			permissions := candidate.Permissions{Allow: candidate.Consent(allow), DeletesEmptyDirs: deletesEmptyDirs}
			goesBeyond := permissions.Includes(given) && !given.Includes(permissions)
			if !goesBeyond || !chosen.outlook.needsEachNewFlag(permissions, given) {
				continue
			}
			// A combination is worth showing only if it beats every choice that takes just a part of it.
			weaker := slices.DeleteFunc(slices.Clone(consents), func(ch *choice) bool { return !permissions.Includes(ch.Permissions) })
			toBeat := slices.MinFunc(append(weaker, chosen), byCost)
			cheaper, err := c.ifCheaper(ctx, scenario{Permissions: permissions, reserve: chosen.reserve, addsNodes: chosen.addsNodes}, toBeat)
			if err != nil {
				return nil, err
			}
			if cheaper != nil {
				consents = append(consents, cheaper)
			}
		}
	}
	return consents, nil
}

// needsEachNewFlag reports whether every flag that wider adds to the given permissions is one that some pod
// needs in order to leave its node. A flag that no pod needs cannot save anything.
func (o *outlook) needsEachNewFlag(wider, given candidate.Permissions) bool {
	givenOrNeeded := sets.New(given.Flags()...)
	for _, decision := range o.decisions {
		givenOrNeeded.Insert(decision.Flags...)
	}
	return givenOrNeeded.HasAll(wider.Flags()...)
}

// withMoreMachines returns a choice that adds machines and still costs less than best, because dearer
// machines can then go. It returns nil if there is none, or if best could add machines already.
func (c *chooser) withMoreMachines(ctx context.Context, best *choice) (*choice, error) {
	if best.addsNodes {
		return nil, nil
	}
	ch, err := c.ifCheaper(ctx, scenario{Permissions: best.Permissions, reserve: best.reserve, addsNodes: true}, best.complete())
	if ch == nil || len(ch.set.New) == 0 {
		return nil, err
	}
	return ch, nil
}
