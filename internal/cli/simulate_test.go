package cli

import (
	"encoding/json"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/spreadpack/spreadpack/internal/testing/generate"
)

func TestSimulateEachKind(t *testing.T) {
	db, report := deployment("db", 2, 100), deployment("report", 0, 100, func(spec *v1.PodSpec) { spec.RestartPolicy = v1.RestartPolicyNever })
	class := &storagev1.StorageClass{
		ObjectMeta:  metav1.ObjectMeta{Name: "late", Annotations: map[string]string{"storageclass.kubernetes.io/is-default-class": "true"}},
		Provisioner: "disk.example.com", VolumeBindingMode: ptr.To(storagev1.VolumeBindingWaitForFirstConsumer),
		AllowedTopologies: []v1.TopologySelectorTerm{{MatchLabelExpressions: []v1.TopologySelectorLabelRequirement{{Key: v1.LabelTopologyZone, Values: []string{"c"}}}}},
	}
	claim := v1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: "data"}, Spec: v1.PersistentVolumeClaimSpec{
		AccessModes: []v1.PersistentVolumeAccessMode{v1.ReadWriteOnce},
		Resources:   v1.VolumeResourceRequirements{Requests: v1.ResourceList{v1.ResourceStorage: resource.MustParse("1Gi")}},
	}}
	c := threeZones().with(class, zonalVolume("a")[0]).running(deployment("old", 3, 500), "a2", "b1", "c2")

	out := c.run(t, exitWell, "simulate", manifest(t,
		deployment("web", 3, 100),
		&appsv1.StatefulSet{ObjectMeta: db.ObjectMeta, Spec: appsv1.StatefulSetSpec{Replicas: db.Spec.Replicas, Selector: db.Spec.Selector, Template: db.Spec.Template, VolumeClaimTemplates: []v1.PersistentVolumeClaim{claim}}},
		&batchv1.Job{ObjectMeta: report.ObjectMeta, Spec: batchv1.JobSpec{Parallelism: ptr.To[int32](5), Completions: ptr.To[int32](3), Template: report.Spec.Template}},
		&v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "debug", Labels: db.Spec.Template.Labels}, Spec: db.Spec.Template.Spec},
		&appsv1.DaemonSet{}, &v1.Secret{},
	))

	expectText(t, out,
		"Deployment default/web create 3 of 3 a, b, c a2, b1, c2", "StatefulSet default/db create 2 of 2 c×2 c2×2",
		"Job default/report create 3 of 3 a, b, c a2, b1, c2", "Pod default/debug create 1 of 1 c c2",
		"Every pod would have a node", "not simulated: DaemonSet.")
}

