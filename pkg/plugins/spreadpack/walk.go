package spreadpack

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/spreadpack/spreadpack/internal/placement"
)

// walk goes through the nodes best first. It probes only those that pass its own quick checks.
type walk struct {
	probe      *probe
	view       *placement.View
	nodes      []node
	takenPorts []ports
	infos      []fwk.NodeInfo

	preferences *placement.Answers[preference]
	// Each of these is a quick check for one filter, and is empty if that filter does not run.
	limits      []*placement.Answers[bool]
	demand      placement.Resources
	ports       ports
	withDevices sets.Set[placement.NodeID]
}

// winner is the best node, with the class of its equals.
type winner struct {
	node  placement.NodeID
	class []placement.NodeID
}

func (w *walk) info(id placement.NodeID) fwk.NodeInfo { return w.infos[w.nodes[id].position] }

// search returns the node that a full cycle would pick, and the outcome narrowed. Of the nodes that fit, that node
// has both the most affinity and the fewest soft taints. If no node has both, the outcome is tradesOff, since only
// a full cycle can weigh one against the other. If no node fits, it is fitsNowhere.
func (w *walk) search(ctx context.Context) (winner, outcome) {
	// Most nodes share their preference, so there are only a few distinct ones to try, best first.
	preferences := sets.New(slices.Collect(w.preferences.All())...).UnsortedList()
	slices.SortFunc(preferences, byAffinity)
	for i, best := range preferences {
		found, fits := w.firstWith(ctx, best)
		if !fits {
			continue
		}
		// The remaining preferences have less affinity, or more taints. A node with fewer taints could still win.
		for _, other := range preferences[i+1:] {
			if other.taints < best.taints {
				if _, fits := w.firstWith(ctx, other); fits {
					return winner{}, tradesOff
				}
			}
		}
		return found, narrowed
	}
	return winner{}, fitsNowhere
}

// firstWith returns the best ranked node that fits the pod, of those whose preference (affinity score and number of
// soft taints) equals wanted. It returns false if none of them fits.
func (w *walk) firstWith(ctx context.Context, wanted preference) (winner, bool) {
	// mayFit makes the quick checks, which spare the probe most of the nodes that it would reject.
	mayFit := func(id placement.NodeID) bool {
		for _, limit := range w.limits {
			if !limit.For(id) {
				return false
			}
		}
		if w.preferences.For(id) != wanted || !w.nodes[id].free.Covers(w.demand) || w.view.WasRefusedBy(id) {
			return false
		}
		if w.ports != nil && w.ports.overlap(w.takenPorts[id]) {
			return false
		}
		return w.withDevices == nil || w.withDevices.Has(id)
	}
	byOrder := func(a, b placement.NodeID) int { return w.view.Order(a).Compare(w.view.Order(b)) }
	for class := range w.view.Classes(mayFit) {
		// The first node in the order nearly always fits, so sort the class only if it does not.
		if first := w.firstOf(class); w.probe.fits(ctx, w.info(first)) {
			return winner{first, class}, true
		}
		slices.SortFunc(class, byOrder)
		// class[0] is now the node that has just failed.
		for _, id := range class[1:] {
			if w.probe.fits(ctx, w.info(id)) {
				return winner{id, class}, true
			}
		}
	}
	return winner{}, false
}

// firstOf returns the node of a class that comes first in the order of the nodes. It looks up each node's order
// once, where slices.MinFunc would do so twice.
func (w *walk) firstOf(class []placement.NodeID) placement.NodeID {
	first, least := class[0], w.view.Order(class[0])
	for _, id := range class[1:] {
		if order := w.view.Order(id); order.Compare(least) < 0 {
			first, least = id, order
		}
	}
	return first
}
