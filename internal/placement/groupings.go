package placement

import (
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// maxGroupings bounds their memory. Pods differ in the values that they ask for,
// but seldom in the keys, so a cluster needs only a few.
const maxGroupings = 32

// A grouping sorts the nodes into kinds. Labels and taints seldom change and most
// nodes share theirs, so what depends only on those is worked out once for a kind.
type grouping struct {
	nameOf func(*v1.Node) string
	kinds  domains
	// kindOf is by NodeID.
	kindOf []domainID
	// examples has, for each kind, a node that is or was of it.
	examples map[domainID]*v1.Node
}

// set records the kind of a node that was added or has changed. node is nil if the node was removed.
func (g *grouping) set(id NodeID, node *v1.Node) {
	// unlabelled stands for no kind here: that of an ID which is new, or whose node is gone.
	if int(id) == len(g.kindOf) {
		g.kindOf = append(g.kindOf, unlabelled)
	}
	oldKind := g.kindOf[id]
	newKind := unlabelled
	if node != nil {
		newKind = g.kinds.join(g.nameOf(node))
		g.examples[newKind] = node
	}
	g.kindOf[id] = newKind
	// A kind loses its ID when its last node leaves. So leave only after joining, in case the kind is the same.
	g.kinds.leave(oldKind)
	if g.kinds.byID[oldKind].nodes == 0 {
		delete(g.examples, oldKind)
	}
}

// grouping returns the grouping that is cached under name, and builds it on first use. nameOf gives the name of a
// node's kind. From then on the index keeps the grouping current.
func (x *Index) grouping(name string, nameOf func(*v1.Node) string) *grouping {
	g := x.groupings[name]
	if g == nil {
		// The cache is full, which is rare. Start again; the groupings still in use are rebuilt on demand.
		if len(x.groupings) == maxGroupings {
			clear(x.groupings)
		}
		g = &grouping{nameOf: nameOf, kinds: newDomains(), examples: map[domainID]*v1.Node{}}
		for id := range x.nodes {
			g.set(NodeID(id), x.nodes[id].api)
		}
		x.groupings[name] = g
	}
	return g
}

// regroup updates all groupings for a node that was added or has changed. node is nil if the node was removed.
func (x *Index) regroup(id NodeID, node *v1.Node) {
	for _, g := range x.groupings {
		g.set(id, node)
	}
}

// topology groups the nodes by one label. Those without it are unlabelled.
func (x *Index) topology(key string) *grouping {
	return x.grouping("topology "+key, func(node *v1.Node) string { return node.Labels[key] })
}

// alike returns a grouping in which two nodes are of one kind if they have the same cordon, the same taints, and
// the same values for the given label keys. The key "metadata.name" stands for the node's name.
func (x *Index) alike(keys []string) *grouping {
	keys = slices.Compact(slices.Sorted(slices.Values(keys)))
	// The grouping's name quotes the keys, since a pod may ask for any text. A kind's name needs no quoting, since
	// a node's labels and taints cannot hold a space or a comma.
	return x.grouping(fmt.Sprintf("alike %q", keys), func(node *v1.Node) string {
		parts := []string{strconv.FormatBool(node.Spec.Unschedulable)}
		for _, taint := range node.Spec.Taints {
			parts = append(parts, taint.ToString())
		}
		for _, key := range keys {
			if value, has := node.Labels[key]; has {
				parts = append(parts, key+" "+value)
			}
			if key == metav1.ObjectNameField {
				parts = append(parts, node.Name)
			}
		}
		return strings.Join(parts, ",")
	})
}

// Answers is what a question gives for each node. It is valid as long as its View,
// and is not safe for concurrent use.
type Answers[T comparable] struct {
	*grouping
	question func(*v1.Node) T
	byKind   []answer[T]
}

type answer[T comparable] struct {
	value   T
	isKnown bool
}

// Ask returns the answers to a question about nodes. The question is put lazily, and to only one of all the nodes
// that are alike in their taints, their cordon and their labels for keys. So it must look at nothing else of a
// node, except at the name if keys has "metadata.name".
func Ask[T comparable](v *View, keys []string, question func(*v1.Node) T) *Answers[T] {
	g := v.index.alike(keys)
	return &Answers[T]{g, question, make([]answer[T], len(g.kinds.byID))}
}

// For returns the answer for a node.
func (a *Answers[T]) For(id NodeID) T {
	known := &a.byKind[a.kindOf[id]]
	if !known.isKnown {
		a.learn(a.kindOf[id])
	}
	return known.value
}

// learn puts the question to the example node of a kind, and stores the answer.
func (a *Answers[T]) learn(kind domainID) {
	a.byKind[kind] = answer[T]{a.question(a.examples[kind]), true}
}

// All yields the answer of every kind of node, in no order.
func (a *Answers[T]) All() iter.Seq[T] {
	return func(yield func(T) bool) {
		for kind := range a.examples {
			a.learn(kind)
			if !yield(a.byKind[kind].value) {
				return
			}
		}
	}
}

// KeysOf returns the label keys and field keys that the node selector terms look at, in the form that Ask takes.
func KeysOf(terms ...v1.NodeSelectorTerm) (keys []string) {
	for _, term := range terms {
		for _, requirement := range slices.Concat(term.MatchExpressions, term.MatchFields) {
			keys = append(keys, requirement.Key)
		}
	}
	return keys
}
