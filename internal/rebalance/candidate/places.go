package candidate

import (
	"context"
	"errors"
	"slices"

	v1 "k8s.io/api/core/v1"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	"k8s.io/utils/ptr"

	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/placement"
)

// places is where a pod's successor fits.
type places struct {
	// nodes is in the order in which its scheduler ranks them.
	nodes []*v1.Node
	// preempts is whether it fits those only without their pause pods.
	preempts bool
	// rule, if there are no nodes, is what keeps it from those that have the room.
	rule string
}

// rulesAgainstNodes words the filters that no more CPU or memory would satisfy.
var rulesAgainstNodes = map[string]string{
	names.InterPodAffinity:  "a required pod affinity or anti-affinity rule",
	names.PodTopologySpread: "a DoNotSchedule spread constraint",
	names.NodePorts:         "a host port",
	names.NodeVolumeLimits:  "the limit on attached volumes",
}

// places returns the nodes that old's successor fits. If there are none, it looks again without the pause pods, which only
// hold spare room, that a scheduler would preempt for it. wish, which may be empty, names a node that must be looked at.
// It leaves the world as it was.
func (c *Candidate) places(ctx context.Context, old *v1.Pod, wish string) (places, error) {
	found, err := c.freePlaces(ctx, old, wish)
	// A steered successor is a surge pod that SpreadPack schedules. Such a pod may not preempt, so a second look is no use.
	if len(found.nodes) > 0 || err != nil || c.IsSteered() {
		return found, err
	}
	pausePods := c.judge.pausePodsBelow(old)
	if len(pausePods) == 0 {
		return found, nil
	}
	err = c.judge.Try(ctx, func() error {
		if err := c.judge.Evict(ctx, pausePods...); err != nil {
			return err
		}
		found, err = c.freePlaces(ctx, old, wish)
		return err
	})
	found.preempts = true
	return found, err
}

// pausePodsBelow returns the pause pods, on any node, that the pod could preempt because their priority is lower.
func (j *Judge) pausePodsBelow(pod *v1.Pod) []*v1.Pod {
	if ptr.Deref(pod.Spec.PreemptionPolicy, "") == v1.PreemptNever {
		return nil
	}
	return slices.DeleteFunc(world.All[*v1.Pod](j.World), func(other *v1.Pod) bool {
		return corehelpers.PodPriority(other) >= corehelpers.PodPriority(pod) || !placement.IsPausePod(other)
	})
}

// freePlaces returns the nodes that old's successor fits without preempting any pod, best first, and a rule that has kept
// it off other nodes, if any has. It leaves the world as it was. The node named by wish is looked at even if only a sample
// of the nodes is.
func (c *Candidate) freePlaces(ctx context.Context, old *v1.Pod, wish string) (found places, _ error) {
	w := c.judge.World
	next := c.Successor(old)
	// The successor gets unallocated claims for the same kinds of devices. If those are not known, the pod has a hold
	// anyway.
	next.Spec.ResourceClaims, _ = w.BlankClaims(old)
	profile, _ := w.Profile(next.Spec.SchedulerName)
	err := w.Try(ctx, func() error {
		// open begins the move, by marking or evicting the old pod, so that the scheduler sees what it would see in a
		// cluster.
		if err := errors.Join(c.Method.open(ctx, c, old, ""), w.Apply(ctx, next)); err != nil {
			return err
		}
		var evaluation world.Evaluation
		var err error
		// A scheduler other than SpreadPack looks at only a part of a large cluster, so a sample is enough for a surge
		// pod.
		if !profile.Spreads && c.Surges() {
			evaluation, err = w.Sample(ctx, profile.Name, next, wish)
		}
		// All nodes are evaluated in every other case, since a restart must know each node that its successor might go to.
		// They are also evaluated if the sample has found none, since a sample does not say why.
		if len(evaluation.Fits) == 0 && err == nil {
			evaluation, err = w.Evaluate(ctx, profile.Name, next)
		}
		// The scheduler does not know of the devices that the pods of earlier moves will take.
		if len(next.Spec.ResourceClaims) > 0 {
			evaluation.Fits = slices.DeleteFunc(evaluation.Fits, func(node fwk.NodeInfo) bool { return !w.HasDevicesLeft(node, next) })
		}
		// For a workload's only replica, a node with fewer other such replicas may go first.
		for _, info := range c.apartFromLone(evaluation) {
			found.nodes = append(found.nodes, info.Node())
		}
		for _, rejection := range evaluation.Rejected {
			if rule := rulesAgainstNodes[rejection.Status.Plugin()]; rule != "" {
				found.rule = rule
			}
		}
		return err
	})
	return found, err
}

// FitsOn returns the names, among the given nodes, of those that old's successor would fit. It leaves the world as it was.
func (c *Candidate) FitsOn(ctx context.Context, old *v1.Pod, nodes []string) ([]string, error) {
	if len(nodes) == 0 {
		return nil, nil
	}
	w := c.judge.World
	next := c.Successor(old)
	profile, _ := w.Profile(next.Spec.SchedulerName)
	var fitting []string
	err := w.Try(ctx, func() error {
		// open begins the move, by marking or evicting the old pod.
		if err := c.Method.open(ctx, c, old, ""); err != nil {
			return err
		}
		opinions, err := w.Opinions(ctx, profile.Name, next, nodes...)
		for i, opinion := range opinions {
			if opinion.Fits {
				fitting = append(fitting, nodes[i])
			}
		}
		return err
	})
	return fitting, err
}

// WouldFitNewNode reports whether old's successor would fit somewhere, if the cluster had one more node like old's own. It
// leaves the world as it was.
func (c *Candidate) WouldFitNewNode(ctx context.Context, old *v1.Pod) (fits bool, _ error) {
	w := c.judge.World
	own := c.nodeOf(old)
	like := world.NodeLike(own, own.Name+"-new")
	// Whoever drains the node may have tainted it.
	like.Spec.Taints = nil
	err := w.Try(ctx, func() error {
		if err := w.Apply(ctx, like); err != nil {
			return err
		}
		found, err := c.freePlaces(ctx, old, "")
		fits = len(found.nodes) > 0
		return err
	})
	return fits, err
}
