package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/move"
	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/rebalance/candidate"
	"github.com/spreadpack/spreadpack/internal/testing/generate"
	"github.com/spreadpack/spreadpack/internal/testing/scenery"
)

// everything permits all that a flag can.
var everything = candidate.Permissions{Allow: candidate.AllowDowntime, DeletesEmptyDirs: true, Force: true}

func drainFor(t *testing.T, c scenery.Cluster, permissions candidate.Permissions, nodes ...string) *Drainage {
	t.Helper()
	ctx, w := c.World(t)
	before := world.All[*v1.Pod](w)
	d, err := Drain(ctx, w, nodes, Options{Limits: candidate.Limits{Now: scenery.Noon, MinReady: DefaultMinReady, Permissions: permissions}})
	scenery.Must(t, err)
	if !slices.Equal(before, world.All[*v1.Pod](w)) || world.Get[*v1.Node](w, "", nodes[0]).Spec.Unschedulable {
		t.Error("the plan has changed the world")
	}
	return d
}

// inShort gives the method or the hold, and the flags that are lacking.
func inShort(decision Decision) string {
	if decision.Hold.Holds() {
		return strings.TrimSpace(fmt.Sprint(decision.Way, " ", decision.Hold.Reason, " ", strings.Join(decision.Flags, " ")))
	}
	return string(decision.Way)
}

func underStock(spec *v1.PodSpec) { spec.SchedulerName = v1.DefaultSchedulerName }

// A departure is web, with its first pod on a1, which is drained, and any second on b1. a2 is empty.
type departure struct {
	*setting
	// set, unless it is nil, owns the pods in place of the Deployment.
	set *appsv1.StatefulSet
	// first and second change one running pod each.
	first, second func(*v1.Pod)
}

func (d *departure) lone() { d.web.Spec.Replicas = new(int32(1)) }

func (d *departure) stateful() {
	d.set = &appsv1.StatefulSet{
		ObjectMeta: named("web"), Spec: appsv1.StatefulSetSpec{Replicas: d.web.Spec.Replicas, Selector: d.web.Spec.Selector},
		Status: appsv1.StatefulSetStatus{CurrentRevision: "1", UpdateRevision: "1"},
	}
}

func (d *departure) ownedBy(kind string) {
	d.pods = func(pod *v1.Pod) {
		pod.OwnerReferences[0].APIVersion = "example.com/v1"
		pod.OwnerReferences[0].Kind = kind
	}
}

func (d *departure) cluster() scenery.Cluster {
	c := scenery.Nodes("a2", "b1").With(d.node, d.namespace)
	nodes := []string{"a1", "b1"}[:*d.web.Spec.Replicas]
	if d.set != nil {
		d.set.Spec.Template = d.web.Spec.Template
		c = c.With(d.set).Pods(workload.StatefulSet, d.web, nodes...)
	} else {
		c = c.Running(d.web, nodes...)
	}
	for i, edit := range []func(*v1.Pod){d.first, d.second}[:len(nodes)] {
		pod := scenery.Find[*v1.Pod](c, fmt.Sprint("web-", i))
		if d.set != nil {
			pod.Labels[appsv1.StatefulSetRevisionLabel] = "1"
		}
		d.pods(pod)
		if edit != nil {
			edit(pod)
		}
	}
	return c.With(d.more...)
}

