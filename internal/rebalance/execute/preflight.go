package execute

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/spreadpack/spreadpack/internal/access"
	"github.com/spreadpack/spreadpack/internal/cluster/diagnose"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/move"
	"github.com/spreadpack/spreadpack/internal/phrase"
	"github.com/spreadpack/spreadpack/internal/rebalance/candidate"
	"github.com/spreadpack/spreadpack/internal/rebalance/plan"
)

// mustSee is what a plan must have been able to read, or it might move a pod that has to stay.
var mustSee = []string{
	"namespaces", "deployments", "replicasets", "services", "persistentvolumeclaims", "persistentvolumes", "leases",
	"poddisruptionbudgets", "horizontalpodautoscalers", "networkpolicies", "resourcequotas",
}

// mustSeeToRestart is what it takes besides to be sure that a successor has a place.
var mustSeeToRestart = []string{"statefulsets", "csinodes"}

// Preflight returns why a plan could not be carried out safely. It checks, in this order, that the plan could read all
// that matters, that the user has the rights, and that the schedulers run. It writes nothing.
// more is the cluster-wide rights that the caller needs besides.
func (e *Executor) Preflight(ctx context.Context, w *world.World, report *plan.Report, more ...access.Right) error {
	// unseen says, for each kind of object that matters, why it could not be read.
	var unseen error
	resources := mustSee
	if slices.ContainsFunc(report.Moves, func(m plan.Move) bool { return m.IsRestart }) {
		resources = slices.Concat(mustSee, mustSeeToRestart)
	}
	for _, resource := range resources {
		if why := w.Lacks(resource); why != "" {
			unseen = errors.Join(unseen, errors.New(why))
		}
	}
	if unseen != nil {
		return fmt.Errorf("it is not known which pods must stay; ask for what is missing:\n%w", unseen)
	}

	// needs has, for each method, the namespaces in which the user must have the rights for it.
	needs := needs{}
	// profiles has the schedulers that must run. steering has those that must also send a new pod to its target.
	profiles := sets.New[string]()
	steering := sets.New[string]()
	// The moves that are already under way will be resumed, which takes rights too.
	for _, open := range report.Open {
		needs.add(candidate.NewPodFirst, open.Owner.Namespace)
	}
	for _, planned := range report.Moves {
		needs.add(planned.Method, planned.Owner.Namespace)
		// A plain eviction has no target, and so needs no scheduler.
		if planned.To != "" {
			profiles.Insert(planned.Profile)
		}
		if !planned.Gain.IsDrain && !planned.IsRestart {
			steering.Insert(planned.Profile)
		}
	}
	if err := e.checkRights(ctx, needs, more...); err != nil || profiles.Len() == 0 {
		return err
	}
	schedulers := diagnose.FindSchedulers(w)
	for _, profile := range sets.List(profiles) {
		for _, cause := range schedulers.Unserved(profile) {
			// A missing lease proves nothing, since a scheduler that elects no leader has none.
			if down, isDown := cause.Fact.(diagnose.SchedulerDown); isDown && !down.Missing {
				return fmt.Errorf("the scheduler %q is down, so new pods would stay Pending; kubectl spreadpack audit -A says more", profile)
			}
		}
	}
	if steering.Len() == 0 {
		return nil
	}
	return move.AwaitLease(ctx, e, steering)
}

// needs is the namespaces in which each method is to be used.
type needs map[candidate.Method][]string

func (n needs) add(method candidate.Method, namespace string) {
	if !slices.Contains(n[method], namespace) {
		n[method] = append(n[method], namespace)
	}
}

// checkRights returns one error that lists every permission that the user lacks, of those that each method needs in its
// namespaces, and of the cluster-wide ones in more.
func (e *Executor) checkRights(ctx context.Context, needs needs, more ...access.Right) error {
	var missing []string
	ask := func(rights []access.Right, namespaces []string) error {
		for _, right := range rights {
			text, err := e.lacks(ctx, right, namespaces)
			if err != nil {
				return err
			}
			if text != "" && !slices.Contains(missing, text) {
				missing = append(missing, text)
			}
		}
		return nil
	}
	err := ask(more, nil)
	for method, namespaces := range needs {
		err = cmp.Or(err, ask(slices.Concat(rightsOfAll, movers[method].rights()), namespaces))
	}
	if err == nil && len(missing) > 0 {
		return errors.New("moving these pods takes permissions that you lack; ask for them:\n" + strings.Join(missing, "\n"))
	}
	return err
}

// lacks describes the verbs of a right that the user may not use, and where, or returns "". It asks about each
// namespace only if the right is not there for all of them.
func (e *Executor) lacks(ctx context.Context, right access.Right, namespaces []string) (string, error) {
	right, err := right.Lacking(ctx, e)
	if err != nil || len(right.Verbs) == 0 {
		return "", err
	}
	// Nodes are in no namespace.
	if right.Resource == "nodes" {
		return right.String() + " cluster-wide", nil
	}
	var denied []string
	for _, namespace := range namespaces {
		here := right
		here.Namespace = namespace
		if here, err = here.Lacking(ctx, e); err != nil {
			return "", err
		}
		if len(here.Verbs) > 0 {
			denied = append(denied, namespace)
		}
	}
	if len(denied) == 0 {
		return "", nil
	}
	return right.String() + " in the " + phrase.Named("namespace", denied), nil
}

// EditedMarks returns an error that says what to do about each mark that cannot be read, if there is any.
func EditedMarks(w *world.World, report *plan.Report) (all error) {
	for _, open := range report.Open {
		_, err := move.Read(world.Get[*v1.Pod](w, open.Owner.Namespace, open.Pod))
		all = errors.Join(all, err)
	}
	return all
}
