package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	v1 "k8s.io/api/core/v1"

	"github.com/spreadpack/spreadpack/internal/cli/render"
	"github.com/spreadpack/spreadpack/internal/cluster/diagnose"
	"github.com/spreadpack/spreadpack/internal/cluster/price"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/rebalance/candidate"
	"github.com/spreadpack/spreadpack/internal/rebalance/execute"
	"github.com/spreadpack/spreadpack/internal/rebalance/keep"
	"github.com/spreadpack/spreadpack/internal/rebalance/plan"
)

// rebalanceOptions has the flags of rebalance.
type rebalanceOptions struct {
	moving
	allNamespaces bool
	tenant        string
	goals         []string
	maxMoves      int
	minAge        time.Duration
	apply         bool
	prices        string
	reserve       keep.Reserve
	remoteStorage []string
}

// newRebalance returns the rebalance command.
func newRebalance(shared *options) *cobra.Command {
	o := &rebalanceOptions{moving: moving{options: shared}}
	cmd := &cobra.Command{
		Use:   "rebalance [--apply]",
		Short: "Plan, or make, the moves that win back zones and empty spare nodes",
		Long: `Plans the moves that give workloads their zones and pools back, and that empty
spare nodes. Without --apply it only reads.

A move starts the new pod on the chosen node, and evicts the old one once the new one
has stayed ready for --min-ready. Ctrl-C undoes the open moves; after a crash, the next run resumes them.`,
		Example: `  # What would move, and what would it gain?
  kubectl spreadpack rebalance -A

  # Make the moves, but only those that win back zones and pools
  kubectl spreadpack rebalance -A --goals spread --apply`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return o.run(cmd) },
	}
	flags := cmd.Flags()
	flags.BoolVarP(&o.allNamespaces, "all-namespaces", "A", false, "Move pods of all namespaces")
	flags.StringVar(&o.tenant, "tenant", "", "Move only this tenant's pods")
	flags.StringSliceVar(&o.goals, "goals", plan.Names(plan.DefaultGoals()), "What to move pods for: "+strings.Join(plan.Names(plan.AllGoals()), ", "))
	flags.IntVar(&o.maxMoves, "max-moves", 0, "The most moves to make (default: no limit)")
	flags.DurationVar(&o.minAge, "min-age", plan.DefaultMinAge, "Leave younger pods alone")
	flags.StringVar((*string)(&o.permissions.Allow), "allow", string(candidate.AllowNone), "With restart, evict pods that cannot have a surge pod to spread their workload, while another replica serves")
	flags.BoolVar(&o.permissions.DeletesEmptyDirs, "delete-emptydir-data", false, emptyDirUsage)
	flags.BoolVar(&o.apply, "apply", false, "Make the moves")
	flags.BoolVarP(&o.yes, "yes", "y", false, "With --apply, do not ask first")
	flags.DurationVar(&o.minReady, "min-ready", plan.DefaultMinReady, "With --apply, how long a new pod must stay ready before the old one is evicted")
	flags.IntVar(&o.parallel, "parallel", execute.DefaultParallel, "With --apply, the most moves that may be open in the cluster")
	addMachineFlags(cmd, &o.prices, &o.remoteStorage, &o.reserve, keep.ReserveNone, "With zone or node, do not empty the nodes that such a loss would need")
	complete(cmd, "goals", cobra.FixedCompletions(plan.Names(plan.AllGoals()), cobra.ShellCompDirectiveNoFileComp))
	complete(cmd, "allow", cobra.FixedCompletions(candidate.ConsentsUpTo(candidate.AllowRestart), cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

func (o *rebalanceOptions) validate() error {
	switch {
	case o.maxMoves < 0:
		return errors.New("--max-moves must be 0 or more; leave it out for no limit")
	case o.minAge < 0:
		return errors.New("--min-age must be 0s or more")
	case o.yes && !o.apply:
		return errors.New("--yes goes with --apply; pass both to make the moves, or neither to see the plan")
	case o.apply && !o.isLive():
		return errors.New("--apply needs a live cluster; leave --snapshot out")
	}
	return errors.Join(o.moving.validate(o.apply), o.permissions.Allow.Validate(candidate.AllowRestart), o.reserve.Validate())
}

// run checks the flags and makes a plan. With --apply it carries the plan out, and otherwise it prints it.
func (o *rebalanceOptions) run(cmd *cobra.Command) error {
	// A script's unset variable must not widen the moves from one tenant to all.
	if cmd.Flags().Changed("tenant") && o.tenant == "" {
		return errors.New("--tenant is empty; name a tenant, or leave it out to move the pods of all tenants")
	}
	goals, err := plan.ParseGoals(o.goals)
	prices, pricesErr := price.ReadFile(o.prices)
	if err := errors.Join(err, pricesErr, o.validate()); err != nil {
		return err
	}
	wanted := plan.Options{
		Goals: goals, MaxMoves: plan.Unlimited, Prices: prices, Reserve: o.reserve, RemoteStorage: o.remoteStorage, Progress: o.progress.step,
		Limits: candidate.Limits{MinAge: o.minAge, MinReady: o.minReady, Permissions: o.permissions},
	}
	if cmd.Flags().Changed("max-moves") {
		wanted.MaxMoves = o.maxMoves
	}
	first, err := o.plan(cmd.Context(), wanted)
	if err != nil {
		return err
	}
	if o.apply {
		return o.applyPlans(cmd.Context(), first)
	}
	defer first.close()
	answer := &render.Rebalancing{Report: first.Report}
	if o.isLive() {
		answer.Apply = o.applyArgs(cmd)
	}
	out, err := o.outputFor(first.world).Rebalancing(answer)
	return o.write(out, err, true)
}

// applyArgs returns the command that carries out the plan that was asked for. It repeats every
// flag of the verb that was given, since any of them can change the plan.
func (o *rebalanceOptions) applyArgs(cmd *cobra.Command) []string {
	args := []string{"rebalance", "--apply"}
	if o.allNamespaces {
		args = append(args, "-A")
	}
	if cmd.Flags().Changed("namespace") {
		args = append(args, "--namespace", *o.kube.Namespace)
	}
	cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		list, isList := flag.Value.(pflag.SliceValue)
		switch {
		case !flag.Changed || flag.Name == "all-namespaces":
			// The flag was not given, or has been added above as -A.
		case flag.Value.Type() == "bool":
			if flag.Value.String() == "true" {
				args = append(args, "--"+flag.Name)
			}
		case isList:
			args = append(args, "--"+flag.Name, strings.Join(list.GetSlice(), ","))
		default:
			args = append(args, "--"+flag.Name, flag.Value.String())
		}
	})
	return args
}

