package render

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/spreadpack/spreadpack/internal/phrase"
	"github.com/spreadpack/spreadpack/internal/rebalance/candidate"
	"github.com/spreadpack/spreadpack/internal/rebalance/plan"
)

// ownersOf returns the workloads of some decisions as "namespace/name", sorted and without duplicates.
func ownersOf(decisions []plan.Decision) []string {
	names := sets.New[string]()
	for _, decision := range decisions {
		names.Insert(decision.Owner.Namespace + "/" + decision.Owner.Name)
	}
	return sets.List(names)
}

// interruptions prints the workloads that a drain will interrupt, and those that it would with more consent.
// It never cuts these lists short, since they are what the user consents to.
func (p *printer) interruptions(decisions []plan.Decision) {
	for _, level := range []struct {
		consent candidate.Consent
		effect  string
	}{
		{candidate.AllowRestart, "one replica short for a while"},
		{candidate.AllowDowntime, "down for a while"},
	} {
		// Interrupts is the value of --allow that a pod needs. A pod that stays all the same is listed apart.
		var planned, held []plan.Decision
		for _, decision := range decisions {
			switch {
			case decision.Interrupts != level.consent:
				continue
			case decision.Way == plan.Stays:
				held = append(held, decision)
			default:
				planned = append(planned, decision)
			}
		}
		if len(planned) > 0 {
			p.heading(red, "Will be "+level.effect)
			p.paragraph("  ", strings.Join(ownersOf(planned), ", "))
		}
		if len(held) > 0 {
			p.heading(bold, fmt.Sprintf("With --allow=%s, would be %s", level.consent, level.effect))
			p.paragraph("  ", strings.Join(ownersOf(held), ", "))
		}
	}
}

// waitsTitle heads the pods that a drain waits for. held prints no fix under this title, since waiting is enough.
const waitsTitle = "Waits for"

// held prints pods that have not left their node, under a title. It groups them by their reason and by the flags that
// would let them move. A group's fix is to pass those flags, or else the fix of its reason.
func (p *printer) held(title string, decisions []plan.Decision) {
	type group struct {
		reason candidate.Reason
		flags  string
	}
	names := map[group][]string{}
	for _, decision := range decisions {
		g := group{decision.Hold.Reason, strings.Join(decision.Flags, " ")}
		detail := decision.Hold.Detail
		// For a pod that could only be restarted, say why its new pod cannot start first.
		if detail == "" && decision.Interrupts != "" {
			detail = wordNoSurge(decision.NoSurge)
		}
		names[g] = append(names[g], withDetail(podOf(decision), detail)+" on "+decision.From)
	}
	if len(names) > 0 {
		p.heading(bold, title)
	}
	for _, g := range slices.SortedFunc(maps.Keys(names), func(a, b group) int { return cmp.Or(cmp.Compare(a.reason, b.reason), cmp.Compare(a.flags, b.flags)) }) {
		advice := g.reason.Fix()
		// A pod has no reason if nothing holds it, but the drain has ended before its move.
		p.paragraph("  ", cmp.Or(g.reason.What(), "Had not had its turn yet")+": "+phrase.Count(len(names[g]), "pod"))
		for _, name := range names[g][:p.shown(len(names[g]), maxRows)] {
			p.paragraph("    ", name)
		}
		p.more(len(names[g]), maxRows)
		switch {
		case title == waitsTitle:
			// The drain waits for these pods, so the user need do nothing.
			advice = ""
		case g.flags != "":
			advice = "Pass " + g.flags + "."
		case g.reason == candidate.FailedLately:
			advice = "Mend the cause, and run this again."
		case g.reason == candidate.TooYoung:
			// A drain has no --min-age, so only a do-not-disrupt annotation with a duration gives this reason.
			advice = "Wait until that annotation's time is over."
		}
		p.fix("    ", do(advice))
	}
}

// wordNoSurge says why a pod's replacement cannot start while the pod still runs, so that it could only be restarted.
func wordNoSurge(hold candidate.Hold) string {
	switch hold.Reason {
	case candidate.Volume:
		return "volume " + hold.Detail
	case candidate.QuotaSpent:
		return "the quota " + hold.Detail + " has no room for a second pod"
	case candidate.SelectedByHash:
		return hold.Detail + " selects it by its hash"
	case candidate.HoldsLease:
		return "a second pod does not turn ready while it holds the lease " + hold.Detail
	case candidate.SurgeFitsNowhere:
		return "a second pod fits no node while the first runs"
	}
	return hold.Detail
}

// shortages prints, by zone, the pods that the remaining nodes cannot take: one table for a lack of room, and one for rules.
func (p *printer) shortages(shortages []plan.Shortage) {
	if len(shortages) == 0 {
		return
	}
	noRoom := [][]string{{"ZONE", "PODS", "CPU", "MEMORY"}}
	ruledOut := [][]string{{"ZONE", "PODS", "RULE"}}
	for _, s := range shortages {
		cpu := resource.NewMilliQuantity(s.MilliCPU, resource.DecimalSI)
		memory := resource.NewQuantity(s.MemoryBytes, resource.BinarySI)
		if s.Rule != "" {
			ruledOut = append(ruledOut, []string{cmp.Or(s.Zone, "(none)"), fmt.Sprint(s.Pods), s.Rule})
		} else {
			noRoom = append(noRoom, []string{cmp.Or(s.Zone, "(none)"), fmt.Sprint(s.Pods), cpu.String(), memory.String()})
		}
	}
	if len(noRoom) > 1 {
		p.heading(red, "The other nodes lack the room")
		p.table(noRoom)
	}
	if len(ruledOut) > 1 {
		p.heading(red, "A rule keeps pods from the nodes that have room")
		p.table(ruledOut)
	}
	p.fix("  ", do("Add nodes like the ones that these pods are on, in those zones, or drain fewer at once."))
}
