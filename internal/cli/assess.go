package cli

import (
	"errors"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"
	v1 "k8s.io/api/core/v1"

	"github.com/spreadpack/spreadpack/internal/cli/assess"
	"github.com/spreadpack/spreadpack/internal/cli/render"
	"github.com/spreadpack/spreadpack/internal/cluster/price"
	"github.com/spreadpack/spreadpack/internal/rebalance/candidate"
	"github.com/spreadpack/spreadpack/internal/rebalance/keep"
)

const assessVerb = "assess"

// newAssess returns the assess command.
func newAssess(o *options) *cobra.Command {
	var what assess.Options
	var allNamespaces bool
	var prices, pagePath string
	cmd := &cobra.Command{
		Use:   assessVerb,
		Short: "Find the cheapest machines that are safe to run on, and the way there",
		Long: `Chooses the cheapest set of today's nodes on which everything runs, and proves it by
playing the drain of the others with the real scheduler. It prints the saving, the
other choices, the machines, the risks and the next command. It only reads.
By default it interrupts no workload and buys nothing. It keeps room for the loss of
a zone, or of a node if there is only one zone.`,
		Example: `  # What would we save?
  kubectl spreadpack assess --prices prices.csv
  # And if databases may restart? With a page to pass on
  kubectl spreadpack assess --prices prices.csv --allow restart --html assessment.html`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var err error
			what.Prices, err = price.ReadFile(prices)
			// Without the flag the reserve is empty, and assess chooses one.
			if cmd.Flags().Changed("reserve") {
				err = errors.Join(err, what.Reserve.Validate())
			}
			err = errors.Join(err, what.Permissions.Allow.Validate(candidate.AllowDowntime))
			if err != nil {
				return err
			}
			cluster, _, err := o.readClusterToShrink(cmd.Context(), what.Prices)
			if err != nil {
				return err
			}
			// The simulated drains make much garbage beside a small heap, so it pays to collect less often.
			if os.Getenv("GOGC") == "" {
				debug.SetGCPercent(300)
			}
			// Nodes serve all namespaces, so only an explicit -n narrows this, not the kubeconfig.
			if !allNamespaces {
				what.Namespace = *o.kube.Namespace
			}
			what.Now = o.now(cluster)
			what.Progress = o.progress.step
			// A profile from --config is only being tried, so the cluster's scheduler may lack it.
			what.IsTrial = o.config != ""
			report, err := assess.Run(cmd.Context(), cluster, what)
			if err != nil {
				return err
			}
			return o.writeAssessment(o.outputFor(cluster), report, pagePath)
		},
	}
	cmd.Flags().BoolVarP(&allNamespaces, "all-namespaces", "A", false, "Opt in all namespaces, as without -n")
	cmd.Flags().StringVar(&what.SchedulerName, "scheduler-name", "", "The profile to opt in to, such as spreadpack-even")
	cmd.Flags().StringVar((*string)(&what.Permissions.Allow), "allow", string(candidate.AllowNone),
		"Count on evicting pods that cannot have a surge pod: restart while another replica serves, downtime even if none does")
	cmd.Flags().BoolVar(&what.Permissions.DeletesEmptyDirs, "delete-emptydir-data", false, "Count on losing the data in emptyDir volumes")
	cmd.Flags().StringVar(&pagePath, "html", "", "Also write the answer to this file, as a page")
	cmd.Flags().BoolVar(&what.AddsNodes, "add-nodes", false, "Count on adding machines of today's types, if that lets dearer ones go")
	cmd.Flags().Var((*share)(&what.Peak), "peak", "Keep room for each HorizontalPodAutoscaler at its maxReplicas, or for a part of the way there, as with --peak=50%")
	cmd.Flags().Lookup("peak").NoOptDefVal = "100%"
	addMachineFlags(cmd, &prices, &what.RemoteStorage, &what.Reserve, "", "Keep room for the loss of a zone, of a node, or for none (default: zone if there are two, and else node)")
	complete(cmd, "allow", cobra.FixedCompletions(candidate.ConsentsUpTo(candidate.AllowDowntime), cobra.ShellCompDirectiveNoFileComp))
	complete(cmd, "scheduler-name", completeProfiles(v1.DefaultSchedulerName))
	return cmd
}

// writeAssessment prints the report and, unless pagePath is empty, also writes it to that file as HTML.
func (o *options) writeAssessment(output render.Output, report *assess.Report, pagePath string) error {
	// The report is printed first, so that the result of a long search is not lost if the file cannot be written.
	out, err := output.Assessment(report)
	const isWell = true // No finding of assess makes it exit with code 1.
	if err := o.write(out, err, isWell); err != nil {
		return err
	}
	if pagePath == "" {
		return nil
	}
	output.Format = "html"
	page, err := output.Assessment(report)
	if err != nil {
		return err
	}
	return os.WriteFile(pagePath, page, 0o600)
}

// addMachineFlags adds --prices, --remote-storage and --reserve, which assess and rebalance share.
// byDefault and usage are those of --reserve, in which the two verbs differ.
func addMachineFlags(cmd *cobra.Command, prices *string, remoteStorage *[]string, reserve *keep.Reserve, byDefault keep.Reserve, usage string) {
	cmd.Flags().StringVar(prices, "prices", "", "A CSV file with the columns instanceType and hourlyPrice, or OpenCost's")
	cmd.Flags().StringSliceVar(remoteStorage, "remote-storage", nil, "Storage drivers that keep no data on the nodes, beside those that are known to")
	cmd.Flags().StringVar((*string)(reserve), "reserve", string(byDefault), usage)
	complete(cmd, "reserve", cobra.FixedCompletions([]string{string(keep.ReserveZone), string(keep.ReserveNode), string(keep.ReserveNone)}, cobra.ShellCompDirectiveNoFileComp))
}
