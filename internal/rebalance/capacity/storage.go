package capacity

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/phrase"
)

// remoteDrivers keep their data in a cloud's service, or on a server that is no node.
var remoteDrivers = sets.New(
	"ebs.csi.aws.com", "ebs.csi.eks.amazonaws.com", "efs.csi.aws.com", "fsx.csi.aws.com", "s3.csi.aws.com",
	"pd.csi.storage.gke.io", "filestore.csi.storage.gke.io", "gcsfuse.csi.storage.gke.io",
	"disk.csi.azure.com", "file.csi.azure.com", "blob.csi.azure.com",
	"diskplugin.csi.alibabacloud.com", "nasplugin.csi.alibabacloud.com", "ossplugin.csi.alibabacloud.com",
	"dobs.csi.digitalocean.com", "csi.hetzner.cloud", "linodebs.csi.linode.com", "vpc.block.csi.ibm.io", "csi.cloudscale.ch",
	"cinder.csi.openstack.org", "csi.vsphere.vmware.com", "nfs.csi.k8s.io", "smb.csi.k8s.io",
)

// keepStorage sets aside every node that may hold a copy of a volume. One copy would be enough to run on, but only the
// storage system knows which are up to date. A driver that is neither in remoteDrivers nor in alsoRemote may keep its
// data on any node, so it sets all nodes aside, and the user gets a note.
func (a Aside) keepStorage(w *world.World, nodes []*v1.Node, alsoRemote []string) {
	shared := sharedLabels(nodes)
	unknown := sets.New[string]()
	// A term picks particular nodes if it goes by their names, or by a label that no two nodes share. A shared label,
	// such as the zone, does not.
	namesNodes := func(term v1.NodeSelectorTerm) bool {
		return len(term.MatchFields) > 0 || slices.ContainsFunc(term.MatchExpressions, func(r v1.NodeSelectorRequirement) bool {
			return r.Operator == v1.NodeSelectorOpIn && !shared.Has(r.Key)
		})
	}
	for _, volume := range volumesInUse(w) {
		isOnNode := volume.Spec.Local != nil || volume.Spec.HostPath != nil
		isLocalDisk := isOnNode && world.IsTied(volume)
		if isLocalDisk || slices.ContainsFunc(termsOf(volume), namesNodes) {
			a.keepAll(nodes, "a local volume", usersOf(volume))
		} else if driver := driverOf(volume); driver != "" && !remoteDrivers.Has(driver) {
			unknown.Insert(driver)
		}
	}
	drivers := sets.List(unknown.Delete(alsoRemote...))
	if len(drivers) > 0 {
		a.keepAll(nodes, "the volumes of "+phrase.List(drivers), func(*v1.Node) bool { return true })
	}
	for _, driver := range drivers {
		w.Note("The storage driver %s may keep its data on any node, so all nodes are kept. If it keeps none on them, pass --remote-storage=%[1]s.", driver)
	}
}

// driverOf returns the name of the volume's storage driver. Of the in-tree sources, it names those whose storage may
// run on the cluster's own nodes, as Ceph may. It returns "" for the rest, and for a local volume, which the caller handles.
func driverOf(volume *v1.PersistentVolume) string {
	source := &volume.Spec.PersistentVolumeSource
	switch {
	case source.CSI != nil:
		return source.CSI.Driver
	case source.FlexVolume != nil:
		return source.FlexVolume.Driver
	}
	for name, isUsed := range map[string]bool{
		"hostPath": source.HostPath != nil, "iscsi": source.ISCSI != nil, "rbd": source.RBD != nil, "cephfs": source.CephFS != nil,
		"glusterfs": source.Glusterfs != nil, "portworxVolume": source.PortworxVolume != nil,
	} {
		if isUsed {
			return name
		}
	}
	return ""
}

// sharedLabels returns the keys of the labels that stand for groups of nodes: zone, region, and any other but the hostname
// whose value two nodes share. Any other key may name a single node, as many storage drivers have their own label in place
// of the hostname.
func sharedLabels(nodes []*v1.Node) sets.Set[string] {
	type label struct{ key, value string }
	seen := sets.New[label]()
	shared := sets.New(v1.LabelTopologyZone, v1.LabelTopologyRegion)
	for _, node := range nodes {
		for key, value := range node.Labels {
			if key != v1.LabelHostname && seen.Has(label{key, value}) {
				shared.Insert(key)
			}
			seen.Insert(label{key, value})
		}
	}
	return shared
}