func TestEachPodLeavesByTheGentlestMethod(t *testing.T) {
	const moves, restarts = "NewPodFirst", "Restart"
	const needsRestart, needsDowntime = "Stay NeedsRestart --allow=restart", "Stay NeedsDowntime --allow=downtime"
	type pdb = policyv1.PodDisruptionBudgetSpec
	one, zero := new(intstr.FromInt32(1)), new(intstr.FromInt32(0))
	emptyDir := v1.VolumeSource{EmptyDir: &v1.EmptyDirVolumeSource{}}
	unready := func(pod *v1.Pod) { pod.Status.Conditions = nil }
	terminating := func(in time.Duration) func(*v1.Pod) {
		return func(pod *v1.Pod) { pod.DeletionTimestamp = new(metav1.NewTime(scenery.Noon.Add(in))) }
	}
	crashed := func(ago time.Duration) func(*v1.Pod) {
		return func(pod *v1.Pod) {
			end := &v1.ContainerStateTerminated{FinishedAt: metav1.NewTime(scenery.Noon.Add(-ago))}
			pod.Status.ContainerStatuses = []v1.ContainerStatus{{RestartCount: 1, LastTerminationState: v1.ContainerState{Terminated: end}}}
		}
	}
	tolerant := func(d *departure) { d.spec().Tolerations = []v1.Toleration{{Operator: v1.TolerationOpExists}} }
	partition := func(d *departure, first int32) {
		d.stateful()
		d.set.Status.UpdateRevision = "2"
		d.set.Spec.UpdateStrategy.RollingUpdate = &appsv1.RollingUpdateStatefulSetStrategy{Partition: &first}
	}
	for name, tc := range map[string]struct {
		change func(*departure)
		// withConsent is left out where it is the same.
		without, withConsent string
	}{
		"under the stock scheduler": {func(*departure) {}, moves, ""},
		"under SpreadPack":          {func(d *departure) { d.spec().SchedulerName = "spreadpack" }, moves, ""},
		"under a stranger":          {func(d *departure) { d.spec().SchedulerName = "volcano" }, moves, ""},
		"system-critical":           {func(d *departure) { d.pods = func(pod *v1.Pod) { pod.Spec.Priority = new(int32(2_000_000_000)) } }, moves, ""},
		"paused":                    {func(d *departure) { d.web.Spec.Paused = true }, moves, ""},
		"young":                     {func(d *departure) { d.started(time.Second) }, moves, ""},
		"not ready":                 {func(d *departure) { d.first = unready }, moves, ""},
		"beside one that is not":    {func(d *departure) { d.second = unready }, moves, ""},
		"alone under minAvailable":  {func(d *departure) { d.lone(); d.budget("b", pdb{MinAvailable: one}).Status = healthy(1, 1) }, moves, ""},
		"with an emptyDir":          {func(d *departure) { d.mount(emptyDir) }, "Stay EmptyDir --delete-emptydir-data", moves},
		"alone with an emptyDir":    {func(d *departure) { d.lone(); d.mount(emptyDir) }, "Stay LoneWithEmptyDir --delete-emptydir-data", moves},

		"Recreate":           {func(d *departure) { pinned(d.web) }, needsRestart, restarts},
		"Recreate alone":     {func(d *departure) { d.lone(); pinned(d.web) }, needsDowntime, restarts},
		"a zonal disk":       {func(d *departure) { d.lone(); d.claim(v1.ReadWriteOnce) }, needsDowntime, restarts},
		"a full quota":       {func(d *departure) { d.quota(v1.ResourcePods, "2", "2") }, needsRestart, restarts},
		"an overdrawn quota": {func(d *departure) { d.quota(v1.ResourcePods, "2", "1") }, needsRestart, "Stay QuotaSpent"},
		"a rule against its surge pod": {func(d *departure) {
			rule := term("web")
			rule[0].TopologyKey = v1.LabelTopologyZone
			d.spec().Affinity = &v1.Affinity{PodAntiAffinity: &v1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: rule}}
		}, needsRestart, restarts},
		"a StatefulSet":        {(*departure).stateful, needsRestart, restarts},
		"an operator's":        {func(d *departure) { d.ownedBy("Cluster") }, needsRestart, restarts},
		"with an emptyDir too": {func(d *departure) { d.mount(emptyDir); d.stateful() }, needsRestart + " --delete-emptydir-data", restarts},
		"with a sidecar's emptyDir": {func(d *departure) {
			d.stateful()
			d.pods = func(pod *v1.Pod) { pod.Spec.Volumes = []v1.Volume{{Name: "mesh", VolumeSource: emptyDir}} }
		}, needsRestart, restarts},
		"a namespace that consents": {func(d *departure) {
			d.stateful()
			d.namespace.Labels = map[string]string{candidate.AllowLabel: "restart"}
		}, restarts, ""},
		"a pod that overrules it": {func(d *departure) {
			d.stateful()
			d.namespace.Labels = map[string]string{candidate.AllowLabel: "downtime"}
			d.first = func(pod *v1.Pod) { pod.Labels[candidate.AllowLabel] = "none" }
		}, "Stay ConsentWithheld", ""},
		"a misspelt label": {func(d *departure) { d.stateful(); d.namespace.Labels = map[string]string{candidate.AllowLabel: "yes"} }, "Stay ConsentWithheld", ""},

		"another replica is down":        {func(d *departure) { d.stateful(); d.second = unready }, needsRestart, "Stay NotReady"},
		"another replica is missing":     {func(d *departure) { d.lone(); d.stateful(); d.set.Spec.Replicas = new(int32(2)) }, needsRestart, "Stay ShortOfPods"},
		"another replica is terminating": {func(d *departure) { d.stateful(); d.second = terminating(time.Minute) }, needsRestart, "Wait BeingMoved"},
		"another replica has crashed":    {func(d *departure) { d.stateful(); d.second = crashed(9 * time.Minute) }, needsRestart, "Stay CrashedLately"},
		"but long ago":                   {func(d *departure) { d.stateful(); d.second = crashed(time.Hour) }, needsRestart, restarts},
		"another replica has only just turned ready": {func(d *departure) {
			d.stateful()
			d.second = func(pod *v1.Pod) { pod.Status.Conditions[0].LastTransitionTime.Time = scenery.Noon.Add(-time.Second) }
		}, needsRestart, "Wait Starting"},
		"another replica is claimed": {func(d *departure) {
			d.stateful()
			d.second = func(pod *v1.Pod) {
				pod.Annotations[move.ClaimAnnotation] = scenery.Noon.Add(time.Second).Format(time.RFC3339)
			}
		}, needsRestart, "Wait BeingMoved"},
		"a budget that allows one": {func(d *departure) { d.stateful(); d.budget("b", pdb{MaxUnavailable: one}).Status = healthy(2, 1) }, needsRestart, restarts},
		"a budget that wants both": {func(d *departure) {
			d.stateful()
			d.budget("b", pdb{MinAvailable: new(intstr.FromInt32(2))}).Status = healthy(2, 2)
		}, "Stay StrictBudget", ""},
		"a budget that allows none": {func(d *departure) { d.budget("b", pdb{MaxUnavailable: zero}) }, "Stay StrictBudget", ""},

		"OnDelete, with a new template": {func(d *departure) {
			d.stateful()
			d.set.Spec.UpdateStrategy.Type = appsv1.OnDeleteStatefulSetStrategyType
			d.set.Status.UpdateRevision = "2"
		}, "Stay OtherRevision", ""},
		"below a partition":    {func(d *departure) { partition(d, 2) }, needsRestart, restarts},
		"an unfinished update": {func(d *departure) { partition(d, 1) }, needsRestart, "Stay RollingOut"},

		"a Job's":           {func(d *departure) { d.ownedBy(workload.Job) }, "Wait RunsToAnEnd", ""},
		"terminating":       {func(d *departure) { d.first = terminating(time.Hour) }, "Wait Terminating", ""},
		"stuck terminating": {func(d *departure) { d.first = terminating(-time.Hour) }, "Stay StuckTerminating", ""},
		"bare":              {func(d *departure) { d.first = func(pod *v1.Pod) { pod.OwnerReferences = nil } }, "Stay NoController --force", "Evict"},
		"a hostPath":        {func(d *departure) { d.mount(v1.VolumeSource{HostPath: &v1.HostPathVolumeSource{Path: "/data"}}) }, "Stay LocalVolume", ""},
		"asked to stay":     {func(d *departure) { d.lone(); d.mount(emptyDir); d.annotate(placement.DoNotDisrupt, "true") }, "Stay OptedOut", ""},
		"selects its node":  {func(d *departure) { d.spec().NodeSelector = map[string]string{v1.LabelHostname: "a1"} }, "Stay NoOtherNode", ""},
		"a disk of that node": {func(d *departure) {
			d.lone()
			scenery.Mount("d")(d.spec())
			d.more = d.more.Disk("d", v1.LabelHostname, "a1")
		}, needsDowntime, "Stay NoOtherNode"},
		"a disk that another pod uses": {func(d *departure) {
			d.lone()
			d.claim(v1.ReadWriteOnce)
			d.more = d.more.Pods(workload.Job, app("backup", 1, 1, scenery.Mount("data")), "a1")
		}, "Stay SharedDisk", ""},
		"a restart that might come back": {func(d *departure) { tolerant(d); d.stateful() }, needsRestart, "Stay ToleratesCordon"},
		"a move that would come back": {func(d *departure) {
			tolerant(d)
			d.more = d.more.Running(app("filler", 2, 3000), "a2", "b1")
		}, "Stay ToleratesCordon", ""},
		"unless it can be steered":            {func(d *departure) { tolerant(d); d.spec().SchedulerName = "spreadpack" }, moves, ""},
		"a restart onto another architecture": {func(d *departure) { d.stateful(); d.node.Labels[v1.LabelArchStable] = "arm64" }, needsRestart, "Stay OtherArchitecture"},
		"a restart that might land on one": {func(d *departure) {
			d.stateful()
			// This node is fuller than the others, and so is not the scheduler's first choice.
			arm := generate.Node("c1", "c", "main")
			arm.Labels[v1.LabelArchStable] = "arm64"
			d.more = d.more.With(arm).Running(app("filler", 1, 3500), "c1")
		}, needsRestart, "Stay OtherArchitecture"},
	} {
		t.Run(name, func(t *testing.T) {
			d := &departure{setting: newSetting()}
			underStock(d.spec())
			tc.change(d)
			c := d.cluster()
			for want, permissions := range map[*string]candidate.Permissions{&tc.without: {}, &tc.withConsent: everything} {
				decisions := drainFor(t, c, permissions, "a1").Pods
				got := decisions[slices.IndexFunc(decisions, func(decision Decision) bool { return decision.Pod == "web-0" })]
				if want := cmp.Or(*want, tc.without); inShort(got) != want {
					t.Errorf("with %+v, got %+v, want %s", permissions, got, want)
				}
			}
		})
	}
}

