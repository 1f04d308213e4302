package spreadpack

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/spreadpack/spreadpack/internal/placement"
)

// preference is a node's raw scores from TaintToleration and NodeAffinity, which outrank the formula.
type preference struct {
	// taints is the number of PreferNoSchedule taints that are not tolerated.
	taints int
	// affinity is the summed weight of the preferred terms that match.
	affinity int64
}

// byAffinity orders preferences best first: by the most affinity, and then by the fewest taints.
func byAffinity(a, b preference) int {
	return cmp.Or(cmp.Compare(b.affinity, a.affinity), cmp.Compare(a.taints, b.taints))
}

// preferences returns the raw scores that TaintToleration and NodeAffinity would give each node for the pod. It
// returns an error if a preferred term cannot be parsed.
func (pl *plugin) preferences(pod *v1.Pod, view *placement.View) (*placement.Answers[preference], error) {
	profile := pl.profile()
	reach := view.Reach()
	var stated []v1.PreferredSchedulingTerm
	if affinity := pod.Spec.Affinity; profile.weighsAffinity && affinity != nil && affinity.NodeAffinity != nil {
		stated = affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution
	}
	terms, err := nodeaffinity.NewPreferredSchedulingTerms(stated)
	if err != nil {
		return nil, err
	}
	var keys []string
	for _, term := range stated {
		keys = append(keys, placement.KeysOf(term.Preference)...)
	}
	return placement.Ask(view, keys, func(node *v1.Node) preference {
		p := preference{affinity: terms.Score(node)}
		for _, taint := range node.Spec.Taints {
			// PreScore hides an autoscaler's taints from TaintToleration, so they must not count here either.
			isHidden := profile.hidesAutoscalerTaints && slices.Contains(pl.args.AutoscalerTaints, taint.Key)
			if profile.weighsTaints && taint.Effect == v1.TaintEffectPreferNoSchedule && !isHidden && !reach.Tolerates(taint) {
				p.taints++
			}
		}
		return p
	}), nil
}
