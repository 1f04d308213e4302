package price

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// A row is one below the names of the columns.
type row struct {
	table *table
	cells []string
	line  int
	// garbled says why the cells may not be under their columns.
	garbled error
}

// cell returns the row's value in the first of the named columns that is filled in, or "".
func (r row) cell(columns ...string) string {
	for _, column := range columns {
		if i := slices.Index(r.table.columns, column); i >= 0 && i < len(r.cells) && !isBlank(r.cells[i]) {
			return strings.TrimSpace(r.cells[i])
		}
	}
	return ""
}

func isBlank(cells ...string) bool { return strings.TrimSpace(strings.Join(cells, "")) == "" }

// addTo records the row in the list: as a catalogue's on-demand and spot prices, as the price of a GPU, or as the
// price of a machine. OpenCost's column AssetClass tells the last two apart.
func (r row) addTo(l *List) {
	if isBlank(r.cells...) {
		return
	}
	if r.garbled == nil && r.hasExtraCells() {
		r.garbled = errors.New("the row has more cells than it should; put a price with a decimal comma in quotes, or write it with a point")
	}
	switch class := plain(r.cell("assetclass")); {
	case class == "pv":
		// A disk costs the same on any node.
		return
	case r.table.isCatalogue:
		r.addOffers(l)
	case class == "gpu" || class == "gpulabel":
		label := strings.TrimPrefix(r.cell("instanceidfield"), labelsField)
		l.addCard(subject{cardLabel: label, value: strings.ToLower(r.cell("instanceid"))}.in(r.cell("region")), r.priceIn(priceColumns))
		return
	case class == "" || class == "node":
		r.addMachine(l)
	default:
		l.unknownClasses.Insert(r.cell("assetclass"))
		return
	}
	// Only a row about a machine gets this far.
	if r.garbled != nil {
		// The cells may be under the wrong columns, so any of them may name the machine. Record the fault under
		// each, so that a node which needs this row gets an error and not a guess.
		for _, cell := range r.cells {
			if word := strings.ToLower(strings.TrimSpace(cell)); word != "" {
				l.add(subject{instanceType: word}, r.faulty(r.garbled))
				l.add(subject{field: nameField, value: word}, r.faulty(r.garbled))
			}
		}
	}
}

// splitPrice is two cells that a decimal comma seems to have made of one price.
var splitPrice = regexp.MustCompile(`^\s*\p{Sc}?\d+,\d+\s*\p{Sc}?$`)

// hasExtraCells reports whether the row has more cells than it should: it has values past the last column, or a
// decimal comma seems to have split its price in two.
func (r row) hasExtraCells() bool {
	i := slices.Index(r.table.columns, "hourlyprice")
	isSplit := r.table.reader.Comma == ',' && i >= 0 && i+1 < len(r.cells) && splitPrice.MatchString(r.cells[i]+","+r.cells[i+1])
	return isSplit || !isBlank(r.cells[min(len(r.cells), len(r.table.columns)):]...)
}

// faulty returns an entry for the row with a fault in place of a price. If the row is garbled, that is reported
// instead, as the likelier cause.
func (r row) faulty(fault error) entry { return entry{line: r.line, fault: cmp.Or(r.garbled, fault)} }

// priceIn returns an entry with the price in the first of the columns that is filled in, or with the reason why it
// cannot be read.
func (r row) priceIn(columns []string) entry {
	text := r.cell(columns...)
	// Where a comma is the decimal sign, spreadsheets do not separate cells by it.
	if r.table.reader.Comma == ',' && maybeThousands.MatchString(text) {
		return r.faulty(errDoubtfulComma(text))
	}
	price, currency, err := parse(text)
	if err != nil || r.garbled != nil {
		return r.faulty(err)
	}
	return entry{line: r.line, price: price, currency: currency}
}

// addOffers reads a catalogue's row. Many types are not sold as spot, and such a node is then left with no price.
func (r row) addOffers(l *List) {
	instanceType := strings.ToLower(r.cell("apiname"))
	if instanceType == "" {
		return
	}
	l.add(subject{instanceType: instanceType, capacity: onDemand}, r.priceIn(onDemandColumns))
	if text := r.cell(spotColumns...); strings.ContainsAny(text, "0123456789") {
		l.add(subject{instanceType: instanceType, capacity: spot}, r.priceIn(spotColumns))
	}
}

// addMachine records a row that prices a machine. It goes by the first of these that the row names: a node, an
// instance's ID, or an instance type.
func (r row) addMachine(l *List) {
	price := r.priceIn(priceColumns)
	ofType := subject{instanceType: strings.ToLower(r.cell("instancetype")), capacity: plain(r.cell("capacitytype"))}.in(r.cell("region"))
	switch {
	case r.cell("node") != "":
		l.add(subject{field: nameField, value: strings.ToLower(r.cell("node"))}, price)
	case r.cell("instanceid") != "":
		r.addInstance(l, ofType, price)
	case ofType.instanceType == "":
		l.noteFault(r.faulty(errors.New("the row names neither an instance type nor a node; fill one in, or take the row out")))
	case !slices.Contains([]string{"", spot, onDemand}, ofType.capacity):
		// The capacity type is unknown, so record the fault for all nodes of the type. A row for a node's own
		// capacity type still wins over it.
		ofType.capacity = ""
		l.add(ofType, r.faulty(fmt.Errorf("capacityType cannot be %q; choose spot or on-demand, or leave it empty for both", r.cell("capacitytype"))))
	default:
		l.add(ofType, price)
	}
}

// addInstance records one of OpenCost's rows, which names its machine by InstanceID, and says in InstanceIDField
// which field of the node has that ID. ofType is the row's instance type.
func (r row) addInstance(l *List, ofType subject, price entry) {
	by := func(field string) subject {
		return subject{field: field, value: strings.ToLower(r.cell("instanceid"))}.in(r.cell("region"))
	}
	field := cmp.Or(r.cell("instanceidfield"), providerIDField)
	if field != nameField && field != providerIDField && !strings.HasPrefix(field, labelsField) && !strings.HasPrefix(field, annotationsField) {
		// The field is unknown, so record the fault under both usual fields, where the node is likeliest to find
		// it.
		fault := r.faulty(fmt.Errorf("InstanceIDField cannot be %q; choose from %s, %s, %sKEY and %sKEY", field, nameField, providerIDField, labelsField, annotationsField))
		l.add(by(nameField), fault)
		l.add(by(providerIDField), fault)
		return
	}
	l.add(by(field), price)
	// As in OpenCost, the price also serves for other machines of the type, unless the type has a row already.
	if ofType.instanceType != "" && price.fault == nil && l.entries[ofType] == nil {
		price.isBorrowed = true
		l.entries[ofType] = &price
	}
}
