package cli

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/spreadpack/spreadpack/internal/audit"
	"github.com/spreadpack/spreadpack/internal/diagnose"
)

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
			return write(o, cluster, report, printAudit, len(report.Findings) == 0)
		},
	}
	cmd.Flags().BoolVarP(&allNamespaces, "all-namespaces", "A", false, "Audit all namespaces")
	return cmd
}

func printAudit(p *printer, r *audit.Report) {
	p.table(r.Zones.Rows())

	if len(r.Workloads) > 0 {
		// Where the list is cut short, the workloads with findings must be in it.
		flagged := map[string]int{}
		for _, finding := range r.Findings {
			flagged[finding.Subject] = 1
		}
		workloads := slices.Clone(r.Workloads)
		if len(workloads) > maxRows {
			slices.SortStableFunc(workloads, func(a, b audit.Workload) int { return flagged[b.String()] - flagged[a.String()] })
		}
		rows := [][]string{{"WORKLOAD", "REPLICAS", "ZONES", "POOLS", "LEFT AFTER WORST ZONE", "NODE"}}
		for _, w := range workloads {
			rows = append(rows, []string{w.String(), fmt.Sprint(w.Replicas), coverage(w.Zones), coverage(w.Pools),
				fmt.Sprint(w.Zones.LeftAfterWorst), fmt.Sprint(w.Nodes.LeftAfterWorst)})
		}
		p.blank()
		p.longTable(rows)
	}
	if len(r.Tenants) > 0 {
		rows := [][]string{{"TENANT", "PODS", "NODES", "LOWER BOUND"}}
		for _, t := range r.Tenants {
			rows = append(rows, []string{t.Name, fmt.Sprint(t.Pods), fmt.Sprint(t.Nodes), fmt.Sprint(t.LowerBound)})
		}
		p.blank()
		p.longTable(rows)
	}

	if len(r.Findings) == 0 {
		p.heading(green, "No findings")
	} else {
		p.heading(red, diagnose.Count(len(r.Findings), "finding"))
		printFindings(p, r.Findings)
	}
	if len(r.Advice) > 0 {
		p.heading(bold, "Advice")
		printFindings(p, r.Advice)
	}
}

func coverage(c audit.Coverage) string {
	if c.Reachable == 0 {
		return "-"
	}
	return fmt.Sprintf("%d of %d", c.Covered, c.Reachable)
}

// printFindings shows the first few of each type, so that a common one does not
// hide a rare one.
func printFindings(p *printer, findings []audit.Finding) {
	const perType = 5
	var types []string
	byType := map[string][]audit.Finding{}
	for _, finding := range findings {
		if byType[finding.Type] == nil {
			types = append(types, finding.Type)
		}
		byType[finding.Type] = append(byType[finding.Type], finding)
	}
	for _, kind := range types {
		for _, finding := range byType[kind][:min(len(byType[kind]), perType)] {
			p.paragraph("  ", finding.Subject+": "+kind)
			p.paragraph("    ", finding.Message)
			if finding.Fix != "" {
				p.paragraph("    ", "Fix: "+finding.Fix)
			}
		}
		if rest := len(byType[kind]) - perType; rest > 0 {
			p.paragraph("  ", fmt.Sprintf("… and %d more of type %s; -o json has them all.", rest, kind))
		}
	}
}
