package spreadpack

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/resourceclaim"

	"github.com/spreadpack/spreadpack/internal/placement"
)

// deviceNodes returns the only nodes that could serve a pod's device claims, or nil if
// any might. It returns false if a claim is missing or lists devices in an order of
// preference, for how well those match is known only once all nodes are filtered.
func (pl *plugin) deviceNodes(pod *v1.Pod) (sets.Set[placement.NodeID], bool) {
	var needsDevice bool
	for i := range pod.Spec.ResourceClaims {
		name, _, err := resourceclaim.Name(pod, &pod.Spec.ResourceClaims[i])
		if err != nil {
			return nil, false
		}
		if name == nil {
			continue
		}
		claim, err := pl.handle.SharedDRAManager().ResourceClaims().Get(pod.Namespace, *name)
		if err != nil || slices.ContainsFunc(claim.Spec.Devices.Requests, func(r resourceapi.DeviceRequest) bool { return len(r.FirstAvailable) > 0 }) {
			return nil, false
		}
		needsDevice = needsDevice || claim.Status.Allocation == nil && len(claim.Spec.Devices.Requests) > 0
	}
	if !needsDevice {
		return nil, true
	}
	published, err := pl.handle.SharedDRAManager().ResourceSlices().ListWithDeviceTaintRules()
	nodes := make(sets.Set[placement.NodeID], len(published))
	for _, slice := range published {
		if slice.Spec.NodeName == nil {
			// These devices serve several nodes.
			return nil, true
		}
		if id, known := pl.cluster.index.Lookup(*slice.Spec.NodeName); known {
			nodes.Insert(id)
		}
	}
	return nodes, err == nil
}
