package booking

import (
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	resourcehelper "k8s.io/component-helpers/resource"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/features"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/nodeports"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/noderesources"
	schedutil "k8s.io/kubernetes/pkg/scheduler/util"

	"github.com/spreadpack/spreadpack/internal/placement"
)

// Check returns an error if the node no longer has room for the pod. Room is taken by the pods that are bound there,
// those that were booked there before this one, and other schedulers' nominees of at least its priority (Promises).
func (l *Ledger) Check(pod *v1.Pod, nodeName string) error {
	if l.isUncontested(pod, nodeName) {
		return nil
	}
	// Read the unbound pods before the bound ones, so that a pod which is bound in between shows up in at least
	// one.
	expected := append(l.bookedBefore(pod, nodeName), l.Promises(pod)[nodeName]...)
	room := l.roomOf(nodeName)
	if room == nil || room.has(pod) {
		// The node is gone, or the pod is bound to it already. The API server has the last word on both.
		return nil
	}
	l.addExpected(room, expected)
	if lacks := room.lacks(pod); len(lacks) > 0 {
		return fmt.Errorf("the room on %s was taken before the pod could be bound: %s", nodeName, strings.Join(lacks, ", "))
	}
	return nil
}

// isUncontested reports whether no other scheduler has a pod to place, and all that is bound or booked
// on the node fits it. It goes by running sums, so it costs the same however many pods the node has.
func (l *Ledger) isUncontested(pod *v1.Pod, nodeName string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	node := l.seenNodes[nodeName]
	booked := l.bookingOf[pod.UID]
	if len(l.rivals) > 0 || node == nil || booked == nil {
		return false
	}
	// The sums cover only CPU, memory and pods, so they cannot vouch for a pod that asks for more.
	return booked.isSummed && placement.AllocatableOf(node).Covers(l.claimed[nodeName])
}

// claim adds an amount, which may be negative, to what is claimed on a node. The caller must hold l.mu.
func (l *Ledger) claim(node string, amount placement.Resources) {
	l.claimed[node] = l.claimed[node].Plus(amount)
	if l.claimed[node] == (placement.Resources{}) {
		delete(l.claimed, node)
	}
}

// requestsOf returns the pod's CPU, memory and pod count as the scheduler counts them, which includes a resize
// that is under way. isAll is whether the pod asks for nothing else: no other resource and no host port.
func requestsOf(pod *v1.Pod) (_ placement.Resources, isAll bool) {
	requests := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{
		UseStatusResources: true, InPlacePodLevelResourcesVerticalScalingEnabled: true, UseDRANodeAllocatableResourceClaimStatus: true,
	})
	summed := placement.Resources{MilliCPU: requests.Cpu().MilliValue(), Memory: requests.Memory().Value(), Pods: 1}
	delete(requests, v1.ResourceCPU)
	delete(requests, v1.ResourceMemory)
	return summed, len(requests) == 0 && len(schedutil.GetHostPorts(pod)) == 0
}

// room is a node with some pods on it.
type room struct{ *framework.NodeInfo }

// roomOf returns the node with its bound pods, or nil if it is gone.
func (l *Ledger) roomOf(name string) *room {
	node, err := l.nodes.Get(name)
	if err != nil {
		return nil
	}
	r := &room{framework.NewNodeInfo()}
	r.SetNode(node)
	for _, pod := range l.podsAt(name) {
		r.AddPodInfo(l.weigh(pod))
	}
	return r
}

// addExpected adds booked or nominated pods to a room, unless they are in it already or are no longer headed for
// it.
func (l *Ledger) addExpected(r *room, pods []*v1.Pod) {
	for _, pod := range pods {
		// The handlers may not yet have heard that a booked pod is bound or gone.
		latest := l.latest(pod)
		isStillExpected := isWaiting(latest) || nodeOf(latest) == r.Node().Name
		if isStillExpected && !r.has(pod) {
			r.AddPodInfo(l.weigh(pod))
		}
	}
}

// maxWeighed is the pods of some ten full nodes. Packing gives one node many pods in a row.
const maxWeighed = 1024

// weigh returns a PodInfo with the pod's requests added up. The result is cached, so that the sum is not worked
// out again for each pod that joins this one on its node. The pod's affinity is left unparsed, since it has no
// bearing on room.
func (l *Ledger) weigh(pod *v1.Pod) *framework.PodInfo {
	if known, found := l.weighed.Get(pod); found {
		return known.(*framework.PodInfo)
	}
	info := &framework.PodInfo{Pod: pod}
	// The first call stores the sum, so it must come before the value is shared.
	info.CalculateResource()
	l.weighed.Add(pod, info)
	return info
}

func (r *room) has(pod *v1.Pod) bool {
	return slices.ContainsFunc(r.Pods, func(info fwk.PodInfo) bool { return info.GetPod().UID == pod.UID })
}

// lacks returns the reasons why the kubelet would refuse the pod for want of resources or host ports, or nil if
// the pod has room.
func (r *room) lacks(pod *v1.Pod) []string {
	var reasons []string
	options := noderesources.ResourceRequestsOptions{EnablePodLevelResources: utilfeature.DefaultFeatureGate.Enabled(features.PodLevelResources)}
	for _, short := range noderesources.Fits(pod, r.NodeInfo, nil, options) {
		// A resource of which the node has none is a device claim's or an extender's.
		if short.Capacity > 0 {
			reasons = append(reasons, short.Reason)
		}
	}
	if !nodeports.Fits(pod, r.NodeInfo) {
		reasons = append(reasons, "a host port is in use")
	}
	return reasons
}
