package audit

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	deploymentutil "k8s.io/kubernetes/pkg/controller/deployment/util"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	schedutil "k8s.io/kubernetes/pkg/scheduler/util"
	"k8s.io/utils/ptr"

	"github.com/spreadpack/spreadpack/internal/diagnose"
	"github.com/spreadpack/spreadpack/internal/workload"
	"github.com/spreadpack/spreadpack/internal/world"
)

// Trying a rollout takes a pass over all nodes and pods, so trying every one would
// make the audit quadratic. The tries stop at this many nodes and pods in all,
// which a small cluster never reaches, but never before minTries.
const (
	tryBudget = 250_000
	minTries  = 20
)

// A suspect is a Deployment with hard rules, which must add a pod before it may
// remove one.
type suspect struct {
	*appsv1.Deployment
	// spare is how many domains its tightest rule has left. It only decides which
	// suspects the scheduler is asked about first.
	spare int
}

// considerRollout records the workload if it is a suspect.
func (a *auditor) considerRollout(ctx context.Context, w workload.ID, pods []*v1.Pod) error {
	if w.Kind != workload.Deployment {
		return nil
	}
	if why := a.Lacks("deployments"); why != "" {
		a.Note("Rollouts were not checked for deadlocks, because %s.", why)
	}
	d, hosts := world.Get[*appsv1.Deployment](a.World, w.Namespace, w.Name), a.hostsOf(pods)
	if d == nil || !deploymentutil.IsRollingUpdate(d) || len(hosts) > workload.BudgetOf(d).MinAvailable() {
		return nil
	}
	reach, err := a.reachOf(ctx, pods)
	if err != nil {
		return err
	}
	// A rule that only the old pods have repels the new ones too.
	keys := exclusiveKeys(&d.Spec.Template.Spec)
	for _, pod := range pods {
		keys.Insert(exclusiveKeys(&pod.Spec).UnsortedList()...)
	}
	var spares []int
	for key := range keys {
		spares = append(spares, reach.spare(key, hosts))
	}
	for _, c := range d.Spec.Template.Spec.TopologySpreadConstraints {
		switch usable := reach.labelled(c.TopologyKey).Len(); {
		case c.WhenUnsatisfiable != v1.DoNotSchedule:
		case usable < a.everywhere.labelled(c.TopologyKey).Len() || usable < int(ptr.Deref(c.MinDomains, 0)):
			// A domain that stays empty caps all the others.
			spares = append(spares, reach.spare(c.TopologyKey, hosts))
		default:
			spares = append(spares, math.MaxInt)
		}
	}
	if a.claimWith(v1.ReadWriteOncePod, pods) != nil || len(spares) > 0 && len(hosts) < len(pods) {
		spares = append(spares, 0)
	}
	if len(spares) > 0 {
		a.suspects = append(a.suspects, suspect{d, slices.Min(spares)})
	}
	return nil
}

// exclusiveKeys returns the topology keys in whose domains a pod may not meet one
// of another revision.
func exclusiveKeys(spec *v1.PodSpec) sets.Set[string] {
	keys := sets.New[string]()
	if spec.HostNetwork || len(schedutil.GetHostPorts(&v1.Pod{Spec: *spec})) > 0 {
		keys.Insert(v1.LabelHostname)
	}
	if spec.Affinity != nil && spec.Affinity.PodAntiAffinity != nil {
		for _, term := range spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
			if !slices.Contains(term.MatchLabelKeys, appsv1.DefaultDeploymentUniqueLabelKey) {
				keys.Insert(term.TopologyKey)
			}
		}
	}
	return keys
}

// checkRollouts asks the scheduler for the first pod of each suspect's next revision.
func (a *auditor) checkRollouts(ctx context.Context, clusterSize int, progress func(string)) error {
	slices.SortStableFunc(a.suspects, func(a, b suspect) int { return cmp.Compare(a.spare, b.spare) })
	tries := min(len(a.suspects), max(minTries, tryBudget/max(1, clusterSize)))
	for i, s := range a.suspects[:tries] {
		progress(fmt.Sprintf("Trying rollout %d of %d", i+1, tries))
		if err := a.tryRollout(ctx, s); err != nil {
			return fmt.Errorf("%s: %w", s.workload(), err)
		}
	}
	for _, s := range a.suspects[tries:] {
		if s.spare == 0 {
			a.advise("RolloutNotTried", s.workload(),
				"Its hard rules seem to leave no room for a new revision, but there were too many such Deployments to try each.",
				"Audit its namespace alone, or pass its manifest to simulate.")
		}
	}
	return nil
}

func (s suspect) workload() workload.ID {
	return workload.ID{Kind: workload.Deployment, Namespace: s.Namespace, Name: s.Name}
}

func (a *auditor) tryRollout(ctx context.Context, s suspect) error {
	next := workload.NextRevision(workload.Deployment, s.Deployment)
	pod, err := a.NewPod(ctx, s.Namespace, s.Name+"-next", &next.Spec.Template, workload.OwnedBy(next))
	if err != nil {
		a.Note("The next rollout of %s was not checked: %v", s.workload(), err)
		return nil
	}
	causes, _, err := diagnose.Pending(ctx, a.World, pod)
	// A lack of room is no rule, and is what an autoscaler ends.
	if i := slices.IndexFunc(causes, func(c diagnose.Cause) bool { return c.Deadlock && c.Type != names.NodeResourcesFit }); i >= 0 {
		a.find("RolloutDeadlock", s.workload(), "A new revision's first pod would fit nowhere. "+causes[i].Detail, causes[i].Fix)
	}
	return err
}
