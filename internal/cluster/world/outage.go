package world

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/spreadpack/spreadpack/internal/placement"
)

// An Outage is the loss of some nodes, and what that means for their pods.
type Outage struct {
	Nodes sets.Set[string]
	// Displaced is the pods that a controller would make again, in the order in which the
	// scheduler would take them. Unowned is the pods that nothing would make again.
	Displaced, Unowned []*v1.Pod

	world *World
	// pods is all pods on the nodes, including DaemonSet pods, mirror pods and those that were leaving anyway.
	pods []*v1.Pod
	// samples has one node of each zone and pool that is left.
	samples map[placement.Site]*v1.Node
}

// NodesIn returns the names of the nodes in some zones of a profile.
func (w *World) NodesIn(profile Profile, zones ...string) sets.Set[string] {
	names := sets.New[string]()
	for _, node := range All[*v1.Node](w) {
		if slices.Contains(zones, profile.Zone(node)) {
			names.Insert(node.Name)
		}
	}
	return names
}

// Outage works out which pods the loss of some nodes would displace, and which it would end for good. It changes
// nothing in the world; the result's Strike does.
func (w *World) Outage(nodes sets.Set[string]) *Outage {
	o := &Outage{Nodes: nodes, world: w, samples: map[placement.Site]*v1.Node{}}
	profile := w.SpreadProfile("")
	for _, node := range All[*v1.Node](w) {
		if !nodes.Has(node.Name) {
			o.samples[placement.Site{Zone: profile.Zone(node), Pool: profile.Policy.Pool(node)}] = node
		}
	}
	o.pods = slices.DeleteFunc(All[*v1.Pod](w), func(pod *v1.Pod) bool { return !nodes.Has(pod.Spec.NodeName) })
	slices.SortFunc(o.pods, func(a, b *v1.Pod) int {
		return cmp.Or(-cmp.Compare(corehelpers.PodPriority(a), corehelpers.PodPriority(b)), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	for _, pod := range o.pods {
		switch {
		case placement.IsNodeAgent(pod) || placement.IsReplaced(pod):
			// Such a pod needs no room on another node.
		case metav1.GetControllerOfNoCopy(pod) == nil:
			o.Unowned = append(o.Unowned, pod)
		default:
			o.Displaced = append(o.Displaced, pod)
		}
	}
	return o
}

// TakesVolumeOf reports whether the pod has a volume that no surviving node can use. It tries one node of each
// zone and pool.
func (o *Outage) TakesVolumeOf(pod *v1.Pod) bool {
	return slices.ContainsFunc(o.world.ClaimsOf(pod), func(claim *v1.PersistentVolumeClaim) bool {
		volume := o.world.VolumeOf(claim)
		if !IsTied(volume) {
			return false
		}
		for site, node := range o.samples {
			// The older way to tie a volume is a label that lists its zones, joined by "__".
			zones := volume.Labels[v1.LabelTopologyZone]
			isInZone := zones == "" || slices.Contains(strings.Split(zones, "__"), site.Zone)
			if isInZone && volumehelper.CheckNodeAffinity(volume, node.Labels) == nil {
				return false
			}
		}
		return true
	})
}

// Strike makes the nodes unreachable, and removes their pods. The nodes stay in the cluster,
// as lost nodes do, and so still count for topology spread constraints.
func (o *Outage) Strike(ctx context.Context) error {
	for _, name := range sets.List(o.Nodes) {
		node := Get[*v1.Node](o.world, "", name).DeepCopy()
		if node == nil {
			return fmt.Errorf("there is no node %q; kubectl get nodes lists them", name)
		}
		node.Spec.Taints = append(node.Spec.Taints, v1.Taint{Key: v1.TaintNodeUnreachable, Effect: v1.TaintEffectNoSchedule})
		// Even a pod that tolerates everything would not start there.
		node.Status.Allocatable = nil
		node.Status.Capacity = nil
		if err := o.world.Apply(ctx, node); err != nil {
			return err
		}
	}
	return o.world.Evict(ctx, o.pods...)
}
