package candidate

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	coordinationv1 "k8s.io/api/coordination/v1"
	v1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/utils/ptr"

	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/placement"
)

// neighbours is the objects that bear on moving a pod, by the namespace that they bear
// on. Those that bear on all are under metav1.NamespaceAll.
type neighbours map[string]*neighbourhood

// A neighbourhood is the objects that bear on moving the pods of one namespace.
type neighbourhood struct {
	// labels is the namespace's own.
	labels labels.Set
	// pods is those that are neither terminating nor finished.
	pods []*v1.Pod
	// leaving is the pods that are terminating. recent caches the result of unsettled, and is nil until that is called.
	leaving, recent []*v1.Pod
	leases          []*coordinationv1.Lease
	budgets         []budget
	quotas          []*v1.ResourceQuota
	// scaledOnMemory maps the name of a Deployment to that of the HorizontalPodAutoscaler that scales it on memory.
	scaledOnMemory map[string]string
	// byHash is the selectors that go by the label pod-template-hash, which a move takes off the old pod.
	byHash   []hashSelector
	services []*v1.Service
	// affinities is the required affinity of pods, and avoidances their soft rules that repel.
	affinities []affinity
	avoidances []avoidance
}

// A budget is a PodDisruptionBudget with its selector parsed.
type budget struct {
	*policyv1.PodDisruptionBudget
	selector labels.Selector
}

// A hashSelector is a selector that goes by the label pod-template-hash, with the name of the object that has it.
type hashSelector struct {
	labels.Selector
	of string
}

// An affinity is a required pod affinity term, with the workload that has it.
type affinity struct {
	fwk.AffinityTerm
	of workload.ID
}

// An avoidance is a soft rule to stay away from some pods, with the workload that has it.
type avoidance struct {
	placement.Avoidance
	of workload.ID
}

// in returns the objects that bear on a namespace. It adds an empty entry if there is none, so the result is never nil.
func (n neighbours) in(namespace string) *neighbourhood {
	if n[namespace] == nil {
		n[namespace] = &neighbourhood{scaledOnMemory: map[string]string{}}
	}
	return n[namespace]
}

// findNeighbours reads the world's objects that bear on moves, and files them by namespace.
func findNeighbours(w *world.World) neighbours {
	n := neighbours{}
	for _, namespace := range world.All[*v1.Namespace](w) {
		n.in(namespace.Name).labels = namespace.Labels
	}
	for _, pdb := range world.All[*policyv1.PodDisruptionBudget](w) {
		if selector, err := metav1.LabelSelectorAsSelector(pdb.Spec.Selector); err == nil {
			n.in(pdb.Namespace).budgets = append(n.in(pdb.Namespace).budgets, budget{pdb, selector})
			n.noteSelector(pdb.Namespace, pdb.Spec.Selector, "PodDisruptionBudget "+pdb.Name)
		}
	}
	for _, q := range world.All[*v1.ResourceQuota](w) {
		n.in(q.Namespace).quotas = append(n.in(q.Namespace).quotas, q)
	}
	for _, hpa := range world.All[*autoscalingv2.HorizontalPodAutoscaler](w) {
		if hpa.Spec.ScaleTargetRef.Kind == workload.Deployment && slices.ContainsFunc(hpa.Spec.Metrics, isMemory) {
			n.in(hpa.Namespace).scaledOnMemory[hpa.Spec.ScaleTargetRef.Name] = hpa.Name
		}
	}
	for _, service := range world.All[*v1.Service](w) {
		n.in(service.Namespace).services = append(n.in(service.Namespace).services, service)
		n.noteSelector(service.Namespace, &metav1.LabelSelector{MatchLabels: service.Spec.Selector}, "Service "+service.Name)
	}
	for _, policy := range world.All[*networkingv1.NetworkPolicy](w) {
		n.notePolicy(policy)
	}
	for _, lease := range world.All[*coordinationv1.Lease](w) {
		n.in(lease.Namespace).leases = append(n.in(lease.Namespace).leases, lease)
	}
	n.notePods(world.All[*v1.Pod](w))
	return n
}

