package cli

import (
	"github.com/spf13/cobra"

	"github.com/spreadpack/spreadpack/internal/cli/audit"
)

// newAudit returns the audit command, which exits with code 1 if there are findings.
func newAudit(o *options) *cobra.Command {
	var allNamespaces bool
	cmd := &cobra.Command{
		Use:   "audit",
		Short: "Show how workloads are spread and packed, and what is wrong",
		Example: `  # One namespace
  kubectl spreadpack audit -n shop

  # The whole cluster, as a pipeline's gate
  kubectl spreadpack audit -A -o json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cluster, namespace, err := o.readCluster(cmd.Context())
			if err != nil {
				return err
			}
			if allNamespaces {
				namespace = ""
			}
			report, err := audit.Run(cmd.Context(), cluster, namespace, o.progress.step)
			if err != nil {
				return err
			}
			out, err := o.outputFor(cluster).Audit(report)
			return o.write(out, err, len(report.Findings) == 0)
		},
	}
	cmd.Flags().BoolVarP(&allNamespaces, "all-namespaces", "A", false, "Audit all namespaces")
	return cmd
}
