package capacity

import (
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/spreadpack/spreadpack/internal/cluster/measure"
	"github.com/spreadpack/spreadpack/internal/cluster/price"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/rebalance/candidate"
	"github.com/spreadpack/spreadpack/internal/rebalance/keep"
)

// Machines is a world's nodes, as sums see them.
type Machines struct {
	// Nodes gives the order of all that is by machine.
	Nodes []*v1.Node

	world    *world.World
	measured *measure.Cluster
	profile  world.Profile
	fleet    *keep.Fleet
	scale    keep.Scale
	position map[string]int
	// open is the machines that are in service. No other machine is in any group.
	open *keep.Group
	// sizes is what each machine has for pods, headroom included. smallest is the least of each resource on any open machine.
	sizes                   []keep.Amount
	smallest                keep.Amount
	zones, pools, platforms *division
	onDemand                *keep.Group
	reaches                 map[string]reach
}

// NewMachines describes the given nodes by their room and price, and groups them by zone, pool and platform. The zones,
// pools and headroom are those of the named scheduler's profile. An empty name picks the first profile that has
// SpreadPack.
func NewMachines(w *world.World, measured *measure.Cluster, nodes []*v1.Node, prices *price.Prices, schedulerName string) *Machines {
	m := &Machines{
		Nodes: nodes, world: w, measured: measured, profile: w.SpreadProfile(schedulerName),
		scale: keep.ScaleFor(nodes, world.All[*v1.Pod](w)), position: map[string]int{}, reaches: map[string]reach{},
	}
	machines := make([]keep.Machine, len(nodes))
	for i, node := range nodes {
		m.position[node.Name] = i
		// The sums count on a node's room less the headroom that the scheduler likes to leave free. But a node whose
		// pods already use some of that headroom can go on holding what it has.
		headroom := placement.AllocatableOf(node).Minus(m.profile.Policy.Usable(node))
		room := keep.AmountOf(measured.Room(node).Minus(headroom), m.scale.OfNode(node))
		held := keep.AmountOf(measured.Room(node).Minus(measured.Free(node.Name)), keep.Specials{})
		m.sizes = append(m.sizes, keep.AmountOf(measured.Room(node), m.scale.OfNode(node)))
		machines[i] = keep.Machine{Price: prices.Of(node), Room: room.AtLeast(held).WithMachines(1)}
	}
	m.fleet = keep.NewFleet(machines)
	m.open = m.fleet.Where(func(i int) bool { return candidate.IsInService(nodes[i]) })
	// The sum over all open machines is only the value from which the minimum starts.
	m.smallest = m.fleet.RoomOf(m.open)
	for _, i := range m.open.Members {
		m.smallest = m.smallest.AtMost(m.sizes[i])
	}
	m.zones = m.divide(m.profile.Zone)
	m.pools = m.divide(m.profile.Policy.Pool)
	m.platforms = m.divide(func(node *v1.Node) string { return candidate.MachineOf(node).Platform() })
	m.onDemand = m.where(func(node *v1.Node) bool { return !placement.IsSpot(node) })
	return m
}

// MachinesOf is NewMachines for all of the cluster's nodes and the default profile, for callers that need no prices.
func MachinesOf(w *world.World, measured *measure.Cluster) *Machines {
	return NewMachines(w, measured, measured.Everywhere.Nodes, &price.Prices{}, "")
}

// Position returns a node's place in Nodes.
func (m *Machines) Position(name string) int { return m.position[name] }

// Zones returns the sorted names of the zones that have a machine in service.
func (m *Machines) Zones() []string { return m.zones.names }

// where returns the group of the machines that are in service and pass the test.
func (m *Machines) where(belongs func(*v1.Node) bool) *keep.Group {
	return m.fleet.Where(func(i int) bool { return m.open.Has(i) && belongs(m.Nodes[i]) })
}

