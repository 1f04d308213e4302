package diagnose

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/helper"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/volumerestrictions"
	schedutil "k8s.io/kubernetes/pkg/scheduler/util"

	"github.com/spreadpack/spreadpack/internal/world"
)

func (r refusal) resources() (detail, fix string) {
	name, isShortage := strings.CutPrefix(r.reason, "Insufficient ")
	if !isShortage {
		return "At the limit of pods: " + r.names() + ".", "Add a node, or raise the kubelet's maxPods."
	}
	request := resourcehelper.PodRequests(r.pod, resourcehelper.PodResourcesOptions{})[v1.ResourceName(name)]
	isTooSmall := func(node fwk.NodeInfo) bool { return request.Cmp(amount(node.GetAllocatable(), name)) > 0 }
	largeEnough := slices.DeleteFunc(slices.Clone(r.nodes), isTooSmall)
	if len(largeEnough) == 0 {
		return r.tooLarge(name, request, isTooSmall)
	}
	var mostFree resource.Quantity
	roomiest := largeEnough[0]
	for _, node := range largeEnough {
		free := amount(node.GetAllocatable(), name)
		if free.Sub(amount(node.GetRequested(), name)); free.Cmp(mostFree) > 0 {
			mostFree, roomiest = free, node
		}
	}
	return fmt.Sprintf("It asks for %s %s. The most that is free is %s, on %s.", request.String(), name, mostFree.String(), roomiest.Node().Name),
		"Lower the request, or make room: remove pods from " + nodeNames(largeEnough) + ", or add a node like them."
}

func (r refusal) tooLarge(name string, request resource.Quantity, isTooSmall func(fwk.NodeInfo) bool) (detail, fix string) {
	var largest resource.Quantity
	for _, node := range r.nodes {
		if size := amount(node.GetAllocatable(), name); size.Cmp(largest) > 0 {
			largest = size
		}
	}
	which := "these nodes: the largest"
	if len(r.nodes) == len(r.all) {
		which = "any node: the largest"
	} else if len(slices.DeleteFunc(slices.Clone(r.all), isTooSmall)) == 0 {
		which = "any node: the largest of these"
	}
	fix = fmt.Sprintf("Lower the request to %s or less, or add a larger node.", largest.String())
	if largest.IsZero() {
		fix = fmt.Sprintf("Add a node that has %s.", name)
	}
	return fmt.Sprintf("It asks for %s %s, and is too large for %s has %s.", request.String(), name, which, largest.String()), fix
}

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

func (r refusal) taints(ctx context.Context) (detail, fix string) {
	counts := map[string]int{}
	var unreachable []fwk.NodeInfo
	for _, node := range r.nodes {
		if slices.ContainsFunc(node.Node().Spec.Taints, func(t v1.Taint) bool { return t.Key == v1.TaintNodeUnreachable }) {
			unreachable = append(unreachable, node)
		} else {
			taint, _ := r.untolerated(ctx, node.Node())
			counts[taint.ToString()]++
		}
	}
	if len(unreachable) > 0 {
		detail = "Unreachable: " + nodeNames(unreachable) + "."
	}
	if len(counts) == 0 {
		return detail, ""
	}
	var taints []string
	for _, taint := range slices.Sorted(maps.Keys(counts)) {
		taints = append(taints, fmt.Sprintf("%s (%s)", taint, Count(counts[taint], "node")))
	}
	return strings.TrimSpace(detail + " Not tolerated: " + List(taints) + "."), "Add a toleration if the pod belongs there, or remove that taint."
}

func (r refusal) untolerated(ctx context.Context, node *v1.Node) (v1.Taint, bool) {
	return corev1.FindMatchingUntoleratedTaint(klog.FromContext(ctx), node.Spec.Taints, r.pod.Spec.Tolerations, helper.DoNotScheduleTaintsFilterFunc(), true)
}

