package placement

import (
	"regexp"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"
)

// traits is what bears on a node's rank, whatever pods it holds.
type traits struct {
	// usable is what is allocatable, less the headroom.
	usable, headroom Resources
	// autoscalerTaints is the soft taints that an autoscaler has set.
	autoscalerTaints []v1.Taint
	// extended is the extended resources that the node has any of.
	extended      []v1.ResourceName
	avoided       bool
	isSpot        bool
	isAskedToStay bool
	// isDedicated is whether a lasting taint keeps pods off.
	isDedicated bool
}

// traitsOf reads a node's traits from its labels, annotations, taints and allocatable resources.
func (p *Policy) traitsOf(node *v1.Node) traits {
	t := traits{
		usable:        p.Usable(node),
		avoided:       p.AvoidedPools.Matches(labels.Set(node.Labels)),
		isSpot:        IsSpot(node),
		isAskedToStay: IsAskedToStay(node),
	}
	t.headroom = AllocatableOf(node).Minus(t.usable)
	for _, taint := range node.Spec.Taints {
		// A hard taint dedicates the node to certain pods, unless it only reports a condition such as a cordon.
		if taint.Effect != v1.TaintEffectPreferNoSchedule && !strings.HasPrefix(taint.Key, conditionTaintPrefix) {
			t.isDedicated = true
		}
		if taint.Effect == v1.TaintEffectPreferNoSchedule && slices.Contains(p.AutoscalerTaints, taint.Key) {
			t.autoscalerTaints = append(t.autoscalerTaints, taint)
		}
	}
	for name := range node.Status.Allocatable {
		if offers(node, name) {
			t.extended = append(t.extended, name)
		}
	}
	return t
}

// offers reports whether name is an extended resource of which the node has any.
func offers(node *v1.Node, name v1.ResourceName) bool {
	isExtended := strings.Contains(string(name), "/") && !strings.Contains(string(name), v1.ResourceDefaultNamespacePrefix)
	return isExtended && !node.Status.Allocatable.Name(name, resource.DecimalSI).IsZero()
}

// traitCounts is how many nodes have each trait. It spares a pod the look at
// every node for a trait that none has.
type traitCounts struct {
	tainted  int
	avoided  int
	spot     int
	extended map[v1.ResourceName]offer
}

// add counts a node's traits if nodes is +1, and takes them out of the counts if nodes is -1.
func (c *traitCounts) add(t traits, nodes int) {
	if len(t.autoscalerTaints) > 0 {
		c.tainted += nodes
	}
	if t.avoided {
		c.avoided += nodes
	}
	if t.isSpot {
		c.spot += nodes
	}
	for _, name := range t.extended {
		o, known := c.extended[name]
		if !known {
			o = offer{hasAcceleratorName: acceleratorName.MatchString(string(name)), isPlumbing: plumbingName.MatchString(string(name))}
		}
		o.nodes += nodes
		c.extended[name] = o
		if o.nodes == 0 {
			delete(c.extended, name)
		}
	}
}

var (
	acceleratorName = regexp.MustCompile(`(?i)^nvidia\.com/|\b([gnt]pu|vgpu|fpga|gaudi|neuron\w*)\b`)
	// plumbingName matches the network interfaces and device files that agents
	// announce on whichever nodes support them.
	plumbingName = regexp.MustCompile(`^(vpc\.amazonaws\.com|smarter-devices|.*\.kubevirt\.io)/`)
)

// An offer is an extended resource, and how many nodes have it.
type offer struct {
	nodes int
	// These two say what the resource's name suggests: an accelerator, or a network interface or device file.
	hasAcceleratorName, isPlumbing bool
}

// isAccelerator reports whether the resource is one to save for the pods that ask for it, in a cluster of allNodes
// nodes. A resource that every node has never is. Otherwise it is one if its name says so, or if at most half of
// the nodes have it and it is not known as plumbing.
func (o offer) isAccelerator(allNodes int) bool {
	if o.nodes >= allNodes {
		return false
	}
	isScarce := 2*o.nodes <= allNodes
	return o.hasAcceleratorName || (isScarce && !o.isPlumbing)
}

// HasAutoscalerTaints reports whether an autoscaler has put a soft taint on any node.
func (x *Index) HasAutoscalerTaints() bool { return x.traits.tainted > 0 }
