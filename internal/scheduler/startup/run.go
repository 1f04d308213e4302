package startup

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/authorization/authorizerfactory"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	cliflag "k8s.io/component-base/cli/flag"
	"k8s.io/component-base/cli/globalflag"
	"k8s.io/component-base/compatibility"
	"k8s.io/component-base/featuregate"
	"k8s.io/component-base/logs"
	logsapi "k8s.io/component-base/logs/api/v1"
	"k8s.io/component-base/metrics/legacyregistry"
	"k8s.io/component-base/term"
	"k8s.io/component-base/version/verflag"
	"k8s.io/kubernetes/cmd/kube-scheduler/app"
	serverconfig "k8s.io/kubernetes/cmd/kube-scheduler/app/config"
	"k8s.io/kubernetes/cmd/kube-scheduler/app/options"
	"k8s.io/kubernetes/pkg/scheduler"

	"github.com/spreadpack/spreadpack/pkg/plugins/spreadpack"
)

// addStockFlags gives a command the flags and the help of kube-scheduler.
func addStockFlags(cmd *cobra.Command, stock *options.Options) {
	global := stock.Flags.FlagSet("global")
	verflag.AddFlags(global)
	globalflag.AddGlobalFlags(global, cmd.Name(), logs.SkipLoggingConfigurationFlags())
	for _, group := range stock.Flags.FlagSets {
		cmd.Flags().AddFlagSet(group)
	}
	width, _, _ := term.TerminalSize(cmd.OutOrStdout()) // With no terminal, lines are not wrapped.
	cliflag.SetUsageAndHelpFunc(cmd, *stock.Flags, width)
}

// run starts the scheduler by the same steps as the stock command. They are repeated here because the stock
// command gives no access to the scheduler between Setup and Run, where ReportWaits and the watchdog must hook in.
func run(cmd *cobra.Command, stock *options.Options, plugins ...app.Option) error {
	gates := stock.ComponentGlobalsRegistry.FeatureGateFor(compatibility.DefaultKubeComponent)
	if err := logsapi.ValidateAndApply(stock.Logs, gates); err != nil {
		return err
	}
	cliflag.PrintFlags(cmd.Flags())
	informerName, err := cache.NewInformerName("kube-scheduler")
	if err != nil {
		return err
	}
	stock.InformerName = informerName
	ctx := server.SetupSignalContext()
	completed, sched, err := app.Setup(ctx, stock, plugins...)
	if err != nil {
		return err
	}
	spreadpack.ReportWaits(sched)
	watchCycles(sched, longestCycle, exitForHang)
	if err := serveState(ctx, completed, sched); err != nil {
		return err
	}
	gates.(featuregate.MutableFeatureGate).AddMetrics()
	stock.ComponentGlobalsRegistry.AddMetrics()
	return app.Run(ctx, completed, sched)
}

// serveState adds our gauges to the stock server's /metrics, and starts a goroutine whose checks can make its /readyz
// fail. It does nothing if the scheduler serves no HTTPS.
func serveState(ctx context.Context, completed *serverconfig.CompletedConfig, sched *scheduler.Scheduler) error {
	if completed.SecureServing == nil {
		return nil
	}
	legacyregistry.CustomMustRegister(&podGauges{pods: completed.InformerFactory.Core().V1().Pods().Lister(), profiles: slices.Collect(maps.Keys(sched.Profiles))})

	// The checks get a client with no rate limit, since the scheduler's own may have a long queue of Bindings.
	restConfig := rest.CopyConfig(completed.KubeConfig)
	restConfig.QPS = -1
	client, err := kubernetes.NewForConfig(restConfig)
	if err != nil {
		return err
	}
	ready := &readiness{client: client}
	if election := completed.ComponentConfig.LeaderElection; election.LeaderElect {
		ready.lease = &resourcelock.LeaseLock{Client: client.CoordinationV1(), LeaseMeta: metav1.ObjectMeta{Namespace: election.ResourceNamespace, Name: election.ResourceName}}
		// A standby takes over from a crashed leader once the lease has run out, and it has tried again. Three retry
		// periods leave time for that.
		ready.leaderless = election.LeaseDuration.Duration + 3*election.RetryPeriod.Duration
	}
	go ready.run(ctx)
	// The stock server takes no further health check, so ready.guard fails /readyz from within the authorizer. A server
	// with no authorizer allows all, so wrap one that does the same.
	completed.Authorization.Authorizer = ready.guard(cmp.Or(completed.Authorization.Authorizer, authorizer.Authorizer(authorizerfactory.NewAlwaysAllowAuthorizer())))
	return nil
}
