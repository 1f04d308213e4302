package diagnose

import (
	"slices"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	v1 "k8s.io/api/core/v1"

	"github.com/spreadpack/spreadpack/internal/cluster/measure"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/placement"
)

// KarpenterLabel is on every node that Karpenter has made.
const KarpenterLabel = "karpenter.sh/nodepool"

// HasKarpenter reports whether any of the nodes is Karpenter's.
func HasKarpenter(reach *measure.Reach) bool {
	pools := reach.Domains(measure.ByLabel(KarpenterLabel))
	// The nodes without the label form the domain "", which does not count.
	return pools.Len() > 1 || (pools.Len() == 1 && !pools.Has(""))
}

// HasClusterAutoscaler reports whether the cluster shows any sign of the cluster autoscaler: its Lease, its status
// ConfigMap, its pod, or one of its taints. The pod alone would not do, since a managed cluster hides it.
func HasClusterAutoscaler(cluster *world.World) bool {
	const name = "cluster-autoscaler"
	isTainted := func(node *v1.Node) bool {
		return slices.ContainsFunc(node.Spec.Taints, func(t v1.Taint) bool { return strings.HasSuffix(t.Key, "ClusterAutoscaler") })
	}
	return slices.ContainsFunc(world.All[*coordinationv1.Lease](cluster), func(lease *coordinationv1.Lease) bool { return lease.Name == name }) ||
		slices.ContainsFunc(world.All[*v1.ConfigMap](cluster), func(status *v1.ConfigMap) bool { return status.Name == name+"-status" }) ||
		slices.ContainsFunc(world.All[*v1.Pod](cluster), func(pod *v1.Pod) bool { return strings.Contains(pod.Name, name) && !placement.IsLeaving(pod) }) ||
		slices.ContainsFunc(world.All[*v1.Node](cluster), isTainted)
}

// EndsWithANewNode reports whether one more node like the others would take the pod.
func (c Cause) EndsWithANewNode() bool {
	if skewed, isSkew := c.Fact.(Skewed); isSkew {
		// A new node is a new domain only for rules about the hostname. It helps even if a tainted node is the
		// emptiest domain, since it ties with that node.
		return !slices.ContainsFunc(skewed.Rules, func(rule Skew) bool { return rule.TopologyKey != v1.LabelHostname })
	}
	// A new node has no pod to repel this one, and no host port in use.
	repelled, _ := c.Fact.(Repelled)
	_, byPort := c.Fact.(PortsTaken)
	return byPort || repelled.Key == v1.LabelHostname
}
