package placeholder

import (
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/rebalance/plan"
)

// Gains returns what the cluster would gain if the requested nodes came: a zone for each wish, and an empty
// node for each trade, whether new or under way. Each gain equals that of the moves that would follow.
func (r *Round) Gains() (gains []plan.Gain) {
	for _, w := range r.wishes {
		gains = append(gains, w.gain)
	}
	if r.trade != nil {
		gains = append(gains, r.trade.gain)
	}
	for _, pod := range r.Placeholders {
		if old, _ := r.tradedFor(pod); old != nil {
			gains = append(gains, gainOf(old))
		}
	}
	return gains
}

// isResting reports whether no node may be requested for the workload at present.
func (r *Round) isResting(s *shortfall) bool {
	if _, hasRestEntry := r.memory.Rests[s.name]; hasRestEntry {
		// The reason is checked again, so that the rest ends early once the NodePool stops consolidating.
		return r.hasLostTooOften(s)
	}
	// A first request needs a new entry in the memory, and so must wait while that is full.
	_, hasAsked := r.memory.Asks[s.name]
	return !hasAsked && r.memory.isFull()
}

// hasLostTooOften reports whether the workload has won a zone and lost it again so often that another request
// would be in vain. One loss is enough if its NodePool consolidates, since Karpenter would remove the next node too.
func (r *Round) hasLostTooOften(s *shortfall) bool {
	losses := r.memory.losses(s.name, s.Zones.Covered)
	if losses >= mostLosses {
		return true
	}
	return losses >= 1 && r.pools[s.pool()].removesNodesInUse()
}

// isWaitedFor reports whether any workload that a placeholder was created for still lacks the placeholder's zone.
// It looks at shortfalls and not at wishes, because a wish lapses whenever a workload rolls out or a pod is unready.
func (r *Round) isWaitedFor(placeholder *v1.Pod) bool {
	return slices.ContainsFunc(waitersOf(placeholder), func(name string) bool {
		return r.shortfalls[name] != nil && r.shortfalls[name].lacks.Has(placeOf(placeholder).zone)
	})
}

// grow returns the new placeholders to create for the wishes that are due. A wish is a move into a missing zone that lacks
// only a node there. staying has the existing placeholders for Grow. Wishes that MaxCount or MaxMilliCPU rules out are
// counted in Limited. A workload that keeps losing the zone it has won is given up for a week.
func (r *Round) grow(ctx context.Context, staying []*v1.Pod, isDue func(plan.Gain) bool) (rooms []*room) {
	// The limits are on all of these placeholders together, so those that stay count too.
	count := len(staying)
	milliCPU := int64(0)
	// zonesAwaited counts, by workload, the zones in which a placeholder already waits for it.
	zonesAwaited := map[string]int{}
	for _, pod := range staying {
		milliCPU += placement.RequestOf(pod).MilliCPU
		for _, name := range waitersOf(pod) {
			zonesAwaited[name]++
		}
	}
	for _, w := range r.wishes {
		target := place{w.zone, w.rules.kind}
		// If a placeholder already asks for this zone and kind of node, wait: its node may have room for this pod too.
		isAsked := slices.ContainsFunc(staying, func(pod *v1.Pod) bool { return placeOf(pod) == target })
		// Each zone that the workload has keeps one working replica, and only the rest can move to new zones. So 3
		// replicas in 2 zones have a use for only 1 more.
		spareReplicas := w.Up() - w.Zones.Covered
		awaitsEnough := zonesAwaited[w.name] >= spareReplicas
		if isAsked || awaitsEnough || !isDue(w.gain) || r.memory.isPaused(target) {
			continue
		}
		if r.hasLostTooOften(w.shortfall) {
			r.giveUp(ctx, w)
			continue
		}
		request := placement.RequestOf(w.pod)
		// The autoscaler is known to have nodes as large as the pod's present one. Room is its size less its DaemonSets.
		nodeSize := r.Measured.Room(w.node)
		nodeSize.Pods = min(nodeSize.Pods, w.rules.maxPods())
		// Wishes for the same zone and kind of node share a placeholder while one node could hold it.
		i := slices.IndexFunc(rooms, func(other *room) bool { return other.place() == target && nodeSize.Covers(other.size.Plus(request)) })
		needsNew := i < 0
		exceedsCount := needsNew && count >= r.MaxCount
		exceedsCPU := milliCPU+request.MilliCPU > r.MaxMilliCPU
		if exceedsCount || exceedsCPU {
			r.Limited++
			continue
		}
		if needsNew {
			i = len(rooms)
			rooms = append(rooms, &room{rules: w.rules, purpose: Grow, zone: w.zone})
			count++
		}
		milliCPU += request.MilliCPU
		rooms[i].size = rooms[i].size.Plus(request)
		// No pod is moved to a node that is smaller than its memory limit, so the new node must be that large.
		rooms[i].size.Memory = max(rooms[i].size.Memory, min(memoryLimitOf(w.pod), nodeSize.Memory))
		rooms[i].waiters = append(rooms[i].waiters, w.name)
	}
	return rooms
}

// giveUp stops requesting nodes for a workload that keeps losing the zone it has won. The workload rests
// for a week, and one Event tells the operator how to stop the autoscaler from removing such nodes.
func (r *Round) giveUp(ctx context.Context, w wish) {
	if _, hasGivenUp := r.memory.Rests[w.name]; hasGivenUp {
		return
	}
	r.memory.rest(w.name, r.memory.losses(w.name, w.Zones.Covered))
	advice := fmt.Sprintf("Let the autoscaler remove only empty nodes, as with --scale-down-utilization-threshold=0.000001, "+
		"and then run: kubectl annotate podtemplate %s -n %s %s-", r.template.Name, r.template.Namespace, memoryAnnotation)
	if r.pools[w.pool()].removesNodesInUse() && r.memory.Rests[w.name].Count < mostLosses {
		advice = "Karpenter's consolidation ignores SpreadPack's zones. To hold them, set consolidationPolicy: WhenEmpty in the NodePool " + w.pool()
	}
	r.Tell(ctx, v1.EventTypeWarning, "ZoneNotHeld", fmt.Sprintf("The %s has lost a zone since a node was last asked for it, so none will be for a week. %s", w.ID, advice))
}
