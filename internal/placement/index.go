package placement

import (
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// A NodeID stands for a node for as long as the node is in the index. IDs are
// dense: a new node gets one that was given up, or else the next in turn.
type NodeID int32

// Index counts pods by workload, tenant and node. An update costs as much as
// the pods that have changed. It is not safe for concurrent use.
type Index struct {
	policy Policy

	ids   map[string]NodeID
	nodes []node
	free  []NodeID
	// byAge has the nodes, oldest first. isNumbered is whether their turns and seniorities follow it.
	byAge      []NodeID
	isNumbered bool

	zones   domains
	pools   domains
	systems domains
	cells   map[cell][]NodeID
	traits  traitCounts
	census  census
	pods    int
	// steers is the open moves, by the node of the marked pod.
	steers           map[NodeID][]steer
	withPlaceholders sets.Set[NodeID]
	// These hold only what pods have asked about.
	groupings  map[string]*grouping
	sieve      sieve
	selections selections

	// view is reused, so that a decision leaves little garbage.
	view View
}

// node is what the index keeps of one node.
type node struct {
	// api is nil while the node's ID is free.
	api *v1.Node
	cell
	traits
	// spare is what pods may still take before they eat the headroom.
	spare Usage
	// These are its part of Order.
	turn, seniority int32
	// residents is what the node has added to the census, in the order of its pods. roles counts them.
	residents    []resident
	roles        [roleCount]int32
	placeholders []placeholder
	// reserved is the slots of pods that are on the node but not yet annotated.
	reserved map[types.UID]reservation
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
		policy:  policy,
		ids:     map[string]NodeID{},
		zones:   newDomains(),
		pools:   newDomains(),
		systems: newDomains(),
		cells:   map[cell][]NodeID{},
		traits:  traitCounts{extended: map[v1.ResourceName]offer{}},
		census:  census{tallies: map[group][]tally{}},
		steers:  map[NodeID][]steer{},

		withPlaceholders: sets.New[NodeID](),
		groupings:        map[string]*grouping{},
		sieve:            sieve{keys: sets.New[string]()},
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

// SetNode replaces what the index knows of a node, of the pods on it, and of what they use together. It adds a node
// that is new, and returns the node's ID. A node that has changed must be a new object, since only the pointers are
// compared.
func (x *Index) SetNode(apiNode *v1.Node, pods Pods, used Usage) NodeID {
	id, known := x.ids[apiNode.Name]
	if !known {
		id = allocate(&x.nodes, &x.free)
		x.ids[apiNode.Name] = id
	}
	n := &x.nodes[id]
	if n.api != apiNode {
		x.describe(id, apiNode)
	}
	x.setPods(id, pods)

	// A placeholder gives its room to any pod, so that room counts as free.
	for _, p := range n.placeholders {
		used = used.Minus(p.Usage)
	}
	n.spare = Usage{Requested: n.usable.Minus(used.Requested), Assumed: n.usable.Minus(used.Assumed)}
	if len(n.placeholders) > 0 {
		x.withPlaceholders.Insert(id)
	} else {
		x.withPlaceholders.Delete(id)
	}
	return id
}

// describe updates what the index knows from the Node object itself, apart from the node's pods: its cell (zone,
// pool and operating system), its place in the list by age, its traits and its groupings.
func (x *Index) describe(id NodeID, apiNode *v1.Node) {
	n := &x.nodes[id]
	zone := x.policy.zoneValue(apiNode)
	pool := x.policy.Pool(apiNode)
	system := string(OSOf(apiNode))
	before := n.api
	n.api = apiNode
	// File the node anew if it is new, if its cell has changed, or if it was deleted and created again under the
	// same name, which changes its age.
	if before == nil || !x.inCell(id, zone, pool, system) || !before.CreationTimestamp.Equal(&apiNode.CreationTimestamp) {
		if before != nil {
			x.leaveCell(id)
			x.delist(id)
		}
		x.joinCell(id, zone, pool, system)
		x.enlist(id)
	}
	// Take the old traits out of the cluster's counts, and put the new ones in.
	x.traits.add(n.traits, -1)
	wasDedicated := n.isDedicated
	n.traits = x.policy.traitsOf(apiNode)
	if n.isDedicated != wasDedicated {
		// Dedicated nodes are numbered apart from the others, so the order of the nodes must be worked out again.
		x.isNumbered = false
	}
	x.traits.add(n.traits, +1)
	x.regroup(id, apiNode)
}

// RemoveNode forgets a node and the pods on it.
func (x *Index) RemoveNode(name string) {
	id, known := x.ids[name]
	if !known {
		return
	}
	x.setPods(id, Pods{})
	x.leaveCell(id)
	x.delist(id)
	x.traits.add(x.nodes[id].traits, -1)
	x.regroup(id, nil)
	x.nodes[id] = node{}
	delete(x.ids, name)
	x.withPlaceholders.Delete(id)
	x.free = append(x.free, id)
}
