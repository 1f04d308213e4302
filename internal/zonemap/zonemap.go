// Package zonemap lays out zones, their nodes and the replicas on those.
package zonemap

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/spreadpack/spreadpack/internal/placement"
)

// Rows shows this much, so that a large cluster still fits a few screens.
const (
	maxZones        = 12
	maxNodesPerZone = 10
	namesWidth      = 60
	gaugeWidth      = 10
)

// Map is the zones, by name.
type Map []Zone

// Zone is the nodes of one zone, by name.
type Zone struct {
	Name  string `json:"name"`
	Nodes []Node `json:"nodes"`
}

// Node is a node and what runs on it.
type Node struct {
	Name string `json:"name"`
	Pool string `json:"pool,omitempty"`
	// CPUPercent is the share of its CPU that all its pods ask for.
	CPUPercent int64 `json:"cpuPercent"`
	// Replicas counts pods by their workload's name.
	Replicas map[string]int `json:"replicas"`
}

// New maps nodes and pods. A pod for which name returns "" only takes up CPU.
func New(policy placement.Policy, nodes []*v1.Node, pods []*v1.Pod, name func(*v1.Pod) string) Map {
	milliCPU, replicas := map[string]int64{}, map[string]map[string]int{}
	for _, node := range nodes {
		replicas[node.Name] = map[string]int{}
	}
	for _, pod := range pods {
		if on := replicas[pod.Spec.NodeName]; on != nil && !placement.IsLeaving(pod) {
			requests := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
			milliCPU[pod.Spec.NodeName] += requests.Cpu().MilliValue()
			if name := name(pod); name != "" {
				on[name]++
			}
		}
	}
	zones := map[string][]Node{}
	zoneOf := policy.Zones(nodes)
	for _, node := range nodes {
		zone := zoneOf(node)
		zones[zone] = append(zones[zone], Node{
			Name: node.Name, Pool: policy.Pool(node), Replicas: replicas[node.Name],
			CPUPercent: 100 * milliCPU[node.Name] / max(1, node.Status.Allocatable.Cpu().MilliValue()),
		})
	}
	m := Map{}
	for _, zone := range slices.Sorted(maps.Keys(zones)) {
		slices.SortFunc(zones[zone], func(a, b Node) int { return cmp.Compare(a.Name, b.Name) })
		m = append(m, Zone{zone, zones[zone]})
	}
	return m
}

// Rows returns the map as a table, with a heading.
func (m Map) Rows() [][]string {
	rows := [][]string{{"ZONE", "NODE", "POOL", "CPU", "REPLICAS"}}
	for _, zone := range m[:min(len(m), maxZones)] {
		nodes, heading := zone.Nodes, cmp.Or(zone.Name, "(none)")
		if len(nodes) > maxNodesPerZone {
			nodes = slices.Clone(nodes)
			slices.SortStableFunc(nodes, func(a, b Node) int { return len(b.Replicas) - len(a.Replicas) })
		}
		for _, node := range nodes[:min(len(nodes), maxNodesPerZone)] {
			rows, heading = append(rows, []string{heading, node.Name, node.Pool, node.gauge(), node.names()}), ""
		}
		if rest := nodes[min(len(nodes), maxNodesPerZone):]; len(rest) > 0 {
			inUse := len(slices.DeleteFunc(slices.Clone(rest), func(n Node) bool { return len(n.Replicas) == 0 }))
			rows = append(rows, []string{"", fmt.Sprintf("+%d nodes", len(rest)), "", "", fmt.Sprintf("%d of them with replicas", inUse)})
		}
	}
	if len(m) > maxZones {
		rows = append(rows, []string{fmt.Sprintf("+%d zones", len(m)-maxZones), "", "", "", ""})
	}
	return rows
}

func (n Node) gauge() string {
	filled := int(max(0, min(gaugeWidth, (n.CPUPercent*gaugeWidth+99)/100)))
	return strings.Repeat("█", filled) + strings.Repeat("·", gaugeWidth-filled)
}

func (n Node) names() string {
	var names []string
	for _, name := range slices.Sorted(maps.Keys(n.Replicas)) {
		if len(names) > 0 && len(strings.Join(names, " "))+len(name) > namesWidth {
			names = append(names, fmt.Sprintf("+%d more", len(n.Replicas)-len(names)))
			break
		}
		if count := n.Replicas[name]; count > 1 {
			name = fmt.Sprintf("%s×%d", name, count)
		}
		names = append(names, name)
	}
	return strings.Join(names, " ")
}
