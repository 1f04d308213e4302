// Package startup makes the stock kube-scheduler command safe to run as a second scheduler. Before
// the stock code starts, it settles the configuration, matches the API server's version, and fails
// on any problem that would otherwise leave pods Pending with no message.
package startup

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/component-base/version/verflag"
	"k8s.io/klog/v2"
	configv1 "k8s.io/kube-scheduler/config/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/cmd/kube-scheduler/app"
	"k8s.io/kubernetes/cmd/kube-scheduler/app/options"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"
	"k8s.io/utils/ptr"

	"github.com/spreadpack/spreadpack/internal/scheduler/booking"
	"github.com/spreadpack/spreadpack/internal/scheduler/config"
	"github.com/spreadpack/spreadpack/internal/scheduler/nearby"
)

// NewCommand returns the stock scheduler command with SpreadPack's start-up. Its pre-run hook settles the
// configuration, checks the cluster, and points --config at the result. Its run hook then starts the scheduler.
func NewCommand(plugins ...app.Option) *cobra.Command {
	// The pre-run hook fills in the profiles' names, and the run hook passes them to the plugins.
	var profiles []string
	stock := options.NewOptions()
	cmd := &cobra.Command{Use: "spreadpack-scheduler", Args: noArguments}
	cmd.Long = `spreadpack-scheduler is a second kube-scheduler. It spreads each workload's
replicas over zones and node pools, and packs each tenant's pods onto few nodes.

Without --config it places the pods whose schedulerName is "spreadpack" or
"spreadpack-even", and no others. Outside a cluster it needs only --kubeconfig.`
	addStockFlags(cmd, stock)
	describeFlags(cmd.Flags())

	cmd.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		if wantsVersion(cmd.Flags()) {
			return nil
		}
		cfg, err := prepare(cmd, stock.ComponentGlobalsRegistry.Set)
		if err != nil {
			return err
		}
		for _, profile := range cfg.Profiles {
			profiles = append(profiles, ptr.Deref(profile.SchedulerName, ""))
		}
		// A config that is written out must suit any build, so it must not name the plugins of package nearby.
		if text(cmd.Flags(), "write-config-to") == "" {
			cfg.Profiles = config.WithStandIns(cfg.Profiles)
		}
		return handOver(cmd.Flags(), cfg)
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if wantsVersion(cmd.Flags()) {
			_, err := fmt.Fprintln(cmd.OutOrStdout(), cmd.Use, config.Version())
			return err
		}
		return run(cmd, stock, append(plugins, nearby.Register, tellOfSiblings(&profiles))...)
	}
	return cmd
}

// noArguments returns an error if there are any arguments. Like the stock command it allows empty ones, which a
// template may leave behind.
func noArguments(cmd *cobra.Command, args []string) error {
	if strings.Join(args, "") != "" {
		return fmt.Errorf("%q does not take any arguments, got %q", cmd.CommandPath(), args)
	}
	return nil
}

func wantsVersion(flags *pflag.FlagSet) bool {
	return text(flags, "version") == string(verflag.VersionTrue) || text(flags, "version") == string(verflag.VersionRaw)
}

// tellOfSiblings returns an option that passes the names of all profiles to the plugins, through their context,
// because the framework does not tell them.
func tellOfSiblings(profiles *[]string) app.Option {
	return func(registry frameworkruntime.Registry) error {
		for name, build := range registry {
			registry[name] = func(ctx context.Context, args runtime.Object, handle fwk.Handle) (fwk.Plugin, error) {
				return build(booking.WithSiblings(ctx, *profiles), args, handle)
			}
		}
		return nil
	}
}

// prepare loads the configuration, applies the flags to it, and checks it against the cluster. It then starts the
// goroutines that renew the steering Lease and sweep up abandoned moves. With --write-config-to, it neither asks the
// cluster nor starts those. Either way it calls settleFeatureGates, which applies the flags for feature gates and the
// emulated version.
func prepare(cmd *cobra.Command, settleFeatureGates func() error) (*configv1.KubeSchedulerConfiguration, error) {
	ctx, flags := cmd.Context(), cmd.Flags()
	logEarly(flags)
	klog.FromContext(ctx).Info("Starting SpreadPack", "version", config.Version(), "config", text(flags, "config"))
	cfg, err := config.Load(text(flags, "config"))
	if err != nil {
		return nil, err
	}
	if err := applyFlags(flags, cfg); err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(cfg.Profiles, config.Enables) {
		klog.FromContext(ctx).Info("Warning: no profile enables SpreadPack, so this is a stock scheduler; copy the plugins block of the built-in profile")
	}
	if err := checkLease(klog.FromContext(ctx), cfg); err != nil {
		return nil, err
	}
	if text(flags, "write-config-to") != "" {
		return cfg, settleFeatureGates()
	}
	return cfg, fitCluster(ctx, flags, cfg, settleFeatureGates)
}

// handOver points --config at cfg, since the stock code takes configuration
// only from a path. A pipe needs no writable directory and leaves nothing behind.
func handOver(flags *pflag.FlagSet, cfg *configv1.KubeSchedulerConfiguration) error {
	data, err := json.Marshal(cfg)
	if err != nil {
		return err
	}
	r, w, err := os.Pipe()
	if err != nil {
		return err
	}
	go func() {
		// A write that falls short shows up as the reader's decoding error.
		_, _ = w.Write(data)
		_ = w.Close()
	}()
	// This also keeps r from being collected, and closed, before it is read.
	cobra.OnFinalize(func() { _ = r.Close() })
	return flags.Set("config", fmt.Sprintf("/dev/fd/%d", r.Fd()))
}

// checkLease returns an error if the config takes the stock scheduler's Lease without serving
// default-scheduler. It logs a warning if the config serves that name under another Lease.
func checkLease(logger klog.Logger, cfg *configv1.KubeSchedulerConfiguration) error {
	lease := cfg.LeaderElection
	takesStockLease := ptr.Deref(lease.LeaderElect, true) &&
		lease.ResourceNamespace == configv1.SchedulerDefaultLockObjectNamespace &&
		lease.ResourceName == configv1.SchedulerDefaultLockObjectName
	servesDefault := slices.ContainsFunc(cfg.Profiles, func(profile configv1.KubeSchedulerProfile) bool {
		return ptr.Deref(profile.SchedulerName, "") == v1.DefaultSchedulerName
	})
	if servesDefault && !takesStockLease {
		logger.Info("Warning: the profile default-scheduler takes pods that did not opt in, and competes with any stock scheduler; " +
			"remove it, or share that scheduler's lease with leaderElection.resourceName: kube-scheduler")
	}
	if servesDefault || !takesStockLease {
		return nil
	}
	return fmt.Errorf("the lease %s/%s belongs to the cluster's own scheduler, which would stop if this one won it; "+
		"set leaderElection.resourceName or --leader-elect-resource-name to %s, or add a profile named %s to replace that scheduler",
		lease.ResourceNamespace, lease.ResourceName, config.DefaultLeaseName, v1.DefaultSchedulerName)
}
