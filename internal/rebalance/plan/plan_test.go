package plan

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/klog/v2"

	"github.com/spreadpack/spreadpack/internal/cluster/snapshot"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/move"
	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/rebalance/candidate"
	"github.com/spreadpack/spreadpack/internal/testing/generate"
	"github.com/spreadpack/spreadpack/internal/testing/scenery"
)

func TestMain(m *testing.M) {
	klog.SetLogger(klog.Logger{})
	m.Run()
}

func optionsFor(goals ...Goal) Options {
	return Options{Goals: goals, MaxMoves: Unlimited, Limits: candidate.Limits{MinAge: DefaultMinAge, Now: scenery.Noon}}
}

func planFor(t *testing.T, c scenery.Cluster, goals ...Goal) *Report {
	t.Helper()
	return planWith(t, c, optionsFor(goals...))
}

func planWith(t *testing.T, c scenery.Cluster, o Options) *Report {
	t.Helper()
	ctx, w := c.World(t)
	r, err := Plan(ctx, w, o)
	scenery.Must(t, err)
	return r
}

// packWithArgs plans for the goal nodes, under a profile with those plugin arguments.
func packWithArgs(tb testing.TB, c scenery.Cluster, args string) *Report {
	tb.Helper()
	config := filepath.Join(tb.TempDir(), "config.yaml")
	scenery.Must(tb, os.WriteFile(config, []byte(`apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: spreadpack
    plugins: {multiPoint: {enabled: [{name: SpreadPack, weight: 1000}]}}
    pluginConfig: [{name: SpreadPack, args: `+args+`}]`), 0o600))
	w, err := world.New(tb.Context(), snapshot.Of(c...), config)
	scenery.Must(tb, err)
	r, err := Plan(tb.Context(), w, optionsFor(nodesGoal{}))
	scenery.Must(tb, err)
	return r
}

var app = generate.Deployment

// routes returns each move as "web a1→b1".
func routes(r *Report) []string {
	var all []string
	for _, m := range r.Moves {
		all = append(all, m.Owner.Name+" "+m.From+"→"+m.To)
	}
	return all
}

func expectRoutes(t *testing.T, r *Report, want ...string) {
	t.Helper()
	if got := routes(r); !slices.Equal(got, want) {
		t.Errorf("got the moves %q, want %q; left %+v", got, want, r.Left)
	}
}

func TestAPodThatItsZoneNeedsPushesAsideOneAsLarge(t *testing.T) {
	// Only b1 has room. web must stay in a, but api has a second replica there.
	c := scenery.Nodes("a1", "a2", "b1").Running(app("web", 2, 1000), "a2", "b1").Running(app("api", 3, 1000), "a1", "a1", "b1").
		Running(pinned(app("db", 1, 1500)), "a1")
	expectRoutes(t, planFor(t, c, nodesGoal{}), "api a1→b1", "web a2→a1")
}

func ofTenant(tenant string, d *appsv1.Deployment) *appsv1.Deployment {
	d.Spec.Template.Labels[generate.TenantLabel] = tenant
	return d
}

func pinned(d *appsv1.Deployment) *appsv1.Deployment {
	d.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType
	return d
}

// dipping lets a rollout remove an old pod first, so that it needs no free room.
func dipping(d *appsv1.Deployment) *appsv1.Deployment {
	one := new(intstr.FromInt32(1))
	d.Spec.Strategy = appsv1.DeploymentStrategy{Type: appsv1.RollingUpdateDeploymentStrategyType, RollingUpdate: &appsv1.RollingUpdateDeployment{MaxSurge: one, MaxUnavailable: one}}
	return d
}

func under(profile string) func(*v1.PodSpec) {
	return func(spec *v1.PodSpec) { spec.SchedulerName = profile }
}

func label(c scenery.Cluster, key, value string, nodes ...string) scenery.Cluster {
	for _, name := range nodes {
		scenery.Find[*v1.Node](c, name).Labels[key] = value
	}
	return c
}

func taint(c scenery.Cluster, node string, taint v1.Taint) scenery.Cluster {
	scenery.Find[*v1.Node](c, node).Spec.Taints = []v1.Taint{taint}
	return c
}

