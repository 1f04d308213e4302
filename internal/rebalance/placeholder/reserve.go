package placeholder

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/spreadpack/spreadpack/internal/cluster/world"
)

// A reserve is the placeholders that hold room for the loss of a zone, at one reading.
type reserve struct {
	round *Round
	// displaced has the pods that the reserve must hold room for.
	displaced []*displaced
	// own has the reserve's existing placeholders, and others has those for Grow and Trade.
	own, others []*v1.Pod
}

// tendReserve returns the placeholders to create and to evict, so that the reserve has just enough
// room for the pods of any one zone. staying has the existing placeholders, by purpose.
func (r *Round) tendReserve(ctx context.Context, staying map[Purpose][]*v1.Pod) (toCreate, toEvict []*v1.Pod, err error) {
	res := &reserve{round: r, displaced: findDisplaced(&r.Reading), own: staying[Reserve], others: slices.Concat(staying[Grow], staying[Trade])}
	// share assigns each pod that a zone's loss would displace to a placeholder in another zone. It returns the
	// placeholders that are missing (a room is one that is yet to be created), and those that no pod needs.
	newRooms, toEvict := res.share(res.own)
	// A reserve that has the right size may still lie on more nodes than it must.
	if len(newRooms) == 0 && len(toEvict) == 0 {
		newRooms, toEvict, err = res.vacate(ctx)
		if err != nil {
			return nil, nil, err
		}
	}
	remaining := slices.DeleteFunc(slices.Concat(res.others, res.own), sets.New(toEvict...).Has)
	fit, err := r.fit(ctx, remaining, newRooms)
	if err != nil {
		return nil, nil, err
	}
	// A placeholder that fits an existing node costs nothing, and is created at once. One that fits
	// nowhere makes an autoscaler add a node, and so waits until it is due.
	for _, room := range append(fit.schedulable, res.due(fit.unschedulable)...) {
		toCreate = append(toCreate, room.pod(r.template))
	}
	return toCreate, toEvict, nil
}

// due takes the new placeholders that fit no node, and returns those that may be created now. It returns
// none until the reserve has been short of room for Settle, since a rollout's surge pods would otherwise
// cost a node. It also keeps that timer. A placeholder is left out, and counted in Paused, while requests for
// its zone and kind of node are paused because an earlier one timed out or was denied.
func (r *reserve) due(unschedulable []*room) []*room {
	keeper := r.round.Keeper
	now := r.round.Options.Now
	unpaused := slices.DeleteFunc(slices.Clone(unschedulable), func(room *room) bool { return r.round.memory.isPaused(room.place()) })
	r.round.Paused += len(unschedulable) - len(unpaused)
	if len(unpaused) == 0 {
		// There is nothing to wait for, so the next shortage starts the timer afresh.
		keeper.shortSince = time.Time{}
		return nil
	}
	if keeper.shortSince.IsZero() {
		keeper.shortSince = now
	}
	if now.Sub(keeper.shortSince) < keeper.Settle {
		return nil
	}
	return unpaused
}

// vacate looks for a node that runs only the reserve's placeholders, and whose part of the reserve would
// fit on other occupied nodes, so that an autoscaler could remove it. It returns the placeholders to create
// elsewhere and those to evict from that node, or none. Each call tries at most nodesTried nodes, in turn.
func (r *reserve) vacate(ctx context.Context) (newRooms []*room, toEvict []*v1.Pod, _ error) {
	reserveOnly := r.byOtherwiseEmptyNode(r.own)
	measured := r.round.Measured
	// An empty node has neither one of the reserve's placeholders nor an ordinary pod, so all its room is free.
	isEmpty := func(name string) bool {
		return reserveOnly[name] == nil && measured.Free(name) == measured.Room(world.Get[*v1.Node](r.round.World, "", name))
	}
	names := slices.Sorted(maps.Keys(reserveOnly))
	// The search starts at the node that was last tried, and wraps around.
	first, _ := slices.BinarySearch(names, r.round.lastVacated)
	for i := range min(nodesTried, len(names)) {
		node := names[(first+i)%len(names)]
		r.round.lastVacated = node
		// Without this node's placeholders, share returns the new ones that the reserve would need in their stead.
		elsewhere := slices.DeleteFunc(slices.Clone(r.own), func(pod *v1.Pod) bool { return pod.Spec.NodeName == node })
		newRooms, _ = r.share(elsewhere)
		fit, err := r.round.fit(ctx, slices.Concat(r.others, elsewhere), newRooms)
		if err != nil {
			return nil, nil, err
		}
		// No node is freed if a new placeholder needs a new node, lands on this same node, or lands on an empty node.
		if len(fit.unschedulable) > 0 || fit.nodes.Has(node) || slices.ContainsFunc(fit.nodes.UnsortedList(), isEmpty) {
			continue
		}
		return newRooms, reserveOnly[node], nil
	}
	return nil, nil, nil
}

// cheapestFirst sorts placeholders by what it costs to keep them, and then by age. Displaced pods are
// assigned in this order, so the costliest placeholders are the first to be left unused and evicted.
func (r *reserve) cheapestFirst(placeholders []*v1.Pod) []*v1.Pod {
	const (
		usesSpareRoom = iota
		keepsANode
		asksForANode
	)
	reserveOnly := r.byOtherwiseEmptyNode(placeholders)
	cost := func(pod *v1.Pod) int {
		switch {
		case pod.Spec.NodeName == "":
			return asksForANode
		case reserveOnly[pod.Spec.NodeName] != nil:
			return keepsANode
		}
		return usesSpareRoom
	}
	return slices.SortedStableFunc(slices.Values(placeholders), func(a, b *v1.Pod) int {
		return cmp.Or(cost(a)-cost(b), a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
}

// byOtherwiseEmptyNode groups placeholders by the name of their node. It keeps only the nodes that
// run nothing else, apart from DaemonSet and mirror pods.
func (r *reserve) byOtherwiseEmptyNode(placeholders []*v1.Pod) map[string][]*v1.Pod {
	byNode := map[string][]*v1.Pod{}
	for _, pod := range placeholders {
		byNode[pod.Spec.NodeName] = append(byNode[pod.Spec.NodeName], pod)
	}
	maps.DeleteFunc(byNode, func(name string, _ []*v1.Pod) bool {
		node := world.Get[*v1.Node](r.round.World, "", name)
		// Free does not count placeholders, so it equals Room on a node with no ordinary pod.
		return node == nil || r.round.Measured.Free(name) != r.round.Measured.Room(node)
	})
	return byNode
}
