package measure

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/spreadpack/spreadpack/internal/placement"
)

// ZoneMap is the zones, by name.
type ZoneMap []MappedZone

// MappedZone is the nodes of one zone, by name.
type MappedZone struct {
	Name  string       `json:"name"`
	Nodes []MappedNode `json:"nodes"`
}

// MappedNode is a node and what runs on it.
type MappedNode struct {
	Name string `json:"name"`
	Pool string `json:"pool,omitempty"`
	// CPUPercent and MemoryPercent are the shares that all its pods ask for.
	CPUPercent    int64 `json:"cpuPercent"`
	MemoryPercent int64 `json:"memoryPercent"`
	// Replicas counts pods by their workload's name.
	Replicas map[string]int `json:"replicas"`
}

// NewZoneMap lists the nodes by zone, each with its load and its replicas. name gives the workload under which a
// pod is counted. A pod for which it returns "" only adds to the load.
func NewZoneMap(policy placement.Policy, nodes []*v1.Node, pods []*v1.Pod, name func(*v1.Pod) string) ZoneMap {
	requested := map[string]placement.Resources{}
	replicas := map[string]map[string]int{}
	for _, node := range nodes {
		replicas[node.Name] = map[string]int{}
	}
	for _, pod := range pods {
		// Skip the pods that are on none of these nodes, and those that are leaving or being moved.
		if on := replicas[pod.Spec.NodeName]; on != nil && !placement.IsReplaced(pod) {
			requested[pod.Spec.NodeName] = requested[pod.Spec.NodeName].Plus(placement.RequestOf(pod))
			if name := name(pod); name != "" {
				on[name]++
			}
		}
	}
	zones := map[string][]MappedNode{}
	zoneOf := policy.Zones(nodes)
	for _, node := range nodes {
		zone := zoneOf(node)
		used := requested[node.Name]
		all := placement.AllocatableOf(node)
		zones[zone] = append(zones[zone], MappedNode{
			Name: node.Name, Pool: policy.Pool(node), Replicas: replicas[node.Name],
			CPUPercent: 100 * used.MilliCPU / max(1, all.MilliCPU), MemoryPercent: 100 * used.Memory / max(1, all.Memory),
		})
	}
	m := ZoneMap{}
	for _, zone := range slices.Sorted(maps.Keys(zones)) {
		slices.SortFunc(zones[zone], func(a, b MappedNode) int { return cmp.Compare(a.Name, b.Name) })
		m = append(m, MappedZone{zone, zones[zone]})
	}
	return m
}

// ShortNames returns a function that gives the shortest unique name of a pod's workload: "web", else "shop/web",
// else "shop/deployment/web". It gives "" for a pod of none of the workloads.
func ShortNames(workloads []*Workload) func(*v1.Pod) string {
	spellings := func(w *Workload) [3]string {
		return [...]string{w.Name, w.Namespace + "/" + w.Name, w.Namespace + "/" + strings.ToLower(w.Kind) + "/" + w.Name}
	}
	uses := map[string]int{}
	for _, w := range workloads {
		for _, spelling := range spellings(w) {
			uses[spelling]++
		}
	}
	names := map[types.UID]string{}
	for _, w := range workloads {
		all := spellings(w)
		// If no spelling is unique, fall back to the first.
		name := all[max(0, slices.IndexFunc(all[:], func(spelling string) bool { return uses[spelling] == 1 }))]
		for _, pod := range w.Pods {
			names[pod.UID] = name
		}
	}
	return func(pod *v1.Pod) string { return names[pod.UID] }
}