func preferring(key, value string) func(*v1.PodSpec) {
	return func(spec *v1.PodSpec) {
		spec.Affinity = &v1.Affinity{NodeAffinity: &v1.NodeAffinity{PreferredDuringSchedulingIgnoredDuringExecution: []v1.PreferredSchedulingTerm{{
			Weight: 1, Preference: v1.NodeSelectorTerm{MatchExpressions: []v1.NodeSelectorRequirement{{Key: key, Operator: v1.NodeSelectorOpIn, Values: []string{value}}}},
		}}}}
	}
}

func avoiding(app string) func(*v1.PodSpec) {
	return func(spec *v1.PodSpec) { generate.Avoid(spec, v1.LabelHostname, map[string]string{"app": app}) }
}

func term(app string) []v1.PodAffinityTerm {
	return []v1.PodAffinityTerm{{TopologyKey: v1.LabelHostname, LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}}}
}

func repelling(app string) func(*v1.PodSpec) {
	return func(spec *v1.PodSpec) {
		spec.Affinity = &v1.Affinity{PodAntiAffinity: &v1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: term(app)}}
	}
}

func TestSpread(t *testing.T) {
	nodes := scenery.Nodes
	for name, tc := range map[string]struct {
		cluster scenery.Cluster
		want    []string
	}{
		"takes from the fullest zone": {nodes("a1", "b1", "c1").Running(app("web", 5, 100), "a1", "a1", "b1", "b1", "b1"), []string{"web b1→c1"}},
		"prefers the tenant's fullest host": {nodes("a1", "b1", "b2", "b3").Running(app("web", 2, 100), "a1", "a1").
			Running(pinned(app("x", 1, 100)), "b2").Running(pinned(app("y", 1, 2000)), "b3"), []string{"web a1→b3"}},
		"then the roomiest node in use": {nodes("a1", "b1", "b2", "b3").Running(app("web", 2, 100), "a1", "a1").
			Running(ofTenant("x", app("x", 1, 2000)), "b2").Running(ofTenant("y", app("y", 1, 100)), "b3"), []string{"web a1→b3"}},
		"wins a zone and a pool with one move": {label(nodes("a1", "b1", "b2"), "nodepool", "other", "b2").Running(app("web", 2, 100), "a1", "a1"), []string{"web a1→b2"}},
		"evens zones out under spreadpack-even": {nodes("a1", "b1").Running(app("web", 6, 100, under("spreadpack-even")), "a1", "a1", "a1", "a1", "a1", "b1"),
			[]string{"web a1→b1", "web a1→b1"}},
		"but not under spreadpack":      {nodes("a1", "b1").Running(app("web", 4, 100), "a1", "a1", "a1", "b1"), nil},
		"lets nodes stand in for zones": {nodes("a1", "a2", "a3", "a4").Running(app("web", 4, 100), "a1", "a1", "a1", "a1"), []string{"web a1→a2", "web a1→a3"}},
		"takes a second node if the other zone is full": {nodes("a1", "a2", "b1").Running(app("web", 2, 100), "a1", "a1").Running(pinned(app("big", 1, 4000)), "b1"),
			[]string{"web a1→a2"}},
		"moves a pod out of the way": {nodes("a1", "b1").Running(app("web", 2, 1000), "a1", "a1").Running(app("small", 1, 1000), "b1").Running(pinned(app("big", 1, 2500)), "b1"),
			[]string{"small b1→a1", "web a1→b1"}},
		"on Karpenter's nodes too": {label(nodes("a1", "b1"), "karpenter.sh/nodepool", "main", "a1", "b1").Running(app("web", 2, 1000), "a1", "a1").
			Running(app("small", 1, 1000), "b1").Running(pinned(app("big", 1, 2500)), "b1"), []string{"small b1→a1", "web a1→b1"}},
		"uses a reluctant node for a zone": {taint(nodes("a1", "b1"), "b1", generate.Unneeded).Running(app("web", 2, 100), "a1", "a1"), []string{"web a1→b1"}},
		"but not for a pool":               {taint(label(nodes("a1", "b1", "b2"), "nodepool", "other", "b2"), "b2", generate.Unneeded).Running(app("web", 2, 100), "a1", "b1"), nil},
		"never a node that is being removed": {taint(nodes("a1", "b1"), "b1", v1.Taint{Key: "karpenter.sh/disrupted", Effect: v1.TaintEffectNoSchedule}).
			Running(app("web", 2, 100, func(spec *v1.PodSpec) { spec.Tolerations = []v1.Toleration{{Operator: v1.TolerationOpExists}} }), "a1", "a1"), nil},
		"nor one that the pod likes less": {nodes("a1", "b1").Running(app("web", 2, 100, preferring(v1.LabelTopologyZone, "a")), "a1", "a1"), nil},
		"tries another node when the scheduler refuses one": {nodes("a1", "b1", "b2").Running(app("web", 2, 100), "a1", "a1").
			Running(pinned(app("hermit", 1, 100, repelling("web"))), "b1"), []string{"web a1→b2"}},
	} {
		t.Run(name, func(t *testing.T) { expectRoutes(t, planFor(t, tc.cluster, spreadGoal{}), tc.want...) })
	}
}

