// Package nearby makes InterPodAffinity and PodTopologySpread quick in a large cluster. Both read every pod
// for each decision. Here the same code is shown only the nodes that can add to its counts, so its answers stay the same.
//
// For example, a pod has a required anti-affinity to app=db, and 3 of 5,000 nodes run a pod with that
// label. The index names those 3, and InterPodAffinity's PreFilter counts on them alone: the others would
// each have added 0. Its Filter then judges any node by those counts, as usual. A selector such as "app
// exists" names no value to look up, so for that the plugin is shown all nodes.
package nearby

import (
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
)

// An index knows which nodes matter to the rules that pods have about each other. It may name too many
// nodes, but never too few. It belongs to the scheduling cycle, of which one runs at a time.
type index struct {
	// generations has each node's generation at the last sync, in the order of the snapshot's list.
	generations []int64
	byName      map[string]*entry

	// podsByLabel counts pods by their own labels, for those keys that a selector has asked for.
	podsByLabel map[labelKey]counts
	// repelling counts pods by the labels that their required anti-affinity terms select. weighing does
	// that for their other terms, which affect only scores, and is nil unless scores are asked for.
	repelling, weighing counts
	// samples caches the results of samplesFor.
	samples map[string][]*entry
}

// An entry is a node as it was last read.
type entry struct {
	// The scheduler overwrites info in place, so the other fields keep what it had when it was last read.
	info       fwk.NodeInfo
	generation int64
	node       *v1.Node
	pods       []*v1.Pod
}

// counts has, for each label, how many pods each node has under that label. It holds no zero counts.
type counts map[label]map[*entry]int

// add changes a node's count under a label by delta, and deletes what reaches zero.
func (c counts) add(l label, node *entry, delta int) {
	if c[l] == nil {
		c[l] = map[*entry]int{}
	}
	c[l][node] += delta
	if c[l][node] == 0 {
		delete(c[l], node)
		if len(c[l]) == 0 {
			delete(c, l)
		}
	}
}

// A labelKey is a label key by which pods are counted, either for each namespace or over all namespaces together.
type labelKey struct {
	key            string
	inAnyNamespace bool
}

// of returns the label under which a pod is counted for this key, and whether the pod has the key at all.
func (k labelKey) of(pod *v1.Pod) (label, bool) {
	value, found := pod.Labels[k.key]
	if k.inAnyNamespace {
		return label{anyNamespace, k.key, value}, found
	}
	return label{pod.Namespace, k.key, value}, found
}

// newIndex returns an empty index. With isForScores, it also counts the terms that affect only scores.
func newIndex(isForScores bool) *index {
	x := &index{byName: map[string]*entry{}, podsByLabel: map[labelKey]counts{}, repelling: counts{}, samples: map[string][]*entry{}}
	if isForScores {
		x.weighing = counts{}
	}
	return x
}

// sync brings the index up to date with all nodes of the snapshot, and reads only those that have changed. Generations
// come from one counter for all nodes, so an equal generation at a position means the same node, unchanged.
func (x *index) sync(infos []fwk.NodeInfo) {
	if len(infos) != len(x.generations) {
		x.generations = make([]int64, len(infos))
	}
	for i, info := range infos {
		// The concrete type spares a dynamic call, so the processor can fetch many nodes at once.
		concrete, isConcrete := info.(*framework.NodeInfo)
		if !isConcrete || concrete.Generation != x.generations[i] {
			x.generations[i] = info.GetGeneration()
			x.read(info)
		}
	}
	// Every listed node has an entry by now, so only a deleted node can make the numbers differ.
	if len(x.byName) != len(infos) {
		x.dropDeleted(infos)
	}
}

// dropDeleted removes the nodes that the snapshot no longer has, with the counts of their pods.
func (x *index) dropDeleted(infos []fwk.NodeInfo) {
	gone := maps.Clone(x.byName)
	for _, info := range infos {
		delete(gone, info.Node().Name)
	}
	for name, e := range gone {
		x.setPods(e, nil)
		delete(x.byName, name)
	}
	clear(x.samples)
}

// read creates or updates the entry of one node, and the counts of its pods.
func (x *index) read(info fwk.NodeInfo) {
	node := info.Node()
	e := x.byName[node.Name]
	if e == nil {
		e = &entry{}
		x.byName[node.Name] = e
	}
	e.info = info
	// The node may only have changed its position in the snapshot's list.
	if e.generation == info.GetGeneration() {
		return
	}
	// The samples depend on the nodes' labels and taints. If only pods have changed, the Node is the same object.
	isNew := e.node == nil
	hasChanged := !isNew && e.node != node && !sameLabelsAndTaints(e.node, node)
	if isNew || hasChanged {
		clear(x.samples)
	}
	e.generation = info.GetGeneration()
	e.node = node
	pods := make([]*v1.Pod, len(info.GetPods()))
	for i, pod := range info.GetPods() {
		pods[i] = pod.GetPod()
	}
	x.setPods(e, pods)
}

