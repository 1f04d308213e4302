package world

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	configv1 "k8s.io/kube-scheduler/config/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	"k8s.io/utils/ptr"

	"github.com/spreadpack/spreadpack/internal/placement"
)

// lastingProfile has only the filters that do not depend on other pods, with those
// that are hardest to change first. Its name is not a valid schedulerName, so no pod can ask for it.
var lastingProfile = configv1.KubeSchedulerProfile{
	SchedulerName: ptr.To("(lasting)"),
	Plugins: &configv1.Plugins{
		PreFilter: only(names.NodeAffinity, names.VolumeBinding, names.VolumeZone),
		Filter:    only(names.NodeAffinity, names.VolumeBinding, names.VolumeZone, names.NodeUnschedulable, names.TaintToleration),
	},
}

// only returns a plugin set with just these plugins enabled.
func only(plugins ...string) configv1.PluginSet {
	set := configv1.PluginSet{Disabled: []configv1.Plugin{{Name: "*"}}}
	for _, name := range plugins {
		set.Enabled = append(set.Enabled, configv1.Plugin{Name: name})
	}
	return set
}

// lastingFilters returns a function that runs the filters of lastingProfile for the pod on a node. It returns nil
// if their PreFilters reject the pod, whatever the node.
func (w *World) lastingFilters(ctx context.Context, pod *v1.Pod) func(fwk.NodeInfo) *fwk.Status {
	profile := w.scheduler.Profiles[*lastingProfile.SchedulerName]
	state := framework.NewCycleState()
	if _, status, _ := profile.RunPreFilterPlugins(ctx, state, pod); !status.IsSuccess() {
		return nil
	}
	return func(node fwk.NodeInfo) *fwk.Status { return profile.RunFilterPlugins(ctx, state, pod, node) }
}

// preferLasting replaces the status of each rejection with that of a filter of lastingProfile, if one rejects the
// node too. A cycle stops at the first filter that fails, and so might have the user make room on a node that the
// pod's volume rules out anyway.
func (w *World) preferLasting(ctx context.Context, pod *v1.Pod, rejections []Rejection) {
	filter := w.lastingFilters(ctx, pod)
	if filter == nil {
		return
	}
	for i, rejection := range rejections {
		if status := filter(rejection.Node); status.IsRejected() {
			rejections[i].Status = status
		}
	}
}

// Reach returns the nodes that a pod could use if they had room, and that can also use the volumes of the given
// claims. key is the same for all pods with those constraints. The nodes are cached under it, so the caller must not
// change the slice.
func (w *World) Reach(ctx context.Context, pod *v1.Pod, claims ...*v1.PersistentVolumeClaim) (nodes []*v1.Node, key string, err error) {
	// plain is a pod with only the rules about nodes, and the volumes that are tied to some nodes.
	plain := placement.NodeRulesOf(pod)
	plain.Namespace = pod.Namespace
	key = w.ReachKey(pod, claims...)
	for _, claim := range claims {
		if IsTied(w.VolumeOf(claim)) {
			plain.Spec.Volumes = append(plain.Spec.Volumes, v1.Volume{Name: claim.Name, VolumeSource: v1.VolumeSource{
				PersistentVolumeClaim: &v1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name},
			}})
		}
	}
	if nodes, known := w.reaches[key]; known {
		return nodes, key, nil
	}
	infos, err := w.Nodes(ctx)
	if err != nil {
		return nil, key, err
	}
	for _, info := range infos {
		nodes = append(nodes, info.Node())
	}
	nodes = placement.ReachOf(plain).Among(nodes)
	if len(plain.Spec.Volumes) > 0 {
		// The stock filters judge the volumes. filter is nil if they rule out every node.
		filter := w.lastingFilters(ctx, plain)
		nodes = slices.DeleteFunc(nodes, func(node *v1.Node) bool {
			info, _ := w.scheduler.Snapshot.Get(node.Name) // The node has just been listed.
			return filter == nil || !filter(info).IsSuccess()
		})
	}
	w.reaches[key] = nodes
	return nodes, key, nil
}

// ReachKey returns a key that is equal for all pods that ask the same of a node, taking the volumes of the given
// claims into account.
func (w *World) ReachKey(pod *v1.Pod, claims ...*v1.PersistentVolumeClaim) string {
	constraints, _ := json.Marshal(placement.NodeRulesOf(pod).Spec) // A PodSpec has nothing that JSON could not hold.
	key := string(constraints)
	for _, claim := range claims {
		if volume := w.VolumeOf(claim); IsTied(volume) {
			key += fmt.Sprint(volume.Spec.NodeAffinity, volume.Labels[v1.LabelTopologyZone])
		}
	}
	return key
}
