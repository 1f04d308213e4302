package render

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/spreadpack/spreadpack/internal/cli/audit"
	"github.com/spreadpack/spreadpack/internal/cluster/diagnose"
	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/move"
	"github.com/spreadpack/spreadpack/internal/phrase"
)

// subjectOf returns what a finding is about: a tenant, a zone, the nodes or a workload.
func subjectOf(f audit.Finding) string {
	if loose, isLoose := f.Fact.(audit.Loose); isLoose {
		return "Tenant " + loose.Name
	}
	if loss, isLoss := f.Fact.(audit.ZoneLoss); isLoss {
		return "Zone " + loss.Zone
	}
	if f.Workload.Kind == "" {
		return "Nodes"
	}
	return f.Workload.String()
}

// wordFinding returns the message and the fix for a finding of audit, by the type of its fact.
func (o Output) wordFinding(finding audit.Finding) (message string, _ fix) {
	id := finding.Workload
	switch f := finding.Fact.(type) {
	case audit.Narrow:
		return wordNarrow(f), o.wordRemedy(f.Remedy)
	case audit.ReplicasDown:
		return fmt.Sprintf("%d of %d replicas %s ready. It has pods on %s, which %s down.", f.Ready, f.Replicas, phrase.For(f.Ready, "is", "are"),
				phrase.List(f.Nodes), phrase.For(len(f.Nodes), "is", "are")),
			do("Bring the nodes back. If they are gone for good, delete them, and their pods are made again elsewhere.")
	case audit.Unserved:
		w := o.wordCause(f.Cause)
		return fmt.Sprintf("Its new pods stay Pending: %s. %s", w.reason, w.detail), w.fix
	case audit.Pending:
		return "It has " + phrase.Count(f.Pods, "pod") + " with no node.", fix{"See why:", o.plugin("explain", f.Example, "-n", id.Namespace)}
	case audit.NoTenant:
		return "Its pods have no tenant label, so they are not packed with any others.", do("Add the label " + f.Label + " to the pod template.")
	case audit.Redundant:
		return "SpreadPack already does what these ask: " + wordRules(f.Rules) + ".", do("Remove them from the pod template.")
	case audit.Deadlock:
		return o.wordDeadlock(f)
	case audit.OneDisk:
		return fmt.Sprintf("The claim %s is ReadWriteOnce, and a rolling update starts the new pod first. It is stuck unless that pod gets the node %s.", f.Claim, f.Node), o.recreate(id)
	case audit.WaitsForDisk:
		w := o.wordCause(f.Cause)
		return "One of its pods cannot start. " + w.detail, w.fix
	case audit.NotTried:
		return "Its hard rules seem to leave no room for a new revision, but there were too many such Deployments to try each.",
			do("Audit its namespace alone, or pass its manifest to simulate.")
	case audit.NoRoomForAgent:
		if f.TooLarge {
			return "Its pod asks for more than " + phrase.List(f.Nodes) + " can allocate.", do("Lower its requests, or keep it off such nodes with a node selector.")
		}
		return "Its pod has no room on " + phrase.List(f.Nodes) + ".", do(roomForAgent(f.Nodes))
	case audit.NoRequests:
		return "Its pods ask for no CPU and no memory, so a node that they fill still looks empty.", do("Give its containers requests, or its namespace a LimitRange with defaults.")
	case audit.Placeholder:
		return fmt.Sprintf("Its pods have priority %d under another scheduler. When a SpreadPack pod preempts one, that scheduler puts it straight back, and the node is overbooked.", f.Priority),
			do("Set schedulerName: " + f.Profile + " in the pod template.")
	case audit.Abandoned:
		return o.wordAbandoned(id, f)
	case audit.VolumesInOneZone:
		return fmt.Sprintf("The volumes of all %d replicas are in the zone %s, so none can run without it.", f.Replicas, f.Zone),
			do("Add a replica with a claim of its own, on a class with volumeBindingMode: WaitForFirstConsumer.")
	case audit.Unlabelled:
		return wordUnlabelled(f)
	case audit.ZonesDown:
		return fmt.Sprintf("%s %s down: %s.", phrase.Count(len(f.Zones), "zone"), phrase.For(len(f.Zones), "is", "are"), phrase.List(f.Zones)),
			do("Bring the nodes back, or add room in the zones that are left.")
	case audit.OneZoneInUse:
		message = fmt.Sprintf("All nodes in use are in the zone %s, and its loss would stop every pod.", f.Zone)
		if f.Others {
			return message, do("Run two or more replicas of what matters, and let them use the other zones.")
		}
		return message, do("Add nodes in another zone. An autoscaler does so only for a pod that fits nowhere else, such as one whose DoNotSchedule zone constraint has minDomains: 2.")
	case audit.ZoneLoss:
		more := "Keep that much more room in the other zones"
		if f.ByRule {
			more += ", and as nodes of their own where the pods' rules keep them apart"
		}
		return wordZoneLoss(f), fix{more + ", unless an autoscaler adds it in time. This shows the outage:", o.plugin("simulate", "--without-zone", f.Zone)}
	case audit.Loose:
		text := "This plans the moves:"
		if f.HasStockPods {
			text = "Opt its workloads in to SpreadPack. This then plans the moves:"
		}
		return fmt.Sprintf("It is on %d nodes, where %d might do.", f.Nodes, f.LowerBound),
			fix{text, o.plugin("rebalance", "-A", "--tenant", f.Name, "--goals", "spread,nodes,tenants")}
	}
	return "", fix{}
}

