package placement

import (
	"slices"

	v1 "k8s.io/api/core/v1"
)

// View is the cluster as one pod sees it. It may be read concurrently, and is
// valid until its Index is changed or asked for another View.
type View struct {
	index  *Index
	pod    member
	zoning zoning

	zones     []zoneView
	poolPeers []int32
	nodes     []nodeView
	// related is the nodes with a pod of the same workload, owner or tenant.
	related []NodeID

	// zonesTaken is the number of zones, real or stand-in, that hold a peer.
	zonesTaken int32
	slots      map[zoneSlot]struct{}
}

// zoning is what counts as a zone.
type zoning uint8

const (
	// byLabel: there are at least two zones.
	byLabel zoning = iota
	// byNode: there are not, and each node stands in for one.
	byNode
	// oneZone: there are not, and stand-ins are turned off.
	oneZone
)

type zoneView struct {
	peers int32
	// hasOld is whether the zone holds a pod of another revision of the
	// pod's Deployment.
	hasOld bool
	// hasGap is whether a slot is free below one that is in use.
	hasGap bool
}

type nodeView struct {
	peers   int32
	hasOld  bool
	tenant  bool
	related bool
}

// View works out, once, all that ranking a node for pod needs. Its cost follows
// the nodes of the pod's own workload and tenant, not the cluster's pods.
func (x *Index) View(pod *v1.Pod) *View {
	zones := len(x.zones.byID)
	if x.zoning() == byNode {
		zones = len(x.nodes)
	}
	v := &x.view
	*v = View{
		index:     x,
		pod:       x.policy.member(pod),
		zoning:    x.zoning(),
		zones:     zeroed(v.zones, zones),
		poolPeers: zeroed(v.poolPeers, len(x.pools.byID)),
		nodes:     zeroed(v.nodes, len(x.nodes)),
		related:   v.related[:0],
	}
	for _, t := range x.census.tallies[v.pod.tenant] {
		v.relate(t.node).tenant = true
	}
	for _, t := range x.census.tallies[v.pod.labelled] {
		v.addPeers(t)
	}
	for _, t := range x.census.tallies[v.pod.owner] {
		node := v.relate(t.node)
		if t.revision != v.pod.revision {
			node.hasOld = true
			v.zones[v.zoneOf(t.node)].hasOld = true
		} else if v.pod.labelled == noGroup {
			v.addPeers(t)
		}
	}
	v.readSlots()
	return v
}

func (x *Index) zoning() zoning {
	switch {
	case x.zones.labelled() >= 2:
		return byLabel
	case x.policy.StandInNodes > 0:
		return byNode
	default:
		return oneZone
	}
}

// zoneOf returns the position of the node's zone in v.zones.
func (v *View) zoneOf(id NodeID) domainID {
	switch v.zoning {
	case byLabel:
		return v.index.nodes[id].zone
	case byNode:
		return domainID(id)
	default:
		return 0
	}
}

// isUnknown reports whether zone is the unlabelled nodes of a cluster with
// zones. Such a node may really be in any of them.
func (v *View) isUnknown(zone domainID) bool {
	return v.zoning == byLabel && zone == unlabelled
}

func (v *View) relate(id NodeID) *nodeView {
	node := &v.nodes[id]
	if !node.related {
		node.related = true
		v.related = append(v.related, id)
	}
	return node
}

func (v *View) addPeers(t tally) {
	zone := v.zoneOf(t.node)
	if v.zones[zone].peers == 0 && !v.isUnknown(zone) {
		v.zonesTaken++
	}
	v.zones[zone].peers += t.pods
	v.relate(t.node).peers += t.pods
	if v.index.pools.labelled() > 0 {
		v.poolPeers[v.index.nodes[t.node].pool] += t.pods
	}
}

// SameZone reports whether two nodes are in one zone, real or stand-in.
func (v *View) SameZone(a, b NodeID) bool {
	return v.zoneOf(a) == v.zoneOf(b) && !v.isUnknown(v.zoneOf(a))
}

// HasFreeZone reports whether some labelled zone holds no peer.
func (v *View) HasFreeZone() bool {
	return v.zoning == byLabel && int(v.zonesTaken) < v.index.zones.labelled()
}

// HasTenant reports whether the pod carries a tenant label.
func (v *View) HasTenant() bool { return v.pod.tenant != noGroup }

func zeroed[T int32 | zoneView | nodeView](s []T, n int) []T {
	s = slices.Grow(s[:0], n)[:n]
	clear(s)
	return s
}
