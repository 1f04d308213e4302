package render

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spreadpack/spreadpack/internal/cli/assess"
	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/phrase"
	"github.com/spreadpack/spreadpack/internal/rebalance/candidate"
)

// This file words what an assessment says of risks and effort, for the text and for the page.

// risks returns one sentence for each thing that the user should know before running the commands. Most
// sentences only count workloads, and riskLists and harmLists name them.
func risks(r *assess.Report) (sentences []string) {
	say := func(format string, args ...any) { sentences = append(sentences, fmt.Sprintf(format, args...)) }
	workloads := func(n int) string { return phrase.Count(n, "workload") }
	if len(r.Interrupts) > 0 {
		var names []string
		for _, i := range r.Interrupts {
			names = append(names, i.Namespace+"/"+i.Name)
		}
		say("The steps interrupt %s.", phrase.List(names))
	}
	if len(r.MayDropRequests) > 0 {
		say("%s may drop requests as pods are replaced, for want of a readiness probe or a preStop hook.", workloads(len(r.MayDropRequests)))
	}
	if sentence := wordWorstLosses(r); sentence != "" {
		sentences = append(sentences, sentence)
	}
	// KeptFor is the loss that room is kept for, "zone" or "node". Tied workloads have a pod that no other node could take.
	if r.KeptFor.IsKept() && len(r.Tied) > 0 {
		say("However much room there is, %s pods that would not come back without their %s.", workloads(len(r.Tied))+phrase.For(len(r.Tied), " has", " have"), r.KeptFor)
	}
	// A workload that opts in can win its zones back, so only the others are a risk.
	if _, forGood := zonesLost(r); len(forGood) > 0 {
		say("The drain leaves %s in fewer zones.", workloads(len(forGood)))
	}
	if s := r.Spot; s != nil {
		say("Spot nodes would run %s (%d today), and all replicas of %s (%d today).", phrase.Count(s.After.Pods, "pod"), s.Now.Pods, workloads(s.After.Workloads), s.Now.Workloads)
	}
	if sentence := wordPeak(r); sentence != "" {
		sentences = append(sentences, sentence)
	}
	if len(r.Overcommitted) > 0 {
		worst := r.Overcommitted[0]
		say("Memory limits would exceed the memory of %s. On %s they go from %.0f%% to %.0f%% of it. Pods that use more than they request may then be killed, so raise their requests first.",
			phrase.Count(len(r.Overcommitted), "node"), worst.Node, worst.Now, worst.After)
	}
	if len(r.WithoutRequests) > 0 {
		say("The saving rests on %s whose pods request no CPU or no memory. Set their requests first.", workloads(len(r.WithoutRequests)))
	}
	return sentences
}

// wordWorstLosses says how many workloads the loss of the worst node and of the worst zone would take down, or returns "" if none.
func wordWorstLosses(r *assess.Report) string {
	node := r.NodeLoss
	zone := r.ZoneLoss
	hasSeveralZones := r.Nodes.ToSurviveZoneLoss != nil
	switch {
	case node.WorstAfter.Workloads > 0:
		text := fmt.Sprintf("One node's loss would take up to %s down (%d today)", phrase.Count(node.WorstAfter.Workloads, "workload"), node.WorstNow.Workloads)
		if hasSeveralZones {
			text += fmt.Sprintf(", and one zone's %d (%d today)", zone.WorstAfter.Workloads, zone.WorstNow.Workloads)
		}
		return text + "."
	case zone.WorstAfter.Workloads > 0 && hasSeveralZones:
		return fmt.Sprintf("One zone's loss would take up to %s down (%d today).", phrase.Count(zone.WorstAfter.Workloads, "workload"), zone.WorstNow.Workloads)
	}
	return ""
}

// wordPeak says how many of the pods that HorizontalPodAutoscalers may add would fit, or returns "" if there is nothing
// to warn of. r.PeakShare is the part of those pods that --peak keeps room for, from 0 to 1.
func wordPeak(r *assess.Report) string {
	peak := r.Peak
	switch {
	case peak == nil:
		return ""
	case r.PeakShare == 1 && peak.Fit < peak.Pods && !r.IsShort:
		// Room was kept for all of these pods, so it is not room that they lack.
		return fmt.Sprintf("HorizontalPodAutoscalers may add %s, but their own rules let only %d find a node.", phrase.Count(peak.Pods, "pod"), peak.Fit)
	case r.PeakShare < 1:
		return fmt.Sprintf("HorizontalPodAutoscalers may add %s, of which %d fit while nothing is lost. --peak keeps room for them, and --peak=50%% for half.", phrase.Count(peak.Pods, "pod"), peak.Fit)
	}
	return ""
}

