package placement

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// isPeer reports whether other is a peer of pod. Without a workload label, peers have the same controller. With
// one, they have the same label, and are not of another revision of the pod's own Deployment.
func (p *Policy) isPeer(pod, other member) bool {
	if pod.labelled == noGroup {
		return pod.owner != noGroup && other.owner == pod.owner && other.revision == pod.revision
	}
	return other.labelled == pod.labelled && !p.isOutgoing(pod, uint32(other.owner), other.revision)
}

// isOutgoing reports whether the pods with this owner and revision belong to another revision of pod's own
// Deployment. A rollout is about to remove such pods, so they do not count as peers, unless the policy has
// CountOldRevisions.
func (p *Policy) isOutgoing(pod member, owner uint32, r revision) bool {
	return owner == uint32(pod.owner) && r != pod.revision && !p.CountOldRevisions
}

// PeersOf returns the pods of among that are the pod's peers.
func (p *Policy) PeersOf(pod *v1.Pod, among []*v1.Pod) []*v1.Pod {
	own := p.member(pod)
	return slices.DeleteFunc(slices.Clone(among), func(other *v1.Pod) bool {
		return other.Namespace != pod.Namespace || other.UID == pod.UID || IsReplaced(other) || !p.isPeer(own, p.member(other))
	})
}

// countPeers counts the pod's peers by node, zone and pool. It also counts the old pods, which are those of the
// Deployment's other revisions, and notes their nodes and zones.
func (v *View) countPeers() {
	// If the pod has a workload label, its peers are the pods with that label, less those that its rollout will remove.
	for _, t := range v.index.census.tallies[v.pod.labelled] {
		if !v.index.policy.isOutgoing(v.pod, t.owner, t.revision) {
			v.addPeers(t)
		}
	}
	// Now its owner's pods, in one tally for each node and revision. Those of other revisions are the old pods. The rest
	// are its peers, which the loop above has counted already if it has the label.
	for t := range withoutSlots(v.index.census.tallies[v.pod.owner]) {
		node := v.relate(t.node)
		if t.revision != v.pod.revision {
			v.oldPods += t.pods
			// The node's own flag is kept in asZone, even where nodes do not stand in for zones.
			node.asZone.hasOld = true
			v.realZone(t.node).hasOld = true
		} else if v.pod.labelled == noGroup {
			v.addPeers(t)
		}
	}
	// With two old pods left and no new pod ready, one removal can leave the ready pods in a single zone.
	v.restsOnTwo = v.oldPods == 2 && !slices.ContainsFunc(v.related, v.hasReadyPeer)
}

func (v *View) hasReadyPeer(id NodeID) bool {
	isReadyPeer := func(r resident) bool { return r.isReady && v.index.policy.isPeer(v.pod, r.member) }
	return v.nodes[id].peers > 0 && slices.ContainsFunc(v.index.nodes[id].residents, isReadyPeer)
}

// addPeers counts the pods of a tally as peers: on their node, in its zone and in its pool.
func (v *View) addPeers(t tally) {
	node := v.relate(t.node)
	if node.peers == 0 {
		v.peerNodes++
	}
	v.peers += t.pods
	node.peers += t.pods
	v.addToZone(t.node, t.pods)
	v.addToPool(t.node, t.pods)
}

// addToZone counts pods for the Zone term: both in the node's real zone, and on the node as a stand-in for a zone.
func (v *View) addToZone(id NodeID, pods int32) {
	v.relate(id).asZone.peers += pods
	v.realZone(id).peers += pods
}

// addToPool counts pods for the Pool term. In a cluster with no pool labels at all, it counts nothing.
func (v *View) addToPool(id NodeID, pods int32) {
	if v.index.pools.labelled() > 0 {
		v.poolPeers[v.index.nodes[id].pool] += pods
	}
}

// Counts reports whether other may affect the rank of nodes that it is not on: it has the pod's owner or workload
// label, or a soft rule of the pod selects it.
func (v *View) Counts(other *v1.Pod) bool {
	m := v.index.policy.member(other)
	hasSameOwner := m.owner != noGroup && m.owner == v.pod.owner
	hasSameLabel := m.labelled != noGroup && m.labelled == v.pod.labelled
	return hasSameOwner || hasSameLabel || v.isSelected(other)
}

