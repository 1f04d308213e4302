package assess

import (
	"cmp"
	"math"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/spreadpack/spreadpack/internal/cluster/price"
	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/rebalance/keep"
	"github.com/spreadpack/spreadpack/internal/rebalance/plan"
)

// Costs is the price of all machines at three stages. ToSurviveZoneLoss is nil with fewer than two zones.
type Costs struct {
	Now               float64  `json:"now"`
	After             float64  `json:"after"`
	ToSurviveZoneLoss *float64 `json:"toSurviveZoneLoss"`
}

// Cost is Costs in money, for an hour.
type Cost struct {
	Costs
	Currency string `json:"currency"`
	// Guessed names the nodes that have no price of their own.
	Guessed []string `json:"guessed,omitempty"`
}

// Worth is a share of what the cluster costs now. Hourly is nil if no node has a price.
type Worth struct {
	Share  float64  `json:"share"`
	Hourly *float64 `json:"hourly"`
}

// A Part is a number of nodes, and their worth.
type Part struct {
	Nodes int `json:"nodes"`
	Worth
}

// Bounds is what no choice can go below: as things are (WithStaying), and if all pods could move (WithoutStaying).
type Bounds struct {
	WithStaying    Part `json:"withStaying"`
	WithoutStaying Part `json:"withoutStaying"`
}

// A Machine is a node, with what it can allocate.
type Machine struct {
	Name         string `json:"name"`
	InstanceType string `json:"instanceType"`
	Zone         string `json:"zone"`
	plan.Amount
	Worth
}

// worthOf returns a cost as a share of what all of today's machines cost and, if prices are known, in money.
func (c *cluster) worthOf(cost price.Hourly) Worth {
	// The share is rounded to six decimal places. The total is at least 1, to avoid a division by zero.
	const million = 1e6
	total := max(1, c.prices.Sum(c.machines.Nodes))
	worth := Worth{Share: math.Round(million*float64(cost)/float64(total)) / million}
	if c.prices.Currency != "" {
		worth.Hourly = new(cost.Float())
	}
	return worth
}

// fillInFigures writes the costs and sizes of the report's three stages: today, the choice with no
// reserve (tight), and the choice that survives the loss of a zone (forZone, which may be nil).
func (c *cluster) fillInFigures(r *Report, tight, forZone *choice) {
	if forZone != nil {
		forZone = forZone.complete()
	}
	r.AllNodes = len(c.machines.Nodes)
	r.LowerBound = c.boundsOf(tight).WithStaying.Nodes
	c.fillInCosts(r, tight, forZone)
	c.fillInSizes(r, tight, forZone)
}

// fillInCosts writes what the machines cost at each stage, as shares and, if prices are known, in money.
func (c *cluster) fillInCosts(r *Report, tight, forZone *choice) {
	now := c.prices.Sum(c.machines.Nodes)
	costs := Costs{Now: now.Float(), After: tight.set.Cost.Float()}
	r.Shares = Costs{Now: c.worthOf(now).Share, After: c.worthOf(tight.set.Cost).Share}
	if forZone != nil {
		costs.ToSurviveZoneLoss = new(forZone.set.Cost.Float())
		r.Shares.ToSurviveZoneLoss = new(c.worthOf(forZone.set.Cost).Share)
	}
	if c.prices.Currency != "" {
		r.Cost = &Cost{Costs: costs, Currency: c.prices.Currency, Guessed: c.prices.Guessed}
	} else {
		r.EstimatedCost = now.Float()
	}
}

