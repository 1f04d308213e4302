package faults

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/test/internal/sandbox"
)

// settle is the default of --settle, and slack is the longest that a move then takes to be planned and made.
const settle, slack = 10 * time.Minute, 2 * time.Minute

func (s *scene) awaitOpenMove() {
	s.t.Helper()
	s.until("a move to be open", func() bool { return len(s.layout().Where(placement.IsMarked).Pods) > 0 })
}

func TestTheRebalancerMovesOnlyForAGainThatHasLasted(t *testing.T) {
	t.Parallel()
	play(t, func(s *scene) {
		s.oneMoveDue()
		s.rebalancer(noFault)

		// The gain goes away for a while, so its wait starts again.
		pass(settle - slack)
		s.must(s.Cordon(s.ctx, "b-1", true))
		pass(slack)
		s.must(s.Cordon(s.ctx, "b-1", false))
		pass(settle - 2*time.Second)
		s.expectZones("web", map[string]int{"a": 2})

		pass(slack)
		s.expectZones("web", map[string]int{"a": 1, "b": 1})
		s.expectNoDip(1)
	})
}

func TestTheRebalancerKeepsToItsMovesForEachHour(t *testing.T) {
	t.Parallel()
	play(t, func(s *scene) {
		for i := range 3 {
			s.deploy(fmt.Sprint("app-", i), ours, 2)
		}
		s.addZones("b")
		s.rebalancer(noFault, "--max-moves-per-hour=2", "--settle=0s")
		moved := func() int { return len(s.layout().On("b-1").Pods) }

		pass(time.Hour - time.Second)
		inFirstHour := moved()
		pass(slack)

		if inFirstHour != 2 || moved() != 3 {
			t.Errorf("it has made %d moves in the first hour and %d just after it, want 2 and 3", inFirstHour, moved())
		}
		s.expectEvent("HeldBack")
		s.expectNoDip(3)
	})
}

// A bubble's clock starts at midnight UTC on a Saturday.
func TestTheRebalancerEmptiesANodeOnlyOnceItsWindowOpens(t *testing.T) {
	t.Parallel()
	play(t, func(s *scene) {
		opens := time.Now().Add(40 * time.Minute)
		s.deploy("api", ours, 1)
		s.must(s.AddNodes(s.ctx, sandbox.Node("a-2", "a", "", 4)))
		s.must(s.Cordon(s.ctx, "a-1", true))
		pass(time.Second)
		s.deploy("web", ours, 1)
		s.must(s.Cordon(s.ctx, "a-1", false))
		s.addZones()
		s.rebalancer(noFault, "--window=Sat 01:40-03:00 Europe/Berlin")
		inUse := func() int { return len(s.layout().PerNode()) }

		pass(time.Until(opens) - time.Second)
		atFirst := inUse()
		pass(slack)

		if atFirst != 2 || inUse() != 1 {
			t.Errorf("%d nodes were in use before the window and %d in it, want 2 and 1", atFirst, inUse())
		}
		s.expectNoDip(1)
	})
}

func TestAStandbyFinishesTheMoveOfALeaderThatWasKilled(t *testing.T) {
	t.Parallel()
	play(t, func(s *scene) {
		s.oneMoveDue()
		leader := s.rebalancer(noFault, "--settle=0s")
		s.awaitOpenMove()
		// The standby's own gains have not settled, so it can only take the move up.
		standby := s.rebalancer(noFault)

		leader.kill()

		pass(slack)
		s.expectZones("web", map[string]int{"a": 1, "b": 1})
		s.expectNoDip(1)
		if !standby.says(`"result"="resumed"`) {
			t.Errorf("the standby has not resumed the move:\n%s", standby.log())
		}
	})
}

func TestALeaderThatCannotRenewItsLeaseUndoesItsMoveAndExits(t *testing.T) {
	t.Parallel()
	play(t, func(s *scene) {
		s.oneMoveDue()
		isRenewalInAMove := func(c call) bool {
			return c.what == "update leases" && len(s.layout().Where(placement.IsMarked).Pods) > 0
		}

		s.rebalancer(failing(http.StatusServiceUnavailable, isRenewalInAMove), "--settle=0s").expectExit(1, "lost the lease")

		s.expectUndone()
	})
}

func TestTheRebalancerGoesOnAfterALongOutage(t *testing.T) {
	t.Parallel()
	for _, at := range []string{"list nodes", patchOfPod, eviction} {
		playCase(t, "from its first "+strings.ReplaceAll(at, "/", " "), func(s *scene) {
			s.oneMoveDue()
			const length = 5 * time.Minute
			// A leader would exit, and its kubelet would start it again. The harder case is a process that lives on.
			r := s.rebalancer(outage(length, func(c call) bool { return c.what == at }), "--settle=0s", "--leader-elect=false")

			pass(length + 2*slack)

			s.expectZones("web", map[string]int{"a": 1, "b": 1})
			s.expectNoDip(1)
			if !r.says("Could not rebalance") {
				s.t.Errorf("it has not logged the outage:\n%s", r.log())
			}
		})
	}
}
