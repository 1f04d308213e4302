package capacity

import (
	"fmt"
	"maps"
	"math"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/spreadpack/spreadpack/internal/cluster/price"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/rebalance/keep"
)

// A Search proposes the cheapest set of machines by sums. The caller proves it, and tells the search what was
// unmet. The sums only ever ask for more, so the first set that holds is the answer.
type Search struct {
	machines *Machines
	offers   []*Offer
	// reaches has the running pods by the machines that they can use.
	reaches keep.Tally
	// problem has today's machines, and then the new ones. offerOf is by machine, and nil for today's.
	problem      *keep.Problem
	offerOf      []*Offer
	removalCosts []keep.RemovalCost
	lessons      []keep.Lesson
	// pins has the machines that must stay whatever the sums say, and purposes why a proof has asked for one.
	pins     sets.Set[int]
	purposes map[int]string
	// failures counts the proposals that have not held. Once it exceeds patience, each further one only adds machines.
	failures, patience int
	// last is the latest proposal.
	last keep.Set
	// wanted is the pods that the last proof has left unmet, if they have a purpose and a further machine would help.
	wanted []Unmet
}

// Search starts a search for the cheapest set of machines that meets the needs with the given reserve. removalCosts has
// an entry for each of today's machines. buys is whether new machines may be added. Once more than patience proposals
// have failed, the search only adds machines to the last one.
func (n *Needs) Search(reserve keep.Reserve, removalCosts []keep.RemovalCost, buys bool, patience int) *Search {
	m := n.machines
	s := &Search{
		machines: m, offers: m.offers(), reaches: n.demand.afterLoss, problem: n.Sums(reserve), offerOf: make([]*Offer, len(m.Nodes)),
		pins: sets.New[int](), purposes: map[int]string{}, patience: patience,
	}
	// The sums leave Pending pods to the proof, which may then ask for machines for them. So the new machines on offer
	// must also be enough for all the pods that do not run yet.
	var notRunning keep.Amount
	for _, b := range n.lasting {
		notRunning.Add(new(m.requestOf(b.Like)), int64(b.Pods))
	}
	for _, o := range s.offers {
		machine, count := m.newMachines(o, s.problem.Needs, notRunning, len(s.offers))
		s.problem.Machines = slices.Concat(s.problem.Machines, slices.Repeat([]keep.Machine{machine}, count))
		s.offerOf = append(s.offerOf, slices.Repeat([]*Offer{o}, count)...)
	}
	return s.Under(removalCosts, buys)
}

// Under returns a copy of the search with other removal costs, and another choice of whether to buy. The copy keeps the
// lessons and pins, but its count of failures starts again.
func (s *Search) Under(removalCosts []keep.RemovalCost, buys bool) *Search {
	next := *s
	// The new machines follow today's. They cost nothing to do without, and cannot be had unless the search buys.
	ofNewMachines := slices.Repeat([]keep.RemovalCost{{IsGone: !buys}}, len(s.offerOf)-len(removalCosts))
	next.removalCosts = slices.Concat(removalCosts, ofNewMachines)
	next.pins = s.pins.Clone()
	next.purposes = maps.Clone(s.purposes)
	next.failures = 0
	return &next
}

// A Proposal is machines to keep and to add.
type Proposal struct {
	// Kept is by today's machines, and Removable lists the others.
	Kept      keep.Set
	Removable []*v1.Node
	// New has the nodes to add, and Bought the offer of each.
	New    []*v1.Node
	Bought []*Offer
	Cost   price.Hourly
	// Duties says, by node name, why a node must exist even if it stays empty, as beside a zonal disk.
	Duties map[string]string
	// Purposes says, by node name, what a failed proof has wanted the node's room for, such as a rollout.
	Purposes map[string]string
	// Spares has one of each kind of machine that could still be kept or added. A proof tries those on the pods that find no node.
	Spares []*v1.Node
}

// Propose returns the next set to prove, and remembers it as the last. It is the cheapest by sums that keeps every
// pinned machine, and has the room that failed proofs have shown to be lacking.
func (s *Search) Propose() *Proposal {
	removalCosts := slices.Clone(s.removalCosts)
	for i := range removalCosts {
		// Once its patience has run out, the search keeps all machines of the last proposal, so that it must end.
		if s.failures > s.patience && s.last[i] {
			removalCosts[i].Stays = true
		}
		// A pinned machine must stay whatever the sums say, even one that counts as given back already (IsGone). Otherwise
		// pinning that one would change nothing, and the same proposal would come for ever.
		if s.pins.Has(i) {
			removalCosts[i].Stays = true
			removalCosts[i].IsGone = false
		}
	}
	kept := s.problem.Taught(s.lessons).Choose(removalCosts)
	// s.wanted is pods for which the last proof found no node, and among is the machines that would take them. If this
	// proposal adds one of those machines, it is reported as kept for those pods.
	for _, u := range s.wanted {
		for _, i := range u.among.Members {
			if kept[i] && !s.last[i] {
				s.purposes[i] = u.Purpose
			}
		}
	}
	s.wanted = nil
	s.last = kept
	return s.proposalOf(kept)
}

