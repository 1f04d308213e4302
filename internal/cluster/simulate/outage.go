package simulate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-helpers/scheduling/corev1"

	"github.com/spreadpack/spreadpack/internal/cluster/diagnose"
	"github.com/spreadpack/spreadpack/internal/cluster/measure"
	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/phrase"
)

// loseNodes fails the nodes of the outage, and makes successors for their pods. It returns one play for each
// affected workload, highest priority first, each of which it has tried once.
func (s *simulation) loseNodes(ctx context.Context) (plays []*play, err error) {
	s.lost, err = s.lostNodes()
	if err != nil {
		return nil, err
	}
	outage := s.Outage(s.lost)
	recoveries := map[workload.ID]*play{}
	priorities := map[workload.ID]int32{}
	for _, pod := range slices.Concat(outage.Displaced, outage.Unowned) {
		if id := workload.Of(pod); recoveries[id] == nil {
			recoveries[id] = s.recovery(ctx, outage, id)
			priorities[id] = corev1.PodPriority(pod)
		}
	}
	if err := outage.Strike(ctx); err != nil {
		return nil, err
	}
	for _, pod := range outage.Displaced {
		err = errors.Join(err, s.Apply(ctx, s.Successor(pod)))
	}
	plays = slices.SortedFunc(maps.Values(recoveries), func(a, b *play) int {
		return cmp.Or(cmp.Compare(priorities[b.ID], priorities[a.ID]), cmp.Compare(a.String(), b.String()))
	})
	for _, p := range plays {
		err = errors.Join(err, s.try(p))
	}
	return plays, err
}

// lostNodes returns the nodes of the outage: those that the options name, those in the named zones, and those that
// are down already. It returns an error for a zone that has no node.
func (s *simulation) lostNodes() (sets.Set[string], error) {
	profile := s.SpreadProfile(s.SchedulerName)
	lost := s.NodesIn(profile, s.WithoutZones...).Insert(s.WithoutNodes...)
	zones := sets.New[string]()
	for _, node := range world.All[*v1.Node](s.World) {
		// Pods on a node that is down already survive nothing.
		if measure.IsDown(node) {
			lost.Insert(node.Name)
		}
		if zone := profile.Zone(node); zone != "" {
			zones.Insert(zone)
		}
	}
	for _, zone := range s.WithoutZones {
		if !zones.Has(zone) {
			return nil, fmt.Errorf("no node is in the zone %q; the zones are: %s", zone, cmp.Or(phrase.List(sets.List(zones)), "none"))
		}
	}
	return lost, nil
}

// recovery returns the play that places a workload's pods again after the outage, with its count of surviving pods.
// It must be called while the workload still has its pods on the lost nodes, before outage.Strike.
func (s *simulation) recovery(ctx context.Context, outage *world.Outage, id workload.ID) *play {
	p := &play{Workload: Workload{ID: id, Action: Recover, Survivors: new(int)}}
	p.wrap = func(err error) error { return fmt.Errorf("%s: %w", id, err) }
	pods := s.PodsOf(id)
	// Nothing recreates a lost pod that has no controller, so its play stays one pod short.
	if id.Kind == workload.Pod && slices.Contains(outage.Unowned, world.Get[*v1.Pod](s.World, id.Namespace, id.Name)) {
		p.uncreated = 1
		p.Causes = []diagnose.Cause{{Type: "NoController", Fact: diagnose.NoController{}}}
		p.advance = func() error { return nil }
		return p
	}
	s.noteLimitsOfRecovery(id, pods)
	for _, pod := range pods {
		if !hasNoNode(pod) && !s.lost.Has(pod.Spec.NodeName) {
			*p.Survivors++
		}
	}
	p.advance = func() error {
		p.pods = s.PodsOf(id)
		return s.placeAll(ctx, p.pods)
	}
	return p
}

// noteLimitsOfRecovery adds notes on where a workload's real recovery may differ from the simulated one.
func (s *simulation) noteLimitsOfRecovery(id workload.ID, pods []*v1.Pod) {
	if slices.ContainsFunc(pods, func(other *v1.Pod) bool { return workload.IsOtherRevision(other, pods[0]) }) {
		s.Note("%s is in a rollout, and the pods of all its revisions count.", id)
	}
	if id.Kind == workload.StatefulSet {
		s.Note("A StatefulSet's pod is made again only once its lost node is deleted or marked out of service.")
	}
	// The stock scheduler takes the selector for its default spread constraints from this resource.
	owners := map[string]string{workload.Deployment: "replicasets", "ReplicaSet": "replicasets", workload.StatefulSet: "statefulsets"}[id.Kind]
	if profile, _ := s.Profile(s.schedulerOf(pods[0])); !profile.Spreads && s.Lacks(owners) != "" {
		s.Note("The stock scheduler's default spreading was left out, because %s.", s.Lacks(owners))
	}
}
