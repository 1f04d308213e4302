package spreadpack

import (
	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/spreadpack/spreadpack/internal/placement"
)

// unread is a generation that no NodeInfo has.
const unread = -1

// cluster keeps the index in step with the scheduler's snapshot. The snapshot
// holds assumed pods too, which an informer would show too late for a burst.
type cluster struct {
	index *placement.Index
	// generations and nodes are in the order of the snapshot's list.
	generations []int64
	nodes       []node
}

// node is a copy of what is needed of a NodeInfo, since the scheduler
// overwrites those in place.
type node struct {
	name string
	id   placement.NodeID
	room room
}

func newCluster(policy placement.Policy) *cluster {
	return &cluster{index: placement.NewIndex(policy)}
}

// sync reads the nodes that changed since the last call. Generations come from
// one counter for all nodes, so an equal one means the same node, unchanged.
func (c *cluster) sync(infos []fwk.NodeInfo) {
	if len(infos) != len(c.nodes) {
		c.realign(infos)
	}
	for i, info := range infos {
		if c.generations[i] == info.GetGeneration() {
			continue
		}
		if c.nodes[i].name != info.Node().Name {
			c.realign(infos)
		}
		c.read(i, info)
	}
}

// invalidate makes the next sync read every node.
func (c *cluster) invalidate() {
	for i := range c.generations {
		c.generations[i] = unread
	}
}

// realign follows a list in which nodes have come, gone or moved.
func (c *cluster) realign(infos []fwk.NodeInfo) {
	before := make(map[string]int, len(c.nodes))
	for i := range c.nodes {
		before[c.nodes[i].name] = i
	}
	generations, nodes := make([]int64, len(infos)), make([]node, len(infos))
	for i, info := range infos {
		name := info.Node().Name
		generations[i], nodes[i] = unread, node{name: name}
		if was, known := before[name]; known {
			generations[i], nodes[i] = c.generations[was], c.nodes[was]
			delete(before, name)
		}
	}
	for gone := range before {
		c.index.RemoveNode(gone)
	}
	c.generations, c.nodes = generations, nodes
}

func (c *cluster) read(i int, info fwk.NodeInfo) {
	c.generations[i] = info.GetGeneration()
	c.nodes[i].room = roomOf(info)
	c.nodes[i].id = c.index.SetNode(info.Node(), func(yield func(*v1.Pod) bool) {
		for _, pod := range info.GetPods() {
			if !yield(pod.GetPod()) {
				return
			}
		}
	})
}
