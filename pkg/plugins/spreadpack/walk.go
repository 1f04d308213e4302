package spreadpack

import (
	"cmp"
	"iter"
	"slices"

	fwk "k8s.io/kube-scheduler/framework"

	"github.com/spreadpack/spreadpack/internal/placement"
)

// walk lists the nodes that have room for a pod, and have not just refused one like it.
type walk struct {
	view   *placement.View
	nodes  []node
	infos  []fwk.NodeInfo
	demand demand
}

func (w walk) info(id placement.NodeID) fwk.NodeInfo { return w.infos[w.nodes[id].position] }

// bestFirst yields each node with the class of its equals in rank. Within a
// class the fullest node comes first, which stands in for the stock scorers.
func (w walk) bestFirst() iter.Seq2[fwk.NodeInfo, []placement.NodeID] {
	isOpen := func(id placement.NodeID) bool { return w.nodes[id].room.holds(w.demand) && !w.view.WasRefusedBy(id) }
	fuller := func(a, b placement.NodeID) int {
		return cmp.Or(cmp.Compare(w.nodes[b].room.fullnessWith(w.demand), w.nodes[a].room.fullnessWith(w.demand)), int(a-b))
	}
	return func(yield func(fwk.NodeInfo, []placement.NodeID) bool) {
		for class := range w.view.Classes(isOpen) {
			// The first is nearly always taken, so sort only if it is not.
			if !yield(w.info(slices.MinFunc(class, fuller)), class) {
				return
			}
			slices.SortFunc(class, fuller)
			for _, id := range class[1:] {
				if !yield(w.info(id), class) {
					return
				}
			}
		}
	}
}
