package measure

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// ZonesDown returns the zones in which every node is down, and at least one is unreachable or has workload pods.
// The second condition leaves out a new zone, whose nodes have only just joined and are not ready yet.
func (c *Cluster) ZonesDown() []string {
	lost := sets.New[string]()
	// Nodes with no zone label are no zone that could be down.
	working := sets.New("")
	for _, node := range c.Everywhere.Nodes {
		isUnreachable := slices.ContainsFunc(node.Spec.Taints, func(t v1.Taint) bool { return t.Key == v1.TaintNodeUnreachable })
		// room already leaves out the DaemonSet and mirror pods, so any difference comes from other pods.
		hasWorkloadPods := c.free[node.Name] != c.room[node.Name]
		switch zone := c.profile.Zone(node); {
		case !IsDown(node):
			working.Insert(zone)
		case isUnreachable || hasWorkloadPods:
			lost.Insert(zone)
		}
	}
	return sets.List(lost.Difference(working))
}
