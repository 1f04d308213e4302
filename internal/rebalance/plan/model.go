package plan

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/spreadpack/spreadpack/internal/cluster/measure"
	"github.com/spreadpack/spreadpack/internal/cluster/price"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/rebalance/candidate"
	"github.com/spreadpack/spreadpack/internal/rebalance/capacity"
	"github.com/spreadpack/spreadpack/internal/rebalance/keep"
)

// A model is a cluster as counts and requests, on which a move costs next to nothing.
// It only proposes moves. Each is then simulated in the world, which checks the rules that the model lacks.
type model struct {
	// nodes is sorted by name, and workloads by tenant and name.
	nodes     []*node
	byName    map[string]*node
	workloads []*replicas
	// tenantHosts is the sum, over all tenants, of the nodes that each is on.
	tenantHosts int
	// hosts lists, by tenant, the nodes that run its pods.
	hosts map[string][]*node
	// nextTarget is the position in a shape's nodes at which the last look for a target has stopped.
	nextTarget int

	*Options
	// held is the pods that stay, and why. Those out of scope have no reason.
	held map[types.UID]candidate.Hold
	left []Left
	// problem says, by sums of requests, which nodes the cluster can do without. Its machines are in the order of nodes.
	// fit checks that pod by pod, and has the last word. Both are nil unless the plan may empty a node, or must name the
	// spare ones.
	problem *keep.Problem
	fit     *capacity.Fit
	prices  *price.Prices
}

// A node is a Node with the counts of its pods.
type node struct {
	*v1.Node
	// id is its position in the model's list.
	id   int
	size placement.Resources
	// specials is what it offers of further resources, such as GPUs.
	specials keep.Specials
	used     load
	// order is the scheduler's. Ties follow it, so that plans and rollouts empty the same nodes.
	order   placement.Order
	machine candidate.Machine
	// movable has a set once for each of its pods that may leave. staying counts the others.
	movable []*set
	staying candidate.Occupants
	tenants map[string]int
	// lone counts the workloads whose only replica it has.
	lone int

	// isClosed is whether no pod may be moved to it, and isOpened whether Options.Opened has it.
	isClosed, isOpened bool
	// isKept is whether it will never be emptied, and onlyUrgent whether packing must
	// leave it alone altogether.
	isKept, onlyUrgent bool
	// isAside is whether it is needed even when it is empty.
	isAside bool
	// emptyingHold is why the node itself, whatever its pods, may not be emptied.
	emptyingHold candidate.Hold
}

// A load is what some pods take of a node.
type load struct {
	placement.Usage
	specials keep.Specials
}

func (l load) Plus(other load) load {
	return load{l.Usage.Plus(other.Usage), l.specials.Plus(other.specials)}
}

func (l load) Minus(other load) load {
	return load{l.Usage.Minus(other.Usage), l.specials.Minus(other.specials)}
}

// covers reports whether l takes at least as much of every resource as other.
func (l load) covers(other load) bool {
	rest := l.specials.Minus(other.specials)
	return l.Assumed.Covers(other.Assumed) && slices.Min(rest[:]) >= 0
}

// shareOf returns the largest share that a load takes of any of the node's resources. With 1 of 4 CPUs and 8 of 16 GiB,
// that is 0.5.
func (n *node) shareOf(l load) float64 {
	share := l.Assumed.ShareOf(n.size)
	for i, asked := range &l.specials {
		if asked > 0 {
			share = max(share, float64(asked)/float64(max(1, n.specials[i])))
		}
	}
	return share
}

// pods counts the pods that keep the node in use. DaemonSet pods, mirror pods and pods on their way out do not.
func (n *node) pods() int { return len(n.movable) + n.staying.Jobs + n.staying.Lasting }

// packingHold returns why no pod should be packed onto the node, if it had the given number of movable pods beside those
// that stay. The caller passes a number so that it can ask about the node after some pods have left.
func (n *node) packingHold(movable int) candidate.Hold {
	occupants := n.staying
	occupants.Lasting += movable
	return occupants.PackingHold()
}

// replicas is the pods of one workload. Its Spread and onDemand follow the steps that the search takes.
type replicas struct {
	*measure.Workload
	sets     []*set
	onDemand candidate.OnDemand
	// sites is by node, as the workload's profile divides them.
	sites []placement.Site
}

// change returns how the workload's spread would change if one pod moved between the nodes.
func (r *replicas) change(from, to *node) placement.Change {
	return r.Spread.Change(r.sites[from.id], r.sites[to.id])
}

// tilts reports whether moving one pod between the nodes would make the workload's zones less even.
func (r *replicas) tilts(from, to *node) bool {
	return r.Spread.Tilts(r.sites[from.id], r.sites[to.id])
}

// inZone counts the workload's pods in the node's zone.
func (r *replicas) inZone(n *node) int { return r.Spread.InZone(r.sites[n.id]) }

// on counts the workload's pods on the node.
func (r *replicas) on(n *node) int { return r.Spread.OnNode(r.sites[n.id]) }

// sets returns the sets of all workloads.
func (m *model) sets() (all []*set) {
	for _, r := range m.workloads {
		all = append(all, r.sets...)
	}
	return all
}

// A layout is the nodes as one profile divides them.
type layout struct {
	world.Profile
	// These are by node. usable is what each has, less the headroom.
	sites  []placement.Site
	usable []placement.Resources
}

// A step moves one of a set's pods.
type step struct {
	set      *set
	from, to *node
	gain     Gain
}

// cost returns the deletion cost of the pod that the step would move.
func (s step) cost() int { return s.set.costOn(s.from) }

func (m *model) do(s step) { m.shift(s.set, s.from, s.to) }

func (m *model) undo(s step) { m.shift(s.set, s.to, s.from) }

// shift moves one of a set's pods between two nodes of the model, and updates every count that depends on where it is.
func (m *model) shift(s *set, from, to *node) {
	if m.fit != nil {
		m.fit.Shift(s.ID, s.need.Requested, from.id, to.id)
	}
	i := slices.Index(from.movable, s)
	from.movable = slices.Delete(from.movable, i, i+1)
	from.used = from.used.Minus(s.need)
	from.lone -= bit(s.isLone())
	m.countTenant(from, s.tenant, -1)
	s.replicas.Spread.Add(s.replicas.sites[from.id], -1)

	to.movable = append(to.movable, s)
	to.used = to.used.Plus(s.need)
	to.lone += bit(s.isLone())
	m.countTenant(to, s.tenant, +1)
	s.replicas.Spread.Add(s.replicas.sites[to.id], +1)
	s.replicas.onDemand = s.replicas.onDemand.After(from.machine, to.machine)
}

// countTenant adds delta, which is +1 or -1, to the count of a tenant's pods on a node. The node joins the tenant's hosts
// with its first pod, and leaves them with its last.
func (m *model) countTenant(n *node, tenant string, delta int) {
	if tenant == "" {
		return
	}
	if n.tenants[tenant] == 0 {
		m.hosts[tenant] = append(m.hosts[tenant], n)
		m.tenantHosts++
	}
	n.tenants[tenant] += delta
	if n.tenants[tenant] == 0 {
		delete(n.tenants, tenant)
		at := slices.Index(m.hosts[tenant], n)
		m.hosts[tenant] = slices.Delete(m.hosts[tenant], at, at+1)
		m.tenantHosts--
	}
}
