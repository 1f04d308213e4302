package capacity

import (
	"iter"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/spreadpack/spreadpack/internal/cluster/measure"
	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/placement"
)

// Agents yields the DaemonSet and mirror pods by their owner. A drain leaves those, and they go with their nodes.
func Agents(w *world.World) iter.Seq2[workload.ID, []*v1.Pod] {
	pods := slices.DeleteFunc(world.All[*v1.Pod](w), func(pod *v1.Pod) bool { return !workload.IsAtWork(pod) || !placement.IsNodeAgent(pod) })
	return workload.GroupBy(pods, workload.Of)
}

// keepForEntrances keeps nodes for each DaemonSet that takes traffic from outside the cluster, such as an ingress
// controller. In each zone where it runs, one of its nodes must stay.
func (n *Needs) keepForEntrances() {
	entrances := slices.DeleteFunc(world.All[*v1.Service](n.world), func(s *v1.Service) bool {
		isExternal := s.Spec.Type == v1.ServiceTypeLoadBalancer || s.Spec.Type == v1.ServiceTypeNodePort
		return !isExternal || len(s.Spec.Selector) == 0
	})
	for id, pods := range Agents(n.world) {
		selectsPods := func(s *v1.Service) bool {
			return s.Namespace == id.Namespace && labels.SelectorFromSet(s.Spec.Selector).Matches(labels.Set(pods[0].Labels))
		}
		if !slices.ContainsFunc(entrances, selectsPods) {
			continue
		}
		nodes := measure.NodesOf(n.world, pods)
		zones := measure.ZonesOf(n.machines.profile)
		runsIt := sets.New(nodes...)
		for _, zone := range sets.List(measure.Among(nodes).Domains(zones)) {
			n.demand.keepSome("the traffic of the "+id.String(), 1, func(node *v1.Node) bool { return runsIt.Has(node) && zones.Of(node) == zone })
		}
	}
}

// keepSystemPools keeps the two nodes that AKS asks of each system node pool.
func (n *Needs) keepSystemPools() {
	const modeLabel, poolLabel = "kubernetes.azure.com/mode", "kubernetes.azure.com/agentpool"
	pools := sets.New[string]()
	for _, node := range n.machines.Nodes {
		if node.Labels[modeLabel] == "system" {
			pools.Insert(node.Labels[poolLabel])
		}
	}
	for _, pool := range sets.List(pools) {
		n.demand.keepSome("a system node pool of AKS", 2, func(node *v1.Node) bool { return node.Labels[modeLabel] == "system" && node.Labels[poolLabel] == pool })
	}
}
