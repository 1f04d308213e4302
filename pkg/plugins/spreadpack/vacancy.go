package spreadpack

import (
	"context"
	"iter"
	"slices"

	v1 "k8s.io/api/core/v1"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/spreadpack/spreadpack/internal/placement"
)

// A vacancy is a node that the pod would fit once some pods have gone.
type vacancy struct {
	id   placement.NodeID
	name string
	pods []*v1.Pod
}

// maxTrials bounds the nodes that one search runs the filters on. If so many have the room and
// still reject the pod, the cause is a rule that others are likely to fail too.
const maxTrials = 32

// A scout looks for vacancies that are better than what the cycle has found.
type scout struct {
	*cycle
	plugin      *plugin
	state       fwk.CycleState
	preferences *placement.Answers[preference]
	demand      placement.Resources
}

func (pl *plugin) newScout(state fwk.CycleState, c *cycle) (*scout, error) {
	preferences, err := pl.preferences(c.pod, c.view)
	return &scout{cycle: c, plugin: pl, state: state, preferences: preferences, demand: demandOf(c.pod, c.view.Request())}, err
}

func (s *scout) info(id placement.NodeID) fwk.NodeInfo {
	return s.nodes[s.plugin.cluster.nodes[id].position]
}

// compare returns a negative number if a is the better node for the pod: by stated preferences first, and then by
// rank.
func (s *scout) compare(a, b placement.NodeID) int {
	if stated := byAffinity(s.preferences.For(a), s.preferences.For(b)); stated != 0 {
		return stated
	}
	return s.view.Rank(a).Compare(s.view.Rank(b))
}

// isBetter reports whether the pod may use the node, and would prefer it to toBeat. toBeat is the best node so
// far, or nil if the pod fits none.
func (s *scout) isBetter(id placement.NodeID, toBeat *placement.NodeID) bool {
	if !s.view.CanUse(id) || s.view.WasRefusedBy(id) {
		return false
	}
	if toBeat == nil {
		return true
	}
	// Only a full cycle can weigh more soft taints against more affinity, so a node with more taints never wins here.
	hasMoreTaints := s.preferences.For(id).taints > s.preferences.For(*toBeat).taints
	return !hasMoreTaints && s.compare(id, *toBeat) < 0
}

// yields reports whether other is a placeholder that must give its room to the pod, which takes a higher priority
// than the placeholder's. A pod has so low a priority only on purpose, so that no autoscaler adds a node for it.
func (s *scout) yields(other *v1.Pod) bool {
	return placement.IsPlaceholder(other) && corehelpers.PodPriority(other) < corehelpers.PodPriority(s.pod)
}

// amongPlaceholders returns the best node that beats toBeat and that the pod would fit if placeholders were
// evicted, along with the placeholders that must go. It returns nil if it finds no such node.
func (s *scout) amongPlaceholders(ctx context.Context, toBeat *placement.NodeID) *vacancy {
	// Rule out most nodes by their sums, before running any filters.
	var candidates []placement.NodeID
	for id := range s.view.WithPlaceholders() {
		if s.plugin.cluster.nodes[id].free.Plus(s.view.HeldOn(id)).Covers(s.demand) && s.isBetter(id, toBeat) {
			candidates = append(candidates, id)
		}
	}
	slices.SortFunc(candidates, s.compare)
	for _, id := range candidates[:min(maxTrials, len(candidates))] {
		// Start with all the placeholders whose priority is below the pod's.
		victims := s.podsOn(id, s.yields)
		if !s.fitsWithout(ctx, id, victims) {
			continue
		}
		// Spare each placeholder beside which the pod still fits.
		for i := len(victims) - 1; i >= 0; i-- {
			if fewer := slices.Delete(slices.Clone(victims), i, i+1); s.fitsWithout(ctx, id, fewer) {
				victims = fewer
			}
		}
		// If the pod fits as it is, an extender or another scorer has passed the node over.
		if len(victims) > 0 {
			return s.vacancy(id, victims)
		}
	}
	return nil
}

