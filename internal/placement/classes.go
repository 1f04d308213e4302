package placement

import (
	"iter"
	"maps"
	"slices"
)

// A cell is the nodes that share both a zone and a pool.
type cell struct{ zone, pool domainID }

// Classes yields the nodes that keep accepts, in sets of equal rank, best first.
//
// Only nodes that hold a related pod are ranked one by one. All the others of a
// cell rank alike, and are not looked at until their class is reached.
func (v *View) Classes(keep func(NodeID) bool) iter.Seq[[]NodeID] {
	return func(yield func([]NodeID) bool) {
		type class struct {
			related []NodeID
			cells   [][]NodeID
		}
		classes := map[Rank]*class{}
		classOf := func(id NodeID) *class {
			rank := v.Rank(id)
			if classes[rank] == nil {
				classes[rank] = &class{}
			}
			return classes[rank]
		}
		for _, id := range v.related {
			if keep(id) {
				c := classOf(id)
				c.related = append(c.related, id)
			}
		}
		for _, nodes := range v.index.cells {
			if i := slices.IndexFunc(nodes, func(id NodeID) bool { return !v.nodes[id].related }); i >= 0 {
				c := classOf(nodes[i])
				c.cells = append(c.cells, nodes[i:])
			}
		}

		for _, rank := range slices.SortedFunc(maps.Keys(classes), Rank.Compare) {
			members := classes[rank].related
			for _, nodes := range classes[rank].cells {
				members = slices.Grow(members, len(nodes))
				for _, id := range nodes {
					if !v.nodes[id].related && keep(id) {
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
