package placement

import (
	"fmt"
	"math"
)

// Annotation holds the Terms that a pod was placed with.
const Annotation = "spreadpack.io/placement"

// Terms is the formula, worked out for one pod on one node.
type Terms struct {
	// Zone, Pool and Node are whether a peer is already in that domain.
	Zone, Pool, Node bool
	// Host is whether the node already holds a pod of the same tenant.
	Host  bool
	Value int32
}

// String returns the terms as they stand in a pod's annotation.
func (t Terms) String() string {
	return fmt.Sprintf("value=%d zone=%d pool=%d node=%d host=%d", t.Value, bit(t.Zone), bit(t.Pool), bit(t.Node), bit(t.Host))
}

// Terms works out the formula for a node.
func (v *View) Terms(id NodeID) Terms {
	p := &v.index.policy
	zone := v.zoneOf(id)
	standInsTaken := v.zoning == byNode && v.zonesTaken >= p.StandInNodes
	t := Terms{
		Zone: v.zones[zone].peers > 0 || v.isUnknown(zone) || standInsTaken,
		Pool: v.poolPeers[v.index.nodes[id].pool] > 0,
		Node: v.nodes[id].peers > 0,
		Host: v.nodes[id].tenant,
	}
	forZone, forPool, forNode, forHost := p.Weigh(t)
	t.Value = forZone + forPool + forNode + forHost
	return t
}

// Weigh returns what each term adds to the value.
func (p *Policy) Weigh(t Terms) (zone, pool, node, host int32) {
	return -p.ZoneWeight * bit(t.Zone), -p.PoolWeight * bit(t.Pool), -p.NodeWeight * bit(t.Node), p.TenantWeight * bit(t.Host)
}

// Rank is a node's standing for one pod: steps 3 to 6 of the order of
// precedence. The first element that differs decides, and lower is better.
type Rank [7]int32

// Compare returns a negative number if r is the better rank, a positive one if
// other is, and 0 for a tie.
func (r Rank) Compare(other Rank) int {
	for i := range r {
		if r[i] != other[i] {
			return int(r[i]) - int(other[i])
		}
	}
	return 0
}

// Rank returns the node's standing.
func (v *View) Rank(id NodeID) Rank {
	zone := v.zoneOf(id)
	zonePeers := v.zones[zone].peers
	if v.isUnknown(zone) {
		zonePeers = math.MaxInt32
	}
	var evenness int32
	// Evening out stand-ins would give every replica a node of its own.
	if v.index.policy.EvenZones && v.zoning == byLabel {
		evenness = zonePeers
	}
	return Rank{
		evenness,
		-v.Terms(id).Value,
		zonePeers,
		// A gap left open would make scale-down empty this zone too early.
		bit(!v.zones[zone].hasGap),
		v.poolPeers[v.index.nodes[id].pool],
		v.nodes[id].peers,
		v.rolloutOrder(id, zone),
	}
}

// rolloutOrder keeps a rollout's ready pods in more than one zone. The
// ReplicaSet controller picks the old pod to remove without looking at zones,
// but takes one that shares its node with a related pod first. So a new pod is
// safe in a zone with no old pod, and next safest beside the one it replaces.
func (v *View) rolloutOrder(id NodeID, zone domainID) int32 {
	switch {
	case !v.zones[zone].hasOld:
		return 0
	case v.nodes[id].hasOld:
		return 1
	default:
		return 2
	}
}

func bit(b bool) int32 {
	if b {
		return 1
	}
	return 0
}
