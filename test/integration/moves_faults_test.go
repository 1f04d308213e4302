package integration

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	v1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/spreadpack/spreadpack/internal/move"
	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/test/internal/sandbox"
)

func TestKillingTheMoverAtAnyStepLosesNothing(t *testing.T) {
	t.Parallel()
	// In the second, the new pod is sent elsewhere, so that the writes are those of an undo.
	for _, path := range []string{"finish", "undo"} {
		for step, wasKilled := 1, true; wasKilled; step++ {
			t.Run(fmt.Sprintf("%s, after write %d", path, step), func(t *testing.T) {
				wasKilled = false
				s := newScene(t, sandbox.Grid([]string{"a", "b"}, nil, 1, 4)...)
				s.deployIn("a", s.app("web", 3, 1000))
				// That leaves a gap in the slots whichever pod moves, for the mover to close.
				for i, pod := range s.layout().Pods {
					s.annotate(&pod, v1.PodDeletionCost, fmt.Sprint(-5-i))
				}
				witness, g := s.watch(), s.newGate()
				mover := g.mover("--max-moves=1")
				held := g.next(mover)
				if path == "undo" {
					s.must(s.Cordon(s.ctx, "b-1", true))
					s.catchUp()
				}
				for passed := 0; held != nil && passed < step; passed++ {
					held.pass()
					held = g.next(mover)
				}
				if held != nil {
					mover.Kill()
					held.drop()
					wasKilled = true
				}

				_, err := s.mover().Wait(s.ctx)
				s.must(err)
				seen, layout := s.expectNoHarm(witness), s.layout()
				want := map[string]map[string]int{"finish": {"a": 2, "b": 1}, "undo": {"a": 3}}[path]
				s.expectCounts("zones", layout.PerZone(), want)
				if seen.Created != 1 {
					t.Errorf("%d pods were started for one move", seen.Created)
				}
				for _, pod := range layout.Pods {
					if cost := pod.Annotations[v1.PodDeletionCost]; path == "finish" && cost != "0" && cost != "-1" {
						t.Errorf("%s was not renumbered: it costs %s", pod.Name, cost)
					}
				}
			})
		}
	}
}

func TestAMoveSurvivesWhatHappensToItsDeployment(t *testing.T) {
	t.Parallel()
	remove := func(policy metav1.DeletionPropagation) func(*scene, *appsv1.Deployment) {
		return func(s *scene, d *appsv1.Deployment) {
			s.must(s.Client.AppsV1().Deployments(d.Namespace).Delete(s.ctx, d.Name, metav1.DeleteOptions{PropagationPolicy: &policy}))
		}
	}
	scale := func(replicas int32) func(*scene, *appsv1.Deployment) {
		return func(s *scene, d *appsv1.Deployment) { s.must(s.Scale(s.ctx, d, replicas)) }
	}
	for name, tc := range map[string]struct {
		disturb func(*scene, *appsv1.Deployment)
		pods    int
	}{
		"a rollout":          {func(s *scene, d *appsv1.Deployment) { s.must(s.Restart(s.ctx, d)) }, 2},
		"a scale-up":         {scale(4), 4},
		"a scale-down":       {scale(1), 1},
		"a scale to zero":    {scale(0), 0},
		"deletion":           {remove(metav1.DeletePropagationBackground), 0},
		"deletion, to leave": {remove(metav1.DeletePropagationOrphan), 2},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, web := oneMoveDue(t)
			witness, release := s.watch(), s.Stall(s.namespace)
			mover := s.mover()
			s.awaitOpenMove()

			tc.disturb(s, web)
			release()

			code, err := mover.Wait(s.ctx)
			s.must(err)
			if code > 1 {
				t.Errorf("exit code %d:\n%s", code, mover.Log())
			}
			s.until(fmt.Sprintf("%d ready pods and no others", tc.pods), func() bool {
				layout := s.layout()
				isReplica := func(pod *v1.Pod) bool { return podutil.IsPodReady(pod) && !placement.IsMarked(pod) }
				return len(layout.Pods) == tc.pods && len(layout.Where(isReplica).Pods) == tc.pods
			})
			seen, err := witness.Testify(s.ctx)
			s.must(err)
			if tc.pods >= 2 && seen.Dips > 0 {
				t.Errorf("it fell short of ready pods: %+v\n%s", seen, mover.Log())
			}
		})
	}
}

