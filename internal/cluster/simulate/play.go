package simulate

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/spreadpack/spreadpack/internal/cluster/diagnose"
	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
)

// A play is the simulation of one workload's controller.
type play struct {
	Workload
	// advance runs the controller until it is done or stuck, and updates pods and uncreated.
	advance func() error
	// pods lists the desired pods that exist, bound or not. uncreated counts the rest.
	pods      []*v1.Pod
	uncreated int
	// passing is true for a CronJob, whose pods only run now and then. It is played once all others have settled,
	// and takes no room from them.
	passing bool
	// wrap gives an error the workload's name and source.
	wrap func(error) error
	// triedAt is the simulation's count of steps when this play last advanced.
	triedAt int
	// wait has the new pods that are held back for room in a zone that the workload lacks.
	wait wait
}

// isStuck reports whether the play has work left: pods to create or to place, or old pods to remove.
func (p *play) isStuck() bool {
	return p.uncreated+p.OldPods > 0 || slices.ContainsFunc(p.pods, hasNoNode)
}

// try advances a play, and records the step at which it did. It skips a passing play, which settle runs last.
func (s *simulation) try(p *play) error {
	if p.passing {
		return nil
	}
	if err := p.advance(); err != nil {
		return p.wrap(err)
	}
	p.triedAt = s.steps
	return nil
}

// goOn tries the stuck plays again and again, until a whole round places or removes no pod. One play's progress
// may make room for another, or start a pod that another needs.
func (s *simulation) goOn(plays []*play) error {
	for before := -1; before != s.steps; {
		before = s.steps
		for _, p := range plays {
			// A play that was tried at this very step would find nothing changed.
			if p.Superseded || p.triedAt == s.steps || !p.isStuck() {
				continue
			}
			if err := s.try(p); err != nil {
				return err
			}
		}
	}
	return nil
}

// settle runs the plays to their end, and returns their results. The caller must have tried each of them once. Stuck
// plays are retried, so as in a real cluster their order does not matter.
func (s *simulation) settle(ctx context.Context, plays []*play) ([]Workload, error) {
	// Pods that wait for a zone give up only when nothing else moves, and that may free other plays again.
	for _, step := range []func([]*play) error{s.goOn, s.endWaits, s.goOn} {
		if err := step(plays); err != nil {
			return nil, err
		}
	}
	var results []Workload
	for _, p := range plays {
		var err error
		switch {
		case p.passing:
			// A CronJob's run is played only now, and rolled back, so that it takes no room from the others.
			err = s.Try(ctx, func() error {
				if err := p.advance(); err != nil {
					return p.wrap(err)
				}
				return s.finish(ctx, p)
			})
		case !p.Superseded:
			// A superseded play has had its result recorded already.
			err = s.finish(ctx, p)
		}
		if err != nil {
			return nil, err
		}
		results = append(results, p.Workload)
	}
	return results, nil
}

// finish fills in a play's result: where its pods are, how many have no node, and why. It adds a note if an update
// ends with all replicas on one node.
func (s *simulation) finish(ctx context.Context, p *play) error {
	p.Pods = []Pod{}
	p.Unplaced = p.uncreated
	for _, pod := range p.pods {
		if hasNoNode(pod) {
			p.Unplaced++
			continue
		}
		placed := Pod{Name: pod.Name, Node: pod.Spec.NodeName}
		if node := world.Get[*v1.Node](s.World, "", placed.Node); node != nil {
			profile := s.SpreadProfile(pod.Spec.SchedulerName)
			placed.Zone = profile.Zone(node)
			placed.Pool = profile.Policy.Pool(node)
		}
		p.Pods = append(p.Pods, placed)
	}
	isElsewhere := func(pod Pod) bool { return pod.Node != p.Pods[0].Node }
	if p.Action == Update && p.Kind != workload.Job && len(p.Pods) > 1 && !slices.ContainsFunc(p.Pods, isElsewhere) {
		s.Note("%s would end with all its replicas on one node.", p.ID)
	}
	// The first pod with no node stands for all of them.
	i := slices.IndexFunc(p.pods, hasNoNode)
	if i < 0 {
		return nil
	}
	pod := p.pods[i].DeepCopy()
	pod.Spec.SchedulerName = s.schedulerOf(pod)
	s.Progress("Finding the cause for " + p.String())
	if pod.Spec.PriorityClassName != "" {
		s.Note("Preemption is not simulated, so a pod with a high priority may be placed after all.")
	}
	causes, _, err := diagnose.Pending(ctx, s.World, pod)
	if err != nil {
		return p.wrap(err)
	}
	p.Causes = append(s.schedulers.Unknown(pod.Spec.SchedulerName), causes...)
	return nil
}
