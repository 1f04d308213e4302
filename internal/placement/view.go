package placement

import (
	"iter"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// View is the cluster as one pod sees it. It may be read concurrently, and is
// valid until its Index is changed or asked for another View.
type View struct {
	index *Index

	pod   member
	reach Reach
	scope scope
	need  Usage
	// wanted is the nodes' extended resources that the pod asks for.
	wanted    []v1.ResourceName
	rules     []softRule
	aversions []aversion
	// These are whether the Zone or the Pool term ignores the pods that soft rules select.
	zoneRulesLapse, poolRulesLapse bool

	// standIn and slotsByNode are whether each node counts as a zone, for the Zone
	// term and for slots.
	standIn, slotsByNode bool

	zones     []zoneView
	poolPeers []int32
	nodes     []nodeView
	// related is the nodes whose nodeView is not zero.
	related []NodeID
	// peerNodes is how many nodes hold the peers.
	peers, peerNodes int32
	// oldPods counts the pods of the Deployment's other revisions.
	oldPods int32
	// restsOnTwo is whether there are two of those, and no peer is ready.
	restsOnTwo bool
	leavesTies bool
	hasVolume  bool
	// lowestGap is the lowest gap in the slots of any zone, or noGap.
	lowestGap Slot
	// isHost is by NodeID. hostsAreRelated is whether each host is ranked by itself.
	isHost          []bool
	hostsAreRelated bool
	// replaces is the marked pod that steers this one to target, or "".
	replaces string
	target   NodeID
	// inRollouts is nil until InFlux has needed it.
	inRollouts []NodeID
	// isReplacement is whether a marked pod awaits one like this, even past its move's deadline.
	isReplacement bool
}

// nodeView is what one node holds for the pod of a View.
type nodeView struct {
	peers int32
	// asZone is the node as a stand-in for a zone.
	asZone     zoneView
	refused    bool
	usesVolume bool
	related    bool
}

// Surroundings is what a View needs to know that the index does not hold.
type Surroundings struct {
	// PodsOn yields the pods that SetNode was last given for a node, and NamespaceLabels
	// returns those of a namespace. Only a pod with soft rules calls for them.
	PodsOn          func(NodeID) iter.Seq[*v1.Pod]
	NamespaceLabels func(name string) labels.Set
	// RefusedBy is the nodes whose kubelet has just refused a pod of the same owner.
	RefusedBy []string
	// VolumeOn is the nodes that have a ReadWriteOnce claim of the pod in use.
	VolumeOn []string
	// Now decides which moves are past their deadline.
	Now time.Time
}

// View works out, once, all that ranking a node for pod needs. It overwrites the index's previous View. Its cost
// grows with the number of nodes that run the pod's workload, its tenant, or pods that its soft rules select.
func (x *Index) View(pod *v1.Pod, around Surroundings) *View {
	// Bring the fixed order of the nodes, which breaks ties, up to date.
	x.number()
	// Reuse the last view's memory. Only its related nodes have anything to clear.
	v := &x.view
	for _, id := range v.related {
		v.nodes[id] = nodeView{}
	}
	*v = View{
		index:     x,
		pod:       x.policy.member(pod),
		reach:     ReachOf(pod),
		zones:     zeroed(v.zones, len(x.zones.byID)),
		poolPeers: zeroed(v.poolPeers, len(x.pools.byID)),
		nodes:     append(v.nodes, make([]nodeView, len(x.nodes)-len(v.nodes))...),
		related:   v.related[:0],
		isHost:    zeroed(v.isHost, len(x.nodes)),
	}
	v.need = usageOf(pod, ofOnePod(v.reach.requests))
	someNodeOffers := func(name v1.ResourceName) bool { return x.traits.extended[name].nodes > 0 }
	v.wanted = v.reach.wants(someNodeOffers)
	// The reach is what the pod asks of a node, and the scope says which of the index's nodes meet that.
	v.scope = v.scopeOf(v.reach)
	// The order matters from here on. Soft rules and slots depend on what counts as a zone. Soft rules and spot
	// nodes depend on the peers, and spot nodes also on the target of a move.
	v.chooseZones()
	v.avoidTraits(pod)
	v.countPeers()
	if x.policy.SoftRules {
		v.rules = softRulesOf(pod, around.NamespaceLabels)
	}
	if len(v.rules) > 0 {
		v.countSelected(around.PodsOn)
	}
	v.readSlots()
	v.findTarget(pod, around.Now)
	v.avoidSpot(pod)
	v.findHosts()

	for _, name := range around.RefusedBy {
		if id, known := x.ids[name]; known {
			v.relate(id).refused = true
		}
	}
	for _, name := range around.VolumeOn {
		if id, known := x.ids[name]; known {
			v.relate(id).usesVolume = true
			v.hasVolume = true
		}
	}
	return v
}

// rankingCost is how many nodes can be passed over in the time that ranking one takes.
const rankingCost = 64

// findHosts marks the nodes that run a pod of the pod's tenant.
func (v *View) findHosts() {
	hosts := v.index.census.tallies[v.pod.tenant]
	// Few hosts are cheapest to rank one by one, as related nodes. Many are cheaper to rank in batches, which
	// takes a pass over the other nodes. With 5,000 nodes, up to 79 hosts are ranked one by one.
	v.hostsAreRelated = (len(hosts)-1)*rankingCost < len(v.index.ids)
	for _, t := range hosts {
		v.isHost[t.node] = true
		if v.hostsAreRelated {
			v.relate(t.node)
		}
	}
}

// relate marks the node as related to the pod, and returns its nodeView for writing. A related node is ranked by
// itself and not in a batch, and its nodeView is cleared for the next pod.
func (v *View) relate(id NodeID) *nodeView {
	node := &v.nodes[id]
	if !node.related {
		node.related = true
		v.related = append(v.related, id)
	}
	return node
}

// Lookup returns the ID of the named node, if there is one.
func (v *View) Lookup(name string) (NodeID, bool) { return v.index.Lookup(name) }

// Request returns what the pod asks for.
func (v *View) Request() Resources { return v.need.Requested }

// HasTenant reports whether the pod carries a tenant label.
func (v *View) HasTenant() bool { return v.pod.tenant != noGroup }

// WasRefusedBy reports whether the node's kubelet has just refused a pod of the
// same owner.
func (v *View) WasRefusedBy(id NodeID) bool { return v.nodes[id].refused }

// zeroed returns a slice of n zero values, in the memory of s if that is large enough.
func zeroed[T bool | int32 | zoneView](s []T, n int) []T {
	s = slices.Grow(s[:0], n)[:n]
	clear(s)
	return s
}
