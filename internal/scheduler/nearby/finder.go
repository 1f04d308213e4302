package nearby

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	v1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/spreadpack/spreadpack/internal/placement"
)

const (
	// maxIdle is how many calls in a row may do without the index before it is dropped. An index that
	// is not updated keeps deleted pods in memory.
	maxIdle = 4096
	// maxSamples bounds the entries of index.samples. Pods seldom differ in their node rules.
	maxSamples = 64
	// maxKeys bounds the label keys by which pods are counted, since some tools make one up for each job.
	maxKeys = 64
)

// A finder owns the index, and builds it on first use. One finder serves all profiles of a scheduler, since they share their snapshot.
type finder struct {
	// isForScores is whether the index must also count the terms that only affect scores.
	isForScores bool
	index       *index
	// idle counts the calls of noteIdle since the index was last used.
	idle int
}

// syncedIndex returns the index, after bringing it up to date. nodes must be all nodes of the snapshot.
func (f *finder) syncedIndex(nodes []fwk.NodeInfo) *index {
	f.idle = 0
	if f.index == nil {
		f.index = newIndex(f.isForScores)
	}
	// A key that is still in use is counted again when a selector next asks for it.
	if len(f.index.podsByLabel) > maxKeys {
		clear(f.index.podsByLabel)
	}
	f.index.sync(nodes)
	return f.index
}

// noteIdle records a call that did not need the index, and drops the index after maxIdle such calls in a row.
func (f *finder) noteIdle() {
	f.idle++
	if f.idle > maxIdle {
		f.index = nil
	}
}

// forSpread returns the nodes that PodTopologySpread's PreFilter must see: those with a pod that the hard
// constraints may select, and at least one node of every domain. It returns all nodes where the index cannot tell.
func (f *finder) forSpread(state fwk.CycleState, pod *v1.Pod, nodes []fwk.NodeInfo) []fwk.NodeInfo {
	terms := spreadTerms(pod, v1.DoNotSchedule)
	// A pod with no constraints may get the profile's defaults, which are not known here. The pods of
	// a pod group enter the snapshot without changing a node's generation, so the index would miss them.
	if len(terms) == 0 || state.IsPodGroupSchedulingCycle() {
		return nodes
	}
	index := f.syncedIndex(nodes)
	selected := index.selectedBy(terms, pod.Namespace)
	// A selector names no label value to look up.
	if selected == nil {
		return nodes
	}
	shown := selected.among(nodes)
	// A domain with no selected pod matters too: skew is measured from the emptiest domain, and minDomains counts them
	// all. So add a sample node of each domain, unless it is shown already.
	for _, sample := range index.samplesFor(pod, terms) {
		if selected[sample] == 0 {
			shown = append(shown, withoutPods{sample.info})
		}
	}
	return shown
}

// withoutPods is a node that seems to have no pods, which spares a stock plugin the pass over pods that cannot match.
type withoutPods struct{ fwk.NodeInfo }

func (withoutPods) GetPods() []fwk.PodInfo { return nil }

// samplesFor returns one node of each class that the pod's spread constraints can tell apart. Nodes are of one
// class if they have the same taints, the same topology labels, and the same answer to the pod's node affinity.
// So 5,000 untainted nodes in three zones give three samples. The result is cached.
func (x *index) samplesFor(pod *v1.Pod, terms []v1.PodAffinityTerm) []*entry {
	var topologyKeys []string
	for _, term := range terms {
		topologyKeys = append(topologyKeys, term.TopologyKey)
	}
	// The API server takes any text for a topology key, so quoting keeps different rules from looking alike.
	cacheKey := fmt.Sprintf("%q %q %q", topologyKeys, pod.Spec.NodeSelector, placement.RequiredTerms(pod))
	if cached, found := x.samples[cacheKey]; found {
		return cached
	}
	if len(x.samples) == maxSamples {
		clear(x.samples)
	}
	affinity := nodeaffinity.GetRequiredNodeAffinity(pod)
	byClass := map[string]*entry{}
	// One buffer serves all nodes, so that only a new class allocates a string.
	var class []byte
	for _, e := range x.byName {
		matches, _ := affinity.Match(e.node) // The plugin, too, takes a term that it cannot parse for no match.
		class = appendClass(class[:0], e.node, matches, topologyKeys)
		if byClass[string(class)] == nil {
			byClass[string(class)] = e
		}
	}
	x.samples[cacheKey] = slices.Collect(maps.Values(byClass))
	return x.samples[cacheKey]
}

// appendClass appends a key that is equal for nodes that a pod's spread constraints cannot tell apart: they have the same
// taints, topology labels and answer to its node affinity. PodTopologySpread need see only one node for each key.
func appendClass(text []byte, node *v1.Node, matchesAffinity bool, topologyKeys []string) []byte {
	text = strconv.AppendBool(text, matchesAffinity)
	for _, taint := range node.Spec.Taints {
		text = append(text, ' ')
		text = append(text, taint.ToString()...)
	}
	for _, key := range topologyKeys {
		// A missing label differs from a label with an empty value.
		value, found := node.Labels[key]
		text = append(text, ' ')
		text = strconv.AppendBool(text, found)
		text = append(text, value...)
	}
	return text
}
