package simulate

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/component-helpers/scheduling/corev1"

	"github.com/spreadpack/spreadpack/internal/diagnose"
	"github.com/spreadpack/spreadpack/internal/dryrun"
	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/snapshot"
)

// loseNodes fails the nodes, and places their pods again, most urgent first.
func (s *simulation) loseNodes(ctx context.Context) (plays []*play, err error) {
	if s.lost, err = s.lostNodes(); err != nil {
		return nil, err
	}
	for name := range s.lost {
		s.Fail(ctx, snapshot.Get[*v1.Node](s.Snapshot, "", name))
	}
	priorities := map[dryrun.Workload]int32{}
	for _, pod := range snapshot.All[*v1.Pod](s.Snapshot) {
		if !s.lost.Has(pod.Spec.NodeName) {
			continue
		}
		if err := s.Remove(ctx, pod); err != nil {
			return nil, err
		}
		if !placement.IsLeaving(pod) && !placement.IsNodeAgent(pod) {
			priorities[dryrun.WorkloadOf(pod)] = corev1.PodPriority(pod)
		}
	}

	for _, workload := range slices.SortedFunc(maps.Keys(priorities), func(a, b dryrun.Workload) int {
		return cmp.Or(cmp.Compare(priorities[b], priorities[a]), cmp.Compare(a.String(), b.String()))
	}) {
		p := s.recovery(ctx, workload)
		if err := s.try(p); err != nil {
			return nil, err
		}
		plays = append(plays, p)
	}
	return plays, nil
}

func (s *simulation) lostNodes() (sets.Set[string], error) {
	profile := s.SpreadProfile(s.SchedulerName)
	lost, zones := sets.New(s.WithoutNodes...), sets.New[string]()
	for _, node := range snapshot.All[*v1.Node](s.Snapshot) {
		if zone := profile.Zone(node); zone != "" {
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

func (s *simulation) recovery(ctx context.Context, workload dryrun.Workload) *play {
	p := &play{Workload: Workload{Workload: workload, Action: Recover, Survivors: new(int)}}
	p.wrap = func(err error) error { return fmt.Errorf("%s: %w", workload, err) }
	p.advance = func() error { return s.placeAll(ctx, p.pods) }
	if slices.ContainsFunc(s.pods[workload], func(pod *v1.Pod) bool {
		return s.lost.Has(pod.Spec.NodeName) && metav1.GetControllerOfNoCopy(pod) == nil
	}) {
		delete(s.pods, workload)
		p.uncreated = 1
		p.Causes = []diagnose.Cause{{Type: "NoController", Reason: "it has no controller to make it again", Fix: "Run it from a Deployment, StatefulSet or Job."}}
		return p
	}
	p.pods = s.pods[workload]
	s.noteLimitsOfRecovery(workload, p.pods)
	for i, pod := range p.pods {
		if s.lost.Has(pod.Spec.NodeName) {
			p.pods[i] = s.replacement(pod)
		} else if !hasNoNode(pod) {
			*p.Survivors++
		}
	}
	return p
}

// replacement returns the pod that a controller makes for one that has lost its node.
func (s *simulation) replacement(pod *v1.Pod) *v1.Pod {
	next := dryrun.Unbound(pod)
	if template := s.templateOf(dryrun.WorkloadOf(pod)); template != nil && template.Spec.NodeName == pod.Spec.NodeName {
		next = dryrun.Pinned(pod)
	}
	next.UID = uuid.NewUUID()
	return next
}

// templateOf returns a Deployment's or StatefulSet's template, or nil.
func (s *simulation) templateOf(w dryrun.Workload) *v1.PodTemplateSpec {
	if d := snapshot.Get[*appsv1.Deployment](s.Snapshot, w.Namespace, w.Name); d != nil && w.Kind == "Deployment" {
		return &d.Spec.Template
	}
	if set := snapshot.Get[*appsv1.StatefulSet](s.Snapshot, w.Namespace, w.Name); set != nil && w.Kind == "StatefulSet" {
		return &set.Spec.Template
	}
	return nil
}

func (s *simulation) noteLimitsOfRecovery(w dryrun.Workload, pods []*v1.Pod) {
	if w.Kind == "Deployment" && slices.ContainsFunc(pods, revision{owner: metav1.GetControllerOf(pods[0])}.lacks) {
		s.Note("%s is in a rollout, and the pods of all its revisions count.", w)
	}
	if w.Kind == "StatefulSet" {
		s.Note("A StatefulSet's pod is made again only once its lost node is deleted or marked out of service.")
	}
	owners := map[string]string{"Deployment": "replicasets", "ReplicaSet": "replicasets", "StatefulSet": "statefulsets"}[w.Kind]
	if profile, _ := s.Profile(s.retarget(pods[0]).Spec.SchedulerName); !profile.Spreads && s.Snapshot.Lacks(owners) != "" {
		s.Note("The stock scheduler's default spreading was left out, because %s.", s.Snapshot.Lacks(owners))
	}
}