func healthy(current, desired int32) policyv1.PodDisruptionBudgetStatus {
	return policyv1.PodDisruptionBudgetStatus{ExpectedPods: current, CurrentHealthy: current, DesiredHealthy: desired}
}

func TestPodsThatFitFewPlacesGoFirst(t *testing.T) {
	// a2 is the emptiest node, so big would go there first, and leave no room for the pod with the disk.
	c := scenery.Nodes("a1", "a2", "b1").Disk("data", v1.LabelTopologyZone, "a").
		Running(app("big", 1, 2500, underStock), "a1").Running(pinned(app("db", 1, 1400, underStock, scenery.Mount("data"))), "a1").
		Running(app("x", 1, 500), "a2").Running(app("y", 1, 1000), "b1")
	expectRoutes(t, drainFor(t, c, everything, "a1").Report, "db a1→a2", "big a1→b1")
}

func TestAFollowerGoesAfterThePodThatItMustBeNear(t *testing.T) {
	follows := func(spec *v1.PodSpec) {
		spec.Affinity = &v1.Affinity{PodAffinity: &v1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: term("cache")}}
	}
	c := scenery.Nodes("a1", "a2").Running(app("cache", 1, 100, underStock), "a1").Running(app("api", 1, 900, underStock, follows), "a1")
	expectRoutes(t, drainFor(t, c, candidate.Permissions{}, "a1").Report, "cache a1→a2", "api a1→a2")
}

