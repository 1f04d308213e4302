package keep

import (
	"cmp"
	"math"
	"math/big"
	"slices"

	"github.com/spreadpack/spreadpack/internal/cluster/price"
)

// Fewest returns a lower bound on the number of machines in any set that meets the needs and has the machines in stays.
// stays may be nil.
func (f *Fleet) Fewest(needs []Need, stays Set) int { return int(f.bound(needs, stays, false)) }

// Cheapest returns a lower bound on the price of any set that meets the needs and has the machines in stays. stays may be
// nil.
func (f *Fleet) Cheapest(needs []Need, stays Set) price.Hourly {
	return price.Hourly(f.bound(needs, stays, true))
}

// A ranking orders machines by what a unit of one resource costs: in money, or else in machines.
type ranking struct {
	// at is the resource's position in an Amount.
	at      int
	byPrice bool
}

// costOf returns what keeping the machine counts for: its price, or 1 if machines are counted.
func (r ranking) costOf(m *Machine) float64 {
	if r.byPrice {
		return float64(m.Price)
	}
	return 1
}

// bound returns a lower bound on the price of the machines that meet the needs, or on their number if byPrice is false. It
// solves an easier problem, whose answer cannot be higher: each need is met by itself, in one resource at a time, and
// fractions of machines may be kept.
func (f *Fleet) bound(needs []Need, stays Set, byPrice bool) float64 {
	var stayingCost float64
	for machine, isStaying := range stays {
		if isStaying {
			stayingCost += ranking{byPrice: byPrice}.costOf(&f.Machines[machine])
		}
	}
	// further has, by group, the least cost that must be added to stayingCost: the highest that any one resource of any of
	// its needs calls for. groups lists its keys in a fixed order.
	further := map[*Group]float64{}
	var groups []*Group
	for _, need := range withoutImplied(needs) {
		if _, isKnown := further[need.Among]; !isKnown {
			groups = append(groups, need.Among)
		}
		for resource, wanted := range need.Wanted {
			further[need.Among] = max(further[need.Among], f.leastFor(need.Among, stays, ranking{resource, byPrice}, wanted))
		}
	}
	return stayingCost + leastForAll(groups, further)
}

// leastForAll returns a lower bound for all the groups together, given in further the bound for each. The bounds of groups
// that share no machine add up, as those of zones do. Say that two zones need 2 machines each, and the group of all
// machines needs 3. The bound is then 4. It sorts groups in place.
func leastForAll(groups []*Group, further map[*Group]float64) float64 {
	// Of groups that overlap, only one can be in the sum. Those that need most for their size are taken first.
	density := func(g *Group) float64 { return further[g] / float64(max(1, len(g.Members))) }
	slices.SortStableFunc(groups, func(a, b *Group) int { return cmp.Compare(density(b), density(a)) })
	var most, sum float64
	taken := new(big.Int)
	for _, g := range groups {
		most = max(most, further[g])
		overlaps := new(big.Int).And(taken, g.bits).BitLen() != 0
		if !overlaps {
			taken.Or(taken, g.bits)
			sum += further[g]
		}
	}
	// A group that the sum has left out may need more by itself.
	return max(most, sum)
}

// leastFor returns the least that must be kept of a group, beside the machines that stay, for it to have the wanted amount
// of the ranking's resource. The result is a price or a number of machines, as the ranking says.
func (f *Fleet) leastFor(g *Group, stays Set, r ranking, wanted int64) (cost float64) {
	if stays != nil && wanted > 0 {
		for _, machine := range g.Members {
			if stays[machine] {
				wanted -= f.Machines[machine].Room[r.at]
			}
		}
	}
	if wanted <= 0 {
		return 0
	}
	// The machines are taken best value first, and the last only in part: 10 CPUs take 2.5 machines of 4 CPUs.
	for _, machine := range f.ranked(g, r) {
		if wanted <= 0 {
			break
		}
		if m := &f.Machines[machine]; stays == nil || !stays[machine] {
			cost += r.costOf(m) * min(1, float64(wanted)/float64(m.Room[r.at]))
			wanted -= m.Room[r.at]
		}
	}
	// A number of machines is whole, so it can be rounded up. A price cannot.
	if r.byPrice {
		return cost
	}
	return math.Ceil(cost)
}

// ranked returns the group's machines that have the ranking's resource, sorted by what a unit of it costs, cheapest first.
// The result is cached in the group.
func (f *Fleet) ranked(g *Group, r ranking) []int {
	if _, isKnown := g.ranked[r]; !isKnown {
		perUnit := func(machine int) float64 {
			return r.costOf(&f.Machines[machine]) / float64(f.Machines[machine].Room[r.at])
		}
		having := slices.DeleteFunc(slices.Clone(g.Members), func(machine int) bool { return f.Machines[machine].Room[r.at] <= 0 })
		slices.SortStableFunc(having, func(a, b int) int { return cmp.Compare(perUnit(a), perUnit(b)) })
		g.ranked[r] = having
	}
	return g.ranked[r]
}
