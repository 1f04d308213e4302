package integration

import (
	"errors"
	"maps"
	"regexp"
	"strings"
	"testing"

	"github.com/prometheus/common/model"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/test/internal/sandbox"
)

// drainer starts "drain --yes".
func (s *scene) drainer(args ...string) *sandbox.Process {
	s.t.Helper()
	process, err := s.StartDrain(args...)
	s.must(err)
	s.t.Cleanup(process.Kill)
	return process
}

// drainer starts it behind the gate.
func (g *gate) drainer(args ...string) *sandbox.Process {
	g.t.Helper()
	return g.scene.drainer(append(args, "--server="+g.url, "--request-timeout=5m")...)
}

func (s *scene) drain(wantCode int, args ...string) string {
	s.t.Helper()
	return strings.Join(strings.Fields(s.expectExit(s.drainer(args...), wantCode)), " ")
}

// stockScene has the nodes a-1, b-1 and c-1, and Deployments under the stock scheduler that are all on a-1.
func stockScene(t *testing.T, replicas map[string]int32) *scene {
	t.Helper()
	s := newScene(t, sandbox.Node("a-1", "a", "", 4))
	for name, count := range replicas {
		s.deploy(s.app(name, count, 100, under(stock)))
	}
	s.addOtherNodes()
	return s
}

func (s *scene) addOtherNodes() {
	s.t.Helper()
	s.must(s.AddNodes(s.ctx, sandbox.Grid([]string{"b", "c"}, nil, 1, 4)...))
	s.must(s.CatchUp(s.ctx, stock))
	s.catchUp()
}

func (s *scene) expectEmpty(nodes ...string) {
	s.t.Helper()
	layout := s.layout()
	for _, node := range nodes {
		if pods := layout.On(node).Pods; len(pods) > 0 || !layout.Nodes[node].Spec.Unschedulable {
			s.t.Errorf("%s has %d pods, and the spec %+v", node, len(pods), layout.Nodes[node].Spec)
		}
	}
}

func (s *scene) testimony(witness *sandbox.Witness) sandbox.Testimony {
	s.t.Helper()
	seen, err := witness.Testify(s.ctx)
	s.must(err)
	return seen
}

func (s *scene) expectNoDip(witness *sandbox.Witness) sandbox.Testimony {
	s.t.Helper()
	seen := s.testimony(witness)
	if seen.Dips > 0 {
		s.t.Errorf("a workload fell short: %+v", seen)
	}
	return seen
}

// awaitSurgePod returns the marked pod and its replacement, once that has a node.
func (s *scene) awaitSurgePod() (marked, surge *v1.Pod) {
	s.t.Helper()
	s.until("a move to be open", func() bool {
		layout := s.layout()
		old := layout.Where(placement.IsMarked).Pods
		fresh := layout.Where(func(pod *v1.Pod) bool { return isBound(pod) && pod.Spec.NodeName != "a-1" }).Pods
		if len(old) == 0 || len(fresh) == 0 {
			return false
		}
		marked, surge = &old[0], &fresh[0]
		return true
	})
	return marked, surge
}

func (s *scene) endPods(pods []v1.Pod) {
	s.t.Helper()
	for _, pod := range pods {
		_, err := s.Client.CoreV1().Pods(pod.Namespace).Patch(s.ctx, pod.Name, types.MergePatchType, []byte(`{"status":{"phase":"Succeeded"}}`), metav1.PatchOptions{}, "status")
		s.must(err)
	}
}

func TestADrainMovesEveryDeploymentWithNoDip(t *testing.T) {
	t.Parallel()
	s := stockScene(t, map[string]int32{"lone": 1, "many": 4, "ailing": 3})
	s.deployIn("a", s.app("ours", 1, 100))
	s.budget("lone", intstr.FromInt32(1), ofApp("lone"))
	s.setReady(&s.layout().App("ailing").Pods[1], false)
	witness, g := s.watch(), s.newGate()
	g.open()

	s.expectText(s.expectExit(g.drainer("a-1", "--dry-run"), 0), "takes 9 moves")
	if writes := g.writes(); len(writes) > 0 {
		t.Errorf("a dry run wrote %q", writes)
	}
	s.expectText(s.expectExit(g.drainer("-l", v1.LabelTopologyZone+"=a"), 0), "Moved 9 pods, and restarted 0", "Empty, and cordoned: a-1")

	s.expectEmpty("a-1")
	s.expectNoSpare()
	if seen := s.expectNoDip(witness); seen.Created != 9 || seen.MostOpenPerApp != 1 {
		t.Errorf("the witness saw %+v", seen)
	}
	s.expectText(s.drain(0, "a-1"), "takes 0 moves")
}

