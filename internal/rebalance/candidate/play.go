package candidate

import (
	"context"
	"errors"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/spreadpack/spreadpack/internal/cluster/measure"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/placement"
)

// Play moves one of the candidate's pods to the node to, in the world, and returns the new pod. It returns nil and the
// reason in words if another workload's soft rule or the pod's own rules speak against the target, or if the scheduler
// would not put the new pod there. The caller must then roll the world back.
func (c *Candidate) Play(ctx context.Context, old *v1.Pod, to string) (_ *v1.Pod, whyNot string, _ error) {
	next := c.Successor(old)
	if other := c.avoidedBy(old.Spec.NodeName, to); other != "" {
		return nil, "a soft rule of " + other + " asks to stay away from it", nil
	}
	if whyNot, err := c.consultOwnRules(ctx, old, next, to); whyNot != "" || err != nil {
		return nil, whyNot, err
	}
	bound, err := c.replace(ctx, old, next, to)
	switch {
	case err != nil:
		return nil, "", err
	case bound == nil:
		return nil, "its new pod would fit no node", nil
	case bound.Spec.NodeName != to:
		return nil, "its new pod would go to " + bound.Spec.NodeName, nil
	default:
		return bound, "", nil
	}
}

// replace has the scheduler place next, and removes old from the world. It returns next as it was bound, or nil if it fits
// nowhere. to is the node that the move aims at, and may be empty.
func (c *Candidate) replace(ctx context.Context, old, next *v1.Pod, to string) (*v1.Pod, error) {
	w := c.judge.World
	if err := errors.Join(c.Method.open(ctx, c, old, to), w.Apply(ctx, next)); err != nil {
		return nil, err
	}
	bound, err := w.Schedule(ctx, next.Spec.SchedulerName, next)
	return bound, errors.Join(err, w.Evict(ctx, old))
}

// Landing returns the node to which the scheduler would send old's successor if nothing steered it, or "" if it would fit
// nowhere. It leaves the world as it was.
func (c *Candidate) Landing(ctx context.Context, old *v1.Pod) (node string, _ error) {
	err := c.judge.Try(ctx, func() error {
		bound, err := c.replace(ctx, old, c.Successor(old), "")
		if bound != nil {
			node = bound.Spec.NodeName
		}
		return err
	})
	return node, err
}

// avoidedBy returns the name of another workload that objects to a move between the two nodes, or "". A workload objects
// if it has a soft rule to stay away from the candidate's pods, and has more pods near the target than near the source. So
// a standby's wish not to share the active pod's node counts whichever of the two is moved.
func (c *Candidate) avoidedBy(from, to string) string {
	w := c.judge.World
	for _, rule := range c.judge.neighbours.avoiding(c.Next) {
		nodesOfOther := measure.NodesOf(w, slices.DeleteFunc(w.PodsOf(rule.of), placement.IsReplaced))
		// podsNear counts the other workload's pods in a node's domain, by the rule's topology key.
		podsNear := func(name string) (pods int) {
			domain, hasKey := world.Get[*v1.Node](w, "", name).Labels[rule.Key]
			for _, node := range nodesOfOther {
				if hasKey && node.Labels[rule.Key] == domain {
					pods++
				}
			}
			return pods
		}
		if podsNear(to) > podsNear(from) {
			return rule.of.String()
		}
	}
	return ""
}

// consultOwnRules checks the new pod's affinity, anti-affinity and spread constraints as they will stand once the old pod
// is gone. It returns a reason in words if the target would then not fit, or would score lower than the old node, and ""
// otherwise.
func (c *Candidate) consultOwnRules(ctx context.Context, old, next *v1.Pod, to string) (whyNot string, _ error) {
	affinity := ptr.Deref(next.Spec.Affinity, v1.Affinity{})
	if affinity.PodAffinity == nil && affinity.PodAntiAffinity == nil && len(next.Spec.TopologySpreadConstraints) == 0 {
		return "", nil
	}
	w := c.judge.World
	var opinions []world.Opinion
	err := w.Try(ctx, func() (err error) {
		if err := w.Evict(ctx, old); err != nil {
			return err
		}
		opinions, err = w.Opinions(ctx, next.Spec.SchedulerName, next, old.Spec.NodeName, to)
		return err
	})
	if err != nil {
		return "", err
	}
	switch source, target := opinions[0], opinions[1]; {
	case !target.Fits:
		return "its new pod would not fit " + to + " once the old one is gone", nil
	case target.ByAffinity < source.ByAffinity || target.BySpread < source.BySpread:
		return "its soft rules like " + to + " less", nil
	}
	return "", nil
}
