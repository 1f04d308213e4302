package optin

import (
	"slices"

	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"
)

// expand replaces the aliases and merge keys in a YAML node with what they stand for, and returns the node to use in its
// place. It follows Kubernetes, where a merge key overrides the keys above it; kyaml's DeAnchor does not. The manifest
// package has already refused aliases that are circular or grow too large.
func expand(node *kyaml.Node) *kyaml.Node {
	if node.Kind == kyaml.AliasNode {
		// An anchor comes before its aliases, so it is expanded already.
		return kyaml.CopyYNode(node.Alias)
	}
	node.Anchor = ""
	for i, child := range node.Content {
		node.Content[i] = expand(child)
	}
	if node.Kind == kyaml.MappingNode && slices.ContainsFunc(node.Content, isMergeKey) {
		node.Content = merged(node.Content)
		dropOverridden(node)
	}
	return node
}

// isMergeKey reports whether a node is YAML's "<<" key.
func isMergeKey(node *kyaml.Node) bool { return node.Tag == kyaml.MergeTag }

// merged returns a mapping's content with each merge key replaced by the entries that it brings. A key may
// then occur twice, and its last entry is the one that counts.
func merged(content []*kyaml.Node) (entries []*kyaml.Node) {
	for entry := range slices.Chunk(content, 2) {
		// A mapping's content alternates between keys and values.
		key, value := entry[0], entry[1]
		switch {
		case !isMergeKey(key):
			entries = append(entries, key, value)
		case value.Kind == kyaml.SequenceNode:
			// The first of a list of mappings wins, so it goes last.
			for _, mapping := range slices.Backward(value.Content) {
				entries = append(entries, mapping.Content...)
			}
		default:
			entries = append(entries, value.Content...)
		}
	}
	return entries
}

// dropOverridden removes each mapping entry whose key comes again later in the same mapping, in a node and all below it.
// A key comes twice if a merge key has brought it in as well, or if the file repeats it. The last entry counts.
func dropOverridden(node *kyaml.Node) {
	if node.Kind == kyaml.MappingNode {
		// Each entry is a key and its value. last has the final key node of each name.
		last := map[string]*kyaml.Node{}
		for entry := range slices.Chunk(node.Content, 2) {
			last[entry[0].Value] = entry[0]
		}
		var kept []*kyaml.Node
		for entry := range slices.Chunk(node.Content, 2) {
			if last[entry[0].Value] == entry[0] {
				kept = append(kept, entry...)
			}
		}
		node.Content = kept
	}
	for _, child := range node.Content {
		dropOverridden(child)
	}
}
