package placement

import (
	"iter"
	"slices"
)

// A cell is the nodes that share both a zone and a pool.
type cell struct{ zone, pool domainID }

// A class is the nodes of one rank.
type class struct {
	related []NodeID
	// cells hold the other members, among nodes that are related or of another
	// grade. Each starts with a node that is not related.
	cells [][]NodeID
}

// classes is those that have not been yielded yet.
type classes map[Rank]*class

func (c classes) of(rank Rank) *class {
	found := c[rank]
	if found == nil {
		found = &class{}
		c[rank] = found
	}
	return found
}

// takeBest is a search, since nearly always only the first class is wanted.
func (c classes) takeBest() (Rank, *class) {
	var best Rank
	var found *class
	for rank, class := range c {
		if found == nil || rank.Compare(best) < 0 {
			best, found = rank, class
		}
	}
	delete(c, best)
	return best, found
}

// Classes yields the nodes that keep accepts, in sets of equal rank, best first.
//
// Only related nodes are ranked one by one. All the others of a cell differ only
// in their grade, and are not looked at until a class of theirs is reached.
func (v *View) Classes(keep func(NodeID) bool) iter.Seq[[]NodeID] {
	return func(yield func([]NodeID) bool) {
		ahead := classes{}
		for _, id := range v.related {
			if keep(id) {
				c := ahead.of(v.Rank(id))
				c.related = append(c.related, id)
			}
		}
		addCell := func(nodes []NodeID, grade Grade) {
			c := ahead.of(v.rank(nodes[0], grade))
			c.cells = append(c.cells, nodes)
		}
		for _, nodes := range v.index.cells {
			if first := slices.IndexFunc(nodes, func(id NodeID) bool { return !v.nodes[id].related }); first >= 0 {
				addCell(nodes[first:], Willing)
			}
		}

		for len(ahead) > 0 {
			rank, c := ahead.takeBest()
			if members := v.members(c, rank.Grade, keep); len(members) > 0 && !yield(members) {
				return
			}
			// A worse grade never ranks better, so it need not be known before now.
			for _, nodes := range c.cells {
				if rank.Grade < Reluctant {
					addCell(nodes, rank.Grade+1)
				}
			}
		}
	}
}

func (v *View) members(c *class, grade Grade, keep func(NodeID) bool) []NodeID {
	members := c.related
	for _, nodes := range c.cells {
		members = slices.Grow(members, len(nodes))
		for _, id := range nodes {
			if !v.nodes[id].related && keep(id) && v.grade(id) == grade {
				members = append(members, id)
			}
		}
	}
	return members
}

func (x *Index) inCell(id NodeID, zone, pool string) bool {
	c := x.nodes[id].cell
	return x.zones.byID[c.zone].name == zone && x.pools.byID[c.pool].name == pool
}

func (x *Index) joinCell(id NodeID, zone, pool string) {
	c := cell{x.zones.join(zone), x.pools.join(pool)}
	x.nodes[id].cell = c
	x.cells[c] = append(x.cells[c], id)
}

func (x *Index) leaveCell(id NodeID) {
	c := x.nodes[id].cell
	if x.cells[c] = slices.DeleteFunc(x.cells[c], func(other NodeID) bool { return other == id }); len(x.cells[c]) == 0 {
		delete(x.cells, c)
	}
	x.zones.leave(c.zone)
	x.pools.leave(c.pool)
}
