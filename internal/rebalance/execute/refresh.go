package execute

import (
	"cmp"
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/spreadpack/spreadpack/internal/cluster/manifest"
	"github.com/spreadpack/spreadpack/internal/cluster/snapshot"
	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/move"
	"github.com/spreadpack/spreadpack/internal/placement"
)

func (r *round) refreshNode(ctx context.Context, name string) error {
	node, err := r.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	return r.World.Restore(ctx, node)
}

// refreshObjects reads into the world every object, except pods, that could prevent a move of the owner's pod between the
// nodes. It returns the scopes of the pods that the caller must read again: first the owner's own, then those of each
// node, and then any that share the owner's workload label.
func (r *round) refreshObjects(ctx context.Context, owner workload.ID, nodes ...string) ([]scope, error) {
	fresh, selector, err := readOwner(ctx, r.Client, owner)
	if err != nil {
		return nil, err
	}
	addOne := func(object manifest.Object, err error) error {
		fresh = append(fresh, object)
		return err
	}
	addAll := func(list runtime.Object, err error) error {
		objects, err := snapshot.Items(list, err)
		fresh = append(fresh, objects...)
		return err
	}
	namespace := owner.Namespace
	core := r.CoreV1()
	if err := cmp.Or(
		addOne(core.Namespaces().Get(ctx, namespace, metav1.GetOptions{})),
		addAll(r.PolicyV1().PodDisruptionBudgets(namespace).List(ctx, metav1.ListOptions{})),
		addAll(r.AutoscalingV2().HorizontalPodAutoscalers(namespace).List(ctx, metav1.ListOptions{})),
		addAll(r.NetworkingV1().NetworkPolicies(namespace).List(ctx, metav1.ListOptions{})),
		addAll(core.Services(namespace).List(ctx, metav1.ListOptions{})),
		addAll(core.ResourceQuotas(namespace).List(ctx, metav1.ListOptions{})),
	); err != nil {
		return nil, err
	}
	// An object that has been deleted stays in the world. At worst, that ends the plan early.
	for _, object := range fresh {
		if err := r.World.Restore(ctx, object); err != nil {
			return nil, err
		}
	}
	scopes := []scope{{namespace: namespace, labels: selector}}
	// A pod that is only taken away has no target.
	for _, name := range slices.DeleteFunc(nodes, func(name string) bool { return name == "" }) {
		if err := r.refreshNode(ctx, name); err != nil {
			return nil, err
		}
		scopes = append(scopes, scope{node: name})
	}
	// A workload label makes peers of other owners' pods too.
	if pods := r.World.PodsOf(owner); len(pods) > 0 {
		newest := workload.Newest(pods)
		profile := r.World.SpreadProfile(placement.SchedulerOf(newest))
		if w := profile.Policy.WorkloadOf(newest); w.Label != "" {
			scopes = append(scopes, scope{namespace: namespace, labels: labels.SelectorFromSet(labels.Set{w.Label: w.Name})})
		}
	}
	return scopes, nil
}

// A scope is the pods of a node, or else those that have some labels, in one namespace or in all.
type scope struct {
	node      string
	namespace string
	labels    labels.Selector
}

func (s scope) has(pod *v1.Pod) bool {
	if s.node != "" {
		return pod.Spec.NodeName == s.node
	}
	return (s.namespace == metav1.NamespaceAll || pod.Namespace == s.namespace) && s.labels.Matches(labels.Set(pod.Labels))
}

func (s scope) options() metav1.ListOptions {
	if s.node != "" {
		return metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("spec.nodeName", s.node).String()}
	}
	return metav1.ListOptions{LabelSelector: s.labels.String()}
}

// refreshPods replaces the world's pods in a scope with those that the API server has now, and returns them.
// Placeholders are left out. strangers is the returned pods that the plan did not know, except the old and new pods
// of moves, pods that are leaving, and DaemonSet pods.
func (r *round) refreshPods(ctx context.Context, s scope) (pods, strangers []*v1.Pod, _ error) {
	pods, err := r.ListPods(ctx, s.namespace, s.options())
	if err != nil {
		return nil, nil, err
	}
	pods = slices.DeleteFunc(pods, placement.IsPlaceholder)
	outdated := slices.DeleteFunc(world.All[*v1.Pod](r.World), func(pod *v1.Pod) bool { return !s.has(pod) })
	if err := r.World.Evict(ctx, outdated...); err != nil {
		return nil, nil, err
	}
	for _, pod := range pods {
		isNewPodOfMove := pod.Annotations[placement.ReplacesAnnotation] != ""
		isLeavingOrMarked := placement.IsReplaced(pod)
		if !r.known.Has(pod.UID) && !isNewPodOfMove && !isLeavingOrMarked && !placement.IsNodeAgent(pod) {
			strangers = append(strangers, pod)
		}
		if err := r.World.Restore(ctx, pod.DeepCopy()); err != nil {
			return nil, nil, err
		}
	}
	return pods, strangers, nil
}

// readOwner reads a Deployment with its ReplicaSets, or a StatefulSet, and returns the selector of its pods too. Any other
// owner's pods may have any labels. Such an owner may work through ReplicaSets, as an Argo Rollout does, so those are all read.
func readOwner(ctx context.Context, client move.Client, owner workload.ID) ([]manifest.Object, labels.Selector, error) {
	apps := client.AppsV1()
	switch owner.Kind {
	case workload.Deployment:
		d, err := apps.Deployments(owner.Namespace).Get(ctx, owner.Name, metav1.GetOptions{})
		if err != nil {
			return nil, nil, err
		}
		selector, err := metav1.LabelSelectorAsSelector(d.Spec.Selector)
		if err != nil {
			return nil, nil, err
		}
		replicaSets, err := snapshot.Items(apps.ReplicaSets(owner.Namespace).List(ctx, metav1.ListOptions{LabelSelector: selector.String()}))
		return append(replicaSets, d), selector, err
	case workload.StatefulSet:
		set, err := apps.StatefulSets(owner.Namespace).Get(ctx, owner.Name, metav1.GetOptions{})
		// Other projects have kinds of this name too.
		if apierrors.IsNotFound(err) {
			return nil, labels.Everything(), nil
		}
		if err != nil {
			return nil, nil, err
		}
		selector, err := metav1.LabelSelectorAsSelector(set.Spec.Selector)
		return []manifest.Object{set}, selector, err
	}
	replicaSets, err := snapshot.Items(apps.ReplicaSets(owner.Namespace).List(ctx, metav1.ListOptions{}))
	return replicaSets, labels.Everything(), err
}
