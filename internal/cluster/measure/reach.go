package measure

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/placement"
)

// Reach is the nodes that some pods could use if there were room.
type Reach struct {
	Nodes []*v1.Node
	// values are worked out when they are first asked for.
	values map[string]sets.Set[string]
}

// Among returns the reach of pods that can use just these nodes.
func Among(nodes []*v1.Node) *Reach {
	return &Reach{Nodes: nodes, values: map[string]sets.Set[string]{}}
}

// ReachOf returns the reach of a workload, going by its newest pod. Workloads with the same constraints get the
// same *Reach. A volume limits the reach only if the replicas share it, since a new replica would otherwise get a
// volume of its own anywhere.
func (c *Cluster) ReachOf(ctx context.Context, pods []*v1.Pod) (*Reach, error) {
	var claims []*v1.PersistentVolumeClaim
	if len(pods) > 1 {
		claims = c.SharedClaims(pods)
	}
	nodes, key, err := c.world.Reach(ctx, workload.Newest(pods), claims...)
	if err != nil {
		return nil, err
	}
	if c.reaches[key] == nil {
		c.reaches[key] = c.amongMachines(nodes)
	}
	return c.reaches[key], nil
}

// SharedClaims returns the claims that all of the pods use.
func (c *Cluster) SharedClaims(pods []*v1.Pod) []*v1.PersistentVolumeClaim {
	return slices.DeleteFunc(c.world.ClaimsOf(pods[0]), func(claim *v1.PersistentVolumeClaim) bool {
		return slices.ContainsFunc(pods, func(pod *v1.Pod) bool { return !slices.Contains(c.world.ClaimsOf(pod), claim) })
	})
}

// A Topology divides nodes into domains. Of returns "" for a node that is in none.
type Topology struct {
	name string
	Of   func(*v1.Node) string
}

var eachNode = Topology{"nodes", func(node *v1.Node) string { return node.Name }}

// ZonesOf returns the zones as a profile tells them.
func ZonesOf(profile world.Profile) Topology {
	return Topology{"zones of " + profile.Name, profile.Zone}
}

// PoolsOf returns the pools as a profile tells them.
func PoolsOf(profile world.Profile) Topology {
	return Topology{"pools of " + profile.Name, profile.Policy.Pool}
}

// ByLabel divides nodes by the value of a label.
func ByLabel(key string) Topology {
	return Topology{"label " + key, func(node *v1.Node) string { return node.Labels[key] }}
}

// Domains returns the domains that the reach's nodes are in. It includes "" if some nodes are in none.
func (r *Reach) Domains(t Topology) sets.Set[string] {
	if r.values[t.name] == nil {
		r.values[t.name] = sets.New[string]()
		for _, node := range r.Nodes {
			r.values[t.name].Insert(t.Of(node))
		}
	}
	return r.values[t.name]
}

// Spare returns how many of the reach's domains hold none of the given nodes.
func (r *Reach) Spare(t Topology, nodes []*v1.Node) int {
	domains, taken := r.Domains(t), sets.New[string]()
	for _, node := range nodes {
		if domains.Has(t.Of(node)) {
			taken.Insert(t.Of(node))
		}
	}
	return domains.Len() - taken.Len()
}

// Spread returns how replicas with this reach lie. nodes has the node of each.
func (r *Reach) Spread(profile world.Profile, nodes []*v1.Node) *placement.Spread {
	spread := profile.Policy.NewSpread(r.Domains(ZonesOf(profile)), r.Domains(PoolsOf(profile)), r.Domains(eachNode))
	for _, node := range nodes {
		if !IsDown(node) {
			spread.Add(profile.Site(node), 1)
		}
	}
	return spread
}

// LosesZone reports whether moving a pod's replica between two nodes would leave its
// workload in fewer zones. others must have all its peers, but not the pod that leaves.
func LosesZone(w *world.World, pod *v1.Pod, others []*v1.Pod, from, to *v1.Node) bool {
	profile := w.SpreadProfile(placement.SchedulerOf(pod))
	nodes := NodesOf(w, profile.Policy.PeersOf(pod, others))
	before, _, _ := Among(nil).Spread(profile, append(nodes, from)).Coverage()
	after, _, _ := Among(nil).Spread(profile, append(nodes, to)).Coverage()
	return after.Covered < before.Covered
}
