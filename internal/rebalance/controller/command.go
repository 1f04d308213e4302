package controller

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	logsapi "k8s.io/component-base/logs/api/v1"
	_ "k8s.io/component-base/logs/json/register" // For --logging-format=json.
	"k8s.io/klog/v2"

	"github.com/spreadpack/spreadpack/internal/cluster/price"
	"github.com/spreadpack/spreadpack/internal/cluster/snapshot"
	"github.com/spreadpack/spreadpack/internal/rebalance/candidate"
	"github.com/spreadpack/spreadpack/internal/rebalance/execute"
	"github.com/spreadpack/spreadpack/internal/rebalance/keep"
	"github.com/spreadpack/spreadpack/internal/rebalance/placeholder"
	"github.com/spreadpack/spreadpack/internal/rebalance/plan"
	"github.com/spreadpack/spreadpack/internal/scheduler/config"
)

// The values of --mode.
const (
	modeReport = "report"
	modeApply  = "apply"
)

// The help for the flags that both commands have.
const (
	kubeconfigUsage = "Path to the kubeconfig to use. Not needed inside a cluster."
	configUsage     = "Path to the scheduler's config file. Without one, the built-in profiles are assumed."
)

// options is the flags.
type options struct {
	kubeconfig, config string
	mode               string
	goalNames          []string
	selector           string
	permissions        candidate.Permissions
	pricesPath         string
	reserve            keep.Reserve
	holdsReserve       bool
	remoteStorage      []string
	maxMovesPerHour    int
	parallel           int
	minAge, minReady   time.Duration
	settle, interval   time.Duration
	windowTexts        []string
	placeholders       placeholder.Config
	maxPlaceholderCPU  resource.QuantityValue

	bindAddress string
	port        int
	leaderElect bool
	lease       types.NamespacedName
	logging     *logsapi.LoggingConfiguration
}