func TestADrainSaysHowMuchRoomIsLackingAndWhere(t *testing.T) {
	c := scenery.Nodes("a1", "a2", "b1").Disk("data", v1.LabelTopologyZone, "a").
		Running(pinned(app("db", 1, 2000, scenery.Mount("data"))), "a1").Running(app("filler", 1, 3000), "a2")
	d := drainFor(t, c, everything, "a1")
	if len(d.Lacking) != 1 || d.Lacking[0].Zone != "a" || d.Lacking[0].Pods != 1 || d.Lacking[0].MilliCPU != 2000 {
		t.Errorf("it lacks %+v", d.Lacking)
	}
	expectRoutes(t, drainFor(t, c.With(generate.Node("a3", "a", "main")), everything, "a1").Report, "db a1→a3")
}

func TestARestartCountsTheDisksThatANodeCanAttach(t *testing.T) {
	limited := &storagev1.CSINode{ObjectMeta: metav1.ObjectMeta{Name: "a2"}, Spec: storagev1.CSINodeSpec{Drivers: []storagev1.CSINodeDriver{
		{Name: "ebs.csi.aws.com", Allocatable: &storagev1.VolumeNodeResources{Count: new(int32(1))}},
	}}}
	c := scenery.Nodes("a1", "a2").With(limited)
	for _, name := range []string{"x", "y"} {
		c = c.Disk(name, v1.LabelTopologyZone, "a").Running(pinned(app(name, 1, 100, scenery.Mount(name))), "a1")
	}
	if d := drainFor(t, c, everything, "a1"); len(d.Report.Moves) != 1 || len(d.Lacking) != 1 {
		t.Errorf("got %+v", d.Pods)
	}
}

func TestADrainKeepsZonesWhereItCanSteerAndElseSaysSo(t *testing.T) {
	for scheduler, want := range map[string]Decision{"spreadpack": {To: "a2"}, v1.DefaultSchedulerName: {To: "b2", CostsZone: true}} {
		web := app("web", 2, 100, func(spec *v1.PodSpec) {
			spec.SchedulerName = scheduler
			// A constraint of its own switches the stock scheduler's default spreading off.
			spec.TopologySpreadConstraints = []v1.TopologySpreadConstraint{{MaxSkew: 1, TopologyKey: "rack", WhenUnsatisfiable: v1.ScheduleAnyway}}
		})
		c := scenery.Nodes("a1", "a2", "b1", "b2").Running(web, "a1", "b1").Running(app("filler", 1, 3000), "a2")
		if got := drainFor(t, c, candidate.Permissions{}, "a1").Pods[0]; got.To != want.To || got.CostsZone != want.CostsZone {
			t.Errorf("under %s, got %+v", scheduler, got)
		}
	}
}

