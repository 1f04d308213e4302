package perf

import (
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	configv1 "k8s.io/kube-scheduler/config/v1"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	"k8s.io/utils/ptr"

	"github.com/spreadpack/spreadpack/internal/scheduler/config"
	"github.com/spreadpack/spreadpack/internal/testing/testbed"
	"github.com/spreadpack/spreadpack/test/internal/sandbox"
)

// An arm is one way to place a pod. All arms are profiles of one scheduler, and
// so are measured on the very same cluster.
type arm struct {
	name    string
	profile string
	rule    sandbox.Rule
	// slow arms get fewer pods; the result is a rate either way.
	slow bool
}

var (
	ours       = arm{name: "spreadpack", profile: "spreadpack", rule: sandbox.NoRule}
	even       = arm{name: "spreadpack-even", profile: "spreadpack-even", rule: sandbox.NoRule}
	unnarrowed = arm{name: "not-narrowed", profile: "not-narrowed", rule: sandbox.NoRule, slow: true}
	affinity   = arm{name: "affinity", profile: v1.DefaultSchedulerName, rule: sandbox.AffinityRule, slow: true}
	softSpread = arm{name: "soft-spread", profile: v1.DefaultSchedulerName, rule: sandbox.SoftSpreadRule, slow: true}
	noRules    = arm{name: "no-rules", profile: v1.DefaultSchedulerName, rule: sandbox.NoRule}
	floor      = arm{name: "floor", profile: "floor", rule: sandbox.NoRule}
	packing    = arm{name: "most-allocated", profile: "most-allocated", rule: sandbox.NoRule}
)

// profiles returns the shipped profiles, and those that the other arms need.
func profiles() []configv1.KubeSchedulerProfile {
	none := configv1.PluginSet{Disabled: []configv1.Plugin{{Name: "*"}}}
	return append(config.BuiltIn().Profiles,
		testbed.Profile(unnarrowed.profile, `{"narrowing": false}`),
		configv1.KubeSchedulerProfile{SchedulerName: ptr.To(v1.DefaultSchedulerName)},
		configv1.KubeSchedulerProfile{SchedulerName: ptr.To(floor.profile), Plugins: &configv1.Plugins{PreScore: none, Score: none}},
		packingProfile(),
	)
}

// packingProfile is the stock scheduler, tuned to pack and to be quick. It scores only a sample of the
// nodes, as the default profile does. Without default spread constraints, it can also reuse the scores of one pod for the next.
func packingProfile() configv1.KubeSchedulerProfile {
	return configv1.KubeSchedulerProfile{
		SchedulerName: ptr.To(packing.profile),
		Plugins:       &configv1.Plugins{MultiPoint: configv1.PluginSet{Disabled: []configv1.Plugin{{Name: names.NodeResourcesBalancedAllocation}}}},
		PluginConfig: []configv1.PluginConfig{
			{Name: names.NodeResourcesFit, Args: runtime.RawExtension{Raw: []byte(`{"scoringStrategy": {"type": "MostAllocated"}}`)}},
			{Name: names.PodTopologySpread, Args: runtime.RawExtension{Raw: []byte(`{"defaultingType": "List"}`)}},
		},
	}
}
