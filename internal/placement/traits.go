package placement

import (
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Resources is an amount of each thing of which a node keeps headroom.
type Resources struct {
	MilliCPU int64
	Memory   int64
	Pods     int64
}

func (r Resources) minus(other Resources) Resources {
	return Resources{r.MilliCPU - other.MilliCPU, r.Memory - other.Memory, r.Pods - other.Pods}
}

func (r Resources) covers(other Resources) bool {
	return r.MilliCPU >= other.MilliCPU && r.Memory >= other.Memory && r.Pods >= other.Pods
}

// Usage is what some pods take of a node.
type Usage struct {
	Requested Resources
	// Assumed counts a container that requests nothing as the stock scorers do.
	Assumed Resources
}

// traits is what can make a node reluctant, whatever pods it holds.
type traits struct {
	// usable is what is allocatable, less the headroom.
	usable Resources
	// marks is the soft taints that an autoscaler has set.
	marks []v1.Taint
	// extended is the extended resources that the node has any of.
	extended []v1.ResourceName
	avoided  bool
}

func (p *Policy) traitsOf(node *v1.Node) traits {
	allocatable := node.Status.Allocatable
	usable := func(all int64) int64 { return all - int64(float64(all)*float64(p.HeadroomPercent)/100) }
	t := traits{
		usable:  Resources{usable(allocatable.Cpu().MilliValue()), usable(allocatable.Memory().Value()), usable(allocatable.Pods().Value())},
		avoided: p.AvoidedPools.Matches(labels.Set(node.Labels)),
	}
	for _, taint := range node.Spec.Taints {
		if taint.Effect == v1.TaintEffectPreferNoSchedule && slices.Contains(p.AutoscalerTaints, taint.Key) {
			t.marks = append(t.marks, taint)
		}
	}
	for name, quantity := range allocatable {
		if isExtended(name) && !quantity.IsZero() {
			t.extended = append(t.extended, name)
		}
	}
	return t
}

func isExtended(name v1.ResourceName) bool {
	return strings.Contains(string(name), "/") && !strings.Contains(string(name), v1.ResourceDefaultNamespacePrefix)
}

// traitCounts is how many nodes have each trait. It spares a pod the look at
// every node for a trait that none has.
type traitCounts struct {
	marked   int
	avoided  int
	extended map[v1.ResourceName]int
}

func (c *traitCounts) add(t traits, nodes int) {
	if len(t.marks) > 0 {
		c.marked += nodes
	}
	if t.avoided {
		c.avoided += nodes
	}
	for _, name := range t.extended {
		c.extended[name] += nodes
		if c.extended[name] == 0 {
			delete(c.extended, name)
		}
	}
}

// HasMarkedNodes reports whether an autoscaler has marked any node.
func (x *Index) HasMarkedNodes() bool { return x.traits.marked > 0 }
