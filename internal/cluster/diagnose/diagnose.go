// Package diagnose finds the causes behind the real filters' verdicts on a pod, with
// their numbers and names.
package diagnose

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"
	daemonutil "k8s.io/kubernetes/pkg/controller/daemon/util"
	deploymentutil "k8s.io/kubernetes/pkg/controller/deployment/util"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/scheduler/booking"
	"github.com/spreadpack/spreadpack/internal/scheduler/refusal"
	"github.com/spreadpack/spreadpack/pkg/plugins/spreadpack"
)

// Pending returns the causes that keep an unbound pod from starting, most telling first, and the names of the
// nodes that the pod fits. It does not check whether the pod's scheduler is running; Schedulers does that.
func Pending(ctx context.Context, cluster *world.World, pod *v1.Pod) (causes []Cause, fits []string, err error) {
	profile, known := cluster.Profile(pod.Spec.SchedulerName)
	if !known {
		cluster.Note("Pods of the scheduler %q were judged by the stock filters.", pod.Spec.SchedulerName)
	}
	evaluation, err := cluster.Evaluate(ctx, profile.Name, pod)
	if err != nil {
		return nil, nil, err
	}
	causes = Gates(pod)
	fits = nodeNames(evaluation.Fits)
	if len(fits) > 0 {
		// The pod fits, but on the best node, which is the first, it might still wait for a disk that is attached to another.
		disk := diskInUse(cluster, pod, fits[0], fits)
		if disk == nil && !profile.Spreads {
			// Only SpreadPack prefers the node that has the disk, so check another feasible node too.
			disk = diskInUse(cluster, pod, fits[len(fits)-1], fits)
		}
		return append(causes, disk...), fits, nil
	}
	if len(evaluation.Rejected) == 0 {
		return append(causes, Cause{Type: "NoNodes", Fact: NoNodes{}}), nil, nil
	}
	standoff, freed, err := findStandoff(ctx, cluster, profile.Name, pod)
	if err != nil {
		return nil, nil, err
	}
	rejections, err := Rejections(ctx, cluster, pod, evaluation.Rejected)
	// A standoff means that other pods of the same Deployment are in the way, and freed is the nodes that the pod
	// would fit without them. The standoff explains each rejection of such a node.
	isFreed := sets.New(freed...)
	for i, cause := range rejections {
		if isFreed.HasAny(cause.Nodes...) {
			rejections[i].Standoff = standoff
		}
	}
	// Sort again, since a standoff can make a cause more urgent.
	slices.SortFunc(rejections, byUrgency)
	// A StatefulSet's pod may be stuck on an old template, which its controller does not replace until it has started.
	oldRevision := outdated(cluster, pod)
	return slices.Concat(causes, oldRevision, rejections), nil, err
}

// Gates returns a cause if the pod has scheduling gates.
func Gates(pod *v1.Pod) []Cause {
	var gates []string
	for _, gate := range pod.Spec.SchedulingGates {
		gates = append(gates, gate.Name)
	}
	if len(gates) == 0 {
		return nil
	}
	return []Cause{{Type: names.SchedulingGates, Fact: Gated{gates}}}
}

// rejection is all nodes that one plugin rejected for one reason.
type rejection struct {
	cluster *world.World
	pod     *v1.Pod
	reason  string
	nodes   []fwk.NodeInfo
	all     []fwk.NodeInfo
}

// Rejections returns one Cause for each plugin and reason by which nodes were rejected, most urgent first.
func Rejections(ctx context.Context, cluster *world.World, pod *v1.Pod, rejected []world.Rejection) ([]Cause, error) {
	all, err := cluster.Nodes(ctx)
	if err != nil {
		return nil, err
	}
	target, _ := daemonutil.GetTargetNodeName(pod) // Most pods have none.
	isAgent := workload.Of(pod).Kind == workload.DaemonSet && world.Get[*v1.Node](cluster, "", target) != nil
	type pluginReason struct{ plugin, reason string }
	groups := map[pluginReason][]fwk.NodeInfo{}
	for _, r := range rejected {
		// A DaemonSet pod is meant for one node, so the other nodes' reasons say nothing.
		if isAgent && r.Node.Node().Name != target {
			continue
		}
		for _, reason := range r.Status.Reasons() {
			key := pluginReason{r.Status.Plugin(), reason}
			groups[key] = append(groups[key], r.Node)
		}
	}
	var causes []Cause
	for verdict, nodes := range groups {
		slices.SortFunc(nodes, func(a, b fwk.NodeInfo) int { return cmp.Compare(a.Node().Name, b.Node().Name) })
		fact := rejection{cluster, pod, verdict.reason, nodes, all}.fact(ctx, verdict.plugin)
		causes = append(causes, Cause{Type: verdict.plugin, Nodes: nodeNames(nodes), Reason: verdict.reason, Fact: fact, OfAgent: isAgent})
	}
	slices.SortFunc(causes, byUrgency)
	return causes, nil
}