// inALackingZone returns a node that beats toBeat, is in a zone that the pod's workload lacks, and will fit the pod
// once some pods have left. It returns the first that it finds, or nil, and runs the filters on at most maxTrials
// nodes. leaves reports whether a pod is about to leave its node. taken is the nodes that other pods of the
// ReplicaSet wait for, whose zones are skipped.
func (s *scout) inALackingZone(ctx context.Context, toBeat *placement.NodeID, leaves func(*v1.Pod) bool, taken []string) *vacancy {
	trials := 0
	for id := range s.view.InFlux() {
		isTaken := slices.ContainsFunc(taken, func(other string) bool { return s.SameZone(s.info(id).Node().Name, other) })
		if isTaken || !s.view.Lacks(id) || !s.isBetter(id, toBeat) {
			continue
		}
		gone := s.podsOn(id, leaves)
		if len(gone) == 0 {
			continue
		}
		// The node's placeholders would give up their room too.
		gone = append(gone, s.podsOn(id, func(pod *v1.Pod) bool { return s.yields(pod) && !leaves(pod) })...)
		// Check the sums before running the filters, which is slow.
		free := s.plugin.cluster.nodes[id].free
		for _, pod := range gone {
			free = free.Plus(placement.RequestOf(pod.GetPod()))
		}
		if !free.Covers(s.demand) {
			continue
		}
		// If the pod fits already, the cycle has passed the node over for a reason that waiting will not change.
		if s.fitsWithout(ctx, id, gone) && !s.fitsWithout(ctx, id, nil) {
			return s.vacancy(id, gone)
		}
		trials++
		if trials == maxTrials {
			break
		}
	}
	return nil
}

// InFlux yields each node on which room may be about to come free, with its pods. It implements rollout.Cluster.
func (s *scout) InFlux(yield func(*v1.Node, iter.Seq[*v1.Pod]) bool) {
	for id := range s.view.InFlux() {
		if !yield(s.info(id).Node(), podsOn(s.info(id))) {
			return
		}
	}
}

// SameZone reports whether the two named nodes are known, and in the same zone. It implements rollout.Cluster.
func (s *scout) SameZone(a, b string) bool {
	first, isFirstKnown := s.view.Lookup(a)
	second, isSecondKnown := s.view.Lookup(b)
	return isFirstKnown && isSecondKnown && s.view.SameZone(first, second)
}

// podsOn returns the pods on the node for which keep is true.
func (s *scout) podsOn(id placement.NodeID, keep func(*v1.Pod) bool) []fwk.PodInfo {
	return slices.DeleteFunc(slices.Clone(s.info(id).GetPods()), func(pod fwk.PodInfo) bool { return !keep(pod.GetPod()) })
}

func (s *scout) vacancy(id placement.NodeID, gone []fwk.PodInfo) *vacancy {
	v := &vacancy{id: id, name: s.info(id).Node().Name}
	for _, pod := range gone {
		v.pods = append(v.pods, pod.GetPod())
	}
	return v
}

// fitsWithout reports whether the pod would pass all filters on the node once the pods in gone have left it. As
// preemption does, it works on copies of the node and of the cycle's state.
func (s *scout) fitsWithout(ctx context.Context, id placement.NodeID, gone []fwk.PodInfo) bool {
	handle := s.plugin.handle
	state := s.state.Clone()
	node := s.info(id).Snapshot()
	for _, pod := range gone {
		if err := node.RemovePod(klog.FromContext(ctx), pod.GetPod()); err != nil {
			return false
		}
		if status := handle.RunPreFilterExtensionRemovePod(ctx, state, s.pod, pod, node); !status.IsSuccess() {
			return false
		}
	}
	return handle.RunFilterPluginsWithNominatedPods(ctx, state, s.pod, node).IsSuccess()
}
