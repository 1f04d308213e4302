package faults

import (
	"net/http"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/spreadpack/spreadpack/internal/move"
	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/rebalance/plan"
	"github.com/spreadpack/spreadpack/internal/testing/generate"
	"github.com/spreadpack/spreadpack/test/internal/sandbox"
)

// oneMoveDue puts both replicas of web on a-1, and one of them belongs on b-1.
func (s *scene) oneMoveDue() {
	s.deploy("web", ours, 2)
	s.addZones("b")
}

func (s *scene) expectUndone() {
	s.t.Helper()
	s.expectZones("web", map[string]int{"a": 2})
	s.expectNoDip(0)
}

// expectTook checks the bubble's time since start. The slack is for the pauses between a program's looks.
func (s *scene) expectTook(start time.Time, want time.Duration) {
	s.t.Helper()
	const slack = 10 * time.Second
	if took := time.Since(start); took < want-time.Second || took > want+slack {
		s.t.Errorf("it took %s, want %s", took, want)
	}
}

func TestTheOldPodStaysForAllOfMinReady(t *testing.T) {
	t.Parallel()
	play(t, func(s *scene) {
		s.oneMoveDue()
		var evicted time.Time
		s.rebalance(before(writeOf(eviction, "web"), func() { evicted = time.Now() })).expectExit(0, "must stay so for 30s", "Moved 1 pod")
		if proof := evicted.Sub(s.awaitNewPod().Status.StartTime.Time); proof < plan.DefaultMinReady {
			t.Errorf("the old pod was evicted %s after the new one had started", proof)
		}
	})
}

func TestANewPodThatFailsInItsLastSecondsIsDropped(t *testing.T) {
	t.Parallel()
	for why, status := range map[string]string{"its container app exited with code 3": crashed, "did not stay ready": unready} {
		playCase(t, why, func(s *scene) {
			s.oneMoveDue()
			mover := s.rebalance(noFault)
			mover.awaitText("must stay so")
			pass(plan.DefaultMinReady - 2*time.Second)

			s.report(s.awaitNewPod(), status)

			mover.expectExit(1, "undone, because the new pod", why, "A move failed in the last hour")
			s.expectUndone()
		})
	}
}

func TestAMoveIsUndoneAtItsDeadlineAndTriedAgainAnHourLater(t *testing.T) {
	t.Parallel()
	play(t, func(s *scene) {
		s.oneMoveDue()
		release, start := s.Stall(namespace), time.Now()

		s.rebalance(noFault).expectExit(1, "not available by the deadline")

		s.expectTook(start, move.StartLimit+plan.DefaultMinReady)
		s.expectUndone()
		release()
		pass(59 * time.Minute)
		s.rebalance(noFault).expectExit(0, "No moves")
		pass(time.Minute)
		s.rebalance(noFault).expectExit(0, "Moved 1 pod")
	})
}

func TestAMoveWhoseBudgetNeverOpensIsUndoneAtItsDeadline(t *testing.T) {
	t.Parallel()
	play(t, func(s *scene) {
		s.oneMoveDue()
		start := time.Now()

		s.rebalance(failing(http.StatusTooManyRequests, writeOf(eviction, "web"))).expectExit(1, "waiting: evicting the pod", "undone, because")

		s.expectTook(start, move.StartLimit+plan.DefaultMinReady)
		s.expectUndone()
	})
}

func TestTheSchedulerEndsTheMoveOfARunThatLostItsConnection(t *testing.T) {
	t.Parallel()
	play(t, func(s *scene) {
		s.oneMoveDue()
		start := time.Now()

		s.rebalance(outage(longestRun, writeOf(eviction, "web"))).expectExit(2, "could not undo 1 open move")

		s.until("the old pod to go", func() bool { return len(s.layout().Where(placement.IsMarked).Pods) == 0 })
		s.expectTook(start, move.StartLimit+plan.DefaultMinReady)
		s.expectZones("web", map[string]int{"a": 1, "b": 1})
		s.expectNoDip(1)
	})
}

func TestOneWorkloadsTroubleHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		write string
		code  int
		want  string
	}{
		"its patches get 403":   {patchOfPod, http.StatusForbidden, "not begun, because"},
		"its patches get 409":   {patchOfPod, http.StatusConflict, "not begun, because"},
		"its patches get 503":   {patchOfPod, http.StatusServiceUnavailable, "not begun, because"},
		"its evictions get 403": {eviction, http.StatusForbidden, "undone, because of an error in evicting"},
		"its evictions get 409": {eviction, http.StatusConflict, "undone, because of an error in evicting"},
		"its evictions get 503": {eviction, http.StatusServiceUnavailable, "undone, because of an error in evicting"},
	} {
		playCase(t, name, func(s *scene) {
			s.deploy("hooked", ours, 2)
			s.oneMoveDue()

			s.rebalance(failing(tc.code, writeOf(tc.write, "hooked"))).expectExit(1, tc.want, "Moved 1 pod")

			s.expectZones("hooked", map[string]int{"a": 2})
			s.expectZones("web", map[string]int{"a": 1, "b": 1})
			s.expectNoDip(1)
		})
	}

	playCase(t, "its move can be neither finished nor undone", func(s *scene) {
		s.deploy("hooked", ours, 2)
		s.deploy("worker", ours, 2)
		s.oneMoveDue()
		writes := 0
		afterItsMark := func(c call) bool {
			if !c.isWrite || !strings.HasPrefix(c.name, "hooked") {
				return false
			}
			writes++
			return writes > 1
		}

		s.rebalance(failing(http.StatusForbidden, afterItsMark), "--parallel=2").expectExit(1, "left open", "Moved 2 pods")

		s.expectNoDip(2)
	})
}

func isWrite(c call) bool { return c.isWrite }

func TestAMoveWhoseAnswersAreLostCountsTowardsTheLimit(t *testing.T) {
	t.Parallel()
	play(t, func(s *scene) {
		for _, name := range []string{"x", "y", "z"} {
			s.deploy(name, ours, 2)
		}
		s.addZones("b")

		s.rebalance(unanswered(isWrite), "--max-moves=1").expectExit(0, "Moved 1 pod")

		s.expectNoDip(1)
	})
}

func TestALostAnswerDoesNotHideThatAMoveWasUndone(t *testing.T) {
	t.Parallel()
	play(t, func(s *scene) {
		s.oneMoveDue()
		mover := s.rebalance(unanswered(isWrite))
		mover.awaitText("must stay so")

		s.report(s.awaitNewPod(), crashed)

		mover.expectExit(1, "undid 1 move")
		s.expectUndone()
	})
}

func TestAScaleUpInMidProofIsNoFailure(t *testing.T) {
	t.Parallel()
	play(t, func(s *scene) {
		web := s.deploy("web", stock, 1)
		s.addZones("b")
		drainer := s.drain(noFault, "a-1")
		drainer.awaitText("must stay so")

		// These never turn ready, and some have names that come before the new pod's.
		s.Stall(namespace)
		s.must(s.Scale(s.ctx, web, 9))

		drainer.expectExit(0, "Moved 1 pod")
		s.expectNoDip(1)
	})
}

func TestALeasesHolderIsRestartedIfNoOtherPodTurnsReady(t *testing.T) {
	t.Parallel()
	play(t, func(s *scene) {
		s.deploy("vault", stock, 1)
		s.addZones("b")
		lease := generate.Lease("leader", time.Now())
		lease.Namespace = namespace
		lease.Spec.HolderIdentity = new(s.layout().Pods[0].Name + "_1")
		_, err := s.Client.CoordinationV1().Leases(namespace).Create(s.ctx, lease, metav1.CreateOptions{})
		s.must(err)
		go s.renew(types.NamespacedName{Namespace: namespace, Name: lease.Name}, longestRun)
		release := s.Stall(namespace)
		drainer := s.drain(noFault, "a-1", "--allow=downtime")

		// The new pod runs, but waits for the lease.
		s.report(s.awaitNewPod(), `{"phase":"`+string(v1.PodRunning)+`"}`)
		release()

		drainer.expectExit(0, "Holds a lease, and will be restarted", "Moved 0 pods, and restarted 1")
	})
}

func TestTheSuggestedCommandRepeatsEveryFlagOfThePlan(t *testing.T) {
	t.Parallel()
	play(t, func(s *scene) {
		// The tenant's name looks like the value of a flag that is off.
		web := sandbox.Template("web", ours, 100)
		web.Labels[sandbox.TenantLabel] = "false"
		s.must(s.Deploy(s.ctx, sandbox.Deployment(namespace, 2, web)))
		s.awaitReady("web", 2)
		s.addZones("b")
		flags := []string{"--namespace default", "--tenant false", "--goals spread,nodes", "--remote-storage x.example.com,y.example.com", "--delete-emptydir-data", "--max-moves 3", "--min-age 1m0s"}

		s.plugin(noFault, strings.Fields("rebalance "+strings.Join(flags, " "))...).expectExit(0, flags...)
	})
}
