package main

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	v1 "k8s.io/api/core/v1"

	"github.com/spreadpack/spreadpack/test/internal/sandbox"
)

// draw prints each zone's nodes with their CPU in use and their replicas, and
// then what that comes to.
func draw(w io.Writer, layout sandbox.Layout) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "  ZONE\tNODE\tPOOL\tCPU\tREPLICAS")
	zones := map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(layout.Nodes)) {
		node := layout.Nodes[name]
		zone, heading := node.Labels[v1.LabelTopologyZone], ""
		if !zones[zone] {
			zones[zone], heading = true, zone
		}
		here := layout.On(name)
		fmt.Fprintf(table, "  %s\t%s\t%s\t%s\t%s\n", heading, name, node.Labels[sandbox.PoolLabel], gauge(node, here.MilliCPU()), replicas(here))
	}

	covered := 0
	for _, app := range layout.Apps() {
		if pods := layout.App(app); len(pods.PerZone()) == min(len(pods.Pods), len(zones)) {
			covered++
		}
	}
	fmt.Fprintf(table, "\n  %d pods on %d of %d nodes; %d of %d Deployments are in as many zones as they can be.\n",
		len(layout.Pods), len(layout.PerNode()), len(layout.Nodes), covered, len(layout.Apps()))
	return table.Flush()
}

func gauge(node *v1.Node, used int64) string {
	const width = 10
	total := node.Status.Allocatable.Cpu().MilliValue()
	filled := int((used*width + total - 1) / total)
	return strings.Repeat("█", filled) + strings.Repeat("·", width-filled)
}

func replicas(onNode sandbox.Layout) string {
	var names []string
	for _, app := range onNode.Apps() {
		if n := len(onNode.App(app).Pods); n > 1 {
			app = fmt.Sprintf("%s×%d", app, n)
		}
		names = append(names, app)
	}
	return strings.Join(names, " ")
}
