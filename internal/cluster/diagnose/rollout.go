package diagnose

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/placement"
)

// siblings is the other pods of a pod's workload that have a node: those that are terminating, those of other
// revisions, and those of the pod's own revision.
type siblings struct{ leaving, old, current []*v1.Pod }

// siblingsOf returns the other pods of the pod's workload that hold room on a known node.
func siblingsOf(cluster *world.World, pod *v1.Pod) (s siblings) {
	id := workload.Of(pod)
	for _, other := range world.All[*v1.Pod](cluster) {
		if other.Namespace != pod.Namespace || !workload.IsAtWork(other) || cluster.IsOrphan(other) || workload.Of(other) != id {
			continue
		}
		switch {
		case placement.IsLeaving(other):
			s.leaving = append(s.leaving, other)
		case workload.IsOtherRevision(other, pod):
			s.old = append(s.old, other)
		case other.UID != pod.UID:
			s.current = append(s.current, other)
		}
	}
	return s
}

// namesOf returns, sorted, the names of the pods that keep accepts, or of all if it is nil.
func namesOf(pods []*v1.Pod, keep func(*v1.Pod) bool) (names []string) {
	for _, pod := range pods {
		if keep == nil || keep(pod) {
			names = append(names, pod.Name)
		}
	}
	slices.Sort(names)
	return names
}

// findStandoff finds out whether a pod that fits nowhere is kept out by its own Deployment's pods. It asks the
// filters which nodes the pod would fit without the terminating pods, and if there are none, without the old pods
// too. freed is those nodes. The Standoff applies only to them, so it means nothing if freed is empty.
func findStandoff(ctx context.Context, cluster *world.World, profile string, pod *v1.Pod) (_ *Standoff, freed []string, err error) {
	if workload.Of(pod).Kind != workload.Deployment {
		return nil, nil, nil
	}
	others := siblingsOf(cluster, pod)
	if len(others.leaving) > 0 {
		freed, err = cluster.FitsWithout(ctx, profile, pod, others.leaving)
		if len(freed) > 0 || err != nil {
			return &Standoff{State: Terminating, Blockers: namesOf(others.leaving, nil)}, freed, err
		}
	}
	if len(others.old) == 0 {
		return nil, nil, nil
	}
	freed, err = cluster.FitsWithout(ctx, profile, pod, slices.Concat(others.leaving, others.old))
	if err != nil {
		return nil, nil, err
	}
	standoff := standoffOf(cluster, pod, others)
	// The controller removes unready old pods first, which is of no use if the pod would not fit their nodes.
	standoff.Useless = namesOf(others.old, func(old *v1.Pod) bool { return !podutil.IsPodReady(old) && !slices.Contains(freed, old.Spec.NodeName) })
	err = standoff.countDomains(ctx, cluster, pod)
	return standoff, freed, err
}

func deploymentOf(cluster *world.World, id workload.ID) *appsv1.Deployment {
	if id.Kind == workload.Deployment {
		return world.Get[*appsv1.Deployment](cluster, id.Namespace, id.Name)
	}
	return nil
}

// standoffOf describes how the old pods of a Deployment block one of its new pods. The state is FreeToGo if the
// controller may remove an old pod now, AwaitingReadiness if it may once the bound new pods are ready, and
// otherwise Deadlocked, as it is if the Deployment is not known.
func standoffOf(cluster *world.World, pod *v1.Pod, others siblings) *Standoff {
	s := &Standoff{
		Deployment: workload.Of(pod), State: Deadlocked, Blockers: namesOf(others.old, nil), Running: len(others.old) + len(others.current),
		Unready: namesOf(others.current, func(pod *v1.Pod) bool { return !podutil.IsPodReady(pod) }),
	}
	d := deploymentOf(cluster, s.Deployment)
	if d == nil {
		if why := cluster.Lacks("deployments"); why != "" {
			cluster.Note("Rollout settings are not known, because %s.", why)
		}
		return s
	}
	s.Budget = new(workload.BudgetOf(d))
	if s.Budget.OldToRemove(len(others.old), len(others.current)-len(s.Unready)) > 0 {
		s.State = FreeToGo
	} else if s.Budget.OldToRemove(len(others.old), len(others.current)) > 0 {
		s.State = AwaitingReadiness
	}
	return s
}

// countDomains sets Key and Domains if a deadlocked rollout could not finish even with no old pod left, because
// the pod's required anti-affinity to its own replicas needs more domains than it can reach.
func (s *Standoff) countDomains(ctx context.Context, cluster *world.World, pod *v1.Pod) error {
	if s.Budget == nil || s.State != Deadlocked {
		return nil
	}
	nodes, _, err := cluster.Reach(ctx, pod)
	info, _ := framework.NewPodInfo(pod) // The filter has reported any term that cannot be parsed.
	for _, term := range info.GetRequiredAntiAffinityTerms() {
		domains := sets.New[string]()
		for _, node := range nodes {
			domains.Insert(node.Labels[term.TopologyKey])
		}
		// A term that matches the pod itself allows one replica in each domain. But a node without the label is in
		// no domain, and could take any number.
		if term.Matches(pod, nil) && !domains.Has("") && domains.Len() < s.Budget.Replicas {
			s.Key = term.TopologyKey
			s.Domains = domains.Len()
			break
		}
	}
	return err
}

// outdated returns a cause if the pod's StatefulSet has a newer template, which its
// controller will not give to a pod that has never started.
func outdated(cluster *world.World, pod *v1.Pod) []Cause {
	id := workload.Of(pod)
	revision := pod.Labels[appsv1.StatefulSetRevisionLabel]
	set := world.Get[*appsv1.StatefulSet](cluster, id.Namespace, id.Name)
	if id.Kind != workload.StatefulSet || set == nil || set.Status.UpdateRevision == "" || set.Status.UpdateRevision == revision {
		return nil
	}
	return []Cause{{Type: "OldRevision", Fact: OldRevision{types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}}}}
}