func TestNodes(t *testing.T) {
	// In most of these, db must stay on a1, and the question is whether a2 can be emptied.
	withDB := func(milliCPU int64, names ...string) scenery.Cluster {
		return scenery.Nodes(append(names, "a1", "a2")...).Running(pinned(app("db", 1, milliCPU)), "a1")
	}
	grown := withDB(2000).Running(app("web", 1, 100), "a2")
	scenery.Find[*v1.Pod](grown, "web-0").Spec.Containers[0].Resources.Requests[v1.ResourceCPU] = resource.MustParse("1900m")

	for name, tc := range map[string]struct {
		cluster scenery.Cluster
		want    []string
	}{
		"empties a node, largest pod first":    {withDB(100).Running(app("api", 1, 100), "a2").Running(app("web", 1, 500), "a2"), []string{"web a2→a1", "api a2→a1"}},
		"whatever agents it has":               {withDB(100).Running(app("web", 1, 100), "a2").Pods("DaemonSet", app("agent", 2, 100), "a1", "a2"), []string{"web a2→a1"}},
		"whole or not at all":                  {withDB(2000).Running(app("api", 1, 1000), "a2").Running(app("web", 1, 1000), "a2"), nil},
		"keeps the headroom":                   {withDB(2000).Running(app("web", 1, 1900), "a2"), nil},
		"goes by the larger request":           {grown, nil},
		"never opens a node":                   {withDB(3500, "a3").Running(app("web", 1, 1000), "a2"), nil},
		"not beside another scheduler's pod":   {withDB(100).Running(app("web", 1, 100), "a2").Running(app("theirs", 1, 100, under("default-scheduler")), "a2"), nil},
		"not at the cost of a zone":            {withDB(100, "b1").Running(app("web", 2, 100), "a1", "b1"), nil},
		"nor of a pool":                        {label(withDB(100, "b1"), "nodepool", "other", "a2").Running(app("web", 3, 100), "a1", "a2", "b1").Running(pinned(app("x", 1, 100)), "b1"), nil},
		"nor past half the replicas in a zone": {withDB(100, "b1", "b2").Running(pinned(app("full", 1, 3700)), "b1").Running(app("web", 4, 100), "a1", "a1", "b1", "b2"), nil},
		"nor of a second node":                 {withDB(100).Running(app("web", 2, 100), "a1", "a2"), nil},
		"not onto a reluctant node":            {taint(withDB(100), "a1", generate.Unneeded).Running(app("web", 1, 100), "a2"), nil},
		"nor against a soft rule":              {withDB(100).Running(app("web", 1, 100, avoiding("db")), "a2"), nil},
		"nor Karpenter's":                      {label(withDB(100), "karpenter.sh/nodepool", "main", "a1", "a2").Running(app("web", 1, 100), "a2"), nil},
		"unless they are released":             {label(label(withDB(100), "karpenter.sh/nodepool", "main", "a1", "a2"), placement.Switch, "true", "a1", "a2").Running(app("web", 1, 100), "a2"), []string{"web a2→a1"}},
		"pushes a pod aside": {withDB(1500, "a3").Running(dipping(app("small", 1, 1000)), "a1").Running(pinned(app("x", 1, 2500)), "a3").Running(dipping(app("web", 1, 2000)), "a2"),
			[]string{"small a1→a3", "web a2→a1"}},
		"never scatters a tenant": {withDB(2500, "a3").Running(pinned(app("x", 1, 2500)), "a3").
			Running(ofTenant("t", app("api", 1, 1000)), "a2").Running(ofTenant("t", app("web", 1, 1000)), "a2"), nil},
	} {
		t.Run(name, func(t *testing.T) { expectRoutes(t, planFor(t, tc.cluster, nodesGoal{}), tc.want...) })
	}
}