func TestAMoveThatGoesWrongIsUndone(t *testing.T) {
	t.Parallel()
	cordonTarget := func(s *scene) { s.must(s.Cordon(s.ctx, "b-1", true)) }
	for name, tc := range map[string]struct {
		// race comes between the mover's check and its first write.
		race func(*scene)
		why  string
	}{
		"the new pod lands elsewhere": {cordonTarget, "the new pod went to a-1"},
		"it could only preempt": {func(s *scene) {
			s.pod("lowly-a", 2000, on("a-1"), noTenant)
			s.pod("lowly-b", 4000, on("b-1"), noTenant)
		}, "not eligible, since the pod that it replaces still serves"},
		"it cannot be created": {func(s *scene) { s.limitPods(2) }, "exceeded quota"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, sandbox.Grid([]string{"a", "b"}, nil, 1, 4)...)
			s.deployIn("a", s.app("web", 2, 1000, s.urgent()))
			before, g := s.layout(), s.newGate()
			witness := s.watch()
			mover := g.mover()
			held := g.next(mover)
			tc.race(s)
			s.catchUp()
			held.pass()
			g.open()

			s.expectText(strings.Join(strings.Fields(s.expectExit(mover, 1)), " "), "undone, because", tc.why)
			s.expectNoSpare()
			after := s.layout()
			for _, pod := range before.Pods {
				if !slices.ContainsFunc(after.Pods, func(p v1.Pod) bool { return p.UID == pod.UID && maps.Equal(p.Labels, pod.Labels) }) {
					t.Errorf("%s is gone or has other labels", pod.Name)
				}
			}
			if event := s.events("MoveUndone", 1)[0]; event.Type != v1.EventTypeWarning {
				t.Errorf("the event is %+v", event)
			}
			s.expectText(s.rebalance(), "No moves", "A move failed in the last hour")
			s.must(s.Client.CoreV1().ResourceQuotas(s.namespace).DeleteCollection(s.ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
			s.until("the quota to lift", func() bool { return s.TryPod(s.ctx, s.namespace) == nil })
			s.expectNoHarm(witness)
		})
	}
}

func TestCtrlCUndoesTheOpenMoves(t *testing.T) {
	t.Parallel()
	s, _ := oneMoveDue(t)
	witness, release := s.watch(), s.Stall(s.namespace)
	mover := s.mover()
	s.awaitOpenMove()

	mover.Interrupt()

	s.expectText(s.expectExit(mover, 2), "interrupted, with 0 moves finished and 1 undone")
	s.expectNoHarm(witness)
	s.expectCounts("zones", s.layout().PerZone(), map[string]int{"a": 2})
	// It was no failure, so nothing holds the pod back.
	release()
	s.expectText(s.rebalance(), "Moved 1 pod")
}

func TestTheSchedulerEndsAnAbandonedMove(t *testing.T) {
	t.Parallel()
	s, web := oneMoveDue(t)
	witness, release := s.watch(), s.Stall(s.namespace)
	mover := s.mover()
	marked := s.awaitOpenMove()
	mover.Kill()
	s.must(s.Restart(s.ctx, web))
	s.expire(marked)
	s.expectText(s.kubectl(1, "audit"), "AbandonedMove", marked.Name)

	release()

	s.until("the spare pod to go", func() bool { return len(s.layout().Where(placement.IsMarked).Pods) == 0 })
	if seen, err := witness.Testify(s.ctx); err != nil || seen.Dips > 0 || seen.Evicted != 1 {
		t.Errorf("the witness saw %+v, %v", seen, err)
	}
}

