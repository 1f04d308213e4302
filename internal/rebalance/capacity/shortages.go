package capacity

import (
	"cmp"
	"slices"

	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/rebalance/keep"
)

// shortagesOf turns the pods that have found no node into amounts that groups of machines lack. It leaves out the pods
// that no machine which can still be had would help.
func (s *Search) shortagesOf(unmet []Unmet) (shortages []keep.Shortage) {
	// Pods that failed at the same moment (scene) and wait for the same machines need the sum of their shortages.
	// positions says where in the result that sum is.
	type key struct {
		scene *scene
		among *keep.Group
	}
	positions := map[key]int{}
	for _, u := range unmet {
		if u.IsHopeless() {
			continue
		}
		shortage := s.shortageOf(u)
		// shortageOf fills Held only if all the pods' machines were full.
		lackedRoom := len(shortage.Held) > 0 || u.isCrowdedOut
		// If the pods lacked room after a loss, and none of their machines is left to add, ask instead for any machine
		// that the pods which compete with them can use. Those may then leave them the room.
		if u.Loss != "" && lackedRoom && !s.hasMore(shortage.Among) {
			shortage.Among = s.widened(u)
		}
		if !s.hasMore(shortage.Among) {
			continue
		}
		if i, isKnown := positions[key{u.scene, shortage.Among}]; isKnown {
			shortages[i].Join(shortage)
			continue
		}
		positions[key{u.scene, shortage.Among}] = len(shortages)
		shortages = append(shortages, shortage)
	}
	return shortages
}

// hasMore reports whether the last proposal has left out a machine of the group that could be had.
func (s *Search) hasMore(g *keep.Group) bool {
	for i, isKept := range s.last {
		if !isKept && !s.removalCosts[i].IsGone && s.problem.Serves(i, g) {
			return true
		}
	}
	return false
}

// widened returns a wider group of machines for pods that lack room after a loss, though all the machines that they can
// use are kept. Other pods may have taken that room, and would take less of it if they had more elsewhere. So the group
// has all the machines that those other pods can use, outside the lost zone.
func (s *Search) widened(u Unmet) *keep.Group {
	fleet := s.machines.fleet
	room := fleet.RoomOf(u.among)
	// Room elsewhere cannot help if the pods' own machines are too small even for the pods that can use no others.
	if slices.ContainsFunc(s.problem.Needs, func(need keep.Need) bool { return need.Among == u.among && !room.Covers(&need.Wanted) }) {
		return u.among
	}
	rivals := slices.DeleteFunc(s.reaches.Groups(), func(g *keep.Group) bool { return len(fleet.Both(g, u.among).Members) == 0 })
	// The loss of a single node names no zone, and then all machines in service count.
	surviving := cmp.Or(s.machines.zones.outside[u.Loss], s.machines.open)
	return fleet.Both(fleet.UnionOf(rivals), surviving)
}

// shortageOf works out what s.last, the set of machines that was proposed last, lacked for some pods that found no node.
// Missing is CPU, memory or pod slots, and one more machine if a rule has kept the pods out. If the machines that could
// serve them were all full, Held says how much was in use on each.
func (s *Search) shortageOf(u Unmet) keep.Shortage {
	request := placement.RequestOf(u.Pods[0])
	shortage := keep.Shortage{Among: u.among, Held: map[int]keep.Amount{}}
	// scarce is the pod's request, but only in the resources that some machine had too little of.
	var scarce placement.Resources
	var hadRoom bool
	for i, isKept := range s.last {
		if !isKept || !s.problem.Serves(i, u.among) {
			continue
		}
		free, isUp := u.scene.free[s.nameOf(i)]
		if !isUp {
			continue
		}
		hadRoom = hadRoom || free.Covers(request)
		shortage.Held[i] = keep.AmountOf(s.roomOf(i).Minus(free), keep.Specials{})
		if free.MilliCPU < request.MilliCPU {
			scarce.MilliCPU = request.MilliCPU
		}
		if free.Memory < request.Memory {
			scarce.Memory = request.Memory
		}
		if free.Pods < request.Pods {
			scarce.Pods = request.Pods
		}
	}
	// Each pod lacks its whole request, in each scarce resource.
	shortage.Missing.Add(new(keep.AmountOf(scarce, keep.Specials{})), int64(len(u.Pods)))
	// Pods with a Purpose do not run today: Pending pods, a CronJob's run or a surge pod. Any further machine may leave
	// a gap of their size, so they ask for a token amount, just enough to make the next proposal larger.
	if u.Purpose != "" {
		shortage.Missing = shortage.Missing.AtMost(keep.AmountOf(placement.Resources{MilliCPU: 1, Memory: 1, Pods: 1}, keep.Specials{}))
	}
	// If a machine had the room, then a rule or a resource that is not counted here has kept the pods out. Then, or if
	// they had no machine at all, one more machine may be enough.
	if hadRoom || len(shortage.Held) == 0 {
		shortage.Missing = shortage.Missing.WithMachines(1)
		shortage.Held = nil
	}
	return shortage
}

// roomOf returns what one of today's or the new machines has for pods, headroom included.
func (s *Search) roomOf(machine int) placement.Resources {
	if o := s.offerOf[machine]; o != nil {
		return placement.AllocatableOf(o.Model)
	}
	return s.machines.measured.Room(s.machines.Nodes[machine])
}
