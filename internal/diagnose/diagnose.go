// Package diagnose puts the real filters' verdicts on a pod into words: the
// cause, with its numbers, and the fix.
package diagnose

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"github.com/spreadpack/spreadpack/internal/world"
	"github.com/spreadpack/spreadpack/pkg/plugins/spreadpack"
)

// Cause is one reason why a pod has no node, or cannot have certain nodes.
type Cause struct {
	// Type is a scheduler plugin's name, or one of the constants of this package.
	Type string `json:"type"`
	// Nodes is how many nodes it rules out; 0 if it is not about nodes.
	Nodes  int    `json:"nodes"`
	Reason string `json:"reason"`
	Detail string `json:"detail,omitempty"`
	Fix    string `json:"fix,omitempty"`
	// Deadlock is whether the pod waits for old pods that wait for it.
	Deadlock bool `json:"deadlock,omitempty"`
}

// Pending returns what keeps an unbound pod from a node, most telling first, and
// the nodes that it fits. Whether its scheduler runs is for Schedulers to say.
func Pending(ctx context.Context, cluster *world.World, pod *v1.Pod) ([]Cause, []fwk.NodeInfo, error) {
	profile, known := cluster.Profile(pod.Spec.SchedulerName)
	if !known {
		cluster.Note("Pods of the scheduler %q were judged by the stock filters.", pod.Spec.SchedulerName)
	}
	evaluation, err := cluster.Evaluate(ctx, profile.Name, pod)
	if err != nil {
		return nil, nil, err
	}
	causes := Gates(pod)
	if len(evaluation.Fits) > 0 {
		return causes, evaluation.Fits, nil
	}
	if len(evaluation.Refused) == 0 {
		return append(causes, Cause{Type: "NoNodes", Reason: "the cluster has no nodes", Fix: "Add a node."}), nil, nil
	}
	rollout, err := findRollout(ctx, cluster, profile.Name, pod)
	if err != nil {
		return nil, nil, err
	}
	refusals, err := group(ctx, cluster, pod, evaluation.Refused, rollout)
	return slices.Concat(causes, outdated(cluster, pod), refusals), nil, err
}

// Gates returns the cause that a pod's scheduling gates are, if it has any.
func Gates(pod *v1.Pod) []Cause {
	var gates []string
	for _, gate := range pod.Spec.SchedulingGates {
		gates = append(gates, gate.Name)
	}
	if len(gates) == 0 {
		return nil
	}
	return []Cause{{
		Type:   names.SchedulingGates,
		Reason: fmt.Sprintf("it has %s: %s", Count(len(gates), "scheduling gate"), List(gates)),
		Fix:    "No scheduler looks at it until the controller that set a gate removes it from spec.schedulingGates.",
	}}
}

// refusal is all nodes that one plugin refused for one reason.
type refusal struct {
	cluster *world.World
	pod     *v1.Pod
	reason  string
	nodes   []fwk.NodeInfo
	all     []fwk.NodeInfo
}

// Refusals groups nodes by why they were refused.
func Refusals(ctx context.Context, cluster *world.World, pod *v1.Pod, refused []world.Refusal) ([]Cause, error) {
	return group(ctx, cluster, pod, refused, rollout{})
}

func group(ctx context.Context, cluster *world.World, pod *v1.Pod, refused []world.Refusal, rollout rollout) ([]Cause, error) {
	all, err := cluster.Nodes(ctx)
	if err != nil {
		return nil, err
	}
	groups := map[Cause][]fwk.NodeInfo{}
	for _, r := range refused {
		for _, reason := range r.Status.Reasons() {
			key := Cause{Type: r.Status.Plugin(), Reason: reason}
			groups[key] = append(groups[key], r.Node)
		}
	}
	var causes []Cause
	for cause, nodes := range groups {
		slices.SortFunc(nodes, func(a, b fwk.NodeInfo) int { return cmp.Compare(a.Node().Name, b.Node().Name) })
		cause.Nodes = len(nodes)
		cause.Detail, cause.Fix = refusal{cluster, pod, cause.Reason, nodes, all}.describe(ctx, cause.Type)
		rollout.blame(&cause, nodes)
		cause.Reason = strings.TrimPrefix(cause.Reason, "node(s) ")
		causes = append(causes, cause)
	}
	// A deadlock or a lack of room is what the user can act on; selectors and
	// taints mostly rule out nodes that were never meant for the pod.
	order := []string{names.VolumeZone, names.VolumeBinding, names.NodeResourcesFit, names.PodTopologySpread, names.InterPodAffinity}
	urgency := func(c Cause) int {
		if c.Deadlock {
			return len(order) + 1 + slices.Index(order, c.Type)
		}
		return slices.Index(order, c.Type)
	}
	slices.SortFunc(causes, func(a, b Cause) int {
		return cmp.Or(urgency(b)-urgency(a), b.Nodes-a.Nodes, cmp.Compare(a.Reason, b.Reason))
	})
	return causes, nil
}

func (r refusal) describe(ctx context.Context, plugin string) (detail, fix string) {
	switch plugin {
	case names.NodeResourcesFit:
		return r.resources()
	case names.InterPodAffinity:
		return r.podAffinity()
	case names.VolumeBinding, names.VolumeZone, names.VolumeRestrictions, names.NodeVolumeLimits:
		return r.volumes()
	case names.TaintToleration:
		return r.taints(ctx)
	case names.NodeAffinity:
		return r.nodeAffinity()
	case names.PodTopologySpread:
		return r.spread(ctx)
	case names.NodePorts:
		return r.ports()
	case spreadpack.Name:
		return r.promises()
	case names.NodeUnschedulable:
		return "Cordoned: " + r.names() + ".", "Uncordon a node."
	}
	return "On " + r.names() + ".", ""
}

func (r refusal) names() string { return nodeNames(r.nodes) }

func nodeNames(nodes []fwk.NodeInfo) string {
	var all []string
	for _, node := range nodes {
		all = append(all, node.Node().Name)
	}
	return List(all)
}
