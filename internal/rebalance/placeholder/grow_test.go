package placeholder

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spreadpack/spreadpack/internal/cluster/diagnose"
	"github.com/spreadpack/spreadpack/internal/cluster/measure"
	"github.com/spreadpack/spreadpack/internal/cluster/price"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/rebalance/candidate"
	"github.com/spreadpack/spreadpack/internal/rebalance/capacity"
	"github.com/spreadpack/spreadpack/internal/rebalance/plan"
	"github.com/spreadpack/spreadpack/internal/testing/generate"
	"github.com/spreadpack/spreadpack/internal/testing/scenery"
)

var app = generate.Deployment

// A trial is a Round with no API server, in which the zones a, b and c are known.
type trial struct {
	*Round
	t    *testing.T
	ctx  context.Context
	told []string
}

func newTrial(t *testing.T, c scenery.Cluster) *trial {
	t.Helper()
	ctx, w := c.World(t)
	measured, err := measure.New(ctx, w)
	scenery.Must(t, err)
	options := plan.Options{Goals: plan.DefaultGoals(), MaxMoves: plan.Unlimited, Limits: candidate.Limits{Now: scenery.Noon}}
	report, err := plan.Plan(ctx, w, options)
	scenery.Must(t, err)
	r := &trial{t: t, ctx: ctx}
	r.Round = &Round{
		Keeper: &Keeper{Config: Config{
			Grows: true, Reserves: true, Zones: []string{"a", "b", "c"}, MaxCount: 10, MaxMilliCPU: 32000, Timeout: 15 * time.Minute,
			Tell: func(_ context.Context, _, reason, message string) { r.told = append(r.told, reason+": "+message) },
		}},
		Reading: Reading{World: w, Measured: measured, Machines: capacity.MachinesOf(w, measured), Prices: price.Find(w, measured.Everywhere.Nodes, nil), Plan: report, Options: options},
		memory:  readMemory("", scenery.Noon),
		template: &v1.PodTemplate{ObjectMeta: metav1.ObjectMeta{Namespace: "system", Name: "placeholder", UID: "1"}, Template: v1.PodTemplateSpec{
			Spec: v1.PodSpec{SchedulerName: "spreadpack", Containers: []v1.Container{{Name: "placeholder"}}},
		}},
	}
	return r
}

func (r *trial) asks() (rooms []*room) {
	r.t.Helper()
	r.wishes = nil
	r.findShortfalls()
	r.noteWins()
	scenery.Must(r.t, r.findWishes(r.ctx))
	return r.grow(r.ctx, nil, func(plan.Gain) bool { return true })
}

// expectAsks takes each as its zone and its millicores.
func (r *trial) expectAsks(what string, want ...string) {
	r.t.Helper()
	var got []string
	for _, room := range r.asks() {
		got = append(got, fmt.Sprint(room.zone, " ", room.size.MilliCPU))
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		r.t.Errorf("%s: it asks for %q, want %q", what, got, want)
	}
}

func stacked(edits ...func(*v1.PodSpec)) scenery.Cluster {
	return scenery.Nodes("a1").Running(app("web", 3, 500, edits...), "a1", "a1", "a1")
}

