package spreadpack_test

import (
	"fmt"
	"testing"

	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-base/metrics/legacyregistry"
	"k8s.io/component-base/metrics/testutil"
	configv1 "k8s.io/kube-scheduler/config/v1"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/utils/ptr"

	"github.com/spreadpack/spreadpack/internal/testing/generate"
	"github.com/spreadpack/spreadpack/internal/testing/testbed"
)

func TestWhichPodsAreNarrowed(t *testing.T) {
	condition := func(reason string) func(*v1.Pod) {
		return func(pod *v1.Pod) {
			pod.Status.Conditions = []v1.PodCondition{{Type: v1.PodScheduled, Status: v1.ConditionFalse, Reason: reason}}
		}
	}
	volume := func(source v1.VolumeSource) func(*v1.Pod) {
		return func(pod *v1.Pod) { pod.Spec.Volumes = []v1.Volume{{Name: "v", VolumeSource: source}} }
	}
	claim := v1.VolumeSource{PersistentVolumeClaim: &v1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}}
	for name, tc := range map[string]struct {
		edit    func(*v1.Pod)
		outcome string
		// nodes is how many a narrowed cycle is left with.
		nodes int
	}{
		"with a token volume":     {volume(v1.VolumeSource{Projected: &v1.ProjectedVolumeSource{}}), "narrowed", 1},
		"once gated":              {condition(v1.PodReasonSchedulingGated), "narrowed", 1},
		"preferring a zone":       {func(pod *v1.Pod) { preferNodes(pod, 5, v1.LabelTopologyZone, "z1") }, "narrowed", 1},
		"preferring no real node": {func(pod *v1.Pod) { preferNodes(pod, 5, "gpu", "yes") }, "narrowed", 1},
		"with a claim":            {volume(claim), "narrowed", 100},
		"with soft spread":        {func(pod *v1.Pod) { spread(pod, v1.LabelHostname, v1.ScheduleAnyway) }, "narrowed", 100},
		"unschedulable before":    {condition(v1.PodReasonUnschedulable), "retry", 0},
		"nominated":               {func(pod *v1.Pod) { pod.Status.NominatedNodeName = "n7" }, "nominated", 0},
		"fitting nowhere":         {func(pod *v1.Pod) { pod.Spec.NodeSelector = map[string]string{"gpu": "yes"} }, "no_fit", 0},
		"in a profile without it": {func(pod *v1.Pod) { pod.Spec.SchedulerName = "full" }, "disabled", 0},
		"pinned by name": {func(pod *v1.Pod) {
			pod.Spec.Affinity = &v1.Affinity{NodeAffinity: &v1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &v1.NodeSelector{
				NodeSelectorTerms: []v1.NodeSelectorTerm{{MatchFields: []v1.NodeSelectorRequirement{{Key: "metadata.name", Operator: v1.NodeSelectorOpIn, Values: []string{"n7"}}}}},
			}}}
		}, "prefilter", 0},
		"with a device claim": {func(pod *v1.Pod) {
			pod.Spec.ResourceClaims = []v1.PodResourceClaim{{Name: "gpu", ResourceClaimName: ptr.To("gpu")}}
		}, "devices", 0},
	} {
		t.Run(name, func(t *testing.T) {
			legacyregistry.Reset()
			h := newHarness(t)
			h.start(append(boundClaim(v1.ReadWriteOnce), &resourceapi.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "gpu"}})...)
			h.add(grid(150))
			pod := web("next")
			tc.edit(pod)

			result, err := h.Decide(h.ctx, framework.NewCycleState(), pod)

			if tc.outcome == "narrowed" && (err != nil || result.FeasibleNodes != tc.nodes) {
				t.Errorf("got %+v, %v; want a choice among %d nodes", result, err, tc.nodes)
			}
			outcomes, err := testutil.GetCounterValuesFromGatherer(legacyregistry.DefaultGatherer, "spreadpack_narrowing_total", nil, "outcome")
			if err != nil || len(outcomes) != 1 || outcomes[tc.outcome] != 1 {
				t.Errorf("outcomes are %v, %v; want one %s", outcomes, err, tc.outcome)
			}
		})
	}
}

func TestNarrowingHeedsAffinityThatTheProfileAdds(t *testing.T) {
	profile := testbed.Profile("added", "{}")
	profile.PluginConfig = append(profile.PluginConfig, configv1.PluginConfig{Name: "NodeAffinity", Args: runtime.RawExtension{Raw: []byte(`{
		"addedAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "preference":
			{"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": ["n99"]}]}}]}}`)}})
	h := newHarness(t, profile)
	h.add(grid(150), generate.On("n0", web("peer")))

	if got := h.choose("added", web("next")); got != "n99" {
		t.Errorf("chose %s, want n99", got)
	}
}

func TestTheSampleIsDrawnFromAllTiedNodes(t *testing.T) {
	h := newHarness(t)
	h.add(grid(300), generate.On("n0", web("peer")))
	h.must(h.Cache.UpdateSnapshot(quiet, h.Snapshot))

	// Each draw has half of the 200.
	seen := sets.New[string]()
	for i := range 40 {
		pod := spread(web(fmt.Sprint("next-", i)), v1.LabelHostname, v1.ScheduleAnyway)
		result, status, _ := h.Profiles["spreadpack"].RunPreFilterPlugins(h.ctx, framework.NewCycleState(), pod)
		h.must(status.AsError())
		seen = seen.Union(result.NodeNames)
	}
	if seen.Len() != 200 || seen.Has("n3") {
		t.Errorf("the samples had %d nodes, want the 200 outside the peer's zone", seen.Len())
	}
}

func spread(pod *v1.Pod, key string, when v1.UnsatisfiableConstraintAction) *v1.Pod {
	pod.Spec.TopologySpreadConstraints = append(pod.Spec.TopologySpreadConstraints,
		v1.TopologySpreadConstraint{MaxSkew: 1, TopologyKey: key, WhenUnsatisfiable: when, LabelSelector: ofApp(pod.Labels["app"])})
	return pod
}

func ofApp(app string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}
}
