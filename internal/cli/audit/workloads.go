package audit

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/spreadpack/spreadpack/internal/cluster/diagnose"
	"github.com/spreadpack/spreadpack/internal/cluster/measure"
	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/placement"
)

// checkWorkload runs all checks that are about a single workload. Its newest pod stands for its template.
func (a *auditor) checkWorkload(ctx context.Context, w *measure.Workload) error {
	newest := workload.Newest(w.Pods)
	profile, _ := a.Profile(w.Scheduler)
	a.checkNodes(w)
	a.checkSpread(w, profile)
	a.checkScheduler(w)
	// A profile that spreads is one that has SpreadPack.
	if policy := profile.Policy; profile.Spreads {
		packsByTenant := policy.TenantWeight > 0 && len(policy.TenantLabels) > 0
		if packsByTenant && policy.Tenant(newest) == "" {
			a.find("NoTenantLabel", w.ID, NoTenant{policy.TenantLabels[0]})
		}
		a.checkSoftRules(w, policy, newest)
	} else if priority := a.priorityOf(newest); priority < 0 && w.IsLasting() {
		// Long-running pods of negative priority usually only hold room, and their own scheduler
		// puts them back when SpreadPack preempts them.
		a.advise("Placeholder", w.ID, Placeholder{priority, a.profile.Name})
	}
	if request := placement.RequestOf(newest); request.MilliCPU == 0 && request.Memory == 0 {
		a.advise("NoRequests", w.ID, NoRequests{})
	}
	// A workload label can join several Deployments, which roll out one by one.
	for owner, pods := range workload.GroupBy(w.Pods, workload.Of) {
		if err := a.considerRollout(ctx, owner, pods); err != nil {
			return err
		}
	}
	return a.checkVolumes(ctx, w)
}

// priorityOf returns a pod's priority. If admission has not filled that in, it is the value of the pod's PriorityClass, or else 0.
func (a *auditor) priorityOf(pod *v1.Pod) int32 {
	if pod.Spec.Priority != nil {
		return *pod.Spec.Priority
	}
	if class := world.Get[*schedulingv1.PriorityClass](a.World, "", pod.Spec.PriorityClassName); class != nil {
		return class.Value
	}
	return 0
}

// checkNodes reports a workload that has replicas on nodes which are down.
func (a *auditor) checkNodes(w *measure.Workload) {
	if w.Down == 0 {
		return
	}
	var ready int
	down := sets.New[string]()
	for _, pod := range w.Pods {
		if node := world.Get[*v1.Node](a.World, "", pod.Spec.NodeName); node != nil && measure.IsDown(node) {
			down.Insert(node.Name)
		} else if podutil.IsPodReady(pod) {
			ready++
		}
	}
	a.find("ReplicasDown", w.ID, ReplicasDown{ready, len(w.Pods), sets.List(down)})
}

// checkSpread reports a long-running workload whose replicas are on one node, in too few zones, or in one
// pool. It reports only the first of these that applies.
func (a *auditor) checkSpread(w *measure.Workload, profile world.Profile) {
	if !w.IsLasting() {
		return
	}
	remedy := a.remedyFor(w, profile)
	report := a.find
	if remedy.Tied {
		// Required pod affinity keeps the replicas beside other pods, and no scheduler can change that.
		report = a.advise
	}
	switch {
	case w.IsOnOneNode():
		report("OnOneNode", w.ID, Narrow{w, Node, remedy})
	case w.Zones.IsShort(w.Up()):
		report("ShortOfZones", w.ID, Narrow{w, Zone, remedy})
	case w.Pools.IsShort(w.Up()) && w.Pools.Covered == 1 && remedy.Owner.Kind != workload.StatefulSet:
		// StatefulSets are left out, since a second pool is not worth restarting a database for.
		a.advise("InOnePool", w.ID, Narrow{w, Pool, remedy})
	}
}

// remedyFor collects what decides how a workload could be spread more widely. profile is that of its scheduler.
func (a *auditor) remedyFor(w *measure.Workload, profile world.Profile) Remedy {
	newest := workload.Newest(w.Pods)
	owner := workload.Of(newest)
	remedy := Remedy{
		Owner:           owner,
		CanMove:         profile.Spreads && owner.Kind == workload.Deployment,
		HasZonalVolumes: slices.ContainsFunc(w.Pods, a.IsTiedByVolume),
	}
	if !profile.Spreads && a.mayOptIn(newest) {
		remedy.OptInTo = a.profile.Name
	}
	if claim := a.claimWith(v1.ReadWriteOnce, w.Pods); claim != nil {
		remedy.SharedClaim = claim.Name
	}
	if affinity := newest.Spec.Affinity; affinity != nil && affinity.PodAffinity != nil {
		remedy.Tied = len(affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution) > 0
	}
	return remedy
}

// mayOptIn reports whether it is safe to advise that a pod's workload opt in to SpreadPack.
func (a *auditor) mayOptIn(pod *v1.Pod) bool {
	// The pod's own spec is not passed on, since a running pod has a nodeName whether or not its template has one.
	applicant := workload.ApplicantOf(pod.ObjectMeta, &v1.PodSpec{PriorityClassName: pod.Spec.PriorityClassName})
	return applicant.WhyNever() == "" && a.WebhookServedBy(pod.Namespace, pod.Labels) == ""
}

