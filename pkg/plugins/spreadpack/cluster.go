package spreadpack

import (
	"iter"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/spreadpack/spreadpack/internal/placement"
)

// unread is a generation that no NodeInfo has.
const unread = -1

// cluster keeps the index in step with the scheduler's snapshot. The snapshot
// holds assumed pods too, which an informer would show too late for a burst.
type cluster struct {
	index *placement.Index
	// generations and names are in the order of the snapshot's list.
	generations []int64
	names       []string
	// nodes and takenPorts are by placement.NodeID. Few walks read the second.
	nodes      []node
	takenPorts []ports
	// last is the node that was read last. Packing gives one node many pods in a row.
	last reading
}

// A reading is a node's list of pods. The scheduler makes a new list for each generation, and
// a new element for each pod that changes. Only one is kept, since it keeps its pods alive.
type reading struct {
	node string
	pods []fwk.PodInfo
}

// node is a copy of what is needed of a NodeInfo, since the scheduler
// overwrites those in place.
type node struct {
	// position is the node's place in the snapshot's list.
	position int
	// free rules out a full node more cheaply than the filters do. Only the filters admit a pod.
	free placement.Resources
}

// sync updates the index for the nodes that have changed since the last call. The scheduler takes all generations
// from one counter, so an equal generation at a position means the same node, unchanged.
func (c *cluster) sync(infos []fwk.NodeInfo) {
	if len(infos) != len(c.names) {
		c.realign(infos)
	}
	for i, info := range infos {
		if c.generations[i] == generation(info) {
			continue
		}
		// The list has its old length, but another node is at this position.
		if c.names[i] != info.Node().Name {
			c.realign(infos)
		}
		c.read(i, info)
	}
}

// generation returns info.GetGeneration(). It reads the field directly where it can: without an interface call,
// the processor can fetch many nodes from memory at once. That matters because sync calls it for every node in
// every cycle.
func generation(info fwk.NodeInfo) int64 {
	if concrete, ok := info.(*framework.NodeInfo); ok {
		return concrete.Generation
	}
	return info.GetGeneration()
}

// invalidate makes the next sync read every node.
func (c *cluster) invalidate() {
	c.forgetLast()
	for i := range c.generations {
		c.generations[i] = unread
	}
}

// realign rebuilds generations and names after nodes have been added, removed or reordered in the snapshot's list.
// A known node keeps its generation, a new node is marked as unread, and a node that is no longer listed is
// removed from the index.
func (c *cluster) realign(infos []fwk.NodeInfo) {
	c.forgetLast()
	generations := make([]int64, len(infos))
	names := make([]string, len(infos))
	for i, info := range infos {
		generations[i] = unread
		names[i] = info.Node().Name
		if id, known := c.index.Lookup(names[i]); known {
			oldPosition := c.nodes[id].position
			generations[i] = c.generations[oldPosition]
			c.nodes[id].position = i
			// Cross the node off the old list, so that only the removed nodes remain there.
			c.names[oldPosition] = ""
		}
	}
	for _, gone := range c.names {
		if gone != "" {
			c.index.RemoveNode(gone)
		}
	}
	c.generations = generations
	c.names = names
}

// read updates the index, and the cluster's own copy, for the node at a position of the snapshot's list.
func (c *cluster) read(position int, info fwk.NodeInfo) {
	id := c.index.SetNode(info.Node(), c.changes(info), usedOn(info))
	if int(id) == len(c.nodes) {
		// The index has given out a new ID, and did not reuse that of a removed node.
		c.nodes = append(c.nodes, node{})
		c.takenPorts = append(c.takenPorts, nil)
	}
	c.nodes[id] = node{position: position, free: freeOn(info)}
	c.takenPorts[id] = portsTakenOn(info)
	c.generations[position] = info.GetGeneration()
}

// forgetLast drops the remembered list of pods, so that the next call of changes reports all pods as changed.
func (c *cluster) forgetLast() { c.last = reading{} }

// changes returns the node's pods, with the positions at which they may have changed. If the previous call was for
// the same node, those are the positions whose PodInfo is a different object. For any other node, they are all
// positions. Only addresses are compared, so an unchanged pod is never fetched from memory.
func (c *cluster) changes(info fwk.NodeInfo) placement.Pods {
	now := reading{info.Node().Name, info.GetPods()}
	var before []fwk.PodInfo
	if c.last.node == now.node {
		before = c.last.pods
	}
	c.last = now
	pods := placement.Pods{Count: len(now.pods), At: func(position int) *v1.Pod { return now.pods[position].GetPod() }}
	for position, pod := range now.pods {
		if position >= len(before) || !isSame(before[position], pod) {
			pods.Changed = append(pods.Changed, position)
		}
	}
	return pods
}

// isSame reports whether a and b point to the same PodInfo. It compares the concrete pointers, because comparing
// two interface values costs a function call.
func isSame(a, b fwk.PodInfo) bool {
	first, _ := a.(*framework.PodInfo)
	second, _ := b.(*framework.PodInfo)
	return first != nil && first == second
}

func podsOn(info fwk.NodeInfo) iter.Seq[*v1.Pod] {
	return func(yield func(*v1.Pod) bool) {
		for _, pod := range info.GetPods() {
			if !yield(pod.GetPod()) {
				return
			}
		}
	}
}

// usedOn returns what the node's pods request together, both as stated and with defaults for missing requests.
func usedOn(info fwk.NodeInfo) placement.Usage {
	amount := func(r fwk.Resource) placement.Resources {
		return placement.Resources{MilliCPU: r.GetMilliCPU(), Memory: r.GetMemory(), Pods: int64(len(info.GetPods()))}
	}
	return placement.Usage{Requested: amount(info.GetRequested()), Assumed: amount(info.GetNonZeroRequested())}
}