// isMemory reports whether an autoscaler's metric is the memory of a pod, or of one of its containers.
func isMemory(metric autoscalingv2.MetricSpec) bool {
	ofPod := metric.Resource != nil && metric.Resource.Name == v1.ResourceMemory
	ofContainer := metric.ContainerResource != nil && metric.ContainerResource.Name == v1.ResourceMemory
	return ofPod || ofContainer
}

// noteSelector records a selector if it goes by the label pod-template-hash, which a move takes off the old pod. of names
// the object that has the selector.
func (n neighbours) noteSelector(namespace string, given *metav1.LabelSelector, of string) {
	selector, err := metav1.LabelSelectorAsSelector(given)
	if err != nil {
		return
	}
	requirements, _ := selector.Requirements()
	if slices.ContainsFunc(requirements, func(r labels.Requirement) bool { return r.Key() == appsv1.DefaultDeploymentUniqueLabelKey }) {
		n.in(namespace).byHash = append(n.in(namespace).byHash, hashSelector{selector, of})
	}
}

// notePolicy records those of a NetworkPolicy's pod selectors that go by the label pod-template-hash. It looks at the
// policy's own selector, and at those of its ingress and egress peers.
func (n neighbours) notePolicy(policy *networkingv1.NetworkPolicy) {
	name := "NetworkPolicy " + policy.Namespace + "/" + policy.Name
	n.noteSelector(policy.Namespace, &policy.Spec.PodSelector, name)
	var peers []networkingv1.NetworkPolicyPeer
	for _, rule := range policy.Spec.Ingress {
		peers = append(peers, rule.From...)
	}
	for _, rule := range policy.Spec.Egress {
		peers = append(peers, rule.To...)
	}
	for _, peer := range peers {
		// A peer with a namespace selector is taken to bear on all namespaces.
		if peer.NamespaceSelector == nil {
			n.noteSelector(policy.Namespace, peer.PodSelector, name)
		} else {
			n.noteSelector(metav1.NamespaceAll, peer.PodSelector, name)
		}
	}
}

// notePods files the pods by namespace, and records their rules about other pods.
func (n neighbours) notePods(pods []*v1.Pod) {
	seen := sets.New[types.UID]()
	for _, pod := range pods {
		if pod.DeletionTimestamp != nil {
			n.in(pod.Namespace).leaving = append(n.in(pod.Namespace).leaving, pod)
		}
		// A terminating pod is listed only in leaving, and a finished one is otherwise ignored.
		if placement.IsLeaving(pod) {
			continue
		}
		n.in(pod.Namespace).pods = append(n.in(pod.Namespace).pods, pod)
		// The pods of one controller have the same rules, so only the first is read. A pod with no controller stands for itself.
		controller := ptr.Deref(metav1.GetControllerOfNoCopy(pod), metav1.OwnerReference{UID: pod.UID}).UID
		if !seen.Has(controller) {
			seen.Insert(controller)
			n.noteRules(pod)
		}
	}
}

// noteRules records a pod's required affinity and its soft rules that repel, under the namespaces whose pods they select.
func (n neighbours) noteRules(pod *v1.Pod) {
	required := fwk.GetPodAffinityTerms(pod.Spec.Affinity)
	terms, _ := fwk.GetAffinityTerms(pod, required) // Terms that cannot be parsed hold nothing.
	for i, term := range terms {
		namespaces := term.Namespaces
		// A namespace selector may match any namespace, so the term is checked against the pods of all.
		if required[i].NamespaceSelector != nil {
			namespaces = sets.New(metav1.NamespaceAll)
		}
		for namespace := range namespaces {
			n.in(namespace).affinities = append(n.in(namespace).affinities, affinity{term, workload.Of(pod)})
		}
	}
	for _, rule := range placement.AvoidancesOf(pod, func(name string) labels.Set { return n.in(name).labels }) {
		for _, namespace := range rule.Namespaces {
			n.in(namespace).avoidances = append(n.in(namespace).avoidances, avoidance{rule, workload.Of(pod)})
		}
	}
}
