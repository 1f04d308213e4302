package world

import (
	"cmp"
	"context"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/spreadpack/spreadpack/internal/cluster/manifest"
	"github.com/spreadpack/spreadpack/internal/cluster/workload"
)

// show tells the scheduler of a change to the store. before is nil for a creation, and after is nil for a
// deletion. It does at once what watches would do some time later, and copies nothing.
func (w *World) show(ctx context.Context, before, after manifest.Object) error {
	switch like := cmp.Or(after, before).(type) {
	case *v1.Node:
		was, _ := before.(*v1.Node)
		is, _ := after.(*v1.Node)
		return w.showNode(ctx, was, is)
	case *v1.Pod:
		was, _ := before.(*v1.Pod)
		is, _ := after.(*v1.Pod)
		return w.showPod(ctx, was, is)
	default:
		informer := w.informerOf(like)
		if informer == nil {
			return nil
		}
		if after == nil {
			return informer.GetStore().Delete(before)
		}
		return informer.GetStore().Add(after)
	}
}

// showNode passes a change of a node to the scheduler's cache, and drops the cached reaches, which depend on the
// nodes.
func (w *World) showNode(ctx context.Context, before, after *v1.Node) error {
	clear(w.reaches)
	switch logger := klog.FromContext(ctx); {
	case before == nil:
		w.scheduler.Cache.AddNode(logger, after)
	case after == nil:
		return w.scheduler.Cache.RemoveNode(logger, before)
	default:
		w.scheduler.Cache.UpdateNode(logger, before, after)
	}
	return nil
}

// showPod passes a change of a pod to the scheduler, by removing the old version and adding the new one. Either may
// be nil. A bound pod belongs in the cache, and a nominated pod in the informer and the queue. The scheduler is told
// of no other pod.
func (w *World) showPod(ctx context.Context, before, after *v1.Pod) error {
	logger := klog.FromContext(ctx)
	waiting := w.scheduler.Informers.Core().V1().Pods().Informer().GetStore()
	var err error
	switch {
	case takesRoom(before):
		err = w.scheduler.Cache.RemovePod(logger, before)
	case isNominated(before):
		w.scheduler.SchedulingQueue.Delete(logger, before)
		err = waiting.Delete(before)
	}
	switch {
	case err != nil:
	case takesRoom(after):
		err = w.scheduler.Cache.AddPod(logger, after)
	case isNominated(after):
		// The plugin looks for nominees in the informer, and the framework in its queue.
		err = waiting.Add(after)
		if _, known := w.Profile(after.Spec.SchedulerName); known {
			w.scheduler.SchedulingQueue.Add(ctx, after)
		}
	}
	return err
}

func takesRoom(pod *v1.Pod) bool {
	return pod != nil && pod.Spec.NodeName != "" && !workload.IsFinished(pod)
}

func isNominated(pod *v1.Pod) bool {
	return pod != nil && pod.Spec.NodeName == "" && pod.Status.NominatedNodeName != "" && !workload.IsFinished(pod)
}

// informerOf returns where plugins look for objects of a kind, or nil if none does.
func (w *World) informerOf(object manifest.Object) cache.SharedIndexInformer {
	core, storage := w.scheduler.Informers.Core().V1(), w.scheduler.Informers.Storage().V1()
	switch object.(type) {
	case *v1.Namespace:
		return core.Namespaces().Informer()
	case *v1.Service:
		return core.Services().Informer()
	case *v1.PersistentVolume:
		return core.PersistentVolumes().Informer()
	case *v1.PersistentVolumeClaim:
		return core.PersistentVolumeClaims().Informer()
	case *v1.LimitRange:
		return core.LimitRanges().Informer()
	case *appsv1.ReplicaSet:
		return w.scheduler.Informers.Apps().V1().ReplicaSets().Informer()
	case *appsv1.StatefulSet:
		return w.scheduler.Informers.Apps().V1().StatefulSets().Informer()
	case *nodev1.RuntimeClass:
		return w.scheduler.Informers.Node().V1().RuntimeClasses().Informer()
	case *storagev1.StorageClass:
		return storage.StorageClasses().Informer()
	case *storagev1.CSINode:
		return storage.CSINodes().Informer()
	case *storagev1.CSIDriver:
		return storage.CSIDrivers().Informer()
	case *storagev1.CSIStorageCapacity:
		return storage.CSIStorageCapacities().Informer()
	case *storagev1.VolumeAttachment:
		return storage.VolumeAttachments().Informer()
	}
	return nil
}

// isDeviceKind reports whether the object is of a DRA kind. The scheduler learns of those only through events, so
// it gets them once, through its client, and they cannot be applied later.
func isDeviceKind(object manifest.Object) bool {
	switch object.(type) {
	case *resourcev1.DeviceClass, *resourcev1.ResourceClaim, *resourcev1.ResourceSlice:
		return true
	}
	return false
}
