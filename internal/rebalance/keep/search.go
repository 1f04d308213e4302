package keep

import (
	"cmp"
	"math/rand/v2"
	"slices"

	"github.com/spreadpack/spreadpack/internal/cluster/price"
)

const (
	// tolerance is how much dearer than the cheapest a set may be, in percent, if it interrupts less.
	tolerance = 2
	// The search is bounded by steps and not by time, so that one problem has one answer. A step looks
	// at one class. A round takes up to maxTakenBack machines back, and then gives up others.
	roundsAtLeast = 1000
	stepsAtMost   = 1 << 20
	maxTakenBack  = 4
)

// A search changes how many machines of each class are kept. A class is machines that can stand in for one another. Those
// of one class are given up in a fixed order, the least disruptive first, so there are few sets to consider.
type search struct {
	ledger       *Ledger
	removalCosts []RemovalCost
	// queues has, by class, the machines that the search may keep or give up. They are given up from the back.
	queues [][]int
	// kept says, by class, how many machines at the front of the queue are kept.
	kept  []int
	score score
	// steps counts the work done so far, up to about stepsAtMost. rounds is how many rounds the problem's size allows.
	steps  int
	rounds int
	random *rand.Rand
}

// A score is the price of the kept machines, and what it takes to give the others back. Lower is better.
type score struct {
	cost                 price.Hourly
	interruptions, moves int
}

// byCost orders scores by cost, then by interruptions, and then by moves.
func byCost(a, b score) int {
	return cmp.Or(cmp.Compare(a.cost, b.cost), a.interruptions-b.interruptions, a.moves-b.moves)
}

// byInterruptions orders scores by interruptions, then by cost, and then by moves.
func byInterruptions(a, b score) int { return cmp.Or(a.interruptions-b.interruptions, byCost(a, b)) }

// Choose returns the machines to keep. It searches for the cheapest set that meets the needs, and then for the set that
// interrupts least among those that cost at most tolerance percent more. removalCosts has an entry for each machine.
func (p *Problem) Choose(removalCosts []RemovalCost) Set {
	s := p.newSearch(removalCosts)
	s.cheapen(s.rounds)
	if s.score.interruptions > 0 {
		s.lessenInterruptions(s.score.cost + s.score.cost*tolerance/100)
	}
	return s.ledger.Kept
}

// lessenInterruptions searches on for a set that interrupts fewer pods, and costs no more than limit.
func (s *search) lessenInterruptions(limit price.Hourly) {
	// A machine whose removal interrupts pods is given up only to get back within the limit.
	mayGo := func(machine int) bool { return s.score.cost > limit || s.removalCosts[machine].Interruptions == 0 }
	// All prices within the limit count as equal, so that the interruptions decide.
	compare := func(a, b score) int {
		return cmp.Or(cmp.Compare(max(a.cost, limit), max(b.cost, limit)), byInterruptions(a, b))
	}
	s.improve(s.rounds, func(taken []int) { s.shed(taken, mayGo, true) }, compare)
}

// Worth returns, for each machine that must stay, how much cheaper the cheapest set would be if that machine could go. The
// entries of all other machines are 0.
func (p *Problem) Worth(removalCosts []RemovalCost) []price.Hourly {
	s := p.newSearch(removalCosts)
	s.cheapen(s.rounds)
	worth := make([]price.Hourly, len(removalCosts))
	// The machines of a class are alike, so one search answers for all that stay.
	for class, members := range s.ledger.classes {
		staying := slices.DeleteFunc(slices.Clone(members), func(i int) bool { return !removalCosts[i].Stays })
		if len(staying) == 0 {
			continue
		}
		// The search goes on from where it has ended, with one machine of the class free to go.
		freed := s.withFreed(class, staying[0])
		// All classes together get the steps of one search, so each starts with all but its share used up.
		freed.steps = stepsAtMost - stepsAtMost/len(s.ledger.classes)
		freed.cheapen(roundsAtLeast)
		for _, i := range staying {
			// The worth is capped at the machine's price. Any more is a saving that the first search has missed.
			worth[i] = min(p.Machines[i].Price, s.score.cost-freed.score.cost)
		}
	}
	return worth
}

// withFreed returns a copy of the search in which a machine that had to stay is the next of its class to go.
func (s *search) withFreed(class, machine int) search {
	freed := *s
	freed.ledger = s.ledger.clone()
	freed.queues = slices.Clone(s.queues)
	freed.queues[class] = slices.Insert(slices.Clone(s.queues[class]), s.kept[class], machine)
	freed.kept = slices.Clone(s.kept)
	freed.kept[class]++
	return freed
}

// newSearch returns a search that starts with every machine kept, except those that count as gone. It queues the machines
// of each class that may be given up.
func (p *Problem) newSearch(removalCosts []RemovalCost) *search {
	present := make(Set, len(removalCosts))
	for i, removalCost := range removalCosts {
		present[i] = !removalCost.IsGone
	}
	s := &search{ledger: p.Ledger(present), removalCosts: removalCosts, random: rand.New(rand.NewPCG(0, 0))} //nolint:gosec // It must repeat itself.
	s.score.cost = p.Cost(present)
	s.rounds = roundsAtLeast
	for _, class := range s.ledger.classes {
		queue := slices.DeleteFunc(slices.Clone(class), func(i int) bool { return removalCosts[i].Stays || removalCosts[i].IsGone })
		// The order is reversed, since machines are given up from the back of the queue.
		slices.SortStableFunc(queue, func(a, b int) int { return s.compareRemovalCosts(b, a) })
		s.queues = append(s.queues, queue)
		s.kept = append(s.kept, len(queue))
		// A larger problem gets more rounds.
		s.rounds += 2 * len(queue)
	}
	return s
}

