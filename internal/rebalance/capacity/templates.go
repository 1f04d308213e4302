package capacity

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/rebalance/keep"
)

// A template describes a pod that a workload may start, and so may need a node for.
type template struct {
	of   workload.ID
	spec *v1.PodTemplateSpec
	// asleep is how many of its pods may start at once, although none holds room for them now.
	asleep int
}

// keepFor adds the needs of a template's next pod, whether or not its workload has pods today: one machine that the pod
// can use, and room for the t.asleep pods that may start at once. It also sets aside the node that the pod names, or
// the nodes that may have the devices which an idle workload will claim.
func (n *Needs) keepFor(ctx context.Context, t template) error {
	purpose := "the next pod of the " + t.of.String()
	if t.asleep > 1 {
		purpose = "the next run of the " + t.of.String()
	}
	pod, err := n.world.NewPod(ctx, t.of.Namespace, "next", t.spec, nil)
	if errors.Is(err, world.ErrInvalidPod) {
		// The template gives no valid pod today. Once it is mended, its pod will ask the same of a node, so use it as it is.
		pod = &v1.Pod{ObjectMeta: t.spec.ObjectMeta, Spec: t.spec.Spec}
		pod.Namespace = t.of.Namespace
	} else if err != nil {
		return err
	}
	// A pod that names its node can use no other.
	if pod.Spec.NodeName != "" {
		n.Aside.keepAll(n.machines.Nodes, purpose, func(node *v1.Node) bool { return node.Name == pod.Spec.NodeName })
		return nil
	}
	if t.asleep > 0 {
		n.singles = append(n.singles, Batch{pod, t.asleep, purpose})
	}
	// A pod that fits nowhere today, perhaps for want of another pod, still needs its kind of node.
	reach := n.machines.reachOf(pod).machines
	n.demand.counts = append(n.demand.counts, machinesFor(purpose, reach, 1))
	if len(pod.Spec.ResourceClaims) > 0 && !slices.ContainsFunc(n.world.PodsOf(t.of), workload.IsAtWork) {
		n.keepDevices("the devices of the "+t.of.String(), reach)
	}
	return nil
}

// keepDevices keeps each machine that may have the devices which a pod will claim. Its claims are made only once
// it exists, so nothing says which of them it needs.
func (n *Needs) keepDevices(purpose string, reach *keep.Group) {
	hasDevices := sets.New[string]()
	for _, slice := range world.All[*resourcev1.ResourceSlice](n.world) {
		hasDevices.Insert(ptr.Deref(slice.Spec.NodeName, ""))
	}
	why := n.world.Lacks("resourceslices")
	if why != "" {
		n.world.Note("Any node may have the devices that a pod claims, because %s.", why)
	}
	n.Aside.keepAll(n.machines.Nodes, purpose, func(node *v1.Node) bool {
		return reach.Has(n.machines.position[node.Name]) && (why != "" || hasDevices.Has(node.Name))
	})
}

// templates returns the templates of all the pods that may be started later: by Deployments and StatefulSets, by other
// controllers that are scaled to zero, by CronJobs, and by the owners of Pending pods.
func (n *Needs) templates() (all []template) {
	for id, controller := range n.world.Controllers() {
		// absent has a template for each of a StatefulSet's pods that is gone, but whose claims are left.
		var absent []template
		if set, is := controller.(*appsv1.StatefulSet); is {
			absent = n.absentOrdinals(id, set)
		}
		t := template{of: id, spec: workload.TemplateOf(controller)}
		if !slices.ContainsFunc(n.world.PodsOf(id), workload.IsAtWork) {
			// The workload runs no pod, so room is kept for those that it would start at once: its autoscaler's minimum,
			// or all of a StatefulSet's absent pods.
			t.asleep = max(1, len(absent), n.minReplicas[id])
		}
		all = append(all, t)
		all = append(all, absent...)
	}
	all = append(all, n.otherKindsAtZero()...)
	for _, cron := range world.All[*batchv1.CronJob](n.world) {
		job := &cron.Spec.JobTemplate.Spec
		// A Job runs as many pods at once as its parallelism, but no more than its completions, if it has any.
		atOnce := min(ptr.Deref(job.Parallelism, 1), ptr.Deref(job.Completions, maxPods), maxPods)
		all = append(all, template{workload.ID{Kind: workload.CronJob, Namespace: cron.Namespace, Name: cron.Name}, &job.Template, int(atOnce)})
	}
	// A Pending pod stands in for its owner's template, since the owner may be of a kind that is not read. Its asleep
	// is 0, so the template asks for a machine that the pod can use, but for no room.
	for id, pods := range n.pending() {
		all = append(all, template{id, &v1.PodTemplateSpec{ObjectMeta: pods[0].ObjectMeta, Spec: pods[0].Spec}, 0})
	}
	return all
}