func TestADrainSteersSpreadPacksPodsAndSaysWhenAnotherLosesAZone(t *testing.T) {
	t.Parallel()
	s := newScene(t, sandbox.Grid([]string{"a", "b"}, nil, 1, 4)...)
	s.deploy(s.app("ours", 2, 100), requireApart(s.app("theirs", 2, 500, under(stock))))
	s.must(s.AddNodes(s.ctx, sandbox.Node("a-2", "a", "", 4), sandbox.Node("b-2", "b", "", 4)))
	s.pod("filler", 3700, on("a-2"), noTenant)
	s.must(s.CatchUp(s.ctx, stock))
	s.catchUp()

	s.expectText(s.drain(0, "a-1"), "Would be left in fewer zones "+s.namespace+"/theirs", "now has no pod in the zone a", "theirs is now in fewer zones")
	s.expectCounts("zones", s.settle().App("ours").PerZone(), map[string]int{"a": 1, "b": 1})
}

func TestTheCommandThatADrainSuggestsMovesTheRest(t *testing.T) {
	t.Parallel()
	s := newScene(t, sandbox.Node("a-1", "a", "", 4))
	lone := s.app("lone", 1, 100, under(stock), func(t *v1.PodTemplateSpec) { t.Spec.Volumes = []v1.Volume{{Name: "tmp"}} })
	lone.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType
	s.deploy(lone, s.app("web", 1, 100, under(stock)))
	s.database("db", 2)
	s.addOtherNodes()
	witness := s.watch()

	log := s.expectExit(s.drainer("a-1", "--allow=restart"), 1)

	s.expectText(log, "Moved 1 pod, and restarted 2", "Still there", "kubectl uncordon a-1")
	if seen := s.testimony(witness); !maps.Equal(seen.Fewest, map[string]int{"db": 1}) {
		t.Errorf("the witness saw %+v", seen)
	}
	s.shell(regexp.MustCompile(`(?m)^ +kubectl (spreadpack .*)$`).FindStringSubmatch(log)[1])
	s.expectEmpty("a-1")
}

func TestADrainWaitsForJobsUntilItsTimeout(t *testing.T) {
	t.Parallel()
	s := newScene(t, sandbox.Node("a-1", "a", "", 4))
	once := template("report", 100, under(stock))
	once.Spec.RestartPolicy = v1.RestartPolicyNever
	_, err := s.Client.BatchV1().Jobs(s.namespace).Create(s.ctx, &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: "report"}, Spec: batchv1.JobSpec{Template: once}}, metav1.CreateOptions{})
	s.must(err)
	pods := s.awaitReady("report", 1).Pods
	s.addOtherNodes()

	s.expectText(s.drain(1, "a-1", "--timeout=1s"), "--timeout is over", "Runs to an end", pods[0].Name)

	drainer := s.drainer("a-1")
	s.awaitLog(drainer, "Waiting for "+s.namespace+"/"+pods[0].Name)
	s.shell("uncordon a-1")
	s.expectText(s.expectExit(drainer, 2), "someone has uncordoned a-1")

	drainer = s.drainer("a-1")
	s.awaitLog(drainer, "Waiting for "+s.namespace+"/"+pods[0].Name)
	s.endPods(pods)
	s.expectExit(drainer, 0)
}

func TestADrainUndoesAMoveWhoseNewPodCrashes(t *testing.T) {
	t.Parallel()
	s := stockScene(t, map[string]int32{"web": 2})
	witness, drainer := s.watch(), s.drainer("a-1", "--min-ready=1h")
	_, surge := s.awaitSurgePod()
	s.awaitLog(drainer, "must stay so")

	s.report(surge, restartedAfterCrash)

	s.expectText(s.expectExit(drainer, 1), "undone, because the new pod has crashed", "Mend the cause, and run this again")
	s.expectCounts("nodes", s.settle().PerNode(), map[string]int{"a-1": 2})
	s.drain(0, "a-1")
	s.expectNoDip(witness)
}

func TestCtrlCUndoesADrainsMovesAndASecondRunResumes(t *testing.T) {
	t.Parallel()
	s := stockScene(t, map[string]int32{"web": 1})
	witness, release := s.watch(), s.Stall(s.namespace)
	drainer := s.drainer("a-1")
	s.awaitSurgePod()

	drainer.Interrupt()

	s.expectText(s.expectExit(drainer, 2), "interrupted, with 0 moves finished and 1 undone", "still cordoned: a-1", "kubectl uncordon a-1")
	s.expectCounts("nodes", s.settle().PerNode(), map[string]int{"a-1": 1})
	release()
	s.drain(0, "a-1")
	s.expectNoDip(witness)
}

