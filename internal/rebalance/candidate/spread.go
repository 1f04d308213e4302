package candidate

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	schedutil "k8s.io/kubernetes/pkg/scheduler/util"
	"k8s.io/utils/ptr"

	"github.com/spreadpack/spreadpack/internal/cluster/world"
)

// SpreadKeys returns the topology keys along which the next pod keeps away from pods with its own labels, by a required
// rule or a preferred one.
func (c *Candidate) SpreadKeys() sets.Set[string] {
	pod := c.Next
	keys := sets.New[string]()
	add := func(key string, selector *metav1.LabelSelector) {
		if parsed, err := metav1.LabelSelectorAsSelector(selector); err == nil && parsed.Matches(labels.Set(pod.Labels)) {
			keys.Insert(key)
		}
	}
	for _, constraint := range pod.Spec.TopologySpreadConstraints {
		add(constraint.TopologyKey, constraint.LabelSelector)
	}
	away := ptr.Deref(ptr.Deref(pod.Spec.Affinity, v1.Affinity{}).PodAntiAffinity, v1.PodAntiAffinity{})
	for _, term := range away.RequiredDuringSchedulingIgnoredDuringExecution {
		add(term.TopologyKey, term.LabelSelector)
	}
	for _, term := range away.PreferredDuringSchedulingIgnoredDuringExecution {
		add(term.PodAffinityTerm.TopologyKey, term.PodAffinityTerm.LabelSelector)
	}
	// Two pods with the same host port cannot share a node.
	if len(schedutil.GetHostPorts(pod)) > 0 {
		keys.Insert(v1.LabelHostname)
	}
	return keys
}

// IsSkewed reports whether a pod is one too many in its topology domain, by its own DoNotSchedule constraint. A move can
// leave a workload that way, since the constraint still counts the old pod when the surge pod is placed.
func (c *Candidate) IsSkewed(ctx context.Context, pod *v1.Pod) (isSkewed bool, _ error) {
	isRequired := func(constraint v1.TopologySpreadConstraint) bool {
		return constraint.WhenUnsatisfiable == v1.DoNotSchedule
	}
	if !slices.ContainsFunc(pod.Spec.TopologySpreadConstraints, isRequired) {
		return false, nil
	}
	w := c.judge.World
	// The pod is one too many if the constraint would not let it back onto its own node once it had left.
	err := w.Try(ctx, func() error {
		if err := w.Evict(ctx, pod); err != nil {
			return err
		}
		profile, _ := w.Profile(c.Next.Spec.SchedulerName)
		evaluation, err := w.Evaluate(ctx, profile.Name, c.Successor(pod))
		isSkewed = slices.ContainsFunc(evaluation.Rejected, func(r world.Rejection) bool {
			return r.Node.Node().Name == pod.Spec.NodeName && r.Status.Plugin() == names.PodTopologySpread
		})
		return err
	})
	return isSkewed, err
}