// fillInSizes writes the nodes, CPU and memory, and the nodes by pool and instance type, at three stages: today, under
// the choice with no reserve (tight), and under the choice that survives a zone's loss (forZone, which may be nil).
func (c *cluster) fillInSizes(r *Report, tight, forZone *choice) {
	// The third stage starts at 0 if there is a choice for it, and stays nil otherwise.
	zero := func() Figures {
		if forZone == nil {
			return Figures{}
		}
		return Figures{ToSurviveZoneLoss: new(int64)}
	}
	r.Nodes = zero()
	r.CPU = zero()
	r.Memory = zero()
	groups := map[Group]*Figures{}
	// add counts nodes into one stage, which is the field that stage picks out of any Figures.
	add := func(nodes []*v1.Node, stage func(*Figures) *int64) {
		for _, node := range nodes {
			group := Group{Pool: c.profile.Policy.Pool(node), InstanceType: price.InstanceType(node)}
			if groups[group] == nil {
				groups[group] = new(zero())
			}
			size := placement.AllocatableOf(node)
			*stage(groups[group])++
			*stage(&r.Nodes)++
			*stage(&r.CPU) += size.MilliCPU
			*stage(&r.Memory) += size.Memory
		}
	}
	add(c.measured.InUse(), func(f *Figures) *int64 { return &f.Now })
	add(c.reportedNodes(tight), func(f *Figures) *int64 { return &f.After })
	if forZone != nil {
		add(c.reportedNodes(forZone), func(f *Figures) *int64 { return f.ToSurviveZoneLoss })
	}

	r.Groups = []Group{}
	for group, figures := range groups {
		group.Figures = *figures
		r.Groups = append(r.Groups, group)
	}
	slices.SortFunc(r.Groups, func(a, b Group) int {
		return cmp.Or(cmp.Compare(a.Pool, b.Pool), cmp.Compare(a.InstanceType, b.InstanceType))
	})
}

// reportedNodes returns the nodes that the report's figures count for a choice: those that it keeps, and an
// existing node of the same kind for each that it adds. It leaves out a node that ends up empty and is
// not kept for its room, such as one that is kept only because it can mount a zonal disk.
func (c *cluster) reportedNodes(ch *choice) (nodes []*v1.Node) {
	for i, node := range c.machines.Nodes {
		if !ch.set.Kept[i] {
			continue
		}
		// A node with a duty, such as being beside a disk, must exist even if it stays empty. A node with a purpose is
		// needed for its free room, as for a rollout. A node may have both, and one with no duty is kept only for its room.
		hasDuty := c.needs.Aside[node.Name] != "" || ch.set.Duties[node.Name] != ""
		isKeptForRoom := !hasDuty || ch.set.Purposes[node.Name] != ""
		// An estimate has played no drain, and so goes by what runs on the node today.
		isEmpty := c.measured.Free(node.Name) == c.measured.Room(node)
		if ch.trial != nil {
			isEmpty = !ch.trial.inUse.Has(node.Name)
		}
		if isKeptForRoom || !isEmpty {
			nodes = append(nodes, node)
		}
	}
	for _, offer := range ch.set.Bought {
		nodes = append(nodes, offer.Like)
	}
	return nodes
}

// boundsOf returns lower bounds on the number and the price of the nodes to keep, out of today's. WithoutStaying keeps
// the irreplaceable nodes, which no other node could stand in for. WithStaying keeps those, and also each node with a
// staying pod: one that cannot move. So the difference between the two is what the staying pods cost.
func (c *cluster) boundsOf(ch *choice) Bounds {
	// The report's node counts leave out empty nodes that are not kept for their room, such as one beside a zonal disk.
	// The bound on the count must too, or it could exceed that count. The report's costs include them, and so does their bound.
	unreported := machinesIn(ch.set) - len(c.reportedNodes(ch))
	boundWith := func(kept keep.Set) Part {
		nodes, cost := c.needs.Bound(ch.reserve, kept)
		return Part{Nodes: max(0, nodes-unreported), Worth: c.worthOf(cost)}
	}

	irreplaceableOrWithStayingPod := make(keep.Set, len(ch.set.Kept))
	irreplaceable := make(keep.Set, len(ch.set.Kept))
	for i := range ch.set.Kept {
		irreplaceableOrWithStayingPod[i] = ch.outlook.removalCosts[i].Stays
		irreplaceable[i] = c.needs.Aside[c.machines.Nodes[i].Name] != ""
	}
	return Bounds{WithStaying: boundWith(irreplaceableOrWithStayingPod), WithoutStaying: boundWith(irreplaceable)}
}

// machineOf describes a node under its own name, but with the type, zone, size and price of like. For one
// of today's nodes, like is the node itself. For a node to add, like is an existing node of that kind.
func (c *cluster) machineOf(node, like *v1.Node) Machine {
	size := placement.AllocatableOf(like)
	return Machine{
		Name:         node.Name,
		InstanceType: price.InstanceType(like),
		Zone:         c.profile.Zone(like),
		Amount:       plan.Amount{MilliCPU: size.MilliCPU, MemoryBytes: size.Memory},
		Worth:        c.worthOf(c.prices.Of(like)),
	}
}
