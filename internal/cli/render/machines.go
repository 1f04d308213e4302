package render

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/spreadpack/spreadpack/internal/cli/assess"
	"github.com/spreadpack/spreadpack/internal/phrase"
)

// The verbs in the first column of the table of machines.
const (
	verbAdd      = "Add"
	verbGiveBack = "Give back"
)

// A machineBatch is the machines of one instance type that are added, or that are given back.
type machineBatch struct{ verb, instanceType string }

// A batchSum is the number and the worth of a batch's machines, and their number in each zone.
type batchSum struct {
	assess.Part
	byZone map[string]int
}

// machineTable returns a row for each instance type that is added, and then for each that is given back, the dearest first.
func machineTable(r *assess.Report) titledTable {
	sums := sumBatches(r)
	batches := slices.SortedFunc(maps.Keys(sums), func(a, b machineBatch) int {
		// "Add" sorts before "Give back". Share is a batch's part of the cluster's cost.
		return cmp.Or(cmp.Compare(a.verb, b.verb), cmp.Compare(sums[b].Share, sums[a].Share), cmp.Compare(a.instanceType, b.instanceType))
	})
	table := titledTable{Title: "Machines", Headings: []string{"", "Type", "Nodes", costHeading(r), "Zones"}}
	// The rows must add up to the saving, so the last takes what the others' rounding leaves: two
	// rows of $10.40 each save $21, and are shown as $10 and $11.
	savingLeft := monthlyNow(r) - monthly(r, r.Choices[0].Worth)
	for i, batch := range batches {
		sum := sums[batch]
		// Machines that are added count against the saving.
		sign := 1
		if batch.verb == verbAdd {
			sign = -1
		}
		cost := monthly(r, sum.Worth)
		if i == len(batches)-1 {
			cost = sign * savingLeft
		}
		savingLeft -= sign * cost
		table.Rows = append(table.Rows, []string{batch.verb, batch.instanceType, strconv.Itoa(sum.Nodes), money(r, cost), wordZoneCounts(sum.byZone)})
	}
	return table
}

// sumBatches sums up the machines that a report adds and gives back, by their instance type.
func sumBatches(r *assess.Report) map[machineBatch]*batchSum {
	sums := map[machineBatch]*batchSum{}
	add := func(batch machineBatch, zone string, part assess.Part) {
		if sums[batch] == nil {
			sums[batch] = &batchSum{byZone: map[string]int{}}
		}
		sum := sums[batch]
		sum.byZone[zone] += part.Nodes
		sum.Nodes += part.Nodes
		sum.Share += part.Share
		if part.Hourly != nil {
			sum.Hourly = new(ptr.Deref(sum.Hourly, 0) + *part.Hourly)
		}
	}
	for _, addition := range r.Add {
		add(machineBatch{verbAdd, typeOf(addition)}, addition.Zone, addition.Part)
	}
	for _, machine := range removable(r) {
		add(machineBatch{verbGiveBack, cmp.Or(machine.InstanceType, sizeOf(machine))}, machine.Zone, assess.Part{Nodes: 1, Worth: machine.Worth})
	}
	return sums
}

// wordZoneCounts returns a list like "2 in a, 1 in b". It leaves out the nodes that have no zone.
func wordZoneCounts(byZone map[string]int) string {
	var parts []string
	for _, zone := range slices.Sorted(maps.Keys(byZone)) {
		if zone != "" {
			parts = append(parts, fmt.Sprint(byZone[zone], " in ", zone))
		}
	}
	return phrase.List(parts)
}

// removable returns the machines that a report gives back.
func removable(r *assess.Report) []assess.Machine {
	names := sets.New(r.Removable...)
	return slices.DeleteFunc(slices.Clone(r.Machines), func(m assess.Machine) bool { return !names.Has(m.Name) })
}

func sizeOf(m assess.Machine) string {
	return fmt.Sprintf("%.0f CPUs, %.0f GiB", float64(m.MilliCPU)/1000, float64(m.MemoryBytes)/(1<<30))
}

// typeOf returns the instance type of some new machines or, if they have none, names a node that they are like.
func typeOf(a assess.Addition) string { return cmp.Or(a.InstanceType, "like "+a.Like) }

// typesIn returns a list like "4 × m5.large, 1 × r5.large".
func typesIn(additions []assess.Addition) string {
	byType := map[string]int{}
	for _, a := range additions {
		byType[typeOf(a)] += a.Nodes
	}
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(byType)) {
		parts = append(parts, fmt.Sprint(byType[name], " × ", name))
	}
	return phrase.List(parts)
}

// nodeTables returns two tables: the nodes to give back, and the nodes that could go but for a few pods that cannot
// move. They can be long, so only --all-rows and the HTML page show them.
func nodeTables(r *assess.Report) []titledTable {
	going := titledTable{Title: "Nodes to give back", Headings: []string{"Node", "Instance type", "Zone", "Size", costHeading(r)}}
	for _, m := range removable(r) {
		going.Rows = append(going.Rows, []string{m.Name, cmp.Or(m.InstanceType, "(none)"), cmp.Or(m.Zone, "(none)"), sizeOf(m), money(r, monthly(r, m.Worth))})
	}
	pinned := titledTable{Title: "Nodes that a few pods keep", Headings: []string{"Node", "Releasing it saves", "Pod", "Why it stays"}}
	for _, node := range r.Pinned {
		row := []string{node.Node, aMonth(r, monthly(r, node.Worth))}
		for _, pod := range node.Pods {
			why := withDetail(pod.Hold.Reason.What(), pod.Hold.Detail)
			if len(pod.Flags) > 0 {
				why = "Needs " + strings.Join(pod.Flags, " ")
			}
			pinned.Rows = append(pinned.Rows, append(row, pod.Owner.Namespace+"/"+pod.Pod, why))
			// Only a node's first row has its name and its saving.
			row = []string{"", ""}
		}
	}
	return []titledTable{going, pinned}
}

// boundOf returns the sentence on the least that any set of today's machines could cost, or nothing. It gives no
// bound on the number of nodes, since the fewest nodes are seldom the cheapest.
func boundOf(r *assess.Report) []string {
	// The bound is for today's machines, and says nothing if those are too few or others are added.
	if len(r.Add) > 0 || r.IsShort {
		return nil
	}
	least := monthly(r, r.Bounds.WithStaying.Worth)
	leastIfAllMove := monthly(r, r.Bounds.WithoutStaying.Worth)
	bound := "No set of today's machines with that room costs less than " + aMonth(r, least)
	if least != leastIfAllMove {
		bound += ". If all pods could move, that would be " + aMonth(r, leastIfAllMove)
	}
	return []string{bound + "."}
}