func TestALaterPlanInterruptsOnlyWhatTheFirstHasNamed(t *testing.T) {
	c := scenery.Nodes("a1", "a2").Running(pinned(app("named", 1, 100)), "a1").Running(pinned(app("other", 1, 100)), "a1")
	confirmed := everything
	confirmed.MayInterrupt = func(id workload.ID) bool { return id.Name == "named" }
	expectRoutes(t, drainFor(t, c, confirmed, "a1").Report, "named a1→a2")
}

func TestTheGoalDrainsMovesOnlyWhatABudgetWouldBlock(t *testing.T) {
	for name, closeNode := range map[string]func(*v1.Node){
		"a cordon": func(node *v1.Node) { node.Spec.Unschedulable = true },
		"Karpenter": func(node *v1.Node) {
			node.Spec.Taints = []v1.Taint{{Key: "karpenter.sh/disrupted", Effect: v1.TaintEffectNoSchedule}}
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := scenery.Nodes("a1", "a2").Running(app("free", 1, 100, underStock), "a1")
			for _, d := range []*appsv1.Deployment{app("blocked", 1, 100, underStock), pinned(app("recreated", 1, 100)), app("spare", 2, 100)} {
				c = c.Running(d, []string{"a1", "a2"}[:*d.Spec.Replicas]...).With(&policyv1.PodDisruptionBudget{
					ObjectMeta: named(d.Name), Status: healthy(*d.Spec.Replicas, 1),
					Spec: policyv1.PodDisruptionBudgetSpec{Selector: d.Spec.Selector, MinAvailable: new(intstr.FromInt32(1))},
				})
			}
			expectRoutes(t, planFor(t, c, drainsGoal{}))
			closeNode(scenery.Find[*v1.Node](c, "a1"))
			expectRoutes(t, planFor(t, c, drainsGoal{}, spreadGoal{}), "blocked a1→a2")
			expectRoutes(t, planFor(t, c, DefaultGoals()...))
		})
	}
}

func TestRebalancingRestartsOnlyToSpreadAndWithConsent(t *testing.T) {
	plan := func(c scenery.Cluster, allow candidate.Consent) *Report {
		ctx, w := c.World(t)
		options := optionsFor(spreadGoal{}, nodesGoal{})
		options.Allow = allow
		r, err := Plan(ctx, w, options)
		scenery.Must(t, err)
		return r
	}
	many := scenery.Nodes("a1", "a2")
	for i := range 3 * maxTries {
		many = many.With(generate.Node(fmt.Sprint("b", i), "b", "main"))
	}
	stacked := many.Running(pinned(app("db", 2, 100)), "a1", "a2").Running(pinned(app("lone", 1, 100)), "b7")
	expectRoutes(t, plan(stacked, candidate.AllowNone))
	if r := plan(stacked, candidate.AllowRestart); len(r.Moves) != 1 || !r.Moves[0].IsRestart || r.Moves[0].To != "b7" {
		t.Errorf("got %+v", r.Moves)
	}
	zonal := many.Disk("data", v1.LabelTopologyZone, "a").Running(pinned(app("db", 2, 100, scenery.Mount("data"))), "a1", "a2")
	expectRoutes(t, plan(zonal, candidate.AllowRestart))
}

// BenchmarkDrain plans for a tenth of the nodes.
func BenchmarkDrain(b *testing.B) {
	for _, scheduler := range []string{v1.DefaultSchedulerName, "spreadpack"} {
		b.Run("nodes=500/"+scheduler, func(b *testing.B) {
			ctx, w := scenery.Platform(0, 500, scenery.Scattered, scheduler).World(b)
			var nodes []string
			for _, node := range world.All[*v1.Node](w)[:50] {
				nodes = append(nodes, node.Name)
			}
			for b.Loop() {
				d, err := Drain(ctx, w, nodes, Options{Limits: candidate.Limits{Now: scenery.Noon, Permissions: everything}})
				scenery.Must(b, err)
				if stays := d.With(Stays); len(stays) > 0 {
					b.Fatalf("%+v stays", stays[0])
				}
				b.ReportMetric(float64(len(d.Report.Moves)), "moves")
			}
		})
	}
}