// planned is a plan, with what it was made from.
type planned struct {
	*plan.Report
	world   *world.World
	options plan.Options
	// close ends the world.
	close func()
}

// plan reads the cluster, and plans the moves of the pods that -n, -A and --tenant select. The caller must close the plan, which stops its world.
func (o *rebalanceOptions) plan(ctx context.Context, wanted plan.Options) (p planned, err error) {
	// The world lives as long as this context, so on success it is the plan's close that cancels it.
	ctx, cancel := context.WithCancel(ctx)
	defer func() {
		if err != nil {
			cancel()
		}
	}()
	cluster, namespace, err := o.readClusterToShrink(ctx, wanted.Prices)
	if err != nil {
		return planned{}, err
	}
	if o.allNamespaces {
		namespace = ""
	}
	wanted.Covers = func(pod *v1.Pod) bool {
		if namespace != "" && pod.Namespace != namespace {
			return false
		}
		policy := cluster.SpreadProfile(placement.SchedulerOf(pod)).Policy
		return o.tenant == "" || policy.Tenant(pod) == o.tenant
	}
	if err := o.checkScope(cluster, namespace, wanted.Covers); err != nil {
		return planned{}, err
	}
	wanted.Now = o.now(cluster)
	report, err := plan.Plan(ctx, cluster, wanted)
	return planned{report, cluster, wanted, cancel}, err
}

// checkScope returns an error if covers selects no pod, and the namespace or the tenant may be misspelt. Otherwise
// a typo would look like a cluster with nothing to gain. For a namespace that is only empty, it adds a note.
func (o *rebalanceOptions) checkScope(cluster *world.World, namespace string, covers func(*v1.Pod) bool) error {
	if slices.ContainsFunc(world.All[*v1.Pod](cluster), covers) {
		return nil
	}
	knowsNamespaces := cluster.Lacks("namespaces") == ""
	switch {
	case namespace != "" && knowsNamespaces && world.Get[*v1.Namespace](cluster, "", namespace) == nil:
		return fmt.Errorf("there is no namespace %q; -A takes all of them", namespace)
	case o.tenant != "" && namespace != "":
		return fmt.Errorf("the namespace %s has no pod of the tenant %q; -A takes all namespaces", namespace, o.tenant)
	case o.tenant != "":
		return fmt.Errorf("there is no pod of the tenant %q; kubectl spreadpack audit -A lists the tenants", o.tenant)
	case namespace != "":
		cluster.Note("The namespace %s has no pods; -A takes all namespaces.", namespace)
	}
	return nil
}

// now returns the current time for a live cluster. For a snapshot it returns the snapshot's own time,
// so that a file always gives the same answer.
func (o *options) now(cluster *world.World) time.Time {
	if !o.isLive() {
		return diagnose.FindSchedulers(cluster).Now()
	}
	return time.Now()
}