// wordNarrow words a workload whose replicas are on fewer nodes, or in fewer zones or pools, than they could be.
func wordNarrow(f audit.Narrow) string {
	switch f.In {
	case audit.Node:
		return fmt.Sprintf("All %d replicas are on one node, of the %d that they could use.", f.Up(), f.Nodes.Reachable)
	case audit.Zone:
		return fmt.Sprintf("Its %d replicas are in %d of %d zones; losing the worst leaves %d.", f.Up(), f.Zones.Covered, f.Zones.Reachable, f.Zones.LeftAfterWorst)
	default:
		return fmt.Sprintf("All %d replicas are in one of %d pools.", f.Up(), f.Pools.Reachable)
	}
}

// wordRemedy returns the fix for a workload that is not spread enough. Rules and volumes that tie its pods
// come first, since neither opting in nor moving would help against those.
func (o Output) wordRemedy(r audit.Remedy) fix {
	switch {
	case r.Tied:
		return do("Its required pod affinity ties it to other pods. Spread those, or make the rule preferred.")
	case r.SharedClaim != "":
		return do("They share the claim " + r.SharedClaim + ", which only one node can mount. Give each its own, as a StatefulSet does.")
	case r.HasZonalVolumes && r.Owner.Kind == workload.StatefulSet:
		return do("Its volumes keep each replica where it is. Add a replica, on a class with volumeBindingMode: WaitForFirstConsumer, and let the application copy its data there.")
	case r.OptInTo != "":
		return do("Set schedulerName: " + r.OptInTo + " in the pod template.")
	case r.CanMove:
		return fix{"This plans the moves, or says why there are none:", o.plugin("rebalance", "-n", r.Owner.Namespace, "--goals", "spread")}
	}
	return fix{"Make sure that the others have room, then have its pods made again.", o.restart(r.Owner)}
}

func wordRules(rules []audit.Rule) string {
	kinds := map[audit.RuleKind]string{audit.AntiAffinity: "preferred anti-affinity", audit.Affinity: "preferred affinity", audit.Spread: "ScheduleAnyway spread"}
	var all []string
	for _, rule := range rules {
		all = append(all, kinds[rule.Kind]+" on "+rule.Key)
	}
	return strings.Join(all, ", ")
}

// wordDeadlock returns the message and the fix for a rollout that is stuck, or would be.
func (o Output) wordDeadlock(f audit.Deadlock) (string, fix) {
	w := o.wordCause(f.Cause)
	_, byDisk := f.Fact.(diagnose.DiskInUse)
	switch {
	case f.Begun:
		return "Its new pod cannot start. " + w.detail, w.fix
	case byDisk:
		return "A new revision's first pod would not fit the node that has its disk. " + w.detail, w.fix
	case f.Autoscaler != "":
		return "A new revision's first pod would wait for " + f.Autoscaler + " to add a node. If it cannot: " + w.detail, w.fix
	}
	return "A new revision's first pod would fit nowhere. " + w.detail, w.fix
}

// wordAbandoned returns the message and the fix for a pod whose mark cannot be read, or whose move is past its deadline.
func (o Output) wordAbandoned(id workload.ID, f audit.Abandoned) (string, fix) {
	message := fmt.Sprintf("The pod %s is marked as moving, but %s.", f.Pod, f.Fault)
	switch {
	case f.IsReplica:
		return message, fix{"It is not being moved, so remove the mark:", o.kubectl("patch", "pod", f.Pod, "-n", id.Namespace, "-p", move.Erasure)}
	case f.Fault != "":
		return message, fix{"Once its Deployment is available, delete it:", o.kubectl("delete", "pod", f.Pod, "-n", id.Namespace)}
	}
	return fmt.Sprintf("The move of the pod %s is %s past its deadline. The pod still serves, and no rollout would replace it.", f.Pod, f.Overdue.Round(time.Second)),
		fix{"Finish or undo the move. If a rollout has begun, the scheduler evicts the pod once that is available.", o.plugin("rebalance", "-n", id.Namespace, "--apply", "--max-moves", "0")}
}

// wordUnlabelled returns the message and the fix for nodes that have no zone label, or no pool label.
func wordUnlabelled(f audit.Unlabelled) (string, fix) {
	remedy := do(fmt.Sprintf("Label them with %s, or name your own label in %s.nodeLabels.", cmp.Or(f.Key, "one of pool.nodeLabels"), f.For))
	switch {
	case len(f.Nodes) < f.Of:
		return fmt.Sprintf("%d of %d have no %s label: %s.", len(f.Nodes), f.Of, f.For, phrase.List(f.Nodes)), remedy
	case f.For == audit.Zone:
		return "No node has a zone label, so replicas are spread over nodes instead.", remedy
	}
	return "No node has a pool label, so replicas are not spread over pools.", remedy
}

// wordZoneLoss words the pods that would find no room if a zone were lost.
func wordZoneLoss(f audit.ZoneLoss) string {
	var names []string
	for _, id := range f.Workloads {
		names = append(names, id.Namespace+"/"+id.Name)
	}
	return fmt.Sprintf("Its loss would leave %s with no node, of %s. The other zones lack room for %s cpu and %s memory.", phrase.Count(f.Pods, "pod"), phrase.List(names),
		resource.NewMilliQuantity(f.Request.MilliCPU, resource.DecimalSI), resource.NewQuantity(f.Request.Memory, resource.BinarySI))
}