func TestANodeIsAskedForOnlyIfAMoveWouldFollow(t *testing.T) {
	newTrial(t, stacked()).expectAsks("three replicas on one node", "b 500", "c 500")
	newTrial(t, scenery.Nodes("a1").Running(app("web", 2, 500), "a1", "a1")).expectAsks("two replicas", "b 500")
	newTrial(t, stacked().With(scenery.Nodes("b1")...)).expectAsks("a zone has room")
	full := scenery.Nodes("a1", "b1", "c1").Running(app("web", 3, 500), "a1", "a1", "c1").Pods("StatefulSet", app("db", 1, 3800), "b1")
	newTrial(t, full).expectAsks("a zone is full", "b 500")
	gone := scenery.Nodes("b1", "c1").Running(app("api", 3, 100), "b1", "b1", "c1").Running(app("all", 3, 300), "b1", "b1", "b1").
		Running(app("web", 2, 500), "b1", "b1").Pods("StatefulSet", app("db", 1, 3800), "c1")
	newTrial(t, gone).expectAsks("one zone is full, and another has no node", "a 400", "c 800")

	inZones := func(zones ...string) v1.NodeSelectorTerm {
		return v1.NodeSelectorTerm{MatchExpressions: []v1.NodeSelectorRequirement{{Key: v1.LabelTopologyZone, Operator: v1.NodeSelectorOpIn, Values: zones}}}
	}
	newTrial(t, stacked(func(spec *v1.PodSpec) {
		spec.Affinity = &v1.Affinity{NodeAffinity: &v1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &v1.NodeSelector{NodeSelectorTerms: []v1.NodeSelectorTerm{inZones("a", "c")}}}}
	})).expectAsks("a zone is ruled out", "c 500")
	newTrial(t, stacked(func(spec *v1.PodSpec) {
		spec.Affinity = &v1.Affinity{NodeAffinity: &v1.NodeAffinity{PreferredDuringSchedulingIgnoredDuringExecution: []v1.PreferredSchedulingTerm{{Weight: 1, Preference: inZones("a")}}}}
	})).expectAsks("its own zone is preferred")
	newTrial(t, stacked(scenery.Mount("data")).Disk("data", v1.LabelTopologyZone, "a")).expectAsks("a disk ties it")
	newTrial(t, stacked(func(spec *v1.PodSpec) { spec.SchedulerName = v1.DefaultSchedulerName })).expectAsks("it has not opted in")

	recreated := stacked()
	scenery.Find[*appsv1.Deployment](recreated, "web").Spec.Strategy = appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType}
	newTrial(t, recreated).expectAsks("it allows no extra pod")
}

func TestAPlaceholderAsksForANodeThatAMoveMayUse(t *testing.T) {
	const gpu = "example.com/gpu"
	c := stacked(func(spec *v1.PodSpec) {
		spec.Containers[0].Resources.Limits = v1.ResourceList{v1.ResourceMemory: resource.MustParse("9Gi"), gpu: resource.MustParse("1")}
		spec.Containers[0].Resources.Requests[gpu] = resource.MustParse("1")
	})
	node := scenery.Find[*v1.Node](c, "a1")
	node.Labels[v1.LabelArchStable], node.Status.Allocatable[gpu] = "arm64", resource.MustParse("3")
	r := newTrial(t, c)
	pod := r.asks()[0].pod(r.template)
	if asked := pod.Spec.Containers[0].Resources; pod.Spec.NodeSelector[v1.LabelArchStable] != "arm64" || asked.Requests.Memory().String() != "9Gi" || asked.Limits.Name(gpu, "").Value() != 1 {
		t.Errorf("it asks for %v on %v", asked, pod.Spec.NodeSelector)
	}
}

func TestAsksAreBounded(t *testing.T) {
	c := scenery.Nodes("a1", "a2", "a3", "b1").Pods("StatefulSet", app("db", 1, 4000), "b1")
	for _, node := range []string{"a1", "a2", "a3"} {
		c = c.Running(app("web-"+node, 2, 1900), node, node)
	}
	r := newTrial(t, c)
	r.Zones = nil
	r.expectAsks("no placeholder is larger than a node", "b 1900", "b 3800")
	r.MaxCount = 1
	r.expectAsks("one placeholder", "b 3800")
	r.MaxMilliCPU, r.Limited = 2000, 0
	if r.expectAsks("two CPUs", "b 1900"); r.Limited != 2 {
		t.Errorf("%d pods count as left out", r.Limited)
	}
}

func TestAZoneThatGivesNoNodeIsLeftForAnother(t *testing.T) {
	r := newTrial(t, scenery.Nodes("a1").Running(app("web", 2, 500), "a1", "a1"))
	first := r.asks()[0]
	pod := first.pod(r.template)
	r.Placeholders = []*v1.Pod{pod}
	var pauses []time.Duration
	for range 6 {
		if _, going := r.splitPlaceholders(r.ctx); len(going) != 1 {
			t.Fatal("it stays past its time")
		}
		pauses = append(pauses, r.memory.pauseAt(first.place()))
	}
	if got := fmt.Sprint(pauses); got != "[15m0s 30m0s 1h0m0s 2h0m0s 4h0m0s 4h0m0s]" {
		t.Errorf("the pauses are %s", got)
	}
	r.memory = readMemory(r.memory.String(), scenery.Noon)
	r.expectAsks("b has given none", "c 500")
	r.memory = readMemory(r.memory.String(), scenery.Noon.Add(longestPause))
	r.expectAsks("the pause is over", "b 500")
}

const web = "Deployment/default/web"

