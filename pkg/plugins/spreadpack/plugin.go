// Package spreadpack is a kube-scheduler plugin that spreads each workload's
// replicas over zones and node pools, and packs each tenant's pods onto few
// nodes. Of the nodes that a pod fits, it picks the one with the highest
//
//	−20·Zone − 10·Pool + 9·Host
//
// where Zone and Pool are 1 if a replica of the same workload is already there,
// and Host is 1 if the node runs a pod of the same tenant. The plugin only
// states a preference: it keeps a pod from a node only where another scheduler
// has claimed the room, or where the kubelet would refuse the pod. It may postpone a pod
// for a bounded time while better room comes free; see [ReportWaits].
//
// The plugin needs a profile whose weights let it decide. That profile and the
// plugin's arguments are in docs/reference/configuration.md.
package spreadpack

import (
	"context"
	"fmt"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	corelisters "k8s.io/client-go/listers/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/utils/lru"

	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/scheduler/booking"
	"github.com/spreadpack/spreadpack/internal/scheduler/pluginargs"
	"github.com/spreadpack/spreadpack/internal/scheduler/refusal"
	"github.com/spreadpack/spreadpack/internal/scheduler/rollout"
)

// Name is the plugin's name in the registry and in scheduler configuration.
const Name = "SpreadPack"

// plugin does not implement fwk.SignPlugin, on purpose: batching reuses an
// earlier pod's scores, and one placement changes the value of many nodes.
type plugin struct {
	handle fwk.Handle
	args   pluginargs.Args
	// profile is read on first use: the framework is still being built in New.
	profile   func() *profile
	metrics   profileMetrics
	alarms    *alarms
	postponed *postponements

	// These are shared by all profiles, and safe for concurrent use.
	ledger     *booking.Ledger
	refusals   *refusal.Log
	rollouts   rollout.Index
	storage    *storage
	namespaces corelisters.NamespaceLister

	// These belong to the scheduling cycle, of which one runs at a time.
	// Bind, PostBind and Unreserve overlap the next cycle and must not touch them.
	cluster *cluster
	tenants *namespaceTenants
	pod     *v1.Pod
	// isSteered is whether pod replaces one that is being moved.
	isSteered bool
	// barred is the nodes that Filter keeps pod from, since their kubelets have just refused it.
	barred []string
	// missed holds the UIDs of pods whose narrowed cycle found no node.
	missed *lru.Cache
}

var (
	_ fwk.EnqueueExtensions = (*plugin)(nil)
	_ fwk.PreFilterPlugin   = (*plugin)(nil)
	_ fwk.FilterPlugin      = (*plugin)(nil)
	_ fwk.PostFilterPlugin  = (*plugin)(nil)
	_ fwk.PreScorePlugin    = (*plugin)(nil)
	_ fwk.ScorePlugin       = (*plugin)(nil)
	_ fwk.ReservePlugin     = (*plugin)(nil)
	_ fwk.PermitPlugin      = (*plugin)(nil)
	_ fwk.BindPlugin        = (*plugin)(nil)
	_ fwk.PostBindPlugin    = (*plugin)(nil)
)

// New builds the plugin for one profile. Pass it to app.WithPlugin.
func New(ctx context.Context, obj runtime.Object, handle fwk.Handle) (fwk.Plugin, error) {
	args, err := pluginargs.FromObject(obj)
	if err != nil {
		return nil, err
	}
	informers := handle.SharedInformerFactory()
	tenants, err := watchTenants(informers.Core().V1().Namespaces().Informer(), handle.ProfileName())
	if err != nil {
		return nil, fmt.Errorf("watching the tenants of namespaces: %w", err)
	}
	args.NamespaceTenant = tenants.of
	pl := &plugin{
		tenants:    tenants,
		handle:     handle,
		args:       args,
		metrics:    newProfileMetrics(handle.ProfileName()),
		alarms:     &alarms{timers: map[types.UID]*time.Timer{}},
		postponed:  newPostponements(),
		namespaces: informers.Core().V1().Namespaces().Lister(),
		cluster:    &cluster{index: placement.NewIndex(args.Policy)},
		missed:     lru.New(maxMissed),
	}
	pl.profile = sync.OnceValue(func() *profile {
		p := readProfile(ctx, handle)
		p.plugins.steerPreemption(pl)
		return p
	})
	pl.ledger, err = booking.Join(ctx, informers, handle.ProfileName())
	if err != nil {
		return nil, fmt.Errorf("watching other schedulers' pods: %w", err)
	}
	pl.rollouts, err = rollout.Watch(informers.Core().V1().Pods().Informer())
	if err != nil {
		return nil, fmt.Errorf("watching rollouts: %w", err)
	}
	if err = pl.postponed.forgetDeleted(informers.Core().V1().Pods().Informer()); err != nil {
		return nil, fmt.Errorf("watching deleted pods: %w", err)
	}
	pl.storage, err = watchStorage(informers, handle.ProfileName())
	if err != nil {
		return nil, fmt.Errorf("watching volumes: %w", err)
	}
	pl.refusals, err = refusal.Watch(informers)
	if err != nil {
		return nil, fmt.Errorf("watching failed pods: %w", err)
	}
	return pl, nil
}

// Name returns the plugin's name.
func (*plugin) Name() string { return Name }

// EventsToRegister returns the events after which a pod that this plugin has postponed or rejected may fit. There
// is no event for the end of another scheduler's nomination, so the ledger calls wake for that.
func (pl *plugin) EventsToRegister(context.Context) ([]fwk.ClusterEventWithHint, error) {
	// The scheduler asks this as soon as the profile is complete, which brings
	// a warning about the profile forward from the first pod to start-up.
	pl.profile()
	return []fwk.ClusterEventWithHint{
		{Event: fwk.ClusterEvent{Resource: fwk.Node, ActionType: fwk.Add | fwk.UpdateNodeAllocatable | fwk.UpdateNodeLabel}},
		{Event: fwk.ClusterEvent{Resource: fwk.AssignedPod, ActionType: fwk.Delete | fwk.UpdatePodScaleDown | fwk.UpdatePodLabel}},
		{Event: fwk.ClusterEvent{Resource: fwk.TargetPod, ActionType: fwk.UpdatePodScaleDown | fwk.UpdatePodLabel}},
	}, nil
}
