// Package placeholder asks autoscalers for nodes, and keeps them from removing spare ones. Both
// common ones go only by pods, so it does that with pods that run nothing and give way to others.
//
// CapacityBuffer would not do. It is off by default in both autoscalers, and its pods exist only
// inside them, so nothing would show whether the room is there.
//
// For example, web has two replicas in zone a, and zone b has no node. A plan on an imagined node in b
// shows that a replica could move there, so a placeholder of that replica's size is created for zone b. It
// is Pending, the autoscaler adds a node, and a later plan moves the replica there. If no node comes within
// the timeout, the placeholder is deleted, and b is not asked again for a while.
package placeholder

import (
	"cmp"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"maps"
	"math"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/rebalance/candidate"
)

// A Purpose is the value of a placeholder's label.
type Purpose string

// The values of Purpose. Grow is also the name of the controller's goal.
const (
	Grow    Purpose = "grow"
	Reserve Purpose = "reserve"
	Trade   Purpose = "trade"
)

const (
	// placeAnnotation holds the placeholder's place, as "zone/kind".
	placeAnnotation = "spreadpack.io/place"
	// forAnnotation holds the placeholder's waiters, separated by commas.
	forAnnotation = "spreadpack.io/for"
)

// PurposeOf returns the purpose that a placeholder is labelled with.
func PurposeOf(pod *v1.Pod) Purpose { return Purpose(pod.Labels[placement.PlaceholderLabel]) }

// A place is where a node is requested: a zone, and a kind of node as in rules.kind. It need not have any node yet.
type place struct{ zone, kind string }

func (p place) String() string { return p.zone + "/" + p.kind }

// placeOf returns the place that a placeholder was created for.
func placeOf(placeholder *v1.Pod) place {
	zone, kind, _ := strings.Cut(placeholder.Annotations[placeAnnotation], "/")
	return place{zone, kind}
}

// rules is what some pods ask of a node, apart from its zone and its size.
type rules struct {
	// kind is a hash of the rules, so pods of the same kind can use the same nodes.
	kind string
	// zoneLabel is the key of the node label that names the zone.
	zoneLabel   string
	selector    map[string]string
	terms       []v1.NodeSelectorTerm
	tolerations []v1.Toleration
	// otherResources is what each pod asks for beside CPU and memory, such as a GPU.
	otherResources v1.ResourceList
}

// rulesOf returns what a placeholder must ask of a node, so that the given pod could run there too.
// node is the node that the pod runs on now.
func rulesOf(pod *v1.Pod, node *v1.Node, profile *world.Profile) *rules {
	r := &rules{
		selector:       labels.Merge(pod.Spec.NodeSelector, nil), // This makes a copy that is never nil.
		terms:          placement.RequiredTerms(pod),
		tolerations:    tolerationsOf(pod, node),
		otherResources: otherResourcesOf(pod),
	}
	// Only the pod's present node shows which OS and architecture its images are built for.
	for _, key := range []string{v1.LabelOSStable, v1.LabelArchStable} {
		if value := node.Labels[key]; value != "" {
			r.selector[key] = cmp.Or(r.selector[key], value)
		}
	}
	// The first of the profile's zone labels that the node has is the one to select by.
	for _, key := range profile.Policy.ZoneLabels {
		if node.Labels[key] != "" {
			r.zoneLabel = cmp.Or(r.zoneLabel, key)
		}
	}
	text, _ := json.Marshal(r.spec()) // A PodSpec has nothing that JSON could not hold.
	r.kind = fmt.Sprintf("%08x", crc32.ChecksumIEEE(text))
	return r
}

// otherResourcesOf returns what a pod requests beside CPU, memory and ephemeral storage. NodeRulesOf sums that up in Overhead.
func otherResourcesOf(pod *v1.Pod) v1.ResourceList { return placement.NodeRulesOf(pod).Spec.Overhead }

