package audit

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	deploymentutil "k8s.io/kubernetes/pkg/controller/deployment/util"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	schedutil "k8s.io/kubernetes/pkg/scheduler/util"
	"k8s.io/utils/ptr"

	"github.com/spreadpack/spreadpack/internal/cluster/diagnose"
	"github.com/spreadpack/spreadpack/internal/cluster/measure"
	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
)

// Trying a rollout takes a pass over all nodes and pods, so trying every one would make the audit
// quadratic. The audit stops once its passes have visited tryBudget nodes and pods, which never
// happens in a small cluster. It always allows minTries rollouts.
const (
	tryBudget = 250_000
	minTries  = 20
)

// A suspect is a Deployment whose rollout may deadlock: it has required scheduling rules, and must
// add a pod before it may remove one.
type suspect struct {
	*appsv1.Deployment
	id    workload.ID
	reach *measure.Reach
	// disk is set if the replicas share a volume that only one node can attach.
	disk OneDisk
	// spare counts the free topology domains under its tightest rule. It only decides which suspects
	// are tried first.
	spare int
}

// considerRollout reports a Deployment or StatefulSet whose pod already waits for a disk. Otherwise it adds a Deployment to
// a.suspects, for checkRollouts to simulate, if its rules or volumes might leave no node for the first pod of its next revision.
func (a *auditor) considerRollout(ctx context.Context, id workload.ID, pods []*v1.Pod) error {
	// findWaitForDisk adds the finding itself.
	if id.Kind == workload.StatefulSet {
		a.findWaitForDisk(id, pods)
	}
	if id.Kind != workload.Deployment {
		return nil
	}
	if why := a.Lacks("deployments"); why != "" {
		a.Note("Rollouts were not checked for deadlocks, because %s.", why)
	}
	isStuckAlready := a.findWaitForDisk(id, pods)
	if isStuckAlready {
		return nil
	}
	deployment := world.Get[*appsv1.Deployment](a.World, id.Namespace, id.Name)
	// nodes has one entry for each pod that is bound.
	nodes := measure.NodesOf(a.World, pods)
	// A rollout cannot deadlock if it may remove an old pod first, since that frees a place for the new pod.
	// It may under the strategy Recreate, or if more pods are bound than must stay available.
	if deployment == nil || !deploymentutil.IsRollingUpdate(deployment) || len(nodes) > workload.BudgetOf(deployment).MinAvailable() {
		return nil
	}
	reach, err := a.measured.ReachOf(ctx, pods)
	if err != nil {
		return err
	}
	// spares has, for each rule that could block the new pod, how many domains are still free.
	spares := a.spareDomains(&deployment.Spec.Template.Spec, pods, reach, nodes)
	disk := a.sharedDisk(pods, nodes)
	// The new pod has no domain to spare if it needs a volume that only one node or one pod can use. The same is assumed
	// if there is a rule, and one of today's pods has no node, since the rule may be what keeps it out.
	hasExclusiveVolume := disk.Claim != "" || a.claimWith(v1.ReadWriteOncePod, pods) != nil
	hasRuleAndPendingPod := len(spares) > 0 && len(nodes) < len(pods)
	if hasExclusiveVolume || hasRuleAndPendingPod {
		spares = append(spares, 0)
	}
	if len(spares) > 0 {
		a.suspects = append(a.suspects, suspect{Deployment: deployment, id: id, reach: reach, disk: disk, spare: slices.Min(spares)})
	}
	return nil
}

// spareDomains returns one number for each required rule that could block a Deployment's new pod: how many
// of the rule's domains are within reach and have no replica yet. nodes has the node of each bound pod.
func (a *auditor) spareDomains(template *v1.PodSpec, pods []*v1.Pod, reach *measure.Reach, nodes []*v1.Node) (spares []int) {
	// The running pods' rules count beside the template's, since a rule that only the old pods have repels the new ones too.
	keys := exclusiveKeys(template)
	for _, pod := range pods {
		keys.Insert(exclusiveKeys(&pod.Spec).UnsortedList()...)
	}
	for key := range keys {
		spares = append(spares, reach.Spare(measure.ByLabel(key), nodes))
	}
	for _, constraint := range template.TopologySpreadConstraints {
		if constraint.WhenUnsatisfiable != v1.DoNotSchedule {
			continue
		}
		topology := measure.ByLabel(constraint.TopologyKey)
		usable := reach.Domains(topology).Len()
		// Skew is measured from the emptiest domain. That may stay at 0 pods if the cluster has a domain that the pod cannot
		// reach, or if there are fewer domains than minDomains. Each usable domain can then take only maxSkew pods.
		mayStayEmpty := usable < a.measured.Everywhere.Domains(topology).Len() || usable < int(ptr.Deref(constraint.MinDomains, 0))
		if mayStayEmpty {
			spares = append(spares, reach.Spare(topology, nodes))
		} else {
			// Such a constraint seldom blocks a rollout, so it counts as having any number to spare.
			spares = append(spares, math.MaxInt)
		}
	}
	return spares
}

// sharedDisk returns a claim that all the pods share and that only one node can attach, with the node
// of the first bound pod. It returns the zero value if there is no such claim, or no pod is bound.
func (a *auditor) sharedDisk(pods []*v1.Pod, nodes []*v1.Node) OneDisk {
	claims := a.measured.SharedClaims(pods)
	i := slices.IndexFunc(claims, a.AttachesOnce)
	if i < 0 || len(nodes) == 0 {
		return OneDisk{}
	}
	return OneDisk{Claim: claims[i].Name, Node: nodes[0].Name}
}

