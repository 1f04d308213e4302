package measure

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// IsVirtual reports whether the node stands for a service that runs pods, and not for a
// machine. Its size is made up, or cut to fit its one pod, and emptying it saves nothing.
func IsVirtual(node *v1.Node) bool {
	isProvidersTaint := func(taint v1.Taint) bool { return taint.Key == "virtual-kubelet.io/provider" }
	return node.Labels["type"] == "virtual-kubelet" ||
		node.Labels["eks.amazonaws.com/compute-type"] == "fargate" ||
		node.Labels["liqo.io/type"] == "virtual-node" ||
		metav1.HasLabel(node.ObjectMeta, "node-role.kubernetes.io/virtual-node") ||
		slices.ContainsFunc(node.Spec.Taints, isProvidersTaint)
}

// IsOnVirtualNode reports whether the pod runs on a virtual node. Such a pod counts as a replica, but needs no
// room on any machine.
func (c *Cluster) IsOnVirtualNode(pod *v1.Pod) bool { return c.virtual.Has(pod.Spec.NodeName) }

// findVirtualNodes records which nodes are virtual, and notes for the user that those are left out of the figures.
func (c *Cluster) findVirtualNodes(nodes []*v1.Node) {
	for _, node := range nodes {
		if IsVirtual(node) {
			c.virtual.Insert(node.Name)
		}
	}
	if c.virtual.Len() > 0 {
		c.world.Note("Virtual nodes, such as %s, count as no capacity and are on no map.", slices.Min(c.virtual.UnsortedList()))
	}
}

// amongMachines is Among for those of the nodes that are not virtual.
func (c *Cluster) amongMachines(nodes []*v1.Node) *Reach {
	return Among(slices.DeleteFunc(slices.Clone(nodes), func(node *v1.Node) bool { return c.virtual.Has(node.Name) }))
}