// NewCommand returns the rebalancer's command.
func NewCommand() *cobra.Command {
	o := &options{logging: logsapi.NewLoggingConfiguration(), maxPlaceholderCPU: resource.QuantityValue{Quantity: resource.MustParse("32")}}
	cmd := &cobra.Command{
		Use: component,
		Long: `spreadpack-rebalancer measures how a cluster's workloads are spread and packed, and
with --mode=apply moves pods to win back zones and to empty spare nodes.
Outside a cluster it needs only --kubeconfig.`,
		Version:           config.Version(),
		Args:              cobra.NoArgs,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
		PersistentPreRunE: func(*cobra.Command, []string) error { return logsapi.ValidateAndApply(o.logging, nil) },
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			return o.run(ctx)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&o.kubeconfig, "kubeconfig", "", kubeconfigUsage)
	flags.StringVar(&o.config, "config", "", configUsage)
	flags.StringVar(&o.mode, "mode", modeReport, "Whether to only report, or to apply the moves too.")
	flags.StringSliceVar(&o.goalNames, "goals", plan.Names(plan.DefaultGoals()), "What to move pods for: "+strings.Join(plan.Names(plan.AllGoals()), ", ")+". With grow, nodes are asked for in the zones that workloads lack.")
	flags.StringVar((*string)(&o.permissions.Allow), "allow", string(candidate.AllowNone), "With restart, pods that cannot have a surge pod are evicted to spread their workload, while another replica serves.")
	flags.BoolVar(&o.permissions.DeletesEmptyDirs, "delete-emptydir-data", false, "Move pods although they lose an emptyDir on disk.")
	flags.StringVar(&o.pricesPath, "prices", "", "Path to a CSV file with the columns instanceType and hourlyPrice, or to OpenCost's.")
	flags.StringVar((*string)(&o.reserve), "reserve", string(keep.ReserveNone), "With zone or node, the nodes that such a loss would need are not emptied.")
	flags.BoolVar(&o.holdsReserve, "hold-reserve", true, "Whether placeholders hold the room of --reserve=zone. A cluster with no autoscaler needs none.")
	flags.StringSliceVar(&o.remoteStorage, "remote-storage", nil, "Storage drivers that keep no data on the nodes, beside those that are known to.")
	flags.StringVar(&o.selector, "namespace-selector", "", "Label selector for the namespaces whose pods may move. Empty selects all.")
	flags.IntVar(&o.maxMovesPerHour, "max-moves-per-hour", 120, "The most moves to begin in any hour.")
	flags.IntVar(&o.parallel, "parallel", execute.DefaultParallel, "The most moves that may be open in the cluster. Those for drains do not wait for it.")
	flags.DurationVar(&o.minAge, "min-age", plan.DefaultMinAge, "Leave younger pods alone.")
	flags.DurationVar(&o.minReady, "min-ready", plan.DefaultMinReady, "How long a new pod must stay ready, with no restart, before the old one is evicted.")
	flags.DurationVar(&o.settle, "settle", 10*time.Minute, "How long a gain must be seen before pods are moved for it.")
	flags.DurationVar(&o.interval, "interval", time.Minute, "The pause between two readings of the cluster.")
	flags.StringArrayVar(&o.windowTexts, "window", nil, `When nodes may be emptied and pods restarted, like "Mon-Fri 22:00-06:00 Europe/Berlin". May be repeated. With none, at any time.`)
	flags.StringVar(&o.placeholders.Template.Name, "placeholder-template", "", "The PodTemplate for placeholders, in the namespace of the lease. Without one, none are made.")
	flags.StringSliceVar(&o.placeholders.Zones, "zones", nil, "Zones that grow may ask for although they have no node, beside those that Karpenter's NodePools name.")
	flags.IntVar(&o.placeholders.MaxCount, "max-placeholders", 10, "The most placeholders that grow may have at once.")
	flags.Var(&o.maxPlaceholderCPU, "max-placeholder-cpu", "The most CPU that those may ask for together.")
	flags.DurationVar(&o.placeholders.Timeout, "placeholder-timeout", 15*time.Minute, "How long a placeholder may wait for its node.")
	flags.StringVar(&o.bindAddress, "bind-address", "127.0.0.1", "The address on which to serve /metrics and /healthz.")
	flags.IntVar(&o.port, "port", 10260, "The port on which to serve them, by plain HTTP. With 0, they are not served.")
	flags.BoolVar(&o.leaderElect, "leader-elect", true, "Work only while holding the lease.")
	flags.StringVar(&o.lease.Name, "leader-elect-resource-name", component, "The name of the lease.")
	flags.StringVar(&o.lease.Namespace, "leader-elect-resource-namespace", metav1.NamespaceSystem, "The namespace of the lease.")
	logsapi.AddFlags(o.logging, flags)
	cmd.AddCommand(newStopCommand(), newHoldCommand())
	return cmd
}

