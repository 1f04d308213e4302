// Package optin edits manifests so that SpreadPack places their pods. It needs no cluster.
package optin

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/spreadpack/spreadpack/internal/cluster/manifest"
	"github.com/spreadpack/spreadpack/internal/cluster/workload"
)

// Options says what to set.
type Options struct {
	SchedulerName string
	// Tenant may be empty. TenantLabel is the key under which the scheduler looks for it.
	Tenant, TenantLabel string
	// Undo takes back what the same options would set.
	Undo bool
	// SkipImmutable leaves Jobs and bare pods alone.
	SkipImmutable bool
	// Namespace is for the objects that name none. It may be empty.
	Namespace string
	// Passed is called for each workload that is left alone, and Warned for each that was opted
	// in against advice, with the reason.
	Passed, Warned func(kind, name, why string)
}

// Validate returns an error if the API server would deny the edited manifests.
func (o Options) Validate() error {
	var err error
	check := func(flag, value string, problems []string) {
		if len(problems) > 0 {
			err = errors.Join(err, fmt.Errorf("%s %q: %s", flag, value, problems[0]))
		}
	}
	check("--scheduler-name", o.SchedulerName, validation.IsDNS1123Subdomain(o.SchedulerName))
	check("--tenant", o.Tenant, validation.IsValidLabelValue(o.Tenant))
	check("--tenant-label", o.TenantLabel, validation.IsQualifiedName(o.TenantLabel))
	if o.SchedulerName == v1.DefaultSchedulerName {
		err = errors.Join(err, errors.New("--scheduler-name must be a SpreadPack profile; --undo goes back to the default scheduler"))
	}
	return err
}

// Filter returns the file with its pod templates edited. A document in which nothing
// changes comes out byte for byte.
func Filter(file manifest.File, o Options) ([]byte, error) {
	return file.Rewrite(func(text []byte) ([]byte, error) {
		root, err := parse(text)
		if err != nil {
			return nil, err
		}
		changed, err := o.edit(root.YNode(), kyaml.TypeMeta{})
		if !changed || err != nil {
			return text, err
		}
		return encodeLike(text, root)
	})
}

// specPaths has, for each kind that can opt in, the path to the spec that holds its template and selector. A pod is its own template.
var specPaths = map[schema.GroupKind][]string{
	{Kind: workload.Pod}:                           nil,
	{Group: "apps", Kind: workload.Deployment}:     {"spec"},
	{Group: "apps", Kind: workload.StatefulSet}:    {"spec"},
	{Group: "batch", Kind: workload.Job}:           {"spec"},
	{Group: "batch", Kind: workload.CronJob}:       {"spec", "jobTemplate", "spec"},
	{Group: "argoproj.io", Kind: workload.Rollout}: {"spec"},
}

// edit opts an object in or out, or each item of a list, and reports whether it has changed anything. implied is the
// type to assume if the object names none: the items of a DeploymentList, for example, need not say that they are Deployments.
func (o Options) edit(object *kyaml.Node, implied kyaml.TypeMeta) (changed bool, _ error) {
	if object.Kind == kyaml.SequenceNode {
		return o.editAll(object.Content, implied)
	}
	apiVersion := cmp.Or(textAt(object, "apiVersion"), implied.APIVersion)
	kind := cmp.Or(textAt(object, "kind"), implied.Kind)
	groupKind := schema.FromAPIVersionAndKind(apiVersion, kind).GroupKind()
	if path, hasPods := specPaths[groupKind]; hasPods {
		return o.editWorkload(object, kind, path)
	}
	if itemKind, isList := strings.CutSuffix(kind, "List"); isList {
		return o.editAll(itemsAt(object, "items"), kyaml.TypeMeta{APIVersion: apiVersion, Kind: itemKind})
	}
	// A DaemonSet is left alone on purpose. Any other kind may hold a pod spec that the user should know of.
	if kind != "" && groupKind != (schema.GroupKind{Group: "apps", Kind: workload.DaemonSet}) {
		o.nameUnknown(object, kind)
	}
	return false, nil
}

// editAll edits each item of a list, and reports whether any has changed.
func (o Options) editAll(items []*kyaml.Node, implied kyaml.TypeMeta) (changed bool, _ error) {
	for _, item := range items {
		itemChanged, err := o.edit(item, implied)
		if err != nil {
			return false, err
		}
		changed = changed || itemChanged
	}
	return changed, nil
}

// parse reads one YAML or JSON document, and expands its aliases.
func parse(text []byte) (*kyaml.RNode, error) {
	// JSON has escapes that YAML lacks. Format replaces them with the characters themselves, and fails if the text is not JSON.
	asJSON := jsontext.Value(bytes.Clone(text))
	isJSON := asJSON.Format(jsontext.AllowDuplicateNames(true)) == nil
	if isJSON {
		text = asJSON
	}
	root, err := kyaml.Parse(string(text))
	if err != nil {
		return nil, err
	}
	// A template's labels are often an alias of the selector, which must not change with them.
	expand(root.YNode())
	return root, nil
}

// encodeLike encodes an edited document in the style of the original: as JSON or YAML, with the same
// indentation of YAML lists, and with the same line ends.
func encodeLike(original []byte, root *kyaml.RNode) (out []byte, err error) {
	var buffer bytes.Buffer
	if json.Valid(original) {
		// The original may repeat a key, and the last value then counts. The JSON encoder takes each key only once.
		dropOverridden(root.YNode())
		out, err = root.MarshalJSON()
		if err == nil {
			err = json.Indent(&buffer, append(bytes.TrimSpace(out), '\n'), "", "  ")
		}
	} else {
		// The YAML encoder would corrupt some values in their present style.
		protect(root.Document(), false)
		withUnixLineEnds := bytes.ReplaceAll(original, []byte("\r\n"), []byte("\n"))
		style := kyaml.SequenceIndentStyle(kyaml.DeriveSeqIndentStyle(string(withUnixLineEnds)))
		err = kyaml.NewEncoderWithOptions(&buffer, &kyaml.EncoderOptions{SeqIndent: style}).Encode(root.Document())
	}
	if bytes.Contains(original, []byte("\r\n")) {
		return bytes.ReplaceAll(buffer.Bytes(), []byte("\n"), []byte("\r\n")), err
	}
	return buffer.Bytes(), err
}

// protect changes the style of the values that kyaml's encoder would corrupt, in a node and all below it.
// isInFlow is whether the node is inside braces or brackets.
func protect(node *kyaml.Node, isInFlow bool) {
	hasBlockStyle := node.Style&(kyaml.FoldedStyle|kyaml.LiteralStyle) != 0
	isPlainMultiline := node.Style == 0 && strings.Contains(node.Value, "\n")
	// The encoder writes a plain value of several lines as a block too.
	isBlock := hasBlockStyle || isPlainMultiline
	switch {
	case isBlock && strings.TrimLeft(node.Value, " \t\n") != node.Value:
		// The encoder misindents a block that begins with white space.
		node.Style = kyaml.DoubleQuotedStyle
	case isBlock:
		// The encoder adds lines to folded text.
		node.Style = kyaml.LiteralStyle
	case isInFlow && node.Tag == kyaml.NodeTagNull && node.Value == "":
		// The encoder quotes an empty value in flow style, which would turn null into a string.
		node.Value = "null"
	}
	for _, child := range node.Content {
		protect(child, isInFlow || node.Style&kyaml.FlowStyle != 0)
	}
}
