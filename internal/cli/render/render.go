// Package render turns the answers of the kubectl plugin's verbs (subcommands) into words, tables and JSON.
//
// A printer's methods print text. A function named wordX returns X in words, often with a fix, which is what the user can do about it.
package render

import (
	"bytes"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
	"sigs.k8s.io/yaml"

	"github.com/spreadpack/spreadpack/internal/cli/audit"
	"github.com/spreadpack/spreadpack/internal/cli/explain"
	"github.com/spreadpack/spreadpack/internal/cluster/diagnose"
	"github.com/spreadpack/spreadpack/internal/cluster/simulate"
	"github.com/spreadpack/spreadpack/internal/rebalance/plan"
)

// Output says how to print a report, and has the notes and config source that follow it.
type Output struct {
	// Format is "json", "yaml", "html" for an assessment, or empty for text.
	Format string
	Colour bool
	// AllRows keeps text from cutting long lists short.
	AllRows bool
	// KubectlFlags and PluginFlags lead a suggested command to the same cluster.
	KubectlFlags, PluginFlags []string

	Config string
	Notes  []string
}

// Explanation renders the answer of explain.
func (o Output) Explanation(r *explain.Report) ([]byte, error) {
	return render(o, r, (*printer).explanation)
}

// Audit renders the answer of audit.
func (o Output) Audit(r *audit.Report) ([]byte, error) { return render(o, r, (*printer).audit) }

// Simulating is the answer of simulate.
type Simulating struct {
	*simulate.Report
	// Rebalance is the moves that would follow, if they were asked for.
	Rebalance *plan.Report `json:"rebalance,omitempty"`
}

// Simulation renders the answer of simulate.
func (o Output) Simulation(r *Simulating) ([]byte, error) {
	return render(o, r, (*printer).simulation)
}

// report is the types that the verbs answer with.
type report interface {
	*explain.Report | *audit.Report | *Simulating | *Rebalancing | *Draining | *assessment
}

// envelope is the JSON and YAML output of every verb.
type envelope[R report] struct {
	Config string   `json:"config"`
	Notes  []string `json:"notes"`
	Report R        `json:"report"`
}

// render returns a report as JSON or YAML if a format is set. Otherwise it returns the text that asText
// prints, followed by the notes and the source of the scheduler config.
func render[R report](o Output, r R, asText func(*printer, R)) ([]byte, error) {
	if o.Format != "" {
		return encode(o, envelope[R]{o.Config, append([]string{}, o.Notes...), r})
	}
	p := &printer{Output: o}
	asText(p, r)
	p.blank()
	for _, note := range o.Notes[:p.shown(len(o.Notes), maxRows)] {
		p.paragraph("", "Note: "+note)
	}
	p.more(len(o.Notes), maxRows)
	p.paragraph("", "Scheduler config: "+o.Config)
	return p.Bytes(), nil
}

// causeJSON is a diagnose.Cause as JSON and YAML show it.
type causeJSON struct {
	Type     string `json:"type"`
	Nodes    int    `json:"nodes"`
	Reason   string `json:"reason"`
	Detail   string `json:"detail,omitempty"`
	Fix      string `json:"fix,omitempty"`
	Deadlock bool   `json:"deadlock,omitempty"`
}

// findingJSON is an audit.Finding as JSON and YAML show it.
type findingJSON struct {
	Type    string `json:"type"`
	Subject string `json:"subject"`
	Message string `json:"message"`
	Fix     string `json:"fix"`
}

// encode returns an answer as JSON or YAML. Causes and findings come out in the same words as in the text output.
func encode[R report](o Output, all envelope[R]) ([]byte, error) {
	inWords := json.JoinMarshalers(
		json.MarshalToFunc(func(e *jsontext.Encoder, c diagnose.Cause) error {
			w := o.wordCause(c)
			return json.MarshalEncode(e, causeJSON{c.Type, len(c.Nodes), w.reason, w.detail, w.fix.String(), c.IsDeadlock()})
		}),
		json.MarshalToFunc(func(e *jsontext.Encoder, f audit.Finding) error {
			message, fix := o.wordFinding(f)
			return json.MarshalEncode(e, findingJSON{f.Type, subjectOf(f), message, fix.String()})
		}))
	asJSON, err := json.Marshal(all, jsonv1.DefaultOptionsV1(), json.WithMarshalers(inWords), jsontext.WithIndent("  "))
	asJSON = append(PrintableJSON(asJSON), '\n')
	if err != nil || o.Format == "json" {
		return asJSON, err
	}
	asYAML, err := yaml.JSONToYAML(asJSON)
	// The YAML encoder leaves a few unsafe characters unescaped. The JSON is then returned, since that is valid YAML too.
	if bytes.ContainsFunc(asYAML, func(r rune) bool { return r != '\n' && isUnsafe(r) }) {
		return asJSON, err
	}
	return asYAML, err
}
