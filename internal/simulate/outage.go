package simulate

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/component-helpers/scheduling/corev1"

	"github.com/spreadpack/spreadpack/internal/diagnose"
	"github.com/spreadpack/spreadpack/internal/dryrun"
	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/snapshot"
)

// loseNodes fails the nodes, and places their pods again, most urgent first.
func (s *simulation) loseNodes(ctx context.Context) ([]Workload, error) {
	lost, err := s.lostNodes()
	if err != nil {
		return nil, err
	}
	for name := range lost {
		s.Fail(ctx, snapshot.Get[*v1.Node](s.Snapshot, "", name))
	}
	priorities := map[dryrun.Workload]int32{}
	for _, pod := range snapshot.All[*v1.Pod](s.Snapshot) {
		if !lost.Has(pod.Spec.NodeName) {
			continue
		}
		if err := s.Remove(ctx, pod); err != nil {
			return nil, err
		}
		if !placement.IsLeaving(pod) && !placement.IsNodeAgent(pod) {
			priorities[dryrun.WorkloadOf(pod)] = corev1.PodPriority(pod)
		}
	}

	results := []Workload{}
	for _, workload := range slices.SortedFunc(maps.Keys(priorities), func(a, b dryrun.Workload) int {
		return cmp.Or(cmp.Compare(priorities[b], priorities[a]), cmp.Compare(a.String(), b.String()))
	}) {
		result, err := s.recoverWorkload(ctx, workload, lost)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", workload, err)
		}
		results = append(results, result)
	}
	return results, nil
}

func (s *simulation) lostNodes() (sets.Set[string], error) {
	policy := s.SpreadProfile(s.SchedulerName).Policy
	lost, zones := sets.New(s.WithoutNodes...), sets.New[string]()
	for _, node := range snapshot.All[*v1.Node](s.Snapshot) {
		if zone := policy.Zone(node); zone != "" {
			if zones.Insert(zone); slices.Contains(s.WithoutZones, zone) {
				lost.Insert(node.Name)
			}
		}
	}
	for _, zone := range s.WithoutZones {
		if !zones.Has(zone) {
			return nil, fmt.Errorf("no node is in the zone %q; the zones are: %s", zone, cmp.Or(diagnose.List(sets.List(zones)), "none"))
		}
	}
	for _, name := range s.WithoutNodes {
		if snapshot.Get[*v1.Node](s.Snapshot, "", name) == nil {
			return nil, fmt.Errorf("there is no node %q; kubectl get nodes lists them", name)
		}
	}
	return lost, nil
}

func (s *simulation) recoverWorkload(ctx context.Context, workload dryrun.Workload, lost sets.Set[string]) (Workload, error) {
	result := Workload{Workload: workload, Action: Recover, Survivors: new(int)}
	if workload.Kind == "Pod" {
		delete(s.pods, workload)
		result.Pods, result.Unplaced = []Pod{}, 1
		result.Causes = []diagnose.Cause{{Type: "NoController", Reason: "it has no controller to make it again", Fix: "Run it from a Deployment, StatefulSet or Job."}}
		return result, nil
	}
	pods := s.pods[workload]
	s.noteLimitsOfRecovery(workload.Kind, s.retarget(pods[0]).Spec.SchedulerName)
	for i, pod := range pods {
		if lost.Has(pod.Spec.NodeName) {
			pods[i] = dryrun.Unbound(pod)
			pods[i].UID = uuid.NewUUID()
		} else if pod.Spec.NodeName != "" {
			*result.Survivors++
		}
	}
	if err := s.placeAll(ctx, pods); err != nil {
		return result, err
	}
	err := s.finish(ctx, &result, pods)
	return result, err
}

func (s *simulation) noteLimitsOfRecovery(kind, schedulerName string) {
	if kind == "StatefulSet" {
		s.Note("A StatefulSet's pod is made again only once its lost node is deleted or marked out of service.")
	}
	owners := map[string]string{"Deployment": "replicasets", "ReplicaSet": "replicasets", "StatefulSet": "statefulsets"}[kind]
	if profile, _ := s.Profile(schedulerName); !profile.Spreads && s.Snapshot.Lacks(owners) != "" {
		s.Note("The stock scheduler's default spreading was left out, because %s.", s.Snapshot.Lacks(owners))
	}
}
