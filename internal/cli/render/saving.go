package render

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spreadpack/spreadpack/internal/cli/assess"
	"github.com/spreadpack/spreadpack/internal/phrase"
	"github.com/spreadpack/spreadpack/internal/rebalance/candidate"
	"github.com/spreadpack/spreadpack/internal/rebalance/keep"
)

// This file words the top of an assessment, for the text and for the page.

// headline returns the first sentence of an assessment, such as "Give back 7 of 27 nodes, and save $900 a month (25%)."
func headline(r *assess.Report) string {
	// The first choice is the one that assess recommends. Its Share is its cost as a part of today's.
	chosen := r.Choices[0]
	saving := monthlyNow(r) - monthly(r, chosen.Worth)
	var result string
	switch {
	case saving > 0:
		result = fmt.Sprintf(", and save %s (%s).", aMonth(r, saving), percent(1-chosen.Share))
	case saving < 0:
		result = ", which costs " + aMonth(r, -saving) + "."
	default:
		result = ", which saves nothing."
	}
	added := nodesIn(r.Add)
	givenBack := fmt.Sprintf("%d of %s", len(r.Removable), phrase.Count(r.AllNodes, "node"))
	switch {
	case added > 0 && len(r.Removable) > 0:
		return "Add " + phrase.Count(added, "node") + ", give back " + givenBack + result
	case added > 0:
		return "Add " + phrase.Count(added, "node") + result
	case len(r.Removable) > 0:
		return "Give back " + givenBack + result
	}
	return "No node can be given back."
}

func nodesIn(additions []assess.Addition) (nodes int) {
	for _, a := range additions {
		nodes += a.Nodes
	}
	return nodes
}

// conditions returns the sentences under the headline: which loss and load it holds for, and what assess could not take into account.
func conditions(r *assess.Report) []string {
	sentences := []string{wordRoom(r)}
	switch {
	case !r.KeptFor.IsKept():
		sentences = append(sentences, "No room is kept for the loss of a zone or a node.")
	case r.OnlyZone != "":
		sentences = append(sentences, "All nodes that take ordinary pods are in the zone "+r.OnlyZone+", so those pods would not survive the loss of that zone.")
	case r.Nodes.ToSurviveZoneLoss == nil:
		sentences = append(sentences, "Fewer than two zones have a node in service, so no room can be kept for the loss of a zone.")
	}
	if len(r.Unchecked) > 0 {
		sentences = append(sentences, "This may be unsafe, since no "+strings.Join(r.Unchecked, " and no ")+" could be read. If the cluster has any, include them.")
	}
	if r.MayLackPods {
		sentences = append(sentences, "A folder may hold only some namespaces. If this one does, the nodes are fuller than they seem, and none must be given back.")
	}
	if r.Cost == nil {
		sentences = append(sentences, "No node has a price, so all money is an estimate at default rates. --prices gives yours.")
	}
	return sentences
}

// wordRoom says whether the machines have room for the loss that the report plans for, and at which replica counts.
func wordRoom(r *assess.Report) string {
	var load string
	switch {
	case r.Peak == nil || r.PeakShare == 0:
		load = "at today's replica counts"
	case r.PeakShare == 1:
		load = "with each HorizontalPodAutoscaler at its maxReplicas"
	default:
		load = "with each HorizontalPodAutoscaler " + percent(r.PeakShare) + " of the way to its maxReplicas"
	}
	what := map[keep.Reserve]string{keep.ReserveZone: "the loss of a zone", keep.ReserveNode: "the loss of any one node", keep.ReserveNone: "all pods"}[r.KeptFor]
	// r.Add lists either the machines that are missing today, or ones that let dearer machines go. r.New is set only in
	// the second case.
	addsMissingMachines := len(r.Add) > 0 && len(r.New) == 0
	switch {
	case r.IsShort && addsMissingMachines:
		return fmt.Sprintf("Today's nodes have no room for %s. With the new ones, there is that room %s.", what, load)
	case r.IsShort:
		return fmt.Sprintf("There is no room for %s %s, and no number of today's workers was found that gives it.", what, load)
	}
	return fmt.Sprintf("What is kept has room for %s, %s.", what, load)
}

