package capacity

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/spreadpack/spreadpack/internal/cluster/measure"
	"github.com/spreadpack/spreadpack/internal/rebalance/keep"
)

// A demand is what some pods ask of the machines, as amounts.
type demand struct {
	machines *Machines
	// everyPod counts each pod once, under the machines that it should use to keep its workload's zones.
	everyPod keep.Tally
	// afterLoss counts each pod once, under all the machines that it can use, since after a loss any will do.
	afterLoss keep.Tally
	// spreads has a tally for each further way in which workloads must stay apart, such as over pools. Each counts only
	// some replicas, and must be met by itself.
	spreads map[string]keep.Tally
	// counts asks for numbers of machines, whatever their size.
	counts []keep.Need
	// apart does so for the workloads with one replica per node, which need their machines after a loss too.
	apart []keep.Need
}

func newDemand(m *Machines) *demand {
	return &demand{machines: m, everyPod: keep.Tally{}, afterLoss: keep.Tally{}, spreads: map[string]keep.Tally{}}
}

// A replica is a pod on one of the machines.
type replica struct {
	// on is its machine, and reach the machines that it could use.
	on      int
	request keep.Amount
	reach   *keep.Group
}

// addWorkloads adds the requests of the workloads' bound pods, and what it takes to keep each workload as far spread as
// it is. It leaves out the pods for which isCounted is false. mostPools is the most pools that a workload needs to
// keep.
func (d *demand) addWorkloads(workloads []*measure.Workload, mostPools int, isCounted func(*v1.Pod) bool) {
	for _, w := range workloads {
		replicas := d.machines.replicasOf(w, isCounted)
		var inZone map[int]*keep.Group
		if len(replicas) > 0 && w.IsLasting() {
			inZone = d.keepSpread(w, replicas, mostPools)
		}
		for i, r := range replicas {
			// After the loss of a zone or a node, any machine in the replica's reach will do.
			d.afterLoss.Add(r.reach, r.request, 1)
			// Until then, a replica that keeps a zone for its workload needs its room in that zone, unless no machine
			// there can take it.
			if g := inZone[i]; g != nil && len(g.Members) > 0 {
				r.reach = g
			}
			d.everyPod.Add(r.reach, r.request, 1)
		}
	}
}

// replicasOf returns the workload's pods that are on one of the machines and for which isCounted is true, each with its
// request and the machines that it could use.
func (m *Machines) replicasOf(w *measure.Workload, isCounted func(*v1.Pod) bool) (replicas []replica) {
	var last *v1.Pod
	var reach *keep.Group
	for _, pod := range w.Pods {
		on, isBound := m.position[pod.Spec.NodeName]
		if !isBound || m.measured.IsOnVirtualNode(pod) || !isCounted(pod) {
			continue
		}
		// Finding a reach takes time, and most replicas have that of the one before.
		if last == nil || !areAlike(last, pod) {
			reach = m.reachOf(pod).machines
		}
		last = pod
		// Only the node shows which platform a pod's images are built for.
		platform := m.platforms.inside[m.platforms.domainOf[on]]
		replicas = append(replicas, replica{on, m.requestOf(pod), m.fleet.Both(reach, platform)})
	}
	return replicas
}

