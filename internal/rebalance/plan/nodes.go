package plan

import (
	"cmp"
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/spreadpack/spreadpack/internal/cluster/measure"
	"github.com/spreadpack/spreadpack/internal/rebalance/candidate"
	"github.com/spreadpack/spreadpack/internal/rebalance/capacity"
	"github.com/spreadpack/spreadpack/internal/rebalance/keep"
)

// nodesGoal empties whole nodes, so that they can be given back.
type nodesGoal struct{}

func (nodesGoal) Traits() Traits { return Traits{Goal: "nodes", IsDefault: true, EmptiesNode: true} }

// pursue chooses the cheapest set of nodes whose total room is enough, and empties the other nodes onto them. Single pods
// may not fit where the totals do, so it falls back on any node in use as a target. It returns after the first way of
// packing that empties a node.
func (nodesGoal) pursue(ctx context.Context, s *search) error {
	chosen := s.problem.Choose(s.removalCosts())
	// A chosen node may be empty, as one that is kept for the reserve is, and its room counts all the same.
	inUseOrChosen := s.inUse()
	for i, isChosen := range chosen {
		inUseOrChosen[i] = inUseOrChosen[i] || isChosen
	}
	// The ledger tracks whether the remaining nodes have room enough in total, as one node after another is emptied.
	ledger := s.problem.Ledger(inUseOrChosen)
	stepsBefore := len(s.steps)
	isChosenTarget := func(n *node) bool { return chosen[n.id] && takesPacking(n) }
	// For each kind of target, other pods are moved out of the way only if nothing is gained without those extra moves.
	packings := []packing{
		{isTarget: isChosenTarget},
		{isTarget: isChosenTarget, makesRoom: true},
		{isTarget: takesPacking},
		{isTarget: takesPacking, makesRoom: true},
	}
	for _, p := range packings {
		if err := s.emptyAll(ctx, ledger, chosen, p); err != nil || len(s.steps) > stepsBefore {
			return err
		}
	}
	return nil
}

// inUse returns the nodes that have pods, and the empty ones that were opened for packing.
func (s *search) inUse() keep.Set {
	kept := make(keep.Set, len(s.nodes))
	for _, n := range s.nodes {
		kept[n.id] = n.pods() > 0 || n.isOpened
	}
	return kept
}

// removalCosts returns, by node, what it would take to give the node back.
func (s *search) removalCosts() (removalCosts []keep.RemovalCost) {
	for _, n := range s.nodes {
		removalCosts = append(removalCosts, keep.RemovalCost{
			Stays: n.pods() > 0 && !mayBeEmptied(n),
			// No pod is packed onto an empty node, so such a node is worth choosing only for the reserve.
			IsGone: n.pods() == 0 && !n.isOpened && !s.Reserve.IsKept(),
			Moves:  n.pods(),
			Order:  n.order,
		})
	}
	return removalCosts
}

// left returns what has kept nodes from being emptied: holds on workloads, on nodes, and on the routes to other nodes.
func (nodesGoal) left(s *search) (left []Left) {
	for _, set := range s.sets() {
		if set.PackingHold.Holds() {
			left = append(left, Left{Hold: set.PackingHold, Workload: set.ID, Pods: set.count})
		}
	}
	for _, n := range s.nodes {
		if n.emptyingHold.Holds() && len(n.movable) > 0 {
			left = append(left, Left{Hold: n.emptyingHold, Node: n.Name})
		}
	}
	return append(left, s.heldFromEmptying()...)
}

// mayBeEmptied reports whether the node has pods, all of which may be moved for packing, and nothing else keeps it.
func mayBeEmptied(n *node) bool {
	isHeld := func(s *set) bool { return s.PackingHold.Holds() }
	return !n.isKept && len(n.movable) > 0 && len(n.movable) == n.pods() && !slices.ContainsFunc(n.movable, isHeld)
}

// A packing is a way to empty nodes.
type packing struct {
	isTarget func(*node) bool
	// makesRoom is whether other pods may be moved out of the way.
	makesRoom bool
}

