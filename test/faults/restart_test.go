package faults

import (
	"net/http"
	"testing"
	"time"

	"github.com/spreadpack/spreadpack/internal/move"
	"github.com/spreadpack/spreadpack/internal/rebalance/plan"
)

// restartsDue puts all three pods of db on a-1. It has no budget to protect it.
func (s *scene) restartsDue() {
	s.database("db", 3)
	s.addZones("b")
}

func TestTheFirstSuccessorThatFailsStopsItsWorkloadsRestarts(t *testing.T) {
	t.Parallel()
	for why, status := range map[string]string{"its container app exited with code 3": crashed, "did not stay ready": unready} {
		playCase(t, why, func(s *scene) {
			s.restartsDue()
			drainer := s.drain(noFault, "a-1", "--allow=restart")
			drainer.awaitText("must stay so")
			pass(plan.DefaultMinReady - 2*time.Second)

			s.report(s.awaitNewPod(), status)

			drainer.expectExit(1, "the restart has failed", why, "A restart has failed: 2 pods")
			s.expectOneAtATime(1)
			s.expectEvent("RestartFailed")
		})
	}
}

func TestASuccessorThatNeverStartsStopsItsWorkloadsRestarts(t *testing.T) {
	t.Parallel()
	play(t, func(s *scene) {
		s.restartsDue()
		s.Stall(namespace)
		start := time.Now()
		drainer := s.drain(noFault, "a-1", "--allow=restart")

		pass(move.StartLimit)
		drainer.awaitText("no new pod was ready by the deadline")

		const gracePeriod = 30 * time.Second
		s.expectTook(start, gracePeriod+move.StartLimit+plan.DefaultMinReady)
		drainer.expectExit(1, "Lacks a proven successor")
		s.expectOneAtATime(1)
	})
}

func TestOneWorkloadsFailingRestartHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		write string
		code  int
	}{
		"its claims get 403":    {patchOfPod, http.StatusForbidden},
		"its claims get 409":    {patchOfPod, http.StatusConflict},
		"its claims get 503":    {patchOfPod, http.StatusServiceUnavailable},
		"its evictions get 403": {eviction, http.StatusForbidden},
		"its evictions get 409": {eviction, http.StatusConflict},
		"its evictions get 429": {eviction, http.StatusTooManyRequests},
		"its evictions get 503": {eviction, http.StatusServiceUnavailable},
	} {
		playCase(t, name, func(s *scene) {
			// Its name comes first, and the restarts of a namespace take turns.
			s.database("a-hooked", 2)
			s.restartsDue()

			s.drain(failing(tc.code, writeOf(tc.write, "a-hooked")), "a-1", "--allow=restart").
				expectExit(1, "not begun, because", "restarted 3", "has denied its move: 2 pods")

			s.expectZones("a-hooked", map[string]int{"a": 2})
			s.expectOneAtATime(3)
		})
	}
}

func TestRestartsWhoseAnswersAreAllLostAreMadeOnce(t *testing.T) {
	t.Parallel()
	play(t, func(s *scene) {
		s.restartsDue()

		s.drain(unanswered(func(c call) bool { return c.isWrite && c.what != "patch nodes" }), "a-1", "--allow=restart").expectExit(0, "restarted 3")

		s.expectOneAtATime(3)
	})
}

func TestTheCountOfMovesIncludesARestartThatIsOpen(t *testing.T) {
	t.Parallel()
	play(t, func(s *scene) {
		s.restartsDue()

		s.drain(noFault, "a-1", "--allow=restart").expectExit(0, "[1/3] default/db-0", "[2/3] default/db-1 a-1 → b-1 restarted")
	})
}

func TestAConflictDoesNotHideWhyARestartWasGivenUp(t *testing.T) {
	t.Parallel()
	play(t, func(s *scene) {
		s.restartsDue()
		patches := 0
		drainer := s.drain(func(c call, send func() (*http.Response, error)) (*http.Response, error) {
			if c.what == eviction {
				return status(http.StatusTooManyRequests)
			}
			if writeOf(patchOfPod, "db")(c) {
				patches++
				// The first patch claims the pod, and the second takes the claim off.
				if patches == 2 {
					return status(http.StatusConflict)
				}
			}
			return send()
		}, "a-1", "--allow=restart")

		drainer.expectExit(1, "has denied its move")
		if drainer.says("its claim lapsed") {
			t.Errorf("it has claimed the pod again:\n%s", drainer.log())
		}
	})
}
