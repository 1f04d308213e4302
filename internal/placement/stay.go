package placement

import (
	"cmp"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// Switch is "false" on a pod, a namespace or a node whose pods must stay. It is
	// "true" on a pod whose data on its node may be lost, or a Karpenter node that may be
	// emptied. It may be a label or an annotation.
	Switch = "spreadpack.io/rebalance"

	// DoNotDisrupt is Karpenter's annotation, on a pod or a node.
	DoNotDisrupt = "karpenter.sh/do-not-disrupt"
	// ScaleDownDisabled is the cluster autoscaler's annotation on a node.
	ScaleDownDisabled = "cluster-autoscaler.kubernetes.io/scale-down-disabled"

	safeToEvict      = "cluster-autoscaler.kubernetes.io/safe-to-evict"
	safeVolumes      = safeToEvict + "-local-volumes"
	preferNoEviction = "descheduler.alpha.kubernetes.io/prefer-no-eviction"
)

// AskedToStay returns the label or annotation by which a pod itself asks not to be
// evicted, or "". What people have told other tools counts too.
func AskedToStay(pod *v1.Pod) string {
	switch {
	case SwitchOn(pod) == "false":
		return Switch + " on the pod"
	case pod.Annotations[DoNotDisrupt] == "true":
		return DoNotDisrupt
	case pod.Annotations[safeToEvict] == "false", pod.Annotations[safeToEvict] == "on-completion":
		return safeToEvict
	case metav1.HasAnnotation(pod.ObjectMeta, preferNoEviction):
		return preferNoEviction
	}
	return ""
}

// MayLose reports whether the pod allows the data of a node-local volume to be lost in an eviction, by
// SpreadPack's Switch or by the cluster autoscaler's annotations.
func MayLose(pod *v1.Pod, volume string) bool {
	return SwitchOn(pod) == "true" || pod.Annotations[safeToEvict] == "true" || slices.Contains(strings.Split(pod.Annotations[safeVolumes], ","), volume)
}

// IsAskedToStay reports whether someone has told us, or an autoscaler, to leave the node alone.
func IsAskedToStay(node *v1.Node) bool {
	return SwitchOn(node) == "false" || node.Annotations[DoNotDisrupt] == "true" || node.Annotations[ScaleDownDisabled] == "true"
}

// SwitchOn returns the value of the object's Switch in lower case, or "" if it has none. If the label and the
// annotation differ, "false" wins, and otherwise the label does.
func SwitchOn(object metav1.Object) string {
	label, annotation := strings.ToLower(object.GetLabels()[Switch]), strings.ToLower(object.GetAnnotations()[Switch])
	if annotation == "false" {
		return annotation
	}
	return cmp.Or(label, annotation)
}
