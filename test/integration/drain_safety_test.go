package integration

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/model"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/spreadpack/spreadpack/internal/move"
	"github.com/spreadpack/spreadpack/internal/rebalance/candidate"
	"github.com/spreadpack/spreadpack/test/internal/sandbox"
)

// age has the namespace's pods be ready for longer than any test's --min-ready.
func (s *scene) age() {
	s.t.Helper()
	for _, pod := range s.layout().Pods {
		pod.Status.Conditions = []v1.PodCondition{{Type: v1.PodReady, Status: v1.ConditionTrue, LastTransitionTime: metav1.NewTime(time.Now().Add(-2 * time.Hour))}}
		_, err := s.Client.CoreV1().Pods(s.namespace).UpdateStatus(s.ctx, &pod, metav1.UpdateOptions{})
		s.must(err)
	}
}

func TestTheStatefulSetsOfOneDatabaseTakeTurnsAcrossDrains(t *testing.T) {
	t.Parallel()
	s := newScene(t, sandbox.Node("a-1", "a", "", 4))
	s.database("db", 1)
	s.database("rack-2", 1)
	s.must(errors.Join(s.AddNodes(s.ctx, sandbox.Node("a-2", "a", "", 4)), s.Cordon(s.ctx, "a-1", true), s.CatchUp(s.ctx, stock)))
	s.database("rack-3", 1)
	s.must(s.Cordon(s.ctx, "a-2", true))
	s.addOtherNodes()
	s.age()
	witness := s.watch()

	first := s.drainer("a-1", "--allow=downtime", "--min-ready=1h")
	s.awaitLog(first, "must stay so")
	second := s.drainer("a-2", "--allow=downtime", "--min-ready=1h")
	s.awaitLog(second, "Waiting for "+s.namespace+"/rack-3-0 (Another pod is still starting (db-0))")
	s.report(s.awaitSuccessor(), restartedAfterCrash)

	s.expectText(s.expectExit(first, 1), "the restart has failed", "Lacks a proven successor")
	s.awaitLog(second, "has crashed")
	if seen := s.testimony(witness); seen.Evicted != 1 {
		t.Errorf("the witness saw %+v", seen)
	}
}

func TestNoDrainExitsWithZeroWhileADatabaseIsDown(t *testing.T) {
	t.Parallel()
	s := newScene(t, sandbox.Node("a-1", "a", "", 4))
	s.database("db", 1)
	s.addOtherNodes()
	release := s.Stall(s.namespace)
	killed := s.drainer("a-1", "--allow=downtime")
	s.awaitSuccessor()
	killed.Kill()

	s.expectText(s.drain(1, "a-1", "--timeout=1s"), "Lacks a proven successor", "StatefulSet "+s.namespace+"/db")
	patient := s.drainer("a-1")
	s.awaitLog(patient, "Waiting for "+s.namespace+"/db")
	release()

	s.expectExit(patient, 0)
	if node := s.layout().Nodes["a-1"]; metav1.HasAnnotation(node.ObjectMeta, move.DebtsAnnotation) {
		t.Errorf("the node still has %v", node.Annotations)
	}
}

func TestAnOperatorsNodeIsCordonedOnlyWithConsent(t *testing.T) {
	t.Parallel()
	s := newScene(t, sandbox.Node("a-1", "a", "", 4))
	s.database("db", 1, labelled("application", "spilo"))
	s.addOtherNodes()
	g := s.newGate()
	g.open()

	s.expectText(s.expectExit(g.drainer("a-1", "--allow=restart"), 1), "No node is cordoned", "--allow=downtime")
	if writes := g.writes(); len(writes) > 0 {
		t.Errorf("it wrote %q", writes)
	}
	s.drain(0, "a-1", "--allow=downtime")
}

