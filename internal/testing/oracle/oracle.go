// Package oracle is docs/placement.md as slow, plain code, for tests to hold the
// real thing against. It shares no logic with package placement.
package oracle

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spreadpack/spreadpack/internal/placement"
)

// Verdict is how one node stands for a pod.
type Verdict struct {
	Terms placement.Terms
	// Order is steps 3 to 6 of the precedence; slices.Compare puts the best first.
	Order []int
	Slot  int
}

type cluster struct {
	policy placement.Policy
	nodes  map[string]*v1.Node
	// zoned is whether there are two zones or more.
	zoned, pooled bool
}

// Judge returns every node's verdict for pod, by counting all pods from scratch.
func Judge(policy placement.Policy, nodes []*v1.Node, pods []*v1.Pod, pod *v1.Pod) map[string]Verdict {
	c := cluster{policy: policy, nodes: map[string]*v1.Node{}}
	zones := map[string]bool{}
	for _, node := range nodes {
		c.nodes[node.Name] = node
		zones[first(node.Labels, policy.ZoneLabels)] = true
		c.pooled = c.pooled || first(node.Labels, policy.PoolLabels) != ""
	}
	delete(zones, "")
	c.zoned = len(zones) >= 2

	var peers, tenants, siblings, old []*v1.Pod
	for _, other := range pods {
		if c.nodes[other.Spec.NodeName] == nil || other.DeletionTimestamp != nil ||
			other.Status.Phase == v1.PodSucceeded || other.Status.Phase == v1.PodFailed {
			continue
		}
		if same(c.workloadLabel, pod, other) || c.workloadLabel(pod) == "" && same(owner, pod, other) {
			peers = append(peers, other)
		}
		_, mirror := other.Annotations[v1.MirrorPodAnnotationKey]
		if same(c.tenant, pod, other) && !mirror && controller(other).Kind != "DaemonSet" {
			tenants = append(tenants, other)
		}
		if same(replicaSet, pod, other) {
			siblings = append(siblings, other)
		} else if same(deployment, pod, other) {
			old = append(old, other)
		}
	}
	verdicts := map[string]Verdict{}
	for name := range c.nodes {
		verdicts[name] = c.judge(name, peers, tenants, siblings, old)
	}
	return verdicts
}

func (c cluster) judge(node string, peers, tenants, siblings, old []*v1.Pod) Verdict {
	itself := func(node string) string { return node }
	inZone, inPool, onNode := len(beside(c.zone, node, peers)), len(beside(c.pool, node, peers)), len(beside(itself, node, peers))
	if !c.pooled {
		inPool = 0
	}
	unknown := c.zoned && c.zone(node) == ""
	if unknown {
		inZone = math.MaxInt
	}
	peerNodes := map[string]bool{}
	for _, peer := range peers {
		peerNodes[peer.Spec.NodeName] = true
	}
	saturated := !c.zoned && c.policy.StandInNodes > 0 && len(peerNodes) >= int(c.policy.StandInNodes)

	v := Verdict{Terms: placement.Terms{
		Zone: inZone > 0 || saturated, Pool: inPool > 0, Node: onNode > 0, Host: len(beside(itself, node, tenants)) > 0,
	}}
	v.Terms.Value = choose(v.Terms.Host, c.policy.TenantWeight, 0) - choose(v.Terms.Zone, c.policy.ZoneWeight, 0) -
		choose(v.Terms.Pool, c.policy.PoolWeight, 0) - choose(v.Terms.Node, c.policy.NodeWeight, 0)

	used := map[int]bool{}
	for _, sibling := range beside(c.zone, node, siblings) {
		cost, _ := strconv.Atoi(sibling.Annotations[v1.PodDeletionCost])
		used[max(0, -cost)] = true
	}
	for v.Slot = choose(unknown, 1, 0); used[v.Slot]; {
		v.Slot++
	}
	gap := slices.ContainsFunc(slices.Collect(maps.Keys(used)), func(slot int) bool { return slot > v.Slot })

	v.Order = []int{
		choose(c.policy.EvenZones && c.zoned, inZone, 0),
		-int(v.Terms.Value),
		inZone, choose(gap, 0, 1), inPool, onNode,
		choose(len(beside(c.zone, node, old)) == 0, 0, choose(len(beside(itself, node, old)) > 0, 1, 2)),
	}
	return v
}

func (c cluster) zone(node string) string {
	if c.zoned {
		return first(c.nodes[node].Labels, c.policy.ZoneLabels)
	}
	return choose(c.policy.StandInNodes > 0, node, "")
}

func (c cluster) pool(node string) string { return first(c.nodes[node].Labels, c.policy.PoolLabels) }

func (c cluster) tenant(pod *v1.Pod) string { return first(pod.Labels, c.policy.TenantLabels) }

func (c cluster) workloadLabel(pod *v1.Pod) string {
	for _, key := range c.policy.WorkloadLabels {
		if pod.Labels[key] != "" {
			return pod.Namespace + " " + key + "=" + pod.Labels[key]
		}
	}
	return ""
}

func owner(pod *v1.Pod) string {
	return choose(controller(pod).UID != "", pod.Namespace+" "+string(controller(pod).UID), "")
}

func replicaSet(pod *v1.Pod) string {
	return choose(controller(pod).Kind == "ReplicaSet" && controller(pod).APIVersion == "apps/v1", owner(pod), "")
}

func deployment(pod *v1.Pod) string {
	name, found := strings.CutSuffix(controller(pod).Name, "-"+pod.Labels["pod-template-hash"])
	return choose(found && replicaSet(pod) != "", pod.Namespace+" "+name, "")
}

func controller(pod *v1.Pod) metav1.OwnerReference {
	if owner := metav1.GetControllerOf(pod); owner != nil {
		return *owner
	}
	return metav1.OwnerReference{}
}

// beside returns the pods that are in the same domain as node.
func beside(domain func(node string) string, node string, pods []*v1.Pod) []*v1.Pod {
	return slices.DeleteFunc(slices.Clone(pods), func(pod *v1.Pod) bool { return domain(pod.Spec.NodeName) != domain(node) })
}

func same(identity func(*v1.Pod) string, a, b *v1.Pod) bool {
	return identity(a) != "" && identity(a) == identity(b)
}

func first(labels map[string]string, keys []string) string {
	for _, key := range keys {
		if labels[key] != "" {
			return labels[key]
		}
	}
	return ""
}

func choose[T int | int32 | string](condition bool, yes, no T) T {
	if condition {
		return yes
	}
	return no
}
