package integration

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/spreadpack/spreadpack/test/internal/sandbox"
)

// database creates a StatefulSet under the stock scheduler, and returns once its pods are ready.
func (s *scene) database(name string, replicas int32, edits ...func(*v1.PodTemplateSpec)) {
	s.t.Helper()
	d := s.app(name, replicas, 100, slices.Insert(edits, 0, under(stock))...)
	_, err := s.Client.AppsV1().StatefulSets(s.namespace).Create(s.ctx, &appsv1.StatefulSet{ObjectMeta: d.ObjectMeta, Spec: appsv1.StatefulSetSpec{
		Replicas: &replicas, Selector: d.Spec.Selector, Template: d.Spec.Template,
	}}, metav1.CreateOptions{})
	s.must(err)
	s.awaitReady(name, int(replicas))
}

// awaitReady returns the layout once the app has n ready pods.
func (s *scene) awaitReady(app string, n int) (layout sandbox.Layout) {
	s.t.Helper()
	s.until(fmt.Sprintf("%d pods of %s to be ready", n, app), func() bool {
		layout = s.layout().App(app).Where(podutil.IsPodReady)
		return len(layout.Pods) == n
	})
	return layout
}

// restartsDue returns a scene in which all three pods of db are on a-1. It has no budget to protect it.
func restartsDue(t *testing.T) *scene {
	t.Helper()
	s := newScene(t, sandbox.Node("a-1", "a", "", 4))
	s.database("db", 3)
	s.addOtherNodes()
	return s
}

// awaitSuccessor returns the first pod of db that has left a-1.
func (s *scene) awaitSuccessor() (successor *v1.Pod) {
	s.t.Helper()
	s.until("a successor", func() bool {
		pods := s.layout().App("db").Where(func(pod *v1.Pod) bool { return isBound(pod) && pod.Spec.NodeName != "a-1" }).Pods
		if len(pods) > 0 {
			successor = &pods[0]
		}
		return successor != nil
	})
	return successor
}

func (s *scene) expectOneAtATime(witness *sandbox.Witness, evictions int) {
	s.t.Helper()
	if seen := s.testimony(witness); seen.Evicted != evictions || evictions > 0 && seen.Fewest["db"] != 2 {
		s.t.Errorf("the witness saw %+v, want %d evictions that each left 2 pods", seen, evictions)
	}
}

func TestASecondRunWaitsForTheSuccessorOfTheFirst(t *testing.T) {
	t.Parallel()
	s := restartsDue(t)
	witness, release := s.watch(), s.Stall(s.namespace)
	first := s.drainer("a-1", "--allow=restart")
	s.awaitSuccessor()
	first.Interrupt()
	s.expectText(s.expectExit(first, 2), "already evicted", "still cordoned: a-1")

	second := s.drainer("a-1", "--allow=restart")
	s.awaitLog(second, "Waiting for "+s.namespace+"/db-1")
	release()

	s.expectExit(second, 0)
	s.expectOneAtATime(witness, 3)
}

func TestARestartIsCalledOffIfThingsChangeBeforeItsEviction(t *testing.T) {
	t.Parallel()
	for why, change := range map[string]func(*scene){
		"NoRoom": func(s *scene) {
			s.pod("filler-b", 4000, on("b-1"))
			s.pod("filler-c", 4000, on("c-1"))
		},
		"CrashedLately":      func(s *scene) { s.report(&s.layout().Pods[1], restartedAfterCrash) },
		"ConsentWithheld":    func(s *scene) { s.label(s.namespace, "spreadpack.io/allow", "none") },
		"no longer cordoned": func(s *scene) { s.shell("uncordon a-1") },
		// The hold depends on whether the StatefulSet's controller has seen the new template yet.
		"the pod must now stay": func(s *scene) {
			s.t.Cleanup(s.Stall(s.namespace))
			s.shell("rollout restart statefulset/db -n " + s.namespace)
		},
	} {
		t.Run(why, func(t *testing.T) {
			s := restartsDue(t)
			witness, g := s.watch(), s.newGate()
			drainer := g.drainer("a-1", "--allow=restart")
			claim := g.nextOf(drainer, patchOfPod)

			change(s)
			claim.pass()

			release := g.next(drainer)
			if release.what != patchOfPod {
				t.Fatalf("the next write is %s:\n%s", release.what, drainer.Log())
			}
			release.pass()
			s.awaitLog(drainer, why)
			s.expectOneAtATime(witness, 0)
		})
	}
}

