package placement

import (
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
)

// anyZone is what IONOS writes on nodes that were not given a zone.
const anyZone = "AUTO"

// Zones returns a function that gives the zone of any of a cluster's nodes, or "".
//
// It takes the whole cluster to tell. AKS labels a node that is in no zone with
// the number of its fault domain, while other clouds number their real zones.
func (p *Policy) Zones(nodes []*v1.Node) func(*v1.Node) string {
	hasNames := slices.ContainsFunc(nodes, func(node *v1.Node) bool {
		value := p.zoneValue(node)
		return value != "" && !isNumber(value)
	})
	return func(node *v1.Node) string {
		if value := p.zoneValue(node); !hasNames || !isNumber(value) {
			return value
		}
		return ""
	}
}

// zoneValue returns the value of the node's zone label, or "" if it has none or has anyZone.
func (p *Policy) zoneValue(node *v1.Node) string {
	if value := firstValue(node.Labels, p.ZoneLabels); value != anyZone {
		return value
	}
	return ""
}

func isNumber(value string) bool { return value != "" && strings.Trim(value, "0123456789") == "" }

// zoneCount returns how many zones the cluster has. As in Policy.Zones, bare numbers count only if no zone has a
// name.
func (x *Index) zoneCount() int {
	if named := x.zones.labelled() - x.zones.numbered; named > 0 {
		return named
	}
	return x.zones.numbered
}

// zoneOf returns the node's zone, or unlabelled. As in Policy.Zones, a bare number beside named zones counts as no
// zone. So does a cluster's only zone, since it separates no nodes.
func (x *Index) zoneOf(id NodeID) domainID {
	zone := x.nodes[id].zone
	hasNames := x.zones.numbered < x.zones.labelled()
	isFaultDomain := hasNames && x.zones.byID[zone].isNumber
	if isFaultDomain || x.zoneCount() < 2 {
		return unlabelled
	}
	return zone
}

// zoneView is what one zone, real or stand-in, holds for a pod.
type zoneView struct {
	peers int32
	// unknown is whether this is the unlabelled nodes of a cluster with zones.
	// Such a node may really be in any of them.
	unknown bool
	// hasOld is whether the zone holds another revision of the pod's Deployment.
	hasOld bool
	// hasGap is whether a slot is free below one that is in use.
	hasGap bool
	// freeSlot is the lowest, or 0 if none is in use.
	freeSlot Slot
}

// nodesStandIn reports whether each node counts as a zone. Otherwise Host would stack
// all the replicas of a pod that has only one zone on one node.
func (p *Policy) nodesStandIn(reachesTwoZones bool) bool {
	return p.StandInNodes > 0 && !reachesTwoZones
}

// chooseZones decides what counts as a zone for the pod: the real zones, or each node if the pod can reach fewer
// than two of those.
func (v *View) chooseZones() {
	v.zones[unlabelled].unknown = v.index.zoneCount() >= 2
	v.standIn = v.index.policy.nodesStandIn(v.reachesTwoZones(v.scope))
	// Slots outlast an outage, so they stay with zones that are only out of service.
	v.slotsByNode = v.standIn && !v.reachesTwoZones(v.scopeOf(v.reach.onceRecovered()))
}

// reachesTwoZones reports whether the scope has nodes in at least two real zones. It stops at the second zone, so
// it nearly always looks at only a few nodes.
func (v *View) reachesTwoZones(s scope) bool {
	if v.index.zoneCount() < 2 {
		return false
	}
	firstZone := unlabelled
	for id := range NodeID(len(v.index.nodes)) {
		if !v.canUse(s, id) {
			continue
		}
		zone := v.index.zoneOf(id)
		if zone == unlabelled || zone == firstZone {
			continue
		}
		if firstZone != unlabelled {
			return true
		}
		firstZone = zone
	}
	return false
}

// zone returns what counts as the node's zone for the Zone term.
func (v *View) zone(id NodeID) *zoneView {
	if v.standIn {
		return &v.nodes[id].asZone
	}
	return v.realZone(id)
}

// slotZone returns the zone within which the node's slots are numbered.
func (v *View) slotZone(id NodeID) *zoneView {
	if v.slotsByNode {
		return &v.nodes[id].asZone
	}
	return v.realZone(id)
}

// realZone returns the node's real zone, even where nodes stand in for zones.
func (v *View) realZone(id NodeID) *zoneView { return &v.zones[v.index.zoneOf(id)] }

// NodesStandIn reports whether each node counts as a zone.
func (v *View) NodesStandIn() bool { return v.standIn }

// SameZone reports whether two nodes are in one zone, real or stand-in.
func (v *View) SameZone(a, b NodeID) bool { return v.zone(a) == v.zone(b) && !v.zone(a).unknown }

// LeavesAZone reports whether placing the pod on this node would pass over a zone: the node's own zone has a peer or is
// unknown, while some zone of the cluster has no peer yet. It goes by real zones, even where nodes stand in for them.
func (v *View) LeavesAZone(id NodeID) bool {
	own := v.realZone(id)
	gainsAZone := own.peers == 0 && !own.unknown
	// Slots are counted by node only for a pod that could not reach a second zone even if all nodes were in service.
	hasNoOtherZone := v.slotsByNode
	if gainsAZone || hasNoOtherZone {
		return false
	}
	zonesWithPeer := 0
	for _, zone := range v.zones {
		if zone.peers > 0 && !zone.unknown {
			zonesWithPeer++
		}
	}
	return zonesWithPeer < v.index.zoneCount()
}
