package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spreadpack/spreadpack/internal/diagnose"
	"github.com/spreadpack/spreadpack/internal/manifest"
	"github.com/spreadpack/spreadpack/internal/simulate"
)

func newSimulate(o *options) *cobra.Command {
	var paths []string
	var recursive bool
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
		RunE: func(cmd *cobra.Command, _ []string) error { return o.simulate(cmd.Context(), paths, recursive, what) },
	}
	flags := cmd.Flags()
	flags.StringArrayVarP(&paths, "filename", "f", nil, "Manifests to apply: a file, a directory, or - for stdin")
	flags.BoolVarP(&recursive, "recursive", "R", false, "Read the subdirectories of -f too")
	flags.StringSliceVar(&what.WithoutZones, "without-zone", nil, "Zones to lose first")
	flags.StringSliceVar(&what.WithoutNodes, "without-node", nil, "Nodes to lose first")
	flags.StringVar(&what.SchedulerName, "scheduler-name", "", "Place every pod with this profile, such as spreadpack-even or default-scheduler")
	complete(cmd, "without-zone", o.completeZones)
	complete(cmd, "without-node", o.completeNodes)
	complete(cmd, "scheduler-name", o.completeProfiles)
	return cmd
}

func (o *options) simulate(ctx context.Context, paths []string, recursive bool, what simulate.Options) error {
	if len(paths)+len(what.WithoutZones)+len(what.WithoutNodes) == 0 {
		return errors.New("there is nothing to simulate; pass -f, --without-zone or --without-node")
	}
	if o.snapshot == "-" && slices.Contains(paths, "-") {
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
	what.Namespace, what.Progress = cmp.Or(namespace, metav1.NamespaceDefault), o.progress.step
	report, err := simulate.Run(ctx, cluster, what)
	if err != nil {
		return err
	}
	return write(o, cluster, report, printSimulation, report.Unplaced() == 0)
}

func printSimulation(p *printer, r *simulate.Report) {
	rows := [][]string{{"WORKLOAD", "CHANGE", "PLACED", "ZONES", "NODES"}}
	var stuck []simulate.Workload
	var down []string
	for _, w := range r.Workloads {
		change := string(w.Action)
		if w.Survivors != nil {
			change = fmt.Sprintf("%d of %d survive", *w.Survivors, len(w.Pods)+w.Unplaced)
			if *w.Survivors == 0 {
				down = append(down, w.String())
			}
		}
		rows = append(rows, []string{w.String(), change, fmt.Sprintf("%d of %d", len(w.Pods), len(w.Pods)+w.Unplaced),
			tally(w.Pods, func(pod simulate.Pod) string { return pod.Zone }), tally(w.Pods, func(pod simulate.Pod) string { return pod.Node })})
		if w.Unplaced > 0 && !w.Superseded {
			stuck = append(stuck, w)
		}
	}
	if len(r.Workloads) > 0 {
		p.longTable(rows)
	}
	if len(down) > 0 {
		p.heading(red, "Down until replaced")
		p.paragraph("  ", diagnose.List(down))
	}
	for _, w := range stuck[:min(len(stuck), maxRows)] {
		if w.OldPods > 0 {
			p.heading(red, fmt.Sprintf("%s: the rollout would deadlock, with %s left and %s not placed",
				w, diagnose.Count(w.OldPods, "old pod"), diagnose.Count(w.Unplaced, "new one")))
		} else {
			p.heading(red, fmt.Sprintf("%s: %s would have no node", w, diagnose.Count(w.Unplaced, "pod")))
		}
		p.causes(w.Causes, true)
	}
	if p.more(len(stuck)); len(stuck) == 0 {
		p.heading(green, "Every pod would have a node")
	}
}

func tally(pods []simulate.Pod, by func(simulate.Pod) string) string {
	counts := map[string]int{}
	for _, pod := range pods {
		counts[cmp.Or(by(pod), "-")]++
	}
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		if counts[name] > 1 {
			name = fmt.Sprintf("%s×%d", name, counts[name])
		}
		parts = append(parts, name)
	}
	return diagnose.List(parts)
}
