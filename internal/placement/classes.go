package placement

import (
	"iter"
	"maps"
	"math"
	"slices"
)

// A cell is the nodes that share a zone, a pool and an operating system.
type cell struct{ zone, pool, system domainID }

// A class is the nodes whose ranks differ in nothing but friction and order.
type class struct {
	members []NodeID
	// batches may hold more members, which are not known until they are graded.
	batches []batch
}

// A batch is nodes of one cell that can be ranked together, because none is related to
// the pod (by running a peer, say) and all have the same Host term. Until they are
// graded they count as willing, which is the best that they can be.
type batch struct {
	// cell starts with a node that is not related.
	cell   []NodeID
	isHost bool
}

// classes holds the classes that have not been yielded yet.
type classes map[Rank]*class

// of returns the class of a rank, which it adds if there is none yet.
func (c classes) of(rank Rank) *class {
	found := c[rank]
	if found == nil {
		found = &class{}
		c[rank] = found
	}
	return found
}

// takeBest removes and returns the best class. Sorting would not pay, since most pods
// fit a node of the first one.
func (c classes) takeBest() *class {
	best := slices.MinFunc(slices.Collect(maps.Keys(c)), Rank.Compare)
	found := c[best]
	delete(c, best)
	return found
}

// Classes yields the nodes that keep accepts, best first, in sets whose ranks differ only in their Order.
//
// Only the nodes that are related to the pod, by running a peer for example, are ranked one by one. The others are
// ranked in batches, by their cell (zone, pool and operating system). A batch is taken to have no reluctant node
// until its class is the best one left, and only then are its nodes looked at.
func (v *View) Classes(keep func(NodeID) bool) iter.Seq[[]NodeID] {
	return func(yield func([]NodeID) bool) {
		pending := classes{}
		for _, id := range v.related {
			if keep(id) {
				c := pending.of(v.rank(id, v.isHost[id], v.grade(id)))
				c.members = append(c.members, id)
			}
		}
		addBatch := func(b batch) {
			c := pending.of(v.rank(b.cell[0], b.isHost, Willing))
			c.batches = append(c.batches, b)
		}
		// The unrelated nodes of a cell form up to two batches: those that do not run the pod's tenant, and those
		// that do. The second is not needed if all such hosts were ranked above, as related nodes.
		for _, nodes := range v.index.cells {
			if first := slices.IndexFunc(nodes, func(id NodeID) bool { return !v.nodes[id].related }); first >= 0 {
				addBatch(batch{nodes[first:], false})
				if !v.hostsAreRelated {
					addBatch(batch{nodes[first:], true})
				}
			}
		}

		// Take the classes best first. Move the reluctant nodes of a class's batches to worse classes, and yield the
		// rest by rising friction, which is how much the pod's soft rules object to a node.
		for len(pending) > 0 {
			c := pending.takeBest()
			for _, b := range c.batches {
				c.members = v.sortOut(b, keep, c.members, pending)
			}
			for len(c.members) > 0 {
				if !yield(v.takeSmoothest(c)) {
					return
				}
			}
		}
	}
}

// sortOut grades the nodes of a batch that keep accepts. It returns members with the willing nodes appended, and
// adds each reluctant node to the pending class of its rank. No such class has been yielded yet, since a worse
// grade always ranks worse.
func (v *View) sortOut(b batch, keep func(NodeID) bool, members []NodeID, pending classes) []NodeID {
	byGrade := [gradeCount][]NodeID{Willing: members}
	for _, id := range b.cell {
		if v.isHost[id] == b.isHost && !v.nodes[id].related && keep(id) {
			grade := v.grade(id)
			byGrade[grade] = append(byGrade[grade], id)
		}
	}
	for grade := Willing + 1; grade < gradeCount; grade++ {
		if len(byGrade[grade]) > 0 {
			c := pending.of(v.rank(b.cell[0], b.isHost, grade))
			c.members = append(c.members, byGrade[grade]...)
		}
	}
	return byGrade[Willing]
}

// takeSmoothest removes from a class the members with the least friction, to which the pod's soft rules object
// least, and returns them. If the pod has no soft rules, it takes all members.
func (v *View) takeSmoothest(c *class) []NodeID {
	members := c.members
	count := len(members)
	if len(v.rules) > 0 {
		// In one pass, gather the nodes with the least friction so far in members[:count].
		least := int64(math.MaxInt64)
		for i, id := range members {
			friction := v.friction(id)
			if friction < least {
				least = friction
				count = 0
			}
			if friction == least {
				members[count], members[i] = id, members[count]
				count++
			}
		}
	}
	c.members = members[count:]
	return members[:count]
}

// inCell reports whether the node is recorded with this zone, pool and operating system.
func (x *Index) inCell(id NodeID, zone, pool, system string) bool {
	c := x.nodes[id].cell
	return x.zones.byID[c.zone].name == zone && x.pools.byID[c.pool].name == pool && x.systems.byID[c.system].name == system
}

// joinCell adds the node to a zone, a pool and an operating system, and to the cell that those make.
func (x *Index) joinCell(id NodeID, zone, pool, system string) {
	c := cell{x.zones.join(zone), x.pools.join(pool), x.systems.join(system)}
	x.nodes[id].cell = c
	x.cells[c] = append(x.cells[c], id)
}

// leaveCell undoes joinCell.
func (x *Index) leaveCell(id NodeID) {
	c := x.nodes[id].cell
	x.cells[c] = slices.DeleteFunc(x.cells[c], func(other NodeID) bool { return other == id })
	if len(x.cells[c]) == 0 {
		delete(x.cells, c)
	}
	x.zones.leave(c.zone)
	x.pools.leave(c.pool)
	x.systems.leave(c.system)
}
