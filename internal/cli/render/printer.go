package render

import (
	"bytes"
	"fmt"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/mitchellh/go-wordwrap"

	"github.com/spreadpack/spreadpack/internal/phrase"
)

const (
	textWidth = 100
	// maxRows bounds most lists in text output.
	maxRows = 30
)

// isUnsafe reports whether a character can steer a terminal or reorder its text.
func isUnsafe(r rune) bool { return unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) }

// Printable spells out the characters that could steer a terminal.
func Printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if isUnsafe(r) {
			fmt.Fprintf(&out, `\u%04x`, r)
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// PrintableJSON escapes the unsafe characters that a JSON encoder leaves, those above U+001F. Raw
// newlines are only indentation and stay, and Printable's escapes are valid in JSON.
func PrintableJSON(data []byte) []byte {
	lines := bytes.Split(data, []byte("\n"))
	for i, line := range lines {
		if bytes.ContainsFunc(line, isUnsafe) {
			lines[i] = []byte(Printable(string(line)))
		}
	}
	return bytes.Join(lines, []byte("\n"))
}

// printer is the only way to text output, and passes all of it through Printable.
type printer struct {
	Output
	bytes.Buffer
}

// A style is the parameters of an ANSI escape sequence for colour and weight.
type style string

const (
	bold  style = "1"
	red   style = "1;31"
	green style = "1;32"
)

func (p *printer) blank() { p.WriteByte('\n') }

// heading prints a line in a style, with a blank line before it unless it is the first.
func (p *printer) heading(s style, text string) {
	if p.Len() > 0 {
		p.blank()
	}
	text = Printable(text)
	if p.Colour {
		text = "\x1b[" + string(s) + "m" + text + "\x1b[0m"
	}
	p.WriteString(text + "\n")
}

// paragraph prints indented text, wrapped to textWidth. It prints nothing for empty text.
func (p *printer) paragraph(indent, text string) {
	for line := range strings.Lines(wordwrap.WrapString(Printable(text), uint(textWidth-len(indent)))) {
		p.WriteString(indent + strings.TrimSuffix(line, "\n") + "\n")
	}
}

// fix prints the advice and the command of a fix, as far as it has them.
func (p *printer) fix(indent string, f fix) {
	if f.text != "" {
		p.paragraph(indent, "Fix: "+f.text)
	}
	if f.command != "" {
		p.command(indent+"  ", f.command)
	}
}

// command prints a command on one line. It never wraps, since the line could then not be pasted.
func (p *printer) command(indent, line string) { p.WriteString(indent + Printable(line) + "\n") }

// table prints rows in aligned columns.
func (p *printer) table(rows [][]string) {
	var aligned strings.Builder
	table := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for _, cell := range row {
			fmt.Fprint(table, Printable(cell), "\t")
		}
		fmt.Fprintln(table)
	}
	_ = table.Flush() // A strings.Builder never fails.
	for line := range strings.Lines(aligned.String()) {
		p.WriteString("  " + strings.TrimRight(line, " \n") + "\n")
	}
}

// longTable prints a table whose first row is its heading. It cuts the other rows to maxRows, and says how many are left out.
func (p *printer) longTable(rows [][]string) {
	p.table(rows[:1+p.shown(len(rows)-1, maxRows)])
	p.more(len(rows)-1, maxRows)
}

// list joins names with commas. Without --all-rows, a long list ends with a count of the remaining names.
func (p *printer) list(names []string) string {
	if p.AllRows {
		return strings.Join(names, ", ")
	}
	return phrase.List(names)
}

// shown returns how many of a list's items to print: at most limit, or all with --all-rows.
func (p *printer) shown(total, limit int) int {
	if p.AllRows {
		return total
	}
	return min(total, limit)
}

// more prints how many items shown has left out, if any.
func (p *printer) more(total, limit int) {
	if rest := total - p.shown(total, limit); rest > 0 {
		p.paragraph("  ", fmt.Sprintf("… and %d more; --all-rows shows them.", rest))
	}
}
