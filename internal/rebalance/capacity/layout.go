package capacity

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/spreadpack/spreadpack/internal/cluster/measure"
	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/rebalance/keep"
)

// A Displaced is a pod whose controller would start it elsewhere if its node were lost.
type Displaced struct {
	Pod      *v1.Pod
	Workload *measure.Workload
	Request  placement.Resources
	// On is its machine, and Reach those that it can use.
	On    int
	Reach *keep.Group
	// Zones is those that its selectors and volumes allow.
	Zones sets.Set[string]

	owner        workload.ID
	isOnePerNode bool
}

// CanLeave reports whether the pod can run in any other zone than the given one.
func (d *Displaced) CanLeave(zone string) bool {
	if d.Zones.Has(zone) {
		return d.Zones.Len() > 1
	}
	return d.Zones.Len() > 0
}

// Displaced returns every pod on the machines that a controller would start elsewhere if its node were lost. The hardest
// to place come first: the pods that can use the fewest machines, and among equals the largest.
func (m *Machines) Displaced() (all []Displaced) {
	// A pod's size is its share of the whole cluster's room, which makes CPU and memory comparable.
	var whole placement.Resources
	for _, node := range m.measured.Everywhere.Nodes {
		whole = whole.Plus(m.measured.Room(node))
	}
	for _, w := range m.measured.Workloads {
		var d Displaced
		for _, pod := range w.Pods {
			on, isBound := m.position[pod.Spec.NodeName]
			if !isBound || m.measured.IsOnVirtualNode(pod) || metav1.GetControllerOfNoCopy(pod) == nil {
				continue
			}
			// Finding a reach takes time, so a pod that is like the one before reuses its entry.
			if d.Pod == nil || !areAlike(d.Pod, pod) {
				reach := m.reachOf(pod)
				d = Displaced{Workload: w, Request: placement.RequestOf(pod), Reach: reach.machines, Zones: reach.zones, owner: workload.Of(pod), isOnePerNode: isOnePerNode(pod)}
			}
			d.Pod = pod
			d.On = on
			all = append(all, d)
		}
	}
	slices.SortStableFunc(all, func(a, b Displaced) int {
		return cmp.Or(len(a.Reach.Members)-len(b.Reach.Members), cmp.Compare(b.Request.ShareOf(whole), a.Request.ShareOf(whole)))
	})
	return all
}

// A layout is where the pods are, by requests alone. It asks no scheduler, and so is quick at any size.
type layout struct {
	// free is by machine.
	free      []placement.Resources
	displaced []Displaced
	// at has the positions in that list of each owner's pods on each machine.
	at map[place][]int
}

// A place is one owner on one machine.
type place struct {
	of workload.ID
	on int
}

// layout returns where the pods are now, and what each machine has free.
func (m *Machines) layout() *layout {
	l := &layout{displaced: m.Displaced(), at: map[place][]int{}}
	for _, node := range m.Nodes {
		l.free = append(l.free, m.measured.Free(node.Name))
	}
	for i, d := range l.displaced {
		l.at[place{d.owner, d.On}] = append(l.at[place{d.owner, d.On}], i)
	}
	return l
}

// has reports whether the machine has one of the owner's pods.
func (l *layout) has(owner workload.ID, machine int) bool {
	return len(l.at[place{owner, machine}]) > 0
}

// stranded places the pods of the lost machines on the first kept machines that have room, and returns the pods that find
// none. It does not change the layout.
func (l *layout) stranded(isLost func(machine int) bool, kept keep.Set) (left []Displaced) {
	// Pods of one kind fit the same machines.
	type kind struct {
		reach   *keep.Group
		request placement.Resources
		// apart is set for a workload that has one replica per node.
		apart workload.ID
	}
	free := slices.Clone(l.free)
	// Free room only shrinks, so a machine that could not take one pod cannot take the next of its kind. skipped says,
	// for each kind, how many machines at the start of its list need not be tried again.
	skipped := map[kind]int{}
	for _, d := range l.displaced {
		if !isLost(d.On) {
			continue
		}
		k := kind{reach: d.Reach, request: d.Request}
		if d.isOnePerNode {
			k.apart = d.owner
		}
		untried := d.Reach.Members[skipped[k]:]
		i := slices.IndexFunc(untried, func(machine int) bool {
			if !kept[machine] || isLost(machine) || !free[machine].Covers(d.Request) {
				return false
			}
			return !d.isOnePerNode || !l.has(d.owner, machine)
		})
		if i < 0 {
			skipped[k] += len(untried)
			left = append(left, d)
			continue
		}
		free[untried[i]] = free[untried[i]].Minus(d.Request)
		skipped[k] += i
		// The machine has a replica now, so the next one must skip it too.
		if d.isOnePerNode {
			skipped[k]++
		}
	}
	return left
}

// strandedBy returns the pods that would find no room on the kept machines if the zone were lost. It leaves out the pods
// that no room would help, such as those that a volume ties to the zone.
func (m *Machines) strandedBy(zone string, l *layout, kept keep.Set) []Displaced {
	left := l.stranded(func(machine int) bool { return m.zones.domainOf[machine] == zone }, kept)
	return slices.DeleteFunc(left, func(d Displaced) bool { return !d.CanLeave(zone) })
}
