package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/mitchellh/go-wordwrap"
	"k8s.io/cli-runtime/pkg/printers"
	"sigs.k8s.io/yaml"

	"github.com/spreadpack/spreadpack/internal/audit"
	"github.com/spreadpack/spreadpack/internal/diagnose"
	"github.com/spreadpack/spreadpack/internal/explain"
	"github.com/spreadpack/spreadpack/internal/simulate"
	"github.com/spreadpack/spreadpack/internal/world"
)

const (
	textWidth = 100
	// maxRows bounds every list in text output.
	maxRows = 30
)

type report interface {
	*explain.Report | *audit.Report | *simulate.Report
}

// envelope is the JSON and YAML output of every verb.
type envelope[R report] struct {
	Config string   `json:"config"`
	Notes  []string `json:"notes"`
	Report R        `json:"report"`
}

// write prints a report in the chosen format, and turns well into the verb's error.
func write[R report](o *options, cluster *world.World, r R, asText func(*printer, R), well bool) error {
	o.progress.stop()
	var out []byte
	var err error
	if o.output != "" {
		out, err = encode(envelope[R]{cluster.ConfigSource, append([]string{}, cluster.Notes...), r}, o.output)
	} else {
		p := &printer{colour: printers.AllowsColorOutput(o.Out)}
		asText(p, r)
		p.blank()
		for _, note := range cluster.Notes[:min(len(cluster.Notes), maxRows)] {
			p.paragraph("", "Note: "+note)
		}
		p.more(len(cluster.Notes))
		p.paragraph("", "Scheduler config: "+cluster.ConfigSource)
		out = p.Bytes()
	}
	if err == nil {
		_, err = o.Out.Write(out)
	}
	if err == nil && !well {
		return errFindings
	}
	return err
}

func encode[R report](all envelope[R], format string) ([]byte, error) {
	asJSON, err := json.MarshalIndent(all, "", "  ")
	if asJSON = append(escapeJSON(asJSON), '\n'); err != nil || format == "json" {
		return asJSON, err
	}
	asYAML, err := yaml.JSONToYAML(asJSON)
	// The YAML encoder leaves a few unsafe characters bare. JSON is YAML too.
	if bytes.ContainsFunc(asYAML, func(r rune) bool { return r != '\n' && isUnsafe(r) }) {
		return asJSON, err
	}
	return asYAML, err
}

// isUnsafe picks the characters that can steer a terminal or reorder its text.
func isUnsafe(r rune) bool { return unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) }

// printable spells out unsafe characters.
func printable(text string) string {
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

// escapeJSON finishes what the encoder does only below U+0020. A raw newline in
// its output is always layout, and the escapes of printable are JSON's too.
func escapeJSON(data []byte) (escaped []byte) {
	lines := bytes.Split(data, []byte("\n"))
	for i, line := range lines {
		if bytes.ContainsFunc(line, isUnsafe) {
			lines[i] = []byte(printable(string(line)))
		}
	}
	return bytes.Join(lines, []byte("\n"))
}

// printer is the only way to text output, and passes all of it through printable.
type printer struct {
	bytes.Buffer
	colour bool
}

type style string

const (
	bold  style = "1"
	red   style = "1;31"
	green style = "1;32"
)

func (p *printer) blank() { p.WriteByte('\n') }

func (p *printer) heading(s style, text string) {
	if p.Len() > 0 {
		p.blank()
	}
	if text = printable(text); p.colour {
		text = "\x1b[" + string(s) + "m" + text + "\x1b[0m"
	}
	p.WriteString(text + "\n")
}

func (p *printer) paragraph(indent, text string) {
	for line := range strings.Lines(wordwrap.WrapString(printable(text), uint(textWidth-len(indent)))) {
		p.WriteString(indent + strings.TrimSuffix(line, "\n") + "\n")
	}
}

func (p *printer) table(rows [][]string) {
	var aligned strings.Builder
	table := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for _, cell := range row {
			fmt.Fprint(table, printable(cell), "\t")
		}
		fmt.Fprintln(table)
	}
	_ = table.Flush() // A strings.Builder never fails.
	for line := range strings.Lines(aligned.String()) {
		p.WriteString("  " + strings.TrimRight(line, " \n") + "\n")
	}
}

// longTable is table for rows that may be too many, after a heading row.
func (p *printer) longTable(rows [][]string) {
	p.table(rows[:min(len(rows), maxRows+1)])
	p.more(len(rows) - 1)
}

func (p *printer) more(total int) {
	if total > maxRows {
		p.paragraph("  ", fmt.Sprintf("… and %d more; -o json has them all.", total-maxRows))
	}
}

func (p *printer) causes(causes []diagnose.Cause, withFixes bool) {
	for _, cause := range causes[:min(len(causes), maxRows)] {
		if cause.Nodes > 0 {
			p.paragraph("  ", diagnose.Count(cause.Nodes, "node")+": "+cause.Reason)
		} else {
			p.paragraph("  ", strings.ToUpper(cause.Reason[:1])+cause.Reason[1:]+".")
		}
		p.paragraph("    ", cause.Detail)
		if withFixes && cause.Fix != "" {
			p.paragraph("    ", "Fix: "+cause.Fix)
		}
	}
	p.more(len(causes))
}
