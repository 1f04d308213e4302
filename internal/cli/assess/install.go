package assess

import (
	"slices"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/spreadpack/spreadpack/internal/cluster/diagnose"
	"github.com/spreadpack/spreadpack/internal/cluster/snapshot"
	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/rebalance/candidate"
	"github.com/spreadpack/spreadpack/internal/rebalance/capacity"
)

// isInstalled reports whether SpreadPack runs in the cluster. It looks for the chart's ConfigMap or,
// for a scheduler that was installed without the chart, for the profile's Lease.
func isInstalled(w *world.World, profile world.Profile) bool {
	return slices.ContainsFunc(world.All[*v1.ConfigMap](w), func(c *v1.ConfigMap) bool { return workload.IsInstalled(c) }) ||
		slices.ContainsFunc(world.All[*coordinationv1.Lease](w), func(lease *coordinationv1.Lease) bool { return lease.Name == profile.Lease.Name })
}

// architectures returns the CPU architectures of the Linux nodes, sorted.
func architectures(w *world.World) []string {
	found := sets.New[string]()
	for _, node := range world.All[*v1.Node](w) {
		// The Makefile puts them into a shell command, so only those that Kubernetes is built for pass.
		name, isLinux := strings.CutPrefix(candidate.MachineOf(node).Platform(), "linux/")
		if isLinux && slices.Contains([]string{"amd64", "arm64", "ppc64le", "s390x"}, name) {
			found.Insert(name)
		}
	}
	return sets.List(found)
}

// namespacesToLabel returns the namespaces whose workloads can opt in by a label on the namespace, with no edit.
func (c *cluster) namespacesToLabel(r *Report) []string {
	namespaces := sets.New[string]()
	for _, id := range r.OptIn {
		// The label needs the chart's admission policy, which is either there already or comes with the install.
		if c.world.OptsInByLabel(id.Namespace, r.SchedulerName) || (!r.IsInstalled && c.world.ServesPolicies()) {
			namespaces.Insert(id.Namespace)
		}
	}
	// A webhook's backend must keep its scheduler, and the policy could not tell it from the namespace's other pods.
	for _, pod := range world.All[*v1.Pod](c.world) {
		if namespaces.Has(pod.Namespace) && c.world.WebhookServedBy(pod.Namespace, pod.Labels) != "" {
			namespaces.Delete(pod.Namespace)
		}
	}
	return sets.List(namespaces)
}

// Edited returns the workloads of OptIn whose templates must change, since no label opts them in.
func (r *Report) Edited() []workload.ID {
	return slices.DeleteFunc(slices.Clone(r.OptIn), func(id workload.ID) bool { return slices.Contains(r.Labelled, id.Namespace) })
}

// ownPods returns the pods that installing the chart would add: two schedulers and one rebalancer, with their default requests.
func ownPods() capacity.Batch {
	requests := v1.ResourceList{v1.ResourceCPU: resource.MustParse("100m"), v1.ResourceMemory: resource.MustParse("256Mi")}
	pod := &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "spreadpack-system", Name: "spreadpack",
			OwnerReferences: []metav1.OwnerReference{{Kind: "Release", Name: "spreadpack", Controller: new(true)}},
		},
		Spec: v1.PodSpec{Containers: []v1.Container{{Name: "spreadpack", Resources: v1.ResourceRequirements{Requests: requests}}}},
	}
	snapshot.Complete(pod)
	return capacity.Batch{Like: pod, Pods: 3, Purpose: "SpreadPack's own pods"}
}

// lacksController reports whether the cluster has an autoscaler, which would undo the result, and no rebalancer to prevent
// that. An autoscaler that a provider runs outside the cluster cannot be seen.
func lacksController(w *world.World) bool {
	// Karpenter's own pods may run elsewhere, but its nodes give it away.
	hasAutoscaler := slices.ContainsFunc(world.All[*v1.Node](w), func(node *v1.Node) bool { return node.Labels[diagnose.KarpenterLabel] != "" })
	for _, pod := range world.All[*v1.Pod](w) {
		if workload.IsInstalled(pod) && strings.HasSuffix(pod.Labels["app.kubernetes.io/instance"], "-rebalancer") {
			return false
		}
		hasAutoscaler = hasAutoscaler || workload.Applicant{Labels: pod.Labels}.IsAutoscaler()
	}
	return hasAutoscaler
}
