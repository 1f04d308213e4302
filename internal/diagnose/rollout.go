package diagnose

import (
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"
	deploymentutil "k8s.io/kubernetes/pkg/controller/deployment/util"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"github.com/spreadpack/spreadpack/internal/dryrun"
	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/snapshot"
)

// A rollout is how the other pods of its Deployment stand in a pod's way.
type rollout struct {
	// freed is the nodes that the pod would fit without the blockers.
	freed    sets.Set[string]
	blockers []*v1.Pod
	// verdict says whether the blockers will leave. If not, there is a fix.
	verdict, fix string
}

func isOlderRevision(other, pod *v1.Pod) bool {
	workload := dryrun.WorkloadOf(pod)
	return workload.Kind == "Deployment" && dryrun.WorkloadOf(other) == workload &&
		metav1.GetControllerOfNoCopy(other).UID != metav1.GetControllerOfNoCopy(pod).UID
}

// findRollout asks the filters whether a pod that fits nowhere would fit without
// its Deployment's terminating pods, or else without the old ones too.
func findRollout(ctx context.Context, cluster *dryrun.Cluster, profile string, pod *v1.Pod) (r rollout, err error) {
	workload := dryrun.WorkloadOf(pod)
	if workload.Kind != "Deployment" {
		return r, nil
	}
	nodes, err := cluster.Nodes(ctx)
	if err != nil {
		return r, err
	}
	var leaving, old []*v1.Pod
	var running int32
	for _, node := range nodes {
		for _, info := range node.GetPods() {
			switch other := info.GetPod(); {
			case other.Namespace != pod.Namespace || dryrun.WorkloadOf(other) != workload:
			case placement.IsLeaving(other):
				leaving = append(leaving, other)
			default:
				if running++; isOlderRevision(other, pod) {
					old = append(old, other)
				}
			}
		}
	}

	var fits []fwk.NodeInfo
	if len(leaving) > 0 {
		r.blockers, r.verdict = leaving, "It gets a node once the terminating pods have gone."
		fits, err = cluster.FitsWithout(ctx, profile, pod, leaving)
	}
	if len(old) > 0 && len(fits) == 0 && err == nil {
		r.blockers = old
		r.verdict, r.fix = whyOldPodsStay(cluster, workload, running)
		fits, err = cluster.FitsWithout(ctx, profile, pod, slices.Concat(leaving, old))
	}
	r.freed = sets.New[string]()
	for _, node := range fits {
		r.freed.Insert(node.Node().Name)
	}
	return r, err
}

func whyOldPodsStay(cluster *dryrun.Cluster, workload dryrun.Workload, running int32) (verdict, fix string) {
	d := snapshot.Get[*appsv1.Deployment](cluster.Snapshot, workload.Namespace, workload.Name)
	if d == nil {
		if why := cluster.Snapshot.Lacks("deployments"); why != "" {
			cluster.Note("Rollout settings are not known, because %s.", why)
		}
		return "If maxUnavailable lets no more old pods go, the rollout cannot finish.", "Raise maxUnavailable, add a node, or delete an old pod."
	}
	unavailable := deploymentutil.MaxUnavailable(*d)
	keep := *d.Spec.Replicas - unavailable
	if !deploymentutil.IsRollingUpdate(d) || running > keep {
		return "They are on their way out, and the rollout goes on once they have gone.", ""
	}
	return fmt.Sprintf("With maxUnavailable at %d, %d of %d replicas must stay available, and %d are running. So no old pod is removed, and the rollout cannot finish.",
			unavailable, keep, *d.Spec.Replicas, running),
		fmt.Sprintf("Raise maxUnavailable to %d, add a node, or delete the old pods one at a time.", *d.Spec.Replicas-running+1)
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
		parts = append(parts, "It would fit without the old pods "+List(blockers)+".")
	}
	cause.Detail, cause.Fix, cause.Deadlock = strings.TrimSpace(strings.Join(append(parts, r.verdict), " ")), r.fix, r.fix != ""
}