// otherKindsAtZero returns the templates of the workloads that are scaled to zero, and that have ReplicaSets but are no
// Deployment, such as an Argo Rollout. The template is that of the newest ReplicaSet.
func (n *Needs) otherKindsAtZero() (all []template) {
	newest := map[workload.ID]*appsv1.ReplicaSet{}
	for _, set := range world.All[*appsv1.ReplicaSet](n.world) {
		id := workload.ID{Kind: "ReplicaSet", Namespace: set.Namespace, Name: set.Name}
		if owner := metav1.GetControllerOfNoCopy(set); owner != nil {
			id = workload.ID{Kind: owner.Kind, Namespace: set.Namespace, Name: owner.Name}
		}
		if id.Kind == workload.Deployment {
			continue
		}
		// A set that wants pods wins over any newer one, since it shows that the workload is not at zero.
		switch known := newest[id]; {
		case known == nil:
			newest[id] = set
		case *known.Spec.Replicas != 0:
			continue
		case *set.Spec.Replicas > 0 || set.CreationTimestamp.After(known.CreationTimestamp.Time):
			newest[id] = set
		}
	}
	for _, id := range slices.SortedFunc(maps.Keys(newest), workload.ID.Compare) {
		if set := newest[id]; *set.Spec.Replicas == 0 {
			all = append(all, template{id, &set.Spec.Template, max(1, n.minReplicas[id])})
		}
	}
	return all
}

// pending yields, by owner, the pods that wait for a node. It leaves out DaemonSet pods and pods that are leaving.
func (n *Needs) pending() iter.Seq2[workload.ID, []*v1.Pod] {
	pods := slices.DeleteFunc(world.All[*v1.Pod](n.world), func(pod *v1.Pod) bool {
		return pod.Spec.NodeName != "" || placement.IsLeaving(pod) || placement.IsNodeAgent(pod)
	})
	slices.SortFunc(pods, func(a, b *v1.Pod) int { return cmp.Compare(a.Name, b.Name) })
	return workload.GroupBy(pods, workload.Of)
}

// absentOrdinals returns a template for each of a StatefulSet's pods that is gone, but whose claims still exist. The
// template mounts those claims, since they decide where the pod can come back.
func (n *Needs) absentOrdinals(id workload.ID, set *appsv1.StatefulSet) (absent []template) {
	for ordinal := int(ptr.Deref(set.Spec.Ordinals, appsv1.StatefulSetOrdinals{}).Start); ; ordinal++ {
		name := fmt.Sprint(set.Name, "-", ordinal)
		var volumes []v1.Volume
		for _, claim := range set.Spec.VolumeClaimTemplates {
			source := &v1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name + "-" + name}
			if world.Get[*v1.PersistentVolumeClaim](n.world, set.Namespace, source.ClaimName) != nil {
				volumes = append(volumes, v1.Volume{Name: claim.Name, VolumeSource: v1.VolumeSource{PersistentVolumeClaim: source}})
			}
		}
		// The first ordinal without any claim is taken to be the end of the set.
		if len(volumes) == 0 {
			return absent
		}
		if world.Get[*v1.Pod](n.world, set.Namespace, name) == nil {
			spec := set.Spec.Template.DeepCopy()
			spec.Spec.Volumes = append(spec.Spec.Volumes, volumes...)
			absent = append(absent, template{id, spec, 1})
		}
	}
}
