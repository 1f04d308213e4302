// Package measure says how workloads lie in a world: where they could go, and what they cover.
package measure

import (
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/placement"
)

// Cluster is a world at one moment. It is out of date once the world has changed.
type Cluster struct {
	// Workloads is all that have a pod which is neither being replaced nor a node's agent,
	// by namespace and name.
	Workloads []*Workload
	// Everywhere is all nodes but the virtual ones, which are in no workload's reach either.
	Everywhere *Reach

	world *world.World
	// profile names the zones and tenants of the cluster as a whole.
	profile world.Profile
	reaches map[string]*Reach
	virtual sets.Set[string]
	// room is each node's allocatable, less its DaemonSet and mirror pods. free is what all its pods leave.
	room, free map[string]placement.Resources
}

// Workload is pods that are spread as one, and how they lie.
type Workload struct {
	workload.ID
	Scheduler string `json:"scheduler"`
	// Replicas counts the pods that have a node, and Pending the others.
	Replicas int `json:"replicas"`
	Pending  int `json:"pending"`
	// Down is the replicas whose node is down. They cover nothing.
	Down  int                `json:"down,omitempty"`
	Zones placement.Coverage `json:"zones"`
	Pools placement.Coverage `json:"pools"`
	Nodes placement.Coverage `json:"nodes"`

	Pods   []*v1.Pod         `json:"-"`
	Reach  *Reach            `json:"-"`
	Spread *placement.Spread `json:"-"`
}

// Up returns the replicas that are on a working node.
func (w *Workload) Up() int { return w.Replicas - w.Down }

// IsOnOneNode reports whether several replicas share one node without need.
func (w *Workload) IsOnOneNode() bool {
	return w.Up() > 1 && w.Nodes.Covered == 1 && w.Nodes.Reachable > 1
}

// IsLone reports whether the workload serves from one replica.
func (w *Workload) IsLone() bool {
	return len(w.Pods) == 1 && w.Pods[0].Spec.RestartPolicy == v1.RestartPolicyAlways
}

// IsLasting reports whether the workload's pods run indefinitely. It is false for pods that run to an end, as a
// Job's do, which do not stand in for one another.
func (w *Workload) IsLasting() bool {
	return workload.Newest(w.Pods).Spec.RestartPolicy == v1.RestartPolicyAlways
}

// New measures a world: the room on each node, and the reach and spread of each workload.
func New(ctx context.Context, w *world.World) (*Cluster, error) {
	c := &Cluster{
		world: w, profile: w.SpreadProfile(""), reaches: map[string]*Reach{}, virtual: sets.New[string](),
		room: map[string]placement.Resources{}, free: map[string]placement.Resources{},
	}
	nodes := world.All[*v1.Node](w)
	c.findVirtualNodes(nodes)
	c.Everywhere = c.amongMachines(nodes)
	for _, node := range nodes {
		c.room[node.Name] = placement.AllocatableOf(node)
		c.free[node.Name] = c.room[node.Name]
	}
	var replicas []*v1.Pod
	for _, pod := range world.All[*v1.Pod](w) {
		if placement.IsReplaced(pod) {
			continue
		}
		node := pod.Spec.NodeName
		// Every pod takes from what is free. A DaemonSet or mirror pod also takes from the room, and is no replica.
		request := placement.RequestOf(pod)
		c.free[node] = c.free[node].Minus(request)
		if placement.IsNodeAgent(pod) {
			c.room[node] = c.room[node].Minus(request)
		} else {
			replicas = append(replicas, pod)
		}
	}
	for id, pods := range workload.GroupBy(replicas, c.namer(replicas)) {
		measured, err := c.measure(ctx, id, pods)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", id, err)
		}
		c.Workloads = append(c.Workloads, measured)
	}
	return c, nil
}

// namer returns a function that gives the workload ID of any of the pods. Pods may be grouped by a label, whose
// value then names the workload. If two such labels have the same value in one namespace, the workloads are named
// key=value instead, to tell them apart.
func (c *Cluster) namer(pods []*v1.Pod) func(*v1.Pod) workload.ID {
	idOf := func(pod *v1.Pod) (id workload.ID, key string) {
		policy := c.world.SpreadProfile(placement.SchedulerOf(pod)).Policy
		w := policy.WorkloadOf(pod)
		return workload.ID{Kind: w.Kind, Namespace: w.Namespace, Name: w.Name}, w.Label
	}
	labelKeys := map[workload.ID]string{}
	ambiguous := sets.New[workload.ID]()
	for _, pod := range pods {
		id, key := idOf(pod)
		if other, seen := labelKeys[id]; seen && other != key {
			ambiguous.Insert(id)
		}
		labelKeys[id] = key
	}
	return func(pod *v1.Pod) workload.ID {
		id, key := idOf(pod)
		if ambiguous.Has(id) {
			id.Name = key + "=" + id.Name
		}
		return id
	}
}

// measure works out the reach, spread and coverage of one workload from its pods.
func (c *Cluster) measure(ctx context.Context, id workload.ID, pods []*v1.Pod) (*Workload, error) {
	reach, err := c.ReachOf(ctx, pods)
	if err != nil {
		return nil, err
	}
	nodes := NodesOf(c.world, pods)
	w := &Workload{ID: id, Scheduler: placement.SchedulerOf(workload.Newest(pods)), Replicas: len(nodes), Pending: len(pods) - len(nodes), Pods: pods, Reach: reach}
	w.Spread = reach.Spread(c.world.SpreadProfile(w.Scheduler), nodes)
	w.Zones, w.Pools, w.Nodes = w.Spread.Coverage()
	w.Down = w.Replicas - len(slices.DeleteFunc(nodes, IsDown))
	return w, nil
}

// NodesOf returns the node of each pod that has one.
func NodesOf(w *world.World, pods []*v1.Pod) (nodes []*v1.Node) {
	for _, pod := range pods {
		if node := world.Get[*v1.Node](w, "", pod.Spec.NodeName); node != nil {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// Room returns a node's allocatable, less the requests of its DaemonSet and mirror pods.
func (c *Cluster) Room(node *v1.Node) placement.Resources { return c.room[node.Name] }

// Free returns what no pod has asked for on a node.
func (c *Cluster) Free(node string) placement.Resources { return c.free[node] }

// InUse returns the nodes that run more than DaemonSet and mirror pods.
func (c *Cluster) InUse() []*v1.Node {
	return slices.DeleteFunc(slices.Clone(c.Everywhere.Nodes), func(node *v1.Node) bool { return c.free[node.Name] == c.room[node.Name] })
}

// IsDown reports whether the node is unreachable or not ready.
func IsDown(node *v1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(t v1.Taint) bool {
		return t.Key == v1.TaintNodeUnreachable || t.Key == v1.TaintNodeNotReady
	}) || slices.ContainsFunc(node.Status.Conditions, func(c v1.NodeCondition) bool {
		return c.Type == v1.NodeReady && c.Status != v1.ConditionTrue
	})
}
