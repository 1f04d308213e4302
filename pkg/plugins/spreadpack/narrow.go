package spreadpack

import (
	"context"
	"hash/crc32"
	"math"
	"math/rand/v2"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/spreadpack/spreadpack/internal/placement"
)

const (
	// minNodesToNarrow is the size below which even the stock scheduler looks
	// at every node, because that is cheap.
	minNodesToNarrow = 100
	// sampleSize is the least that the stock scheduler would score.
	sampleSize = 100
)

// An outcome says whether a cycle was narrowed and, if not, why. The values are
// metric labels, and so part of the API.
type outcome string

const (
	narrowed outcome = "narrowed"

	turnedOff    outcome = "disabled"
	smallCluster outcome = "small_cluster"
	unfitProfile outcome = "profile"
	hasExtenders outcome = "extenders"
	inPodGroup   outcome = "pod_group"
	hasNode      outcome = "nominated"
	failedBefore outcome = "retry"
	wantsDevices outcome = "devices"
	preFiltered  outcome = "prefilter"
	pluginFailed outcome = "error"
	fitsNowhere  outcome = "no_fit"
	tradesOff    outcome = "preferences"
)

// narrowing is one cycle's question.
type narrowing struct {
	pod      *v1.Pod
	view     *placement.View
	nodes    []fwk.NodeInfo
	promised promises
	// missed is whether the pod's last cycle was narrowed, and failed.
	missed bool
}

// narrow returns nodes among which the winner of a full cycle, up to the stock
// scorers, is sure to be. It walks the nodes best first and
// nearly always stops at the first that the real filters accept. Whenever it
// cannot be sure, it leaves the cycle alone, which costs time and nothing else.
func (pl *plugin) narrow(ctx context.Context, state fwk.CycleState, n narrowing) (sets.Set[string], outcome) {
	if obstacle, found := pl.obstacle(state, n); found {
		return nil, obstacle
	}
	probe, obstacle := newProbe(ctx, pl.profile(), n)
	if probe == nil {
		return nil, obstacle
	}
	walk := walk{view: n.view, nodes: pl.cluster.nodes, infos: n.nodes, demand: probe.demand}
	best, outcome := search(ctx, probe, walk)
	switch {
	case outcome != narrowed:
		return nil, outcome
	case probe.needsSample:
		return sample(ctx, probe, walk, best), narrowed
	default:
		// A cycle with one node skips scoring altogether.
		return sets.New(best.node.Node().Name), narrowed
	}
}

// obstacle returns a reason not to narrow that needs no probe to find.
func (pl *plugin) obstacle(state fwk.CycleState, n narrowing) (outcome, bool) {
	switch {
	case !pl.args.Narrowing:
		return turnedOff, true
	case len(n.nodes) < minNodesToNarrow:
		return smallCluster, true
	case !pl.profile().canNarrow:
		return unfitProfile, true
	case len(pl.handle.Extenders()) > 0:
		return hasExtenders, true
	case state.IsPodGroupSchedulingCycle():
		return inPodGroup, true
	case n.pod.Status.NominatedNodeName != "" || n.pod.Spec.NodeName != "":
		return hasNode, true
	case n.missed || wasUnschedulable(n.pod):
		return failedBefore, true
	}
	return "", false
}

// withoutRefusers returns the nodes that have not just refused a pod like this
// one, or nil unless one of them fits. No score could put the others behind a
// node that the pod likes less, since stated preferences outweigh the plugin.
func (pl *plugin) withoutRefusers(ctx context.Context, state fwk.CycleState, n narrowing) sets.Set[string] {
	if !pl.profile().catchesMisses || n.missed || state.IsPodGroupSchedulingCycle() || len(n.nodes) == 0 {
		return nil
	}
	probe, _ := newProbe(ctx, pl.profile(), n)
	if probe == nil {
		return nil
	}
	names, oneFits := sets.New[string](), false
	for _, node := range n.nodes {
		if id, _ := n.view.Lookup(node.Node().Name); !n.view.WasRefusedBy(id) {
			names.Insert(node.Node().Name)
			oneFits = oneFits || probe.fits(ctx, node)
		}
	}
	if !oneFits {
		return nil
	}
	return names
}

// wasUnschedulable picks out the pods for which a walk would most likely try
// every node in vain.
func wasUnschedulable(pod *v1.Pod) bool {
	_, scheduled := podutil.GetPodCondition(&pod.Status, v1.PodScheduled)
	return scheduled != nil && scheduled.Reason == v1.PodReasonUnschedulable
}

// winner is the best node, with what is needed to find its equals.
type winner struct {
	node       fwk.NodeInfo
	class      []placement.NodeID
	preference preference
}

// search returns the first node of the walk that fits, and has both the fewest
// soft taints and the most affinity of all that fit. If no node has both, the two
// must be traded, which only a full cycle can do.
func search(ctx context.Context, probe *probe, walk walk) (winner, outcome) {
	var best winner
	bound := preference{taints: math.MaxInt64, affinity: -1}
	for node, class := range walk.bestFirst() {
		if !probe.mayFit(node) {
			continue
		}
		p, ok := probe.preference(ctx, node)
		if !ok {
			return winner{}, pluginFailed
		}
		raised := preference{taints: min(bound.taints, p.taints), affinity: max(bound.affinity, p.affinity)}
		changesNothing := raised == bound && (best.node != nil || p != bound)
		if changesNothing || !probe.fits(ctx, node) {
			continue
		}
		bound = raised
		best = winner{}
		if p == bound {
			best = winner{node: node, class: class, preference: p}
		}
		if p == probe.ideal {
			break
		}
	}
	switch {
	case best.node != nil:
		return best, narrowed
	case bound.affinity < 0:
		return winner{}, fitsNowhere
	default:
		return winner{}, tradesOff
	}
}

// sample returns the winner and a random choice of its equals, for the stock
// scorers to choose from. The choice follows the pod's name, so that a simulation
// can be repeated.
func sample(ctx context.Context, probe *probe, walk walk, best winner) sets.Set[string] {
	names := sets.New(best.node.Node().Name)
	slices.Sort(best.class)
	random := rand.New(rand.NewPCG(uint64(crc32.ChecksumIEEE([]byte(probe.pod.Name))), 0))
	for _, i := range random.Perm(len(best.class)) {
		if names.Len() == sampleSize {
			break
		}
		node := walk.info(best.class[i])
		if p, ok := probe.preference(ctx, node); ok && p == best.preference && probe.fits(ctx, node) {
			names.Insert(node.Node().Name)
		}
	}
	return names
}
