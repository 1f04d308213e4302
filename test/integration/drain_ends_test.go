package integration

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/model"
	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/test/internal/sandbox"
)

func TestADrainWaitsForAnOperatorToReopenItsBudget(t *testing.T) {
	t.Parallel()
	s := restartsDue(t)
	s.budget("db", intstr.FromInt32(3), ofApp("db"))
	s.shell(`patch pdb db --type=merge -n ` + s.namespace + ` -p '{"metadata":{"ownerReferences":[{"apiVersion":"example.com/v1","kind":"Cluster","name":"db","uid":"1","controller":true}]}}'`)
	witness, drainer := s.watch(), s.drainer("a-1", "--allow=restart")
	s.awaitLog(drainer, "An operator keeps its disruption budget closed")

	s.shell(`patch pdb db --type=merge -n ` + s.namespace + ` -p '{"spec":{"minAvailable":2}}'`)

	s.expectExit(drainer, 0)
	s.expectOneAtATime(witness, 3)
}

func TestTheDeadPodsOfADrainedNodeAreReplacedAtOnce(t *testing.T) {
	t.Parallel()
	// No kubelet ends them.
	s := newScene(t, sandbox.Node("a-1", "a", "", 4))
	s.deploy(s.app("web", 3, 100, under(stock), func(t *v1.PodTemplateSpec) {
		t.Spec.TerminationGracePeriodSeconds = new(int64(1))
		sandbox.EndAfter(t, time.Hour)
	}))
	s.budget("web", intstr.FromInt32(2), ofApp("web"))
	s.addOtherNodes()
	release := s.Stall(s.namespace)
	drainer := s.drainer("a-1", "--skip-wait-for-delete-timeout=1")
	s.awaitSurgePod()

	_, err := s.Client.CoreV1().Nodes().Patch(s.ctx, "a-1", types.MergePatchType, []byte(`{"status":{"conditions":[{"type":"Ready","status":"Unknown"}]}}`), metav1.PatchOptions{}, "status")
	s.must(err)
	for _, pod := range s.layout().On("a-1").Pods {
		s.setReady(&pod, false)
	}
	release()

	s.awaitReady("web", 3)
	s.expectText(s.expectExit(drainer, 0), "Moved 1 pod, restarted 0, and took 2 away")
}

func TestADrainsNewPodPreemptsPausePods(t *testing.T) {
	t.Parallel()
	s := newScene(t, sandbox.Node("a-1", "a", "", 4))
	s.deploy(s.app("web", 1, 1500, under(stock)))
	s.must(errors.Join(s.AddNodes(s.ctx, sandbox.Node("b-1", "b", "", 4)), s.CatchUp(s.ctx, stock)))
	pause := func(t *v1.PodTemplateSpec) { t.Spec.Containers[0].Image = "example.com/pause:3" }
	s.deploy(s.app("spare", 3, 2000, under(stock), s.priority(-10), pause))
	witness := s.watch()

	s.expectText(s.drain(0, "a-1"), "Moved 1 pod, restarted 0, and took 1 away")
	if fewest, hasDipped := s.testimony(witness).Fewest["web"]; hasDipped {
		t.Errorf("web had %d pods", fewest)
	}
}

func TestTheFlagsOfKubectlDrainKeepTheirMeaning(t *testing.T) {
	t.Parallel()
	s := newScene(t, sandbox.Node("a-1", "a", "", 4))
	s.daemonSet("agent", 50)
	s.awaitReady("agent", 1)
	// With its own grace period, it would outlast the test.
	s.pod("bare", 100, on("a-1"), func(t *v1.PodTemplateSpec) { t.Spec.TerminationGracePeriodSeconds = new(int64(3600)) })
	s.deploy(s.app("web", 1, 100, under(stock)))
	s.addOtherNodes()
	flags := []string{"a-1", "--ignore-daemonsets", "--delete-emptydir-data", "--chunk-size=1", "--grace-period=1", "--pod-selector=" + sandbox.AppLabel + "!=web"}

	s.expectText(s.drain(2, "a-1", "--ignore-daemonsets=false"), "DaemonSets' pods")
	s.expectText(s.drain(0, append(flags, "--force", "--dry-run=server")...), "Will be gone for good")
	if layout := s.layout(); layout.Nodes["a-1"].Spec.Unschedulable || len(layout.On("a-1").Pods) != 3 {
		t.Error("a dry run has changed something")
	}
	s.expectText(s.drain(1, flags...), "Pass --force")
	s.drain(0, append(flags, "--force", "--dry-run=none")...)
	if left := strings.Join(s.layout().On("a-1").Apps(), " "); left != "agent web" {
		t.Errorf("a-1 has %s", left)
	}
}

