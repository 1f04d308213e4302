package diagnose

import (
	"context"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/helper"
	schedutil "k8s.io/kubernetes/pkg/scheduler/util"

	"github.com/spreadpack/spreadpack/internal/cluster/world"
)

// resources explains a rejection by NodeResourcesFit. The fact is PodLimit if the nodes have too many pods,
// TooLarge if the pod would not fit any of them even if it were empty, and otherwise Shortage.
func (r rejection) resources() Fact {
	name, isShortage := strings.CutPrefix(r.reason, "Insufficient ")
	if !isShortage {
		return PodLimit{}
	}
	request := resourcehelper.PodRequests(r.pod, resourcehelper.PodResourcesOptions{})[v1.ResourceName(name)]
	isTooSmall := func(node fwk.NodeInfo) bool { return request.Cmp(amount(node.GetAllocatable(), name)) > 0 }
	largeEnough := slices.DeleteFunc(slices.Clone(r.nodes), isTooSmall)
	if len(largeEnough) == 0 {
		return r.tooLarge(name, request, isTooSmall)
	}
	fact := Shortage{Resource: name, Request: request, Roomiest: largeEnough[0].Node().Name, LargeEnough: nodeNames(largeEnough)}
	for _, node := range largeEnough {
		free := amount(node.GetAllocatable(), name)
		free.Sub(amount(node.GetRequested(), name))
		if free.Cmp(fact.MostFree) > 0 {
			fact.MostFree = free
			fact.Roomiest = node.Node().Name
		}
	}
	return fact
}

// tooLarge describes a request for the named resource that is larger than each of the rejected nodes.
func (r rejection) tooLarge(name string, request resource.Quantity, isTooSmall func(fwk.NodeInfo) bool) TooLarge {
	fact := TooLarge{Resource: name, Request: request, AllNodes: len(r.nodes) == len(r.all), NoneLarger: len(slices.DeleteFunc(slices.Clone(r.all), isTooSmall)) == 0}
	for _, node := range r.nodes {
		if size := amount(node.GetAllocatable(), name); size.Cmp(fact.Largest) > 0 {
			fact.Largest = size
		}
	}
	return fact
}

// amount returns how much r has of the named resource.
func amount(r fwk.Resource, name string) resource.Quantity {
	switch name := v1.ResourceName(name); name {
	case v1.ResourceCPU:
		return *resource.NewMilliQuantity(r.GetMilliCPU(), resource.DecimalSI)
	case v1.ResourceMemory:
		return *resource.NewQuantity(r.GetMemory(), resource.BinarySI)
	case v1.ResourceEphemeralStorage:
		return *resource.NewQuantity(r.GetEphemeralStorage(), resource.BinarySI)
	default:
		return *resource.NewQuantity(r.GetScalarResources()[name], resource.DecimalSI)
	}
}

// taints lists the rejected nodes that are unreachable, and counts the others by their first untolerated taint.
func (r rejection) taints(ctx context.Context) Tainted {
	fact := Tainted{Taints: map[string]int{}}
	for _, node := range r.nodes {
		if slices.ContainsFunc(node.Node().Spec.Taints, func(t v1.Taint) bool { return t.Key == v1.TaintNodeUnreachable }) {
			fact.Unreachable = append(fact.Unreachable, node.Node().Name)
		} else {
			taint, _ := r.untolerated(ctx, node.Node())
			fact.Taints[taint.ToString()]++
		}
	}
	return fact
}

// untolerated returns the first NoSchedule or NoExecute taint of the node that the pod does not tolerate, and
// whether there is one.
func (r rejection) untolerated(ctx context.Context, node *v1.Node) (v1.Taint, bool) {
	return corev1.FindMatchingUntoleratedTaint(klog.FromContext(ctx), node.Spec.Taints, r.pod.Spec.Tolerations, helper.DoNotScheduleTaintsFilterFunc(), true)
}

func (r rejection) nodeAffinity() Unselected {
	fact := Unselected{Labels: r.pod.Spec.NodeSelector}
	if affinity := r.pod.Spec.Affinity; affinity != nil && affinity.NodeAffinity != nil {
		fact.Affinity = affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	return fact
}

func (r rejection) ports() (fact PortsTaken) {
	for _, port := range schedutil.GetHostPorts(r.pod) {
		fact.Ports = append(fact.Ports, fmt.Sprint(port.HostPort))
	}
	return fact
}

// promises lists the pods that are nominated for the rejected nodes, and whose priority is at least the pod's.
func (r rejection) promises() (fact Promised) {
	for _, pod := range world.All[*v1.Pod](r.cluster) {
		isNominatedFor := func(node fwk.NodeInfo) bool { return node.Node().Name == pod.Status.NominatedNodeName }
		isNominated := pod.Spec.NodeName == "" && pod.Status.NominatedNodeName != ""
		if !isNominated || pod.UID == r.pod.UID {
			continue
		}
		if corev1.PodPriority(pod) >= corev1.PodPriority(r.pod) && slices.ContainsFunc(r.nodes, isNominatedFor) {
			fact.Nominees = append(fact.Nominees, pod.Namespace+"/"+pod.Name)
		}
	}
	return fact
}
