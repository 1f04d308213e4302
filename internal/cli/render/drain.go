package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/move"
	"github.com/spreadpack/spreadpack/internal/phrase"
	"github.com/spreadpack/spreadpack/internal/rebalance/candidate"
	"github.com/spreadpack/spreadpack/internal/rebalance/plan"
)

// Draining is the answer of drain.
type Draining struct {
	*plan.Drainage
	// ExpectedSeconds is how long the moves would take.
	ExpectedSeconds int `json:"expectedSeconds"`
	// Result is nil unless the nodes were cordoned.
	Result *Drained `json:"result,omitempty"`
	// Again is the arguments that would drain the same nodes, if they are of a live cluster.
	Again []string `json:"-"`
}

// Drained is what came of a drain.
type Drained struct {
	Moved     int `json:"moved"`
	Restarted int `json:"restarted"`
	// Evicted is the pods that were taken away with no successor to watch.
	Evicted int `json:"evicted"`
	Undone  int `json:"undone"`
	// Failed is the new pods that failed when the old one was gone.
	Failed   int  `json:"failed"`
	TimedOut bool `json:"timedOut"`
	// LostZones is the workloads whose new pod has left a zone without one.
	LostZones []workload.ID `json:"lostZones"`
	// Cordoned is the drained nodes that still exist.
	Cordoned []string `json:"cordoned"`
	// Left is the pods that are still on them, and Lacking the room that those lack.
	Left    []plan.Decision `json:"left"`
	Lacking []plan.Shortage `json:"lacking"`
	// Owed is the workloads whose pod is gone, and has no proven successor.
	Owed []plan.Decision `json:"owed,omitempty"`
}

// IsWell reports whether the nodes are empty, or would be, and no workload is the worse for it.
func (d *Draining) IsWell() bool {
	if d.Result != nil {
		return len(d.Result.Left)+len(d.Result.Owed)+d.Result.Failed == 0
	}
	return len(plan.With(plan.Stays, d.Pods, d.Cordons, d.Owed)) == 0
}

// Draining renders a drain's plan, or as text only what came of it if it was carried out.
func (o Output) Draining(d *Draining) ([]byte, error) {
	return render(o, d, func(p *printer, d *Draining) {
		if d.Result != nil {
			p.drained(d)
			return
		}
		p.drainage(d)
	})
}

// drainage prints a drain's plan: the moves, what they do to the workloads, and what stays or is lacking. Beside the
// pods on the drained nodes, the plan has Evens, which are further moves that restore a spread constraint, and Cordons,
// which are operators' pods that the cordon alone may interrupt.
func (p *printer) drainage(d *Draining) {
	// A pod moves if it has a target, or is evicted without one.
	moving := slices.DeleteFunc(slices.Concat(d.Pods, d.Evens), func(decision plan.Decision) bool { return decision.To == "" && decision.Way != plan.ByEviction })
	title := fmt.Sprintf("Draining %s takes %s", phrase.Named("node", d.Nodes), phrase.Count(len(moving), "move"))
	if d.ExpectedSeconds > 0 {
		title += ", and about " + wordSeconds(d.ExpectedSeconds)
	}
	p.heading(bold, title)
	if len(moving) > 0 {
		rows := [][]string{{"POD", "FROM", "TO", "METHOD"}}
		for _, decision := range moving {
			rows = append(rows, []string{podOf(decision), decision.From, decision.To, wordMethod(decision)})
		}
		p.longTable(rows)
	}
	p.interruptions(slices.Concat(d.Pods, d.Cordons))
	p.sideEffects(moving, d.Evens)
	p.risks(d.Risks)
	p.held(waitsTitle, d.With(plan.ByWaiting))
	p.held("Stays", d.With(plan.Stays))
	// These workloads still lack the successor of a pod that an earlier drain has evicted.
	p.owed(d.Owed)
	p.shortages(d.Lacking)
	if blocking := plan.With(plan.Stays, d.Cordons); len(blocking) > 0 {
		p.held("No node is cordoned, since that alone may make an operator fail over or restart these", blocking)
		p.paragraph("  ", "To drain around them, cordon the nodes yourself first.")
	}
	if !d.MayBegin() {
		p.paragraph("  ", "Nothing was changed.")
	}
	// The last lines suggest the flags that would let more pods move.
	p.release(d.Again, slices.Concat(d.Pods, d.Cordons))
}

// sideEffects names the workloads for which a drain's moves do more than change a node. evens has the
// second moves, which bring workloads back within their spread constraints.
func (p *printer) sideEffects(moving, evens []plan.Decision) {
	p.named(red, "Will be gone for good, since no controller makes it again", moving, func(decision plan.Decision) bool { return decision.IsForced })
	p.named(red, "Holds a lease, and will be restarted if its new pod does not turn ready", moving, func(decision plan.Decision) bool { return decision.Fallback != "" })
	p.named(bold, "Takes a second move, to end within its spread constraint", evens, func(plan.Decision) bool { return true })
	p.named(bold, "Would be left in fewer zones", moving, func(decision plan.Decision) bool {
		return decision.CostsZone && !slices.ContainsFunc(evens, func(even plan.Decision) bool { return even.Owner == decision.Owner })
	})
	p.named(bold, "May be left with no replica on demand, since its new pod could land on spot", moving, func(decision plan.Decision) bool { return decision.MayLandOnSpot })
}

