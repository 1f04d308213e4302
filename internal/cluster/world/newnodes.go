package world

import (
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	quota "k8s.io/apiserver/pkg/quota/v1"

	"github.com/spreadpack/spreadpack/internal/placement"
)

// NodeLike returns a new, empty node with the labels, lasting taints and size of another. It is not added to any
// world.
func NodeLike(like *v1.Node, name string) *v1.Node {
	node := &v1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(madeHere + name), Labels: labels.Merge(like.Labels, labels.Set{v1.LabelHostname: name})},
		Spec:       v1.NodeSpec{Taints: LastingTaints(like)},
		Status:     v1.NodeStatus{Allocatable: quota.Add(nil, like.Status.Allocatable), NodeInfo: like.Status.NodeInfo, DeclaredFeatures: like.Status.DeclaredFeatures},
	}
	// Drivers of local volumes name the node under keys of their own.
	Relabel(node, like.Name, name)
	return node
}

// LastingTaints returns the node's taints without those that only tell of its present state, such as a cordon or
// an autoscaler's wish to remove it.
func LastingTaints(node *v1.Node) []v1.Taint {
	passing := placement.DefaultPolicy().AutoscalerTaints
	return slices.DeleteFunc(slices.Clone(node.Spec.Taints), func(taint v1.Taint) bool {
		return strings.HasPrefix(taint.Key, "node.kubernetes.io/") || slices.Contains(passing, taint.Key)
	})
}

// Relabel replaces one value in all of a new node's labels, since clouds repeat a zone or an instance type under keys of their own.
func Relabel(node *v1.Node, oldValue, newValue string) {
	for key, value := range node.Labels {
		if value == oldValue && value != "" {
			node.Labels[key] = newValue
		}
	}
}

// Resize sets the allocatable CPU, memory and pods of a new node. The node keeps its other resources.
func Resize(node *v1.Node, size placement.Resources) {
	node.Status.Allocatable[v1.ResourceCPU] = *resource.NewMilliQuantity(max(0, size.MilliCPU), resource.DecimalSI)
	node.Status.Allocatable[v1.ResourceMemory] = *resource.NewQuantity(max(0, size.Memory), resource.BinarySI)
	node.Status.Allocatable[v1.ResourcePods] = *resource.NewQuantity(max(0, size.Pods), resource.DecimalSI)
}
