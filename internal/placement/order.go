package placement

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"
)

// Order is a node's place in the order that breaks the last ties. It is the same for all pods, and
// does not follow how full a node is, which changes as old pods leave. So each rollout takes its pods
// further to the front, and the nodes at the back run empty.
//
// It is read from the cluster alone, so every leader and every dry run finds the same one.
type Order struct {
	tenure tenure
	// turn is how many nodes of its lane are older. The zones take turns, or the pods that
	// could go to any zone would fill one, and leave no room there for the pods that need it.
	turn int32
	// seniority is how many nodes of the cluster are older. An autoscaler's new nodes come last.
	seniority int32
}

// Compare returns a negative number if o is filled before other.
func (o Order) Compare(other Order) int {
	switch {
	case o.tenure != other.tenure:
		return int(o.tenure) - int(other.tenure)
	case o.turn != other.turn:
		return int(o.turn - other.turn)
	}
	return int(o.seniority - other.seniority)
}

// A tenure is how sure a node is to be paid for, whatever is placed next.
type tenure uint8

const (
	staysAnyway tenure = iota
	inUse
	unused
)

// Order returns the node's place in the order that breaks the last ties.
func (v *View) Order(id NodeID) Order {
	n := &v.index.nodes[id]
	o := Order{tenure: unused, turn: n.turn, seniority: n.seniority}
	switch {
	case n.isAskedToStay || n.roles[anchor] > 0:
		o.tenure = staysAnyway
	case n.roles[movable] > 0:
		o.tenure = inUse
	}
	return o
}

// LeaveTies leaves the order out of all ranks, for a pod about which another scorer has more to say.
func (v *View) LeaveTies() { v.leavesTies = true }

// anchorsItsNode reports whether the pod will keep its node in use indefinitely: it does not run to an end, and
// rebalancing would not move it by default, because it has no ReplicaSet or has asked to stay.
func anchorsItsNode(pod *v1.Pod, m member) bool {
	return !RunsToAnEnd(pod) && (m.revision == notReplicaSet || AskedToStay(pod) != "")
}

// enlist inserts a node into byAge, which is sorted by creation time and then by name.
func (x *Index) enlist(id NodeID) {
	at, _ := slices.BinarySearchFunc(x.byAge, x.nodes[id].api, func(other NodeID, own *v1.Node) int {
		node := x.nodes[other].api
		return cmp.Or(node.CreationTimestamp.Compare(own.CreationTimestamp.Time), cmp.Compare(node.Name, own.Name))
	})
	x.byAge = slices.Insert(x.byAge, at, id)
	x.isNumbered = false
}

// delist removes a node from byAge.
func (x *Index) delist(id NodeID) {
	x.byAge = slices.DeleteFunc(x.byAge, func(other NodeID) bool { return other == id })
	x.isNumbered = false
}

// A lane is the nodes of a zone that are counted together. Those that most pods
// cannot use are counted apart, or they would put off the turns of the others.
type lane struct {
	zone, system domainID
	isDedicated  bool
}

// number works out each node's seniority, which is how many nodes are older, and its turn, which is how many nodes
// of its lane are older. It does nothing if the numbers are still current. For example, nodes in the zones a, a and
// b, oldest first, get the seniorities 0, 1 and 2, and the turns 0, 1 and 0.
func (x *Index) number() {
	if x.isNumbered {
		return
	}
	turns := map[lane]int32{}
	for seniority, id := range x.byAge {
		n := &x.nodes[id]
		n.seniority = int32(seniority)
		own := lane{n.zone, n.system, n.isDedicated}
		n.turn = turns[own]
		turns[own]++
	}
	x.isNumbered = true
}
