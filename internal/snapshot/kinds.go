package snapshot

import (
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	v1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	// These register the API server's defaults and conversions.
	_ "k8s.io/kubernetes/pkg/apis/apps/install"
	_ "k8s.io/kubernetes/pkg/apis/batch/install"
	_ "k8s.io/kubernetes/pkg/apis/coordination/install"
	_ "k8s.io/kubernetes/pkg/apis/core/install"
	_ "k8s.io/kubernetes/pkg/apis/node/install"
	_ "k8s.io/kubernetes/pkg/apis/resource/install"
	_ "k8s.io/kubernetes/pkg/apis/scheduling/install"
	_ "k8s.io/kubernetes/pkg/apis/storage/install"
)

// InstallSelector picks the ConfigMaps of installed SpreadPack releases.
const InstallSelector = "app.kubernetes.io/name=spreadpack"

type kind struct {
	schema.GroupVersionKind
	resource      string
	clusterScoped bool
	// selector limits what is listed.
	selector string
	// essential kinds are those that nothing can be judged without.
	essential bool
	// unlisted kinds matter only in manifests.
	unlisted bool
}

var kinds = []kind{
	{GroupVersionKind: v1.SchemeGroupVersion.WithKind("Node"), resource: "nodes", clusterScoped: true, essential: true},
	{GroupVersionKind: v1.SchemeGroupVersion.WithKind("Pod"), resource: "pods", essential: true},
	{GroupVersionKind: v1.SchemeGroupVersion.WithKind("Namespace"), resource: "namespaces", clusterScoped: true},
	{GroupVersionKind: v1.SchemeGroupVersion.WithKind("Service"), resource: "services"},
	{GroupVersionKind: v1.SchemeGroupVersion.WithKind("ConfigMap"), resource: "configmaps", selector: InstallSelector},
	{GroupVersionKind: v1.SchemeGroupVersion.WithKind("PersistentVolume"), resource: "persistentvolumes", clusterScoped: true},
	{GroupVersionKind: v1.SchemeGroupVersion.WithKind("PersistentVolumeClaim"), resource: "persistentvolumeclaims"},
	{GroupVersionKind: v1.SchemeGroupVersion.WithKind("LimitRange"), resource: "limitranges"},
	{GroupVersionKind: nodev1.SchemeGroupVersion.WithKind("RuntimeClass"), resource: "runtimeclasses", clusterScoped: true},
	{GroupVersionKind: schedulingv1.SchemeGroupVersion.WithKind("PriorityClass"), resource: "priorityclasses", clusterScoped: true},
	{GroupVersionKind: appsv1.SchemeGroupVersion.WithKind("Deployment"), resource: "deployments"},
	{GroupVersionKind: appsv1.SchemeGroupVersion.WithKind("ReplicaSet"), resource: "replicasets"},
	{GroupVersionKind: appsv1.SchemeGroupVersion.WithKind("StatefulSet"), resource: "statefulsets"},
	{GroupVersionKind: batchv1.SchemeGroupVersion.WithKind("Job"), resource: "jobs", unlisted: true},
	{GroupVersionKind: coordinationv1.SchemeGroupVersion.WithKind("Lease"), resource: "leases"},
	{GroupVersionKind: storagev1.SchemeGroupVersion.WithKind("StorageClass"), resource: "storageclasses", clusterScoped: true},
	{GroupVersionKind: storagev1.SchemeGroupVersion.WithKind("CSINode"), resource: "csinodes", clusterScoped: true},
	{GroupVersionKind: storagev1.SchemeGroupVersion.WithKind("CSIDriver"), resource: "csidrivers", clusterScoped: true},
	{GroupVersionKind: storagev1.SchemeGroupVersion.WithKind("CSIStorageCapacity"), resource: "csistoragecapacities"},
	{GroupVersionKind: storagev1.SchemeGroupVersion.WithKind("VolumeAttachment"), resource: "volumeattachments", clusterScoped: true},
	{GroupVersionKind: resourcev1.SchemeGroupVersion.WithKind("DeviceClass"), resource: "deviceclasses", clusterScoped: true},
	{GroupVersionKind: resourcev1.SchemeGroupVersion.WithKind("ResourceClaim"), resource: "resourceclaims"},
	{GroupVersionKind: resourcev1.SchemeGroupVersion.WithKind("ResourceSlice"), resource: "resourceslices", clusterScoped: true},
}