func TestTwoDrainsDoNotCountOnOneGap(t *testing.T) {
	t.Parallel()
	s := newScene(t, sandbox.Node("a-1", "a", "", 4))
	large := func(t *v1.PodTemplateSpec) { t.Spec.Containers = template("", 3000).Spec.Containers }
	// Its successor is created only once it has ended, which it does not within the test.
	s.database("db", 1, large, func(t *v1.PodTemplateSpec) { t.Spec.TerminationGracePeriodSeconds = new(int64(500)) })
	other := *s
	other.namespace = s.newNamespace()
	s.must(s.AddNodes(s.ctx, sandbox.Node("a-2", "a", "", 4)))
	other.database("db", 1, large)
	s.must(errors.Join(s.AddNodes(s.ctx, sandbox.Node("b-1", "b", "", 4)), s.Cordon(s.ctx, "a-2", true), s.CatchUp(s.ctx, stock)))

	s.awaitLog(s.drainer("a-1", "--allow=downtime"), "has no successor yet")

	s.expectText(s.drain(1, "a-2", "--allow=downtime"), "The other nodes lack the room")
}

func TestALabelOpensNoWindow(t *testing.T) {
	inThreeDays := time.Now().UTC().AddDate(0, 0, 3).Format("Mon")
	s := keeping(t, "{enabled: true, mode: apply, windows: [{days: ["+inThreeDays+"], from: '01:00', to: '02:00'}]}", sandbox.Node("a-1", "a", "", 4))
	s.database("db", 2, under("spreadpack"), labelled(candidate.AllowLabel, "restart"))
	s.addOtherNodes()
	witness, r := s.watch(), s.rebalancer("--settle=0s")

	s.awaitMetric(r, "spreadpack_planned_moves", model.LabelSet{"goal": "spread"}, 1)
	s.awaitReadings(r)
	s.expectOneAtATime(witness, 0)
}

func TestADrainEndsWithinARequiredSpread(t *testing.T) {
	t.Parallel()
	s := newScene(t, sandbox.Grid(abc, nil, 1, 4)...)
	s.must(s.CatchUp(s.ctx, stock))
	web := s.app("web", 3, 100, under(stock))
	web.Spec.Template.Spec.TopologySpreadConstraints = []v1.TopologySpreadConstraint{
		{MaxSkew: 1, TopologyKey: v1.LabelTopologyZone, WhenUnsatisfiable: v1.DoNotSchedule, LabelSelector: web.Spec.Selector},
	}
	s.deploy(web)
	// The zone's other node is the fullest, so the new pod goes to another zone.
	s.must(s.AddNodes(s.ctx, sandbox.Node("a-2", "a", "", 4), sandbox.Node("b-2", "b", "", 4)))
	s.pod("filler", 3700, on("a-2"))
	s.must(s.CatchUp(s.ctx, stock))
	witness := s.watch()

	log := s.drain(0, "a-1")

	s.expectText(log, "Takes a second move", "Moved 2 pods")
	s.expectShape("zones", s.settle().App("web").PerZone(), 1, 1, 1)
	s.expectNoDip(witness)
	if strings.Contains(log, "is now in fewer zones") {
		t.Errorf("it reports a zone that it has won back: %s", log)
	}
}

// The gate plays KubeVirt, which denies the eviction and starts a migration.
func TestAnEvictionThatStartsAMigrationIsFollowedToItsEnd(t *testing.T) {
	t.Parallel()
	s := newScene(t, sandbox.Node("a-1", "a", "", 4), sandbox.Node("b-1", "b", "", 4))
	launcher := func(t *v1.PodTemplateSpec) {
		t.Spec.RestartPolicy = v1.RestartPolicyNever
		t.OwnerReferences = []metav1.OwnerReference{{APIVersion: "kubevirt.io/v1", Kind: "VirtualMachineInstance", Name: "erp", UID: types.UID("erp"), Controller: new(true)}}
	}
	old := s.pod("source", 100, launcher, under(stock), on("a-1"))
	s.awaitReady("source", 1)
	g := s.newGate()
	g.fault = func(w http.ResponseWriter, r *http.Request, _ http.Handler) bool {
		if describe(r) == eviction {
			http.Error(w, "the migration has begun", http.StatusTooManyRequests)
		}
		return describe(r) == eviction
	}
	g.open()
	drainer := g.drainer("a-1", "--allow=downtime")
	s.awaitLog(drainer, "waiting: evicting the pod")

	s.pod("target", 100, launcher, on("b-1"))
	s.awaitLog(drainer, "its operator is moving it")
	s.endPods([]v1.Pod{*old})

	s.expectText(s.expectExit(drainer, 0), fmt.Sprintf("%s/source  a-1 → b-1  restarted", s.namespace))
}