func sameLabelsAndTaints(a, b *v1.Node) bool {
	return maps.Equal(a.Labels, b.Labels) && equality.Semantic.DeepEqual(a.Spec.Taints, b.Spec.Taints)
}

// setPods replaces a node's pods, and updates the counts. It compares the two lists position by position, and
// skips the pods that have kept their position, as most do. A pod that has only shifted is added once and removed once.
func (x *index) setPods(e *entry, pods []*v1.Pod) {
	for i, pod := range pods {
		if i >= len(e.pods) || e.pods[i] != pod {
			x.count(pod, e, +1)
		}
	}
	for i, pod := range e.pods {
		if i >= len(pods) || pods[i] != pod {
			x.count(pod, e, -1)
		}
	}
	e.pods = pods
}

// count adds a pod on a node to all counts if delta is +1, and takes it out of them if delta is -1.
func (x *index) count(pod *v1.Pod, node *entry, delta int) {
	for key, byLabel := range x.podsByLabel {
		if l, found := key.of(pod); found {
			byLabel.add(l, node, delta)
		}
	}
	x.repelling.addTerms(fwk.GetPodAntiAffinityTerms(pod.Spec.Affinity), pod.Namespace, node, delta)
	if x.weighing != nil {
		// A running pod's required affinity also affects the score of an incoming pod.
		x.weighing.addTerms(slices.Concat(fwk.GetPodAffinityTerms(pod.Spec.Affinity), preferredTerms(pod)), pod.Namespace, node, delta)
	}
}

// addTerms counts a running pod's terms under the labels that they select, so that selecting can find the pod's
// node from an incoming pod's labels. namespace is that of the running pod.
func (c counts) addTerms(terms []v1.PodAffinityTerm, namespace string, node *entry, delta int) {
	for _, term := range terms {
		// A selected pod meets all requirements, so the first is enough to find the term again. A term
		// with none to look up goes under the zero label, which every pod matches.
		labels := []label{{}}
		if requirements := requirementsOf(term, namespace); len(requirements) > 0 {
			labels = requirements[0]
		}
		for _, l := range labels {
			c.add(l, node, delta)
		}
	}
}

// A selection is a set of nodes, in which each has a value above 0. A nil selection stands for all nodes, and an empty one for none.
type selection map[*entry]int

// selectedBy returns the nodes with a pod that any of the terms may select. namespace is that of the pod which
// has the terms. The result is nil, for all nodes, if a term names no label value to look up.
func (x *index) selectedBy(terms []v1.PodAffinityTerm, namespace string) selection {
	nodes := selection{}
	nodesMeeting := func(requirement []label) (count int) {
		for _, l := range requirement {
			count += len(x.nodesHaving(l))
		}
		return count
	}
	for _, term := range terms {
		requirements := requirementsOf(term, namespace)
		if len(requirements) == 0 {
			return nil
		}
		// A selected pod meets every requirement of the term, so any one of them finds it. The rarest names the fewest nodes.
		rarest := slices.MinFunc(requirements, func(a, b []label) int { return nodesMeeting(a) - nodesMeeting(b) })
		for _, l := range rarest {
			maps.Copy(nodes, x.nodesHaving(l))
		}
	}
	return nodes
}

// nodesHaving returns the nodes that have pods with a label, and how many each has. The first call for a
// label key counts all pods by that key, and sync keeps those counts up to date from then on.
func (x *index) nodesHaving(l label) map[*entry]int {
	key := labelKey{l.key, l.namespace == anyNamespace}
	if x.podsByLabel[key] == nil {
		byLabel := counts{}
		for _, e := range x.byName {
			for _, pod := range e.pods {
				if podLabel, found := key.of(pod); found {
					byLabel.add(podLabel, e, 1)
				}
			}
		}
		x.podsByLabel[key] = byLabel
	}
	return x.podsByLabel[key][l]
}

// selecting returns the nodes with a running pod whose terms, as counted by addTerms, may select the given pod.
func (c counts) selecting(pod *v1.Pod) selection {
	nodes := selection{}
	// The terms under the zero label may select any pod.
	maps.Copy(nodes, c[label{}])
	for key, value := range pod.Labels {
		maps.Copy(nodes, c[label{pod.Namespace, key, value}])
		maps.Copy(nodes, c[label{anyNamespace, key, value}])
	}
	return nodes
}

// among returns the selected nodes as a list, in no particular order. For a nil selection it returns all.
func (s selection) among(all []fwk.NodeInfo) []fwk.NodeInfo {
	if s == nil {
		return all
	}
	infos := make([]fwk.NodeInfo, 0, len(s))
	for e := range s {
		infos = append(infos, e.info)
	}
	return infos
}