// emptyAll tries to empty each node that the ledger can spare, by the packing p, and takes the emptied nodes out of the
// ledger. chosen is the nodes that would best be kept, which are tried last.
func (s *search) emptyAll(ctx context.Context, ledger *keep.Ledger, chosen keep.Set, p packing) error {
	savingPerMove := func(n *node) float64 { return s.prices.Of(n.Node).Float() / float64(max(1, n.pods())) }
	// The nodes that were not chosen come first, then those that save most for each move, and then those that the
	// scheduler fills last.
	nodes := slices.Clone(s.nodes)
	slices.SortStableFunc(nodes, func(a, b *node) int {
		return cmp.Or(bit(chosen[a.id])-bit(chosen[b.id]), cmp.Compare(savingPerMove(b), savingPerMove(a)), b.order.Compare(a.order))
	})
	// A node may go only if no more pods lack room without it than do now.
	lacking := s.fit.Lack(ledger.Kept)
	for _, n := range nodes {
		if !mayBeEmptied(n) || !ledger.CanSpare(n.id) {
			continue
		}
		isEmpty, err := s.attempt(ctx, Gain{Node: n.Name}, func() bool {
			return s.empty(n, p) && s.canDoWithout(n, ledger.Kept, lacking)
		})
		if err != nil {
			return err
		}
		ledger.Keep(n.id, !isEmpty)
	}
	return nil
}

// canDoWithout reports whether the kept nodes other than n, with the pods where the steps have put them, meet the
// cluster's needs as well as before. lacking is what was unmet before. If they do not, it notes on n what the node is
// needed for, so that the report can say so.
func (s *search) canDoWithout(n *node, kept keep.Set, lacking capacity.Lack) bool {
	others := slices.Clone(kept)
	others[n.id] = false
	purpose := s.fit.Lack(others).Beyond(lacking)
	if purpose != "" {
		n.emptyingHold = candidate.Hold{Reason: candidate.NodeIsNeeded, Detail: purpose}
	}
	return purpose == ""
}

// spare returns empty nodes that the cluster can do without, all at the same time. It gives up the dearest first.
func (s *search) spare() (nodes []*v1.Node) {
	ledger := s.problem.Ledger(keep.All(len(s.nodes)))
	lacking := s.fit.Lack(ledger.Kept)
	dearestFirst := slices.SortedStableFunc(slices.Values(s.nodes), func(a, b *node) int {
		return cmp.Compare(s.prices.Of(b.Node), s.prices.Of(a.Node))
	})
	for _, n := range dearestFirst {
		// A node that is aside is needed even when it is empty.
		if n.pods() != 0 || n.isAside || measure.IsVirtual(n.Node) {
			continue
		}
		// The check by sums is quick, so it comes before the one that places pod by pod.
		if ledger.CanSpare(n.id) && s.canDoWithout(n, ledger.Kept, lacking) {
			ledger.Keep(n.id, false)
			nodes = append(nodes, n.Node)
		}
	}
	return nodes
}

// empty takes steps on the model that move all pods off a node, and reports whether that has succeeded. If not, the caller
// must take the steps back. A pod goes to a target that has room for it. If there is none and p.makesRoom is set, it
// pushes another pod on to a third node, or else trades places with other pods.
func (s *search) empty(from *node, p packing) bool {
	hostsBefore := s.tenantHosts
	swapper := &swapper{search: s, from: from, isTarget: p.isTarget, stuck: map[*set]int{}}
	for {
		// The pods that fit somewhere go first, which leaves room on their node for swaps.
		for _, set := range largestFirst(from, from.movable) {
			admits := func(to *node, used load) bool { return p.isTarget(to) && set.packs(from, to, used) }
			switch to := set.bestTarget(from, p.isTarget); {
			case to != nil:
				s.take(set, from, to)
			case !p.makesRoom:
				return false
			default:
				// The result is not needed: if no pod can be pushed aside, this one stays for the swap below.
				s.pushIn(set, from, admits, func(n *node) bool { return n != from && p.isTarget(n) })
			}
		}
		if len(from.movable) == 0 {
			// An empty node is not worth scattering tenants over more nodes than before.
			return s.tenantHosts <= hostsBefore
		}
		// The pods that are left fit nowhere. One is traded for other pods, which the next round tries to place.
		if !swapper.swap() {
			return false
		}
	}
}