// findWaitForDisk adds a finding if the workload's first bound but Pending pod waits for a disk that a pod on another
// node will not give up. That is a deadlock if the other pod in turn waits for the rollout. It returns whether it has added one.
func (a *auditor) findWaitForDisk(id workload.ID, pods []*v1.Pod) bool {
	i := slices.IndexFunc(pods, func(pod *v1.Pod) bool { return pod.Spec.NodeName != "" && pod.Status.Phase == v1.PodPending })
	if i < 0 {
		return false
	}
	// The only cause that NotStarted knows is a disk in use. It lasts if the other pod is not going to leave.
	causes := diagnose.NotStarted(a.World, pods[i])
	switch {
	case len(causes) == 0 || !causes[0].Lasts():
		return false
	case causes[0].IsDeadlock():
		a.find("RolloutDeadlock", id, Deadlock{Cause: causes[0], Begun: true})
	default:
		a.find("DiskInUse", id, WaitsForDisk{causes[0]})
	}
	return true
}

// exclusiveKeys returns the topology keys whose domains a pod may be unable to share with a pod of another revision,
// because of the host's network or ports, or required anti-affinity. It does not check which pods a term selects.
func exclusiveKeys(spec *v1.PodSpec) sets.Set[string] {
	keys := sets.New[string]()
	if spec.HostNetwork || len(schedutil.GetHostPorts(&v1.Pod{Spec: *spec})) > 0 {
		keys.Insert(v1.LabelHostname)
	}
	if spec.Affinity != nil && spec.Affinity.PodAntiAffinity != nil {
		for _, term := range spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
			// A term that matches on pod-template-hash applies only within one revision.
			if !slices.Contains(term.MatchLabelKeys, appsv1.DefaultDeploymentUniqueLabelKey) {
				keys.Insert(term.TopologyKey)
			}
		}
	}
	return keys
}

// checkRollouts simulates the next rollout of the Deployments that may deadlock, starting with those that have the fewest
// domains to spare. Each try costs clusterSize, the number of nodes and pods, out of tryBudget, but minTries are always allowed.
func (a *auditor) checkRollouts(ctx context.Context, clusterSize int, progress func(string)) error {
	slices.SortStableFunc(a.suspects, func(a, b suspect) int { return cmp.Compare(a.spare, b.spare) })
	tries := min(len(a.suspects), max(minTries, tryBudget/max(1, clusterSize)))
	hasAutoscaler := tries > 0 && diagnose.HasClusterAutoscaler(a.World)
	for i, s := range a.suspects[:tries] {
		progress(fmt.Sprintf("Trying rollout %d of %d", i+1, tries))
		if err := a.tryRollout(ctx, s, hasAutoscaler); err != nil {
			return fmt.Errorf("%s: %w", s.id, err)
		}
	}
	// Of the untried suspects, only those with nothing to spare are likely enough to be worth a mention.
	for _, s := range a.suspects[tries:] {
		if s.spare == 0 {
			a.advise("RolloutNotTried", s.id, NotTried{})
		}
	}
	return nil
}

// tryRollout asks the scheduler where the first pod of a Deployment's next revision would go, and reports a deadlock if
// old pods would keep it from every node. That is only advice where an autoscaler would end it by adding a node.
func (a *auditor) tryRollout(ctx context.Context, s suspect, hasClusterAutoscaler bool) error {
	next := workload.NextRevision(workload.Deployment, s.Deployment)
	pod, err := a.NewPod(ctx, s.Namespace, s.Name+"-next", &next.Spec.Template, workload.OwnedBy(next))
	if err != nil {
		a.Note("The next rollout of %s was not checked: %v", s.id, err)
		return nil
	}
	causes, _, err := diagnose.Pending(ctx, a.World, pod)
	i := slices.IndexFunc(causes, isCertainDeadlock)
	if i < 0 {
		// With a shared disk the rollout can finish, but only if the new pod gets the node that has the disk.
		if s.disk.Claim != "" {
			a.advise("RolloutNeedsOneNode", s.id, s.disk)
		}
		return err
	}
	cause := causes[i]
	switch {
	case cause.EndsWithANewNode() && diagnose.HasKarpenter(s.reach):
		a.advise("RolloutDeadlock", s.id, Deadlock{Cause: cause, Autoscaler: "Karpenter"})
	case cause.EndsWithANewNode() && hasClusterAutoscaler:
		a.advise("RolloutDeadlock", s.id, Deadlock{Cause: cause, Autoscaler: "the cluster autoscaler"})
	default:
		a.find("RolloutDeadlock", s.id, Deadlock{Cause: cause})
	}
	return err
}

// isCertainDeadlock reports whether a cause is a deadlock that follows from the pod's rules. A lack of room does
// not count, since an autoscaler would add a node. Nor does a disk whose node the scheduler might still choose.
func isCertainDeadlock(cause diagnose.Cause) bool {
	disk, _ := cause.Fact.(diagnose.DiskInUse)
	return cause.IsDeadlock() && cause.Type != names.NodeResourcesFit && !disk.ByChance
}
