package spreadpack

import (
	"iter"
	"slices"

	"github.com/spreadpack/spreadpack/internal/placement"
)

// walk lists the nodes that have room for a pod. It names them by their
// position in the snapshot's list.
type walk struct {
	nodes  []node
	view   *placement.View
	demand demand
}

type candidate struct {
	position int
	rank     placement.Rank
	fullness float32
}

// compare puts the better rank first, then the fuller node.
func (c *candidate) compare(other *candidate) int {
	if order := c.rank.Compare(other.rank); order != 0 {
		return order
	}
	switch {
	case c.fullness > other.fullness:
		return -1
	case c.fullness < other.fullness:
		return 1
	}
	return c.position - other.position
}

func (w *walk) candidate(position int) candidate {
	n := &w.nodes[position]
	return candidate{position: position, rank: w.view.Rank(n.id), fullness: n.room.fullnessWith(w.demand)}
}

func (w *walk) all() iter.Seq[int] {
	return func(yield func(int) bool) {
		for position := range w.nodes {
			if w.nodes[position].room.holds(w.demand) && !yield(position) {
				return
			}
		}
	}
}

// bestFirst yields the nodes in order. The first is nearly always taken, so it
// is found in one pass, and the others are sorted only if it is not.
func (w *walk) bestFirst() iter.Seq[candidate] {
	return func(yield func(candidate) bool) {
		best := candidate{position: -1}
		for position := range w.all() {
			if c := w.candidate(position); best.position < 0 || c.compare(&best) < 0 {
				best = c
			}
		}
		if best.position < 0 || !yield(best) {
			return
		}
		rest := make([]candidate, 0, len(w.nodes))
		for position := range w.all() {
			if position != best.position {
				rest = append(rest, w.candidate(position))
			}
		}
		slices.SortFunc(rest, func(a, b candidate) int { return a.compare(&b) })
		slices.Values(rest)(yield)
	}
}

// tiedWith returns the other nodes of the same rank.
func (w *walk) tiedWith(best candidate) []int {
	var tied []int
	for position := range w.all() {
		if position != best.position && w.view.Rank(w.nodes[position].id) == best.rank {
			tied = append(tied, position)
		}
	}
	return tied
}
