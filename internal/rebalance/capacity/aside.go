package capacity

import (
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/spreadpack/spreadpack/internal/cluster/measure"
	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/rebalance/candidate"
)

// Aside has, by name, the purpose of each node that is kept whatever becomes of its pods.
type Aside map[string]string

// These two purposes are temporary.
const (
	forItsWork = "a pod that is terminating or being moved, and still works there"
	forRepair  = "as long as it is down"
)

// SetAside returns the nodes that must be kept even if all their pods could move, each with the reason in words. Of
// several reasons, a node gets the first that is not temporary. remoteStorage names storage drivers that keep no data on
// the nodes, beside those that are known to keep none.
func SetAside(w *world.World, measured *measure.Cluster, remoteStorage []string) Aside {
	a := Aside{}
	nodes := measured.Everywhere.Nodes
	a.keepAll(nodes, "the control plane", candidate.IsOfControlPlane)
	a.keepAll(nodes, "an annotation or a label that asks for it", placement.IsAskedToStay)
	a.keepStorage(w, nodes, remoteStorage)
	a.keepAll(nodes, "a reservation that is paid for either way", isReserved)
	a.keepAll(nodes, forRepair, measure.IsDown)
	// IsReplaced means terminating or being moved. Such a pod needs no new node, but may work on its old one for hours yet.
	working := sets.New[string]()
	for _, pod := range world.All[*v1.Pod](w) {
		if placement.IsReplaced(pod) && workload.IsAtWork(pod) && !placement.IsNodeAgent(pod) && !w.IsOrphan(pod) {
			working.Insert(pod.Spec.NodeName)
		}
	}
	a.keepAll(nodes, forItsWork, func(node *v1.Node) bool { return working.Has(node.Name) })
	// An empty node with a taint may be waiting for the jobs that tolerate it. That does not go for a node that is
	// cordoned or being removed, which may be empty because it was drained.
	inUse := sets.New(measured.InUse()...)
	a.keepAll(nodes, "whatever its taints are for", func(node *v1.Node) bool {
		return !inUse.Has(node) && !placement.TakesOrdinaryPods(node) && !candidate.IsClosed(node)
	})
	return a
}

// keepAll sets aside, for the given purpose, each of the nodes that passes isNeeded. A node keeps its first lasting
// purpose, but a temporary one is overwritten.
func (a Aside) keepAll(nodes []*v1.Node, purpose string, isNeeded func(*v1.Node) bool) {
	for _, node := range nodes {
		if !a.Lasts(node.Name) && isNeeded(node) {
			a[node.Name] = purpose
		}
	}
}

// Lasts reports whether a node is set aside for good, so that emptying it would gain nothing.
func (a Aside) Lasts(node string) bool {
	return a[node] != "" && a[node] != forItsWork && a[node] != forRepair
}

// Hold returns why a plan must not empty a node, if it is set aside for good.
func (a Aside) Hold(node *v1.Node) candidate.Hold {
	switch {
	case node.Annotations[placement.ScaleDownDisabled] == "true":
		return candidate.Hold{Reason: candidate.ScaleDownDisabled}
	case a.Lasts(node.Name):
		return candidate.Hold{Reason: candidate.NodeIsNeeded, Detail: a[node.Name]}
	}
	return candidate.Hold{}
}

// isReserved reports whether the node runs on reserved capacity, which is paid for whether it is used or not.
func isReserved(node *v1.Node) bool { return node.Labels[placement.CapacityTypeLabel] == "reserved" }
