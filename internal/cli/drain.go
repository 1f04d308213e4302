package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/spreadpack/spreadpack/internal/cli/render"
	"github.com/spreadpack/spreadpack/internal/cluster/snapshot"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/rebalance/candidate"
	"github.com/spreadpack/spreadpack/internal/rebalance/plan"
)

// drainOptions has the flags of drain.
type drainOptions struct {
	moving
	kubectlFlags
	selector string
	timeout  time.Duration
}

// newDrain returns the drain command.
func newDrain(shared *options) *cobra.Command {
	o := &drainOptions{moving: moving{options: shared}}
	cmd := &cobra.Command{
		Use:   "drain (NODE... | -l SELECTOR)",
		Short: "Empty nodes, starting each new pod before the old one is evicted",
		Long: `Shows where each pod of some nodes would go, asks, cordons the nodes, and empties them.
It needs nothing installed in the cluster, works under any scheduler, and takes the flags of kubectl drain.

A Deployment's pod is evicted only once its replacement has stayed ready for --min-ready.
Other pods can only be restarted, and stay unless --allow says otherwise. Jobs are waited for.
Ctrl-C undoes the open moves, and a second run resumes.

Exit codes: 0 if only DaemonSet, mirror and finished pods remain and each new pod has proved
itself, 1 if not, 2 for errors.`,
		Example: `  # What would it take?
  kubectl spreadpack drain node-1 --dry-run

  # Empty a pool, and restart StatefulSets' pods while another replica serves
  kubectl spreadpack drain -l nodepool=old --allow restart`,
		ValidArgsFunction: o.completeNodes,
		RunE:              func(cmd *cobra.Command, nodes []string) error { return o.run(cmd, nodes) },
	}
	flags := cmd.Flags()
	flags.StringVarP(&o.selector, "selector", "l", "", "Drain the nodes that have these labels")
	flags.BoolVarP(&o.yes, "yes", "y", false, "Do not ask first")
	flags.StringVar((*string)(&o.permissions.Allow), "allow", string(candidate.AllowNone),
		"Evict pods that cannot have a surge pod: restart while another replica serves, downtime even if none does")
	flags.BoolVar(&o.permissions.DeletesEmptyDirs, "delete-emptydir-data", false, emptyDirUsage)
	flags.BoolVar(&o.permissions.Force, "force", false, "Evict pods that have no controller, and so are gone for good")
	flags.DurationVar(&o.timeout, "timeout", 0, "How long to go on before giving up (default: no limit)")
	flags.IntVar(&o.parallel, "parallel", 0, "The most moves that may be open at once (default: one for each workload)")
	flags.DurationVar(&o.minReady, "min-ready", plan.DefaultMinReady, "How long a new pod must stay ready to have proved itself")
	flags.Int64Var(&o.pageSize, "chunk-size", snapshot.DefaultPageSize, "Read long lists in chunks of this size; 0 reads each at once")
	o.addKubectlFlags(cmd)
	complete(cmd, "allow", cobra.FixedCompletions(candidate.ConsentsUpTo(candidate.AllowDowntime), cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

// writes reports whether this run may change the cluster, which neither a dry run nor a run on a snapshot does.
func (o *drainOptions) writes() bool { return o.isForReal() && o.isLive() }

// validate returns an error if the nodes and the flags do not make a valid drain.
func (o *drainOptions) validate(nodes []string) error {
	switch {
	case len(nodes) == 0 && strings.TrimSpace(o.selector) == "":
		return errors.New("name the nodes to drain, or select them with -l; kubectl get nodes lists them")
	case len(nodes) > 0 && o.selector != "":
		return errors.New("both nodes and -l are given; pass one or the other")
	case *o.kube.Namespace != "":
		return errors.New("a drain is about the pods of all namespaces; leave -n out")
	case o.timeout < 0:
		return errors.New("--timeout must be 0s or more; leave it out for no limit")
	case o.pageSize < 0:
		return errors.New("--chunk-size must be 0 or more")
	case o.dryRun == dryRunOnServer && !o.isLive():
		return errors.New("--dry-run=server needs a live cluster; leave --snapshot out")
	}
	return errors.Join(o.kubectlFlags.validate(), o.moving.validate(o.writes()), o.permissions.Allow.Validate(candidate.AllowDowntime))
}

// run plans the drain of the named or selected nodes, and carries it out. It only prints the plan in a dry run, on
// a snapshot, or if the drain may not begin, as when the other nodes lack room.
func (o *drainOptions) run(cmd *cobra.Command, names []string) error {
	if !cmd.Flags().Changed("parallel") {
		o.parallel = plan.Unlimited
	}
	selector, err := labels.Parse(o.selector)
	if err != nil {
		return fmt.Errorf("-l must be like nodepool=old,team!=shop: %w", err)
	}
	wanted := plan.Options{Limits: candidate.Limits{MinReady: o.minReady, Permissions: o.permissions}, Progress: o.progress.step}
	wanted.DrainOptions, err = o.scope()
	if err := cmp.Or(err, o.validate(names)); err != nil {
		return err
	}
	choose := func(w *world.World) ([]string, error) { return chooseNodes(w, names, selector) }
	// This is the plan that the user sees. carryOut makes further plans as the drain goes on.
	first, err := o.plan(cmd.Context(), o.readSnapshotWithPods, &wanted, choose)
	if err != nil {
		return err
	}
	defer first.close()
	if err := o.checkDaemonSets(first); err != nil {
		return err
	}
	answer := &render.Draining{Drainage: first.Drainage, ExpectedSeconds: int(first.Expected(o.parallel).Seconds())}
	if o.isLive() {
		// These are the arguments that would repeat this drain, for the commands that the output suggests.
		answer.Again = o.again(cmd.Flags(), first.Nodes)
	}
	if o.writes() && first.MayBegin() {
		return o.carryOut(cmd.Context(), first, answer)
	}
	if o.dryRun == dryRunOnServer {
		if err := o.tryOut(cmd.Context(), first); err != nil {
			return err
		}
	}
	out, err := o.outputFor(first.world).Draining(answer)
	return o.write(out, err, answer.IsWell())
}

// again returns the arguments that would repeat this drain, for commands that the output suggests. It leaves --yes out, so that the new run asks first.
func (o *drainOptions) again(flags *pflag.FlagSet, nodes []string) []string {
	args := slices.Concat([]string{"drain"}, nodes, o.permissions.Flags())
	for _, name := range []string{"timeout", "parallel", "min-ready", "pod-selector", "grace-period", "skip-wait-for-delete-timeout", "chunk-size"} {
		if flags.Changed(name) {
			args = append(args, "--"+name, flags.Lookup(name).Value.String())
		}
	}
	return args
}

// A drainPlan is a plan for emptying nodes, with what it was made from.
type drainPlan struct {
	*plan.Drainage
	world *world.World
	// close ends the world.
	close func()
}

// plan reads the cluster, and plans the drain of the nodes that choose returns. wanted is a pointer so that choose can
// add to it; plan itself sets its times. The caller must close the plan, which stops its world.
func (o *drainOptions) plan(ctx context.Context, read reader, wanted *plan.Options, choose func(*world.World) ([]string, error)) (_ drainPlan, err error) {
	// The world lives as long as this context, so on success it is the plan's close that cancels it.
	ctx, cancel := context.WithCancel(ctx)
	defer func() {
		if err != nil {
			cancel()
		}
	}()
	cluster, err := o.readWorld(ctx, read)
	if err != nil {
		return drainPlan{}, err
	}
	nodes, err := choose(cluster)
	if err != nil {
		return drainPlan{}, err
	}
	wanted.Now = o.now(cluster)
	// Since is when the drain began, so only its first plan sets that.
	wanted.Since = cmp.Or(wanted.Since, wanted.Now)
	drainage, err := plan.Drain(ctx, cluster, nodes, *wanted)
	if err != nil {
		return drainPlan{}, err
	}
	if why := cluster.Lacks("poddisruptionbudgets"); why != "" && len(drainage.Report.Moves) > 0 {
		cluster.Note("No pod was held back for its disruption budget, because %s.", why)
	}
	return drainPlan{drainage, cluster, cancel}, nil
}

// chooseNodes returns the named nodes or, if none is named, those that the selector matches. It fails if a
// name is unknown, nothing matches, or no other node would be left in service.
func chooseNodes(w *world.World, names []string, selector labels.Selector) ([]string, error) {
	chosen := sets.New[string]()
	for _, name := range names {
		// This is how "kubectl get nodes -o name" prints them.
		name = strings.TrimPrefix(name, "node/")
		if world.Get[*v1.Node](w, "", name) == nil {
			return nil, fmt.Errorf("there is no node %q; kubectl get nodes lists them", name)
		}
		chosen.Insert(name)
	}
	var hasOtherUsableNode bool
	for _, node := range world.All[*v1.Node](w) {
		if len(names) == 0 && selector.Matches(labels.Set(node.Labels)) {
			chosen.Insert(node.Name)
		}
		if !chosen.Has(node.Name) && candidate.IsInService(node) {
			hasOtherUsableNode = true
		}
	}
	switch {
	case chosen.Len() == 0:
		return nil, fmt.Errorf("no node has the labels %s; kubectl get nodes --show-labels lists them", selector)
	case !hasOtherUsableNode:
		return nil, errors.New("no usable node would be left for the pods; drain fewer nodes at once, or first add or uncordon one")
	}
	return sets.List(chosen), nil
}
