package cli

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/spreadpack/spreadpack/internal/cli/optin"
	"github.com/spreadpack/spreadpack/internal/cli/render"
	"github.com/spreadpack/spreadpack/internal/cluster/manifest"
	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/scheduler/config"
)

// newOptIn returns the opt-in command.
func newOptIn(o *options) *cobra.Command {
	var paths []string
	var recursive bool
	var what optin.Options
	cmd := &cobra.Command{
		Use:   "opt-in -f FILE|DIR|-",
		Short: "Print manifests with their pods opted in to SpreadPack",
		Long: `Sets schedulerName in the pod templates of Deployments, StatefulSets, CronJobs
and Argo Rollouts, and prints the manifests. It changes no file, and needs no cluster.
DaemonSets, Helm hooks, selectors, and templates that name another scheduler are left alone.
So are Jobs and bare pods, whose scheduler cannot change once they exist.`,
		Example: `  # Any chart
  helm template shop ./chart | kubectl spreadpack opt-in -f - --tenant shop

  # And back
  kubectl spreadpack opt-in -f opted-in.yaml --tenant shop --undo`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error { return o.optIn(paths, recursive, what) },
	}
	flags := cmd.Flags()
	flags.StringArrayVarP(&paths, "filename", "f", nil, "Manifests to read: a file, a directory, or - for stdin")
	flags.BoolVarP(&recursive, "recursive", "R", false, "Read the subdirectories of -f too")
	flags.StringVar(&what.SchedulerName, "scheduler-name", config.DefaultSchedulerName, "The profile to opt in to, such as spreadpack-even")
	flags.StringVar(&what.Tenant, "tenant", "", "The tenant to pack the pods with")
	flags.StringVar(&what.TenantLabel, "tenant-label", placement.DefaultPolicy().TenantLabels[0], "The label for --tenant, if the scheduler is set to another")
	flags.BoolVar(&what.SkipImmutable, "skip-immutable", true, "Leave Jobs and bare pods alone; false is for those that are new or have opted in already")
	flags.BoolVar(&what.Undo, "undo", false, "Take out what the same flags would put in")
	complete(cmd, "scheduler-name", completeProfiles())
	return cmd
}

// optIn reads the manifests at the paths, opts them in or out, and prints them as one stream of documents.
func (o *options) optIn(paths []string, recursive bool, what optin.Options) error {
	switch err := what.Validate(); {
	case err != nil:
		return err
	case len(paths) == 0:
		return errors.New("there is nothing to opt in; pass -f FILE, or -f - for standard input")
	case o.output != "":
		return errors.New("opt-in prints manifests in the format that they have; leave -o out")
	}
	what.Passed = func(kind, name, why string) {
		fmt.Fprintln(o.ErrOut, render.Printable(fmt.Sprintf("Left %s %s alone: %s.", kind, name, why)))
	}
	what.Warned = func(kind, name, why string) {
		fmt.Fprintln(o.ErrOut, render.Printable(fmt.Sprintf("Warning: opted %s %s in, but %s.", kind, name, why)))
	}
	what.Namespace = *o.kube.Namespace
	// Print nothing until every file is done, or a pipe could apply half a release.
	var out []byte
	for _, path := range paths {
		files, err := manifest.ReadFiles(path, recursive, o.In)
		if err != nil {
			return err
		}
		for _, file := range files {
			text, err := optin.Filter(file, what)
			if err != nil {
				return err
			}
			if len(out) > 0 {
				out = append(bytes.TrimSuffix(out, []byte("\n")), "\n---\n"...)
			}
			out = append(out, text...)
		}
	}
	// Warnings are not findings, and so do not make the command exit with code 1.
	const isWell = true
	return o.write(out, nil, isWell)
}
