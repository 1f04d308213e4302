package placement

import (
	"cmp"
	"iter"
	"maps"

	"k8s.io/apimachinery/pkg/util/sets"
)

// A Site is where a node is. Zone and Pool are empty for a node that has none.
type Site struct{ Zone, Pool, Node string }

// A Spread counts a workload's replicas by zone, pool and node. A View judges where one
// new pod should go; a Spread judges, by the same rules, the replicas that are there.
type Spread struct {
	policy              *Policy
	zones, pools, nodes cover
	replicas            int
}

// NewSpread returns a Spread with no replicas yet. zones, pools and nodes are the domains that the workload can
// reach.
func (p *Policy) NewSpread(zones, pools, nodes sets.Set[string]) *Spread {
	return &Spread{policy: p, zones: cover{zones, map[string]int{}}, pools: cover{pools, map[string]int{}}, nodes: cover{nodes, map[string]int{}}}
}

// Clone returns a copy that can be changed by itself.
func (s *Spread) Clone() *Spread {
	clone := *s
	clone.zones.replicas = maps.Clone(s.zones.replicas)
	clone.pools.replicas = maps.Clone(s.pools.replicas)
	clone.nodes.replicas = maps.Clone(s.nodes.replicas)
	return &clone
}

// Add counts more replicas at a site, or fewer if replicas is negative.
func (s *Spread) Add(at Site, replicas int) {
	s.replicas += replicas
	s.zones.add(at.Zone, replicas)
	s.pools.add(at.Pool, replicas)
	s.nodes.add(at.Node, replicas)
}

// Coverage returns what the replicas cover.
func (s *Spread) Coverage() (zones, pools, nodes Coverage) {
	return s.zones.coverage(), s.pools.coverage(), s.nodes.coverage()
}

// InZone returns the replicas in a site's zone.
func (s *Spread) InZone(at Site) int { return s.zones.replicas[at.Zone] }

// OnNode returns the replicas on a site's node.
func (s *Spread) OnNode(at Site) int { return s.nodes.replicas[at.Node] }

// Nodes yields the nodes that have a replica, in no order.
func (s *Spread) Nodes() iter.Seq[string] { return maps.Keys(s.nodes.replicas) }

// NodesStandIn reports whether each node counts as a zone.
func (s *Spread) NodesStandIn() bool { return s.policy.nodesStandIn(s.zones.withinReach() >= 2) }

// Width returns the fewest nodes on which the workload could keep the zones that it covers now. Where nodes stand
// in for zones, that is the nodes that it is on, up to StandInNodes.
func (s *Spread) Width() int {
	if s.NodesStandIn() {
		return min(len(s.nodes.replicas), int(s.policy.StandInNodes))
	}
	return s.zones.covered()
}

// IsShort reports whether the replicas could be spread wider than they are, in a way that the policy asks for: over
// more zones, over more nodes where those stand in for zones, over more pools, or onto a second node. With
// EvenZones, they are also short if two zones differ by more than one replica.
func (s *Spread) IsShort() bool {
	p := s.policy
	zones, pools, nodes := s.Coverage()
	// lacksNodes reports whether the replicas are on fewer than the wanted nodes, and could be on more.
	lacksNodes := func(wanted int32) bool {
		return Coverage{Covered: nodes.Covered, Reachable: min(int(wanted), nodes.Reachable)}.IsShort(s.replicas)
	}
	switch {
	case p.ZoneWeight > 0 && zones.IsShort(s.replicas):
		return true
	case p.ZoneWeight > 0 && s.NodesStandIn() && lacksNodes(p.StandInNodes):
		return true
	case p.PoolWeight > 0 && pools.IsShort(s.replicas):
		return true
	case p.StandInNodes >= 2 && lacksNodes(2):
		// All replicas share one node, whatever the weights are.
		return true
	}
	return p.EvenZones && !s.NodesStandIn() && s.zones.skew() > 1
}

// A Change is what moving one replica would add to a Spread. Each part may be negative.
type Change struct {
	// evenness is positive if the zones become more even, and 0 unless the policy asks for even zones. zones and
	// pools are by how many the covered zones and pools grow.
	evenness     int32
	zones, pools int32
	// secondNode is 1 for a move off the one node that has all replicas, and -1 for one onto it.
	secondNode int32
}

// Change returns what moving one replica between two sites would gain or lose. It does not change the Spread.
func (s *Spread) Change(from, to Site) Change {
	c := Change{zones: s.zones.gain(from.Zone, to.Zone), pools: s.pools.gain(from.Pool, to.Pool)}
	nodesBefore := int32(len(s.nodes.replicas))
	nodesAfter := nodesBefore + s.nodes.gain(from.Node, to.Node)
	if s.policy.StandInNodes >= 2 {
		c.secondNode = bit(nodesAfter > 1) - bit(nodesBefore > 1)
	}
	switch {
	case s.NodesStandIn() && c.zones >= 0:
		// Up to StandInNodes nodes count as zones, unless the move loses a real zone.
		c.zones = min(nodesAfter, s.policy.StandInNodes) - min(nodesBefore, s.policy.StandInNodes)
	case !s.policy.EvenZones || from.Zone == to.Zone || from.Zone == "":
	// Evenness is not asked for, or the replica leaves no zone.
	case to.Zone == "":
		// A node with no zone label may be in any zone, so the move counts as a loss.
		c.evenness = -1
	default:
		// Zones with 3 and 1 replicas become 2 and 2, which gives +1. Zones with 2 and 1 only swap, which gives 0.
		c.evenness = int32(s.InZone(from) - s.InZone(to) - 1)
	}
	return c
}

// LosesZone reports whether the move costs a zone, a stand-in for one, or the second node.
func (c Change) LosesZone() bool { return c.zones < 0 || c.secondNode < 0 }

// OntoReluctant returns the change as it counts if the target is reluctant. As in the formula,
// such a node may be used to gain a zone, but not to gain a pool.
func (c Change) OntoReluctant() Change {
	c.pools = min(c.pools, 0)
	return c
}

// Compare is positive if a is the better change: by evenness first, then by the formula's weights for zones and
// pools, and last by the second node.
func (s *Spread) Compare(a, b Change) int {
	value := func(c Change) int32 { return s.policy.ZoneWeight*c.zones + s.policy.PoolWeight*c.pools }
	return cmp.Or(cmp.Compare(a.evenness, b.evenness), cmp.Compare(value(a), value(b)), cmp.Compare(a.secondNode, b.secondNode))
}

// Tilts reports whether a move would make the zones less even.
func (s *Spread) Tilts(from, to Site) bool {
	return from.Zone != to.Zone && s.InZone(to) >= s.InZone(from)
}

// Keeps reports whether a move costs the workload nothing: no zone, no pool, no evenness,
// and no growth of its fullest zone past half of its replicas.
func (s *Spread) Keeps(from, to Site) bool {
	// isSafe reports whether the target domain, with one more replica, has at most half of them (rounded up), or
	// no more than the fullest domain has now.
	isSafe := func(c cover, from, to string) bool {
		return from == to || c.replicas[to] < (s.replicas+1)/2 || c.replicas[to] < c.fullest()
	}
	switch c := s.Change(from, to); {
	case c.LosesZone() || c.pools < 0 || c.evenness < 0:
		return false
	case s.zones.withinReach() >= 2:
		return isSafe(s.zones, from.Zone, to.Zone)
	}
	// With fewer than two zones in reach, the same limit applies to nodes, unless the replicas may all share one.
	return s.policy.StandInNodes < 2 || isSafe(s.nodes, from.Node, to.Node)
}