func TestSimulateAChangedDeployment(t *testing.T) {
	strict := hosts("x", "y").running(deployment("web", 2, 100, webPerHost), "x", "y")
	recreated, unsized := deployment("web", 2, 100, webPerHost, newImage), deployment("web", 0, 100, webPerHost)
	recreated.Spec.Strategy.Type, unsized.Spec.Replicas = appsv1.RecreateDeploymentStrategyType, nil
	spread := threeZones().running(deployment("web", 3, 100), "a1", "b1", "c1")

	for name, tc := range map[string]struct {
		cluster cluster
		next    *appsv1.Deployment
		code    int
		want    []string
	}{
		"unchanged":         {spread, deployment("web", 3, 100), exitWell, []string{"unchanged 3 of 3"}},
		"replicas left out": {strict, unsized, exitWell, []string{"unchanged 2 of 2"}},
		"scaled up":         {spread, deployment("web", 6, 100), exitWell, []string{"scale 6 of 6 a×2, b×2, c×2 a1×2, b1×2, c1×2"}},
		"scaled down":       {spread, deployment("web", 1, 100), exitWell, []string{"scale 1 of 1"}},
		"rolled in place":   {spread, deployment("web", 3, 100, newImage), exitWell, []string{"update 3 of 3 a, b, c a1, b1, c1"}},
		"no room to surge": {hosts("x").running(deployment("web", 1, 3000), "x"), deployment("web", 1, 3000, newImage), exitFindings,
			[]string{"would deadlock, with 1 old pod left and 1 new one not placed", "Insufficient cpu", "It would fit without the old pod web-0.", "Raise maxUnavailable to 1"}},
		"too large even then": {hosts("x").running(deployment("web", 1, 3000), "x"), deployment("web", 1, 5000), exitFindings,
			[]string{"too large for any node", "!maxUnavailable"}},
		"its own rule": {strict, deployment("web", 2, 100, webPerHost, newImage), exitFindings,
			[]string{"keeps it away from the old pods web-0, web-1", "maxUnavailable at 0", "the rollout cannot finish", "Raise maxUnavailable to 1"}},
		"with that fix": {strict, strategy(deployment("web", 2, 100, webPerHost, newImage), 1, 1), exitWell, []string{"update 2 of 2"}},
		"with Recreate": {strict, recreated, exitWell, []string{"update 2 of 2"}},
		"the old pods' rule": {hosts("x", "y", "z").running(deployment("web", 4, 100, webPerHost), "x", "y", "z", ""), strategy(deployment("web", 4, 100), 3, 1), exitFindings,
			[]string{"3 old pods left and 4 new ones", "The old pods web-0, web-1, web-2 have a required anti-affinity rule", "Raise maxUnavailable to 2"}},
		"grown and changed at once": {hosts("x", "y", "z").running(deployment("web", 2, 100, webPerHost), "x", "y"), deployment("web", 3, 100), exitFindings,
			[]string{"3 old pods left and 3 new ones", "web-old-2", "rollout restart afterwards"}},
		"the way out": {hosts("x", "y", "z").running(deployment("web", 4, 100, webPerHost), "x", "y", "z", ""), strategy(deployment("web", 4, 100), 3, 2), exitWell,
			[]string{"update 4 of 4", "would end with all its replicas on one node"}},
		"a stopped scheduler": {hosts("x").with(lease("other", noon)), deployment("web", 1, 100), exitWell, []string{`The scheduler "spreadpack" is not running`}},
		"a second replica":    {hosts("x"), deployment("web", 2, 100, webPerHost), exitFindings, []string{"create 1 of 2", "can never fit"}},
		"a misspelt name":     {spread, deployment("api", 1, 100, scheduledBy("spreadpak")), exitFindings, []string{`Did you mean "spreadpack"`}},
	} {
		t.Run(name, func(t *testing.T) {
			expectText(t, tc.cluster.run(t, tc.code, "simulate", manifest(t, tc.next)), tc.want...)
		})
	}
}

func TestSimulateAChangedStatefulSet(t *testing.T) {
	set := func(milliCPU int64, strategy appsv1.StatefulSetUpdateStrategy) *appsv1.StatefulSet {
		set := statefulSet(deployment("db", 3, milliCPU))
		set.Spec.UpdateStrategy = strategy
		return set
	}
	var rolling appsv1.StatefulSetUpdateStrategy
	c := threeZones().with(set(100, rolling)).with(statefulPods("a1", "b1", "c1")...)
	expectText(t, c.run(t, exitWell, "simulate", manifest(t, set(200, rolling))), "update 3 of 3 a, b, c")
	expectText(t, c.run(t, exitFindings, "simulate", manifest(t, set(9000, rolling))), "2 old pods left and 1 new one not placed", "a1, b1")
	for _, untouched := range []appsv1.StatefulSetUpdateStrategy{
		{Type: appsv1.OnDeleteStatefulSetStrategyType},
		{RollingUpdate: &appsv1.RollingUpdateStatefulSetStrategy{Partition: ptr.To[int32](3)}},
	} {
		expectText(t, c.run(t, exitWell, "simulate", manifest(t, set(9000, untouched))), "3 of 3")
	}
}

func TestSimulateAStatefulSetStopsAtAPodWithNoNode(t *testing.T) {
	set := statefulSet(deployment("db", 3, 100))
	guard := generate.On("x", generate.Pod("guard", "guard", "1", "", 100))
	webPerHost(&guard.Spec)
	guard.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution[0].LabelSelector.MatchLabels = map[string]string{appsv1.PodIndexLabel: "1"}
	c := cluster{generate.Node("x", "", ""), guard}

	expectText(t, c.run(t, exitFindings, "simulate", manifest(t, set)), "create 1 of 3")
	set.Spec.PodManagementPolicy = appsv1.ParallelPodManagement
	expectText(t, c.run(t, exitFindings, "simulate", manifest(t, set)), "create 2 of 3")
}

