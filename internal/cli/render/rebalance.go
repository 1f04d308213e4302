package render

import (
	"cmp"
	"fmt"

	"github.com/spreadpack/spreadpack/internal/phrase"
	"github.com/spreadpack/spreadpack/internal/rebalance/candidate"
	"github.com/spreadpack/spreadpack/internal/rebalance/plan"
)

// Rebalancing is the answer of rebalance.
type Rebalancing struct {
	*plan.Report
	// Applied is nil unless the moves were made.
	Applied *Applied `json:"applied,omitempty"`
	// Apply is the arguments that would make them, if the plan is of a live cluster.
	Apply []string `json:"-"`
}

// Applied is what came of making the moves.
type Applied struct {
	Plans    int `json:"plans"`
	Finished int `json:"finished"`
	Undone   int `json:"undone"`
	// Denied is the moves that a policy or a webhook has not let begin.
	Denied int `json:"refused"`
	// Failed is the restarts whose new pod has not proved itself.
	Failed int `json:"failed,omitempty"`
	// Relapsed is the finished moves whose new pod has failed since.
	Relapsed int `json:"relapsed,omitempty"`
	// Remaining is the moves, open or planned, that are still to make.
	Remaining int `json:"remaining"`
	// After and Left are of the cluster as it then was.
	After plan.State  `json:"after"`
	Left  []plan.Left `json:"left"`
}

// IsWell reports whether all has gone as planned, and nothing is left.
func (a *Applied) IsWell() bool { return a.Undone+a.Denied+a.Failed+a.Relapsed+a.Remaining == 0 }

// Rebalancing renders a plan, or as text only what came of it if it was applied.
func (o Output) Rebalancing(r *Rebalancing) ([]byte, error) {
	return render(o, r, func(p *printer, r *Rebalancing) {
		if r.Applied != nil {
			p.applied(r.Before, r.Applied)
			return
		}
		p.plan(r.Report, "Now", "NOW")
		if len(r.Apply) > 0 && r.Due() > 0 {
			p.blank()
			p.paragraph("", "Nothing was changed. To make these moves:")
			p.command("  ", p.plugin(r.Apply...))
		}
	})
}

// plan prints a rebalancing plan: the zones and figures before and after, the moves, their risks, and what is left.
// beforeTitle and beforeColumn are what the first map and the first column of figures are called.
func (p *printer) plan(r *plan.Report, beforeTitle, beforeColumn string) {
	p.heading(bold, beforeTitle)
	p.zoneMap(r.Before.Zones)
	if len(r.Moves) > 0 {
		p.heading(bold, "After "+phrase.Count(len(r.Moves), "move"))
		p.zoneMap(r.After.Zones)
	}
	p.blank()
	p.figures(r.Before, r.After, [2]string{beforeColumn, "AFTER"})

	if len(r.Moves) == 0 {
		p.heading(green, "No moves")
	} else {
		p.heading(bold, "Moves")
		p.moves(r.Moves)
	}
	if r.CutShort {
		p.paragraph("  ", "More could be gained with a higher --max-moves. A node is emptied whole or not at all.")
	}
	if len(r.Open) > 0 {
		p.heading(bold, phrase.Count(len(r.Open), "move")+" already under way")
		rows := [][]string{{"POD", "FROM", "TO"}}
		for _, open := range r.Open {
			rows = append(rows, []string{open.Owner.Namespace + "/" + open.Pod, open.From, cmp.Or(open.To, "(its mark cannot be read)")})
		}
		p.longTable(rows)
	}
	p.risks(r.Risks)
	p.left(r.Left)
}

// applied prints what came of rebalance --apply, and compares the cluster with its state before.
func (p *printer) applied(before plan.State, a *Applied) {
	summary := "Moved " + phrase.Count(a.Finished, "pod")
	if a.Undone > 0 {
		summary += fmt.Sprintf(", and undid %s", phrase.Count(a.Undone, "move"))
	}
	if a.IsWell() {
		p.heading(green, summary)
	} else {
		p.heading(red, summary)
	}
	p.failedPods(a.Relapsed + a.Failed)
	if a.Remaining > 0 {
		p.paragraph("  ", phrase.Count(a.Remaining, "move")+" could not be made for now. Run this again later.")
	}
	p.zoneMap(a.After.Zones)
	p.blank()
	p.figures(before, a.After, [2]string{"BEFORE", "NOW"})
	p.left(a.Left)
}

func (p *printer) failedPods(count int) {
	if count > 0 {
		p.paragraph("  ", fmt.Sprintf("%d of the new pods failed after the old one was evicted.", count))
	}
}

