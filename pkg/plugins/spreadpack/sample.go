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
)

// sampleSize is the least that the stock scheduler would score.
const sampleSize = 100

// needsSample reports whether the stock scorers have more to weigh than how full a
// node is, and what SpreadPack has counted itself.
func (pl *plugin) needsSample(ctx context.Context, pod *v1.Pod, node fwk.NodeInfo) bool {
	plain, hadSoftRules := withoutSoftPodRules(pod)
	if hadSoftRules && !pl.args.SoftRules {
		return true
	}
	state, profile := framework.NewCycleState(), pl.profile()
	return slices.ContainsFunc(profile.sampleScorers, func(name string) bool {
		scorer, canBeAsked := profile.plugins[name].(fwk.PreScorePlugin)
		return !canBeAsked || !scorer.PreScore(ctx, state, plain, []fwk.NodeInfo{node}).IsSkip()
	})
}

// withoutSoftPodRules returns the pod without its preferred pod (anti-)affinity
// and ScheduleAnyway spread, and whether it had any. PreScore would go through
// every pod of the cluster for those.
func withoutSoftPodRules(pod *v1.Pod) (*v1.Pod, bool) {
	soft := slices.ContainsFunc(pod.Spec.TopologySpreadConstraints, func(c v1.TopologySpreadConstraint) bool {
		return c.WhenUnsatisfiable == v1.ScheduleAnyway
	})
	affinity := pod.Spec.Affinity
	if affinity != nil {
		soft = soft || affinity.PodAffinity != nil && len(affinity.PodAffinity.PreferredDuringSchedulingIgnoredDuringExecution) > 0
		soft = soft || affinity.PodAntiAffinity != nil && len(affinity.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution) > 0
	}
	if !soft {
		return pod, false
	}
	plain := *pod
	plain.Spec.TopologySpreadConstraints = nil
	if affinity != nil {
		plain.Spec.Affinity = &v1.Affinity{NodeAffinity: affinity.NodeAffinity}
	}
	return &plain, true
}

// sample returns the winner and a random choice of its equals, for the stock
// scorers to choose from. The choice follows the pod's name, so that a simulation
// can be repeated.
func (w *walk) sample(ctx context.Context, best winner) sets.Set[string] {
	names := sets.New(w.info(best.node).Node().Name)
	slices.Sort(best.class)
	random := rand.New(rand.NewPCG(uint64(crc32.ChecksumIEEE([]byte(w.probe.pod.Name))), 0))
	for _, i := range random.Perm(len(best.class)) {
		if names.Len() == sampleSize {
			break
		}
		if node := w.info(best.class[i]); w.probe.fits(ctx, node) {
			names.Insert(node.Node().Name)
		}
	}
	return names
}
