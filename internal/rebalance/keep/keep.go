// Package keep chooses the machines to keep: the cheapest set whose sums meet some needs. It reads no cluster.
//
// Say that three machines have 4 CPUs each and cost 1, 2 and 3, and that the pods ask for 7.5 CPUs. The search keeps the
// first two. Sums know nothing of single pods, so that is only a proposal: of three pods of 2.5 CPUs each, one would not
// fit. The caller tests the proposal, and reports what was short as a Lesson. The next proposal then has more.
package keep

import (
	"fmt"
	"slices"

	"github.com/spreadpack/spreadpack/internal/cluster/price"
	"github.com/spreadpack/spreadpack/internal/placement"
)

// Reserve is the loss that the kept machines must have room for. The zero value is ReserveNone.
type Reserve string

// The values of Reserve, which are those of the flag --reserve.
const (
	ReserveNone Reserve = "none"
	ReserveNode Reserve = "node"
	ReserveZone Reserve = "zone"
)

// Validate returns an error unless r is a valid value of the flag --reserve.
func (r Reserve) Validate() error {
	if r != ReserveNone && r != ReserveNode && r != ReserveZone {
		return fmt.Errorf("--reserve cannot be %q; choose %s, %s or %s", r, ReserveZone, ReserveNode, ReserveNone)
	}
	return nil
}

// IsKept reports whether the reserve asks for any room, for the loss of a node or of a zone.
func (r Reserve) IsKept() bool { return r == ReserveNode || r == ReserveZone }

// A Problem is some machines, and what is needed of those that are kept.
type Problem struct {
	// Machines begins with those of the fleet that made the needs' groups. New ones may follow.
	Machines []Machine
	Needs    []Need
}

// A RemovalCost is what it would take to give a machine back.
type RemovalCost struct {
	// Stays is whether it cannot be done, and IsGone whether it counts as done already.
	Stays, IsGone bool
	// Interruptions weighs the pods that would be restarted, and Moves counts all that would leave.
	Interruptions, Moves int
	// Order is the machine's place in the order in which the scheduler fills nodes.
	Order placement.Order
}

// A Set says of each machine whether it is kept.
type Set []bool

// All returns a set of the given number of machines, in which all are kept.
func All(machines int) Set { return slices.Repeat(Set{true}, machines) }

// Cost returns the price of the kept machines.
func (p *Problem) Cost(kept Set) (sum price.Hourly) {
	for i, isKept := range kept {
		if isKept {
			sum += p.Machines[i].Price
		}
	}
	return sum
}

// Serves reports whether a machine counts for a group. An existing machine does if it is a member, and a new one if all
// existing machines of its kind are.
func (p *Problem) Serves(machine int, g *Group) bool {
	if like := p.Machines[machine].Like; like != nil {
		return g.hasAll(like)
	}
	return g.Has(machine)
}
