package spreadpack

import (
	"context"
	"math/rand/v2"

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
	noIdealNode  outcome = "no_match"
)

// narrow returns nodes among which the winner of a full cycle, through step 6
// of the order of precedence, is sure to be. It walks the nodes best first and
// stops at the first that the real filters accept. Whenever it cannot be sure,
// it leaves the cycle alone, which costs time and nothing else.
func (pl *plugin) narrow(ctx context.Context, state fwk.CycleState, pod *v1.Pod, view *placement.View, nodes []fwk.NodeInfo) (sets.Set[string], outcome) {
	if obstacle, found := pl.obstacle(state, pod, len(nodes)); found {
		return nil, obstacle
	}
	profile := pl.profile()
	candidates := walk{nodes: pl.cluster.nodes, view: view}
	if profile.checksRoom {
		candidates.demand = demandOf(pod)
	}
	probe, obstacle := newProbe(ctx, profile, pod, nodes, candidates.all())
	if probe == nil {
		return nil, obstacle
	}
	for best := range candidates.bestFirst() {
		if !probe.accepts(ctx, nodes[best.position]) {
			continue
		}
		if !probe.needsSample {
			// A cycle with one node skips scoring altogether.
			return sets.New(nodes[best.position].Node().Name), narrowed
		}
		return sample(ctx, probe, nodes, best.position, candidates.tiedWith(best)), narrowed
	}
	return nil, noIdealNode
}

// obstacle returns a reason not to narrow that needs no probe to find.
func (pl *plugin) obstacle(state fwk.CycleState, pod *v1.Pod, nodes int) (outcome, bool) {
	switch {
	case !pl.args.Narrowing:
		return turnedOff, true
	case nodes < minNodesToNarrow:
		return smallCluster, true
	case !pl.profile().canNarrow:
		return unfitProfile, true
	case len(pl.handle.Extenders()) > 0:
		return hasExtenders, true
	case state.IsPodGroupSchedulingCycle():
		return inPodGroup, true
	case pod.Status.NominatedNodeName != "" || pod.Spec.NodeName != "":
		return hasNode, true
	case pl.takeMissed(pod) || wasUnschedulable(pod):
		return failedBefore, true
	}
	return "", false
}

// wasUnschedulable picks out the pods for which a walk would most likely try
// every node in vain.
func wasUnschedulable(pod *v1.Pod) bool {
	_, scheduled := podutil.GetPodCondition(&pod.Status, v1.PodScheduled)
	return scheduled != nil && scheduled.Reason == v1.PodReasonUnschedulable
}

// sample returns the best node and a random choice of those tied with it, for
// the stock scorers to choose from.
func sample(ctx context.Context, probe *probe, nodes []fwk.NodeInfo, best int, tied []int) sets.Set[string] {
	names := sets.New(nodes[best].Node().Name)
	rand.Shuffle(len(tied), func(i, j int) { tied[i], tied[j] = tied[j], tied[i] })
	for _, position := range tied {
		if names.Len() == sampleSize {
			break
		}
		if probe.accepts(ctx, nodes[position]) {
			names.Insert(nodes[position].Node().Name)
		}
	}
	return names
}
