package snapshot

import (
	"errors"
	"fmt"
	"regexp"
	"time"

	yamlv3 "go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/yaml"
)

// A fault is the field that keeps an object from being decoded.
type fault struct {
	offset int
	err    error
}

// locate finds the fault in an object's text. The decoder knows no lines, and for
// a bad quantity not even the field. So at each level the children are decoded
// alone, and the one that still fails is followed.
func (d decoder) locate(source span, kind schema.GroupVersionKind) (f fault, found bool) {
	var root yamlv3.Node
	if len(d.of(source)) > maxPiece || yamlv3.Unmarshal(d.of(source), &root) != nil || len(root.Content) == 0 {
		return f, false
	}
	object := root.Content[0]
	if object.Kind == yamlv3.SequenceNode && len(object.Content) == 1 {
		object = object.Content[0]
	}
	failsWith := func(node *yamlv3.Node, children []*yamlv3.Node) error {
		node.Content = children
		text, _ := yamlv3.Marshal(object)
		// An alias that has lost its anchor gives no data, and is not the fault.
		data, _ := yaml.YAMLToJSON(text)
		if len(data) == 0 {
			return nil
		}
		_, err := d.unmarshal(data, kind)
		return err
	}

	var path *field.Path
	for node := object; ; {
		children, width := node.Content, 1
		if node.Kind == yamlv3.MappingNode {
			width = 2
		}
		if err := failsWith(node, nil); err != nil {
			f.err = fmt.Errorf("%s: %w", path, plainly(err, node))
			return f, path != nil
		}
		i := 0
		for i < len(children) && failsWith(node, children[i:i+width]) == nil {
			i += width
		}
		switch {
		case i == len(children):
			return f, false
		case width == 2:
			path = path.Child(children[i].Value)
		default:
			path = path.Index(i)
		}
		node, f.offset = children[i+width-1], d.startOfLine(source, children[i].Line)
	}
}

// The decoder's error type is not exported.
var wrongType = regexp.MustCompile(`cannot unmarshal (\w+).* of type (\S+)$`)

// plainly rewords the decoder's errors for the mistakes that people make.
func plainly(err error, value *yamlv3.Node) error {
	types := wrongType.FindStringSubmatch(err.Error())
	switch {
	case errors.As(err, &unknownField{}):
		return errors.New("there is no such field; check its spelling and its indentation")
	case errors.Is(err, resource.ErrFormatWrong) || errors.Is(err, resource.ErrSuffix):
		return fmt.Errorf("%q is no quantity; write it like 500m, 2 or 512Mi", value.Value)
	case errors.As(err, new(*time.ParseError)):
		return fmt.Errorf("%q is no time; write it like 2026-01-31T12:00:00Z", value.Value)
	case types == nil:
		return err
	case types[2] == "string" && value.Kind == yamlv3.ScalarNode:
		return fmt.Errorf("%s is read as a %s, but must be a string; put it in quotes", value.Value, types[1])
	}
	return fmt.Errorf("it must be of type %s, not %s", types[2], types[1])
}