// compareRemovalCosts is negative if machine a should be given up before machine b: it has fewer interruptions, or else
// fewer moves. Of equal machines, the one that the scheduler fills last goes first, since rollouts would empty that one
// too.
func (s *search) compareRemovalCosts(a, b int) int {
	ofA, ofB := &s.removalCosts[a], &s.removalCosts[b]
	return cmp.Or(ofA.Interruptions-ofB.Interruptions, ofA.Moves-ofB.Moves, ofB.Order.Compare(ofA.Order), a-b)
}

// resize gives up or takes back machines of a class until as many are kept as newKept says, and updates the ledger and the
// score.
func (s *search) resize(class, newKept int) {
	queue := s.queues[class]
	// sign is +1 if machines are taken back, which adds their price and saves their moves, and -1 if they are given up.
	sign := 1
	if newKept < s.kept[class] {
		sign = -1
	}
	// The machines that change are those between the old and the new end of the kept part of the queue.
	for _, i := range queue[min(newKept, s.kept[class]):max(newKept, s.kept[class])] {
		s.ledger.Keep(i, sign > 0)
		s.score.cost += price.Hourly(sign) * s.ledger.machines[i].Price
		s.score.interruptions -= sign * s.removalCosts[i].Interruptions
		s.score.moves -= sign * s.removalCosts[i].Moves
	}
	s.kept[class] = newKept
}

// cheapen searches for the cheapest set. It gives up machines greedily, and then tries to improve on that for up to the
// given number of rounds.
func (s *search) cheapen(rounds int) {
	// A machine that costs nothing is not worth a move.
	isWorthIt := func(machine int) bool {
		return s.ledger.machines[machine].Price > 0 || s.removalCosts[machine].Moves == 0
	}
	s.shed(nil, isWorthIt, false)
	s.improve(rounds, func(taken []int) {
		// Half of the rounds choose partly by chance, to find sets that the greedy choice never would.
		byChance := s.random.IntN(2) == 0
		s.shed(taken, isWorthIt, byChance)
	}, byCost)
}

// improve is a local search, of up to the given number of rounds. Each round takes a few random machines back, and calls
// shed with their classes to give up others. The round is undone if compare finds the new score to be worse.
func (s *search) improve(rounds int, shed func(taken []int), compare func(a, b score) int) {
	// The next call gets a full allowance of steps.
	defer func() { s.steps = 0 }()
	for ; rounds > 0 && s.steps < stepsAtMost; rounds-- {
		before := slices.Clone(s.kept)
		scoreBefore := s.score
		var taken []int
		for range 1 + s.random.IntN(maxTakenBack) {
			if class, found := s.anyClassWithMore(); found {
				s.resize(class, s.kept[class]+1)
				taken = append(taken, class)
			}
		}
		// Every machine is kept, so there is nothing to trade.
		if len(taken) == 0 {
			return
		}
		shed(taken)
		if compare(s.score, scoreBefore) > 0 {
			for class, kept := range before {
				s.resize(class, kept)
			}
		}
	}
}

// anyClassWithMore picks a random class among those that have a machine to take back. found is false if no class has one.
func (s *search) anyClassWithMore() (class int, found bool) {
	var seen int
	for c, queue := range s.queues {
		if s.kept[c] < len(queue) {
			// This is reservoir sampling: the nth such class replaces the choice with a chance of 1 in n, so all are
			// equally likely.
			seen++
			if s.random.IntN(seen) == 0 {
				class = c
			}
		}
	}
	return class, seen > 0
}

// shed gives up one machine after another, the one with the highest valueOfGoing first, until none that passes mayGo can
// be spared. The classes in taken have just had a machine taken back. They come last, or shed would only undo that. If
// byChance is set, each value is scaled by a random factor.
func (s *search) shed(taken []int, mayGo func(machine int) bool, byChance bool) {
	nextToGo := func(class int) int { return s.queues[class][s.kept[class]-1] }
	for {
		bestClass := -1
		var bestValue float64
		for class := range s.queues {
			s.steps++
			if s.kept[class] == 0 {
				continue
			}
			machine := nextToGo(class)
			if !mayGo(machine) || !s.ledger.CanSpare(machine) {
				continue
			}
			value := s.valueOfGoing(machine)
			if byChance {
				value *= s.random.Float64()
			}
			if slices.Contains(taken, class) {
				// A negative value is below every other class's. The order among the taken classes is kept: 1 becomes
				// -0.5, and 3 becomes -0.25.
				value = -1 / (1 + value)
			}
			// The higher value wins, and then the machine that is easier to give back.
			isBest := bestClass < 0 || cmp.Or(cmp.Compare(bestValue, value), s.compareRemovalCosts(machine, nextToGo(bestClass))) < 0
			if isBest {
				bestClass = class
				bestValue = value
			}
		}
		if bestClass < 0 {
			return
		}
		s.resize(bestClass, s.kept[bestClass]-1)
	}
}

// valueOfGoing rates the giving up of a machine that can be spared: its price, divided by the largest share of any spare
// resource that would go with it. A machine that costs 6, and has a quarter of the spare CPU and half of the spare memory,
// rates 12. So what is scarce weighs most, and a cluster that is short of memory keeps the machines whose memory is cheap.
func (s *search) valueOfGoing(machine int) float64 {
	l := s.ledger
	var tightest float64
	for _, n := range l.needsOf[machine] {
		for resource, has := range &l.machines[machine].Room {
			if has > 0 && l.needs[n].Wanted[resource] > 0 {
				tightest = max(tightest, float64(has)/float64(l.spare[n][resource]))
			}
		}
	}
	// A machine that has nothing that is needed gets a very high value, and not a division by zero.
	const leastShare = 1e-12
	return float64(l.machines[machine].Price) / max(tightest, leastShare)
}