func TestAllWorkloadsMoveSideBySideAndASlowOneHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	s := newScene(t, sandbox.Node("a-1", "a", "", 4))
	slow := *s
	slow.namespace = s.newNamespace()
	// One has the largest pod, which never ends. The other's successor never starts.
	slow.database("db", 1, func(t *v1.PodTemplateSpec) {
		t.Spec.Containers = template("", 500).Spec.Containers
		t.Spec.TerminationGracePeriodSeconds = new(int64(500))
	})
	slow.deploy(slow.app("stalled", 1, 400, under(stock)))
	for i := range 8 {
		s.deploy(s.app(fmt.Sprint("web-", i), 2, 100, under(stock)))
	}
	s.addOtherNodes()
	t.Cleanup(s.Stall(slow.namespace))
	release := s.Stall(s.namespace)

	s.drainer("a-1", "--allow=downtime")

	s.until("a move of each workload", func() bool { return len(s.layout().Where(placement.IsBeingMoved).Pods) == 8 })
	release()
	s.until("the others to have left", func() bool { return len(s.layout().On("a-1").Pods) == 0 })
}

func TestASlowMoveDoesNotKeepTheControllerFromADrain(t *testing.T) {
	s := keeping(t, "{enabled: true, mode: apply, goals: [drains, spread]}", sandbox.Grid(abc, nil, 2, 4)...)
	slow := *s
	slow.namespace = s.newNamespace()
	slow.deployIn("b", slow.app("stalled", 2, 100))
	s.deployIn("a-1", s.app("blocked", 1, 100))
	s.budget("blocked", intstr.FromInt32(1), ofApp("blocked"))
	t.Cleanup(s.Stall(slow.namespace))
	r := s.rebalancer("--settle=0s", "--parallel=1", "--interval=1h")
	s.until("the slow move", func() bool { return len(slow.layout().Where(placement.IsBeingMoved).Pods) == 1 })

	s.must(s.Cordon(s.ctx, "a-1", true))

	s.awaitMetric(r, "spreadpack_moves_total", model.LabelSet{"result": "finished"}, 1)
	s.until("the blocked pod to have left", func() bool { return len(s.layout().On("a-1").Pods) == 0 })
}

// BenchmarkDrainOfAFullNode times 100 pods of 60 Deployments, with the default --min-ready.
func BenchmarkDrainOfAFullNode(b *testing.B) {
	ctx := b.Context()
	cluster, err := sandbox.Start(ctx, sandbox.Options{Root: root})
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = cluster.Stop() })
	var all []*appsv1.Deployment
	for i := range 60 {
		replicas := []int32{1, 1, 1, 2, 2, 3}[i%6]
		all = append(all, sandbox.Deployment("full", replicas, template(fmt.Sprint("app-", i), 100, under(stock))))
	}
	if err := errors.Join(cluster.CreateNamespace(ctx, "full"), cluster.AddNodes(ctx, sandbox.Node("full", "a", "", 16)), cluster.Deploy(ctx, all...),
		cluster.Settle(ctx, "full"), cluster.AddNodes(ctx, sandbox.Grid(abc, nil, 2, 4)...)); err != nil {
		b.Fatal(err)
	}
	for b.Loop() {
		drainer, err := cluster.StartDrain("full", "--min-ready=30s")
		if err != nil {
			b.Fatal(err)
		}
		if code, err := drainer.Wait(ctx); code != 0 || err != nil || !strings.Contains(drainer.Log(), "Moved 100 pods") {
			b.Fatalf("exit code %d, %v:\n%s", code, err, drainer.Log())
		}
		b.Log(strings.SplitN(drainer.Log(), "\n", 2)[0])
	}
}
