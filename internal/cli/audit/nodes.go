package audit

import (
	"context"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	daemonutil "k8s.io/kubernetes/pkg/controller/daemon/util"

	"github.com/spreadpack/spreadpack/internal/cluster/measure"
	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/rebalance/capacity"
)

// theCluster is the subject of findings that are not about one workload.
var theCluster workload.ID

// checkNodeLabels reports the nodes that have no zone label or no pool label. It looks only at nodes
// that ordinary pods can use, since control plane nodes often have no pool.
func (a *auditor) checkNodeLabels(ctx context.Context) error {
	// An empty pod has no tolerations, and so stands for an ordinary one.
	nodes, _, err := a.Reach(ctx, &v1.Pod{})
	check := func(kind string, fact Unlabelled, labelOf func(*v1.Node) string) {
		for _, node := range nodes {
			if labelOf(node) == "" {
				fact.Nodes = append(fact.Nodes, node.Name)
			}
		}
		slices.Sort(fact.Nodes)
		switch len(fact.Nodes) {
		case 0:
			// Every node has the label.
		case len(nodes):
			// A cluster may well have no zones or no pools at all. A label that only some nodes lack is a fault.
			a.advise(kind, theCluster, fact)
		default:
			a.find(kind, theCluster, fact)
		}
	}
	check("NoZoneLabel", Unlabelled{For: Zone, Key: a.profile.Policy.ZoneLabels[0], Of: len(nodes)}, a.profile.Zone)
	check("NoPoolLabel", Unlabelled{For: Pool, Of: len(nodes)}, a.profile.Policy.Pool)
	return err
}

// checkZones reports the zones that are down or, if all are up, what the loss of one would do.
func (a *auditor) checkZones(ctx context.Context) error {
	if down := a.measured.ZonesDown(); len(down) > 0 {
		a.find("ZonesDown", theCluster, ZonesDown{down})
		// What one more loss would do is of no interest in an outage.
		return nil
	}
	a.checkZonesInUse()
	return a.checkZoneLosses(ctx)
}

// checkZonesInUse gives advice if the cluster has several pods, and all of them run in one zone.
func (a *auditor) checkZonesInUse() {
	var pods int
	for _, w := range a.measured.Workloads {
		pods += w.Replicas
	}
	topology := measure.ZonesOf(a.profile)
	inUse := sets.List(measure.Among(a.measured.InUse()).Domains(topology))
	// Nodes with no zone label are in the zone "", and checkNodeLabels reports those.
	if pods > 1 && len(inUse) == 1 && inUse[0] != "" {
		others := a.measured.Everywhere.Domains(topology).Difference(sets.New(inUse[0], ""))
		a.advise("OneZoneInUse", theCluster, OneZoneInUse{Zone: inUse[0], Others: others.Len() > 0})
	}
}

// checkZoneLosses gives advice for each zone whose pods would not all find room in the other zones.
func (a *auditor) checkZoneLosses(ctx context.Context) error {
	// stranded has, by zone, the pods that would find no room if that zone were lost.
	stranded, err := a.machines.Stranded(ctx)
	for _, zone := range slices.Sorted(maps.Keys(stranded)) {
		fact := ZoneLoss{Zone: zone, Pods: len(stranded[zone])}
		for id, pods := range workload.GroupBy(stranded[zone], workload.Of) {
			fact.Workloads = append(fact.Workloads, id)
			fact.ByRule = fact.ByRule || capacity.DependsOnOtherPods(pods[0])
			for _, pod := range pods {
				fact.Request = fact.Request.Plus(placement.RequestOf(pod))
			}
		}
		a.advise("NoRoomAfterZoneLoss", theCluster, fact)
	}
	return err
}

// checkAgents reports the DaemonSet pods that are Pending because their node is too full, or too small, for them.
func (a *auditor) checkAgents(pods []*v1.Pod) {
	waiting := slices.DeleteFunc(slices.Clone(pods), func(pod *v1.Pod) bool {
		// A nominated pod is about to get its room by preemption.
		hasNode := pod.Spec.NodeName != "" || pod.Status.NominatedNodeName != ""
		return hasNode || !placement.IsNodeAgent(pod) || placement.IsLeaving(pod) || !a.covers(pod.Namespace)
	})
	for id, pods := range workload.GroupBy(waiting, workload.Of) {
		var tooFull, tooSmall []string
		for _, pod := range pods {
			name, _ := daemonutil.GetTargetNodeName(pod) // After an error the name is empty, and finds no node.
			request := placement.RequestOf(pod)
			node := world.Get[*v1.Node](a.World, "", name)
			switch {
			case node == nil || a.measured.Free(name).Covers(request):
				// Whatever the pod waits for, it is not room.
			case placement.AllocatableOf(node).Covers(request):
				tooFull = append(tooFull, name)
			default:
				tooSmall = append(tooSmall, name)
			}
		}
		for _, fact := range []NoRoomForAgent{{Nodes: tooFull}, {Nodes: tooSmall, TooLarge: true}} {
			slices.Sort(fact.Nodes)
			if len(fact.Nodes) > 0 {
				a.find("NoRoomForDaemonSet", id, fact)
			}
		}
	}
}
