package diagnose

import (
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	volumehelper "k8s.io/component-helpers/storage/volume"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/volumerestrictions"
	volumeutil "k8s.io/kubernetes/pkg/volume/util"
	"k8s.io/utils/ptr"

	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/placement"
)

// claims explains a rejection by a volume plugin. It lists the pod's claims that limit where it can run, each with
// what is the matter with it.
func (r rejection) claims() (fact Claims) {
	for _, claim := range r.cluster.ClaimsOf(r.pod) {
		// Unless a case below applies, the claim's volume is tied to some of the nodes.
		c := Claim{PersistentVolumeClaim: claim, Volume: r.cluster.VolumeOf(claim), State: Tied}
		switch {
		case r.reason == volumerestrictions.ErrReasonReadWriteOncePodConflict:
			// Only a ReadWriteOncePod claim can be behind this reason.
			c.State = Exclusive
			if !slices.Contains(claim.Spec.AccessModes, v1.ReadWriteOncePod) {
				continue
			}
		case c.Volume == nil:
			c.State, c.Classes = r.whyUnbound(claim)
		case !world.IsTied(c.Volume):
			// Any node can use this volume.
			continue
		case !r.anyNodeCanUse(c.Volume):
			c.State = Stranded
		}
		fact.Claims = append(fact.Claims, c)
	}
	return fact
}

// anyNodeCanUse reports whether any node of the cluster matches the volume's node affinity.
func (r rejection) anyNodeCanUse(volume *v1.PersistentVolume) bool {
	return slices.ContainsFunc(r.all, func(node fwk.NodeInfo) bool {
		return volumehelper.CheckNodeAffinity(volume, node.Node().Labels) == nil
	})
}

// whyUnbound returns why a claim has no volume, and the names of all StorageClasses, for suggesting one.
func (r rejection) whyUnbound(claim *v1.PersistentVolumeClaim) (_ ClaimState, classes []string) {
	hasDefault := false
	for _, class := range world.All[*storagev1.StorageClass](r.cluster) {
		classes = append(classes, class.Name)
		hasDefault = hasDefault || volumeutil.IsDefaultAnnotation(class.ObjectMeta)
	}
	switch name := volumehelper.GetPersistentVolumeClaimClass(claim); {
	case !volumehelper.PersistentVolumeClaimHasClass(claim) && !hasDefault:
		return NoDefaultClass, classes
	case name != "" && !slices.Contains(classes, name):
		return NoSuchClass, classes
	}
	return Unbound, classes
}

// attachLimit explains a rejection by NodeVolumeLimits, with the first rejected node as an example. It returns the
// CSI driver whose limit the pod's volumes would exceed there, or nil if it finds none.
func (r rejection) attachLimit() Fact {
	node := r.nodes[0]
	drivers := world.Get[*storagev1.CSINode](r.cluster, "", node.Node().Name)
	if drivers == nil {
		return nil
	}
	for _, driver := range drivers.Spec.Drivers {
		taken := sets.New[string]()
		for _, info := range node.GetPods() {
			taken.Insert(r.claimsOfDriver(info.GetPod(), driver.Name)...)
		}
		// wanted counts the pod's volumes that are not on the node yet.
		wanted := sets.New(r.claimsOfDriver(r.pod, driver.Name)...).Difference(taken).Len()
		limit := ptr.Deref(driver.Allocatable, storagev1.VolumeNodeResources{}).Count
		if limit != nil && wanted > 0 && taken.Len()+wanted > int(*limit) {
			return AttachLimit{Node: node.Node().Name, Driver: driver.Name, Limit: int(*limit), Taken: taken.Len()}
		}
	}
	return nil
}

// claimsOfDriver returns, as namespace/name, the pod's claims whose volume is of the CSI driver, or will be once
// it is provisioned.
func (r rejection) claimsOfDriver(pod *v1.Pod, driver string) (claims []string) {
	for _, claim := range r.cluster.ClaimsOf(pod) {
		volume := r.cluster.VolumeOf(claim)
		class := world.Get[*storagev1.StorageClass](r.cluster, "", volumehelper.GetPersistentVolumeClaimClass(claim))
		isOfDriver := volume != nil && volume.Spec.CSI != nil && volume.Spec.CSI.Driver == driver
		willBeOfDriver := volume == nil && class != nil && class.Provisioner == driver
		if isOfDriver || willBeOfDriver {
			claims = append(claims, claim.Namespace+"/"+claim.Name)
		}
	}
	return claims
}

// DiskUser returns a running pod on another node than the given one that has one of this pod's single-node volumes
// attached, and the name of that claim. It returns nil if there is none. No filter checks this: the pod would be
// bound to the node, and then wait there.
func DiskUser(cluster *world.World, pod *v1.Pod, node string) (user *v1.Pod, claim string) {
	for _, claim := range cluster.ClaimsOf(pod) {
		// A claim from a StatefulSet's template has only one pod, so skip the costly search.
		isFromTemplate := workload.Of(pod).Kind == workload.StatefulSet && strings.HasSuffix(claim.Name, "-"+pod.Name)
		if isFromTemplate || !cluster.AttachesOnce(claim) {
			continue
		}
		for _, other := range world.All[*v1.Pod](cluster) {
			runsElsewhere := other.Status.Phase == v1.PodRunning && other.Spec.NodeName != "" && other.Spec.NodeName != node
			if !runsElsewhere || other.Namespace != pod.Namespace || other.UID == pod.UID {
				continue
			}
			if slices.Contains(cluster.ClaimsOf(other), claim) {
				return other, claim.Name
			}
		}
	}
	return nil, ""
}

// Lasts reports whether the cause is a deadlock, or a disk in use by a pod that will stay.
func (c Cause) Lasts() bool {
	_, byDisk := c.Fact.(DiskInUse)
	return c.IsDeadlock() || (byDisk && c.Standoff == nil)
}

// diskInUse returns a cause if the pod, on this node, would wait for a disk that is attached to another. fits is
// all nodes that the pod fits, which tells whether the scheduler might still choose the disk's node.
func diskInUse(cluster *world.World, pod *v1.Pod, node string, fits []string) []Cause {
	user, claim := DiskUser(cluster, pod, node)
	if user == nil {
		return nil
	}
	cause := Cause{Type: "DiskInUse", Fact: DiskInUse{claim, user.Name, user.Spec.NodeName, slices.Contains(fits, user.Spec.NodeName)}}
	if placement.IsLeaving(user) {
		cause.Standoff = &Standoff{State: Terminating}
	} else if workload.IsOtherRevision(user, pod) {
		cause.Standoff = standoffOf(cluster, pod, siblingsOf(cluster, pod))
	}
	return []Cause{cause}
}
