package price

import (
	"cmp"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/phrase"
	"github.com/spreadpack/spreadpack/internal/placement"
)

// noteGaps adds notes to the world about rows and nodes that were probably meant to match, but do not: spot prices
// that fit no node, GPUs with no row, GPU rows for nodes with no GPU, and rows of an unknown AssetClass.
func (l *List) noteGaps(w *world.World, nodes []*v1.Node) {
	if rows := l.unusedSpotRows(nodes); len(rows) > 0 {
		w.Note("In %s, no node fits the spot price of %s. If such a node is spot, give it the label %s=spot.", l.name, phrase.List(rows), placement.LifecycleLabel)
	}
	var withoutRow, withoutCards []string
	for _, node := range nodes {
		switch q := l.quoteFor(node); {
		case len(l.cardLabels) == 0 || q.machine == nil || q.card != nil:
			// The file prices no GPUs, or not this machine, or the node's GPUs have their row.
		case cardsOf(node) > 0:
			// The node has GPUs, but no row prices them.
			withoutRow = append(withoutRow, node.Name)
		case l.ofCard(node) != nil:
			// A GPU row matches the node's labels, but the node has no GPU.
			withoutCards = append(withoutCards, node.Name)
		}
	}
	if len(withoutRow) > 0 {
		w.Note("No gpu row of %s fits the %s, so nothing is added for the GPUs. Such a row has a node's label in InstanceIDField, and its value in InstanceID.",
			l.name, phrase.Named("node", withoutRow))
	}
	if len(withoutCards) > 0 {
		w.Note("A gpu row of %s fits the %s, whose capacity has no GPU, so nothing is added for it.", l.name, phrase.Named("node", withoutCards))
	}
	if len(l.unknownClasses) > 0 {
		w.Note("The rows of %s with the AssetClass %s are not read. A machine's is node, and a GPU's is gpu.", l.name, phrase.List(sets.List(l.unknownClasses)))
	}
}

// unusedSpotRows describes the rows with a spot price that fit no node. Such a row suggests a spot node whose
// label is not recognized.
func (l *List) unusedSpotRows(nodes []*v1.Node) []string {
	// fitting has each subject by which a row could match a node's type and capacity type, with and without a
	// region.
	fitting := sets.New[subject]()
	types := sets.New[string]()
	for _, node := range nodes {
		s := typeOf(node)
		fitting.Insert(s, s.in(regionOf(node)))
		types.Insert(s.instanceType)
	}
	// A catalogue prices whatever is sold, so its rows say nothing once some node is known to be spot.
	if l.isCatalogue && slices.ContainsFunc(nodes, placement.IsSpot) {
		return nil
	}
	// Only the first few are shown, and those of a type in use matter most.
	var inUse, others []string
	for _, s := range l.spotRows {
		name := fmt.Sprintf("%s (line %d)", s.instanceType, l.entries[s].line)
		switch {
		case fitting.Has(s):
		case types.Has(s.instanceType):
			inUse = append(inUse, name)
		case !l.isCatalogue:
			// No node has this type, which is only to be expected in a catalogue.
			others = append(others, name)
		}
	}
	return append(inUse, others...)
}

// noteGuesses adds a note to the world that names the instance types of the unpriced nodes. It says that their
// prices were guessed from the other nodes', or else that the price file fits no node at all. With neither a price
// nor a file, it adds none.
func (p *Prices) noteGuesses(w *world.World, unpriced []*v1.Node, list *List) {
	types := sets.New[string]()
	for _, node := range unpriced {
		name := cmp.Or(InstanceType(node), "(none)")
		if placement.IsSpot(node) {
			name += " as spot"
		}
		types.Insert(name)
	}
	switch lacking := phrase.Named("instance type", sets.List(types)); {
	case len(p.Guessed) > 0:
		w.Note("There is no price for the %s, of the %s. Such a node is taken to cost as much for its size as the others do.", phrase.Named("node", p.Guessed), lacking)
	case list.name != "" && len(unpriced) > 0:
		w.Note("No row of %s fits any node, so nodes are weighed by their size. Add the %s, for their region and capacity type.", list.name, lacking)
	}
}
