package world

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/utils/ptr"
)

// blankSuffix makes a name that no real claim can have.
const blankSuffix = " (blank)"

// blankOf returns an unallocated copy of a pod's claim, like the one that the pod's successor would get. The
// scheduler takes no new claims once it runs, so it is given these copies at its start.
func blankOf(claim *resourcev1.ResourceClaim) *resourcev1.ResourceClaim {
	return &resourcev1.ResourceClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: claim.Namespace, Name: claim.Name + blankSuffix, UID: claim.UID + types.UID(blankSuffix), ResourceVersion: "1"},
		Spec:       claim.Spec,
	}
}

// BlankClaims returns unallocated claims for the same kinds of devices as a running pod has, for use in a pod that
// is only evaluated. areKnown is false if the snapshot does not show the devices, or if the pod shares a claim
// with other pods.
func (w *World) BlankClaims(pod *v1.Pod) (blanks []v1.PodResourceClaim, areKnown bool) {
	if len(pod.Spec.ResourceClaims) == 0 {
		return nil, true
	}
	for _, claim := range All[*resourcev1.ResourceClaim](w) {
		if claim.Namespace == pod.Namespace && metav1.IsControlledBy(claim, pod) {
			blanks = append(blanks, v1.PodResourceClaim{Name: claim.Name, ResourceClaimName: new(claim.Name + blankSuffix)})
		}
	}
	return blanks, len(blanks) >= len(pod.Spec.ResourceClaims) && cmp.Or(w.Lacks("resourceslices"), w.Lacks("deviceclasses")) == ""
}

// HasDevicesLeft reports whether a node still has a device for each of a pod's claims, after the simulated pods on
// it have theirs. The scheduler has allocated no devices to those pods, and so cannot tell. Each claim is taken to
// need one device, of any kind.
func (w *World) HasDevicesLeft(node fwk.NodeInfo, pod *v1.Pod) bool {
	var promised, free int
	for _, other := range node.GetPods() {
		if IsSimulated(other.GetPod()) {
			promised += len(other.GetPod().Spec.ResourceClaims)
		}
	}
	// With no devices promised to simulated pods, the scheduler's own verdict is right.
	if promised == 0 {
		return true
	}
	// Count the devices in the node's pools, each named by its driver and its name, less those that are allocated.
	pools := sets.New[[2]string]()
	for _, slice := range All[*resourcev1.ResourceSlice](w) {
		if ptr.Deref(slice.Spec.NodeName, "") == node.Node().Name {
			pools.Insert([2]string{slice.Spec.Driver, slice.Spec.Pool.Name})
			free += len(slice.Spec.Devices)
		}
	}
	isElsewhere := func(device resourcev1.DeviceRequestAllocationResult) bool {
		return !pools.Has([2]string{device.Driver, device.Pool})
	}
	for _, claim := range All[*resourcev1.ResourceClaim](w) {
		if allocation := claim.Status.Allocation; allocation != nil {
			free -= len(slices.DeleteFunc(slices.Clone(allocation.Devices.Results), isElsewhere))
		}
	}
	// A node with no pools of its own can only use devices on the network, which are not counted here.
	return pools.Len() == 0 || free-promised >= len(pod.Spec.ResourceClaims)
}
