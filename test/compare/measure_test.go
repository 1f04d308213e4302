package main

import (
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/spreadpack/spreadpack/test/internal/sandbox"
)

func TestMeasure(t *testing.T) {
	layout := sandbox.Layout{Nodes: map[string]*v1.Node{}}
	for _, node := range sandbox.Grid(zones, []string{"blue", "green"}, 2, nodeCPUs) {
		layout.Nodes[node.Name] = node
	}
	for app, nodes := range map[string][]string{
		"spread":    {"a-1", "b-2", "c-1"},
		"two-zones": {"a-1", "b-1", "b-1"},
		"stacked":   {"a-1", "a-1"},
		"single":    {"b-1", ""},
	} {
		for _, node := range nodes {
			template := sandbox.Template(app, "", 2000)
			pod := v1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
			if pod.Spec.NodeName = node; node == "" {
				pod.Status.Conditions = []v1.PodCondition{{Type: v1.PodScheduled, Reason: v1.PodReasonUnschedulable}}
			}
			layout.Pods = append(layout.Pods, pod)
		}
	}

	want := outcome{replicated: 3, shortOfZones: 2, shortOfPools: 2, onOneNode: 1, stuckPods: 1, nodesInUse: 4, lowerBound: 3}
	if got := outcomeOf(layout, false); got != want {
		t.Errorf("got %v, want %v", got, want)
	}
	want[shortOfZones] = 1
	if got := outcomeOf(layout, true); got != want {
		t.Errorf("with a troubled zone, got %v, want %v", got, want)
	}
}
