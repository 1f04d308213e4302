package assess

import (
	"cmp"
	"math"
	"slices"

	v1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/spreadpack/spreadpack/internal/cluster/measure"
	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/placement"
)

// Risk is the workloads that one loss would take down.
type Risk struct {
	Now   []Fragile `json:"now"`
	After []Fragile `json:"after"`
	// Packing leaves as many workloads fragile, but puts more of them in one place.
	WorstNow   Worst `json:"worstNow"`
	WorstAfter Worst `json:"worstAfter"`
}

// Fragile is a workload that has all its replicas in one place.
type Fragile struct {
	workload.ID
	Replicas int `json:"replicas"`
	// Place is the node or the zone.
	Place string `json:"place"`
}

// Worst is the node or zone whose loss would take the most workloads down.
type Worst struct {
	Name      string `json:"name"`
	Workloads int    `json:"workloads"`
}

// fragile returns the workloads that the loss of one node, or of one zone, would leave with no replica.
func (c *cluster) fragile(measured *measure.Cluster) (byNode, byZone []Fragile) {
	byNode, byZone = []Fragile{}, []Fragile{}
	for _, w := range measured.Workloads {
		if !w.IsLasting() || w.Up() == 0 || !c.options.covers(w.Pods[0].Namespace) {
			continue
		}
		// If one loss leaves no replica, all working replicas share that node or zone, so the first replica names it.
		node := slices.DeleteFunc(measure.NodesOf(c.world, w.Pods), measure.IsDown)[0]
		if w.Nodes.LeftAfterWorst == 0 {
			byNode = append(byNode, Fragile{w.ID, w.Up(), node.Name})
		}
		if w.Zones.LeftAfterWorst == 0 {
			byZone = append(byZone, Fragile{w.ID, w.Up(), c.world.SpreadProfile(w.Scheduler).Zone(node)})
		}
	}
	return byNode, byZone
}

// riskOf pairs the fragile workloads of today with those after the commands, and finds the worst loss of each.
func riskOf(now, after []Fragile) Risk {
	return Risk{Now: now, After: after, WorstNow: worstOf(now), WorstAfter: worstOf(after)}
}

// worstOf returns the node or zone that the most fragile workloads depend on.
func worstOf(all []Fragile) (worst Worst) {
	workloads := map[string]int{}
	for _, f := range all {
		workloads[f.Place]++
		if workloads[f.Place] > worst.Workloads {
			worst = Worst{f.Place, workloads[f.Place]}
		}
	}
	return worst
}

// memoryLimits returns, by node, the sum of its pods' memory limits. A pod with none counts with
// its request.
func memoryLimits(w *world.World) map[string]float64 {
	sums := map[string]float64{}
	for _, pod := range world.All[*v1.Pod](w) {
		if workload.IsAtWork(pod) && !placement.IsReplaced(pod) {
			limits := resourcehelper.PodLimits(pod, resourcehelper.PodResourcesOptions{})
			sums[pod.Spec.NodeName] += max(limits.Memory().AsApproximateFloat64(), float64(placement.RequestOf(pod).Memory))
		}
	}
	return sums
}

// Overcommit is the memory limits of a node's pods, in percent of what the node can allocate.
type Overcommit struct {
	Node  string  `json:"node"`
	Now   float64 `json:"nowPercent"`
	After float64 `json:"afterPercent"`
}

// overcommitted returns the nodes whose memory limits have risen and exceed the node, the worst first.
func overcommitted(w *world.World, before map[string]float64) (nodes []Overcommit) {
	after := memoryLimits(w)
	for _, node := range world.All[*v1.Node](w) {
		size := float64(placement.AllocatableOf(node).Memory)
		if size == 0 {
			continue
		}
		percent := Overcommit{node.Name, math.Round(100 * before[node.Name] / size), math.Round(100 * after[node.Name] / size)}
		if percent.After > 100 && percent.After > percent.Now {
			nodes = append(nodes, percent)
		}
	}
	slices.SortFunc(nodes, func(a, b Overcommit) int { return cmp.Or(cmp.Compare(b.After, a.After), cmp.Compare(a.Node, b.Node)) })
	return nodes
}

// withoutRequests returns the running workloads that request no CPU or no memory. The report's figures take them to need none.
func withoutRequests(measured *measure.Cluster) (ids []workload.ID) {
	for _, w := range measured.Workloads {
		request := placement.RequestOf(workload.Newest(w.Pods))
		if w.Replicas > 0 && (request.MilliCPU == 0 || request.Memory == 0) {
			ids = append(ids, w.ID)
		}
	}
	return ids
}
