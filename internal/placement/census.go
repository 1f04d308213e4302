package placement

import (
	"cmp"
	"iter"
	"maps"
	"slices"
)

// A tally is how many pods of one group are on one node. The tallies of a
// workload label are also told apart by owner and revision, and those of an
// owner by revision and slot.
type tally struct {
	node NodeID
	// owner is half of the group's hash, which is plenty within one workload.
	owner    uint32
	revision revision
	slot     Slot
	pods     int32
}

// withoutSlots yields one tally for each node and revision, with the pods of all its slots added up. tallies must
// be an owner's, in the order of the census, so that those to add up are adjacent.
func withoutSlots(tallies []tally) iter.Seq[tally] {
	return func(yield func(tally) bool) {
		for i := 0; i < len(tallies); {
			sum := tallies[i]
			i++
			for i < len(tallies) && tallies[i].node == sum.node && tallies[i].revision == sum.revision {
				sum.pods += tallies[i].pods
				i++
			}
			if !yield(sum) {
				return
			}
		}
	}
}

// census says where each group's pods are.
type census struct {
	// Each group's tallies are sorted by node, owner, revision and slot. None counts zero pods.
	tallies map[group][]tally
	// peak is the most groups that the map has held.
	peak int
}

// count adds t.pods, which may be negative, to the group's tally for the same node, owner, revision and slot. It
// removes a tally that falls to zero, and a group that has no tally left.
func (c *census) count(g group, t tally) {
	if g == noGroup {
		return
	}
	tallies := c.tallies[g]
	i, found := slices.BinarySearchFunc(tallies, t, func(a, b tally) int {
		return cmp.Or(cmp.Compare(a.node, b.node), cmp.Compare(a.owner, b.owner), cmp.Compare(a.revision, b.revision), cmp.Compare(a.slot, b.slot))
	})
	switch {
	case !found:
		c.tallies[g] = slices.Insert(tallies, i, t)
		c.peak = max(c.peak, len(c.tallies))
	case tallies[i].pods+t.pods != 0:
		tallies[i].pods += t.pods
	case len(tallies) > 1:
		c.tallies[g] = slices.Delete(tallies, i, i+1)
	default:
		c.drop(g)
	}
}

// drop removes a group, and moves the rest to a new map once fewer than half of the peak are left.
func (c *census) drop(g group) {
	delete(c.tallies, g)
	// A Go map keeps the memory of its largest size until it is replaced.
	if len(c.tallies) < c.peak/2 {
		c.tallies = maps.Collect(maps.All(c.tallies))
		c.peak = len(c.tallies)
	}
}
