package price

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/spreadpack/spreadpack/internal/cluster/manifest"
	"github.com/spreadpack/spreadpack/internal/phrase"
)

// maxTitleRows is how many rows may stand above the names of the columns.
const maxTitleRows = 20

// ReadFile reads a CSV file of our own columns, of OpenCost's, or of instances.vantage.sh. It returns nil for an
// empty path. A faulty row is an error only once a node needs it, which Check finds.
func ReadFile(path string) (*List, error) {
	if path == "" {
		return nil, nil
	}
	if path == "-" {
		return nil, errors.New("prices cannot come from standard input; name a file")
	}
	file, err := manifest.ReadFile(path, nil)
	if err != nil {
		return nil, err
	}
	if file.IsPacked() {
		return nil, fmt.Errorf("%s is compressed, or is a workbook; unpack it, or save it as CSV", file.Name)
	}
	// A spreadsheet's separator depends on its user's language.
	for _, separator := range ",;\t" {
		if t := findTable(file.Text, separator); t != nil {
			return t.read(file.Name)
		}
	}
	return nil, fmt.Errorf(`%s has no row that names the columns instanceType and hourlyPrice, or "API Name" and "On Demand"; save it as CSV, with such a row above the prices`, file.Name)
}

// A table is a file that has been read as far as the names of its columns.
type table struct {
	reader  *csv.Reader
	text    []byte
	columns []string
	// isCatalogue is for a site's export, which has one row for each type, with a column for each capacity type.
	isCatalogue bool
}

// The names of columns, as plain gives them. Of several, the first that is filled in counts.
var (
	priceColumns    = []string{"hourlyprice", "marketpricehourly"}
	onDemandColumns = []string{"ondemand", "linuxondemandcost"}
	spotColumns     = []string{"linuxspotaveragecost", "linuxspotcost", "linuxspotminimumcost"}
)

// findTable looks for the row of column names at the top of a file whose cells have this separator. It returns the
// table, ready to read the rows below, or nil if there is no such row.
func findTable(text []byte, separator rune) *table {
	t := &table{reader: csv.NewReader(bytes.NewReader(text)), text: text}
	t.reader.Comma = separator
	t.reader.Comment = '#'
	t.reader.FieldsPerRecord = -1
	for range maxTitleRows + 1 {
		// A title may be anything, even what is no CSV.
		row, _ := t.reader.Read()
		t.columns = nil
		for _, name := range row {
			t.columns = append(t.columns, plain(name))
		}
		// Our own files and OpenCost's have a price, and a column that says of what.
		if t.has(priceColumns...) && t.has("instancetype", "node", "instanceid") {
			return t
		}
		// This is an export of instances.vantage.sh.
		if t.has(onDemandColumns...) && t.has("apiname") {
			t.isCatalogue = true
			return t
		}
	}
	return nil
}

// plain normalizes a name, so that "Instance Type", "instance_type" and "instanceType" all become "instancetype".
func plain(text string) string {
	return strings.ToLower(wordBreaks.Replace(strings.TrimSpace(text)))
}

var wordBreaks = strings.NewReplacer(" ", "", "\u00a0", "", "_", "", "-", "")

// has reports whether the table has any of the named columns.
func (t *table) has(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return slices.Contains(t.columns, name) })
}

// read reads the remaining rows into a List. name is the file's, for messages. A faulty row is recorded and not
// reported, unless no row gives a price or an open quote has swallowed other rows.
func (t *table) read(name string) (*List, error) {
	l := newList(name, t.isCatalogue)
	for {
		start := t.reader.InputOffset()
		cells, err := t.reader.Read()
		var syntax *csv.ParseError
		switch {
		case err == nil:
			line, _ := t.reader.FieldPos(0)
			row{table: t, cells: cells, line: line}.addTo(l)
		case errors.Is(err, io.EOF) && l.pricesMachines:
			return l, nil
		case errors.Is(err, io.EOF):
			return nil, l.whyEmpty()
		case errors.As(err, &syntax) && syntax.StartLine == syntax.Line:
			// The bad quotes spoil only this line, so record it as faulty and go on.
			fault := fmt.Errorf("%w; %s", syntax.Err, fixQuotes)
			row{table: t, cells: t.cellsSince(start), line: syntax.Line, garbled: fault}.addTo(l)
		default:
			// An open quote has swallowed other rows.
			return nil, fmt.Errorf("%s: %w; %s", name, err, fixQuotes)
		}
	}
}

// whyEmpty explains a file in which no row prices a machine.
func (l *List) whyEmpty() error {
	switch {
	case l.firstFault != nil:
		return l.firstFault
	case len(l.unknownClasses) > 0:
		return fmt.Errorf("%s has no price of a node; a machine's AssetClass is node, not %s", l.name, phrase.List(sets.List(l.unknownClasses)))
	}
	return fmt.Errorf("%s has no price of a node; add a row for each instance type", l.name)
}

const fixQuotes = "save the file from a spreadsheet, or take the quotes out"

// cellsSince splits the line that the CSV reader has just refused into cells, ignoring its quotes, to tell which
// machines it may be about. start is the reader's offset before that line.
func (t *table) cellsSince(start int64) []string {
	text := strings.TrimRight(string(t.text[start:t.reader.InputOffset()]), "\r\n")
	// The reader may have passed over comments first.
	line := text[strings.LastIndex(text, "\n")+1:]
	return strings.Split(strings.ReplaceAll(line, `"`, ""), string(t.reader.Comma))
}
