package capacity

import (
	"cmp"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/spreadpack/spreadpack/internal/cluster/diagnose"
	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/rebalance/keep"
)

// A Fit checks sets of machines against the needs, pod by pod and by requests. Of the rules
// between pods it knows only that of one replica per node.
type Fit struct {
	machines         *Machines
	reserve          keep.Reserve
	layout           *layout
	lasting, singles []*want
}

// A want is a batch, with the machines that it can use.
type want struct {
	Batch
	request placement.Resources
	reach   *keep.Group
	// apart is set for a workload that has one replica per node.
	apart workload.ID
	// start is the member of reach that last took one of the pods. It is likely to do so again.
	start int
}

// Fit returns a checker that places the needs pod by pod, by their requests. It must be called while the world is as Find
// read it.
func (n *Needs) Fit(reserve keep.Reserve) *Fit {
	m := n.machines
	// A single is a batch of pods that needs room only for a while, so no two singles need fit at the same time. A Fit
	// cannot play a rollout, so each rollout becomes a single of one surge pod.
	singles := slices.Clone(n.singles)
	for _, id := range n.rollouts {
		surgePod := another(n.world, id)
		d := n.world.ControllerOf(id).(*appsv1.Deployment)
		// Even if an old pod may go first, the new pod's rules may keep it from using that room. It is known to use
		// it only under the rule of one replica per node, and then the rollout needs no extra room.
		reusesNode := isOnePerNode(surgePod) && workload.BudgetOf(d).Unavailable != 0
		if !reusesNode {
			singles = append(singles, Batch{surgePod, 1, rolloutOf(id)})
		}
	}
	f := &Fit{machines: m, reserve: reserve, layout: m.layout(), lasting: m.wants(n.lasting), singles: m.wants(singles)}
	// Karpenter adds a node when a pod needs one, so no room is kept for a single that can use its nodes.
	ofKarpenter := m.where(func(node *v1.Node) bool { return node.Labels[diagnose.KarpenterLabel] != "" })
	// Each single batch must fit by itself, so one stands for all that ask the same.
	seen := sets.New[want]()
	f.singles = slices.DeleteFunc(f.singles, func(w *want) bool {
		// Clear the pod and the purpose. What is left to compare is the number of pods, their request, their machines,
		// and any rule of one replica per node.
		asks := *w
		asks.Batch = Batch{Pods: w.Pods}
		isSeen := seen.Has(asks)
		seen.Insert(asks)
		return isSeen || len(m.fleet.Both(w.reach, ofKarpenter).Members) > 0
	})
	return f
}

// Shift records that one of an owner's pods, which has the given request, has moved between two machines. Shifting it back
// undoes that.
func (f *Fit) Shift(owner workload.ID, request placement.Resources, from, to int) {
	l := f.layout
	l.free[from] = l.free[from].Plus(request)
	l.free[to] = l.free[to].Minus(request)
	// The pod must also be displaced by the loss of its new machine, and no longer by that of the old one.
	if there := l.at[place{owner, from}]; len(there) > 0 {
		last := there[len(there)-1]
		l.displaced[last].On = to
		l.at[place{owner, from}] = there[:len(there)-1]
		l.at[place{owner, to}] = append(l.at[place{owner, to}], last)
	}
}

// wants returns the batches, each with its request and the machines that it can use.
func (m *Machines) wants(batches []Batch) (wants []*want) {
	for _, b := range batches {
		w := &want{Batch: b, request: placement.RequestOf(b.Like), reach: m.reachOf(b.Like).machines}
		if isOnePerNode(b.Like) {
			w.apart = workload.Of(b.Like)
		}
		wants = append(wants, w)
	}
	return wants
}

// A Lack counts, by purpose, the pods that would find no room.
type Lack map[string]int

// Beyond returns the first purpose, by name, for which more pods lack room than did before, or "" if there is none. So
// what a cluster lacks already is no reason to keep a node.
func (l Lack) Beyond(before Lack) string {
	for _, purpose := range slices.Sorted(maps.Keys(l)) {
		if l[purpose] > before[purpose] {
			return purpose
		}
	}
	return ""
}

// Lack returns, by purpose, how many pods would find no room on the kept machines. The running pods are taken to be
// where Shift has put them. The lasting batches are placed first, and keep their room. Each single batch and each loss
// is then tried by itself in what is left.
func (f *Fit) Lack(kept keep.Set) Lack {
	lack := Lack{}
	l := f.layout
	// The lasting pods take their room only for this check, so it works on a copy of the free room.
	if len(f.lasting) > 0 {
		l = &layout{slices.Clone(l.free), l.displaced, l.at}
	}
	count := func(purpose string, pods int) {
		if pods > 0 {
			lack[purpose] += pods
		}
	}
	for _, w := range f.lasting {
		count(w.Purpose, l.fill(w, kept, true))
	}
	for _, w := range f.singles {
		count(w.Purpose, l.fill(w, kept, false))
	}
	for _, zone := range f.machines.zonesToLose(f.reserve) {
		count("the loss of the zone "+zone, len(f.machines.strandedBy(zone, l, kept)))
	}
	if f.reserve == keep.ReserveNode {
		count("the loss of a node", l.worstNodeLoss(kept))
	}
	return lack
}

// fill places a batch's pods on the kept machines that have room, and returns how many pods find none. If takesRoom is
// set, their room stays taken. Otherwise the layout is unchanged, and w.start notes a machine that had room.
func (l *layout) fill(w *want, kept keep.Set, takesRoom bool) int {
	left := w.Pods
	machines := w.reach.Members
	isOnePerNode := w.apart != workload.ID{}
	first := w.start
	for i := 0; i < len(machines) && left > 0; i++ {
		at := (first + i) % len(machines)
		machine := machines[at]
		room := l.free[machine]
		if !kept[machine] || !room.Covers(w.request) {
			continue
		}
		if isOnePerNode && l.has(w.apart, machine) {
			continue
		}
		for left > 0 && room.Covers(w.request) {
			room = room.Minus(w.request)
			left--
			if isOnePerNode {
				break
			}
		}
		// A batch that only looks for room saves time by starting here at the next check. One that takes room changes
		// what else fits, so it must always start at the first machine.
		if takesRoom {
			l.free[machine] = room
		} else {
			w.start = at
		}
	}
	return left
}

// nodesLost bounds the losses that one check tries. The sums cover the others.
const nodesLost = 16

// worstNodeLoss returns the most pods that would find no room on the kept machines after the loss of any one machine. It
// tries only the nodesLost machines whose pods request most.
func (l *layout) worstNodeLoss(kept keep.Set) (worst int) {
	var whole placement.Resources
	held := map[int]placement.Resources{}
	for _, d := range l.displaced {
		held[d.On] = held[d.On].Plus(d.Request)
		whole = whole.Plus(d.Request)
	}
	fullest := slices.SortedFunc(maps.Keys(held), func(a, b int) int {
		return cmp.Or(cmp.Compare(held[b].ShareOf(whole), held[a].ShareOf(whole)), a-b)
	})
	for _, lost := range fullest[:min(len(fullest), nodesLost)] {
		left := l.stranded(func(machine int) bool { return machine == lost }, kept)
		// A pod that can use no other machine goes down with its own, whatever is kept.
		left = slices.DeleteFunc(left, func(d Displaced) bool { return len(d.Reach.Members) < 2 })
		worst = max(worst, len(left))
	}
	return worst
}
