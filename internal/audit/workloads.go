package audit

import (
	"context"
	"fmt"

	v1 "k8s.io/api/core/v1"

	"github.com/spreadpack/spreadpack/internal/diagnose"
	"github.com/spreadpack/spreadpack/internal/workload"
	"github.com/spreadpack/spreadpack/internal/world"
)

// Workload is how one workload is spread.
type Workload struct {
	workload.ID
	Scheduler string `json:"scheduler"`
	// Replicas counts the pods that have a node, and Pending the others.
	Replicas int      `json:"replicas"`
	Pending  int      `json:"pending"`
	Zones    Coverage `json:"zones"`
	Pools    Coverage `json:"pools"`
	Nodes    Coverage `json:"nodes"`
}

// Coverage is how replicas lie over one kind of domain.
type Coverage struct {
	Covered int `json:"covered"`
	// Reachable counts the domains that the pods' selectors and tolerations
	// allow, full or not.
	Reachable int `json:"reachable"`
	// LeftAfterWorst is the replicas left if the domain with the most is lost.
	LeftAfterWorst int `json:"leftAfterWorst"`
}

// hostsOf returns the node of each pod that has one.
func (a *auditor) hostsOf(pods []*v1.Pod) (hosts []*v1.Node) {
	for _, pod := range pods {
		if node := world.Get[*v1.Node](a.World, "", pod.Spec.NodeName); node != nil {
			hosts = append(hosts, node)
		}
	}
	return hosts
}

func (a *auditor) checkWorkload(ctx context.Context, name workload.ID, pods []*v1.Pod) error {
	newest, hosts := workload.Newest(pods), a.hostsOf(pods)
	profile, _ := a.Profile(newest.Spec.SchedulerName)
	spread := a.SpreadProfile(newest.Spec.SchedulerName)
	reach, err := a.reachOf(ctx, pods)
	if err != nil {
		return err
	}
	w := Workload{
		ID: name, Scheduler: newest.Spec.SchedulerName, Replicas: len(hosts), Pending: len(pods) - len(hosts),
		Zones: reach.cover("zones of "+spread.Name, spread.Zone, hosts),
		Pools: reach.cover("pools of "+spread.Name, spread.Policy.Pool, hosts),
		Nodes: reach.cover("nodes", func(node *v1.Node) string { return node.Name }, hosts),
	}
	a.Workloads = append(a.Workloads, w)

	a.checkSpread(w, pods, profile)
	a.checkScheduler(w)
	if profile.Spreads {
		if profile.Policy.TenantWeight > 0 && len(profile.Policy.TenantLabels) > 0 && profile.Policy.Tenant(newest) == "" {
			a.find("NoTenantLabel", w, "Its pods have no tenant label, so they are not packed with any others.",
				"Add the label "+profile.Policy.TenantLabels[0]+" to the pod template.")
		}
		a.checkSoftRules(w, profile.Policy, newest)
	}
	// A workload label can join several Deployments, which roll out one by one.
	for owner, pods := range groupBy(pods, workload.Of) {
		if err := a.considerRollout(ctx, owner, pods); err != nil {
			return err
		}
	}
	return nil
}

func (a *auditor) checkSpread(w Workload, pods []*v1.Pod, profile world.Profile) {
	newest := workload.Newest(pods)
	// Pods that run to an end, as a Job's do, do not stand in for one another.
	if newest.Spec.RestartPolicy != v1.RestartPolicyAlways {
		return
	}
	fix := "Set schedulerName: " + a.SpreadProfile("").Name + " in the pod template."
	if profile.Spreads {
		fix = "Make sure that the others have room, then run kubectl rollout restart."
	}
	if workload.Of(newest).Kind == workload.StatefulSet {
		fix += " A pod with a zonal volume moves only once its claim is deleted."
	}
	if claim := a.claimWith(v1.ReadWriteOnce, pods); claim != nil {
		fix = "They share the claim " + claim.Name + ", which only one node can mount. Give each its own, as a StatefulSet does."
	}
	report := a.find
	if affinity := newest.Spec.Affinity; affinity != nil && affinity.PodAffinity != nil && len(affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution) > 0 {
		// It has asked to be where other pods are, and no scheduler can change that.
		report, fix = a.advise, "Its required pod affinity ties it to other pods. Spread those, or make the rule preferred."
	}
	switch {
	case w.Replicas > 1 && w.Nodes.Covered == 1 && w.Nodes.Reachable > 1:
		report("OnOneNode", w, fmt.Sprintf("All %d replicas are on one node, of the %d that they could use.", w.Replicas, w.Nodes.Reachable), fix)
	case w.Replicas > 1 && w.Zones.Reachable > 1 && w.Zones.Covered < min(w.Replicas, w.Zones.Reachable):
		report("ShortOfZones", w, fmt.Sprintf("Its %d replicas are in %d of %d zones; losing the worst leaves %d.",
			w.Replicas, w.Zones.Covered, w.Zones.Reachable, w.Zones.LeftAfterWorst), fix)
	case w.Replicas > 1 && w.Pools.Reachable > 1 && w.Pools.Covered == 1:
		a.advise("InOnePool", w, fmt.Sprintf("All %d replicas are in one of %d pools.", w.Replicas, w.Pools.Reachable), fix)
	}
}

func (a *auditor) checkScheduler(w Workload) {
	causes, known := a.unserved[w.Scheduler]
	if !known {
		causes = a.schedulers.Unserved(w.Scheduler)
		a.unserved[w.Scheduler] = causes
	}
	for _, cause := range causes {
		a.find(cause.Type, w, fmt.Sprintf("Its new pods stay Pending: %s. %s", cause.Reason, cause.Detail), cause.Fix)
	}
	if w.Pending > 0 && len(causes) == 0 {
		a.advise("Pending", w, "It has "+diagnose.Count(w.Pending, "pod")+" with no node.", "kubectl spreadpack explain says why.")
	}
}
