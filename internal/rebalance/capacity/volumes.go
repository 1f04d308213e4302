package capacity

import (
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/placement"
)

// volumesInUse returns the PersistentVolumes that may hold data.
func volumesInUse(w *world.World) []*v1.PersistentVolume {
	return slices.DeleteFunc(world.All[*v1.PersistentVolume](w), func(volume *v1.PersistentVolume) bool { return volume.Status.Phase == v1.VolumeAvailable })
}

// keepForVolumes keeps a node for each volume that only some nodes can use, such as a zonal disk, and that no pod has
// mounted. Without such a node, the volume's data could not be reached again.
func (n *Needs) keepForVolumes() {
	mounted := sets.New[string]()
	for _, pod := range world.All[*v1.Pod](n.world) {
		if workload.IsAtWork(pod) && !placement.IsNodeAgent(pod) {
			for _, claim := range n.world.ClaimsOf(pod) {
				mounted.Insert(claim.Spec.VolumeName)
			}
		}
	}
	for _, volume := range volumesInUse(n.world) {
		if !world.IsTied(volume) || mounted.Has(volume.Name) {
			continue
		}
		purpose := "the PersistentVolume " + volume.Name
		canUse := usersOf(volume)
		// keepSome asks that one node in service which passes the test be kept, and reports whether there is such a node.
		// The volume's next pod might tolerate no taint, so try the nodes for ordinary pods first.
		isKept := n.demand.keepSome(purpose, 1, func(node *v1.Node) bool { return canUse(node) && placement.TakesOrdinaryPods(node) })
		if !isKept {
			isKept = n.demand.keepSome(purpose, 1, canUse)
		}
		// No node in service can use the volume. Set aside every other node that can, so that none of them is given back.
		if !isKept {
			n.Aside.keepAll(n.machines.Nodes, purpose, canUse)
		}
	}
}

// termsOf returns the terms of the volume's required node affinity, or nil.
func termsOf(volume *v1.PersistentVolume) []v1.NodeSelectorTerm {
	if affinity := volume.Spec.NodeAffinity; affinity != nil && affinity.Required != nil {
		return affinity.Required.NodeSelectorTerms
	}
	return nil
}

// usersOf returns a test of whether a node can use a tied volume.
func usersOf(volume *v1.PersistentVolume) func(*v1.Node) bool {
	terms := termsOf(volume)
	if len(terms) == 0 {
		// The older way to tie a volume is a label that lists its zones.
		zones := strings.Split(volume.Labels[v1.LabelTopologyZone], "__")
		return func(node *v1.Node) bool { return slices.Contains(zones, node.Labels[v1.LabelTopologyZone]) }
	}
	selector := nodeaffinity.NewLazyErrorNodeSelector(&v1.NodeSelector{NodeSelectorTerms: terms})
	return func(node *v1.Node) bool {
		matches, _ := selector.Match(node) // A term that cannot be parsed matches nothing.
		return matches
	}
}
