package optin

import (
	"fmt"
	"slices"

	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"
)

// Kubernetes reads a mapping from top to bottom, and the last of two equal keys wins. kyaml's own
// accessors take the first, so this package uses only those in this file.

// lastIndex returns the index in mapping.Content of the key's last occurrence, or -1. The key's value is at the next index.
func lastIndex(mapping *kyaml.Node, key string) int {
	if mapping == nil || mapping.Kind != kyaml.MappingNode {
		return -1
	}
	for i := len(mapping.Content) - 2; i >= 0; i -= 2 {
		if mapping.Content[i].Value == key {
			return i
		}
	}
	return -1
}

// field returns the value at a path, or nil if it is missing or null.
func field(node *kyaml.Node, path ...string) *kyaml.Node {
	for _, key := range path {
		i := lastIndex(node, key)
		if i < 0 || node.Content[i+1].Tag == kyaml.NodeTagNull {
			return nil
		}
		node = node.Content[i+1]
	}
	return node
}

// textAt returns the scalar at a path, or "".
func textAt(node *kyaml.Node, path ...string) string {
	if value := field(node, path...); value != nil {
		return value.Value
	}
	return ""
}

// itemsAt returns the items of the list at a path, if there is one.
func itemsAt(node *kyaml.Node, path ...string) []*kyaml.Node {
	if list := field(node, path...); list != nil && list.Kind == kyaml.SequenceNode {
		return list.Content
	}
	return nil
}

// mapAt returns the scalars of the mapping at a path.
func mapAt(node *kyaml.Node, path ...string) map[string]string {
	values := map[string]string{}
	if mapping := field(node, path...); mapping != nil && mapping.Kind == kyaml.MappingNode {
		for entry := range slices.Chunk(mapping.Content, 2) {
			values[entry[0].Value] = entry[1].Value
		}
	}
	return values
}

// set writes a value at a path, and creates any parent that is missing or null.
func set(node *kyaml.Node, value string, path ...string) error {
	key := path[0]
	if node.Kind != kyaml.MappingNode {
		return fmt.Errorf("there is no mapping to put %s in", key)
	}
	if len(path) > 1 {
		if field(node, key) == nil {
			put(node, key, &kyaml.Node{Kind: kyaml.MappingNode})
		}
		return set(field(node, key), value, path[1:]...)
	}
	if textAt(node, key) != value {
		put(node, key, scalar(value))
	}
	return nil
}

// put sets a key of a mapping: it replaces the value of the key's last occurrence, or appends a new entry.
func put(mapping *kyaml.Node, key string, value *kyaml.Node) {
	if i := lastIndex(mapping, key); i >= 0 {
		mapping.Content[i+1] = value
	} else {
		mapping.Content = append(mapping.Content, scalar(key), value)
	}
}

// scalar returns a YAML node that Kubernetes will read as the given string.
func scalar(value string) *kyaml.Node {
	node := kyaml.NewStringRNode(value).YNode()
	// Kubernetes reads YAML 1.1, in which a bare "on" or "no" is no string.
	if kyaml.IsValueNonString(value) {
		node.Style = kyaml.DoubleQuotedStyle
	}
	return node
}

// remove deletes the value at an existing path, and any parent that this leaves empty.
func remove(node *kyaml.Node, path ...string) {
	key := path[0]
	if len(path) > 1 {
		inner := field(node, key)
		remove(inner, path[1:]...)
		if len(inner.Content) > 0 {
			return
		}
	}
	// An earlier entry with the same key would otherwise come into force.
	for i := lastIndex(node, key); i >= 0; i = lastIndex(node, key) {
		node.Content = slices.Delete(node.Content, i, i+2)
	}
}
