package plan

import "slices"

// maxCompared is how many more nodes are looked at once one would do. The scheduler, too, looks
// at only a part of a large cluster, or the cost of each pod would grow with the number of nodes.
const maxCompared = 256

// targets yields the nodes within the set's reach. If there are more than maxCompared, callers may stop early, so the
// order matters. The tenant's hosts, which are the best targets, then come first. All nodes follow, from where the last
// call has stopped, so a host may be yielded twice.
func (s *set) targets(yield func(*node) bool) {
	nodes := s.shape.nodes
	m := s.model
	if len(nodes) <= maxCompared {
		slices.Values(nodes)(yield)
		return
	}
	// If half of the nodes are hosts, the loop below meets some soon enough.
	if hosts := m.hosts[s.tenant]; len(hosts) < len(nodes)/2 {
		for _, n := range hosts {
			if s.shape.has[n.id] && !yield(n) {
				return
			}
		}
	}
	for range nodes {
		m.nextTarget++
		if m.nextTarget >= len(nodes) {
			m.nextTarget = 0
		}
		if !yield(nodes[m.nextTarget]) {
			return
		}
	}
}