func TestKarpentersNodesArePackedOnlyInThePoolsNamed(t *testing.T) {
	for pool, want := range map[string][]string{"main": {"web a2→a1"}, "other": nil} {
		c := label(scenery.Nodes("a1", "a2"), "karpenter.sh/nodepool", "main", "a1", "a2").Running(pinned(app("db", 1, 100)), "a1").Running(app("web", 1, 100), "a2")
		expectRoutes(t, packWithArgs(t, c, "{pool: {pack: {matchLabels: {karpenter.sh/nodepool: "+pool+"}}}}"), want...)
	}
}

func TestAMoveMustPassTheFiltersWithoutTheOldPodToo(t *testing.T) {
	// While the old pod is on a2, the skew allows a second replica on b1. Then it does not.
	c := scenery.Nodes("a1", "a2", "b1").Running(pinned(app("db", 2, 100)), "a1", "b1").Running(app("web", 3, 100, func(spec *v1.PodSpec) {
		spec.TopologySpreadConstraints = []v1.TopologySpreadConstraint{{MaxSkew: 1, TopologyKey: "rack", WhenUnsatisfiable: v1.DoNotSchedule, LabelSelector: term("web")[0].LabelSelector}}
	}), "a1", "a2", "b1")
	for _, node := range []string{"a1", "a2", "b1"} {
		label(c, "rack", node, node)
	}
	expectRoutes(t, planFor(t, c, nodesGoal{}))
}

func TestTenantsLeaveANodeForTheirOtherHosts(t *testing.T) {
	c := scenery.Nodes("a1", "a2").Running(pinned(app("db", 1, 100)), "a1").Running(app("web", 1, 100), "a2").Running(pinned(ofTenant("other", app("x", 1, 100))), "a2")
	expectRoutes(t, planFor(t, c, spreadGoal{}, nodesGoal{}))
	expectRoutes(t, planFor(t, c, tenantsGoal{}), "web a2→a1")

	c = scenery.Nodes("a1", "a2").Running(pinned(app("db", 1, 100)), "a1").Running(app("web", 1, 100), "a2")
	scenery.Find[*v1.Node](c, "a2").Annotations = map[string]string{"cluster-autoscaler.kubernetes.io/scale-down-disabled": "true"}
	expectRoutes(t, planFor(t, c, tenantsGoal{}))
}

func TestTwoMovesOfOnePodBecomeOne(t *testing.T) {
	// The tenant's host in b takes the pod, and is then emptied itself.
	c := scenery.Nodes("a1", "b1", "b2").Running(app("web", 2, 100), "a1", "a1").Running(app("api", 1, 100), "b1").Running(pinned(ofTenant("other", app("x", 1, 100))), "b2").
		Running(pinned(app("full", 1, 3650)), "a1")
	expectRoutes(t, planFor(t, c, spreadGoal{}, nodesGoal{}), "web a1→b2", "api b1→b2")
}

func TestMaxMovesNeverCutsADrainInTwo(t *testing.T) {
	c := scenery.Nodes("a1", "a2", "a3").Running(pinned(app("db", 1, 100)), "a1").Running(app("x", 1, 100), "a2").Running(app("y", 1, 100), "a3").Running(app("z", 1, 100), "a3")
	o := optionsFor(nodesGoal{})
	o.MaxMoves = 2
	r := planWith(t, c, o)
	if expectRoutes(t, r, "x a2→a1"); !r.CutShort || r.After.Nodes != 2 || r.After.Bound != 1 {
		t.Errorf("got %+v", r)
	}
}

func TestTheBoundCountsKeptNodesAndWhatEachZoneNeeds(t *testing.T) {
	c := scenery.Nodes("a1", "a2", "a3", "b1", "b2", "b3").Running(pinned(app("db", 3, 100)), "a1", "a2", "a3").
		Running(app("web", 2, 2500), "a1", "b1").Running(app("api", 2, 2500), "a2", "b2").Running(app("lone", 1, 100), "b3")
	if r := planFor(t, c, spreadGoal{}, nodesGoal{}); r.Before.Nodes != 6 || r.Before.Bound != 5 || r.After.Nodes != 5 {
		t.Errorf("got %d nodes for a bound of %d, and then %d", r.Before.Nodes, r.Before.Bound, r.After.Nodes)
	}
}

