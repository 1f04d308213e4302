// Package dryrun is the real scheduler with its loop not running.
package dryrun

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/events"
	"k8s.io/klog/v2"
	configv1 "k8s.io/kube-scheduler/config/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler"
	schedulerapi "k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/backend/cache"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"
	"k8s.io/utils/lru"

	"github.com/spreadpack/spreadpack/internal/scheduler/config"
	"github.com/spreadpack/spreadpack/internal/scheduler/nearby"
	"github.com/spreadpack/spreadpack/internal/scheduler/refusal"
	"github.com/spreadpack/spreadpack/pkg/plugins/spreadpack"
)

// Scheduler makes one decision at a time, on a cache that is filled by hand.
type Scheduler struct {
	*scheduler.Scheduler
	Snapshot  *cache.Snapshot
	Informers informers.SharedInformerFactory
	// StartInformers lets the scheduler see what its client has.
	StartInformers func()
}

// NewScheduler builds a scheduler with the plugins of spreadpack-scheduler, and those in more, which may be nil. Its
// informers run only once StartInformers is called.
func NewScheduler(ctx context.Context, client kubernetes.Interface, more frameworkruntime.Registry, profiles ...configv1.KubeSchedulerProfile) (*Scheduler, error) {
	registry := frameworkruntime.Registry{spreadpack.Name: spreadpack.New}
	complete, err := completed(config.WithStandIns(profiles))
	if err = errors.Join(err, nearby.Register(registry), registry.Merge(more)); err != nil {
		return nil, err
	}
	factory := scheduler.NewInformerFactory(client, 0, nil)
	s := &Scheduler{Snapshot: cache.NewEmptySnapshot(), Informers: factory, StartInformers: func() {
		factory.Start(ctx.Done())
		factory.WaitForCacheSync(ctx.Done())
	}}
	s.Scheduler, err = scheduler.New(ctx, client, factory, nil, recordNothing,
		scheduler.WithProfiles(complete...), scheduler.WithFrameworkOutOfTreeRegistry(registry), scheduler.WithNodeInfoSnapshot(s.Snapshot))
	return s, err
}

// completions caches completed configs, by the feature gates and the profiles. Filling in the stock defaults logs to
// the global logger, and the rebalancer builds a scheduler for each snapshot.
var completions = lru.New(16)

// completed returns the profiles in the scheduler's internal types, with the stock defaults filled in. The result
// is cached in completions, and each caller gets its own copy.
func completed(profiles []configv1.KubeSchedulerProfile) ([]schedulerapi.KubeSchedulerProfile, error) {
	text, err := json.Marshal(profiles)
	if err != nil {
		return nil, err
	}
	gates := utilfeature.DefaultMutableFeatureGate
	key := fmt.Sprint(gates.EmulationVersion(), gates, string(text))
	if known, found := completions.Get(key); found {
		return known.(*schedulerapi.KubeSchedulerConfiguration).DeepCopy().Profiles, nil
	}
	cfg := config.BuiltIn()
	cfg.Profiles = slices.Clone(profiles)
	complete, err := config.Complete(cfg)
	if err != nil {
		return nil, err
	}
	completions.Add(key, complete.DeepCopy())
	return complete.Profiles, nil
}

func recordNothing(string) events.EventRecorderLogger { return &events.FakeRecorder{} }

// Add puts nodes and bound pods into the scheduler's cache.
func (s *Scheduler) Add(ctx context.Context, nodes []*v1.Node, pods ...*v1.Pod) error {
	logger := klog.FromContext(ctx)
	for _, node := range nodes {
		s.Cache.AddNode(logger, node)
	}
	for _, pod := range pods {
		if err := s.Cache.AddPod(logger, pod); err != nil {
			return err
		}
	}
	return nil
}

// Decide runs one scheduling cycle up to the choice of a node.
func (s *Scheduler) Decide(ctx context.Context, state fwk.CycleState, pod *v1.Pod) (scheduler.ScheduleResult, error) {
	return s.DecideBy(ctx, s.Profiles[pod.Spec.SchedulerName], state, pod)
}

// DecideBy is Decide under another profile than the pod's.
func (s *Scheduler) DecideBy(ctx context.Context, profile framework.Framework, state fwk.CycleState, pod *v1.Pod) (scheduler.ScheduleResult, error) {
	if err := s.Cache.UpdateSnapshot(klog.FromContext(ctx), s.Snapshot); err != nil {
		return scheduler.ScheduleResult{}, err
	}
	info, err := framework.NewPodInfo(pod)
	if err != nil {
		return scheduler.ScheduleResult{}, err
	}
	return s.SchedulePod(ctx, profile, state, &framework.QueuedPodInfo{PodInfo: info})
}

// Place is Decide, and then assumes and reserves the pod, which it returns.
func (s *Scheduler) Place(ctx context.Context, state fwk.CycleState, pod *v1.Pod) (*v1.Pod, error) {
	result, err := s.Decide(ctx, state, pod)
	if err != nil {
		return nil, err
	}
	assumed := pod.DeepCopy()
	assumed.Spec.NodeName = result.SuggestedHost
	if err := s.Cache.AssumePod(klog.FromContext(ctx), assumed); err != nil {
		return nil, err
	}
	return assumed, s.Profiles[pod.Spec.SchedulerName].RunReservePluginsReserve(ctx, state, assumed, result.SuggestedHost).AsError()
}

// ServeFailedPods makes a fake client return the failed pods only to the plugin's informer. The
// fake ignores field selectors, so the scheduler's informer would also see any pod stored in it.
func ServeFailedPods(client *fake.Clientset, pods []*v1.Pod) {
	failed := &v1.PodList{}
	for _, pod := range pods {
		if pod.Status.Phase == v1.PodFailed {
			failed.Items = append(failed.Items, *pod)
		}
	}
	client.PrependReactor("list", "pods", func(action clienttesting.Action) (bool, runtime.Object, error) {
		return action.(clienttesting.ListAction).GetListRestrictions().Fields.String() == refusal.FailedPods, failed, nil
	})
}
