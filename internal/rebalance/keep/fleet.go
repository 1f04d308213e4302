package keep

import (
	"math/big"
	"slices"

	"github.com/spreadpack/spreadpack/internal/cluster/price"
)

// A Machine is a node as the sums see it. It has no name, and is known by its position in a list.
type Machine struct {
	Price price.Hourly
	// Room is what it has for pods, beside its DaemonSet pods and the headroom.
	Room Amount
	// Like is nil for a machine that exists. For a new machine it is the existing ones of its kind, and the new one counts
	// for each group that has all of those.
	Like *Group
}

// A Fleet is the machines that exist. It makes their groups.
type Fleet struct {
	Machines []Machine

	byBits   map[string]*Group
	overlaps map[[2]*Group]*Group
}

// NewFleet returns a fleet of the machines. It keeps the slice, which the caller must not change afterwards.
func NewFleet(machines []Machine) *Fleet {
	return &Fleet{Machines: machines, byBits: map[string]*Group{}, overlaps: map[[2]*Group]*Group{}}
}

// A Group is some of a fleet's machines. Equal groups are one value, so that they can be compared and be keys.
type Group struct {
	Members []int

	id   int
	bits *big.Int
	// ranked has the members in each order that a bound has asked for.
	ranked map[ranking][]int
}

// Has reports whether a machine is a member.
func (g *Group) Has(machine int) bool { return g.bits.Bit(machine) == 1 }

// hasAll reports whether every machine of other is also in g.
func (g *Group) hasAll(other *Group) bool {
	return !slices.ContainsFunc(other.Members, func(machine int) bool { return !g.Has(machine) })
}

// groupOf returns the fleet's one Group for a set of machines, given as one bit for each. It makes the group when it is
// first asked for, and then keeps bits.
func (f *Fleet) groupOf(bits *big.Int) *Group {
	key := string(bits.Bytes())
	if f.byBits[key] == nil {
		g := &Group{id: len(f.byBits), bits: bits, ranked: map[ranking][]int{}}
		for machine := range bits.BitLen() {
			if g.Has(machine) {
				g.Members = append(g.Members, machine)
			}
		}
		f.byBits[key] = g
	}
	return f.byBits[key]
}

// Where returns the group of the machines that pass a test.
func (f *Fleet) Where(belongs func(machine int) bool) *Group {
	bits := new(big.Int)
	for machine := range f.Machines {
		if belongs(machine) {
			bits.SetBit(bits, machine, 1)
		}
	}
	return f.groupOf(bits)
}

// Both returns the machines that two groups share.
func (f *Fleet) Both(a, b *Group) *Group {
	key := [2]*Group{a, b}
	if f.overlaps[key] == nil {
		f.overlaps[key] = f.groupOf(new(big.Int).And(a.bits, b.bits))
	}
	return f.overlaps[key]
}

// UnionOf returns the machines that are in any of the groups.
func (f *Fleet) UnionOf(parts []*Group) *Group {
	union := new(big.Int)
	for _, g := range parts {
		union.Or(union, g.bits)
	}
	return f.groupOf(union)
}

// RoomOf returns what a group's machines have between them.
func (f *Fleet) RoomOf(g *Group) (room Amount) {
	for _, machine := range g.Members {
		room.Add(&f.Machines[machine].Room, 1)
	}
	return room
}
