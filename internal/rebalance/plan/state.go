package plan

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/spreadpack/spreadpack/internal/cluster/measure"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/rebalance/capacity"
	"github.com/spreadpack/spreadpack/internal/rebalance/keep"
)

// state returns the figures that a plan is judged by, for the model's world before or after the moves.
func (m *model) state(w *world.World, measured *measure.Cluster) State {
	inUse := measured.InUse()
	s := State{Nodes: len(inUse), Bound: m.bound(w, measured), InUse: sets.New[string]()}
	var covered []*measure.Workload
	for _, measuredWorkload := range measured.Workloads {
		if slices.ContainsFunc(measuredWorkload.Pods, m.Includes) {
			covered = append(covered, measuredWorkload)
			s.Add(measuredWorkload)
		}
	}
	var room, free placement.Resources
	for _, node := range inUse {
		s.InUse.Insert(node.Name)
		room = room.Plus(measured.Room(node))
		free = free.Plus(measured.Free(node.Name))
		// Nodes of one type differ by a few pages of memory, so sizes within 10% of the first node's count as equal.
		const maxRatio = 1.1
		size := placement.AllocatableOf(node)
		first := placement.AllocatableOf(inUse[0])
		s.MixedSizes = s.MixedSizes || max(size.ShareOf(first), first.ShareOf(size)) > maxRatio
	}
	s.Capacity = Amount{room.MilliCPU, room.Memory}
	s.Requested = Amount{room.MilliCPU - free.MilliCPU, room.Memory - free.Memory}
	s.Zones = measure.NewZoneMap(w.SpreadProfile("").Policy, measured.Everywhere.Nodes, world.All[*v1.Pod](w), measure.ShortNames(covered))
	return s
}

// bound returns a lower bound on the nodes in use: no packing that keeps each workload's zones, and the nodes that cannot
// be emptied, needs fewer. It is never above the number in use now.
func (m *model) bound(w *world.World, measured *measure.Cluster) int {
	machines := capacity.MachinesOf(w, measured)
	inUse := measured.InUse()
	stays := make(keep.Set, len(machines.Nodes))
	for _, node := range inUse {
		stays[machines.Position(node.Name)] = m.byName[node.Name].isKept
	}
	return min(len(inUse), machines.Fewest(measured.Workloads, func(*v1.Pod) bool { return true }, stays))
}
