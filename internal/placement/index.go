package placement

import (
	"iter"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// A NodeID stands for a node for as long as the node is in the index.
type NodeID int32

// Index counts pods by workload, tenant and node. An update costs as much as
// the pods of one node. It is not safe for concurrent use.
type Index struct {
	policy Policy

	ids   map[string]NodeID
	nodes []node
	free  []NodeID

	zones  domains
	pools  domains
	census census
	pods   int

	// view and scratch are reused, so that a decision leaves little garbage.
	view    View
	scratch []member
}

type node struct {
	zone domainID
	pool domainID
	// residents is what the node has added to the census.
	residents []member
	// held is the slots of pods that are on the node but not yet annotated.
	held map[types.UID]Slot
}

// Size is how much an Index holds.
type Size struct {
	Nodes  int
	Pods   int
	Groups int
}

// NewIndex returns an empty index that reads labels as policy says.
func NewIndex(policy Policy) *Index {
	return &Index{
		policy: policy,
		ids:    map[string]NodeID{},
		zones:  newDomains(),
		pools:  newDomains(),
		census: census{tallies: map[group][]tally{}},
	}
}

// Size returns how much the index holds.
func (x *Index) Size() Size {
	return Size{Nodes: len(x.ids), Pods: x.pods, Groups: len(x.census.tallies)}
}

// Lookup returns the ID of the named node, if the index has it.
func (x *Index) Lookup(name string) (NodeID, bool) {
	id, known := x.ids[name]
	return id, known
}

// SetNode replaces what the index knows of a node and the pods on it.
func (x *Index) SetNode(apiNode *v1.Node, pods iter.Seq[*v1.Pod]) NodeID {
	id, known := x.ids[apiNode.Name]
	if !known {
		id = allocate(&x.nodes, &x.free)
		x.ids[apiNode.Name] = id
	}
	_, zone := firstLabel(apiNode.Labels, x.policy.ZoneLabels)
	_, pool := firstLabel(apiNode.Labels, x.policy.PoolLabels)
	x.setDomains(id, zone, pool)

	n := &x.nodes[id]
	held := n.held
	n.held = nil
	x.scratch = x.scratch[:0]
	for pod := range pods {
		if isLeaving(pod) {
			continue
		}
		r := x.policy.member(pod)
		if isNodeAgent(pod) {
			r.tenant = noGroup
		}
		if r.revision != notReplicaSet {
			r.slot = n.readSlot(pod, held)
		}
		if r != (member{}) {
			x.scratch = append(x.scratch, r)
		}
	}
	x.setResidents(id, x.scratch)
	return id
}

// RemoveNode forgets a node and the pods on it.
func (x *Index) RemoveNode(name string) {
	id, known := x.ids[name]
	if !known {
		return
	}
	x.setResidents(id, nil)
	x.setDomains(id, "", "")
	x.nodes[id] = node{}
	delete(x.ids, name)
	x.free = append(x.free, id)
}

func (x *Index) setDomains(id NodeID, zone, pool string) {
	n := &x.nodes[id]
	oldZone, oldPool := n.zone, n.pool
	n.zone, n.pool = x.zones.join(zone), x.pools.join(pool)
	x.zones.leave(oldZone)
	x.pools.leave(oldPool)
}

func (x *Index) setResidents(id NodeID, residents []member) {
	old := x.nodes[id].residents
	// Most updates add or remove one pod and leave the others in their places.
	for i, r := range residents {
		if i >= len(old) || old[i] != r {
			x.count(id, r, +1)
		}
	}
	for i, r := range old {
		if i >= len(residents) || residents[i] != r {
			x.count(id, r, -1)
		}
	}
	x.pods += len(residents) - len(old)
	x.nodes[id].residents = slices.Clone(residents)
}

func (x *Index) count(id NodeID, r member, pods int32) {
	x.census.count(r.tenant, tally{node: id, pods: pods})
	x.census.count(r.labelled, tally{node: id, pods: pods})
	x.census.count(r.owner, tally{node: id, revision: r.revision, slot: r.slot, pods: pods})
}
