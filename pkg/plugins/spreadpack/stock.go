package spreadpack

// This file has all that relies on how the stock plugins work inside, because the
// framework has no hook for it. stock_test.go fails if Kubernetes changes any of it.

import (
	"context"
	"math"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/defaultpreemption"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	"k8s.io/kubernetes/pkg/scheduler/framework/preemption"
	schedutil "k8s.io/kubernetes/pkg/scheduler/util"

	"github.com/spreadpack/spreadpack/internal/placement"
)

// stockPlugins has a profile's own instances of the stock plugins, by name.
type stockPlugins map[string]fwk.Plugin

// stockPluginsOf returns the profile's plugins by name. It reads EnqueueExtensions, the only list in which the
// framework gives out plugin instances. A plugin that registers no events is hidden behind a wrapper there, but
// all stock filters register some.
func stockPluginsOf(f framework.Framework) stockPlugins {
	plugins := stockPlugins{}
	for _, plugin := range f.EnqueueExtensions() {
		// Package nearby adds PreFilter plugins under the names of stock plugins. Of two with one name, keep the
		// stock plugin, which is the one with a Filter.
		if _, isFilter := plugin.(fwk.FilterPlugin); isFilter || plugins[plugin.Name()] == nil {
			plugins[plugin.Name()] = plugin
		}
	}
	return plugins
}

// steerPreemption hooks the plugin into the profile's own DefaultPreemption, through that plugin's exported
// fields. A second instance of DefaultPreemption would lack the profile's arguments, and could not stop a pod
// being retried while it preempts.
func (s stockPlugins) steerPreemption(pl *plugin) {
	stock, found := s[names.DefaultPreemption].(*defaultpreemption.DefaultPreemption)
	if !found {
		return
	}
	// steered changes which pods may preempt, and which of the candidate nodes is chosen.
	stock.Evaluator.Interface = steered{stock.Evaluator.Interface, pl}

	// Before each eviction, the ledger notes who is on the victim's node, to see later whether the room was refilled.
	// A victim that has gone already causes no event, so the preemptor must then be woken.
	evict := stock.Executor.PreemptPod
	stock.Executor.PreemptPod = func(ctx context.Context, c preemption.Candidate, preemptor preemption.ExecutorPreemptor, victim *v1.Pod, by string) (bool, error) {
		pl.ledger.NoteEviction(preemptor.UID(), victim)
		pl.wakeIfGone(ctx, victim, preemptor)
		return evict(ctx, c, preemptor, victim, by)
	}
	// If another scheduler has refilled the room that a workload freed, evicting again would only repeat that. So for a
	// while, called a truce, MayEvict keeps that workload from evicting other schedulers' pods.
	isEligible := stock.IsEligiblePod
	stock.IsEligiblePod = func(node fwk.NodeInfo, victim preemption.Victim, preemptor *v1.Pod) bool {
		isSpared := func(pod fwk.PodInfo) bool { return !pl.ledger.MayEvict(preemptor, pod.GetPod()) }
		return isEligible(node, victim, preemptor) && !slices.ContainsFunc(victim.Pods(), isSpared)
	}
}

// stockOrderWith returns the score functions by which preemption chooses among candidate nodes. The highest score
// wins, and each function breaks the ties of the one before. They repeat the stock order, which is private, with one
// step added before the victims' start times: the lowest level wins. level gives a node's place by SpreadPack's
// ranks, where 0 is the best.
func stockOrderWith(level func(node string) int, victims candidates) []func(node string) int64 {
	// Placeholders do not count as victims, or their number would choose the zone.
	counted := func(node string) []*v1.Pod {
		return slices.DeleteFunc(slices.Clone(victims[node].Pods), placement.IsPlaceholder)
	}
	return []func(string) int64{
		func(node string) int64 { return -victims[node].NumPDBViolations },
		// Victims are in falling order of priority.
		func(node string) int64 { return -int64(corehelpers.PodPriority(victims[node].Pods[0])) },
		func(node string) int64 { return -summedPriority(counted(node)) },
		func(node string) int64 { return -int64(len(counted(node))) },
		func(node string) int64 { return -int64(level(node)) },
		func(node string) int64 { return schedutil.GetEarliestPodStartTime(victims[node]).UnixNano() },
	}
}

// summedPriority adds up the victims' priorities. Each is measured from the lowest possible priority, so that a
// victim with a negative priority does not lower the sum.
func summedPriority(victims []*v1.Pod) (sum int64) {
	for _, pod := range victims {
		sum += int64(corehelpers.PodPriority(pod)) - math.MinInt32
	}
	return sum
}

// PreScore hides an autoscaler's soft taints from TaintToleration, which would let them
// outrank a zone. It runs that plugin's PreScore again, for a copy of the pod that
// tolerates them, and relies on Score going by what was written last.
func (pl *plugin) PreScore(ctx context.Context, state fwk.CycleState, pod *v1.Pod, nodes []fwk.NodeInfo) *fwk.Status {
	scorer, found := pl.profile().plugins[names.TaintToleration].(fwk.PreScorePlugin)
	if !found || !pl.cluster.index.HasAutoscalerTaints() {
		return nil
	}
	tolerant := *pod
	tolerant.Spec.Tolerations = slices.Clone(pod.Spec.Tolerations)
	for _, key := range pl.args.AutoscalerTaints {
		tolerant.Spec.Tolerations = append(tolerant.Spec.Tolerations,
			v1.Toleration{Key: key, Operator: v1.TolerationOpExists, Effect: v1.TaintEffectPreferNoSchedule})
	}
	return scorer.PreScore(ctx, state, &tolerant, nodes)
}

// addsAffinity reports whether NodeAffinity's arguments give all pods preferred terms.
// A plugin cannot read those, but NodeAffinity then does not skip a pod that has none.
func (s stockPlugins) addsAffinity(ctx context.Context) bool {
	scorer, found := s[names.NodeAffinity].(fwk.PreScorePlugin)
	return found && !scorer.PreScore(ctx, framework.NewCycleState(), &v1.Pod{}, nil).IsSkip()
}

var (
	// statefulFilters have work to do exactly when their PreFilter has left data under
	// a private key, which is "PreFilter" and their name.
	statefulFilters = []string{
		names.NodeAffinity, names.NodePorts, names.NodeResourcesFit, names.VolumeRestrictions, names.VolumeZone,
		names.PodTopologySpread, names.InterPodAffinity, names.NodeDeclaredFeatures,
	}
	// knownPreFilters adds those whose filters may run for any pod, and VolumeBinding.
	knownPreFilters = sets.New(statefulFilters...).Insert(Name,
		names.NodeName, names.NodeUnschedulable, names.TaintToleration, names.NodeVolumeLimits, names.VolumeBinding, names.DynamicResources)
)

// idleFilters returns the filters that the framework is going to skip for this pod.
func idleFilters(state fwk.CycleState, pod *v1.Pod) sets.Set[string] {
	idle := make(sets.Set[string], len(statefulFilters))
	for _, name := range statefulFilters {
		if _, err := state.Read(fwk.StateKey("PreFilter" + name)); err != nil {
			idle.Insert(name)
		}
	}
	if len(claimsOf(pod)) == 0 {
		idle.Insert(names.VolumeBinding)
	}
	return idle
}
