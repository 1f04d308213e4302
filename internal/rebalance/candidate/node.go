package candidate

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/spreadpack/spreadpack/internal/cluster/diagnose"
	"github.com/spreadpack/spreadpack/internal/cluster/measure"
	"github.com/spreadpack/spreadpack/internal/placement"
)

// removalTaints are on the nodes that an autoscaler has begun to take away.
var removalTaints = sets.New("ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted", "karpenter.sh/disruption")

// IsClosed reports whether someone has cordoned the node, or an autoscaler has begun to remove it.
func IsClosed(node *v1.Node) bool {
	return node.Spec.Unschedulable || slices.ContainsFunc(node.Spec.Taints, IsRemovalTaint)
}

// IsInService reports whether the node is a machine that takes new pods.
func IsInService(node *v1.Node) bool { return !nodeHold(node).Holds() }

// IsRemovalTaint reports whether an autoscaler puts the taint on a node that it has begun to take away.
func IsRemovalTaint(taint v1.Taint) bool { return removalTaints.Has(taint.Key) }

// nodeHold returns a hold if the node is gone (nil), out of service or virtual. Such a node takes no pods, and only a
// drain moves pods off it.
func nodeHold(node *v1.Node) Hold {
	switch {
	case node == nil:
		return Hold{Reason: NotReady}
	case measure.IsDown(node):
		return Hold{NodeOutOfService, "not ready"}
	case node.DeletionTimestamp != nil || slices.ContainsFunc(node.Spec.Taints, IsRemovalTaint):
		return Hold{NodeOutOfService, "being removed"}
	case node.Spec.Unschedulable:
		return Hold{NodeOutOfService, "cordoned"}
	case measure.IsVirtual(node):
		return Hold{Reason: VirtualNode}
	}
	return Hold{}
}

// IsOfControlPlane reports whether the node has one of the role labels that installers give control-plane nodes.
func IsOfControlPlane(node *v1.Node) bool {
	// The last two are Rancher's.
	return slices.ContainsFunc([]string{"control-plane", "master", "controlplane", "etcd"}, func(role string) bool {
		return metav1.HasLabel(node.ObjectMeta, "node-role.kubernetes.io/"+role)
	})
}

// IsLeftToKarpenter reports whether the node is Karpenter's, and neither the node itself nor the policy asks SpreadPack to
// pack it.
func (j *Judge) IsLeftToKarpenter(node *v1.Node) bool {
	isOurs := placement.SwitchOn(node) == "true" || j.SpreadProfile("").Policy.PackedPools.Matches(labels.Set(node.Labels))
	return node.Labels[diagnose.KarpenterLabel] != "" && !isOurs
}