func TestSimulateAStatefulSetKeepsAPodThatNeverStarted(t *testing.T) {
	stuck := statefulPods("")
	stuck[0].(*v1.Pod).Spec.NodeSelector = map[string]string{"disk": "none"}
	c, corrected := threeZones().with(stuck...), statefulSet(deployment("db", 1, 100))
	expectText(t, c.run(t, exitFindings, "simulate", manifest(t, corrected)), "update 0 of 1", "db-0 is of an older revision", "delete the pod")

	corrected.Status.UpdateRevision = "2"
	expectText(t, c.with(corrected).run(t, exitFindings, "explain", "db-0"), "db-0 is of an older revision")
	corrected.Spec.PodManagementPolicy = appsv1.ParallelPodManagement
	expectText(t, c.with(corrected).run(t, exitWell, "simulate", manifest(t, corrected)), "update 1 of 1")
}

func TestSimulateMergesAsKubectlApplyDoes(t *testing.T) {
	applied := func(live, last *appsv1.Deployment) *appsv1.Deployment {
		data, err := json.Marshal(last)
		must(t, err)
		live.Annotations = map[string]string{v1.LastAppliedConfigAnnotation: string(data)}
		return live
	}
	onX := func(spec *v1.PodSpec) { spec.NodeSelector = map[string]string{v1.LabelHostname: "x"} }
	next := manifest(t, deployment("web", 1, 3000, newImage))
	simulate := func(live *appsv1.Deployment, code int) string {
		return hosts("x", "y").running(live, "x").run(t, code, "simulate", next)
	}

	expectText(t, simulate(applied(deployment("web", 1, 3000, onX), deployment("web", 1, 3000)), exitFindings), "would deadlock", "!whole spec")
	expectText(t, simulate(applied(deployment("web", 1, 3000, onX), deployment("web", 1, 3000, onX)), exitWell), "update 1 of 1", "!whole spec")
	expectText(t, simulate(deployment("web", 1, 3000, onX), exitWell), "update 1 of 1", "is taken as its whole spec")
	expectText(t, simulate(deployment("web", 1, 3000), exitWell), "update 1 of 1", "!whole spec")
}

func TestSimulateDoesNotDependOnTheOrderOfDocuments(t *testing.T) {
	expectText(t, threeZones().run(t, exitWell, "simulate", manifest(t, deployment("web", 2, 100, besideCache), deployment("cache", 1, 100))), "web create 2 of 2")
	full := hosts("x").running(deployment("blue", 1, 3000), "x")
	expectText(t, full.run(t, exitWell, "simulate", manifest(t, deployment("green", 1, 3000), deployment("blue", 0, 3000))), "green create 1 of 1")
}

func TestSimulateTwoReleasesInARow(t *testing.T) {
	out := hosts("x", "y").run(t, exitFindings, "simulate", manifest(t, deployment("web", 2, 100, webPerHost)), manifest(t, deployment("web", 2, 100, webPerHost, newImage)))
	expectText(t, out, "web create 2 of 2", "web update 0 of 2", "would deadlock")
}

func TestSimulateLeavesOwnedPodsToTheirWorkload(t *testing.T) {
	all := cluster{}.running(deployment("web", 1, 100), "a1")
	expectText(t, threeZones().with(all...).run(t, exitWell, "simulate", manifest(t, all...)), "unchanged 1 of 1", "!Pod default")
}

func TestSimulateAVolumeThatComesWithTheManifest(t *testing.T) {
	objects := zonalVolume("b").with(deployment("db", 1, 100, withClaim))
	objects[1].(*v1.PersistentVolumeClaim).Annotations = nil
	expectText(t, threeZones().run(t, exitWell, "simulate", manifest(t, objects...)), "create 1 of 1 b b1", "!not judged")
}

func TestAnOldPodThatIsTerminatingIsNoDeadlock(t *testing.T) {
	web := deployment("web", 2, 100, webPerHost, newImage)
	web.Spec.Strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{MaxSurge: ptr.To(intstr.FromInt32(0)), MaxUnavailable: ptr.To(intstr.FromInt32(1))}
	next := generate.Pod("next", "web", "2", "shop", 100)
	next.Spec, next.CreationTimestamp = web.Spec.Template.Spec, metav1.NewTime(noon)
	c := cluster{generate.Node("x", "a", "p"), generate.Node("y", "b", "p")}.running(web, "x", "y")
	c[len(c)-1].(*v1.Pod).DeletionTimestamp = &next.CreationTimestamp
	c = c.with(next)

	expectText(t, c.run(t, exitFindings, "explain", "next"), "wait for web-1, which is terminating", "!cannot finish")
	expectText(t, c.run(t, exitWell, "audit"), "No findings")
	expectText(t, c.run(t, exitWell, "simulate", manifest(t, web)), "update 2 of 2")
}

