package placement

import (
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
)

const (
	// CapacityTypeLabel is how Karpenter says whether a node is spot or on demand.
	CapacityTypeLabel = "karpenter.sh/capacity-type"
	// LifecycleLabel is the one to give a spot node by hand. A kubelet may set it too.
	LifecycleLabel = "node.kubernetes.io/lifecycle"
)

// labelValue is a node label to look for. Its value matches in any letter case.
type labelValue struct{ key, value string }

var (
	// spotLabels are set by whatever makes a node that a cloud may take back.
	spotLabels = []labelValue{
		{CapacityTypeLabel, "spot"},
		{"eks.amazonaws.com/capacityType", "spot"},
		{"cloud.google.com/gke-spot", "true"},
		{"cloud.google.com/gke-preemptible", "true"},
		{"cloud.google.com/gke-provisioning", "spot"},
		{"cloud.google.com/gke-provisioning", "preemptible"},
		{"kubernetes.azure.com/priority", "spot"},
		{"kubernetes.azure.com/scalesetpriority", "spot"},
		{"oci.oraclecloud.com/oke-is-preemptible", "true"},
		{"node.alibabacloud.com/spot-strategy", "SpotAsPriceGo"},
		{"node.alibabacloud.com/spot-strategy", "SpotWithPriceLimit"},
		{"yandex.cloud/preemptible", "true"},
		{"machine.openshift.io/interruptible-instance", ""},
		{"cluster.x-k8s.io/interruptible", ""},
		{"node-role.kubernetes.io/spot-worker", "true"},
		{"spotinst.io/node-lifecycle", "spot"},
		{"spotinst.io/node-lifecycle", "preemptible"},
	}
	// spotPoolLabels are given to a whole pool, and so also to a node that it took on demand for want of spot.
	spotPoolLabels = []labelValue{
		{LifecycleLabel, "spot"},
		{"node-lifecycle", "spot"},
		{"lifecycle", "spot"},
		{"lifecycle", "Ec2Spot"},
		{"scheduling.cast.ai/spot", "true"},
	}
	// onDemandLabels tell such a node from the rest of its pool.
	onDemandLabels = []labelValue{
		{CapacityTypeLabel, "on-demand"},
		{CapacityTypeLabel, "reserved"},
		{"eks.amazonaws.com/capacityType", "ON_DEMAND"},
		{"spotinst.io/node-lifecycle", "od"},
		{"scheduling.cast.ai/spot-fallback", "true"},
	}
)

// IsSpot reports whether a cloud may take the node back.
func IsSpot(node *v1.Node) bool {
	hasAny := func(labels []labelValue) bool {
		return slices.ContainsFunc(labels, func(label labelValue) bool {
			value, found := node.Labels[label.key]
			return found && strings.EqualFold(value, label.value)
		})
	}
	if hasAny(spotLabels) {
		return true
	}
	// A spot pool may have fallen back to an on-demand node, which then carries both kinds of label.
	return hasAny(spotPoolLabels) && !hasAny(onDemandLabels)
}
