package render

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spreadpack/spreadpack/internal/cli/explain"
	"github.com/spreadpack/spreadpack/internal/phrase"
)

// explanation prints the answer of explain: a workload's pods, any obstacles, and then the one pod that is explained.
func (p *printer) explanation(r *explain.Report) {
	if len(r.Replicas) > 0 {
		rows := [][]string{{"POD", "PHASE", "NODE", "ZONE", "POOL", "RECORDED"}}
		for _, pod := range r.Replicas {
			rows = append(rows, []string{pod.Name, pod.Phase, pod.Node, pod.Zone, pod.Pool, pod.Recorded})
		}
		p.longTable(rows)
	}
	if len(r.Obstacles) > 0 {
		p.heading(red, "What holds it up, apart from scheduling")
		p.causes(r.Obstacles, true)
	}
	// A workload with no pods has only obstacles.
	if r.Pod.Name == "" {
		return
	}
	name := "Pod " + r.Pod.Namespace + "/" + r.Pod.Name
	if r.Pod.Node == "" {
		p.unboundPod(name, r)
	} else {
		p.boundPod(name, r)
	}
}

// unboundPod prints why the explained pod has no node.
func (p *printer) unboundPod(name string, r *explain.Report) {
	p.heading(red, name+" has no node")
	p.fallback(r.Pod)
	p.causes(r.Causes, true)
	if len(r.Fits) > 0 {
		p.paragraph("  ", fmt.Sprintf("It fits %s now: %s.", phrase.Count(len(r.Fits), "node"), phrase.List(r.Fits)))
	}
	if r.Pod.SchedulerSaid != "" {
		p.paragraph("  ", "Its scheduler last said: "+r.Pod.SchedulerSaid)
	} else if len(r.Causes) == 0 {
		p.paragraph("  ", fmt.Sprintf("Nothing stands in its way. If it stays Pending, read the log of the scheduler %q.", r.Pod.Scheduler))
	}
}

// boundPod prints where the explained pod is, and then what it waits for or, if nothing, how the nodes rank for it.
func (p *printer) boundPod(name string, r *explain.Report) {
	p.heading(bold, fmt.Sprintf("%s is on %s (zone %s, pool %s)", name, r.Pod.Node, cmp.Or(r.Pod.Zone, "none"), cmp.Or(r.Pod.Pool, "none")))
	p.paragraph("  ", "Recorded when it was bound: "+cmp.Or(r.Pod.Recorded, "nothing; its scheduler is "+r.Pod.Scheduler))
	p.fallback(r.Pod)
	if r.Pod.DeletionCost != "" {
		p.paragraph("  ", "Deletion cost: "+r.Pod.DeletionCost)
	}
	if len(r.WaitsFor) > 0 {
		p.heading(red, "It is Pending, but that is not a scheduling problem. It waits for:")
		for _, wait := range r.WaitsFor {
			p.paragraph("  ", wait)
		}
		return
	}
	p.ranking(r.Ranking, r.Pod.Node)
}

// fallback says so if a pod went to another scheduler because its own was down.
func (p *printer) fallback(pod explain.Pod) {
	if pod.UnavailableScheduler != "" {
		p.paragraph("  ", fmt.Sprintf("It went to %s, because no replica of %s was available when it was created.", pod.Scheduler, pod.UnavailableScheduler))
	}
}

// ranking prints the best nodes with the terms of the formula, the facts behind those terms, and the nodes that do not fit.
// own is the pod's node, whose row gets a star.
func (p *printer) ranking(r *explain.Ranking, own string) {
	p.heading(bold, fmt.Sprintf("If %s placed it again today, it would fit %s", r.Profile, phrase.Count(r.Feasible, "node")))
	// The columns after "=" are the terms that add up to the value. NODE is the penalty for a peer on the node itself,
	// which only a profile with a node weight has.
	rows := [][]string{{"", "NODE", "ZONE", "POOL", "VALUE", "=", "ZONE", "POOL", "NODE", "HOST"}}
	for _, n := range r.Nodes {
		place := fmt.Sprint(n.Place)
		if n.Name == own {
			place += "*"
		}
		rows = append(rows, []string{place, n.Name, n.Zone, n.Pool, fmt.Sprint(n.Value), "",
			fmt.Sprint(n.Terms.Zone), fmt.Sprint(n.Terms.Pool), fmt.Sprint(n.Terms.Node), fmt.Sprint(n.Terms.Host)})
	}
	if len(r.Nodes) > 0 {
		p.table(rows)
		p.blank()
	}
	if r.NodesStandIn {
		p.paragraph("  ", "It can reach fewer than two zones, so each node counts as one.")
	}
	// Several nodes may have the same fact, such as the peers in their pool.
	said := map[string]bool{}
	for _, n := range r.Nodes {
		for _, fact := range factsOf(n) {
			if !said[fact] {
				said[fact] = true
				p.paragraph("  ", fact)
			}
		}
	}
	if len(r.Own) > 0 {
		p.heading(bold, "Its own node would not take it today")
		p.causes(r.Own, false)
	}
	if len(r.Better) > 0 {
		p.heading(bold, "Nodes that rank above its own, but that it does not fit")
		p.causes(r.Better, false)
	}
}

// reluctances words the reasons why a node counts as reluctant. The one that is missing here is a soft rule of the pod.
var reluctances = map[string]string{
	"headroom":    "the pod would eat its headroom",
	"autoscaler":  "an autoscaler has marked it",
	"accelerator": "it has accelerators that the pod does not ask for",
	"pool":        "its pool is in pool.avoid",
	"spot":        "it is a spot node, and no other replica is on demand",
}

// factsOf returns the sentences that explain a node's value under the formula, and whatever else decides its place in the ranking.
func factsOf(n explain.Node) (facts []string) {
	add := func(holds bool, fact string) {
		if holds {
			facts = append(facts, fact)
		}
	}
	// A reluctant node is one that SpreadPack avoids. The only cause with no fixed words is a soft rule.
	var causes []string
	for _, cause := range n.Reluctant {
		causes = append(causes, cmp.Or(reluctances[cause], "the pod's soft rules keep it away from "+phrase.List(n.AvoidedPods)))
	}
	add(len(n.ZonePeers) > 0, "Peers in the zone of "+n.Name+": "+phrase.List(n.ZonePeers))
	add(len(n.PoolPeers) > 0, "Peers in pool "+cmp.Or(n.Pool, "(none)")+": "+phrase.List(n.PoolPeers))
	add(n.TenantPods > 0, "Tenant on "+n.Name+": "+phrase.Count(n.TenantPods, "pod"))
	add(len(causes) > 0, "Reluctant, so Pool = 1 and Host = 0, on "+n.Name+": "+strings.Join(causes, "; "))
	add(n.Refused, "Last whatever its value: "+n.Name+", whose kubelet has just refused a pod of this workload")
	add(n.OtherOS, "Behind the others whatever its value: "+n.Name+", which does not run Linux. A pod that names no operating system is taken as Linux.")
	add(n.Stacks, "Behind the others whatever its value: "+n.Name+", which holds all other replicas")
	add(n.SkipsGap, "Behind the others whatever its value: "+n.Name+", since the pod should fill a gap in the deletion costs elsewhere")
	add(n.OffTarget, "Other nodes come after the one to which a pod of its ReplicaSet is being moved.")
	add(n.AwayFromVolume, "Other nodes come after the one where its ReadWriteOnce claim is in use.")
	return facts
}
