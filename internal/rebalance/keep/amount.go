package keep

import (
	"cmp"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/spreadpack/spreadpack/internal/placement"
)

// Specials is an amount of the resources other than CPU, memory and pods, such as
// ephemeral storage and GPUs. A Scale says which they are.
type Specials [4]int64

// Plus returns the sum.
func (s Specials) Plus(other Specials) Specials {
	for i := range s {
		s[i] += other[i]
	}
	return s
}

// Minus returns the difference.
func (s Specials) Minus(other Specials) Specials {
	for i := range s {
		s[i] -= other[i]
	}
	return s
}

// A Scale names the special resources that are counted: those that most pods ask for.
// Any others are left to the scheduler.
type Scale []v1.ResourceName

// ScaleFor picks the special resources to count: those that the most containers request, as many as Specials has room for.
// It leaves out a resource that no node offers, because a DRA driver or an extender may provide it.
func ScaleFor(nodes []*v1.Node, pods []*v1.Pod) Scale {
	// askers has a key for each special resource that a node offers, and counts the containers that request it.
	askers := map[v1.ResourceName]int{}
	for _, node := range nodes {
		for name, quantity := range node.Status.Allocatable {
			if !quantity.IsZero() && name != v1.ResourceCPU && name != v1.ResourceMemory && name != v1.ResourcePods {
				askers[name] = 0
			}
		}
	}
	for _, pod := range pods {
		for i := range pod.Spec.Containers {
			for name := range pod.Spec.Containers[i].Resources.Requests {
				if _, isOffered := askers[name]; isOffered {
					askers[name]++
				}
			}
		}
	}
	maps.DeleteFunc(askers, func(_ v1.ResourceName, containers int) bool { return containers == 0 })
	names := slices.SortedFunc(maps.Keys(askers), func(a, b v1.ResourceName) int { return cmp.Or(askers[b]-askers[a], cmp.Compare(a, b)) })
	return names[:min(len(names), len(Specials{}))]
}

// OfPod returns what a pod requests of the scale's resources.
func (s Scale) OfPod(pod *v1.Pod) Specials {
	if len(s) == 0 {
		return Specials{}
	}
	return s.of(resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}))
}

// OfNode returns what a node can allocate of the scale's resources.
func (s Scale) OfNode(node *v1.Node) Specials { return s.of(node.Status.Allocatable) }

// of returns the list's quantities of the scale's resources, in the scale's order.
func (s Scale) of(list v1.ResourceList) (specials Specials) {
	for i, name := range s {
		specials[i] = list.Name(name, "").Value()
	}
	return specials
}

// An Amount has a figure for each resource that is summed: CPU, memory, pods, machines, and the specials.
type Amount [specialsAt + len(Specials{})]int64

// These are the positions of the resources in an Amount.
const (
	cpuAt = iota
	memoryAt
	podsAt
	machinesAt
	// These two are the CPU and memory that a scheduler can be expected to fill. Only the need from a Lesson asks for them.
	filledCPUAt
	filledMemoryAt
	specialsAt
)

// AmountOf returns the given resources as an Amount, in which the number of machines is 0.
func AmountOf(r placement.Resources, s Specials) Amount {
	a := Amount{cpuAt: r.MilliCPU, memoryAt: r.Memory, podsAt: r.Pods}
	copy(a[specialsAt:], s[:])
	return a
}

// WithMachines returns the amount with that number of machines.
func (a Amount) WithMachines(machines int) Amount {
	a[machinesAt] = int64(machines)
	return a
}

// Add adds other to a, the given number of times. With -1 it subtracts. It takes pointers, since the search spends its
// time here.
func (a *Amount) Add(other *Amount, times int64) {
	for i := range a {
		a[i] += times * other[i]
	}
}

// Covers reports whether a has at least as much of each resource as other.
func (a *Amount) Covers(other *Amount) bool {
	for i := range a {
		if a[i] < other[i] {
			return false
		}
	}
	return true
}

// AtLeast returns the greater of the two amounts in each resource.
func (a Amount) AtLeast(other Amount) Amount {
	for i := range a {
		a[i] = max(a[i], other[i])
	}
	return a
}

// AtMost returns the lesser of the two amounts in each resource.
func (a Amount) AtMost(other Amount) Amount {
	for i := range a {
		a[i] = min(a[i], other[i])
	}
	return a
}

// rounded rounds each figure to its two leading digits, so that 3,920 and 3,890 both give 3,900. Machines of one type then
// compare as equal, though they differ by a few pages and by what their DaemonSet pods ask for.
func (a Amount) rounded() Amount {
	for i, figure := range a {
		unit := int64(1)
		for figure >= 100*unit {
			unit *= 10
		}
		a[i] = (figure + unit/2) / unit * unit
	}
	return a
}
