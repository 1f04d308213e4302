package spreadpack_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	clienttesting "k8s.io/client-go/testing"
	gatetesting "k8s.io/component-base/featuregate/testing"
	"k8s.io/component-base/metrics/legacyregistry"
	"k8s.io/component-base/metrics/testutil"
	"k8s.io/kubernetes/pkg/features"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/spreadpack/spreadpack/internal/testing/generate"
	"github.com/spreadpack/spreadpack/internal/testing/testbed"
)

func TestBindingCarriesTheAnnotations(t *testing.T) {
	for _, async := range []bool{false, true} {
		gatetesting.SetFeatureGateDuringTest(t, utilfeature.DefaultFeatureGate, features.SchedulerAsyncAPICalls, async)
		h := newHarness(t)
		if async {
			h.APIDispatcher.Run(quiet)
			t.Cleanup(h.APIDispatcher.Close)
		}
		// With one node, Score never runs.
		h.add(grid(1), generate.On("n0", web("peer")))

		want := &v1.Binding{
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "next", UID: "next", Annotations: map[string]string{
				"spreadpack.io/placement":                    "value=-11 zone=1 pool=0 node=1 host=1",
				"controller.kubernetes.io/pod-deletion-cost": "-1",
			}},
			Target: v1.ObjectReference{Kind: "Node", Name: "n0"},
		}
		if diff := cmp.Diff(want, h.bind(h.place(web("next")))); diff != "" {
			t.Errorf("with async calls %t (-want +got):\n%s", async, diff)
		}
	}
}

func TestBindRetriesOnlyWhatMayPass(t *testing.T) {
	for _, tc := range []struct {
		err   error
		binds bool
	}{
		{apierrors.NewServiceUnavailable("starting"), true},
		{apierrors.NewForbidden(v1.Resource("pods"), "next", errors.New("no")), false},
	} {
		h := newHarness(t)
		h.add(grid(1))
		failed := false
		h.client.PrependReactor("create", "pods", func(clienttesting.Action) (bool, runtime.Object, error) {
			first := !failed
			failed = true
			return first, nil, tc.err
		})
		r := h.place(web("next"))
		if status := h.Profiles["spreadpack"].RunBindPlugins(h.ctx, r.state, r.pod, "n0"); status.IsSuccess() != tc.binds {
			t.Errorf("after %q the status is %q, want bound = %t", tc.err, status, tc.binds)
		}
	}
}

func TestSlotsOfUnboundPodsCountUntilTheirBindFails(t *testing.T) {
	h := newHarness(t)
	h.add(grid(1))
	first, second, third := h.place(web("1")), h.place(web("2")), h.place(web("3"))
	h.must(h.Cache.ForgetPod(quiet, second.pod))

	var costs []string
	for _, r := range []reservation{first, third, h.place(web("4")), h.place(web("5"))} {
		costs = append(costs, h.bind(r).Annotations[v1.PodDeletionCost])
	}
	if diff := cmp.Diff([]string{"0", "-2", "-1", "-3"}, costs); diff != "" {
		t.Errorf("costs (-want +got):\n%s", diff)
	}
}

func TestReservingAgainKeepsTheFirstDecision(t *testing.T) {
	h := newHarness(t)
	h.add(grid(1))
	first := h.place(web("1"))
	h.place(web("2"))

	h.must(h.Profiles["spreadpack"].RunReservePluginsReserve(h.ctx, first.state, first.pod, "n0").AsError())

	if got := h.bind(first).Annotations; got[v1.PodDeletionCost] != "0" || !strings.HasPrefix(got["spreadpack.io/placement"], "value=0 ") {
		t.Errorf("the first pod got %v", got)
	}
}

func TestPodsThatGetNoDeletionCost(t *testing.T) {
	for name, edit := range map[string]func(*v1.Pod){
		"it has one":        func(pod *v1.Pod) { pod.Annotations[v1.PodDeletionCost] = "5" },
		"of a StatefulSet":  func(pod *v1.Pod) { pod.OwnerReferences[0].Kind = "StatefulSet" },
		"with no owner":     func(pod *v1.Pod) { pod.OwnerReferences = nil },
		"turned off by arg": func(pod *v1.Pod) { pod.Spec.SchedulerName = "no-cost" },
	} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t, testbed.Profile("no-cost", `{"deletionCost": false}`))
			h.add(grid(1))
			pod := web("next")
			edit(pod)
			want := map[string]string{"spreadpack.io/placement": "value=0 zone=0 pool=0 node=0 host=0"}
			if diff := cmp.Diff(want, h.bind(h.place(pod)).Annotations); diff != "" {
				t.Errorf("annotations (-want +got):\n%s", diff)
			}
		})
	}
}

func TestACostSetWhileThePodWaitsIsKept(t *testing.T) {
	h := newHarness(t)
	h.add(grid(1))
	r := h.place(web("next"))
	edited := under("elsewhere", web("next"))
	edited.Annotations[v1.PodDeletionCost] = "100"
	h.must(h.client.Tracker().Add(edited))
	h.StartInformers()

	if cost, has := h.bind(r).Annotations[v1.PodDeletionCost]; has {
		t.Errorf("the Binding overwrites the cost with %s", cost)
	}
}

func TestMetrics(t *testing.T) {
	legacyregistry.Reset()
	h := newHarness(t, testbed.Profile("counted", "{}"))
	nodes := grid(3)
	nodes[2].Spec.Unschedulable = true
	h.add(nodes)
	for _, name := range []string{"1", "2", "3"} {
		h.bind(h.place(under("counted", web(name))))
	}
	_, err := h.Decide(h.ctx, framework.NewCycleState(), under("counted", web("not bound")))
	h.must(err)

	for _, tc := range []struct {
		name, by string
		want     map[string]float64
	}{
		{"spreadpack_placements_total", "shared_zone", map[string]float64{"false": 2, "true": 1}},
		{"spreadpack_placements_total", "new_node", map[string]float64{"true": 2, "false": 1}},
		{"spreadpack_zone_shortfalls_total", "profile", map[string]float64{"counted": 1}},
		{"spreadpack_narrowing_total", "outcome", map[string]float64{"small_cluster": 4}},
	} {
		got, err := testutil.GetCounterValuesFromGatherer(legacyregistry.DefaultGatherer, tc.name, map[string]string{"profile": "counted"}, tc.by)
		h.must(err)
		if diff := cmp.Diff(tc.want, got); diff != "" {
			t.Errorf("%s by %s (-want +got):\n%s", tc.name, tc.by, diff)
		}
	}
}