// tolerationsOf returns the tolerations for a placeholder that stands for the pod. They never admit it to a
// node that is out of service, where it would neither hold useful room nor make an autoscaler add a node.
func tolerationsOf(pod *v1.Pod, node *v1.Node) (tolerations []v1.Toleration) {
	for _, toleration := range pod.Spec.Tolerations {
		if toleration.Key != "" {
			tolerations = append(tolerations, toleration)
			continue
		}
		// An empty key tolerates every taint. It is narrowed to the taints of the pod's present node.
		for _, taint := range node.Spec.Taints {
			if taint.Effect != v1.TaintEffectPreferNoSchedule {
				tolerations = append(tolerations, v1.Toleration{Key: taint.Key, Operator: v1.TolerationOpExists})
			}
		}
	}
	// These taints mark a node that is unhealthy, cordoned or about to be removed.
	return slices.DeleteFunc(tolerations, func(t v1.Toleration) bool {
		return strings.HasPrefix(t.Key, "node.kubernetes.io/") || candidate.IsRemovalTaint(v1.Taint{Key: t.Key})
	})
}

// spec returns the rules as the fields of a PodSpec. Overhead carries otherResources, so that they count in the hash.
func (r *rules) spec() v1.PodSpec {
	spec := v1.PodSpec{NodeSelector: r.selector, Tolerations: r.tolerations, Overhead: r.otherResources}
	if len(r.terms) > 0 {
		spec.Affinity = &v1.Affinity{NodeAffinity: &v1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &v1.NodeSelector{NodeSelectorTerms: r.terms}}}
	}
	return spec
}

// maxPods returns how many pods one placeholder may stand for. A placeholder requests otherResources,
// such as GPUs, for one pod only, so pods that need any cannot share a placeholder.
func (r *rules) maxPods() int64 {
	if len(r.otherResources) > 0 {
		return 1
	}
	return math.MaxInt32
}

// A room is a placeholder that has yet to be made.
type room struct {
	*rules
	purpose Purpose
	zone    string
	size    placement.Resources
	// waiters names the workloads that wait for it, or the node that it is to replace.
	waiters []string
}

func (r *room) place() place { return place{r.zone, r.kind} }

// pod builds the placeholder. The room gives its zone, node rules and requests, and the chart's template gives
// all else. The template also owns the pod, so the pod is garbage collected when the chart removes the template.
func (r *room) pod(from *v1.PodTemplate) *v1.Pod {
	pod := &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: from.Namespace, GenerateName: fmt.Sprintf("%s-%s-", from.Name, r.purpose),
			Labels:          labels.Merge(from.Template.Labels, labels.Set{placement.PlaceholderLabel: string(r.purpose)}),
			Annotations:     labels.Merge(from.Template.Annotations, labels.Set{placeAnnotation: r.place().String()}),
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "PodTemplate", Name: from.Name, UID: from.UID, Controller: new(true)}},
		},
		Spec: *from.Template.Spec.DeepCopy(),
	}
	if len(r.waiters) > 0 {
		pod.Annotations[forAnnotation] = strings.Join(slices.Sorted(slices.Values(r.waiters)), ",")
	}
	wanted := r.spec()
	pod.Spec.NodeSelector = labels.Merge(wanted.NodeSelector, labels.Set{r.zoneLabel: r.zone})
	pod.Spec.Affinity = wanted.Affinity
	pod.Spec.Tolerations = wanted.Tolerations
	requests := v1.ResourceList{
		v1.ResourceCPU:    *resource.NewMilliQuantity(r.size.MilliCPU, resource.DecimalSI),
		v1.ResourceMemory: *resource.NewQuantity(r.size.Memory, resource.BinarySI),
	}
	maps.Copy(requests, r.otherResources)
	// The API server demands a limit equal to the request for extended resources and huge pages.
	pod.Spec.Containers[0].Resources = v1.ResourceRequirements{Requests: requests, Limits: r.otherResources}
	return pod
}

// waitersOf returns the names of the workloads that a placeholder was created for or, for a trade, the nodeKey of the node to replace.
func waitersOf(placeholder *v1.Pod) []string {
	return strings.FieldsFunc(placeholder.Annotations[forAnnotation], func(r rune) bool { return r == ',' })
}
