package simulate

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/spreadpack/spreadpack/internal/diagnose"
	"github.com/spreadpack/spreadpack/internal/snapshot"
)

// A play is one workload on its way to what it wants.
type play struct {
	Workload
	// advance goes as far as it can, and keeps pods and uncreated current.
	advance func() error
	// pods is the wanted pods that exist, with a node or not.
	pods      []*v1.Pod
	uncreated int
	// wrap gives an error the workload's name and source.
	wrap func(error) error
	// triedAt is how many moves there had been when it last advanced.
	triedAt int
}

func hasNoNode(pod *v1.Pod) bool { return pod.Spec.NodeName == "" }

func (p *play) isStuck() bool { return p.uncreated > 0 || slices.ContainsFunc(p.pods, hasNoNode) }

// try advances a play, and remembers when.
func (s *simulation) try(p *play) error {
	if err := p.advance(); err != nil {
		return p.wrap(err)
	}
	p.triedAt = s.moves
	return nil
}

// settle ends plays that have each been tried. As in a real cluster, their order
// does not decide: one that is stuck goes on if a later one has made room for it,
// or has started a pod that it needs.
func (s *simulation) settle(ctx context.Context, plays []*play) ([]Workload, error) {
	for before := -1; before != s.moves; {
		before = s.moves
		for _, p := range plays {
			if p.Superseded || p.triedAt == s.moves || !p.isStuck() {
				continue
			}
			if err := s.try(p); err != nil {
				return nil, err
			}
		}
	}
	results := []Workload{}
	for _, p := range plays {
		if !p.Superseded {
			if err := s.finish(ctx, p); err != nil {
				return nil, p.wrap(err)
			}
		}
		results = append(results, p.Workload)
	}
	return results, nil
}

// finish records where a play's pods are, and why any of them has no node.
func (s *simulation) finish(ctx context.Context, p *play) error {
	p.Pods, p.Unplaced = []Pod{}, p.uncreated
	for _, pod := range p.pods {
		if hasNoNode(pod) {
			p.Unplaced++
			continue
		}
		placed := Pod{Name: pod.Name, Node: pod.Spec.NodeName}
		if node := snapshot.Get[*v1.Node](s.Snapshot, "", placed.Node); node != nil {
			profile := s.SpreadProfile(pod.Spec.SchedulerName)
			placed.Zone, placed.Pool = profile.Zone(node), profile.Policy.Pool(node)
		}
		p.Pods = append(p.Pods, placed)
	}
	if p.Action == Update && p.Kind != "Job" && len(p.Pods) > 1 && !slices.ContainsFunc(p.Pods, func(pod Pod) bool { return pod.Node != p.Pods[0].Node }) {
		s.Note("%s would end with all its replicas on one node.", p.Workload.Workload)
	}
	i := slices.IndexFunc(p.pods, hasNoNode)
	if i < 0 {
		return nil
	}
	pod := s.retarget(p.pods[i])
	s.Progress("Finding the cause for " + p.String())
	if pod.Spec.PriorityClassName != "" {
		s.Note("Preemption is not simulated, so a pod with a high priority may be placed after all.")
	}
	causes, _, err := diagnose.Pending(ctx, s.Cluster, pod)
	p.Causes = append(s.schedulers.Unknown(pod.Spec.SchedulerName), causes...)
	return err
}