// CountsOthers reports whether Counts can be true of any pod.
func (v *View) CountsOthers() bool {
	return v.pod.owner != noGroup || v.pod.labelled != noGroup || len(v.rules) > 0
}

// isSelected reports whether any soft rule of the pod selects other.
func (v *View) isSelected(other *v1.Pod) bool {
	return slices.ContainsFunc(v.rules, func(rule softRule) bool { return rule.selects(other) })
}

// A Tie is what another pod is to the pod of a View.
type Tie struct {
	// Peer is whether it is of the same workload.
	Peer bool
	// Zone and Pool are whether it counts for that term: as a peer, or because a
	// soft rule with such a key selects it.
	Zone, Pool bool
	// Keys is the other topology keys of the soft rules that select it.
	Keys []string
}

// TieTo returns how other counts in the placement of the view's pod. A placeholder, or a pod that is being
// replaced, does not count at all.
func (v *View) TieTo(other *v1.Pod) Tie {
	if IsReplaced(other) || IsPlaceholder(other) {
		return Tie{}
	}
	return v.tieTo(other, v.index.policy.member(other))
}

// tieTo returns how other counts in the placement of the view's pod. A peer counts for both the Zone and the Pool
// term. Any pod also counts for the topology key of each soft rule that keeps the view's pod away from it.
//
// m is the groups of other, which must be neither a placeholder nor a pod that is being replaced.
func (v *View) tieTo(other *v1.Pod, m member) Tie {
	policy := &v.index.policy
	peer := policy.isPeer(v.pod, m)
	tie := Tie{Peer: peer, Zone: peer, Pool: peer}
	outgoing := policy.isOutgoing(v.pod, uint32(m.owner), m.revision)
	for _, rule := range v.rules {
		if !rule.repels() || !rule.counts(other, outgoing) {
			continue
		}
		// A rule about zones or pools makes other count like a peer for that term, unless such rules have lapsed.
		// They lapse, and are ignored for the term, if they would leave no zone (or pool) within reach free.
		switch {
		case slices.Contains(policy.ZoneLabels, rule.key):
			tie.Zone = tie.Zone || !v.zoneRulesLapse
		case slices.Contains(policy.PoolLabels, rule.key):
			tie.Pool = tie.Pool || !v.poolRulesLapse
		default:
			tie.Keys = append(tie.Keys, rule.key)
		}
	}
	return tie
}

// countForZone makes the Zone term count the pods that soft rules select, as if they were peers. nodes has one
// entry for each such pod, which is its node.
//
// If the pod has peers, and counting these pods would leave no zone within reach free, the rules lapse and nothing
// is counted. Otherwise Zone would be 1 on every node, and the Host term would draw all the replicas into one
// zone.
func (v *View) countForZone(nodes []NodeID) {
	taken := sets.New[*zoneView]()
	for _, id := range nodes {
		taken.Insert(v.zone(id))
	}
	staysFree := func(id NodeID) bool {
		zone := v.zone(id)
		return zone.peers == 0 && !zone.unknown && !taken.Has(zone)
	}
	v.zoneRulesLapse = len(nodes) > 0 && v.peerNodes > 0 && !v.reachesAny(staysFree)
	if !v.zoneRulesLapse {
		for _, id := range nodes {
			v.addToZone(id, 1)
		}
	}
}

// countForPool makes the Pool term count the pods that soft rules select, as if they were peers. nodes has one entry
// for each such pod, which is its node.
//
// If the pod has peers, and counting these pods would leave no pool within reach free, the rules lapse and nothing
// is counted. Otherwise Pool would be 1 on every node, and would no longer spread the replicas.
func (v *View) countForPool(nodes []NodeID) {
	taken := sets.New[domainID]()
	for _, id := range nodes {
		taken.Insert(v.index.nodes[id].pool)
	}
	staysFree := func(id NodeID) bool {
		pool := v.index.nodes[id].pool
		return v.poolPeers[pool] == 0 && !taken.Has(pool)
	}
	v.poolRulesLapse = len(nodes) > 0 && v.peerNodes > 0 && !v.reachesAny(staysFree)
	if !v.poolRulesLapse {
		for _, id := range nodes {
			v.addToPool(id, 1)
		}
	}
}