func TestSimulateTriesEachLostPodThatDiffers(t *testing.T) {
	c := threeZones().running(deployment("kafka", 2, 100), "a1", "a2")
	c[len(c)-2].(*v1.Pod).Spec.NodeSelector = map[string]string{v1.LabelTopologyZone: "a"}
	expectText(t, c.run(t, exitFindings, "simulate", "--without-zone=a"), "0 of 2 survive 1 of 2", "Unreachable: a1, a2", "!toleration")
	c[2].(*v1.Node).Spec.Taints = []v1.Taint{{Key: "gpu", Effect: v1.TaintEffectNoSchedule}}
	expectText(t, c.run(t, exitFindings, "simulate", "--without-node=a1"), "Unreachable: a1. Not tolerated: gpu:NoSchedule (1 node).")
}

func TestSimulateAnotherScheduler(t *testing.T) {
	c, web := threeZones().running(deployment("old", 3, 1000), "a1", "b1", "c1"), manifest(t, deployment("web", 3, 1000, scheduledBy("anything")))
	expectText(t, c.run(t, exitWell, "simulate", web, "--scheduler-name=spreadpack"), "a1, b1, c1")
	expectText(t, c.run(t, exitWell, "simulate", web, "--scheduler-name=default-scheduler"), "a2, b2, c2")
	expectText(t, c.run(t, exitError, "simulate", web, "--scheduler-name=other"), "choose from spreadpack, spreadpack-even, default-scheduler")

	stock := deployment("web", 3, 100, scheduledBy("default-scheduler"))
	expectText(t, c.running(stock, "a2", "a2", "b2").run(t, exitWell, "simulate", manifest(t, stock), "--scheduler-name=spreadpack"), "update 3 of 3 a, b, c")
}

// Without that, the emptiest node would get all three.
func TestSimulateHasTheStockSchedulersDefaultSpreading(t *testing.T) {
	c := cluster{generate.Node("a1", "a", ""), generate.Node("b1", "b", ""), generate.Node("c1", "c", "")}.running(deployment("old", 2, 600), "b1", "c1")
	web := deployment("web", 3, 10, scheduledBy("default-scheduler"))
	expectText(t, c.run(t, exitWell, "simulate", manifest(t, web)), "a1, b1, c1")
	expectText(t, c.running(web, "a1").run(t, exitWell, "simulate", "--without-node=a1"), "default spreading was left out, because the snapshot has no replicasets")
}

func TestSimulateAddsWhatAdmissionWould(t *testing.T) {
	cpus := func(n string) v1.ResourceList { return v1.ResourceList{v1.ResourceCPU: resource.MustParse(n)} }
	limits := &v1.LimitRange{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "usual"}, Spec: v1.LimitRangeSpec{Limits: []v1.LimitRangeItem{
		{Type: v1.LimitTypeContainer, DefaultRequest: cpus("3"), Max: cpus("3")},
	}}}
	class := &nodev1.RuntimeClass{ObjectMeta: metav1.ObjectMeta{Name: "vm"}, Handler: "vm", Overhead: &nodev1.Overhead{PodFixed: cpus("3")},
		Scheduling: &nodev1.Scheduling{NodeSelector: map[string]string{v1.LabelTopologyZone: "b"}}}
	optedIn := &v1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "default", Labels: map[string]string{"spreadpack.io/scheduler": "spreadpack"}}}
	unsized := deployment("web", 7, 0, func(spec *v1.PodSpec) { spec.Containers[0].Resources = v1.ResourceRequirements{} })
	inClass := func(name string) *appsv1.Deployment {
		return deployment("web", 3, 100, func(spec *v1.PodSpec) { spec.RuntimeClassName = &name })
	}
	for name, tc := range map[string]struct {
		given cluster
		web   *appsv1.Deployment
		code  int
		want  string
	}{
		"default requests":   {cluster{limits}, unsized, exitFindings, "create 6 of 7"},
		"a maximum":          {cluster{limits}, deployment("web", 1, 3500), exitError, "must be less than or equal to cpu limit of 3"},
		"unknown limits":     {nil, unsized, exitWell, "no default ones, because the snapshot has no limitranges"},
		"a runtime class":    {cluster{class}, inClass("vm"), exitFindings, "create 2 of 3 b×2"},
		"unknown classes":    {nil, inClass("vm"), exitWell, "because the snapshot has no runtimeclasses"},
		"a namespace opt-in": {cluster{optedIn}, deployment("web", 6, 100, scheduledBy("")), exitWell, "a1×2, b1×2, c1×2"},
	} {
		t.Run(name, func(t *testing.T) {
			expectText(t, threeZones().with(tc.given...).run(t, tc.code, "simulate", manifest(t, tc.web)), tc.want)
			expectText(t, threeZones().run(t, tc.code, "simulate", manifest(t, tc.given.with(tc.web)...)), tc.want)
		})
	}
	expectText(t, threeZones().with(class).run(t, exitError, "simulate", manifest(t, inClass("mv"))), `RuntimeClass "mv" not found`)
	urgent := manifest(t, deployment("web", 1, 100, func(spec *v1.PodSpec) { spec.PriorityClassName = "urgent" }))
	expectText(t, threeZones().run(t, exitWell, "simulate", urgent), "the snapshot has no priorityclasses")
	expectText(t, threeZones().with(&schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: "low"}}).run(t, exitError, "simulate", urgent), `no PriorityClass "urgent"`)
}

