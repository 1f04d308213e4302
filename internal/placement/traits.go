package placement

import (
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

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
	t := traits{
		usable:  p.Usable(node),
		avoided: p.AvoidedPools.Matches(labels.Set(node.Labels)),
	}
	for _, taint := range node.Spec.Taints {
		if taint.Effect == v1.TaintEffectPreferNoSchedule && slices.Contains(p.AutoscalerTaints, taint.Key) {
			t.marks = append(t.marks, taint)
		}
	}
	for name, quantity := range node.Status.Allocatable {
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
