package render

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spreadpack/spreadpack/internal/cli/audit"
	"github.com/spreadpack/spreadpack/internal/cluster/measure"
	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/phrase"
	"github.com/spreadpack/spreadpack/internal/placement"
)

// audit prints the map of zones, the tables of workloads and tenants, the findings and the advice.
func (p *printer) audit(r *audit.Report) {
	p.zoneMap(r.Zones)
	if len(r.Workloads) > 0 {
		p.blank()
		p.workloadTable(r)
	}
	if len(r.Tenants) > 0 {
		rows := [][]string{{"TENANT", "PODS", "NODES", "LOWER BOUND"}}
		for _, t := range r.Tenants {
			rows = append(rows, []string{t.Name, fmt.Sprint(t.Pods), fmt.Sprint(t.Nodes), fmt.Sprint(t.LowerBound)})
		}
		p.blank()
		p.longTable(rows)
	}

	if len(r.Findings) == 0 {
		p.heading(green, "No findings")
	} else {
		p.heading(red, phrase.Count(len(r.Findings), "finding"))
		p.findings(r.Findings)
	}
	if len(r.Advice) > 0 {
		p.heading(bold, "Advice")
		p.findings(r.Advice)
	}
}

// workloadTable prints how each workload is spread.
func (p *printer) workloadTable(r *audit.Report) {
	workloads := slices.Clone(r.Workloads)
	// If the table is cut short, the workloads with findings go first, so that they are in it.
	if p.shown(len(workloads), maxRows) < len(workloads) {
		// flagged is 1 for a workload with findings, and 0 for any other.
		flagged := map[workload.ID]int{}
		for _, finding := range r.Findings {
			flagged[finding.Workload] = 1
		}
		slices.SortStableFunc(workloads, func(a, b *measure.Workload) int { return flagged[b.ID] - flagged[a.ID] })
	}
	// The last two columns are the replicas that would be left after the worst loss of a zone, and of a node.
	rows := [][]string{{"WORKLOAD", "REPLICAS", "ZONES", "POOLS", "LEFT AFTER WORST ZONE", "NODE"}}
	for _, w := range workloads {
		replicas := fmt.Sprint(w.Replicas)
		if w.Down > 0 {
			replicas = fmt.Sprintf("%d of %d up", w.Up(), w.Replicas)
		}
		rows = append(rows, []string{w.String(), replicas, coverage(w.Zones), coverage(w.Pools),
			fmt.Sprint(w.Zones.LeftAfterWorst), fmt.Sprint(w.Nodes.LeftAfterWorst)})
	}
	p.longTable(rows)
}

func coverage(c placement.Coverage) string {
	if c.Reachable == 0 {
		return "-"
	}
	return fmt.Sprintf("%d of %d", c.Covered, c.Reachable)
}

// findings prints the first few findings of each type, so that a common type does not hide a rare one.
func (p *printer) findings(findings []audit.Finding) {
	const perType = 5
	var kinds []string
	byType := map[string][]audit.Finding{}
	for _, finding := range findings {
		if byType[finding.Type] == nil {
			kinds = append(kinds, finding.Type)
		}
		byType[finding.Type] = append(byType[finding.Type], finding)
	}
	for _, kind := range kinds {
		for _, finding := range byType[kind][:p.shown(len(byType[kind]), perType)] {
			message, fix := p.wordFinding(finding)
			p.paragraph("  ", subjectOf(finding)+": "+kind)
			p.paragraph("    ", message)
			p.fix("    ", fix)
		}
		p.more(len(byType[kind]), perType)
	}
}

// A map shows this much, so that a large cluster still fits a few screens.
const (
	maxZones        = 12
	maxNodesPerZone = 10
	namesWidth      = 60
	gaugeWidth      = 10
)

// Map returns the map of zones as a table.
func Map(m measure.ZoneMap) []byte {
	p := &printer{}
	p.zoneMap(m)
	return p.Bytes()
}

// zoneMap prints a table with a row for each node, by zone. It sums up the nodes and zones beyond the limits in one row each.
func (p *printer) zoneMap(m measure.ZoneMap) {
	rows := [][]string{{"ZONE", "NODE", "POOL", "CPU OR MEMORY", "REPLICAS"}}
	zonesShown := p.shown(len(m), maxZones)
	for _, zone := range m[:zonesShown] {
		nodes := slices.Clone(zone.Nodes)
		nodesShown := p.shown(len(nodes), maxNodesPerZone)
		// If only some nodes can be shown, they are those with the most workloads.
		if nodesShown < len(nodes) {
			slices.SortStableFunc(nodes, func(a, b measure.MappedNode) int { return len(b.Replicas) - len(a.Replicas) })
		}
		heading := cmp.Or(zone.Name, "(none)")
		for _, node := range nodes[:nodesShown] {
			rows = append(rows, []string{heading, node.Name, node.Pool, gauge(node), p.replicaNames(node)})
			// Only a zone's first row names it.
			heading = ""
		}
		if rest := len(nodes) - nodesShown; rest > 0 {
			inUse := slices.DeleteFunc(nodes[nodesShown:], func(n measure.MappedNode) bool { return len(n.Replicas) == 0 })
			rows = append(rows, []string{"", fmt.Sprintf("+%d nodes", rest), "", "", fmt.Sprintf("%d of them with replicas", len(inUse))})
		}
	}
	if zonesShown < len(m) {
		rows = append(rows, []string{fmt.Sprintf("+%d zones", len(m)-zonesShown), "", "", "", ""})
	}
	p.table(rows)
}

// gauge returns a bar that shows how full a node is, in CPU or in memory, whichever is fuller. For memory it adds "mem".
func gauge(n measure.MappedNode) string {
	percent := max(n.CPUPercent, n.MemoryPercent)
	// Rounding up gives any use at least one of the cells: 1% to 10% fill one, and 11% fills two.
	cells := (percent*gaugeWidth + 99) / 100
	filled := int(max(0, min(gaugeWidth, cells)))
	bar := strings.Repeat("█", filled) + strings.Repeat("·", gaugeWidth-filled)
	if n.MemoryPercent > n.CPUPercent {
		return bar + " mem"
	}
	return bar
}

// replicaNames lists the workloads on a node, as in "api web×2". Beyond namesWidth it only counts the rest.
func (p *printer) replicaNames(n measure.MappedNode) string {
	var names []string
	for _, name := range slices.Sorted(maps.Keys(n.Replicas)) {
		if !p.AllRows && len(names) > 0 && len(strings.Join(names, " "))+len(name) > namesWidth {
			names = append(names, fmt.Sprintf("+%d more", len(n.Replicas)-len(names)))
			break
		}
		names = append(names, times(name, n.Replicas[name]))
	}
	return strings.Join(names, " ")
}

// times returns "name×count", or just the name for a count of one.
func times(name string, count int) string {
	if count > 1 {
		return fmt.Sprintf("%s×%d", name, count)
	}
	return name
}