// claimWith returns a shared claim that has only this access mode, or nil.
func (a *auditor) claimWith(mode v1.PersistentVolumeAccessMode, pods []*v1.Pod) *v1.PersistentVolumeClaim {
	for _, claim := range a.measured.SharedClaims(pods) {
		if slices.Equal(claim.Spec.AccessModes, []v1.PersistentVolumeAccessMode{mode}) {
			return claim
		}
	}
	return nil
}

// checkVolumes gives advice if a workload has several replicas, the cluster has several zones, and the
// replicas' volumes tie all of them to the same zone.
func (a *auditor) checkVolumes(ctx context.Context, w *measure.Workload) error {
	topology := measure.ZonesOf(a.profile)
	// A volume is tied if only some nodes can use it.
	hasNoTiedVolume := func(pod *v1.Pod) bool {
		return !slices.ContainsFunc(a.ClaimsOf(pod), func(claim *v1.PersistentVolumeClaim) bool { return world.IsTied(a.VolumeOf(claim)) })
	}
	if len(w.Pods) < 2 || w.Zones.Covered > 1 || a.measured.Everywhere.Domains(topology).Len() < 2 {
		return nil
	}
	if slices.ContainsFunc(w.Pods, hasNoTiedVolume) {
		return nil
	}
	// A volume may allow more zones than the one that its pod is in, so the scheduler is asked where each pod could run.
	zones := sets.New[string]()
	for _, pod := range w.Pods {
		nodes, _, err := a.Reach(ctx, pod, a.ClaimsOf(pod)...)
		if err != nil {
			return err
		}
		zones = zones.Union(measure.Among(nodes).Domains(topology))
	}
	// Nodes with no zone label are in the zone "".
	if zones.Len() == 1 && !zones.Has("") {
		a.advise("VolumesInOneZone", w.ID, VolumesInOneZone{sets.List(zones)[0], len(w.Pods)})
	}
	return nil
}

// checkScheduler reports a workload whose scheduler is unknown or not running. If the scheduler is well, it gives advice on any Pending pods.
func (a *auditor) checkScheduler(w *measure.Workload) {
	causes, known := a.unserved[w.Scheduler]
	if !known {
		causes = a.schedulers.Unserved(w.Scheduler)
		a.unserved[w.Scheduler] = causes
	}
	for _, cause := range causes {
		a.find(cause.Type, w.ID, Unserved{cause})
	}
	if w.Pending > 0 && len(causes) == 0 {
		// A pod whose node no longer exists, an orphan, counts as Pending too.
		i := slices.IndexFunc(w.Pods, func(pod *v1.Pod) bool { return pod.Spec.NodeName == "" || a.IsOrphan(pod) })
		a.advise("Pending", w.ID, Pending{w.Pending, w.Pods[i].Name})
	}
}

// checkIdleTemplates reports an unknown schedulerName in a workload that has no pods at present, such as a CronJob between its runs.
func (a *auditor) checkIdleTemplates() {
	check := func(kind string, object metav1.Object, template *v1.PodTemplateSpec) {
		id := workload.ID{Kind: kind, Namespace: object.GetNamespace(), Name: object.GetName()}
		// checkScheduler has dealt with a workload that has pods.
		if !a.covers(id.Namespace) || slices.ContainsFunc(a.PodsOf(id), func(pod *v1.Pod) bool { return !placement.IsLeaving(pod) }) {
			return
		}
		for _, cause := range a.schedulers.Unknown(template.Spec.SchedulerName) {
			// A scheduler with no Lease and no pods leaves no trace, so only a likely typo is a finding.
			if cause.Fact.(diagnose.UnknownScheduler).Near != "" {
				a.find(cause.Type, id, Unserved{cause})
			} else {
				a.advise(cause.Type, id, Unserved{cause})
			}
		}
	}
	for _, d := range world.All[*appsv1.Deployment](a.World) {
		check(workload.Deployment, d, &d.Spec.Template)
	}
	for _, set := range world.All[*appsv1.StatefulSet](a.World) {
		check(workload.StatefulSet, set, &set.Spec.Template)
	}
	for _, job := range world.All[*batchv1.CronJob](a.World) {
		check(workload.CronJob, job, &job.Spec.JobTemplate.Spec.Template)
	}
}

// checkMoves reports the moves that have been abandoned. A pod that is being moved has a mark, which is a label and an
// annotation. The move counts as abandoned if the mark cannot be read, or its deadline is past.
func (a *auditor) checkMoves(pods []*v1.Pod) {
	for _, pod := range pods {
		if !placement.IsBeingMoved(pod) || !a.covers(pod.Namespace) {
			continue
		}
		mark, err := placement.ReadMark(pod)
		if err != nil {
			// A move hands its pod over to the Deployment. A pod with any other owner still counts as a replica.
			owner := metav1.GetControllerOfNoCopy(pod)
			isReplica := owner != nil && owner.Kind != workload.Deployment
			a.find("AbandonedMove", workload.Of(pod), Abandoned{Pod: pod.Name, Fault: err.Error(), IsReplica: isReplica})
			continue
		}
		if overdue := a.schedulers.Now().Sub(mark.Deadline); overdue > 0 {
			a.find("AbandonedMove", workload.Of(pod), Abandoned{Pod: pod.Name, Overdue: overdue})
		}
	}
}