func TestAnAbandonedDrainIsEndedWithNoSchedulerToHelp(t *testing.T) {
	t.Parallel()
	s := ownScene(t, sandbox.Options{}, sandbox.Node("a-1", "a", "", 4), sandbox.Node("b-1", "b", "", 4))
	s.must(s.Cordon(s.ctx, "b-1", true))
	for name, end := range map[string]string{
		"next-run":  "spreadpack drain a-1 --min-ready=0s",
		"rebalance": "spreadpack rebalance -A --apply --min-ready=0s",
		"kubectl":   "drain a-1",
	} {
		t.Run(name, func(t *testing.T) {
			s := s.in(t)
			s.namespace = s.newNamespace()
			s.deployOnA(s.app("web", 1, 100, under(stock)))
			s.budget("web", intstr.FromInt32(1), ofApp("web"))
			witness, release := s.watch(), s.Stall(s.namespace)
			drainer := s.drainer("a-1")
			marked, _ := s.awaitSurgePod()
			drainer.Kill()
			release()
			s.awaitReady("web", 2)
			s.expire(marked)

			s.shell(end)

			s.expectNoSpare()
			s.expectEmpty("a-1")
			s.expectNoDip(witness)
		})
	}
}

// deployOnA deploys while only a-1 is open, and then opens b-1 too.
func (s *scene) deployOnA(d *appsv1.Deployment) {
	s.t.Helper()
	s.must(errors.Join(s.Cordon(s.ctx, "a-1", false), s.Cordon(s.ctx, "b-1", true), s.CatchUp(s.ctx, stock)))
	s.deploy(d)
	s.must(errors.Join(s.Cordon(s.ctx, "b-1", false), s.CatchUp(s.ctx, stock)))
}

func TestADrainRefusesBeforeItWrites(t *testing.T) {
	t.Parallel()
	s := ownScene(t, sandbox.Options{}, sandbox.Grid([]string{"a", "b"}, nil, 1, 4)...)
	s.deployOnA(s.app("web", 1, 3000, under(stock)))
	refuses := func(wantCode int, reason string, args ...string) {
		t.Helper()
		g := s.newGate()
		g.open()
		s.expectText(s.expectExit(g.drainer(args...), wantCode), reason)
		if writes := g.writes(); len(writes) > 0 {
			t.Errorf("%s: it wrote %q", reason, writes)
		}
	}

	refuses(2, `there is no node "z-1"`, "a-1", "z-1")
	refuses(2, "no usable node would be left", "a-1", "b-1")
	refuses(2, "pass --yes", "a-1", "--yes=false")
	s.grant("reader", rbacv1.PolicyRule{APIGroups: []string{"*"}, Resources: []string{"*"}, Verbs: []string{"get", "list"}})
	refuses(2, "patch on nodes", "a-1", "--as=reader")
	refuses(2, "create on pods/eviction", "a-1", "--as=reader")
	s.pod("filler", 2000, on("b-1"))
	refuses(1, "The other nodes lack the room", "a-1")
}

func TestTheControllerUnblocksAnothersDrainAndRestartsToSpread(t *testing.T) {
	t.Parallel()
	s := ownScene(t, sandbox.Options{}, sandbox.Node("a-1", "a", "", 4))
	s.release("{enabled: true, mode: apply, goals: [drains, spread], allow: restart}")
	s.replica()
	s.deploy(s.app("blocked", 1, 100, under(stock)), s.app("free", 1, 100, under(stock)))
	s.budget("blocked", intstr.FromInt32(1), ofApp("blocked"))
	s.database("db", 2, under("spreadpack"))
	s.addOtherNodes()
	witness := s.watch()

	r := s.rebalancer("--settle=0s")
	s.awaitMetric(r, "spreadpack_moves_total", model.LabelSet{"result": "finished"}, 1)
	s.expectShape("zones of db", s.awaitReady("db", 2).PerZone(), 1, 1)
	r.Terminate()

	// The default wait for a gain to last must not apply.
	r = s.rebalancer()
	defer r.Terminate()
	s.shell("drain a-1 --pod-selector=" + sandbox.AppLabel + "=blocked")
	s.awaitReadings(r)
	s.expectCounts("the pod that no budget protects", s.settle().App("free").PerNode(), map[string]int{"a-1": 1})
	if seen := s.testimony(witness); !maps.Equal(seen.Fewest, map[string]int{"db": 1}) {
		t.Errorf("the witness saw %+v", seen)
	}
	s.must(forbiddenRequests(s.Cluster))
}