// figures prints a table that compares two states of the cluster, under the two column headings.
func (p *printer) figures(before, after plan.State, headings [2]string) {
	rows := [][]string{{"", headings[0], headings[1]}}
	addCountRow := func(name string, of func(plan.State) int) {
		rows = append(rows, []string{name, fmt.Sprint(of(before)), fmt.Sprint(of(after))})
	}
	addCountRow("Workloads short of zones", func(s plan.State) int { return s.ShortOfZones })
	addCountRow("Workloads short of pools", func(s plan.State) int { return s.ShortOfPools })
	addCountRow("Workloads on one node", func(s plan.State) int { return s.OnOneNode })
	addCountRow("Nodes in use", func(s plan.State) int { return s.Nodes })
	// This is the fewest nodes that could hold the pods.
	addCountRow("Lower bound", func(s plan.State) int { return s.Bound })
	addRatioRow := func(name string, of func(plan.Amount) int64) {
		overRequests := func(s plan.State) string {
			return fmt.Sprintf("%.2f×", float64(of(s.Capacity))/float64(of(s.Requested)))
		}
		if of(before.Requested) > 0 && of(after.Requested) > 0 {
			rows = append(rows, []string{name + " capacity over requests", overRequests(before), overRequests(after)})
		}
	}
	// Where nodes differ in size, their number alone does not show how tightly the cluster is packed.
	if before.MixedSizes || after.MixedSizes {
		addRatioRow("CPU", func(a plan.Amount) int64 { return a.MilliCPU })
		addRatioRow("Memory", func(a plan.Amount) int64 { return a.MemoryBytes })
	}
	p.table(rows)
}

// moves prints a table of moves, grouped by what they gain. That is not always the order in which they are made.
func (p *printer) moves(moves []plan.Move) {
	var gains []plan.Gain
	byGain := map[plan.Gain][]plan.Move{}
	for _, m := range moves {
		if byGain[m.Gain] == nil {
			gains = append(gains, m.Gain)
		}
		byGain[m.Gain] = append(byGain[m.Gain], m)
	}
	rows := [][]string{{"TO GAIN", "POD", "FROM", "TO"}}
	for _, gain := range gains {
		heading := wordGain(gain)
		for _, m := range byGain[gain] {
			pod := m.Owner.Namespace + "/" + cmp.Or(m.Pod, m.Owner.Name+" (a new pod)")
			if m.IsRestart {
				pod += " (restart)"
			}
			rows = append(rows, []string{heading, pod, m.From, m.To})
			// Only a group's first row names the gain.
			heading = ""
		}
	}
	p.longTable(rows)
}

// risks prints the workloads that may drop requests during a move, by the cause, and a fix for each cause.
func (p *printer) risks(risks []candidate.Risk) {
	if len(risks) > 0 {
		p.heading(bold, "May drop requests, as in any rollout")
	}
	list := func(lacks func(candidate.Risk) bool, what, how string) {
		var names []string
		for _, risk := range risks {
			if lacks(risk) {
				names = append(names, withDetail(risk.Owner.Namespace+"/"+risk.Owner.Name, "Service "+risk.Service))
			}
		}
		if len(names) > 0 {
			p.paragraph("  ", what+": "+p.list(names))
			p.fix("    ", do(how))
		}
	}
	list(func(r candidate.Risk) bool { return r.NoPreStop }, "No preStop hook, so the old pod stops while it still gets requests",
		"Give the container lifecycle: {preStop: {sleep: {seconds: 5}}}.")
	list(func(r candidate.Risk) bool { return r.NoReadinessProbe }, "No readiness probe, so the old pod is evicted before the new one can answer",
		"Give the container a readinessProbe on the port that it serves.")
	list(func(r candidate.Risk) bool { return r.LocalTraffic }, "A lone replica behind externalTrafficPolicy: Local, so its old pod stays for a minute while the load balancer finds the new node",
		"If the balancer's health checks take longer, raise --min-ready. A second replica avoids this.")
}

// wordGain words what some moves gain, as in "empty node-1".
func wordGain(g plan.Gain) string {
	switch {
	case g.EmptiesNode:
		return "empty " + g.Node
	case g.IsDrain:
		return "unblock the drain of " + g.Node
	case g.Tenant != "":
		return "take " + g.Tenant + " off " + g.Node
	}
	return g.Goal + " " + cmp.Or(g.Node, g.Workload.Namespace+"/"+g.Workload.Name)
}