// proposalOf describes a set of today's and new machines as a Proposal: what is bought, kept and given back, at what
// cost, and which spare nodes a proof can try on the pods that find no room.
func (s *Search) proposalOf(kept keep.Set) *Proposal {
	today := s.machines.Nodes
	p := &Proposal{Kept: kept[:len(today)], Duties: map[string]string{}, Purposes: map[string]string{}}
	// The ledger knows which need each kept machine meets, and which machines are alike (of one class).
	ledger := s.problem.Ledger(kept)
	classesWithSpare := sets.New[int]()
	for i, isKept := range kept {
		switch offer := s.offerOf[i]; {
		case offer != nil && isKept:
			// Only a new machine has an offer.
			p.New = append(p.New, world.NodeLike(offer.Model, s.nameOf(i)))
			p.Bought = append(p.Bought, offer)
			p.Cost += offer.Price
		case offer != nil:
			// A new machine that is not bought is no part of the proposal.
		case isKept:
			p.Cost += s.problem.Machines[i].Price
			p.Purposes[today[i].Name] = s.purposes[i]
			// A machine that cannot be drained stays for that reason, whatever else it does.
			if !s.removalCosts[i].Stays {
				p.Duties[today[i].Name] = ledger.Duty(i)
			}
		default:
			p.Removable = append(p.Removable, today[i])
			// Machines of one class can stand in for one another, so one spare of each is enough.
			if s.machines.open.Has(i) && !classesWithSpare.Has(ledger.ClassOf(i)) {
				classesWithSpare.Insert(ledger.ClassOf(i))
				p.Spares = append(p.Spares, today[i])
			}
		}
	}
	for _, offer := range s.offers {
		p.Spares = append(p.Spares, offer.Model)
	}
	return p
}

// nameOf returns the name of a machine's node. That of a new machine is made from its offer and its position.
func (s *Search) nameOf(machine int) string {
	if o := s.offerOf[machine]; o != nil {
		return fmt.Sprint(o.Model.Name, "-", machine)
	}
	return s.machines.Nodes[machine].Name
}

// Pin keeps a node in all further proposals. Its purpose may be empty.
func (s *Search) Pin(node, purpose string) {
	s.pins.Insert(s.machines.position[node])
	s.purposes[s.machines.position[node]] = purpose
}

// Learn takes the pods that the proof of the last proposal has left unmet, and raises the sums so that later proposals
// have more room for them. It reports whether any machine that can still be kept or bought would help. If none would,
// nothing changes.
func (s *Search) Learn(unmet []Unmet) bool {
	shortages := s.shortagesOf(unmet)
	if len(shortages) == 0 {
		return false
	}
	for _, shortage := range shortages {
		// If half of the allowed failures are used up, earlier lessons have clearly asked for too little. So the
		// missing resources are added to themselves, which doubles them. The number of machines stays.
		if 2*s.failures >= s.patience {
			shortage.Missing.Add(new(shortage.Missing.WithMachines(0)), 1)
		}
		// Clip makes append copy the list, which searches from Under may share.
		s.lessons = append(slices.Clip(s.lessons), keep.Lesson{Shortage: shortage, Of: s.last, Margin: s.margin()})
	}
	// Propose uses these to say what the machines that it adds are kept for.
	s.wanted = slices.DeleteFunc(slices.Clone(unmet), func(u Unmet) bool { return u.Purpose == "" || u.IsHopeless() })
	return true
}

// Fail counts a proposal that has not held.
func (s *Search) Fail() { s.failures++ }

// margin is the least share by which a shortage raises the sums. It doubles with each failure,
// so that a large cluster does not creep up by one machine for each proof.
func (s *Search) margin() float64 {
	// The margin is 2% when the failures reach the patience, 1% one failure earlier, and 4% one later.
	const atEndOfPatience = 0.02
	return min(1, atEndOfPatience*math.Pow(2, float64(s.failures-s.patience)))
}
