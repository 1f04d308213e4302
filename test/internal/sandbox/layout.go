package sandbox

import (
	"context"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Layout is where pods are at one moment. Terminating pods are left out.
type Layout struct {
	Nodes map[string]*v1.Node
	Pods  []v1.Pod
}

// Layout reads all nodes, and the pods of some namespaces.
func (c *Cluster) Layout(ctx context.Context, namespaces ...string) (Layout, error) {
	nodes, err := c.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return Layout{}, err
	}
	layout := Layout{Nodes: map[string]*v1.Node{}}
	for i := range nodes.Items {
		layout.Nodes[nodes.Items[i].Name] = &nodes.Items[i]
	}
	for _, namespace := range namespaces {
		pods, err := c.Client.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{})
		if err != nil {
			return Layout{}, err
		}
		layout.Pods = append(layout.Pods, pods.Items...)
	}
	return layout.Where(func(pod *v1.Pod) bool { return pod.DeletionTimestamp == nil }), nil
}

// Where returns the layout of some of the pods.
func (l Layout) Where(keep func(*v1.Pod) bool) Layout {
	l.Pods = slices.DeleteFunc(slices.Clone(l.Pods), func(pod v1.Pod) bool { return !keep(&pod) })
	return l
}

// App returns the layout of one app's pods.
func (l Layout) App(name string) Layout {
	return l.Where(func(pod *v1.Pod) bool { return pod.Labels[AppLabel] == name })
}

// Apps returns the names of all apps, sorted.
func (l Layout) Apps() []string {
	apps := map[string]bool{}
	for _, pod := range l.Pods {
		apps[pod.Labels[AppLabel]] = true
	}
	return slices.Sorted(maps.Keys(apps))
}

// MilliCPU returns the CPU that the pods ask for.
func (l Layout) MilliCPU() (sum int64) {
	for _, pod := range l.Pods {
		for _, container := range pod.Spec.Containers {
			sum += container.Resources.Requests.Cpu().MilliValue()
		}
	}
	return sum
}

// Overbooked returns the CPU that is asked of each node that has less than that.
func (l Layout) Overbooked() map[string]int64 {
	over := map[string]int64{}
	for name, node := range l.Nodes {
		if asked := l.On(name).MilliCPU(); asked > node.Status.Allocatable.Cpu().MilliValue() {
			over[name] = asked
		}
	}
	return over
}

// On returns the layout of one node's pods.
func (l Layout) On(node string) Layout {
	return l.Where(func(pod *v1.Pod) bool { return pod.Spec.NodeName == node })
}

// PerNode counts the bound pods on each node that has any.
func (l Layout) PerNode() map[string]int { return l.Per(v1.LabelHostname) }

// PerZone counts the bound pods in each zone that has any.
func (l Layout) PerZone() map[string]int { return l.Per(v1.LabelTopologyZone) }

// Per counts the bound pods by a label of their nodes.
func (l Layout) Per(nodeLabel string) map[string]int {
	counts := map[string]int{}
	for _, pod := range l.Pods {
		if node, bound := l.Nodes[pod.Spec.NodeName]; bound {
			counts[node.Labels[nodeLabel]]++
		}
	}
	return counts
}
