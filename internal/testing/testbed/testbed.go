// Package testbed drives the real scheduler one decision at a time, on a cache
// that a test fills by hand.
package testbed

import (
	"context"
	"encoding/json"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/events"
	"k8s.io/klog/v2"
	configv1 "k8s.io/kube-scheduler/config/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/backend/cache"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"
	"k8s.io/utils/ptr"

	"github.com/spreadpack/spreadpack/internal/config"
	"github.com/spreadpack/spreadpack/pkg/plugins/spreadpack"
)

// Bed is a scheduler whose loop is not running.
type Bed struct {
	*scheduler.Scheduler
	Snapshot *cache.Snapshot
	// StartInformers lets the scheduler see what its client has.
	StartInformers func()
}

// Profile returns the built-in profile under another name, with args in JSON.
func Profile(name, args string) configv1.KubeSchedulerProfile {
	profile := config.BuiltIn().Profiles[0]
	profile.SchedulerName = ptr.To(name)
	profile.PluginConfig = append(profile.PluginConfig,
		configv1.PluginConfig{Name: spreadpack.Name, Args: runtime.RawExtension{Raw: json.RawMessage(args)}})
	return profile
}

// New builds a scheduler that has SpreadPack, and plugins, in its registry.
func New(ctx context.Context, client kubernetes.Interface, plugins frameworkruntime.Registry, profiles ...configv1.KubeSchedulerProfile) (*Bed, error) {
	cfg := config.BuiltIn()
	cfg.Profiles = slices.Clone(profiles)
	complete, err := config.Complete(cfg)
	if err != nil {
		return nil, err
	}
	registry := frameworkruntime.Registry{spreadpack.Name: spreadpack.New}
	if err := registry.Merge(plugins); err != nil {
		return nil, err
	}
	informers := scheduler.NewInformerFactory(client, 0, nil)
	bed := &Bed{Snapshot: cache.NewEmptySnapshot(), StartInformers: func() {
		informers.Start(ctx.Done())
		informers.WaitForCacheSync(ctx.Done())
	}}
	bed.Scheduler, err = scheduler.New(ctx, client, informers, nil,
		func(string) events.EventRecorderLogger { return &events.FakeRecorder{} },
		scheduler.WithProfiles(complete.Profiles...),
		scheduler.WithFrameworkOutOfTreeRegistry(registry),
		scheduler.WithNodeInfoSnapshot(bed.Snapshot))
	return bed, err
}

// Add puts nodes and bound pods into the scheduler's cache.
func (b *Bed) Add(ctx context.Context, nodes []*v1.Node, pods ...*v1.Pod) error {
	logger := klog.FromContext(ctx)
	for _, node := range nodes {
		b.Cache.AddNode(logger, node)
	}
	for _, pod := range pods {
		if err := b.Cache.AddPod(logger, pod); err != nil {
			return err
		}
	}
	return nil
}

// Decide runs one scheduling cycle up to the choice of a node.
func (b *Bed) Decide(ctx context.Context, state fwk.CycleState, pod *v1.Pod) (scheduler.ScheduleResult, error) {
	if err := b.Cache.UpdateSnapshot(klog.FromContext(ctx), b.Snapshot); err != nil {
		return scheduler.ScheduleResult{}, err
	}
	info, err := framework.NewPodInfo(pod)
	if err != nil {
		return scheduler.ScheduleResult{}, err
	}
	return b.SchedulePod(ctx, b.Profiles[pod.Spec.SchedulerName], state, &framework.QueuedPodInfo{PodInfo: info})
}

// Place is Decide, and then assumes and reserves the pod, which it returns.
func (b *Bed) Place(ctx context.Context, state fwk.CycleState, pod *v1.Pod) (*v1.Pod, error) {
	result, err := b.Decide(ctx, state, pod)
	if err != nil {
		return nil, err
	}
	assumed := pod.DeepCopy()
	assumed.Spec.NodeName = result.SuggestedHost
	if err := b.Cache.AssumePod(klog.FromContext(ctx), assumed); err != nil {
		return nil, err
	}
	return assumed, b.Profiles[pod.Spec.SchedulerName].RunReservePluginsReserve(ctx, state, assumed, result.SuggestedHost).AsError()
}