func TestAWishToStayApartHoldsWhicheverPodWouldMove(t *testing.T) {
	spreadFrom := func(spec *v1.PodSpec) {
		spec.TopologySpreadConstraints = []v1.TopologySpreadConstraint{{
			MaxSkew: 1, TopologyKey: v1.LabelHostname, WhenUnsatisfiable: v1.ScheduleAnyway, LabelSelector: term("active")[0].LabelSelector,
		}}
	}
	byZone := func(spec *v1.PodSpec) { generate.Avoid(spec, v1.LabelTopologyZone, map[string]string{"app": "active"}) }
	inAnyNamespace := func(spec *v1.PodSpec) {
		generate.Avoid(spec, v1.LabelHostname, map[string]string{"app": "active"}).NamespaceSelector = &metav1.LabelSelector{}
	}
	for name, tc := range map[string]struct {
		rule func(*v1.PodSpec)
		want []string
	}{
		"no rule":          {func(*v1.PodSpec) {}, []string{"standby b1→a1"}},
		"about another":    {avoiding("other"), []string{"standby b1→a1"}},
		"anti-affinity":    {avoiding("active"), nil},
		"spread":           {spreadFrom, nil},
		"by zone":          {byZone, nil},
		"in any namespace": {inAnyNamespace, nil},
	} {
		t.Run(name, func(t *testing.T) {
			c := scenery.Nodes("a1", "b1").Running(app("active", 1, 500), "a1").Running(app("standby", 1, 500, tc.rule), "b1")
			expectRoutes(t, planFor(t, c, DefaultGoals()...), tc.want...)
		})
	}

	// The two share a zone already, so a move within it makes nothing worse.
	c := scenery.Nodes("a1", "a2").Running(app("active", 1, 500), "a1").Running(pinned(app("standby", 1, 500, byZone)), "a2")
	expectRoutes(t, planFor(t, c, DefaultGoals()...), "active a1→a2")
}

// evacuate is a goal that only this test knows.
type evacuate struct{ from string }

func (evacuate) Traits() Traits { return Traits{Goal: "evacuate", IsUrgent: true, EmptiesNode: true} }

func (evacuate) left(*search) []Left { return nil }

func (g evacuate) pursue(ctx context.Context, s *search) (err error) {
	if from := s.byName[g.from]; len(from.movable) > 0 {
		_, err = s.attempt(ctx, Gain{Node: g.from}, func() bool { return s.empty(from, packing{isTarget: takesPacking}) })
	}
	return err
}

func TestAGoalNeedsNothingButItsOwnType(t *testing.T) {
	c := scenery.Nodes("a1", "a2").Running(app("web", 1, 100), "a1").Running(app("api", 1, 100), "a2")
	r := planFor(t, c, evacuate{"a2"})
	if expectRoutes(t, r, "api a2→a1"); r.Moves[0].Gain.Goal != "evacuate" {
		t.Errorf("the move is for %+v", r.Moves[0].Gain)
	}
}

func TestAnOnDemandPeerThatIsLostInMidMoveKeepsTheOldPod(t *testing.T) {
	for peerOn, want := range map[string]candidate.Reason{"a2": "", "a3": candidate.LastOnDemand} {
		c := label(scenery.Nodes("a1", "a2", "a3", "b1"), "karpenter.sh/capacity-type", "spot", "a3", "b1").Running(app("web", 2, 100), "a1", peerOn, "b1")
		// New pods have failed on a1. That makes it a bad target, but no worse a place for the pod that runs there.
		c = c.Running(app("api", 2, 100), "a3", "a3")
		for _, name := range []string{"api-0", "api-1"} {
			move.Failure{At: scenery.Noon, To: "a1", OnTarget: true}.NoteOn(scenery.Find[*v1.Pod](c, name))
		}
		ctx, w := c.World(t)
		got, err := Recheck(ctx, w, scenery.Find[*v1.Pod](c, "web-0"), scenery.Find[*v1.Pod](c, "web-2"), candidate.Limits{Now: scenery.Noon})
		if err != nil || got != (Obstacle{Hold: candidate.Hold{Reason: want, Detail: got.Detail}}) {
			t.Errorf("with the peer on %s: got %+v, %v", peerOn, got, err)
		}
	}
}