// keepSpread adds what it takes for a workload's replicas to stay as far apart as they are: over pools, on-demand
// machines, nodes and zones. It returns, by position in replicas, the machines of the zone in which a replica must stay.
// Replicas that are free to change zones have no entry.
func (d *demand) keepSpread(w *measure.Workload, replicas []replica, mostPools int) map[int]*keep.Group {
	m := d.machines
	first := replicas[0]
	// d.spread returns the tally of that name. Each such tally must be met by itself.
	for i, g := range d.keepDomains("pool", m.pools, replicas, mostPools) {
		d.spread("pools").Add(g, replicas[i].request, 1)
	}
	// Spot machines are the cheapest, but no workload is to depend on them alone.
	if i := slices.IndexFunc(replicas, func(r replica) bool { return m.onDemand.Has(r.on) }); i >= 0 {
		d.spread("on demand").Add(m.fleet.Both(replicas[i].reach, m.onDemand), replicas[i].request, 1)
	}
	// The counts of machines below are among those that the first replica can use. A replica that reaches other machines,
	// as one with a disk of its own may, is left out of them.
	alike := len(slices.DeleteFunc(slices.Clone(replicas), func(r replica) bool { return r.reach != first.reach }))
	// However small the pods are, they need Width machines: one for each zone that they cover, or for each node that stands
	// in for a zone.
	if width := min(alike, w.Spread.Width()); width > 1 {
		d.counts = append(d.counts, machinesFor("", first.reach, width))
	}
	// Replicas that cannot share a node need a machine each. Unlike d.counts, d.apart must be met after a loss too.
	if alike > 1 && isOnePerNode(w.Pods[0]) {
		d.apart = append(d.apart, machinesFor("", first.reach, alike))
	}
	return d.keepDomains("zone", m.zones, replicas, len(replicas))
}

// keepDomains keeps room for a workload's replicas to stay in as many domains, such as zones, as they are in now, up to
// the limit most. kind is "zone" or "pool". What it does depends on the number of domains to keep:
//   - Three or more: it picks one replica in each of today's domains. It returns, by position in replicas, the machines
//     that each picked replica can use in its domain. The caller must add the demand for those.
//   - Two: it adds the demand itself, and returns nil.
//   - Fewer: nothing is needed, and it returns nil.
func (d *demand) keepDomains(kind string, by *division, replicas []replica, most int) map[int]*keep.Group {
	fleet := d.machines.fleet
	picked := map[int]*keep.Group{}
	// A machine in no domain has "", which does not count as one.
	seen := sets.New("")
	for i, r := range replicas {
		if domain := by.domainOf[r.on]; !seen.Has(domain) {
			seen.Insert(domain)
			picked[i] = fleet.Both(r.reach, by.inside[domain])
		}
	}
	switch domains := min(len(picked), most); {
	case domains > 2:
		return picked
	case domains == 2:
		// Any two domains will do. They are there if, for each domain, one replica has room outside it.
		for _, domain := range by.names {
			// Take a replica that runs outside the domain today, since a volume may tie one inside to it.
			if i := slices.IndexFunc(replicas, func(r replica) bool { return by.domainOf[r.on] != domain }); i >= 0 {
				d.spread("outside the "+kind+" "+domain).Add(fleet.Both(replicas[i].reach, by.outside[domain]), replicas[i].request, 1)
			}
		}
	}
	return nil
}

// spread returns the tally of spreads that has the given name, and adds it if it is new.
func (d *demand) spread(name string) keep.Tally {
	if d.spreads[name] == nil {
		d.spreads[name] = keep.Tally{}
	}
	return d.spreads[name]
}

// addBatch keeps room for pods that do not exist yet.
func (d *demand) addBatch(b Batch) {
	reach := d.machines.reachOf(b.Like).machines
	d.everyPod.Add(reach, d.machines.requestOf(b.Like), b.Pods)
	d.afterLoss.Add(reach, d.machines.requestOf(b.Like), b.Pods)
}

// keepSome asks for a number of machines among those that pass the test serves. It reports whether any machine in service
// passes that test.
func (d *demand) keepSome(purpose string, machines int, serves func(*v1.Node) bool) bool {
	among := d.machines.where(serves)
	d.counts = append(d.counts, machinesFor(purpose, among, machines))
	return len(among.Members) > 0
}

// machinesFor returns a need for a number of a group's machines, whatever their size.
func machinesFor(purpose string, among *keep.Group, machines int) keep.Need {
	return keep.Need{Purpose: purpose, Among: among, Wanted: keep.Amount{}.WithMachines(machines)}
}
