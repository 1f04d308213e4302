package faults

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	configv1 "k8s.io/kube-scheduler/config/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/spreadpack/spreadpack/internal/move"
	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/rebalance/plan"
	"github.com/spreadpack/spreadpack/internal/testing/testbed"
	"github.com/spreadpack/spreadpack/test/internal/memory"
	"github.com/spreadpack/spreadpack/test/internal/sandbox"
)

const (
	namespace = metav1.NamespaceDefault
	ours      = "spreadpack"
	stock     = v1.DefaultSchedulerName
)

// A scene is one test's cluster. It starts with the node a-1, so that is where its first pods go.
type scene struct {
	*sandbox.Cluster
	t       *testing.T
	ctx     context.Context
	api     *memory.API
	witness *sandbox.Witness
}

// play runs a test in a bubble of its own.
func play(t *testing.T, test func(*scene)) {
	synctest.Test(t, func(t *testing.T) {
		s := &scene{t: t, ctx: t.Context(), api: memory.NewAPI()}
		// The scheduler leaves timers behind, which must run out before the bubble can end.
		t.Cleanup(func() { pass(time.Hour) })
		var err error
		s.Cluster, err = sandbox.Adopt(s.ctx, &rest.Config{Host: protocol + "://admin", Transport: s.api, QPS: -1})
		s.must(err)
		t.Cleanup(func() { s.must(s.Stop()) })
		wait, err := memory.StartControllers(s.ctx, s.Client)
		s.must(err)
		t.Cleanup(wait)
		s.startScheduler(s.Client, stockProfile(stock))
		s.startScheduler(s.Client, testbed.Profile(ours, "{}"))
		_, err = s.Client.CoreV1().Namespaces().Create(s.ctx, &v1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}, metav1.CreateOptions{})
		s.must(err)
		s.must(s.AddNodes(s.ctx, sandbox.Node("a-1", "a", "", 4)))
		test(s)
	})
}

func stockProfile(name string) configv1.KubeSchedulerProfile {
	return configv1.KubeSchedulerProfile{SchedulerName: &name}
}

func (s *scene) startScheduler(client kubernetes.Interface, profile configv1.KubeSchedulerProfile) {
	s.t.Helper()
	wait, err := memory.StartScheduler(s.ctx, client, profile)
	s.must(err)
	s.t.Cleanup(wait)
}

// playCase is play for one row of a table.
func playCase(t *testing.T, name string, test func(*scene)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		play(t, test)
	})
}

// pass moves the bubble's clock ahead.
func pass(d time.Duration) { <-time.After(d) }

func (s *scene) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *scene) until(what string, isDone func() bool) {
	s.t.Helper()
	s.must(sandbox.Until(s.ctx, what, func(context.Context) (bool, error) { return isDone(), nil }))
}

func (s *scene) layout() sandbox.Layout {
	s.t.Helper()
	layout, err := s.Layout(s.ctx, namespace)
	s.must(err)
	return layout
}

func (s *scene) deploy(name, scheduler string, replicas int32) *appsv1.Deployment {
	s.t.Helper()
	d := sandbox.Deployment(namespace, replicas, sandbox.Template(name, scheduler, 100))
	s.must(s.Deploy(s.ctx, d))
	s.awaitReady(name, replicas)
	return d
}

// database creates a StatefulSet under the stock scheduler.
func (s *scene) database(name string, replicas int32) {
	s.t.Helper()
	d := sandbox.Deployment(namespace, replicas, sandbox.Template(name, stock, 100))
	_, err := s.Client.AppsV1().StatefulSets(namespace).Create(s.ctx, &appsv1.StatefulSet{ObjectMeta: d.ObjectMeta, Spec: appsv1.StatefulSetSpec{
		Replicas: &replicas, Selector: d.Spec.Selector, Template: d.Spec.Template,
	}}, metav1.CreateOptions{})
	s.must(err)
	s.awaitReady(name, replicas)
}