func TestSimulateGivesTheSameAnswerEachTime(t *testing.T) {
	c, web := largeCluster(90, 0), manifest(t, deployment("web", 20, 2000))
	first := c.run(t, exitWell, "simulate", web, "-o=json")
	for range 5 {
		if again := c.run(t, exitWell, "simulate", web, "-o=json"); again != first {
			t.Fatalf("first:\n%s\nthen:\n%s", first, again)
		}
	}
}

func TestSimulateAnOutage(t *testing.T) {
	c := threeZones().running(deployment("web", 3, 100), "a1", "b1", "c1").running(deployment("single", 1, 100), "c2")
	expectText(t, c.run(t, exitWell, "simulate", "--without-zone=c"),
		"default/web 2 of 3 survive 3 of 3", "default/single 0 of 1 survive 1 of 1", "Down until replaced Deployment default/single", "!c1")
	expectText(t, c.run(t, exitWell, "simulate", "--without-node=c1"), "2 of 3 survive 3 of 3 a, b, c a1, b1, c2", "!single")

	bare := generate.On("c1", generate.Pod("bare", "", "", "", 100))
	bare.OwnerReferences = nil
	c = threeZones().with(zonalVolume("c")...).with(bare).running(deployment("db", 1, 100, withClaim), "c1")
	expectText(t, c.run(t, exitFindings, "simulate", "--without-zone=c"), "The volume cannot move", "no controller to make it again")
	expectText(t, c.run(t, exitError, "simulate", "--without-zone=d"), "the zones are: a, b, c")
	expectText(t, c.run(t, exitError, "simulate", "--without-node=d1"), `no node "d1"`)
}

func TestSimulateRefusesWhatTheAPIServerWould(t *testing.T) {
	mismatched, stalled := deployment("web", 1, 100), deployment("web", 1, 100)
	mismatched.Spec.Selector = nil
	reselected := deployment("api", 1, 100)
	reselected.Spec.Selector.MatchLabels[generate.TenantLabel] = "shop"
	stalled.Spec.Strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{MaxSurge: ptr.To(intstr.FromString("many"))}
	for want, object := range map[string]runtime.Object{
		"line 3: Deployment web: spec.replicas: Invalid value: -1": deployment("web", -1, 100),
		"the limit of 150000 pods":                                 deployment("web", 2_000_000_000, 100),
		"spec.selector: Required":                                  mismatched,
		"spec.strategy.rollingUpdate.maxSurge":                     stalled,
		"spec.containers[0].image: Required":                       deployment("web", 1, 100, func(spec *v1.PodSpec) { spec.Containers[0].Image = "" }),
		`restartPolicy: Unsupported value: "Never"`:                deployment("web", 0, 100, func(spec *v1.PodSpec) { spec.RestartPolicy = v1.RestartPolicyNever }),
		"Job web: spec.template.spec.restartPolicy":                &batchv1.Job{ObjectMeta: stalled.ObjectMeta, Spec: batchv1.JobSpec{Template: stalled.Spec.Template}},
		"spec.selector cannot be changed; keep app=api":            reselected,
		"no Deployment, StatefulSet, Job or Pod":                   &v1.Secret{},
	} {
		expectText(t, threeZones().with(deployment("api", 1, 100)).run(t, exitError, "simulate", manifest(t, object)), want)
	}
}
