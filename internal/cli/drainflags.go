package cli

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/phrase"
	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/rebalance/plan"
)

const dryRunOnServer = "server"

// kubectlFlags has the flags that runbooks pass to kubectl drain. They mean the same here.
type kubectlFlags struct {
	dryRun, podSelector                 string
	gracePeriod, skipWait               int64
	ignoresDaemonSets, disablesEviction bool
}

func (k *kubectlFlags) addKubectlFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&k.dryRun, "dry-run", "none", "With client, only show the plan. With server, also have the API server check the cordon and the evictions")
	flags.Lookup("dry-run").NoOptDefVal = "client"
	flags.StringVar(&k.podSelector, "pod-selector", "", "Move only the pods that have these labels")
	flags.Int64Var(&k.gracePeriod, "grace-period", -1, "The seconds that each evicted pod has to end. If it is negative, the pod's own period counts")
	flags.Int64Var(&k.skipWait, "skip-wait-for-delete-timeout", 0, "Leave behind the pods that should have ended more than this many seconds ago")
	flags.BoolVar(&k.ignoresDaemonSets, "ignore-daemonsets", true, "Leave DaemonSets' pods on the nodes. If it is false, they are an error")
	flags.BoolVar(&k.disablesEviction, "disable-eviction", false, "Is refused, since it would bypass disruption budgets")
	complete(cmd, "dry-run", cobra.FixedCompletions([]string{"none", "client", dryRunOnServer}, cobra.ShellCompDirectiveNoFileComp))
}

// isForReal reports whether this is no dry run. As in kubectl, "false" is an old spelling of "none".
func (k *kubectlFlags) isForReal() bool { return k.dryRun == "none" || k.dryRun == "false" }

func (k *kubectlFlags) validate() error {
	switch {
	case k.disablesEviction:
		return errors.New("--disable-eviction would bypass the disruption budgets that keep workloads up; leave it out, since a Deployment's pod gets its replacement first and so passes a budget that blocks kubectl drain")
	case !k.isForReal() && !slices.Contains([]string{"client", "true", dryRunOnServer}, k.dryRun):
		return fmt.Errorf("--dry-run cannot be %q; choose from none, client, server", k.dryRun)
	}
	return nil
}

// scope returns the planner's options for the flags that say which pods a drain moves and waits for.
func (k *kubectlFlags) scope() (plan.DrainOptions, error) {
	selector, err := labels.Parse(k.podSelector)
	if err != nil {
		return plan.DrainOptions{}, fmt.Errorf("--pod-selector must be like app=web,tier!=db: %w", err)
	}
	// The cap keeps a huge number of seconds from overflowing a Duration.
	const secondsInYear = 365 * 24 * 60 * 60
	skipsAfter := time.Duration(min(max(0, k.skipWait), secondsInYear)) * time.Second
	return plan.DrainOptions{Selector: selector, SkipsAfter: skipsAfter, Patience: plan.ForWhatIsLikely}, nil
}

// checkDaemonSets returns an error if --ignore-daemonsets is false, and the drain selects a DaemonSet's pod.
func (k *kubectlFlags) checkDaemonSets(p drainPlan) error {
	if k.ignoresDaemonSets {
		return nil
	}
	var names []string
	for _, pod := range world.All[*v1.Pod](p.world) {
		isOnDrainedNode := slices.Contains(p.Nodes, pod.Spec.NodeName) && !placement.IsLeaving(pod)
		if isOnDrainedNode && workload.Of(pod).Kind == workload.DaemonSet && p.Options.Selector.Matches(labels.Set(pod.Labels)) {
			names = append(names, pod.Namespace+"/"+pod.Name)
		}
	}
	if len(names) > 0 {
		return fmt.Errorf("the nodes have DaemonSets' pods, which cannot leave: %s; leave --ignore-daemonsets=false out", phrase.List(names))
	}
	return nil
}
