package placement

import (
	"iter"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/util/sets"
)

const (
	// With 30 pods of three such labels each, about one node in 500 is a false positive.
	sieveWords  = 32
	bitsPerClue = 5
	// maxSieveKeys keeps the filters from filling up. A rule with none but further
	// keys looks at all pods.
	maxSieveKeys = 64
)

// A sieve finds the few nodes that may hold a pod with some label, and never misses
// one. It is a Bloom filter for each node, so its size does not depend on the pods.
type sieve struct {
	// keys is those that a rule has asked for. No others are sifted.
	keys sets.Set[string]
	// words is by word and then by NodeID, so that a search reads memory in order.
	words   [sieveWords][]uint64
	isFresh []bool
}

// A clue is the bits that one label in one namespace sets in a node's filter.
type clue struct {
	word int
	bits uint64
}

// clueOf hashes a label into one word of the Bloom filter, and up to bitsPerClue bits of that word.
func clueOf(namespace, key, value string) clue {
	hash := groupOf(key, namespace, value)
	c := clue{word: int(hash % sieveWords)}
	for range bitsPerClue {
		// Each further 6 bits of the hash pick one of the word's 64 bits.
		hash >>= 6
		c.bits |= 1 << (hash % 64)
	}
	return c
}

// spoil notes that the node's filter is stale. Only a search rebuilds it, so pods with no soft rules pay nothing.
func (s *sieve) spoil(id NodeID) {
	if int(id) < len(s.isFresh) {
		s.isFresh[id] = false
	}
}

// clues returns one list for each label that the rule's selector requires with = or In. A node can hold a selected
// pod only if its filter has at least one clue of every list. An empty result means that the sieve cannot help
// with this rule. Keys that are new are added to the sieve.
func (s *sieve) clues(rule *softRule) (all [][]clue) {
	requirements, _ := rule.selector.Requirements()
	for _, r := range requirements {
		isDemand := r.Operator() == selection.Equals || r.Operator() == selection.In
		// A clue includes the namespace, so it needs a rule that lists its namespaces.
		if !isDemand || rule.namespaceSelector != nil {
			continue
		}
		isSifted := s.admit(r.Key())
		if !isSifted {
			continue
		}
		var oneOf []clue
		for _, namespace := range rule.namespaces {
			for _, value := range r.ValuesUnsorted() {
				oneOf = append(oneOf, clueOf(namespace, r.Key(), value))
			}
		}
		all = append(all, oneOf)
	}
	return all
}

// admit adds a label key to the sieve if there is room, and reports whether the sieve now has the key.
func (s *sieve) admit(key string) bool {
	if !s.keys.Has(key) && s.keys.Len() < maxSieveKeys {
		s.keys.Insert(key)
		// No node's filter has the new key yet.
		clear(s.isFresh)
	}
	return s.keys.Has(key)
}

// sift returns, sorted, the nodes that may hold a pod that one of the rules selects. It may return too many, but
// never misses one.
func (x *Index) sift(rules []softRule, podsOn func(NodeID) iter.Seq[*v1.Pod]) []NodeID {
	s := &x.sieve
	var found []NodeID
	for i := range rules {
		clues := s.clues(&rules[i])
		if len(clues) == 0 {
			// The rule requires no label that the sieve knows, so any node may match.
			return slices.Sorted(maps.Values(x.ids))
		}
		x.refreshSieve(podsOn)
		// clues has a list for each required label, and a node needs one clue of every list. A clue is some bits in one
		// word of a node's Bloom filter. Scan all nodes for the first list, and check the other lists only on a hit.
		for _, c := range clues[0] {
			for id, word := range s.words[c.word] {
				if word&c.bits == c.bits && s.hasAll(NodeID(id), clues[1:]) {
					found = append(found, NodeID(id))
				}
			}
		}
	}
	slices.Sort(found)
	return slices.Compact(found)
}

// hasAll reports whether the node's filter has at least one clue of every list.
func (s *sieve) hasAll(id NodeID, clues [][]clue) bool {
	isSet := func(c clue) bool { return s.words[c.word][id]&c.bits == c.bits }
	for _, oneOf := range clues {
		if !slices.ContainsFunc(oneOf, isSet) {
			return false
		}
	}
	return true
}

// refreshSieve makes each node's Bloom filter match the labels of its pods. It adds filters for new nodes, and
// rebuilds those that are stale. An ID that no node has gets an empty filter.
func (x *Index) refreshSieve(podsOn func(NodeID) iter.Seq[*v1.Pod]) {
	s := &x.sieve
	for len(s.isFresh) < len(x.nodes) {
		s.isFresh = append(s.isFresh, false)
		for i := range s.words {
			s.words[i] = append(s.words[i], 0)
		}
	}
	for id, isFresh := range s.isFresh {
		if isFresh {
			continue
		}
		var filter [sieveWords]uint64
		if x.nodes[id].api != nil {
			filter = s.filterOf(podsOn(NodeID(id)))
		}
		for i, word := range filter {
			s.words[i][id] = word
		}
		s.isFresh[id] = true
	}
}

// filterOf returns the Bloom filter of the pods' labels, for the keys that the sieve has.
func (s *sieve) filterOf(pods iter.Seq[*v1.Pod]) (filter [sieveWords]uint64) {
	for pod := range pods {
		for key, value := range pod.Labels {
			if s.keys.Has(key) {
				c := clueOf(pod.Namespace, key, value)
				filter[c.word] |= c.bits
			}
		}
	}
	return filter
}
