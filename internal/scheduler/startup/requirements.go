package startup

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/component-base/featuregate"
	"k8s.io/kubernetes/pkg/features"
	schedulerconfig "k8s.io/kubernetes/pkg/scheduler/apis/config"
)

// A requirement is something that the scheduler will ask of the API server.
type requirement struct {
	api schema.GroupVersion
	// resource may name a subresource too, as in "pods/binding".
	resource string
	verbs    []string
	// namespace and name are empty where the need is cluster-wide.
	namespace, name string
	// gate is the feature gate that brings the need, if any.
	gate featuregate.Feature
}

var (
	core         = schema.GroupVersion{Version: "v1"}
	apps         = schema.GroupVersion{Group: "apps", Version: "v1"}
	storage      = schema.GroupVersion{Group: "storage.k8s.io", Version: "v1"}
	devices      = schema.GroupVersion{Group: "resource.k8s.io", Version: "v1"}
	groups       = schema.GroupVersion{Group: "scheduling.k8s.io", Version: "v1beta1"}
	alphaGroups  = schema.GroupVersion{Group: "scheduling.k8s.io", Version: "v1alpha3"}
	coordination = schema.GroupVersion{Group: "coordination.k8s.io", Version: "v1"}

	watch = []string{"list", "watch"}
)

// A test compares the watches here with the informers of a real scheduler.
var schedulingRequirements = []requirement{
	{api: core, resource: "nodes", verbs: watch},
	{api: core, resource: "namespaces", verbs: watch},
	{api: core, resource: "pods", verbs: []string{"list", "watch", "delete"}},
	{api: core, resource: "pods/binding", verbs: []string{"create"}},
	{api: core, resource: "pods/status", verbs: []string{"patch"}},
	{api: core, resource: "persistentvolumes", verbs: []string{"list", "watch", "update"}},
	{api: core, resource: "persistentvolumeclaims", verbs: []string{"list", "watch", "update"}},
	{api: schema.GroupVersion{Group: "events.k8s.io", Version: "v1"}, resource: "events", verbs: []string{"create", "patch"}},
	{api: schema.GroupVersion{Group: "policy", Version: "v1"}, resource: "poddisruptionbudgets", verbs: watch},
	{api: storage, resource: "csidrivers", verbs: watch},
	{api: storage, resource: "csinodes", verbs: watch},
	{api: storage, resource: "csistoragecapacities", verbs: watch},
	{api: storage, resource: "storageclasses", verbs: watch},
	{api: storage, resource: "volumeattachments", verbs: watch},
	{api: devices, resource: "deviceclasses", verbs: watch, gate: features.DynamicResourceAllocation},
	{api: devices, resource: "resourceslices", verbs: watch, gate: features.DynamicResourceAllocation},
	{api: devices, resource: "resourceclaims", verbs: []string{"get", "list", "watch", "update"}, gate: features.DynamicResourceAllocation},
	{api: devices, resource: "resourceclaims/status", verbs: []string{"update", "patch"}, gate: features.DynamicResourceAllocation},
	{api: devices, resource: "resourceclaims/binding", verbs: []string{"update", "patch"}, gate: features.DRAResourceClaimGranularStatusAuthorization},
	{api: devices, resource: "resourceclaims", verbs: []string{"create", "delete"}, gate: features.DRAExtendedResource},
	{api: devices, resource: "devicetaintrules", verbs: watch, gate: features.DRADeviceTaintRules},
	{api: core, resource: "pods/finalizers", verbs: []string{"update"}, gate: features.DRAExtendedResource},
	{api: groups, resource: "podgroups", verbs: watch, gate: features.GenericWorkload},
	{api: groups, resource: "podgroups/status", verbs: []string{"patch"}, gate: features.GenericWorkload},
	{api: alphaGroups, resource: "compositepodgroups", verbs: watch, gate: features.CompositePodGroup},
	{api: alphaGroups, resource: "compositepodgroups/status", verbs: []string{"patch"}, gate: features.CompositePodGroup},
}

// defaultSpreadRequirements are for finding the selector of a pod that gets
// default topology spread constraints. The built-in profiles give none.
var defaultSpreadRequirements = []requirement{
	{api: core, resource: "services", verbs: watch},
	{api: core, resource: "replicationcontrollers", verbs: watch},
	{api: apps, resource: "replicasets", verbs: watch},
	{api: apps, resource: "statefulsets", verbs: watch},
}

// servingRequirements are for checking who asks for /metrics.
var servingRequirements = []requirement{
	{api: schema.GroupVersion{Group: "authentication.k8s.io", Version: "v1"}, resource: "tokenreviews", verbs: []string{"create"}},
	{api: schema.GroupVersion{Group: "authorization.k8s.io", Version: "v1"}, resource: "subjectaccessreviews", verbs: []string{"create"}},
}

// moveRequirements are for finishing the moves that a rebalancer has left open.
var moveRequirements = []requirement{
	{api: core, resource: "pods", verbs: []string{"get"}},
	{api: core, resource: "pods/eviction", verbs: []string{"create"}},
	{api: apps, resource: "deployments", verbs: []string{"get"}},
	{api: apps, resource: "replicasets", verbs: []string{"get"}},
}

// requirements returns what cfg needs under the current feature gates.
func requirements(cfg *schedulerconfig.KubeSchedulerConfiguration) []requirement {
	required := slices.DeleteFunc(slices.Clone(schedulingRequirements), func(r requirement) bool {
		return r.gate != "" && !utilfeature.DefaultFeatureGate.Enabled(r.gate)
	})
	if slices.ContainsFunc(cfg.Profiles, spreadsByDefault) {
		required = append(required, defaultSpreadRequirements...)
	}
	if lease := cfg.LeaderElection; lease.LeaderElect {
		required = append(required, leaseRequirements(lease.ResourceNamespace, lease.ResourceName)...)
	}
	return required
}

func leaseRequirements(namespace, name string) []requirement {
	return []requirement{
		{api: coordination, resource: "leases", verbs: []string{"create"}, namespace: namespace},
		{api: coordination, resource: "leases", verbs: []string{"get", "update"}, namespace: namespace, name: name},
	}
}

// spreadsByDefault reports whether the profile's PodTopologySpread gives default constraints to pods that have
// none.
func spreadsByDefault(profile schedulerconfig.KubeSchedulerProfile) bool {
	return slices.ContainsFunc(profile.PluginConfig, func(plugin schedulerconfig.PluginConfig) bool {
		args, isSpread := plugin.Args.(*schedulerconfig.PodTopologySpreadArgs)
		return isSpread && (args.DefaultingType == schedulerconfig.SystemDefaulting || len(args.DefaultConstraints) > 0)
	})
}