func (r refusal) nodeAffinity() (detail, fix string) {
	var needs []string
	if selector := r.pod.Spec.NodeSelector; len(selector) > 0 {
		needs = append(needs, labels.FormatLabels(selector))
	}
	if affinity := r.pod.Spec.Affinity; affinity != nil && affinity.NodeAffinity != nil && affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution != nil {
		needs = append(needs, describeSelector(affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution))
	}
	if len(needs) == 0 {
		return "The scheduler profile itself rules out " + r.names() + ".", ""
	}
	return "It needs a node with " + strings.Join(needs, " and ") + ".", "Label a node so, or relax the pod's selector."
}

func describeSelector(selector *v1.NodeSelector) string {
	var terms []string
	for _, term := range selector.NodeSelectorTerms {
		var parts []string
		for _, e := range slices.Concat(term.MatchExpressions, term.MatchFields) {
			parts = append(parts, strings.TrimSuffix(fmt.Sprint(e.Key, " ", e.Operator, " ", e.Values), " []"))
		}
		terms = append(terms, strings.Join(parts, " and "))
	}
	return strings.Join(terms, ", or ")
}

func (r refusal) ports() (detail, fix string) {
	var ports []string
	for _, port := range schedutil.GetHostPorts(r.pod) {
		ports = append(ports, fmt.Sprint(port.HostPort))
	}
	return fmt.Sprintf("It needs host port %s, in use on %s.", List(ports), r.names()), "Add a node, or use a Service in place of the host port."
}

func (r refusal) volumes() (detail, fix string) {
	var facts []string
	fix = "Check that the claims exist, and that their class has a volume or a provisioner for these nodes."
	for _, volume := range r.pod.Spec.Volumes {
		name := world.ClaimName(r.pod, &volume)
		claim := world.Get[*v1.PersistentVolumeClaim](r.cluster, r.pod.Namespace, name)
		if claim == nil {
			continue
		}
		pv := world.Get[*v1.PersistentVolume](r.cluster, "", claim.Spec.VolumeName)
		switch {
		case r.reason == volumerestrictions.ErrReasonReadWriteOncePodConflict:
			if slices.Contains(claim.Spec.AccessModes, v1.ReadWriteOncePod) {
				facts = append(facts, fmt.Sprintf("The claim %s is ReadWriteOncePod, and another pod has it.", name))
				fix = "Remove that pod, or give this one a claim of its own."
			}
		case pv == nil:
			facts = append(facts, fmt.Sprintf("The claim %s, for %s, has no volume yet.", name, claim.Spec.Resources.Requests.Storage()))
		case pv.Spec.NodeAffinity != nil && pv.Spec.NodeAffinity.Required != nil:
			facts = append(facts, fmt.Sprintf("The claim %s is bound to the volume %s, which needs a node with %s.", name, pv.Name, describeSelector(pv.Spec.NodeAffinity.Required)))
			fix = "The volume cannot move, so make room or add a node where it is."
		case pv.Labels[v1.LabelTopologyZone] != "":
			facts = append(facts, fmt.Sprintf("The claim %s is bound to the volume %s, in zone %s.", name, pv.Name, pv.Labels[v1.LabelTopologyZone]))
			fix = "The volume cannot move, so make room or add a node in its zone."
		}
	}
	return strings.Join(facts, " "), fix
}

func (r refusal) promises() (detail, fix string) {
	var nominees []string
	for _, pod := range world.All[*v1.Pod](r.cluster) {
		isNominatedFor := func(node fwk.NodeInfo) bool { return node.Node().Name == pod.Status.NominatedNodeName }
		if pod.Spec.NodeName == "" && pod.Status.NominatedNodeName != "" && corev1.PodPriority(pod) >= corev1.PodPriority(r.pod) &&
			pod.UID != r.pod.UID && slices.ContainsFunc(r.nodes, isNominatedFor) {
			nominees = append(nominees, pod.Namespace+"/"+pod.Name)
		}
	}
	return fmt.Sprintf("The room on %s is kept for the %s.", r.names(), podNames(nominees)),
		"Add a node. If a nominated pod is stuck, deleting it frees its room."
}
