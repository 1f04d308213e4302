package capacity

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/spreadpack/spreadpack/internal/cluster/price"
	"github.com/spreadpack/spreadpack/internal/rebalance/keep"
)

// Sums returns the needs as amounts, for the search that proposes a set of machines.
func (n *Needs) Sums(reserve keep.Reserve) *keep.Problem {
	return &keep.Problem{Machines: n.machines.fleet.Machines, Needs: n.demand.needs(reserve)}
}

// Bound returns lower bounds on the number and on the price of today's machines that meet the needs with the given
// reserve. The machines in stays, which may be nil, are kept in any case.
func (n *Needs) Bound(reserve keep.Reserve, stays keep.Set) (int, price.Hourly) {
	needs := append(n.demand.needs(reserve), n.demand.allZoneLosses(reserve)...)
	return n.machines.fleet.Fewest(needs, stays), n.machines.fleet.Cheapest(needs, stays)
}

// needs returns the demand as a list of needs, with those that the reserve adds. The needs that have a purpose come last,
// so that a machine which running pods need is not said to be kept for anything else.
func (d *demand) needs(reserve keep.Reserve) []keep.Need {
	fleet := d.machines.fleet
	needs := slices.Concat(fleet.NeedsOf(d.everyPod), d.apart)
	if reserve == keep.ReserveNode {
		needs = append(needs, d.nodeLoss()...)
	}
	for _, zone := range d.machines.zonesToLose(reserve) {
		needs = append(needs, d.zoneLoss(zone)...)
	}
	for _, name := range slices.Sorted(maps.Keys(d.spreads)) {
		needs = append(needs, fleet.NeedsOf(d.spreads[name])...)
	}
	return append(needs, d.counts...)
}

// zonesToLose returns the zones whose loss the reserve must cover. There are none unless the reserve is for a zone, and at
// least two zones are in service. A zone whose nodes are all cordoned is listed too, since those may still run pods.
func (m *Machines) zonesToLose(reserve keep.Reserve) []string {
	if reserve != keep.ReserveZone || len(m.Zones()) < 2 {
		return nil
	}
	return sets.List(sets.New(m.zones.domainOf...).Delete(""))
}

// nodeLoss returns the needs that must still be met after the loss of any one machine.
func (d *demand) nodeLoss() (needs []keep.Need) {
	for _, need := range slices.Concat(d.machines.fleet.NeedsOf(d.afterLoss), d.apart) {
		// Pods that can use only one machine go down with it, whatever else is kept.
		need.OutlastsOne = len(need.Among.Members) > 1
		needs = append(needs, need)
	}
	return needs
}

// zoneLoss returns the needs that the machines outside a zone must meet once that zone is lost.
func (d *demand) zoneLoss(zone string) []keep.Need {
	fleet := d.machines.fleet
	outside := d.machines.zones.outside[zone]
	needs := fleet.NeedsOf(d.outside(zone))
	for _, need := range d.apart {
		need.Among = fleet.Both(need.Among, outside)
		needs = append(needs, need)
	}
	return needs
}

// outside returns the pods' requests, each under the machines that the pod can still use once the zone is lost.
func (d *demand) outside(zone string) keep.Tally {
	left := keep.Tally{}
	for _, g := range d.afterLoss.Groups() {
		left.Add(d.machines.fleet.Both(g, d.machines.zones.outside[zone]), *d.afterLoss[g], 1)
	}
	return left
}

// allZoneLosses returns one need that adds up the needs for the loss of each zone, or none if the reserve keeps no room
// for such a loss. It follows from those needs, but makes the lower bound tighter. Say that there are three zones, and the
// pods ask for 10 CPUs. Each loss must leave 10, which makes 30, and each machine survives two of the losses. So the
// cluster must have 15.
func (d *demand) allZoneLosses(reserve keep.Reserve) []keep.Need {
	m := d.machines
	zones := m.zonesToLose(reserve)
	// A machine in no zone would survive every loss, so the division below would ask for too much.
	noZone := m.zones.inside[""]
	hasMachineInNoZone := noZone != nil && len(noZone.Members) > 0
	if len(zones) == 0 || hasMachineInNoZone {
		return nil
	}
	need := keep.Need{Among: m.fleet.UnionOf(d.afterLoss.Groups())}
	for _, zone := range zones {
		// d.outside has the requests of the pods that can still run once the zone is lost, wherever they run today.
		var asked keep.Amount
		for _, request := range d.outside(zone) {
			asked.Add(request, 1)
		}
		// Ask for no more than all the machines outside the zone have.
		asked = asked.AtMost(m.fleet.RoomOf(m.fleet.Both(need.Among, m.zones.outside[zone])))
		need.Wanted.Add(&asked, 1)
	}
	// Each machine survives the loss of every zone but its own. zonesToLose never returns just one, so the divisor is not 0.
	for resource := range need.Wanted {
		need.Wanted[resource] /= int64(len(zones) - 1)
	}
	return []keep.Need{need}
}