// wordSeconds words a duration in seconds or, from 100 seconds on, to the nearest minute.
func wordSeconds(seconds int) string {
	if seconds < 100 {
		return phrase.Count(seconds, "second")
	}
	return phrase.Count((seconds+30)/60, "minute")
}

// wordMethod returns how a pod leaves its node, for the METHOD column.
func wordMethod(decision plan.Decision) string {
	switch {
	case decision.Way == plan.ByEviction:
		return "eviction"
	case decision.Interrupts != "":
		return string(decision.Interrupts)
	}
	return "new pod first"
}

// named prints a title and the workloads of the decisions that pass a test. It prints nothing if none does.
func (p *printer) named(color style, title string, decisions []plan.Decision, passes func(plan.Decision) bool) {
	picked := slices.DeleteFunc(slices.Clone(decisions), func(decision plan.Decision) bool { return !passes(decision) })
	if len(picked) > 0 {
		p.heading(color, title)
		p.paragraph("  ", strings.Join(ownersOf(picked), ", "))
	}
}

// owed prints the workloads that have lost a pod to a drain, and still lack a proven successor.
func (p *printer) owed(decisions []plan.Decision) {
	if len(decisions) == 0 {
		return
	}
	p.heading(red, "Lacks a proven successor for a pod that a drain has taken away")
	for _, decision := range decisions {
		p.paragraph("  ", decision.Owner.String()+": "+withDetail(decision.Hold.Reason.What(), decision.Hold.Detail))
	}
	// The debt is an annotation on the node, so there is nothing to erase if the node is gone.
	if node := decisions[0].From; node != "" {
		p.fix("  ", fix{"Run this again once it is whole. If it is meant to stay as it is:", p.kubectl("annotate", "node", node, move.DebtsAnnotation+"-")})
	}
}

// podOf returns "namespace/name" of a decision's pod, or of its workload if the decision is about no single pod.
func podOf(decision plan.Decision) string {
	return decision.Owner.Namespace + "/" + cmp.Or(decision.Pod, decision.Owner.Name)
}

// release prints the command that would also move the pods which stay only for lack of a flag. again has the
// arguments of this drain. It prints nothing if no flag would help, or if again is empty, as it is for a snapshot.
func (p *printer) release(again []string, decisions []plan.Decision) {
	missingFlags := sets.New[string]()
	for _, decision := range decisions {
		missingFlags.Insert(decision.Flags...)
	}
	if len(again) == 0 || missingFlags.Len() == 0 {
		return
	}
	const restart, downtime = "--allow=" + string(candidate.AllowRestart), "--allow=" + string(candidate.AllowDowntime)
	// --allow takes one value, and downtime includes restart.
	if missingFlags.Has(downtime) {
		missingFlags.Delete(restart)
		again = slices.DeleteFunc(slices.Clone(again), func(arg string) bool { return arg == restart })
	}
	p.blank()
	p.paragraph("", "To move the pods that lack only your consent:")
	p.command("  ", p.plugin(slices.Concat(again, sets.List(missingFlags))...))
}

// drained prints what came of a drain: the counts, the nodes that are empty, and what is left on the others.
func (p *printer) drained(d *Draining) {
	r := d.Result
	summary := fmt.Sprintf("Moved %s, and restarted %d", phrase.Count(r.Moved, "pod"), r.Restarted)
	if r.Evicted > 0 {
		summary = fmt.Sprintf("Moved %s, restarted %d, and took %d away", phrase.Count(r.Moved, "pod"), r.Restarted, r.Evicted)
	}
	if d.IsWell() {
		p.heading(green, summary)
	} else {
		p.heading(red, summary)
	}
	p.failedPods(r.Failed)
	if r.TimedOut {
		p.paragraph("  ", "The time of --timeout is over. Run this again to go on.")
	}
	for _, id := range r.LostZones {
		p.paragraph("  ", id.String()+" is now in fewer zones.")
	}
	empty := sets.New(r.Cordoned...)
	for _, decision := range r.Left {
		empty.Delete(decision.From)
	}
	if empty.Len() > 0 {
		p.paragraph("  ", "Empty, and cordoned: "+strings.Join(sets.List(empty), ", "))
	}
	p.held("Still there", r.Left)
	p.owed(r.Owed)
	p.shortages(r.Lacking)
	p.release(d.Again, r.Left)
	if occupied := sets.List(sets.New(r.Cordoned...).Difference(empty)); len(occupied) > 0 {
		p.blank()
		p.paragraph("", "The nodes that are not empty stay cordoned too. To open them again:")
		p.command("  ", p.Uncordon(occupied))
	}
}

// Uncordon returns the command that opens nodes again.
func (o Output) Uncordon(nodes []string) string {
	return o.kubectl(append([]string{"uncordon"}, nodes...)...)
}
