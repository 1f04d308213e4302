package spreadpack

import (
	"iter"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/spreadpack/spreadpack/internal/placement"
)

// view brings the index up to date with nodes, and returns the pod's view of it.
func (pl *plugin) view(pod *v1.Pod, nodes []fwk.NodeInfo, refusedBy []string) *placement.View {
	pl.cluster.sync(nodes)
	view := pl.cluster.index.View(pod, placement.Surroundings{
		PodsOn:          func(id placement.NodeID) iter.Seq[*v1.Pod] { return podsOn(nodes[pl.cluster.nodes[id].position]) },
		NamespaceLabels: pl.namespaceLabels,
		RefusedBy:       refusedBy,
		VolumeOn:        pl.volumeNodes(pod, nodes),
		Now:             time.Now(),
	})
	if !pl.getsSlot(pod) {
		view.IgnoreGaps()
	}
	return view
}

func (pl *plugin) namespaceLabels(name string) labels.Set {
	namespace, err := pl.namespaces.Get(name)
	if err != nil {
		return nil
	}
	return namespace.Labels
}

// volumeNodes returns the nodes on which another pod uses one of this pod's
// single-node claims. No filter knows that the volume cannot attach elsewhere.
func (pl *plugin) volumeNodes(pod *v1.Pod, nodes []fwk.NodeInfo) (names []string) {
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim == nil {
			continue
		}
		claim := volume.PersistentVolumeClaim.ClaimName
		key := framework.GetNamespacedName(pod.Namespace, claim)
		if !pl.handle.SnapshotSharedLister().StorageInfos().IsPVCUsedByPods(key) || !pl.isSingleNode(pod.Namespace, claim) {
			continue
		}
		for _, node := range nodes {
			if node.GetPVCRefCounts()[key] > 0 {
				names = append(names, node.Node().Name)
			}
		}
	}
	return names
}

// isSingleNode reports whether the named claim's volume can be attached to only one node at a time.
func (pl *plugin) isSingleNode(namespace, name string) bool {
	claim, err := pl.storage.claims.PersistentVolumeClaims(namespace).Get(name)
	if err != nil {
		return false
	}
	// Attaching goes by the modes of the volume, which a bound claim reports.
	modes := slices.Concat(claim.Spec.AccessModes, claim.Status.AccessModes)
	return slices.Contains(modes, v1.ReadWriteOnce) && !slices.Contains(modes, v1.ReadWriteMany) && !slices.Contains(modes, v1.ReadOnlyMany)
}
