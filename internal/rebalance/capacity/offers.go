package capacity

import (
	"fmt"
	"maps"
	"math"

	v1 "k8s.io/api/core/v1"

	"github.com/spreadpack/spreadpack/internal/cluster/price"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/rebalance/candidate"
	"github.com/spreadpack/spreadpack/internal/rebalance/keep"
)

// An Offer is a kind of worker that the cluster runs in one zone, and so could have more of.
type Offer struct {
	// Model is a node of that kind. It has no DaemonSet pods, so their requests are taken off what it can allocate.
	Model *v1.Node
	// Like is one of today's, and Price that of the dearest.
	Like  *v1.Node
	Price price.Hourly

	today *keep.Group
}

// offers returns one Offer for each kind of worker that is in service. Two nodes are of one kind if they agree in zone,
// pool, platform, instance type, being spot, size and lasting taints.
func (m *Machines) offers() (offers []*Offer) {
	kinds := map[string][]*v1.Node{}
	var inOrder []string
	for _, i := range m.open.Members {
		node := m.Nodes[i]
		if candidate.IsOfControlPlane(node) || isReserved(node) {
			continue
		}
		// Where nodes have no instance type, their size must tell them apart. Equal machines differ by a few pages of
		// memory, so %.2g keeps only two significant digits.
		size := placement.AllocatableOf(node)
		kind := fmt.Sprintf("%q %q %q %q %t %.2g %.2g %v", m.zones.domainOf[i], m.pools.domainOf[i], m.platforms.domainOf[i], price.InstanceType(node),
			placement.IsSpot(node), float64(size.MilliCPU), float64(size.Memory), world.LastingTaints(node))
		if kinds[kind] == nil {
			inOrder = append(inOrder, kind)
		}
		kinds[kind] = append(kinds[kind], node)
	}
	for i, kind := range inOrder {
		offers = append(offers, m.offerOf(kinds[kind], fmt.Sprint("new-node-", i)))
	}
	return offers
}

// offerOf returns the Offer for some nodes of one kind, whose model node gets the given name. To be safe, the offer has
// only the labels that all the nodes share, the least room of any, and the highest price.
func (m *Machines) offerOf(nodes []*v1.Node, name string) *Offer {
	o := &Offer{Model: world.NodeLike(nodes[0], name), Like: nodes[0]}
	room := m.measured.Room(nodes[0])
	members := make(keep.Set, len(m.Nodes))
	for _, node := range nodes {
		// A label with the model's own name, such as its hostname, is kept.
		maps.DeleteFunc(o.Model.Labels, func(key, value string) bool { return value != name && node.Labels[key] != value })
		room = room.Min(m.measured.Room(node))
		o.Price = max(o.Price, m.fleet.Machines[m.position[node.Name]].Price)
		members[m.position[node.Name]] = true
	}
	world.Resize(o.Model, room)
	o.today = m.fleet.Where(func(i int) bool { return members[i] })
	return o
}

const (
	// A new machine must save this much to be worth getting, in percent. A spot machine is bought only where no
	// other will do, since the cluster is not to depend on spot more than its owners have chosen.
	markUp, markUpOnSpot = 3, 900
	// mostNew bounds the new machines of all kinds that a search chooses among.
	mostNew = 10_000
)

// newMachines returns a new machine of an offer, with its price marked up, and how many of them the search may choose
// from. The count lets this offer alone meet the largest of the needs plus notRunning, the requests of the pods that do
// not run yet. It is at most an equal share of mostNew among the offerCount offers.
func (m *Machines) newMachines(o *Offer, needs []keep.Need, notRunning keep.Amount, offerCount int) (_ keep.Machine, count int) {
	percent := price.Hourly(100 + markUp)
	if placement.IsSpot(o.Model) {
		percent = 100 + markUpOnSpot
	}
	// The added 1 makes a new machine dearer than today's even where the mark-up rounds to nothing.
	machine := keep.Machine{Price: o.Price*percent/100 + 1, Room: m.fleet.RoomOf(o.today), Like: o.today}
	// o.today is the existing machines of this kind. Room starts as their sum, and ends as the least that any of them has.
	for _, i := range o.today.Members {
		machine.Room = machine.Room.AtMost(m.fleet.Machines[i].Room)
	}
	// So that a huge need does not swell the search, it counts for at most ten times the room of the machines in service.
	var mostWanted keep.Amount
	mostWanted.Add(new(m.fleet.RoomOf(m.open)), 10)
	// Pods seldom fill a machine, so 20 CPUs take 1.5 * 20 / 4 = 7.5 machines of 4 CPUs.
	const slack = 1.5
	var enough float64
	for _, need := range needs {
		need.Wanted.Add(&notRunning, 1)
		for resource, wanted := range need.Wanted.AtMost(mostWanted) {
			if machine.Room[resource] > 0 {
				enough = max(enough, slack*float64(wanted)/float64(machine.Room[resource]))
			}
		}
	}
	// One more must be there for the loss of a node.
	count = int(math.Ceil(enough)) + 1
	return machine, min(count, max(1, mostNew/offerCount))
}
