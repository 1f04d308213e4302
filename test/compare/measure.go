package main

import (
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/spreadpack/spreadpack/test/internal/sandbox"
)

type figure int

const (
	shortOfZones figure = iota
	shortOfPools
	onOneNode
	stuckPods
	nodesInUse
	// lowerBound is the fewest nodes that hold the CPU and cover the zones.
	lowerBound
	// replicated is the workloads with more than one replica.
	replicated
	figures
)

// An outcome is the state of a platform after a stage.
type outcome [figures]int

// measure counts what it sees. While a zone is troubled, no workload is expected
// to be in it, or in a pool that lies wholly inside it.
func measure(layout sandbox.Layout, troubled bool) (o outcome) {
	openZones, openPools := map[string]bool{}, map[string]bool{}
	for _, node := range layout.Nodes {
		if zone := node.Labels[v1.LabelTopologyZone]; !troubled || zone != troubledZone {
			openZones[zone], openPools[node.Labels[sandbox.PoolLabel]] = true, true
		}
	}
	bound := layout.Where(func(pod *v1.Pod) bool { return pod.Spec.NodeName != "" })
	for _, name := range bound.Apps() {
		app := bound.App(name)
		replicas := len(app.Pods)
		o[lowerBound] = max(o[lowerBound], min(replicas, len(openZones)))
		for figure, counts := range map[figure]bool{
			replicated:   replicas > 1,
			shortOfZones: len(app.PerZone()) < min(replicas, len(openZones)),
			shortOfPools: len(app.Per(sandbox.PoolLabel)) < min(replicas, len(openPools)),
			onOneNode:    replicas > 1 && len(app.PerNode()) == 1,
		} {
			if counts {
				o[figure]++
			}
		}
	}
	o[stuckPods] = len(layout.Where(isStuck).Pods)
	o[nodesInUse] = len(bound.PerNode())
	o[lowerBound] = max(o[lowerBound], int((bound.MilliCPU()+nodeCPUs*1000-1)/(nodeCPUs*1000)))
	return o
}

func isStuck(pod *v1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c v1.PodCondition) bool {
		return c.Type == v1.PodScheduled && c.Reason == v1.PodReasonUnschedulable
	})
}
