package spreadpack

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"github.com/spreadpack/spreadpack/internal/placement"
)

// minNodesToNarrow is the size below which even the stock scheduler looks at
// every node, because that is cheap.
const minNodesToNarrow = 100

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
	wantsVolumes outcome = "volumes"
	manyNominees outcome = "nominees"
	preFiltered  outcome = "prefilter"
	pluginFailed outcome = "error"
	fitsNowhere  outcome = "no_fit"
	tradesOff    outcome = "preferences"
)

// narrowing is what narrow needs to know of one cycle.
type narrowing struct {
	pod      *v1.Pod
	view     *placement.View
	nodes    []fwk.NodeInfo
	promised promises
	volumes  *volumeNeeds
	// leavesTies is whether the stock scorers, and not the nodes' order, break the last ties.
	leavesTies bool
	// missed is whether the pod's last cycle was narrowed, and failed.
	missed bool
}

// narrow returns the nodes to which PreFilter may limit the cycle. That is the node that a full cycle would pick,
// along with some of its equals if the stock scorers are to break the tie. It walks the nodes best first, and
// nearly always stops at the first that the real filters accept.
//
// Whenever it cannot be sure, it returns nil and an outcome that says why. The full cycle then runs, which costs
// time and nothing else.
func (pl *plugin) narrow(ctx context.Context, state fwk.CycleState, n narrowing) (sets.Set[string], outcome) {
	if obstacle := pl.obstacle(state, n); obstacle != "" {
		return nil, obstacle
	}
	probe := newProbe(ctx, pl.profile(), state, n)
	if probe == nil {
		// Another PreFilter plugin has limited the nodes, or has rejected the pod.
		return nil, preFiltered
	}
	preferences, err := pl.preferences(n.pod, n.view)
	if err != nil {
		return nil, pluginFailed
	}
	w := &walk{probe: probe, view: n.view, nodes: pl.cluster.nodes, takenPorts: pl.cluster.takenPorts, infos: n.nodes, preferences: preferences}
	// Give the walk a cheap check for each filter that will run, so that it probes only nodes that are likely to
	// fit.
	w.limits = probe.domainLimits(ctx, n.view)
	// keepsToReach is whether the filters for node affinity, taints and cordons all run. Reaches answers for the three.
	if probe.keepsToReach {
		w.limits = append(w.limits, n.view.Reaches())
	}
	if probe.runs(names.NodeResourcesFit) {
		w.demand = demandOf(n.pod, n.view.Request())
	}
	if probe.runs(names.NodePorts) {
		w.ports = portsOf(n.pod)
	}
	if probe.runs(names.DynamicResources) {
		var isKnown bool
		w.withDevices, isKnown = pl.deviceNodes(n.pod)
		if !isKnown {
			return nil, wantsDevices
		}
	}
	if probe.runs(names.VolumeBinding) {
		// Ask checks the pod's volumes on just one of the nodes that agree in these label keys.
		w.limits = append(w.limits, placement.Ask(n.view, n.volumes.keys, n.volumes.areMetBy))
	}

	best, outcome := w.search(ctx)
	switch {
	case probe.gaveUp != "":
		return nil, probe.gaveUp
	case outcome != narrowed:
		return nil, outcome
	case n.leavesTies:
		return w.sample(ctx, best), narrowed
	default:
		// A cycle with one node skips scoring altogether.
		return sets.New(w.info(best.node).Node().Name), narrowed
	}
}

// obstacle returns a reason not to narrow the cycle that can be found without running any filter, or "". Of several
// reasons, it returns the first.
func (pl *plugin) obstacle(state fwk.CycleState, n narrowing) outcome {
	switch {
	case !pl.args.Narrowing:
		return turnedOff
	case len(n.nodes) < minNodesToNarrow:
		return smallCluster
	case !pl.profile().canNarrow:
		return unfitProfile
	case len(pl.handle.Extenders()) > 0:
		return hasExtenders
	case state.IsPodGroupSchedulingCycle():
		return inPodGroup
	case n.pod.Status.NominatedNodeName != "" || n.pod.Spec.NodeName != "":
		return hasNode
	case n.missed:
		return failedBefore
	case slices.ContainsFunc(placement.RequiredTerms(n.pod), func(term v1.NodeSelectorTerm) bool { return len(term.MatchFields) > 0 }):
		// NodeAffinity narrows the cycle to the nodes that it names.
		return preFiltered
	}
	return ""
}

// withoutRefusers returns the nodes whose kubelets have not just refused a pod of the same owner, so that
// PreFilter can limit the cycle to them. A low score would not keep the pod from the refusing nodes, since stated
// preferences outweigh the plugin's score.
//
// It returns nil, which leaves all nodes in the cycle, if the pod fits none of the other nodes or if the cycle
// cannot safely be limited.
func (pl *plugin) withoutRefusers(ctx context.Context, state fwk.CycleState, n narrowing) sets.Set[string] {
	// A limited cycle that fails must be run again on all nodes. So limit none if PostFilter cannot arrange that, or
	// if this cycle is that second run.
	if !pl.profile().catchesMisses || n.missed || state.IsPodGroupSchedulingCycle() || len(n.nodes) == 0 {
		return nil
	}
	probe := newProbe(ctx, pl.profile(), state, n)
	if probe == nil {
		return nil
	}
	others, oneFits := sets.New[string](), false
	for _, node := range n.nodes {
		if id, _ := n.view.Lookup(node.Node().Name); !n.view.WasRefusedBy(id) {
			others.Insert(node.Node().Name)
			oneFits = oneFits || probe.fits(ctx, node)
		}
	}
	// If the probe gave up, the pod may still fit, so let the cycle try these nodes. Should that fail, PostFilter
	// has the pod tried again on all nodes.
	if !oneFits && probe.gaveUp == "" {
		return nil
	}
	return others
}
