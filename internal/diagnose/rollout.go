package diagnose

import (
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/interpodaffinity"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/workload"
	"github.com/spreadpack/spreadpack/internal/world"
)

// A rollout is how the other pods of its Deployment stand in a pod's way.
type rollout struct {
	// freed is the nodes that the pod would fit without the blockers.
	freed    sets.Set[string]
	blockers []*v1.Pod
	// verdict says whether the blockers will leave.
	verdict, fix string
	deadlock     bool
}

// findRollout asks the filters whether a pod that fits nowhere would fit without
// its Deployment's terminating pods, or else without the old ones too.
func findRollout(ctx context.Context, cluster *world.World, profile string, pod *v1.Pod) (r rollout, err error) {
	id := workload.Of(pod)
	if id.Kind != workload.Deployment {
		return r, nil
	}
	nodes, err := cluster.Nodes(ctx)
	if err != nil {
		return r, err
	}
	var leaving, old []*v1.Pod
	var running int
	var unready []string
	for _, node := range nodes {
		for _, info := range node.GetPods() {
			switch other := info.GetPod(); {
			case other.Namespace != pod.Namespace || workload.Of(other) != id:
			case placement.IsLeaving(other):
				leaving = append(leaving, other)
			default:
				if running++; workload.IsOtherRevision(other, pod) {
					old = append(old, other)
				} else if !podutil.IsPodReady(other) {
					unready = append(unready, other.Name)
				}
			}
		}
	}

	var fits []string
	if len(leaving) > 0 {
		r.blockers, r.verdict = leaving, "It gets a node once the terminating pods have gone."
		fits, err = cluster.FitsWithout(ctx, profile, pod, leaving)
	}
	if len(old) > 0 && len(fits) == 0 && err == nil {
		r = whyOldPodsStay(cluster, pod, running, unready)
		if err := r.addShortage(ctx, cluster, pod); err != nil {
			return r, err
		}
		r.blockers = old
		fits, err = cluster.FitsWithout(ctx, profile, pod, slices.Concat(leaving, old))
	}
	r.freed = sets.New(fits...)
	return r, err
}

func deploymentOf(cluster *world.World, pod *v1.Pod) *appsv1.Deployment {
	if w := workload.Of(pod); w.Kind == workload.Deployment {
		return world.Get[*appsv1.Deployment](cluster, w.Namespace, w.Name)
	}
	return nil
}

// whyOldPodsStay takes how many of the Deployment's pods have a node, and the new
// ones among them that are not ready.
func whyOldPodsStay(cluster *world.World, pod *v1.Pod, running int, unready []string) rollout {
	d := deploymentOf(cluster, pod)
	if d == nil {
		if why := cluster.Lacks("deployments"); why != "" {
			cluster.Note("Rollout settings are not known, because %s.", why)
		}
		return rollout{deadlock: true,
			verdict: "If maxUnavailable lets no more old pods go, the rollout cannot finish.",
			fix:     "Raise maxUnavailable, add a node, or delete an old pod."}
	}
	budget := workload.BudgetOf(d)
	switch keep := budget.MinAvailable(); {
	case running-len(unready) > keep:
		return rollout{verdict: "The rollout goes on once the old pods have gone, and they are free to."}
	case running > keep:
		slices.Sort(unready)
		return rollout{
			verdict: "No old pod is removed while the new " + podNames(unready) + choose(len(unready), " is", " are") + " not ready.",
			fix:     "If that lasts, kubectl describe pod " + unready[0] + " shows why."}
	default:
		return rollout{deadlock: true,
			verdict: fmt.Sprintf("With maxUnavailable at %d, %d of %d replicas must stay available, and %d %s running. So no old pod is removed, and the rollout cannot finish.",
				budget.Unavailable, keep, budget.Replicas, running, choose(running, "is", "are")),
			fix: fmt.Sprintf("Raise maxUnavailable to %d, add a node, or delete the old pods one at a time.", budget.Replicas-running+1)}
	}
}

// addShortage says if the new revision could not finish even with no old pod left,
// because its own rule needs more domains than there are.
func (r *rollout) addShortage(ctx context.Context, cluster *world.World, pod *v1.Pod) error {
	d := deploymentOf(cluster, pod)
	if d == nil || !r.deadlock {
		return nil
	}
	nodes, _, err := cluster.Reach(ctx, pod)
	info, _ := framework.NewPodInfo(pod) // The filter has reported any term that cannot be parsed.
	for _, term := range info.GetRequiredAntiAffinityTerms() {
		domains := sets.New[string]()
		for _, node := range nodes {
			domains.Insert(node.Labels[term.TopologyKey])
		}
		if n := domains.Len(); term.Matches(pod, nil) && !domains.Has("") && n < int(*d.Spec.Replicas) {
			r.verdict += fmt.Sprintf(" Besides, its rule allows one replica per %s, and its nodes have %d, so replica %d can never fit.", term.TopologyKey, n, n+1)
			r.fix = fmt.Sprintf("Add nodes. Or lower the replicas to %d, and set maxUnavailable to at least 1.", n)
			break
		}
	}
	return err
}

// outdated returns a cause if the pod's StatefulSet has a newer template, which its
// controller will not give to a pod that has never started.
func outdated(cluster *world.World, pod *v1.Pod) []Cause {
	w, revision := workload.Of(pod), pod.Labels[appsv1.StatefulSetRevisionLabel]
	set := world.Get[*appsv1.StatefulSet](cluster, w.Namespace, w.Name)
	if w.Kind != workload.StatefulSet || set == nil || set.Status.UpdateRevision == "" || set.Status.UpdateRevision == revision {
		return nil
	}
	return []Cause{{
		Type:   "OldRevision",
		Reason: "the pod " + pod.Name + " is of an older revision than its StatefulSet's template",
		Detail: "The controller does not replace a pod while it waits for it to start.",
		Fix:    "Once the template is right, delete the pod.",
	}}
}

// blame adds the rollout to a cause, if it is what keeps the pod from any of nodes.
func (r rollout) blame(cause *Cause, nodes []fwk.NodeInfo) {
	if !slices.ContainsFunc(nodes, func(node fwk.NodeInfo) bool { return r.freed.Has(node.Node().Name) }) {
		return
	}
	parts := []string{cause.Detail}
	// The detail of an affinity rule has named the pods already.
	if cause.Type != names.InterPodAffinity {
		var blockers []string
		for _, pod := range r.blockers {
			blockers = append(blockers, pod.Name)
		}
		slices.Sort(blockers)
		parts = append(parts, "It would fit without the old "+podNames(blockers)+".")
	}
	cause.Detail, cause.Fix, cause.Deadlock = strings.TrimSpace(strings.Join(append(parts, r.verdict), " ")), r.fix, r.deadlock
	if r.deadlock && cause.Reason == interpodaffinity.ErrReasonExistingAntiAffinityRulesNotMatch {
		cause.Fix += " The new pods will gather on the first node that is freed, so run kubectl rollout restart afterwards."
	}
}
