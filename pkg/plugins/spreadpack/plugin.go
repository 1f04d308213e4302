// Package spreadpack is a kube-scheduler plugin that spreads each workload's
// replicas over zones and node pools, and packs each tenant's pods onto few
// nodes. Of the nodes that a pod fits, it picks the one with the highest
//
//	−20·Zone − 10·Pool + 9·Host
//
// where Zone and Pool are 1 if a replica of the same workload is already there,
// and Host is 1 if the node runs a pod of the same tenant. The plugin only
// states a preference: it never keeps a pod from a node that it fits.
//
// The plugin needs a profile whose weights let it decide. docs/configuration.md
// gives that profile and the plugin's arguments.
package spreadpack

import (
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/utils/lru"

	"github.com/spreadpack/spreadpack/internal/pluginargs"
)

// Name is the plugin's name in the registry and in scheduler configuration.
const Name = "SpreadPack"

// plugin does not implement fwk.SignPlugin, on purpose: batching reuses an
// earlier pod's scores, and one placement changes the value of many nodes.
type plugin struct {
	handle fwk.Handle
	args   pluginargs.Args
	// profile is read on first use: the framework is still being built in New.
	profile func() profile
	metrics profileMetrics

	// cluster belongs to the scheduling cycle, of which one runs at a time.
	// Bind, PostBind and Unreserve overlap the next cycle and must not touch it.
	cluster *cluster
	// missed holds the UIDs of pods whose narrowed cycle found no node.
	missed *lru.Cache
}

var (
	_ fwk.EnqueueExtensions = (*plugin)(nil)
	_ fwk.PreFilterPlugin   = (*plugin)(nil)
	_ fwk.PostFilterPlugin  = (*plugin)(nil)
	_ fwk.ScorePlugin       = (*plugin)(nil)
	_ fwk.ReservePlugin     = (*plugin)(nil)
	_ fwk.BindPlugin        = (*plugin)(nil)
	_ fwk.PostBindPlugin    = (*plugin)(nil)
)

// New builds the plugin for one profile. Pass it to app.WithPlugin.
func New(ctx context.Context, obj runtime.Object, handle fwk.Handle) (fwk.Plugin, error) {
	args, err := pluginargs.FromObject(obj)
	if err != nil {
		return nil, err
	}
	logger := klog.FromContext(ctx)
	return &plugin{
		handle:  handle,
		args:    args,
		profile: sync.OnceValue(func() profile { return readProfile(logger, handle) }),
		metrics: newProfileMetrics(handle.ProfileName()),
		cluster: newCluster(args.Policy),
		missed:  lru.New(maxMissed),
	}, nil
}

// Name returns the plugin's name.
func (*plugin) Name() string { return Name }

// EventsToRegister returns none, since no pod ever waits because of this plugin.
func (pl *plugin) EventsToRegister(context.Context) ([]fwk.ClusterEventWithHint, error) {
	// The scheduler asks this as soon as the profile is complete, which brings
	// a warning about the profile forward from the first pod to start-up.
	pl.profile()
	return nil, nil
}
