package render

import (
	"cmp"
	"fmt"

	"github.com/spreadpack/spreadpack/internal/move"
	"github.com/spreadpack/spreadpack/internal/phrase"
	"github.com/spreadpack/spreadpack/internal/rebalance/execute"
	"github.com/spreadpack/spreadpack/internal/rebalance/plan"
)

// Notice returns the line of progress for one event of a move, such as "shop/web-1  a → b  restarted".
func Notice(n execute.Notice) string {
	var status string
	switch n.Result {
	case move.Begun:
		status = map[plan.Way]string{plan.ByNewPodFirst: "starting a new pod", plan.ByRestart: "restarting", plan.ByEviction: "taking it away"}[n.Way]
	case move.Resumed:
		status = "resuming an open move"
	case move.Waiting:
		status = "waiting: " + n.Why
	case move.Finished:
		moved := fmt.Sprintf("moved, with %d of %d ready before the eviction", n.Ready, n.Wanted)
		status = map[plan.Way]string{plan.ByNewPodFirst: moved, plan.ByRestart: "restarted", plan.ByEviction: "taken away"}[n.Way]
		if n.LostZone != "" {
			status += "; its workload now has no pod in the zone " + n.LostZone
		}
	case move.Failed:
		status = "the restart has failed, because " + n.Why
	case move.Unwatched:
		status = "already evicted, so its controller starts the new pod unwatched"
	case move.Undone:
		status = "undone, because " + n.Why
	case move.EndedElsewhere:
		status = "someone else has ended the move"
	case move.LeftOpen:
		status = "left open, as it cannot be undone now; the next run, or SpreadPack's scheduler, evicts the pod once its Deployment is available"
		status = withDetail(status, n.Why)
	case move.Denied:
		status = "not begun, because of an error in " + n.Why
	}
	// A notice that names no pod has no route either.
	if n.Pod.Name == "" {
		return Printable(status)
	}
	return Printable(fmt.Sprintf("%s  %s → %s  %s", n.Pod, n.From, cmp.Or(n.To, "nowhere"), status))
}

// Surprise returns why a plan was ended.
func Surprise(s *execute.Surprise) string {
	why := s.Why
	if s.Reason != "" {
		why = withDetail(s.Reason.What(), s.Detail)
	}
	if s.Owner.Name != "" {
		why = s.Owner.String() + ": " + why
	}
	return Printable(why)
}

// Awaited returns a line that says what a drain waits for.
func Awaited(decisions []plan.Decision) string {
	var names []string
	for _, decision := range decisions {
		names = append(names, withDetail(podOf(decision), withDetail(decision.Hold.Reason.What(), decision.Hold.Detail)))
	}
	return Printable("Waiting for " + phrase.List(names))
}
