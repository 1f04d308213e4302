package audit

import (
	"fmt"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/workload"
)

// Tenant is how one tenant is packed, over all namespaces.
type Tenant struct {
	Name  string `json:"name"`
	Pods  int    `json:"pods"`
	Nodes int    `json:"nodes"`
	// LowerBound is the fewest nodes that could hold its requests and still give
	// its widest workload the zones that it has.
	LowerBound int `json:"lowerBound"`
}

type tenantUsage struct {
	pods    int
	inScope bool
	nodes   sets.Set[string]
	// needs is in the order of bounding: millicores, bytes and pods.
	needs  [len(bounding)]int64
	widest int
}

var bounding = [...]v1.ResourceName{v1.ResourceCPU, v1.ResourceMemory, v1.ResourcePods}

func (a *auditor) checkTenants(nodes []*v1.Node, pods []*v1.Pod, inScope func(*v1.Pod) bool) {
	width := map[workload.ID]int{}
	for _, w := range a.Workloads {
		if width[w.ID] = w.Zones.Covered; w.Zones.Reachable < 2 {
			width[w.ID] = min(w.Nodes.Covered, int(a.policy.StandInNodes))
		}
	}
	tenants := map[string]*tenantUsage{}
	for _, pod := range pods {
		name := a.policy.Tenant(pod)
		if name == "" || pod.Spec.NodeName == "" || placement.IsLeaving(pod) || placement.IsNodeAgent(pod) {
			continue
		}
		if tenants[name] == nil {
			tenants[name] = &tenantUsage{nodes: sets.New[string]()}
		}
		t, requests := tenants[name], resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
		t.pods, t.inScope, t.widest = t.pods+1, t.inScope || inScope(pod), max(t.widest, width[a.workloadOf(pod)])
		t.nodes.Insert(pod.Spec.NodeName)
		t.needs[0] += requests.Cpu().MilliValue()
		t.needs[1] += requests.Memory().Value()
		t.needs[2]++
	}

	capacities := runningCapacities(nodes)
	for _, name := range slices.Sorted(maps.Keys(tenants)) {
		t := tenants[name]
		if !t.inScope {
			continue
		}
		tenant := Tenant{Name: name, Pods: t.pods, Nodes: t.nodes.Len(), LowerBound: max(1, t.widest)}
		for i, need := range t.needs {
			enough, _ := slices.BinarySearch(capacities[i], need)
			tenant.LowerBound = max(tenant.LowerBound, min(enough, tenant.Nodes))
		}
		a.Tenants = append(a.Tenants, tenant)
		if tenant.Nodes >= 2*tenant.LowerBound {
			a.Advice = append(a.Advice, Finding{"LooselyPacked", "Tenant " + name,
				fmt.Sprintf("It is on %d nodes, where %d might do.", tenant.Nodes, tenant.LowerBound),
				"Opt its workloads in to SpreadPack, then drain its emptiest nodes."})
		}
	}
}

// runningCapacities returns, for each resource, what the n largest nodes have
// together, at position n.
func runningCapacities(nodes []*v1.Node) (sums [len(bounding)][]int64) {
	for i, name := range bounding {
		var sizes []int64
		for _, node := range nodes {
			size := node.Status.Allocatable[name]
			if name == v1.ResourceCPU {
				sizes = append(sizes, size.MilliValue())
			} else {
				sizes = append(sizes, size.Value())
			}
		}
		slices.Sort(sizes)
		sums[i] = []int64{0}
		for _, size := range slices.Backward(sizes) {
			sums[i] = append(sums[i], sums[i][len(sums[i])-1]+size)
		}
	}
	return sums
}