// byUrgency puts first a deadlock or a lack of room, which the user can act on.
// Selectors and taints mostly rule out nodes that were never meant for the pod.
func byUrgency(a, b Cause) int {
	// order goes from the least urgent plugin to the most. Any other plugin gets -1, and a deadlock is above them
	// all.
	order := []string{names.VolumeZone, names.VolumeBinding, names.NodeResourcesFit, names.PodTopologySpread, names.InterPodAffinity}
	urgency := func(c Cause) int {
		if c.IsDeadlock() {
			return len(order) + 1 + slices.Index(order, c.Type)
		}
		return slices.Index(order, c.Type)
	}
	return cmp.Or(urgency(b)-urgency(a), len(b.Nodes)-len(a.Nodes), cmp.Compare(a.Reason, b.Reason))
}

// fact returns the numbers and names behind the plugin's rejection, or nil if there is nothing to add.
func (r rejection) fact(ctx context.Context, plugin string) Fact {
	switch plugin {
	case names.NodeResourcesFit:
		return r.resources()
	case names.InterPodAffinity:
		return r.podAffinity()
	case names.VolumeBinding, names.VolumeZone, names.VolumeRestrictions:
		return r.claims()
	case names.NodeVolumeLimits:
		return r.attachLimit()
	case names.TaintToleration:
		return r.taints(ctx)
	case names.NodeAffinity:
		return r.nodeAffinity()
	case names.PodTopologySpread:
		return r.spread(ctx)
	case names.NodePorts:
		return r.ports()
	case spreadpack.Name:
		if r.reason == booking.ReasonPromised {
			return r.promises()
		}
	case names.NodeUnschedulable:
		return Cordoned{}
	}
	return nil
}

func nodeNames(nodes []fwk.NodeInfo) (all []string) {
	for _, node := range nodes {
		all = append(all, node.Node().Name)
	}
	return all
}

// NotCreatedOf returns a cause if a Deployment's controller cannot make a pod.
func NotCreatedOf(cluster *world.World, id workload.ID) []Cause {
	d := deploymentOf(cluster, id)
	if d == nil {
		return nil
	}
	failure := deploymentutil.GetDeploymentCondition(d.Status, appsv1.DeploymentReplicaFailure)
	if failure == nil || failure.Status != v1.ConditionTrue {
		return nil
	}
	// If all replicas exist already, the pod that was denied is a surge pod.
	replicas := slices.DeleteFunc(cluster.PodsOf(id), placement.IsLeaving)
	isSurge := workload.BudgetOf(d).Surge > 0 && len(replicas) >= int(*d.Spec.Replicas)
	return []Cause{{Type: "NotCreated", Fact: NotCreated{id, failure.Message, isSurge && strings.Contains(failure.Message, "exceeded quota")}}}
}

// KubeletRefusals returns a cause for each node whose kubelet has refused pods of a workload.
func KubeletRefusals(cluster *world.World, id workload.ID) (causes []Cause) {
	byNode := map[string][]*v1.Pod{}
	for _, pod := range world.All[*v1.Pod](cluster) {
		if refusal.WasRefused(pod) && workload.Of(pod) == id {
			byNode[pod.Spec.NodeName] = append(byNode[pod.Spec.NodeName], pod)
		}
	}
	for _, node := range slices.Sorted(maps.Keys(byNode)) {
		last := workload.Newest(byNode[node]).Status
		causes = append(causes, Cause{Type: "KubeletRefused", Fact: KubeletRefused{node, last.Reason, last.Message, len(byNode[node])}})
	}
	return causes
}

// NotStarted returns the known reasons why a bound pod has not started.
func NotStarted(cluster *world.World, pod *v1.Pod) []Cause {
	return diskInUse(cluster, pod, pod.Spec.NodeName, nil)
}
