package spreadpack

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	"k8s.io/dynamic-resource-allocation/structured"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/utils/ptr"

	"github.com/spreadpack/spreadpack/internal/placement"
)

// deviceNodes returns the only nodes that could serve the pod's device claims, or nil if any node might.
//
// The second result is whether the cycle may be narrowed. It is false if a claim is missing, or lists devices in
// an order of preference: how well a node matches such a list is known only after all nodes are filtered.
func (pl *plugin) deviceNodes(pod *v1.Pod) (sets.Set[placement.NodeID], bool) {
	manager := pl.handle.SharedDRAManager()
	if manager == nil {
		// The feature is off, which Kubernetes 1.34 allows.
		return nil, true
	}
	var needsDevice bool
	for i := range pod.Spec.ResourceClaims {
		name, _, err := resourceclaim.Name(pod, &pod.Spec.ResourceClaims[i])
		if err != nil {
			return nil, false
		}
		// The pod's status says that this entry needs no claim.
		if name == nil {
			continue
		}
		claim, err := manager.ResourceClaims().Get(pod.Namespace, *name)
		if err != nil {
			return nil, false
		}
		requests := claim.Spec.Devices.Requests
		if slices.ContainsFunc(requests, listsAlternatives) {
			return nil, false
		}
		// A claim that is allocated has its devices already.
		if claim.Status.Allocation == nil && slices.ContainsFunc(requests, needsAFreeDevice) {
			needsDevice = true
		}
	}
	if !needsDevice {
		return nil, true
	}
	return pl.nodesWithAFreeDevice(manager), true
}

func listsAlternatives(r resourceapi.DeviceRequest) bool { return len(r.FirstAvailable) > 0 }

// needsAFreeDevice reports whether the request is for a device that no other claim has. A request with admin
// access may also get a device that is in use.
func needsAFreeDevice(r resourceapi.DeviceRequest) bool {
	return r.Exactly != nil && !ptr.Deref(r.Exactly.AdminAccess, false)
}

// nodesWithAFreeDevice returns the nodes that publish a device which no claim has been allocated. It returns nil
// if it cannot tell, which rules out no node.
func (pl *plugin) nodesWithAFreeDevice(manager fwk.SharedDRAManager) sets.Set[placement.NodeID] {
	published, err := manager.ResourceSlices().ListWithDeviceTaintRules()
	taken, takenErr := manager.ResourceClaims().ListAllAllocatedDevices()
	if err != nil || takenErr != nil {
		return nil
	}
	nodes := make(sets.Set[placement.NodeID], len(published))
	for _, slice := range published {
		if slice.Spec.NodeName == nil {
			// These devices serve several nodes.
			return nil
		}
		isFree := func(device resourceapi.Device) bool {
			return !taken.Has(structured.MakeDeviceID(slice.Spec.Driver, slice.Spec.Pool.Name, device.Name))
		}
		if id, known := pl.cluster.index.Lookup(*slice.Spec.NodeName); known && slices.ContainsFunc(slice.Spec.Devices, isFree) {
			nodes.Insert(id)
		}
	}
	return nodes
}