func TestTwoDrainsNeverTakeDownTwoPodsOfOneWorkload(t *testing.T) {
	t.Parallel()
	s := newScene(t, sandbox.Grid([]string{"a"}, nil, 3, 4)...)
	s.database("db", 3, func(t *v1.PodTemplateSpec) {
		t.Spec.Affinity = requireApart(s.app("db", 0, 0)).Spec.Template.Spec.Affinity
	})
	s.addOtherNodes()
	witness, g := s.watch(), s.newGate()

	// Both have checked their restart before either claims its pod.
	first := g.drainer("a-1", "--allow=restart")
	g.nextOf(first, patchOfPod)
	second := g.drainer("a-2", "--allow=restart")
	g.nextOf(second, patchOfPod)
	g.open()

	for _, drainer := range []*sandbox.Process{first, second} {
		if code, err := drainer.Wait(s.ctx); err != nil || code > 1 {
			t.Errorf("exit code %d, %v:\n%s", code, err, drainer.Log())
		}
	}
	// Each may have given way to the other too often.
	s.drain(0, "a-1", "a-2", "--allow=restart")
	s.expectOneAtATime(witness, 2)
}

func TestARestartWaitsForItsBudget(t *testing.T) {
	t.Parallel()
	s := restartsDue(t)
	other := s.awaitPod(s.pod("other", 100, on("b-1")), "run", podutil.IsPodReady)
	s.budget("platform", intstr.FromInt32(3), map[string]string{sandbox.TenantLabel: "platform"})
	witness, g := s.watch(), s.newGate()
	drainer := g.drainer("a-1", "--allow=restart")
	held := g.nextOf(drainer, eviction)

	s.setReady(other, false)
	s.until("the budget to be spent", func() bool {
		b, err := s.Client.PolicyV1().PodDisruptionBudgets(s.namespace).Get(s.ctx, "platform", metav1.GetOptions{})
		return err == nil && b.Status.CurrentHealthy == 3
	})
	held.pass()

	s.awaitLog(drainer, "The disruption budget platform")
	s.expectCounts("nodes", s.layout().App("db").PerNode(), map[string]int{"a-1": 3})
	s.setReady(other, true)
	g.open()
	s.expectExit(drainer, 0)
	s.expectOneAtATime(witness, 3)
}

func TestARestartSurvivesWhatHappensToItsStatefulSet(t *testing.T) {
	t.Parallel()
	for name, command := range map[string]string{"a scale to zero": "scale --replicas=0", "deletion": "delete", "a scale-up": "scale --replicas=4"} {
		t.Run(name, func(t *testing.T) {
			s := restartsDue(t)
			release := s.Stall(s.namespace)
			drainer := s.drainer("a-1", "--allow=restart")
			s.awaitSuccessor()

			s.shell(command + " statefulset/db -n " + s.namespace)
			release()

			// The controller takes its time, so the drain may end with pods that are about to go.
			if code, err := drainer.Wait(s.ctx); err != nil || code > 1 || strings.Contains(drainer.Log(), "has failed") {
				t.Errorf("exit code %d, %v:\n%s", code, err, drainer.Log())
			}
			s.until("a-1 to be empty", func() bool {
				code, err := s.drainer("a-1", "--allow=restart").Wait(s.ctx)
				return err == nil && code == 0
			})
		})
	}
}

func TestARestartRidesOutARestartOfTheAPIServer(t *testing.T) {
	t.Parallel()
	s := ownScene(t, sandbox.Options{}, sandbox.Node("a-1", "a", "", 4))
	s.database("db", 3)
	s.must(errors.Join(s.AddNodes(s.ctx, sandbox.Node("b-1", "b", "", 4)), s.CatchUp(s.ctx, stock)))
	release := s.Stall(s.namespace)
	drainer := s.drainer("a-1", "--allow=restart")
	s.awaitSuccessor()

	s.must(s.RestartAPIServer(s.ctx))
	release()

	s.expectText(s.expectExit(drainer, 0), "restarted 3")
	s.expectEmpty("a-1")
}
