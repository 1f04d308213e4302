package placement

import (
	"iter"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// isPeer reports whether m is of the pod's workload.
func (v *View) isPeer(m member) bool {
	if v.pod.labelled == noGroup {
		return v.pod.owner != noGroup && m.owner == v.pod.owner && m.revision == v.pod.revision
	}
	return m.labelled == v.pod.labelled && !v.isOutgoing(uint32(m.owner), m.revision)
}

// isOutgoing reports whether a pod is of another revision of the pod's own
// Deployment, and so must not hold its zone against its replacement.
func (v *View) isOutgoing(owner uint32, r revision) bool {
	return owner == uint32(v.pod.owner) && r != v.pod.revision && !v.index.policy.CountOldRevisions
}

// countPeers counts all that isPeer accepts, and finds the other revisions.
func (v *View) countPeers() {
	for _, t := range v.index.census.tallies[v.pod.labelled] {
		if !v.isOutgoing(t.owner, t.revision) {
			v.addPeers(t)
		}
	}
	for _, t := range v.index.census.tallies[v.pod.owner] {
		node := v.relate(t.node)
		if t.revision != v.pod.revision {
			node.asZone.hasOld = true
			v.realZone(t.node).hasOld = true
		} else if v.pod.labelled == noGroup {
			v.addPeers(t)
		}
	}
}

func (v *View) addPeers(t tally) {
	node := v.relate(t.node)
	if node.peers == 0 {
		v.peerNodes++
	}
	node.peers += t.pods
	v.addToZone(t.node, t.pods)
	v.addToPool(t.node, t.pods)
}

func (v *View) addToZone(id NodeID, pods int32) {
	v.relate(id).asZone.peers += pods
	v.realZone(id).peers += pods
}

func (v *View) addToPool(id NodeID, pods int32) {
	if v.index.pools.labelled() > 0 {
		v.poolPeers[v.index.nodes[id].pool] += pods
	}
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

// TieTo returns what other is to the pod.
func (v *View) TieTo(other *v1.Pod) Tie {
	if IsLeaving(other) {
		return Tie{}
	}
	policy := &v.index.policy
	m := policy.member(other)
	peer := v.isPeer(m)
	tie := Tie{Peer: peer, Zone: peer, Pool: peer}
	// A rule that selects the pod itself is about its replicas. One that does not
	// may well mean the old revision, as when green avoids blue.
	outgoing := v.isOutgoing(uint32(m.owner), m.revision)
	for _, rule := range v.rules {
		switch {
		case !rule.selects(other) || outgoing && rule.selectsItsPod:
		case slices.Contains(policy.ZoneLabels, rule.key):
			tie.Zone = true
		case slices.Contains(policy.PoolLabels, rule.key):
			tie.Pool = true
		default:
			tie.Keys = append(tie.Keys, rule.key)
		}
	}
	return tie
}

// countSelected counts the pods that the soft rules select, besides the peers.
func (v *View) countSelected(pods iter.Seq[*v1.Pod]) {
	shunned := map[string]sets.Set[string]{}
	for other := range pods {
		if !slices.ContainsFunc(v.rules, func(rule softRule) bool { return rule.selects(other) }) {
			continue
		}
		id, known := v.index.ids[other.Spec.NodeName]
		if !known {
			continue
		}
		tie := v.TieTo(other)
		if tie.Zone && !tie.Peer {
			v.addToZone(id, 1)
		}
		if tie.Pool && !tie.Peer {
			v.addToPool(id, 1)
		}
		for _, key := range tie.Keys {
			if shunned[key] == nil {
				shunned[key] = sets.New[string]()
			}
			shunned[key].Insert(v.index.nodes[id].api.Labels[key])
		}
	}
	for key, values := range shunned {
		values.Delete("")
		v.avoid(SoftRule, func(n *node) bool { return values.Has(n.api.Labels[key]) })
	}
}
