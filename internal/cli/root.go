// Package cli is the kubectl plugin: its verbs (subcommands), flags and output.
//
// A verb reads the live cluster or a snapshot into a world, which is a copy of the cluster in memory with
// a real scheduler of its own. It works out an answer there, and package render puts that into words.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"github.com/spreadpack/spreadpack/internal/cli/render"
	"github.com/spreadpack/spreadpack/internal/cluster/manifest"
	"github.com/spreadpack/spreadpack/internal/cluster/snapshot"
	"github.com/spreadpack/spreadpack/internal/scheduler/config"
)

// Exit codes.
const (
	exitWell     = 0
	exitFindings = 1
	exitError    = 2
)

// errFindings ends a verb that worked, but found something wrong.
var errFindings = errors.New("findings")

// options is what all verbs share.
type options struct {
	// pageSize is for the lists of a live cluster. Only drain has a flag for it, whose default holds for all verbs.
	pageSize int64
	genericiooptions.IOStreams
	kube      *genericclioptions.ConfigFlags
	snapshots []string
	config    string
	output    string
	allRows   bool
	flags     *pflag.FlagSet
	progress  *progress
	// items is the snapshot, once a completion has read it.
	items []manifest.Item
}

// Run runs the plugin, prints any error, and returns the exit code.
func Run(ctx context.Context, streams genericiooptions.IOStreams, args []string) int {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	o := &options{IOStreams: streams, kube: genericclioptions.NewConfigFlags(false), progress: newProgress(streams.ErrOut)}
	root := newRoot(o)
	root.SetArgs(args)
	err := root.ExecuteContext(ctx)
	o.progress.stop()
	switch {
	case err == nil:
		return exitWell
	case errors.Is(err, errFindings):
		return exitFindings
	}
	// The later lines of an error are indented to align with its first.
	prefix := "error: "
	for line := range strings.Lines(strings.TrimSpace(err.Error())) {
		fmt.Fprintln(streams.ErrOut, prefix+render.Printable(strings.TrimSpace(line)))
		prefix = "       "
	}
	return exitError
}

// newRoot returns the root command, with the flags that all verbs share and a subcommand for each verb.
func newRoot(o *options) *cobra.Command {
	root := &cobra.Command{
		Use:         "kubectl-spreadpack",
		Annotations: map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl spreadpack"},
		Short:       "Assess, explain, audit, simulate and rebalance pod placement, and drain nodes",
		Long: `Runs the real scheduler on a copy of a cluster. It works before SpreadPack is
installed, and only "drain" and "rebalance --apply" write.

Exit codes: 0 if all is well, 1 for findings or pods with no node, 2 for errors.`,
		Version:       config.Version(),
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			if formats := formatsOf(cmd); o.output != "" && !slices.Contains(formats, o.output) {
				return fmt.Errorf("there is no output format %q; choose %s, or leave -o out for text", o.output, strings.Join(formats, " or "))
			}
			return nil
		},
	}
	root.SetIn(o.In)
	root.SetOut(o.Out)
	root.SetErr(o.ErrOut)
	flags := root.PersistentFlags()
	flags.StringArrayVar(&o.snapshots, "snapshot", nil, "Read the cluster from this file or folder, or - for stdin; repeat it for more. Make one with: "+snapshot.Command)
	flags.StringVar(&o.config, "config", "", "Scheduler config file to use in place of the installed one")
	flags.StringVarP(&o.output, "output", "o", "", "Output format: json or yaml, and for assess html (default: text)")
	flags.BoolVar(&o.allRows, "all-rows", false, "Do not cut long lists short in text output")
	o.kube.AddFlags(flags)
	o.flags = flags
	complete(root, "output", func(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
		return formatsOf(cmd), cobra.ShellCompDirectiveNoFileComp
	})
	complete(root, "namespace", o.completeNamespaces)
	complete(root, "context", o.completeContexts)
	root.AddCommand(newAssess(o), newOptIn(o), newExplain(o), newAudit(o), newSimulate(o), newRebalance(o), newDrain(o))
	return root
}

// formatsOf returns the values that -o takes for a command.
func formatsOf(cmd *cobra.Command) []string {
	if cmd.Name() == assessVerb {
		return []string{"json", "yaml", "html"}
	}
	return []string{"json", "yaml"}
}

// namespace returns the namespace of -n, or else that of the kubeconfig. For a snapshot without -n it
// returns "", since the kubeconfig's namespace says nothing about someone else's cluster.
func (o *options) namespace() (string, error) {
	if !o.isLive() {
		return *o.kube.Namespace, nil
	}
	namespace, _, err := o.kube.ToRawKubeConfigLoader().Namespace()
	return namespace, err
}

var errNoCluster = errors.New("no cluster is configured; pass --kubeconfig, set KUBECONFIG, or read a file with --snapshot")

// restConfig returns the connection to the live cluster. It returns errNoCluster where cli-runtime would fall
// back to localhost:8080. No cluster has listened there for years, so a connection error would only confuse.
func (o *options) restConfig() (*rest.Config, error) {
	config, err := o.kube.ToRESTConfig()
	if err == nil && config.Host == clientcmd.ClusterDefaults.Server && *o.kube.APIServer == "" {
		// The address is meant if a context of the kubeconfig leads to it.
		raw, _ := o.kube.ToRawKubeConfigLoader().RawConfig() // ToRESTConfig has read it.
		if raw.Contexts[cmp.Or(*o.kube.Context, raw.CurrentContext)] == nil {
			return nil, errNoCluster
		}
	}
	return config, err
}

// softMemoryLimit makes the garbage collector work harder, so that a large snapshot does not take
// twice the memory that it needs.
const softMemoryLimit = 1536 << 20

// SetUpProcess sets a memory limit, and silences the scheduler's log. Both affect the whole process, so they are not part of Run.
func SetUpProcess() {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(softMemoryLimit)
	}
	// The scheduler's log is of no use here, and would print unescaped text from the cluster.
	klog.SetLogger(klog.Logger{})
}
