package render

import (
	"cmp"
	"maps"
	"slices"

	"github.com/spreadpack/spreadpack/internal/phrase"
	"github.com/spreadpack/spreadpack/internal/rebalance/candidate"
	"github.com/spreadpack/spreadpack/internal/rebalance/plan"
)

func withDetail(text, detail string) string {
	if detail == "" {
		return text
	}
	return text + " (" + detail + ")"
}

// A leftGroup is the workloads or nodes that a plan leaves as they are for one reason, in words.
type leftGroup struct {
	What, Count, Fix string
	Names            []string
}

// groupLeft groups what a plan leaves as it is by the reason.
func groupLeft(all []plan.Left) (groups []leftGroup) {
	byReason := map[candidate.Reason][]plan.Left{}
	for _, left := range all {
		byReason[left.Reason] = append(byReason[left.Reason], left)
	}
	for _, reason := range slices.Sorted(maps.Keys(byReason)) {
		group := leftGroup{What: reason.What(), Fix: reason.Fix()}
		var pods int
		for _, left := range byReason[reason] {
			pods += left.Pods
			group.Names = append(group.Names, withDetail(cmp.Or(left.Node, left.Workload.Namespace+"/"+left.Workload.Name), left.Detail))
		}
		group.Count = phrase.Count(pods, "pod")
		// A reason that counts no pods is about nodes.
		if pods == 0 {
			group.Count = phrase.Count(len(group.Names), "node")
		}
		groups = append(groups, group)
	}
	return groups
}

// left prints what a plan leaves as it is, by the reason.
func (p *printer) left(all []plan.Left) {
	if len(all) > 0 {
		p.heading(bold, "Left as it is")
	}
	for _, g := range groupLeft(all) {
		p.paragraph("  ", g.What+": "+g.Count)
		p.paragraph("    ", p.list(g.Names))
		p.fix("    ", do(g.Fix))
	}
}