// requestOf returns the pod's requests as an amount for the sums.
func (m *Machines) requestOf(pod *v1.Pod) keep.Amount {
	return keep.AmountOf(placement.RequestOf(pod), m.scale.OfPod(pod))
}

// A reach is where some pods could run, on any platform.
type reach struct {
	// machines is the machines in service that would take such a pod if they were empty.
	machines *keep.Group
	// zones is the zones that the pod's selectors and volumes allow. Taints, cordons and sizes are ignored here, since
	// they do not tie a pod to its zone.
	zones sets.Set[string]
}

// reachOf returns the machines and zones that a pod could use, by its node rules, its volumes and its size. It goes by the
// nodes as they were read, whatever a trial has done to the world since. Pods that ask the same share one cached answer.
func (m *Machines) reachOf(pod *v1.Pod) reach {
	claims := m.world.ClaimsOf(pod)
	request := m.requestOf(pod)
	key := m.world.ReachKey(pod, claims...)
	// Pods that fit even the smallest machine can share an answer whatever their size, so only a larger pod has its
	// size in the key.
	if !m.smallest.Covers(&request) {
		key += fmt.Sprint(request)
	}
	if known, isKnown := m.reaches[key]; isKnown {
		return known
	}
	nodes := slices.DeleteFunc(slices.Clone(m.Nodes), measure.IsVirtual)
	rules := placement.ReachOf(pod)
	for _, claim := range claims {
		if volume := m.world.VolumeOf(claim); world.IsTied(volume) {
			canUse := usersOf(volume)
			nodes = slices.DeleteFunc(nodes, func(node *v1.Node) bool { return !canUse(node) })
		}
	}
	// The zones go by selectors and volumes alone, since a taint, a cordon or a small node does not tie a pod to its zone.
	selected := rules.DespiteTaints().Among(slices.Clone(nodes))
	zones := measure.Among(selected).Domains(measure.ZonesOf(m.profile))
	admitted := sets.New(rules.Among(nodes)...)
	machines := m.where(func(node *v1.Node) bool {
		return admitted.Has(node) && m.sizes[m.position[node.Name]].Covers(&request)
	})
	m.reaches[key] = reach{machines, zones}
	return m.reaches[key]
}

// A division has the machines of each domain, such as a zone, and those outside it.
type division struct {
	// domainOf is by machine, and names is sorted. A machine in no domain has "", which is no name.
	domainOf        []string
	names           []string
	inside, outside map[string]*keep.Group
}

// divide groups the machines in service by the domain, such as the zone, that domainOf gives for each.
func (m *Machines) divide(domainOf func(*v1.Node) string) *division {
	d := &division{inside: map[string]*keep.Group{}, outside: map[string]*keep.Group{}}
	for _, node := range m.Nodes {
		d.domainOf = append(d.domainOf, domainOf(node))
	}
	for _, name := range sets.List(sets.New(d.domainOf...)) {
		d.inside[name] = m.fleet.Where(func(i int) bool { return m.open.Has(i) && d.domainOf[i] == name })
		d.outside[name] = m.fleet.Where(func(i int) bool { return m.open.Has(i) && d.domainOf[i] != name })
		if name != "" && len(d.inside[name].Members) > 0 {
			d.names = append(d.names, name)
		}
	}
	return d
}

// Fewest returns a lower bound on the machines that the workloads need, if each keeps its zones. It leaves out the pods
// for which isCounted is false. The machines in stays, which may be nil, are kept in any case.
func (m *Machines) Fewest(workloads []*measure.Workload, isCounted func(*v1.Pod) bool, stays keep.Set) int {
	d := newDemand(m)
	// The pods of a node that is out of service take no room on the others.
	d.addWorkloads(workloads, 0, func(pod *v1.Pod) bool { return m.open.Has(m.position[pod.Spec.NodeName]) && isCounted(pod) })
	return m.fleet.Fewest(d.needs(keep.ReserveNone), stays)
}
