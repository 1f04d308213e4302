package cli

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spreadpack/spreadpack/internal/cli/render"
	"github.com/spreadpack/spreadpack/internal/cluster/manifest"
	"github.com/spreadpack/spreadpack/internal/cluster/simulate"
	"github.com/spreadpack/spreadpack/internal/rebalance/candidate"
	"github.com/spreadpack/spreadpack/internal/rebalance/plan"
)

// newSimulate returns the simulate command.
func newSimulate(o *options) *cobra.Command {
	var paths []string
	var recursive, thenRebalance bool
	var what simulate.Options
	cmd := &cobra.Command{
		Use:   "simulate [-f FILE|DIR|-] [--without-zone ZONE] [--without-node NODE]",
		Short: "Show where new pods would land, and what an outage would leave",
		Example: `  # Would this release roll out?
  helm template shop ./chart | kubectl spreadpack simulate -f - -n shop

  # Where would SpreadPack put it?
  kubectl spreadpack simulate -f deploy/ --scheduler-name spreadpack

  # What survives the loss of a zone, and does the rest fit again?
  kubectl spreadpack simulate --without-zone eu-west-1a`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return o.simulate(cmd.Context(), paths, recursive, thenRebalance, what)
		},
	}
	flags := cmd.Flags()
	flags.StringArrayVarP(&paths, "filename", "f", nil, "Manifests to apply: a file, a directory, or - for stdin")
	flags.BoolVarP(&recursive, "recursive", "R", false, "Read the subdirectories of -f too")
	flags.StringSliceVar(&what.WithoutZones, "without-zone", nil, "Zones to lose first")
	flags.StringSliceVar(&what.WithoutNodes, "without-node", nil, "Nodes to lose first")
	flags.StringVar(&what.SchedulerName, "scheduler-name", "", "Place every pod with this profile, such as spreadpack-even or default-scheduler")
	flags.BoolVar(&thenRebalance, "rebalance", false, "End with a rebalance of all namespaces, once the new pods are old enough")
	complete(cmd, "without-zone", o.completeZones)
	complete(cmd, "without-node", o.completeNodes)
	complete(cmd, "scheduler-name", completeProfiles(v1.DefaultSchedulerName))
	return cmd
}

// simulate removes the lost zones and nodes from a copy of the cluster, applies the manifests at the paths to it, rebalances
// it if asked, and prints the result. It returns errFindings if some pod would find no node.
func (o *options) simulate(ctx context.Context, paths []string, recursive, thenRebalance bool, what simulate.Options) error {
	if len(paths)+len(what.WithoutZones)+len(what.WithoutNodes) == 0 {
		return errors.New("there is nothing to simulate; pass -f, --without-zone or --without-node")
	}
	if slices.Contains(o.snapshots, "-") && slices.Contains(paths, "-") {
		return errors.New("only one of -f and --snapshot can be standard input")
	}
	for _, path := range paths {
		files, err := manifest.ReadFiles(path, recursive, o.In)
		if err != nil {
			return err
		}
		what.Files = append(what.Files, files...)
	}
	cluster, namespace, err := o.readCluster(ctx)
	if err != nil {
		return err
	}
	what.Namespace = cmp.Or(namespace, metav1.NamespaceDefault)
	what.Progress = o.progress.step
	now := o.now(cluster)
	report := &render.Simulating{}
	report.Report, err = simulate.Run(ctx, cluster, what)
	if err == nil && thenRebalance {
		report.Rebalance, err = plan.Play(ctx, cluster, plan.Options{
			Goals: plan.DefaultGoals(), MaxMoves: plan.Unlimited, Limits: candidate.Limits{Now: now}, Progress: o.progress.step,
		})
	}
	if err != nil {
		return err
	}
	out, err := o.outputFor(cluster).Simulation(report)
	return o.write(out, err, report.Unplaced() == 0)
}
