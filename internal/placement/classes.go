package placement

import (
	"iter"
	"maps"
	"slices"
)

// A cell is the nodes that share both a zone and a pool.
type cell struct{ zone, pool domainID }

// A class is the nodes of one rank.
type class struct {
	related []NodeID
	// cells hold the other members, among nodes that are related or of
	// another grade.
	cells [][]NodeID
}

// Classes yields the nodes that keep accepts, in sets of equal rank, best first.
//
// Only related nodes are ranked one by one. All the others of a cell differ only
// in their grade, and are not looked at until a class of theirs is reached.
func (v *View) Classes(keep func(NodeID) bool) iter.Seq[[]NodeID] {
	return func(yield func([]NodeID) bool) {
		classes := v.classes(keep)
		for _, rank := range slices.SortedFunc(maps.Keys(classes), Rank.Compare) {
			members := classes[rank].related
			for _, nodes := range classes[rank].cells {
				members = slices.Grow(members, len(nodes))
				for _, id := range nodes {
					if !v.nodes[id].related && keep(id) && v.grade(id) == rank.Grade {
						members = append(members, id)
					}
				}
			}
			if len(members) > 0 && !yield(members) {
				return
			}
		}
	}
}

func (v *View) classes(keep func(NodeID) bool) map[Rank]*class {
	classes := map[Rank]*class{}
	classOf := func(rank Rank) *class {
		c := classes[rank]
		if c == nil {
			c = &class{}
			classes[rank] = c
		}
		return c
	}
	for _, id := range v.related {
		if keep(id) {
			c := classOf(v.Rank(id))
			c.related = append(c.related, id)
		}
	}
	for _, nodes := range v.index.cells {
		first := slices.IndexFunc(nodes, func(id NodeID) bool { return !v.nodes[id].related })
		if first < 0 {
			continue
		}
		for grade := range Reluctant + 1 {
			c := classOf(v.rank(nodes[first], grade))
			c.cells = append(c.cells, nodes[first:])
		}
	}
	return classes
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
