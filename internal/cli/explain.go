package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/spreadpack/spreadpack/internal/cli/explain"
)

// newExplain returns the explain command.
func newExplain(o *options) *cobra.Command {
	return &cobra.Command{
		Use:   "explain (POD | KIND/NAME)",
		Short: "Say why a pod is on its node, or why it is Pending",
		Long: `Says why a pod is on its node, or why it is Pending. For a deployment,
statefulset, daemonset, job, cronjob or Argo rollout, it lists the pods and explains
the one that has got least far.`,
		Example: `  # Why is this pod here, or nowhere?
  kubectl spreadpack explain web-7d4b9c6f5-x2x9k -n shop

  # Why is this rollout stuck? From a file that someone sent:
  kubectl spreadpack explain deployment/web --snapshot cluster.yaml`,
		Args: func(_ *cobra.Command, args []string) error {
			// As with kubectl, the kind and the name may be two words.
			if len(args) != 1 && len(args) != 2 {
				return fmt.Errorf("explain takes one POD or KIND/NAME, but got %d arguments", len(args))
			}
			return nil
		},
		ValidArgsFunction: o.completeTargets,
		RunE: func(cmd *cobra.Command, args []string) error {
			target, err := explain.ParseTarget(strings.Join(args, "/"))
			if err != nil {
				return err
			}
			cluster, namespace, err := o.readCluster(cmd.Context())
			if err != nil {
				return err
			}
			report, err := explain.Explain(cmd.Context(), cluster, namespace, target)
			if err != nil {
				return err
			}
			out, err := o.outputFor(cluster).Explanation(report)
			return o.write(out, err, report.IsWell())
		},
	}
}
