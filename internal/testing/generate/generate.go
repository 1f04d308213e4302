// Package generate makes nodes and pods for tests, plain or random.
package generate

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"pgregory.net/rapid"

	"github.com/spreadpack/spreadpack/internal/placement"
)

// TenantLabel is the default label that names a pod's tenant.
const TenantLabel = "app.kubernetes.io/part-of"

// Check is rapid.Check with a fixed seed, unless -rapid.seed gives another.
func Check(t *testing.T, property func(*rapid.T)) {
	t.Helper()
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		if err := seed.Set("1"); err != nil {
			t.Fatal(err)
		}
	}
	rapid.Check(t, property)
}

var lastVersion atomic.Int64

// NewVersion returns a resourceVersion that no object has had.
func NewVersion() string { return fmt.Sprint(lastVersion.Add(1)) }

// Node returns a node of 4 CPUs and 16 GiB. An empty zone or pool gives no label.
func Node(name, zone, pool string) *v1.Node {
	labels := map[string]string{v1.LabelHostname: name, v1.LabelTopologyZone: zone, "nodepool": pool}
	maps.DeleteFunc(labels, func(_, value string) bool { return value == "" })
	return &v1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels},
		Status: v1.NodeStatus{Allocatable: v1.ResourceList{
			v1.ResourceCPU:    resource.MustParse("4"),
			v1.ResourceMemory: resource.MustParse("16Gi"),
			v1.ResourcePods:   resource.MustParse("110"),
		}},
	}
}

// Pod returns a pod of one revision of a Deployment. An empty tenant gives no label.
func Pod(name, deployment, revision, tenant string, milliCPU int64) *v1.Pod {
	replicaSet := deployment + "-" + revision
	pod := &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "default", Name: name, UID: types.UID(name),
			ResourceVersion: NewVersion(),
			Labels:          map[string]string{"app": deployment, "pod-template-hash": revision},
			Annotations:     map[string]string{},
			OwnerReferences: []metav1.OwnerReference{{
				APIVersion: "apps/v1", Kind: "ReplicaSet", Name: replicaSet, UID: types.UID(replicaSet), Controller: ptr.To(true),
			}},
		},
		Spec: v1.PodSpec{SchedulerName: "spreadpack", Containers: []v1.Container{{
			Name: "app", Image: "example.com/app:1",
			Resources: v1.ResourceRequirements{Requests: v1.ResourceList{v1.ResourceCPU: *resource.NewMilliQuantity(milliCPU, resource.DecimalSI)}},
		}}},
	}
	if tenant != "" {
		pod.Labels[TenantLabel] = tenant
	}
	return pod
}

// On returns a copy of pod that is bound to node.
func On(node string, pod *v1.Pod) *v1.Pod {
	pod = pod.DeepCopy()
	pod.Spec.NodeName = node
	return pod
}

// OneOf draws one of the choices.
func OneOf[T comparable](t *rapid.T, what string, choices ...T) T {
	return rapid.SampledFrom(choices).Draw(t, what)
}

// KeyOf draws a key of m, and skips the step if there is none.
func KeyOf[V *v1.Node | *v1.Pod](t *rapid.T, what string, m map[string]V) string {
	if len(m) == 0 {
		t.Skip("no " + what + " to choose from")
	}
	return OneOf(t, what, slices.Sorted(maps.Keys(m))...)
}

// RandomPolicy draws a policy with the default labels.
func RandomPolicy(t *rapid.T) placement.Policy {
	policy := placement.DefaultPolicy()
	policy.ZoneWeight = OneOf[int32](t, "zone weight", 20, 0, 5)
	policy.PoolWeight = OneOf[int32](t, "pool weight", 10, 0)
	policy.NodeWeight = OneOf[int32](t, "node weight", 0, 15)
	policy.TenantWeight = OneOf[int32](t, "tenant weight", 9, 0, 50)
	policy.StandInNodes = OneOf[int32](t, "stand-in nodes", 3, 0, 1)
	policy.EvenZones = OneOf(t, "even zones", false, true)
	return policy
}

// RandomNode draws a node whose labels may be missing, empty or under older keys.
func RandomNode(t *rapid.T, name string) *v1.Node {
	node := Node(name, OneOf(t, "zone", "a", "b", "c", ""), OneOf(t, "pool", "", "p", "q"))
	if OneOf(t, "second keys", false, false, true) {
		node.Labels[v1.LabelFailureDomainBetaZone] = OneOf(t, "beta zone", "a", "d", "")
		node.Labels["karpenter.sh/nodepool"] = OneOf(t, "karpenter pool", "p", "r", "")
	}
	return node
}

// RandomPod draws an unbound pod with any kind of owner, or none.
func RandomPod(t *rapid.T, name string) *v1.Pod {
	pod := Pod(name, OneOf(t, "deployment", "web", "db"), OneOf(t, "revision", "1", "2"), OneOf(t, "tenant", "x", "y", ""), 10)
	pod.Namespace = OneOf(t, "namespace", "default", "default", "default", "other")
	owner := &pod.OwnerReferences[0]
	switch kind := OneOf(t, "owner", "ReplicaSet", "ReplicaSet", "ReplicaSet", "ReplicaSet", "StatefulSet", "DaemonSet", "none", "mirror"); kind {
	case "ReplicaSet":
	case "none":
		owner.Controller = nil
	case "mirror":
		pod.OwnerReferences, pod.Annotations[v1.MirrorPodAnnotationKey] = nil, "hash"
	default:
		owner.Kind, owner.UID = kind, types.UID(kind+owner.Name)
	}
	if key := OneOf(t, "workload label", "", "", "", "spreadpack.io/workload", "scheduling.x-k8s.io/pod-group"); key != "" {
		pod.Labels[key] = OneOf(t, "workload", "w", "v", "")
	}
	return pod
}

// RandomResident draws a bound pod that may have a deletion cost or be leaving.
func RandomResident(t *rapid.T, name, node string) *v1.Pod {
	pod := On(node, RandomPod(t, name))
	if OneOf(t, "has a cost", true, true, false) {
		pod.Annotations[v1.PodDeletionCost] = fmt.Sprint(rapid.IntRange(-3, 1).Draw(t, "cost"))
	}
	switch OneOf(t, "state", "running", "running", "running", "running", "terminating", "finished") {
	case "terminating":
		pod.DeletionTimestamp = ptr.To(metav1.Unix(1, 0))
	case "finished":
		pod.Status.Phase = v1.PodSucceeded
	}
	return pod
}