// newController checks the flags, and returns a controller that is not connected yet.
func (o *options) newController() (*controller, error) {
	c := &controller{
		options: o, gauges: newGauges(), early: make(chan struct{}, 1), drained: make(chan struct{}, 1),
		self: v1.ObjectReference{APIVersion: "apps/v1", Kind: "Deployment", Namespace: o.lease.Namespace, Name: o.lease.Name},
	}
	p := &o.placeholders
	p.Grows = slices.ContainsFunc(o.goalNames, func(name string) bool { return strings.TrimSpace(name) == string(placeholder.Grow) })
	p.Reserves = o.reserve == keep.ReserveZone && o.holdsReserve
	p.Template.Namespace = o.lease.Namespace
	p.MaxMilliCPU = o.maxPlaceholderCPU.MilliValue()
	p.Settle = o.settle
	p.Tell = c.tell

	// All errors are collected, so that one failed start shows every flag that is wrong.
	var err, windowsErr, selectorErr, pricesErr error
	c.goals, err = plan.ParseGoals(o.goalNames, string(placeholder.Grow))
	c.windows, windowsErr = parseWindows(o.windowTexts)
	c.namespaces, selectorErr = labels.Parse(o.selector)
	c.prices, pricesErr = price.ReadFile(o.pricesPath)
	_, configErr := config.Load(o.config)
	check := func(ok bool, message string) {
		if !ok {
			err = errors.Join(err, errors.New(message))
		}
	}
	check(o.mode == modeReport || o.mode == modeApply, fmt.Sprintf("there is no mode %q; choose report or apply", o.mode))
	check(o.maxMovesPerHour >= 1, "--max-moves-per-hour must be 1 or more; --mode=report makes no moves")
	check(o.parallel >= 1, "--parallel must be 1 or more")
	check(o.minAge >= 0 && o.settle >= 0, "--min-age and --settle must be 0s or more")
	check(o.minReady >= 0 && o.minReady <= 24*time.Hour, "--min-ready must be from 0s to 24h")
	check(o.interval > 0, "--interval must be above 0s")
	check(selectorErr == nil, fmt.Sprintf("--namespace-selector must be like team=shop,tier!=test: %v", selectorErr))
	// Goals that could not be parsed have an error of their own already.
	areGoalsUnknown := c.goals == nil && err != nil
	check(!p.Grows || areGoalsUnknown || slices.Contains(c.goals, plan.Spread), "the goal grow only asks for nodes; add the goal spread, which moves pods there")
	check(!p.Grows || o.mode != modeApply || p.Template.Name != "", "the goal grow needs --placeholder-template, which the chart sets")
	check(p.MaxCount >= 1 && p.MaxMilliCPU > 0 && p.Timeout > 0, "--max-placeholders, --max-placeholder-cpu and --placeholder-timeout must be above 0")
	for _, zone := range p.Zones {
		check(zone != "" && len(validation.IsValidLabelValue(zone)) == 0, fmt.Sprintf("--zones cannot have %q; write each zone as the nodes' label has it", zone))
	}
	return c, errors.Join(err, windowsErr, pricesErr, configErr, o.permissions.Allow.Validate(candidate.AllowRestart), o.reserve.Validate())
}

// connect gives the controller its executor and its watcher. It adds the keeper of placeholders only in the mode apply,
// and only if there is a template for them.
func (c *controller) connect(ctx context.Context, restConfig *rest.Config) error {
	client, err := execute.NewClient(restConfig, component)
	if err != nil {
		return err
	}
	c.executor = &execute.Executor{Client: client, Parallel: c.parallel, DrainParallel: plan.Unlimited, Tell: func(n execute.Notice) { c.hear(ctx, n) }}
	// Each look at the open moves tells the health check that the controller is alive.
	c.executor.OnStep = func() { c.pulse.beat(c.interval) }
	if c.watcher, err = snapshot.NewWatcher(restConfig, c.noteChange); err != nil {
		return err
	}
	// The scheduler's config comes from --config or the defaults, so the watcher need not look for it in ConfigMaps.
	c.watcher.HasOwnConfig = true
	if c.mode != modeApply || c.placeholders.Template.Name == "" {
		return nil
	}
	pools, err := dynamic.NewForConfig(restConfig)
	c.keeper = placeholder.NewKeeper(c.placeholders, client, pools)
	return err
}

func loadRESTConfig(kubeconfig string) (*rest.Config, error) {
	if kubeconfig != "" {
		return clientcmd.BuildConfigFromFlags("", kubeconfig)
	}
	inCluster, err := rest.InClusterConfig()
	if errors.Is(err, rest.ErrNotInCluster) {
		return nil, errors.New("not running in a cluster: pass --kubeconfig FILE")
	}
	return inCluster, err
}

// run starts the rebalancer, and returns when ctx ends or the leader's lease is lost.
func (o *options) run(ctx context.Context) error {
	c, err := o.newController()
	if err != nil {
		return err
	}
	restConfig, err := loadRESTConfig(o.kubeconfig)
	if err != nil {
		return err
	}
	if err := c.connect(ctx, restConfig); err != nil {
		return err
	}
	defer c.watcher.Close()
	if o.port != 0 {
		stopServing, err := c.serve(ctx, net.JoinHostPort(o.bindAddress, strconv.Itoa(o.port)))
		if err != nil {
			return err
		}
		defer stopServing()
	}
	klog.FromContext(ctx).Info("Starting the rebalancer", "version", config.Version(), "mode", o.mode, "goals", o.goalNames)
	if !o.leaderElect {
		c.run(ctx)
		return nil
	}
	return lead(ctx, restConfig, o.lease, c.run)
}
