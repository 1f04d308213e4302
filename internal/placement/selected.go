package placement

import (
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
)

// selections caches what the last pod's soft rules have selected on each node. Replicas come one after another
// with equal rules, so each replica needs to read only the nodes that have changed since the one before.
type selections struct {
	// rules and pod are all that a selection depends on, apart from its node's pods.
	rules string
	pod   member
	// round goes up when rules or pod change. An entry of byNode is valid only if it has the current round.
	round uint64
	// byNode is by NodeID.
	byNode []selected
}

// selected counts the pods of one node that some soft rules select.
type selected struct {
	round uint64
	// byRule is in the order of the rules.
	byRule []int32
	// forZone and forPool count those that are no peers, but count like one for that term.
	forZone, forPool int32
}

// spoil marks the node's cached selection as stale.
func (s *selections) spoil(id NodeID) {
	if int(id) < len(s.byNode) {
		s.byNode[id].round = 0
	}
}

// begin prepares the cache for a view. It keeps the cached selections if the view's pod has the same soft rules,
// workload, revision and tenant as the last one. Otherwise it invalidates them all by starting a new round.
func (s *selections) begin(v *View) {
	// The rules are compared by this description of them.
	var rules strings.Builder
	for _, r := range v.rules {
		fmt.Fprintln(&rules, strconv.Quote(r.key), r.repels(), r.selectsItsPod, r.namespaces, r.selector)
	}
	// A namespace's labels can change with no change to any node, so a rule that selects namespaces is never
	// cached. An empty description always starts a new round.
	if slices.ContainsFunc(v.rules, func(r softRule) bool { return r.namespaceSelector != nil }) {
		rules.Reset()
	}
	// v.pod is not the pod itself, but its workload, revision and tenant, so it is equal for all replicas.
	if rules.Len() == 0 || rules.String() != s.rules || v.pod != s.pod {
		s.round++
	}
	s.rules = rules.String()
	s.pod = v.pod
	s.byNode = append(s.byNode, make([]selected, len(v.index.nodes)-len(s.byNode))...)
}

// selectionOn returns the counts of the node's pods that the soft rules select. It goes through the pods only if
// the cached counts are stale.
func (v *View) selectionOn(id NodeID, podsOn func(NodeID) iter.Seq[*v1.Pod]) *selected {
	all := &v.index.selections
	s := &all.byNode[id]
	if s.round == all.round {
		return s
	}
	*s = selected{round: all.round, byRule: zeroed(s.byRule, len(v.rules))}
	for other := range podsOn(id) {
		if !v.isSelected(other) || IsReplaced(other) || IsPlaceholder(other) {
			continue
		}
		m := v.index.policy.member(other)
		outgoing := v.index.policy.isOutgoing(v.pod, uint32(m.owner), m.revision)
		for i := range v.rules {
			s.byRule[i] += bit(v.rules[i].counts(other, outgoing))
		}
		// Peers are counted for the Zone and Pool terms already, so add only the pods that soft rules bring in.
		tie := v.tieTo(other, m)
		s.forZone += bit(tie.Zone && !tie.Peer)
		s.forPool += bit(tie.Pool && !tie.Peer)
	}
	return s
}

// countSelected applies the pod's soft rules to the view. A repelling rule about zones or pools makes the pods that
// it selects count like peers for the Zone or Pool term. A repelling rule about any other key makes the nodes in those
// pods' domains reluctant. Every rule, attracting ones too, also stores how many pods it counts in each domain, which
// later breaks ties between nodes.
func (v *View) countSelected(podsOn func(NodeID) iter.Seq[*v1.Pod]) {
	v.index.selections.begin(v)
	// sift returns the nodes that may hold a selected pod.
	ids := v.index.sift(v.rules, podsOn)
	// These list a node once for each selected pod on it that counts for the Zone term, or for the Pool term.
	var forZone, forPool []NodeID
	for _, id := range ids {
		s := v.selectionOn(id, podsOn)
		for range s.forZone {
			forZone = append(forZone, id)
		}
		for range s.forPool {
			forPool = append(forPool, id)
		}
	}
	v.countForZone(forZone)
	v.countForPool(forPool)

	// avoiding has, by topology key, the rules that make the nodes of a domain reluctant.
	avoiding := map[string][]*softRule{}
	policy := &v.index.policy
	for i := range v.rules {
		rule := &v.rules[i]
		isAnyCounted := v.countByDomain(i, ids)
		if isAnyCounted && rule.repels() && !slices.Contains(policy.ZoneLabels, rule.key) && !slices.Contains(policy.PoolLabels, rule.key) {
			avoiding[rule.key] = append(avoiding[rule.key], rule)
		}
	}
	for _, rules := range avoiding {
		kindOf := rules[0].topology.kindOf
		v.avoid(SoftRule, func(id NodeID) bool {
			return kindOf[id] != unlabelled && slices.ContainsFunc(rules, func(r *softRule) bool { return r.counted[kindOf[id]] > 0 })
		})
	}
}

// countByDomain sums up the pods that one of the view's rules counts on the given nodes, by the domains of the
// rule's topology key. It stores the sums in the rule, and reports whether any domain has such a pod.
func (v *View) countByDomain(ruleIndex int, ids []NodeID) (isAnyCounted bool) {
	rule := &v.rules[ruleIndex]
	rule.topology = v.index.topology(rule.key)
	rule.counted = make([]int32, len(rule.topology.kinds.byID))
	for _, id := range ids {
		domain := rule.topology.kindOf[id]
		pods := v.index.selections.byNode[id].byRule[ruleIndex]
		if domain != unlabelled && pods > 0 {
			rule.counted[domain] += pods
			isAnyCounted = true
		}
	}
	// A node without the key is in no domain. It gets a fixed count, which is huge for a spread constraint and 0 for
	// an affinity term.
	rule.counted[unlabelled] = rule.keyless
	return isAnyCounted
}
