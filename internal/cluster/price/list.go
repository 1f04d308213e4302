package price

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
)

// A List is the prices in a file.
type List struct {
	name        string
	isCatalogue bool
	// currency is the first sign in the file.
	currency string
	entries  map[subject]*entry
	// fields and cardLabels list, in the file's order, the fields by which its rows name single nodes, and the
	// labels by which they name kinds of GPU.
	fields, cardLabels []string
	// spotRows is in the file's order.
	spotRows []subject
	// unknownClasses has the values of OpenCost's column AssetClass whose rows were passed over.
	unknownClasses sets.Set[string]
	// pricesMachines is true once some row has given a machine a valid price.
	pricesMachines bool
	firstFault     error
}

// A subject is what a row gives a price for: the nodes with a value in a field, one GPU of the nodes with a value
// under a label, or a type. Values are in lower case, and an empty region or capacity stands for any.
type subject struct {
	field, cardLabel, value        string
	instanceType, region, capacity string
}

// in returns the subject limited to a region.
func (s subject) in(region string) subject {
	s.region = strings.ToLower(region)
	return s
}

// An entry is a row's price, or why it gives none.
type entry struct {
	line     int
	price    Hourly
	currency string
	fault    error
	// isBorrowed is whether an instance type has this price only from the row of one of its machines.
	isBorrowed bool
}

// The capacity types, and the fields that name a node, as OpenCost spells those.
const (
	spot     = "spot"
	onDemand = "ondemand"

	nameField        = "metadata.name"
	providerIDField  = "spec.providerID"
	labelsField      = "metadata.labels."
	annotationsField = "metadata.annotations."
)

func newList(name string, isCatalogue bool) *List {
	return &List{name: name, isCatalogue: isCatalogue, entries: map[subject]*entry{}, unknownClasses: sets.New[string]()}
}

// add records a row for a machine.
func (l *List) add(s subject, e entry) {
	// A type's own row takes the place of a borrowed price, and is no contradiction of it.
	if earlier := l.entries[s]; earlier != nil && earlier.isBorrowed {
		delete(l.entries, s)
	}
	if s.field != "" && !slices.Contains(l.fields, s.field) {
		l.fields = append(l.fields, s.field)
	}
	if s.capacity == spot && l.entries[s] == nil {
		l.spotRows = append(l.spotRows, s)
	}
	l.pricesMachines = l.pricesMachines || e.fault == nil
	l.put(s, e)
}

// addCard records a row for one GPU.
func (l *List) addCard(s subject, e entry) {
	if !slices.Contains(l.cardLabels, s.cardLabel) {
		l.cardLabels = append(l.cardLabels, s.cardLabel)
	}
	l.put(s, e)
}

// put records a row for a subject. The first price stays, but a fault replaces it, and the first fault then stays.
// A second price that differs from the first is itself a fault.
func (l *List) put(s subject, e entry) {
	earlier := l.entries[s]
	hasEarlierPrice := earlier != nil && earlier.fault == nil
	if hasEarlierPrice && e.fault == nil && !earlier.agreesWith(e) {
		e.fault = fmt.Errorf("line %d has another price for %s; keep one, or tell them apart by the column region or capacityType", earlier.line, cmp.Or(s.value, s.instanceType))
	}
	if earlier == nil || (hasEarlierPrice && e.fault != nil) {
		l.entries[s] = &e
	}
	l.currency = cmp.Or(l.currency, e.currency)
	l.noteFault(e)
}

func (e *entry) agreesWith(other entry) bool { return e.price == other.price && e.isIn(other.currency) }

// isIn reports whether the price can be taken to be in the currency. A price with no sign matches any currency,
// and any price matches "".
func (e *entry) isIn(currency string) bool {
	return e.currency == "" || currency == "" || e.currency == currency
}

// isSound reports whether there is a row, and its price can be added to others in the currency.
func (e *entry) isSound(currency string) bool { return e != nil && e.fault == nil && e.isIn(currency) }

// times returns n times the price, capped at maxPrice so that it cannot overflow.
func (e *entry) times(n int64) Hourly {
	return Hourly(min(float64(e.price)*float64(n), maxPrice*million))
}

// noteFault remembers the entry's fault, if it is the first in the file.
func (l *List) noteFault(e entry) {
	if l.firstFault == nil && e.fault != nil {
		l.firstFault = l.at(e.line, e.fault)
	}
}

// at returns err with the file's name and a line number.
func (l *List) at(line int, err error) error { return fmt.Errorf("%s, line %d: %w", l.name, line, err) }