func TestARefusedWriteHoldsBackOnlyItsOwnDeployment(t *testing.T) {
	t.Parallel()
	s := ownScene(t, sandbox.Options{}, sandbox.Grid([]string{"a", "b"}, nil, 1, 4)...)
	_, err := s.InstallAndStart(s.ctx)
	s.must(err)
	s.deployIn("a", s.app("frozen", 2, 100), s.app("guarded", 2, 100), s.app("web", 2, 100))
	s.shell("apply -f " + s.file(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: house-rules}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [UPDATE]}
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/eviction], operations: [CREATE]}
  validations:
    - expression: '!request.name.startsWith(request.operation == "UPDATE" ? "frozen" : "guarded")'
      reason: Forbidden
      message: against the house rules
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: house-rules}
spec: {policyName: house-rules, validationActions: [Deny]}`))
	frozen := &s.layout().App("frozen").Pods[0]
	s.until("the policy to take effect", func() bool {
		_, err := s.Client.CoreV1().Pods(s.namespace).Update(s.ctx, frozen, metav1.UpdateOptions{DryRun: []string{metav1.DryRunAll}})
		return apierrors.IsForbidden(err)
	})

	s.expectText(s.expectExit(s.mover(), 1), "not begun, because", "against the house rules", "Moved 1 pod, and undid 1 move", "has denied its move")
	s.expectNoSpare()
	s.expectCounts("zones", s.layout().PerZone(), map[string]int{"a": 5, "b": 1})
}

func TestAMoveIsNotUndoneIfThatWouldDropAnotherPod(t *testing.T) {
	t.Parallel()
	s, _ := oneMoveDue(t)
	release := s.Stall(s.namespace)
	mover := s.mover()
	s.awaitOpenMove()
	ailing := &s.layout().On("a-1").Where(func(pod *v1.Pod) bool { return !placement.IsMarked(pod) }).Pods[0]
	s.setReady(ailing, false)
	release()
	s.awaitPod(&s.layout().On("b-1").Pods[0], "turn ready", podutil.IsPodReady)

	mover.Interrupt()

	s.expectText(mover.Log(), "left open")
	s.setReady(ailing, true)
	s.expectText(s.rebalance(), "resuming an open move")
	s.expectCounts("zones", s.settle().PerZone(), map[string]int{"a": 1, "b": 1})
}

func TestAMoveIsUndoneIfItsPodHasBecomeTheLastInItsZone(t *testing.T) {
	t.Parallel()
	s, _ := oneMoveDue(t)
	release := s.Stall(s.namespace)
	mover := s.mover("--max-moves=1")
	s.awaitOpenMove()
	other := s.layout().On("a-1").Where(func(pod *v1.Pod) bool { return !placement.IsMarked(pod) }).Pods[0]
	s.must(s.Cordon(s.ctx, "a-1", true))
	s.catchUp()
	s.must(s.Client.CoreV1().Pods(s.namespace).Delete(s.ctx, other.Name, metav1.DeleteOptions{}))
	release()

	s.expectText(s.expectExit(mover, 1), "the last replica in its zone")
	s.expectCounts("zones", s.settle().PerZone(), map[string]int{"a": 1, "b": 1})
}

func TestAMarkThatHasLostItsLabelIsStillFound(t *testing.T) {
	t.Parallel()
	s, _ := oneMoveDue(t)
	release := s.Stall(s.namespace)
	mover := s.mover()
	marked := s.awaitOpenMove()

	s.shell("label pod " + marked.Name + " -n " + s.namespace + " " + placement.MarkLabel + "-")

	s.expectText(s.expectExit(mover, 2), "someone has edited the mark")
	release()
	s.settle()
	s.follow(1, "audit")
	s.expectNoSpare()
}

func TestAServiceMadeSinceThePlanHoldsThePodBack(t *testing.T) {
	t.Parallel()
	s, _ := oneMoveDue(t)
	s.deployIn("a", s.app("api", 2, 100))
	g := s.newGate()
	mover := g.mover("--parallel=1")
	held := g.next(mover)
	hash := s.layout().App("web").Pods[0].Labels[appsv1.DefaultDeploymentUniqueLabelKey]
	_, err := s.Client.CoreV1().Services(s.namespace).Create(s.ctx, &v1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: "web"},
		Spec:       v1.ServiceSpec{ClusterIP: v1.ClusterIPNone, Selector: map[string]string{appsv1.DefaultDeploymentUniqueLabelKey: hash}},
	}, metav1.CreateOptions{})
	s.must(err)
	held.pass()
	g.open()

	s.expectText(s.expectExit(mover, 0), "Planning again", "Selected by its pod-template-hash", "Moved 1 pod")
}

func TestTheCommandsThatAreSuggestedMakeTheMoves(t *testing.T) {
	t.Parallel()
	s, _ := oneMoveDue(t)
	// With no answer to its question, it must not go ahead.
	s.expectText(s.kubectl(2, "rebalance", "--min-age=0s", "--apply"), "nothing was moved; pass --yes")
	s.follow(0, "rebalance", "--min-age=0s", "--min-ready=0s")
	s.expectCounts("zones", s.settle().PerZone(), map[string]int{"a": 1, "b": 1})
}

func TestTwoMoversDoNotAddUp(t *testing.T) {
	t.Parallel()
	s := newScene(t, sandbox.Grid(abc, nil, 1, 8)...)
	var apps []*appsv1.Deployment
	for i := range 8 {
		apps = append(apps, s.app(fmt.Sprint("app-", i), 3, 100))
	}
	s.deployIn("a", apps...)
	witness, g := s.watch(), s.newGate()

	// Both have checked their first move before either makes it.
	first, second := g.mover("--parallel=3"), g.mover("--parallel=3")
	g.next(first)
	g.next(second)
	g.open()

	for _, mover := range []*sandbox.Process{first, second} {
		if code, err := mover.Wait(s.ctx); err != nil || code > 1 {
			t.Errorf("exit code %d, %v:\n%s", code, err, mover.Log())
		}
	}
	// Each may have left the last moves to the other.
	s.rebalance("--parallel=3")
	if seen := s.expectNoHarm(witness); seen.MostOpen > 3 || seen.Evicted != 16 {
		t.Errorf("the witness saw %+v, want at most 3 open at once and 16 in all", seen)
	}
	s.expectCounts("zones", s.layout().PerZone(), map[string]int{"a": 8, "b": 8, "c": 8})
}

func TestAMoveRidesOutARestartOfTheAPIServer(t *testing.T) {
	t.Parallel()
	s := faultScene(t)
	// A leader that cannot renew its lease exits, and nothing here would start it again.
	s.replica("--leader-elect=false")
	s.deployIn("a", s.app("web", 3, 100), s.app("api", 3, 100))
	witness, release := s.watch(), s.Stall(s.namespace)
	mover := s.mover()
	s.awaitOpenMove()

	s.must(s.RestartAPIServer(s.ctx))
	release()

	s.expectExit(mover, 0)
	s.expectNoSpare()
	s.expectCounts("zones", s.layout().PerZone(), map[string]int{"a": 2, "b": 2, "c": 2})
	// It may have missed some steps, and so may see a new pod only after the old has gone.
	if seen, err := witness.Testify(s.ctx); err != nil || seen.Created < 4 {
		t.Errorf("the witness saw %+v, %v", seen, err)
	}
}

func TestApplyRefusesBeforeItWrites(t *testing.T) {
	t.Parallel()
	s := faultScene(t)
	scheduler := s.replica("--leader-elect=false")
	s.deployIn("a", s.app("web", 3, 100))
	before := s.layout()
	refuses := func(t *testing.T, args []string, reasons ...string) string {
		s, g := s.in(t), s.in(t).newGate()
		g.open()
		log := s.expectExit(g.mover(args...), 2)
		s.expectText(log, reasons...)
		if writes := g.writes(); len(writes) > 0 {
			t.Errorf("it wrote %q", writes)
		}
		return log
	}

	t.Run("an unknown goal", func(t *testing.T) { refuses(t, []string{"--goals=spread,cost"}, `there is no goal "cost"`) })
	t.Run("missing rights", func(t *testing.T) {
		s.grant("reader", rbacv1.PolicyRule{APIGroups: []string{"*"}, Resources: []string{"*"}, Verbs: []string{"get", "list"}})
		refuses(t, []string{"--as=reader"}, "patch, delete on pods", "create on pods/eviction", "in the namespace test")
		s.grant("short-sighted", rbacv1.PolicyRule{APIGroups: []string{"", "apps"}, Resources: []string{"*"}, Verbs: []string{"*"}})
		refuses(t, []string{"--as=short-sighted"}, "which pods must stay", "list poddisruptionbudgets")
	})
	t.Run("an edited mark", func(t *testing.T) {
		s := s.in(t)
		s.shell("label pod " + before.Pods[0].Name + " -n test " + placement.MarkLabel + "=true")
		_, advice, _ := strings.Cut(refuses(t, nil, "someone has edited the mark"), "remove the mark: kubectl ")
		s.shell(advice)
	})
	t.Run("a scheduler that is down", func(t *testing.T) {
		scheduler.Kill()
		refuses(t, nil, `the scheduler "spreadpack" is down`)
	})
	t.Run("a scheduler with the roles of the first release", func(t *testing.T) {
		s := s.in(t)
		s.must(s.Client.CoordinationV1().Leases(sandbox.InstallNamespace).Delete(s.ctx, sandbox.InstallName+move.LeaseSuffix, metav1.DeleteOptions{}))
		s.revoke("apps", "deployments", "get")
		old := s.replica()
		s.deploy(s.app("still-placed", 1, 100))
		s.expectText(old.Log(), "pods cannot be rebalanced", "get on deployments")
		refuses(t, nil, "does not steer moves", "too old")
	})
}

// grant returns once a user has a right in all namespaces.
func (s *scene) grant(user string, rule rbacv1.PolicyRule) {
	s.t.Helper()
	named := metav1.ObjectMeta{Name: user}
	_, err := s.Client.RbacV1().ClusterRoles().Create(s.ctx, &rbacv1.ClusterRole{ObjectMeta: named, Rules: []rbacv1.PolicyRule{rule}}, metav1.CreateOptions{})
	s.must(err)
	_, err = s.Client.RbacV1().ClusterRoleBindings().Create(s.ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: named, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: user}, Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: user}},
	}, metav1.CreateOptions{})
	s.must(err)
	s.until("the authorizer to catch up", func() bool { return s.may(user, authorizationv1.ResourceAttributes{Resource: "nodes", Verb: "list"}) })
}