// lossTable returns the table of how many workloads the loss of one node or zone would take down, today and after the commands.
func lossTable(r *assess.Report) titledTable {
	all := func(fragile []assess.Fragile) string {
		return fmt.Sprintf("%d (%d with one replica)", len(fragile), len(fragile)-len(replicated(fragile)))
	}
	worst := func(w assess.Worst) string { return withDetail(strconv.Itoa(w.Workloads), w.Name) }
	return titledTable{"Workloads that one loss would take down", []string{"", "Now", "After"}, [][]string{
		{"The worst node", worst(r.NodeLoss.WorstNow), worst(r.NodeLoss.WorstAfter)},
		{"The worst zone", worst(r.ZoneLoss.WorstNow), worst(r.ZoneLoss.WorstAfter)},
		{"Some node", all(r.NodeLoss.Now), all(r.NodeLoss.After)},
		{"Some zone", all(r.ZoneLoss.Now), all(r.ZoneLoss.After)},
	}}
}

// replicated names those of the fragile workloads that have more than one replica, and so could be spread.
func replicated(all []assess.Fragile) (names []string) {
	for _, f := range all {
		if f.Replicas > 1 {
			names = append(names, f.Namespace+"/"+f.Name)
		}
	}
	return names
}

// A namedList is some workloads, and what they have in common.
type namedList struct {
	Title string
	Names []string
}

// riskLists returns the lists that name the workloads at risk from a loss or from missing requests. It leaves out empty lists.
func riskLists(r *assess.Report) []namedList {
	var lone []string
	for _, f := range r.NodeLoss.After {
		if f.Replicas == 1 {
			lone = append(lone, f.Namespace+"/"+f.Name)
		}
	}
	return slices.DeleteFunc([]namedList{
		{"All replicas on one node now", replicated(r.NodeLoss.Now)},
		{"All replicas in one zone now", replicated(r.ZoneLoss.Now)},
		{"Still on one node afterwards", replicated(r.NodeLoss.After)},
		{"Still in one zone afterwards", replicated(r.ZoneLoss.After)},
		{"Only a second replica would help", lone},
		{"A pod would not come back after the loss, for a volume, a rule, or the lack of a controller", namesOf(r.Tied)},
		{"No request for CPU or for memory", namesOf(r.WithoutRequests)},
	}, func(list namedList) bool { return len(list.Names) == 0 })
}

func namesOf(ids []workload.ID) (names []string) {
	for _, id := range ids {
		names = append(names, id.Namespace+"/"+id.Name)
	}
	return names
}

// effort returns the sentences that say how many pods the drain, the opt-in and the rebalance would replace.
func effort(r *assess.Report) (sentences []string) {
	if d := r.Drain; d.Moves+d.Restarts+d.Waits > 0 {
		sentences = append(sentences, fmt.Sprintf("The drain would move %s, each starting the new pod before the old one stops. It would restart %d, and wait for %d.",
			phrase.Count(d.Moves, "pod"), d.Restarts, d.Waits))
	}
	if len(r.OptIn) > 0 {
		sentences = append(sentences, fmt.Sprintf("%s would opt in, which replaces %s by the usual rollouts.",
			phrase.Count(len(r.OptIn), "workload"), phrase.Count(r.Restarts, "pod")))
	}
	if r.Moves > 0 {
		sentences = append(sentences, fmt.Sprintf("%s would then spread the workloads over their zones and pools.", phrase.Count(r.Moves, "move")))
	}
	if len(r.Interrupts)+len(r.MayDropRequests) == 0 {
		sentences = append(sentences, "No workload would be interrupted.")
	}
	return sentences
}

// harmLists returns the lists that name the workloads which the commands would disturb, and those which each
// other choice would interrupt. It leaves out empty lists.
func harmLists(r *assess.Report) []namedList {
	byConsent := map[candidate.Consent][]workload.ID{}
	for _, i := range r.Interrupts {
		byConsent[i.Consent] = append(byConsent[i.Consent], i.ID)
	}
	forNow, forGood := zonesLost(r)
	lists := []namedList{
		{"Restarted while another replica serves", namesOf(byConsent[candidate.AllowRestart])},
		{"Down for the time of a restart", namesOf(byConsent[candidate.AllowDowntime])},
		{"May drop requests while their pods are replaced", namesOf(r.MayDropRequests)},
		{"Short of some pods while they opt in, as their maxUnavailable allows", namesOf(r.Dips)},
		{"In fewer zones after the drain, until they have opted in", namesOf(forNow)},
		{"In fewer zones after the drain, and no later command changes that", namesOf(forGood)},
	}
	// The first choice is the one that the commands lead to, and the lists above are about it.
	for _, c := range r.Choices[1:] {
		list := namedList{Title: "Interrupted with " + strings.Join(c.Flags, " ")}
		for _, i := range c.Interrupts {
			list.Names = append(list.Names, withDetail(i.Namespace+"/"+i.Name, string(i.Consent)))
		}
		lists = append(lists, list)
	}
	return slices.DeleteFunc(lists, func(list namedList) bool { return len(list.Names) == 0 })
}

// zonesLost splits the workloads that the drain leaves in fewer zones. Those of forNow opt in, and so can win the zones back. Those of forGood do not.
func zonesLost(r *assess.Report) (forNow, forGood []workload.ID) {
	for _, id := range r.Drain.LostZones {
		if slices.Contains(r.OptIn, id) {
			forNow = append(forNow, id)
		} else {
			forGood = append(forGood, id)
		}
	}
	return forNow, forGood
}
