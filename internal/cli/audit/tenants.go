package audit

import (
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/spreadpack/spreadpack/internal/cluster/measure"
	"github.com/spreadpack/spreadpack/internal/placement"
)

// Tenant is how one tenant is packed, over all namespaces.
type Tenant struct {
	Name  string `json:"name"`
	Pods  int    `json:"pods"`
	Nodes int    `json:"nodes"`
	// LowerBound is the fewest usable nodes that would fit the tenant's requests, and still let its
	// most widely spread workload keep its zones.
	LowerBound int `json:"lowerBound"`
}

// tenantUsage sums up one tenant's bound pods, over all namespaces.
type tenantUsage struct {
	pods int
	// inScope is whether any of the pods is in an audited namespace.
	inScope bool
	// hasReplicasDown is whether any of the workloads has a replica on a node that is down.
	hasReplicasDown bool
	// hasStockPods is whether any of the pods has another scheduler, and could opt in to SpreadPack.
	hasStockPods bool
	nodes        sets.Set[string]
	workloads    []*measure.Workload
}

// checkTenants reports how each tenant is packed, and gives advice where a tenant is on at least twice the nodes that it needs.
func (a *auditor) checkTenants() {
	tenants := a.usageByTenant()
	for _, name := range slices.Sorted(maps.Keys(tenants)) {
		usage := tenants[name]
		if !usage.inScope {
			continue
		}
		// fewest is a lower bound on the nodes that the tenant's pods need.
		fewest := a.machines.Fewest(usage.workloads, func(pod *v1.Pod) bool { return a.profile.Policy.Tenant(pod) == name }, nil)
		// The tenant fits the nodes that it is on, so the bound is never above their number.
		tenant := Tenant{Name: name, Pods: usage.pods, Nodes: usage.nodes.Len(), LowerBound: max(1, min(fewest, usage.nodes.Len()))}
		a.Tenants = append(a.Tenants, tenant)
		// A tenant with replicas down gets no advice to pack, since its workloads must recover first.
		if tenant.Nodes >= 2*tenant.LowerBound && !usage.hasReplicasDown {
			a.advise("LooselyPacked", theCluster, Loose{tenant, usage.hasStockPods})
		}
	}
}

// usageByTenant sums up the pods that have a tenant, by the tenant's name. It leaves out those with no node or on a virtual node.
func (a *auditor) usageByTenant() map[string]*tenantUsage {
	tenants := map[string]*tenantUsage{}
	for _, w := range a.measured.Workloads {
		for _, pod := range w.Pods {
			name := a.profile.Policy.Tenant(pod)
			if name == "" || pod.Spec.NodeName == "" || a.measured.IsOnVirtualNode(pod) {
				continue
			}
			if tenants[name] == nil {
				tenants[name] = &tenantUsage{nodes: sets.New[string]()}
			}
			usage := tenants[name]
			usage.pods++
			usage.inScope = usage.inScope || a.covers(pod.Namespace)
			usage.hasReplicasDown = usage.hasReplicasDown || w.Down > 0
			profile, _ := a.Profile(placement.SchedulerOf(pod))
			// hasStockPods is about pods that another scheduler places, and that could opt in to SpreadPack.
			if !usage.hasStockPods && !profile.Spreads {
				usage.hasStockPods = a.mayOptIn(pod)
			}
			usage.nodes.Insert(pod.Spec.NodeName)
			// A workload's pods come in a row, so if it is listed already, it is the last in the list.
			if len(usage.workloads) == 0 || usage.workloads[len(usage.workloads)-1] != w {
				usage.workloads = append(usage.workloads, w)
			}
		}
	}
	return tenants
}
