package dryrun

import (
	"context"

	"k8s.io/client-go/kubernetes"
	configv1 "k8s.io/kube-scheduler/config/v1"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"
	"k8s.io/kubernetes/pkg/scheduler/profile"

	"github.com/spreadpack/spreadpack/internal/scheduler/nearby"
	"github.com/spreadpack/spreadpack/pkg/plugins/spreadpack"
)

// NewIndexedScheduler returns a scheduler that stays fast when it places many pods in a large cluster. Unlike
// NewScheduler, it gives every profile, even the stock one, package nearby's stand-ins for InterPodAffinity and
// PodTopologySpread, which look at fewer nodes. hasDevices is whether the cluster has any DRA objects.
//
// The scheduler has one worker. Among equal nodes the first to pass the filters wins, and with one worker that is
// the same node in every run.
func NewIndexedScheduler(ctx context.Context, client kubernetes.Interface, hasDevices bool, profiles ...configv1.KubeSchedulerProfile) (*Scheduler, error) {
	// scheduler.New lets no stock plugin be replaced. So build the scheduler with a bare profile first, and swap
	// in the real profiles afterwards, built from our own registry.
	barePlugins := configv1.PluginSet{Disabled: []configv1.Plugin{{Name: "*"}}, Enabled: []configv1.Plugin{{Name: names.PrioritySort}, {Name: names.DefaultBinder}}}
	// WaitForHandlersSync waits only for the kinds that the bare profile's plugins watch, so without this plugin a
	// first cycle might see no devices. That wait polls, so a cluster with no devices is spared it.
	if hasDevices {
		barePlugins.Enabled = append(barePlugins.Enabled, configv1.Plugin{Name: names.DynamicResources})
	}
	// The name is no valid schedulerName, so that what the plugin registers under it clashes with none of ours.
	const bareName = "(bare)"
	s, err := NewScheduler(ctx, client, nil, configv1.KubeSchedulerProfile{SchedulerName: new(bareName), Plugins: &configv1.Plugins{MultiPoint: barePlugins}})
	if err != nil {
		return nil, err
	}
	complete, err := completed(profiles)
	if err != nil {
		return nil, err
	}
	bare := s.Profiles[bareName]
	registry := plugins.NewInTreeRegistry()
	registry[spreadpack.Name] = spreadpack.New
	nearby.Replace(registry)
	s.Profiles, err = profile.NewMap(ctx, complete, registry, recordNothing,
		frameworkruntime.WithClientSet(client), frameworkruntime.WithInformerFactory(s.Informers), frameworkruntime.WithParallelism(1),
		frameworkruntime.WithSnapshotSharedLister(s.Snapshot), frameworkruntime.WithMutableSnapshotLister(s.Snapshot),
		frameworkruntime.WithSharedDRAManager(bare.SharedDRAManager()), frameworkruntime.WithSharedCSIManager(bare.SharedCSIManager()),
		frameworkruntime.WithWaitingPods(frameworkruntime.NewWaitingPodsMap()), frameworkruntime.WithPodsInPreBind(frameworkruntime.NewPodsInPreBindMap()),
		frameworkruntime.WithPodGroupManager(s.Cache), frameworkruntime.WithPodNominator(s.SchedulingQueue), frameworkruntime.WithPodActivator(s.SchedulingQueue),
	)
	return s, err
}