func TestAZoneThatIsLostAgainIsGivenUp(t *testing.T) {
	scene := stacked()
	scenery.Find[*v1.Node](scene, "a1").Labels[diagnose.KarpenterLabel] = "general"
	pool := nodePool{ObjectMeta: metav1.ObjectMeta{Name: "general"}}
	for policy, c := range map[string]struct {
		asks   int
		advice string
	}{"WhenEmpty": {mostLosses, "kubectl annotate podtemplate placeholder -n system"}, "Balanced": {1, "consolidationPolicy: WhenEmpty in the NodePool general"}} {
		r, withNode := newTrial(t, scene), newTrial(t, scene.With(scenery.Nodes("b1")...))
		pool.Spec.Disruption.ConsolidationPolicy = policy
		r.pools, withNode.memory = map[string]nodePool{"general": pool}, r.memory
		r.memory.noteAsk(web, 1)
		r.expectAsks(policy+", after an ask that won nothing", "b 500", "c 500")
		asks := 0
		for ; asks < 10 && len(r.asks()) > 0; asks++ {
			r.memory.noteAsk(web, 1)
			// The node is seen once, with the move still to be made.
			withNode.asks()
		}
		r.memory = readMemory(r.memory.String(), scenery.Noon.Add(rest-time.Hour))
		r.expectAsks(policy + ", days later")
		if asks != c.asks || len(r.told) != 1 || !strings.Contains(r.told[0], c.advice) || r.BackedOff() != 1 {
			t.Errorf("%s: it asked %d times, and said %q", policy, asks, r.told)
		}
		r.memory = readMemory(r.memory.String(), scenery.Noon.Add(rest))
		r.expectAsks(policy+", after the rest", "b 500", "c 500")
	}
}

func TestAScaleDownLosesNoZone(t *testing.T) {
	m := readMemory("", scenery.Noon)
	m.noteAsk(web, 1)
	m.noteZones(web, 3, 3)
	if m.noteZones(web, 2, 2); m.losses(web, 2) != 0 || m.losses(web, 1) != 1 {
		t.Errorf("it remembers %v", m)
	}
}

func TestANodeThatNoMoveFollowsIsNotAskedForWithoutEnd(t *testing.T) {
	r := newTrial(t, stacked())
	r.Placeholders = []*v1.Pod{world.Running(r.asks()[0].pod(r.template), "elsewhere")}
	for range mostLosses {
		r.splitPlaceholders(r.ctx)
	}
	r.memory = readMemory(r.memory.String(), scenery.Noon.Add(rest-time.Hour))
	if r.expectAsks("days later"); !strings.Contains(r.told[mostLosses-1], "The next try is in 168h") {
		t.Errorf("it said %q", r.told)
	}
}

func TestAFullMemoryStopsNewAsks(t *testing.T) {
	r := newTrial(t, stacked())
	r.memory = readMemory("not JSON", scenery.Noon)
	for i := range mostEntries {
		r.memory.noteAsk(fmt.Sprint("Deployment/a-namespace-of-some-length/a-workload-with-a-rather-long-name-", i), 1)
	}
	if r.expectAsks("with no room to remember it"); r.BackedOff() != 1 || len(r.memory.String()) > validation.TotalAnnotationSizeLimitB {
		t.Errorf("%d workloads count as held back, and the memory has %d bytes", r.BackedOff(), len(r.memory.String()))
	}
}

func TestNoPlaceholderGoesToANodeOutOfService(t *testing.T) {
	c := stacked(func(spec *v1.PodSpec) {
		spec.Tolerations = []v1.Toleration{{Operator: v1.TolerationOpExists}, {Key: "karpenter.sh/disrupted", Operator: v1.TolerationOpExists}}
	})
	dedicated := v1.Taint{Key: "dedicated", Effect: v1.TaintEffectNoSchedule}
	scenery.Find[*v1.Node](c, "a1").Spec.Taints = []v1.Taint{dedicated}
	r := newTrial(t, c)
	reach := placement.ReachOf(r.asks()[0].pod(r.template))
	for _, key := range []string{dedicated.Key, v1.TaintNodeUnschedulable, v1.TaintNodeUnreachable, "karpenter.sh/disrupted"} {
		if got := reach.Tolerates(v1.Taint{Key: key, Effect: v1.TaintEffectNoSchedule}); got != (key == dedicated.Key) {
			t.Errorf("it tolerates %s: %t", key, got)
		}
	}
}
