package placement

import (
	"fmt"
	"strings"

	v1 "k8s.io/api/core/v1"
)

// Annotation holds the Terms that a pod was placed with.
const Annotation = "spreadpack.io/placement"

const reluctantKey = " reluctant="

// Terms is the formula, worked out for one pod on one node.
type Terms struct {
	// Zone, Pool and Node are whether a peer is already in that domain.
	Zone, Pool, Node bool
	// Host is whether the node already holds a pod of the same tenant.
	Host  bool
	Value int32
	// Reluctance, unless it is 0, has set Pool and cleared Host.
	Reluctance Reluctance
}

// String returns the terms as they stand in a pod's annotation.
func (t Terms) String() string {
	text := fmt.Sprintf("value=%d zone=%d pool=%d node=%d host=%d", t.Value, bit(t.Zone), bit(t.Pool), bit(t.Node), bit(t.Host))
	if t.Reluctance != 0 {
		text += reluctantKey + strings.Join(t.Reluctance.Names(), ",")
	}
	return text
}

// WasReluctant reports whether the pod's placement annotation says that its node was reluctant when the pod was
// placed.
func WasReluctant(pod *v1.Pod) bool {
	return strings.Contains(pod.Annotations[Annotation], reluctantKey)
}

// Terms works out the formula for a node.
func (v *View) Terms(id NodeID) Terms {
	reluctance := v.reluctance(id)
	t := v.terms(id, v.isHost[id], reluctance != 0)
	t.Reluctance = reluctance
	return t
}

// Facts returns the terms as they would be if the node were not reluctant.
func (v *View) Facts(id NodeID) Terms { return v.terms(id, v.isHost[id], false) }

// terms works out the formula for a node, given whether the node runs the pod's tenant and whether it is
// reluctant. Beside Zone, Pool and Host there is a term Node, for a peer on the node itself, whose default weight is 0.
//
// A reluctant node gets Pool = 1 and Host = 0, the lowest value that its zone allows. With the default weights
// that is -10 in a zone with no peer, which still beats the best node of a zone with a peer, at -20+9 = -11.
func (v *View) terms(id NodeID, isHost, reluctant bool) Terms {
	p := &v.index.policy
	zone := v.zone(id)
	// If the pod can use only one zone, each node stands in for a zone. The workload then spreads over only StandInNodes
	// nodes. Once that many have a peer, Zone is 1 on every node, so that the other terms decide.
	standInsTaken := v.standIn && v.peerNodes >= p.StandInNodes
	t := Terms{
		Zone: zone.peers > 0 || zone.unknown || standInsTaken,
		Pool: v.poolPeers[v.index.nodes[id].pool] > 0 || reluctant,
		Node: v.nodes[id].peers > 0,
		Host: isHost && !reluctant,
	}
	forZone, forPool, forNode, forHost := p.Weigh(t)
	t.Value = forZone + forPool + forNode + forHost
	return t
}

// Weigh returns what each term adds to the value.
func (p *Policy) Weigh(t Terms) (zone, pool, node, host int32) {
	return -p.ZoneWeight * bit(t.Zone), -p.PoolWeight * bit(t.Pool), -p.NodeWeight * bit(t.Node), p.TenantWeight * bit(t.Host)
}

func bit(b bool) int32 {
	if b {
		return 1
	}
	return 0
}
