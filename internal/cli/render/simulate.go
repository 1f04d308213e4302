package render

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/spreadpack/spreadpack/internal/cluster/simulate"
	"github.com/spreadpack/spreadpack/internal/phrase"
)

// simulation prints the answer of simulate: where each workload's pods would be, which workloads an outage
// would take down, why any pods would find no node, and the rebalance if one was asked for.
func (p *printer) simulation(r *Simulating) {
	rows := [][]string{{"WORKLOAD", "CHANGE", "PLACED", "ZONES", "NODES"}}
	// stuck has the workloads with pods that find no node, and down those of which no pod survives the outage.
	var stuck []simulate.Workload
	var down []string
	for _, w := range r.Workloads {
		rows = append(rows, simulatedRow(w))
		if w.Survivors != nil && *w.Survivors == 0 {
			down = append(down, w.String())
		}
		if w.Unplaced > 0 && !w.Superseded {
			stuck = append(stuck, w)
		}
	}
	if len(r.Workloads) > 0 {
		p.longTable(rows)
	}
	if len(down) > 0 {
		p.heading(red, "Down until replaced")
		p.paragraph("  ", phrase.List(down))
	}
	p.unplaced(stuck)
	if r.Rebalance != nil {
		p.plan(r.Rebalance, "Before a rebalance", "BEFORE")
	}
}

// simulatedRow returns a workload's row in the table of simulate. After an outage, its change is how many pods survive.
func simulatedRow(w simulate.Workload) []string {
	wanted := len(w.Pods) + w.Unplaced
	change := string(w.Action)
	if w.Survivors != nil {
		change = fmt.Sprintf("%d of %d survive", *w.Survivors, wanted)
	}
	zones := tally(w.Pods, func(pod simulate.Pod) string { return pod.Zone })
	nodes := tally(w.Pods, func(pod simulate.Pod) string { return pod.Node })
	return []string{w.String(), change, fmt.Sprintf("%d of %d", len(w.Pods), wanted), zones, nodes}
}

// unplaced prints why some pods of the stuck workloads would find no node, or that every pod would find one.
func (p *printer) unplaced(stuck []simulate.Workload) {
	if len(stuck) == 0 {
		p.heading(green, "Every pod would have a node")
		return
	}
	for _, w := range stuck[:p.shown(len(stuck), maxRows)] {
		if w.OldPods > 0 {
			p.heading(red, fmt.Sprintf("%s: the rollout would deadlock, with %s left and %s not placed",
				w, phrase.Count(w.OldPods, "old pod"), phrase.Count(w.Unplaced, "new one")))
		} else {
			p.heading(red, fmt.Sprintf("%s: %s would have no node", w, phrase.Count(w.Unplaced, "pod")))
		}
		p.causes(w.Causes, true)
	}
	p.more(len(stuck), maxRows)
}

// tally counts pods by the name that by gives each, and lists the counts, as in "a×2, b".
func tally(pods []simulate.Pod, by func(simulate.Pod) string) string {
	counts := map[string]int{}
	for _, pod := range pods {
		counts[cmp.Or(by(pod), "-")]++
	}
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, times(name, counts[name]))
	}
	return phrase.List(parts)
}
