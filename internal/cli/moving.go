package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	v1 "k8s.io/api/core/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/spreadpack/spreadpack/internal/access"
	"github.com/spreadpack/spreadpack/internal/cli/render"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/move"
	"github.com/spreadpack/spreadpack/internal/rebalance/candidate"
	"github.com/spreadpack/spreadpack/internal/rebalance/execute"
)

// maxIdlePlans is how many plans in a row may end before any of their moves is made.
const maxIdlePlans = 5

const emptyDirUsage = "Move pods although they lose an emptyDir on disk"

// moving has the options that drain and rebalance share.
type moving struct {
	*options
	yes         bool
	minReady    time.Duration
	parallel    int
	permissions candidate.Permissions
}

// validate checks the shared flags. writes is whether this run would change the cluster.
func (o *moving) validate(writes bool) error {
	switch {
	case o.minReady < 0 || o.minReady > 24*time.Hour:
		return errors.New("--min-ready must be from 0s to 24h")
	case o.parallel < 1:
		return errors.New("--parallel must be 1 or more")
	case writes && o.output != "" && !o.yes:
		return errors.New("with -o there is no plan to show before asking; pass --yes, or leave -o out")
	}
	return nil
}

func (o *moving) newExecutor() (*execute.Executor, error) {
	config, err := o.restConfig()
	if err != nil {
		return nil, err
	}
	client, err := execute.NewClient(config, "kubectl-spreadpack")
	return &execute.Executor{Client: client, Parallel: o.parallel, DrainParallel: o.parallel, Patience: access.Patience}, err
}

// confirm asks the user, unless --yes is given, and returns nil for a yes. Any other answer gives
// errFindings, and so exit code 1. No answer at all, as in a script, is an error.
func (o *moving) confirm(question string) error {
	o.progress.stop()
	if o.yes {
		return nil
	}
	fmt.Fprintf(o.ErrOut, "\n%s [y/N] ", question)
	answer, err := bufio.NewReader(o.In).ReadString('\n')
	answer = strings.ToLower(strings.TrimSpace(answer))
	switch {
	case answer == "y" || answer == "yes":
		return nil
	case answer == "" && err != nil:
		fmt.Fprintln(o.ErrOut)
		return errors.New("there was no answer on standard input, and nothing was moved; pass --yes to go ahead without asking")
	}
	fmt.Fprintln(o.ErrOut, "Nothing was moved.")
	return errFindings
}

// untilInterrupted returns a context that the first signal cancels, so that open moves can be undone before
// the process ends. A second signal ends the process at once.
func untilInterrupted(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	// A closed pipe must not end the run. SIGPIPE is ignored, not caught, since a dropped connection raises it too.
	signal.Ignore(syscall.SIGPIPE)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}

// A tally prints and counts the notices in which an executor says what becomes of its moves.
type tally struct {
	executor *execute.Executor
	log      io.Writer

	// plans counts all plans so far, and idlePlans the latest plans in a row that have come to nothing.
	plans, idlePlans int
	// total is how many moves there will have been, by the latest plan.
	total int
	// results counts all notices by their result. finished and endedElsewhere keep the notices with those results.
	results                  map[move.Result]int
	finished, endedElsewhere []execute.Notice
}

// newTally returns a tally, and makes it the receiver of the executor's notices.
func newTally(executor *execute.Executor, log io.Writer) *tally {
	t := &tally{executor: executor, log: log, results: map[move.Result]int{}}
	executor.Tell = t.hear
	return t
}

// hear counts a notice about a move, and prints it after a counter such as "[3/8]".
func (t *tally) hear(n execute.Notice) {
	t.results[n.Result]++
	switch n.Result {
	case move.Finished:
		t.finished = append(t.finished, n)
	case move.EndedElsewhere:
		t.endedElsewhere = append(t.endedElsewhere, n)
	}
	fmt.Fprintf(t.log, "[%d/%d] %s\n", len(t.finished), max(len(t.finished), t.total), render.Notice(n))
}

// noteEnd takes the outcome of a plan, and prints why the plan was cut short, if it was. It also counts the idle
// plans in a row: those that met a setback, brought no move to a definite result, and left none open.
func (t *tally) noteEnd(last execute.Outcome) {
	ended := last.Results
	// A denied or failed move is progress too, in that it has a definite result.
	hasProgressed := ended[move.Finished]+ended[move.EndedElsewhere]+ended[move.Denied]+ended[move.Failed] > 0
	// A surprise is a difference between the cluster and the plan, which has kept moves from beginning.
	wasSetBack := last.Surprise != nil || ended[move.Undone]+ended[move.LeftOpen] > 0
	switch {
	case hasProgressed:
		t.idlePlans = 0
	case wasSetBack && !t.executor.HasOpenMoves():
		t.idlePlans++
	}
	if last.Surprise != nil {
		fmt.Fprintln(t.log, "Planning again: "+render.Surprise(last.Surprise))
	}
}

// isStuck reports whether so many plans in a row have come to nothing that the verb should give up.
func (t *tally) isStuck() bool { return t.idlePlans >= maxIdlePlans }

// relapsed counts the new pods that took over from a ready one, and have failed since.
func (t *tally) relapsed(w *world.World) (count int) {
	for _, notice := range t.finished {
		if notice.Replacement == nil || !podutil.IsPodReady(notice.Evicted) {
			continue
		}
		pod := world.Get[*v1.Pod](w, notice.Replacement.Namespace, notice.Replacement.Name)
		if pod != nil && pod.UID == notice.Replacement.UID && pod.DeletionTimestamp == nil && candidate.Failing(pod) != "" {
			count++
		}
	}
	return count
}