func (s *scene) awaitReady(app string, n int32) {
	s.t.Helper()
	s.until(fmt.Sprintf("%d pods of %s to be ready", n, app), func() bool { return len(s.layout().App(app).Where(podutil.IsPodReady).Pods) == int(n) })
}

// addZones adds a node in each of the zones, and lets the pods grow old enough to be moved. The witness starts here.
func (s *scene) addZones(zones ...string) {
	s.t.Helper()
	s.must(s.AddNodes(s.ctx, sandbox.Grid(zones, nil, 1, 4)...))
	pass(plan.DefaultMinAge + time.Second)
	var err error
	s.witness, err = s.Watch(s.ctx, namespace)
	s.must(err)
}

// awaitNewPod returns the first pod that has a node other than a-1.
func (s *scene) awaitNewPod() *v1.Pod {
	s.t.Helper()
	var fresh []v1.Pod
	s.until("a new pod", func() bool {
		fresh = s.layout().Where(func(pod *v1.Pod) bool { return pod.Spec.NodeName != "" && pod.Spec.NodeName != "a-1" }).Pods
		return len(fresh) > 0
	})
	return &fresh[0]
}

// What a kubelet may report of a pod.
const (
	// With no readiness probe, a pod is ready again as soon as its container has restarted.
	crashed = `{"containerStatuses":[{"name":"app","ready":true,"restartCount":1,"state":{"running":{}},"lastState":{"terminated":{"exitCode":3,"reason":"Error"}}}]}`
	unready = `{"conditions":[{"type":"Ready","status":"False"}]}`
)

func (s *scene) report(pod *v1.Pod, status string) {
	s.t.Helper()
	_, err := s.Client.CoreV1().Pods(namespace).Patch(s.ctx, pod.Name, types.MergePatchType, []byte(`{"status":`+status+`}`), metav1.PatchOptions{}, "status")
	s.must(err)
}

// expectZones lets the controllers finish, and checks where an app is, and that no move or restart is left open.
func (s *scene) expectZones(app string, want map[string]int) {
	s.t.Helper()
	pass(time.Second)
	layout := s.layout().App(app)
	if got := layout.PerZone(); !maps.Equal(got, want) {
		s.t.Errorf("%s is in %v, want %v", app, got, want)
	}
	for _, pod := range layout.Pods {
		if placement.IsMarked(&pod) || metav1.HasAnnotation(pod.ObjectMeta, move.ClaimAnnotation) {
			s.t.Errorf("%s still has %v", pod.Name, pod.Annotations)
		}
	}
}

func (s *scene) testimony() sandbox.Testimony {
	s.t.Helper()
	seen, err := s.witness.Testify(s.ctx)
	s.must(err)
	return seen
}

// expectNoDip checks that no app was ever short of a ready pod, and how many pods were evicted.
func (s *scene) expectNoDip(evictions int) {
	s.t.Helper()
	if seen := s.testimony(); seen.Dips > 0 || seen.Evicted != evictions {
		s.t.Errorf("the witness saw %+v, want %d evictions and no dip", seen, evictions)
	}
}

// expectOneAtATime checks that db never lacked more than one of its three pods, and how many pods were evicted.
func (s *scene) expectOneAtATime(evictions int) {
	s.t.Helper()
	if seen := s.testimony(); seen.Evicted != evictions || evictions > 0 && seen.Fewest["db"] != 2 {
		s.t.Errorf("the witness saw %+v, want %d evictions that each left 2 pods", seen, evictions)
	}
}

func (s *scene) expectEvent(reason string) {
	s.t.Helper()
	events, err := s.Client.CoreV1().Events(metav1.NamespaceAll).List(s.ctx, metav1.ListOptions{})
	s.must(err)
	if !slices.ContainsFunc(events.Items, func(event v1.Event) bool { return event.Reason == reason }) {
		s.t.Errorf("there is no Event %s", reason)
	}
}
