package plan

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/spreadpack/spreadpack/internal/rebalance/capacity"
	"github.com/spreadpack/spreadpack/internal/rebalance/keep"
)

// tenantsGoal takes a tenant off a node, when its other nodes have the room. It is no
// default, because it moves many pods and frees no node.
type tenantsGoal struct{}

func (tenantsGoal) Traits() Traits { return Traits{Goal: "tenants"} }

func (tenantsGoal) left(*search) []Left { return nil }

// pursue tries to take each tenant off each of its nodes, beginning with the node on which it has the fewest pods.
func (tenantsGoal) pursue(ctx context.Context, s *search) error {
	// A share is a tenant's pods on one node.
	type share struct {
		node   *node
		tenant string
	}
	var shares []share
	for _, n := range s.nodes {
		for _, tenant := range slices.Sorted(maps.Keys(n.tenants)) {
			shares = append(shares, share{n, tenant})
		}
	}
	slices.SortStableFunc(shares, func(a, b share) int {
		return cmp.Or(cmp.Compare(a.tenant, b.tenant), cmp.Compare(a.node.tenants[a.tenant], b.node.tenants[b.tenant]))
	})
	for _, share := range shares {
		gain := Gain{Node: share.node.Name, Tenant: share.tenant}
		if _, err := s.attempt(ctx, gain, func() bool { return s.gather(share.tenant, share.node) }); err != nil {
			return err
		}
	}
	return nil
}

// gather takes steps on the model that move all of a tenant's pods from one node to the tenant's other nodes, and reports
// whether that has succeeded. If not, the caller must take the steps back.
func (s *search) gather(tenant string, from *node) bool {
	own := slices.DeleteFunc(slices.Clone(from.movable), func(set *set) bool { return set.tenant != tenant || set.PackingHold.Holds() })
	// Nothing is gained if one of the tenant's pods has to stay.
	allMayMove := len(own) > 0 && len(own) == from.tenants[tenant]
	if !allMayMove || from.onlyUrgent {
		return false
	}
	// A node that this leaves empty may be taken away, so it must be one that the cluster can do without. The checks at
	// the end decide that, unless the node is already known to be kept.
	emptiesNode := len(own) == from.pods()
	if emptiesNode && from.isKept {
		return false
	}
	var ledger *keep.Ledger
	var lackedBefore capacity.Lack
	if emptiesNode {
		// Before any step, note what the nodes in use have to spare, and which needs they already fail to meet.
		ledger = s.problem.Ledger(s.inUse())
		lackedBefore = s.fit.Lack(ledger.Kept)
	}
	isHost := func(n *node) bool { return takesPacking(n) && n.tenants[tenant] > 0 }
	for _, set := range largestFirst(from, own) {
		to := set.bestTarget(from, isHost)
		if to == nil {
			return false
		}
		s.take(set, from, to)
	}
	if !emptiesNode {
		return true
	}
	// The other nodes must meet the cluster's needs as well as before: first by sums, and then pod by pod.
	return ledger.CanSpare(from.id) && s.canDoWithout(from, ledger.Kept, lackedBefore)
}