// A titledTable is a table of an assessment. It is left out if it has no rows.
type titledTable struct {
	Title    string
	Headings []string
	Rows     [][]string
}

// choiceTable returns a row for today, and one for each choice, which is the cheapest set of machines under some flags.
// The first choice is the one that the suggested commands lead to.
func choiceTable(r *assess.Report) titledTable {
	now := monthlyNow(r)
	table := titledTable{
		Title: "Choices", Headings: []string{"", "Nodes", costHeading(r), "Saves", "Interrupts"},
		Rows: [][]string{{"Today", strconv.Itoa(r.AllNodes), money(r, now), "", ""}},
	}
	for _, choice := range r.Choices {
		// A tilde marks the figures that are only estimates.
		var about string
		if !choice.IsProved {
			about = "~"
		}
		cost := monthly(r, choice.Worth)
		table.Rows = append(table.Rows, []string{
			choiceName(choice, r.Choices[0]), about + strconv.Itoa(choice.Nodes), about + money(r, cost), about + money(r, now-cost), whomItInterrupts(choice),
		})
	}
	return table
}

// choiceName returns the first cell of a choice's row. Any but the chosen choice is named by the flags that the chosen one lacks.
func choiceName(choice, chosen assess.Choice) string {
	if choice.IsChosen {
		return "This answer"
	}
	newFlags := slices.DeleteFunc(slices.Clone(choice.Flags), func(flag string) bool { return slices.Contains(chosen.Flags, flag) })
	name := strings.Join(newFlags, " ")
	// Without --add-nodes, the flags would not show that the choice needs new machines.
	if len(choice.Add) > 0 && !slices.Contains(choice.Flags, "--add-nodes") {
		name += ", and " + phrase.Count(nodesIn(choice.Add), "new node")
	}
	return name
}

// whomItInterrupts counts the workloads that a choice disturbs, as in "1 down, 2 restarted".
func whomItInterrupts(c assess.Choice) string {
	byConsent := map[candidate.Consent]int{}
	for _, i := range c.Interrupts {
		byConsent[i.Consent]++
	}
	var parts []string
	for _, harm := range []struct {
		workloads int
		words     string
	}{{byConsent[candidate.AllowDowntime], "down"}, {byConsent[candidate.AllowRestart], "restarted"}, {len(c.MayDropRequests), "may drop requests"}} {
		if harm.workloads > 0 {
			parts = append(parts, fmt.Sprint(harm.workloads, " ", harm.words))
		}
	}
	return cmp.Or(strings.Join(parts, ", "), "nobody")
}

// choiceRemarks returns the sentences under the table of choices, which explain its flags and what the saving takes.
func choiceRemarks(r *assess.Report) (sentences []string) {
	// Choices[0] is the recommended choice, and r.New the machines that its drain counts on adding. If there are none,
	// name the machines of the first other choice that adds some.
	for _, c := range r.Choices[1:] {
		if slices.Contains(c.Flags, "--add-nodes") && len(r.New) == 0 && len(c.Add) > 0 {
			sentences = append(sentences, "--add-nodes counts on adding "+typesIn(c.Add)+".")
			break
		}
	}
	if slices.ContainsFunc(r.Choices, func(c assess.Choice) bool { return !c.IsProved }) {
		sentences = append(sentences, "A figure with ~ comes from sums. Pass its flags to have it proved.")
	}
	switch {
	case r.NeedsScheduler != nil:
		sentences = append(sentences, "Of the saving, "+aMonth(r, monthly(r, r.NeedsScheduler.Worth))+" needs SpreadPack's scheduler. A drain alone gives the rest.")
	case monthly(r, r.Choices[0].Worth) < monthlyNow(r) && !r.IsInstalled:
		sentences = append(sentences, "The drain gives the saving, with nothing installed. The scheduler then keeps new pods packed, and replicas in different zones.")
	}
	// LacksController means that an autoscaler runs, and SpreadPack's controller does not. That matters only if there
	// is a result to keep: nodes to give back, or workloads to opt in.
	if r.LacksController && len(r.Removable)+len(r.OptIn) > 0 {
		sentences = append(sentences, "An autoscaler runs here, so keeping that takes SpreadPack's controller too.")
	}
	return sentences
}
