package spreadpack

import (
	"context"
	"hash/crc32"
	"math/rand/v2"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/utils/ptr"
)

// sampleSize is the least that the stock scheduler would score.
const sampleSize = 100

// leavesTies reports whether the last ties between nodes should be left to the stock scorers, and not be broken by
// the nodes' order. That is so if a stock scorer weighs something for this pod that the ranks do not, such as the
// size of a volume.
func (pl *plugin) leavesTies(ctx context.Context, pod *v1.Pod, volumes *volumeNeeds, nodes []fwk.NodeInfo) bool {
	if volumes.isScored && pl.profile().weighsVolumes {
		return true
	}
	plain, hadSoftRules := withoutSoftPodRules(pod)
	// With SoftRules off, only the stock scorers follow the pod's soft rules.
	if hadSoftRules && !pl.args.SoftRules {
		return true
	}
	// Ask the other stock scorers. One whose PreScore returns Skip has nothing to weigh for the pod, and one node is
	// enough to find that out. One with no PreScore is taken to have something.
	state := framework.NewCycleState()
	profile := pl.profile()
	return slices.ContainsFunc(profile.tieBreakers, func(name string) bool {
		scorer, canBeAsked := profile.plugins[name].(fwk.PreScorePlugin)
		return !canBeAsked || !scorer.PreScore(ctx, state, plain, nodes[:min(1, len(nodes))]).IsSkip()
	})
}

// withoutSoftPodRules returns a pod without preferred pod (anti-)affinity and ScheduleAnyway constraints, and
// whether the given pod had any. The stock PreScore plugins would go through every pod of the cluster for such
// rules. The copy also lacks the required pod rules, and is meant only for PreScore.
func withoutSoftPodRules(pod *v1.Pod) (*v1.Pod, bool) {
	isSoft := func(c v1.TopologySpreadConstraint) bool { return c.WhenUnsatisfiable == v1.ScheduleAnyway }
	affinity := ptr.Deref(pod.Spec.Affinity, v1.Affinity{})
	attracts := ptr.Deref(affinity.PodAffinity, v1.PodAffinity{}).PreferredDuringSchedulingIgnoredDuringExecution
	repels := ptr.Deref(affinity.PodAntiAffinity, v1.PodAntiAffinity{}).PreferredDuringSchedulingIgnoredDuringExecution
	if len(attracts)+len(repels) == 0 && !slices.ContainsFunc(pod.Spec.TopologySpreadConstraints, isSoft) {
		return pod, false
	}
	plain := *pod
	plain.Spec.TopologySpreadConstraints = nil
	plain.Spec.Affinity = &v1.Affinity{NodeAffinity: affinity.NodeAffinity}
	return &plain, true
}

// sample returns the best node and a random choice of equally ranked nodes that fit, at most sampleSize in all,
// for the stock scorers to choose from. The pod's name seeds the choice, so that a simulation can be repeated.
func (w *walk) sample(ctx context.Context, best winner) sets.Set[string] {
	chosen := sets.New(w.info(best.node).Node().Name)
	slices.Sort(best.class)
	random := rand.New(rand.NewPCG(uint64(crc32.ChecksumIEEE([]byte(w.probe.pod.Name))), 0))
	for _, i := range random.Perm(len(best.class)) {
		if chosen.Len() == sampleSize {
			break
		}
		if node := w.info(best.class[i]); w.probe.fits(ctx, node) {
			chosen.Insert(node.Node().Name)
		}
	}
	return chosen
}
