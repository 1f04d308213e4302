package price

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/spreadpack/spreadpack/internal/placement"
)

// A quote is the rows that a node uses. Either may be nil.
type quote struct{ machine, card *entry }

// quoteFor returns the rows that price a node. The order of precedence is: a row for the node itself, its
// annotation, a row for its instance type, and its eks-node-viewer label. If the annotation or the label wins, the
// quote is empty, since such a price includes the GPUs.
func (l *List) quoteFor(node *v1.Node) quote {
	machine := l.ofNode(node)
	if machine == nil && isPrice(node.Annotations[Annotation]) {
		return quote{}
	}
	machine = cmp.Or(machine, l.ofType(node))
	if machine == nil && isPrice(node.Labels[viewerLabel]) {
		return quote{}
	}
	if cardsOf(node) == 0 {
		return quote{machine: machine}
	}
	return quote{machine, l.ofCard(node)}
}

func isPrice(text string) bool {
	_, _, err := parse(text)
	return err == nil
}

// Check returns the fault of a row that one of the nodes uses. The list may be nil.
func (l *List) Check(nodes []*v1.Node) error {
	if l == nil {
		return nil
	}
	used := l.usedBy(nodes)
	currency := l.currencyOf(used)
	for _, e := range used {
		if e.fault != nil {
			return l.at(e.line, e.fault)
		}
		if !e.isIn(currency) {
			return l.at(e.line, fmt.Errorf("the price is in %s, and an earlier one in %s; give all in one currency", e.currency, currency))
		}
	}
	return nil
}

// usedBy returns the rows that price the nodes, in the file's order.
func (l *List) usedBy(nodes []*v1.Node) (used []*entry) {
	for _, node := range nodes {
		q := l.quoteFor(node)
		used = append(used, q.machine, q.card)
	}
	used = slices.DeleteFunc(used, func(e *entry) bool { return e == nil })
	slices.SortStableFunc(used, func(a, b *entry) int { return a.line - b.line })
	return used
}

// currencyOf returns the first currency sign among the used rows, else the first in the file, else "$".
func (l *List) currencyOf(used []*entry) string {
	if i := slices.IndexFunc(used, func(e *entry) bool { return e.currency != "" }); i >= 0 {
		return used[i].currency
	}
	return cmp.Or(l.currency, "$")
}

// ofNode returns the row that names this very node, or nil. A row for the node's region wins over one for any
// region.
func (l *List) ofNode(node *v1.Node) *entry {
	var subjects []subject
	for _, field := range l.fields {
		for _, value := range valuesOf(node, field) {
			named := subject{field: field, value: strings.ToLower(value)}
			subjects = append(subjects, named.in(regionOf(node)), named)
		}
	}
	return l.first(subjects...)
}

// valuesOf returns the values by which a row may name the node in a field, such as metadata.name or
// spec.providerID.
func valuesOf(node *v1.Node, field string) []string {
	if key, isLabel := strings.CutPrefix(field, labelsField); isLabel {
		return []string{node.Labels[key]}
	}
	if key, isAnnotation := strings.CutPrefix(field, annotationsField); isAnnotation {
		return []string{node.Annotations[key]}
	}
	if id := node.Spec.ProviderID; field == providerIDField {
		// Bills name a machine by the end of its ID, or by all but the scheme.
		_, path, _ := strings.Cut(id, "://")
		return []string{id, path, id[strings.LastIndex(id, "/")+1:]}
	}
	return []string{node.Name}
}

// ofType returns the row for the node's instance type, or nil. It prefers a row for the node's capacity type, and
// then one for its region.
func (l *List) ofType(node *v1.Node) *entry {
	exact := typeOf(node)
	anyCapacity := subject{instanceType: exact.instanceType}
	return l.first(exact.in(regionOf(node)), exact, anyCapacity.in(regionOf(node)), anyCapacity)
}

// typeOf returns the node's instance type and capacity type, in any region.
func typeOf(node *v1.Node) subject {
	s := subject{instanceType: strings.ToLower(InstanceType(node)), capacity: onDemand}
	if placement.IsSpot(node) {
		s.capacity = spot
	}
	return s
}

// ofCard returns the row with the price of one of the node's GPUs, or nil.
func (l *List) ofCard(node *v1.Node) *entry {
	var subjects []subject
	for _, label := range l.cardLabels {
		// OpenCost looks the label up in lower case.
		if value := cmp.Or(node.Labels[label], node.Labels[strings.ToLower(label)]); value != "" {
			card := subject{cardLabel: label, value: strings.ToLower(value)}
			subjects = append(subjects, card.in(regionOf(node)), card)
		}
	}
	return l.first(subjects...)
}

// first returns the row of the first subject that has one, or nil.
func (l *List) first(subjects ...subject) *entry {
	for _, s := range subjects {
		if e := l.entries[s]; e != nil {
			return e
		}
	}
	return nil
}

func regionOf(node *v1.Node) string {
	return cmp.Or(node.Labels[v1.LabelTopologyRegion], node.Labels[v1.LabelFailureDomainBetaRegion])
}
