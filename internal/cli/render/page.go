package render

import (
	"bytes"
	"cmp"
	_ "embed"
	"fmt"
	"html/template"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/spreadpack/spreadpack/internal/cli/assess"
	"github.com/spreadpack/spreadpack/internal/cluster/measure"
	"github.com/spreadpack/spreadpack/internal/phrase"
)

var (
	//go:embed assess.html
	pageSource string
	// html/template escapes markup. The function text also escapes control and bidi characters.
	page = template.Must(template.New("assess").Funcs(template.FuncMap{"text": Printable}).Parse(pageSource))
)

// A pageData is an assessment in words, as the template assess.html reads it.
type pageData struct {
	Headline, Config                          string
	Conditions, Remarks, Risks, Effort, Notes []string
	Choices, Machines, Losses                 titledTable
	Nodes                                     []titledTable
	Maps                                      []pageMap
	Harm, RiskLists                           []namedList
	Left                                      []leftGroup
	Next                                      []nextStep
}

// A pageMap is one picture of the cluster, with a box for each node.
type pageMap struct {
	Title string
	Zones []pageZone
}

// A pageZone is one zone of a pageMap.
type pageZone struct {
	Name, Count string
	Kinds       []pageKind
}

// A pageKind is a zone's nodes of one type and size.
type pageKind struct {
	Name, Size string
	// Width is a node's, in pixels, and follows its CPUs or memory.
	Width int
	Nodes []pageNode
}

// A pageNode is one node's box.
type pageNode struct {
	// State is a CSS class, and Fill how full the node is, in percent.
	State, Title string
	Fill         int64
}

// assessmentPage renders an assessment as an HTML page.
func (o Output) assessmentPage(r *assess.Report) ([]byte, error) {
	data := pageData{
		Headline: headline(r), Conditions: conditions(r), Choices: choiceTable(r), Remarks: choiceRemarks(r),
		Maps:     []pageMap{{"Now", pageZones(r, false)}, {"After", pageZones(r, true)}},
		Machines: machineTable(r), Nodes: nodeTables(r), Risks: risks(r), Losses: lossTable(r), RiskLists: riskLists(r),
		Effort: slices.Concat(effort(r), boundOf(r)), Harm: harmLists(r), Left: groupLeft(r.Left), Notes: o.Notes, Config: o.Config,
		// The page is for other people, so its commands leave out this user's kubeconfig flags.
		Next: Output{}.nextSteps(r),
	}
	var out bytes.Buffer
	err := page.Execute(&out, data)
	return out.Bytes(), err
}

// pageZones returns the page's map of the zones, for today or for after the commands. The map for
// afterwards has the new machines, and still shows those that have been given back.
func pageZones(r *assess.Report, isAfter bool) (zones []pageZone) {
	zoneMap := r.Maps.Now
	machines := r.Machines
	// gone has the nodes that are given back, and reserve those that are kept empty in case of a loss.
	gone := sets.New[string]()
	reserve := sets.New[string]()
	if isAfter {
		zoneMap = r.Maps.After
		machines = slices.Concat(machines, r.New)
		gone.Insert(r.Removable...)
		reserve.Insert(r.Reserve...)
	}
	// The machines have the sizes of the nodes, and mapped says how full each is.
	mapped := map[string]measure.MappedNode{}
	for _, zone := range zoneMap {
		for _, node := range zone.Nodes {
			mapped[node.Name] = node
		}
	}
	byZone := map[string][]assess.Machine{}
	var largest float64
	for _, machine := range machines {
		byZone[machine.Zone] = append(byZone[machine.Zone], machine)
		largest = max(largest, bulkOf(machine))
	}
	draw := func(machine assess.Machine) pageNode {
		return drawNode(machine.Name, mapped[machine.Name], gone.Has(machine.Name), reserve.Has(machine.Name))
	}
	for _, name := range slices.Sorted(maps.Keys(byZone)) {
		inZone := byZone[name]
		kept := len(slices.DeleteFunc(slices.Clone(inZone), func(machine assess.Machine) bool { return gone.Has(machine.Name) }))
		zones = append(zones, pageZone{Name: cmp.Or(name, "(no zone)"), Count: phrase.Count(kept, "node"), Kinds: pageKinds(inZone, largest, draw)})
	}
	return zones
}

// drawNode returns a node's box on the map. Boxes are sorted by Fill, so a node in use has at least 1,
// which puts it before the empty nodes, and a node that is gone has -1, which puts it last.
func drawNode(name string, node measure.MappedNode, isGone, isReserve bool) pageNode {
	title := fmt.Sprintf("%s: CPU %d%%, memory %d%%", name, node.CPUPercent, node.MemoryPercent)
	switch {
	case isGone:
		return pageNode{State: "gone", Title: name + ": given back", Fill: -1}
	case len(node.Replicas) > 0:
		return pageNode{State: "used", Title: title, Fill: min(100, max(1, node.CPUPercent, node.MemoryPercent))}
	case isReserve:
		return pageNode{State: "reserve", Title: title}
	}
	return pageNode{State: "empty", Title: title}
}

// bulkOf returns a machine's size as one number: its CPUs, plus one for each 4 GiB, which is the ratio of general-purpose machines.
func bulkOf(m assess.Machine) float64 {
	return float64(m.MilliCPU)/1000 + float64(m.MemoryBytes)/(4<<30)
}

// pageKinds groups a zone's machines by instance type and size, the largest kind first. A box's width follows its
// machine's size. largest is the greatest size on the whole map, as bulkOf measures it, and gets the widest box.
func pageKinds(machines []assess.Machine, largest float64, draw func(assess.Machine) pageNode) (kinds []pageKind) {
	const narrowest, widest = 6, 26
	for _, m := range machines {
		name, size := m.InstanceType, sizeOf(m)
		i := slices.IndexFunc(kinds, func(k pageKind) bool { return k.Name == name && k.Size == size })
		if i < 0 {
			width := max(narrowest, int(widest*bulkOf(m)/max(largest, 1)))
			i = len(kinds)
			kinds = append(kinds, pageKind{Name: name, Size: size, Width: width})
		}
		kinds[i].Nodes = append(kinds[i].Nodes, draw(m))
	}
	for _, kind := range kinds {
		// In order of fullness, hundreds of nodes read as one shape.
		slices.SortStableFunc(kind.Nodes, func(a, b pageNode) int { return cmp.Compare(b.Fill, a.Fill) })
	}
	slices.SortStableFunc(kinds, func(a, b pageKind) int { return cmp.Or(b.Width-a.Width, cmp.Compare(a.Name, b.Name)) })
	return kinds
}
