package memory

import (
	"context"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	configv1 "k8s.io/kube-scheduler/config/v1"
	"k8s.io/kubernetes/pkg/controller/deployment"
	"k8s.io/kubernetes/pkg/controller/replicaset"
	"k8s.io/kubernetes/pkg/controller/statefulset"

	"github.com/spreadpack/spreadpack/internal/cluster/dryrun"
	"github.com/spreadpack/spreadpack/internal/move"
	"github.com/spreadpack/spreadpack/internal/scheduler/config"
	"github.com/spreadpack/spreadpack/pkg/plugins/spreadpack"
)

// StartControllers runs them until ctx ends. The function that it returns waits for them to stop.
func StartControllers(ctx context.Context, client kubernetes.Interface) (wait func(), _ error) {
	factory := informers.NewSharedInformerFactory(client, 0)
	apps, core := factory.Apps().V1(), factory.Core().V1()
	deployments, err := deployment.NewDeploymentController(ctx, apps.Deployments(), apps.ReplicaSets(), core.Pods(), client)
	if err != nil {
		return nil, err
	}
	replicaSets := replicaset.NewReplicaSetController(ctx, apps.ReplicaSets(), core.Pods(), client, replicaset.BurstReplicas)
	statefulSets := statefulset.NewStatefulSetController(ctx, core.Pods(), apps.StatefulSets(), core.PersistentVolumeClaims(), apps.ControllerRevisions(), client)
	factory.Start(ctx.Done())

	var running sync.WaitGroup
	running.Go(func() { deployments.Run(ctx, 1) })
	running.Go(func() { replicaSets.Run(ctx, 1) })
	running.Go(func() { statefulSets.Run(ctx, 1) })
	return running.Wait, nil
}

// StartScheduler runs a scheduler with one profile, in the same way. Under a profile with
// SpreadPack, it also keeps the steering lease and ends abandoned moves, as spreadpack-scheduler does.
func StartScheduler(ctx context.Context, client kubernetes.Interface, profile configv1.KubeSchedulerProfile) (wait func(), _ error) {
	scheduler, err := dryrun.NewScheduler(ctx, client, nil, profile)
	if err != nil {
		return nil, err
	}
	var running sync.WaitGroup
	if name := *profile.SchedulerName; config.Enables(profile) {
		spreadpack.ReportWaits(scheduler.Scheduler)
		lease := types.NamespacedName{Namespace: metav1.NamespaceSystem, Name: name + move.LeaseSuffix}
		running.Go(func() { move.KeepLease(ctx, client, lease, []string{name}) })
		running.Go(func() { move.Client{Interface: client, Component: name}.Sweep(ctx) })
	}
	scheduler.StartInformers()
	running.Go(func() { scheduler.Run(ctx) })
	return running.Wait, nil
}
