package manifest

import (
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	yamlv3 "go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// locate finds where a decoding error is in the file. It returns the offset of the faulty field's line, and the
// error with that field's path. The decoder has read JSON that was made from source and knows no lines, so source
// is parsed again here, as a YAML tree.
func (d decoder) locate(source span, err error) (offset int, located error) {
	offset = d.firstContent(source)
	var fault *json.SemanticError
	if !errors.As(err, &fault) {
		return offset, err
	}
	node := &yamlv3.Node{}
	if len(d.of(source)) <= maxPiece {
		err := yamlv3.Unmarshal(d.of(source), node)
		if err == nil && len(node.Content) > 0 {
			node = node.Content[0]
		}
	}
	// An item that was cut out of a List is a sequence of one.
	if node.Kind == yamlv3.SequenceNode && len(node.Content) == 1 {
		node = node.Content[0]
	}
	// Follow the error's JSON pointer down the tree, and keep the line of the deepest field that is found.
	var path *field.Path
	for token := range fault.JSONPointer.Tokens() {
		i, err := strconv.Atoi(token)
		// A number is an index, except in a mapping, where it is a key.
		if err == nil && node.Kind != yamlv3.MappingNode {
			path = path.Index(i)
		} else {
			path = path.Child(token)
		}
		var line int
		node, line = child(node, token)
		if line > 0 {
			offset = d.startOfLine(source, line)
		}
	}
	return offset, fmt.Errorf("%s: %w", path, plainly(fault, node.Value))
}

// child returns a YAML node's value for a key or an index, and the line of that key or item. If the node has no
// such child, as when it comes through an alias, it returns an empty node and 0.
func child(node *yamlv3.Node, token string) (value *yamlv3.Node, line int) {
	for i, item := range node.Content {
		if node.Kind == yamlv3.SequenceNode && strconv.Itoa(i) == token {
			return item, item.Line
		}
		// A mapping's content is its keys and values in turn.
		if node.Kind == yamlv3.MappingNode && i%2 == 0 && item.Value == token {
			return node.Content[i+1], item.Line
		}
	}
	return &yamlv3.Node{}, 0
}

var jsonKinds = map[jsontext.Kind]string{'t': "bool", 'f': "bool", '0': "number", '"': "string", '[': "array", '{': "object"}

// plainly rewords the decoder's errors for the mistakes that people make. written is the faulty value as it stands
// in the file.
func plainly(fault *json.SemanticError, written string) error {
	given := jsonKinds[fault.JSONKind]
	switch {
	case errors.Is(fault.Err, json.ErrUnknownName):
		return errors.New("there is no such field; check its spelling and its indentation")
	case errors.As(fault.Err, new(*time.ParseError)):
		return fmt.Errorf("%q is no time; write it like 2026-01-31T12:00:00Z", written)
	case errors.Is(fault.Err, strconv.ErrSyntax) || errors.Is(fault.Err, strconv.ErrRange):
		return fmt.Errorf("%s does not fit the type %s", fault.JSONValue, fault.GoType)
	case fault.Err != nil:
		return fault.Err
	case fault.GoType.Kind() == reflect.String && written != "":
		return fmt.Errorf("%s is read as a %s, but must be a string; put it in quotes", written, given)
	}
	return fmt.Errorf("it must be of type %s, not %s", fault.GoType, given)
}
