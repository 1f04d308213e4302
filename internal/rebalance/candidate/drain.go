package candidate

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spreadpack/spreadpack/internal/access"
	"github.com/spreadpack/spreadpack/internal/cluster/measure"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/move"
	"github.com/spreadpack/spreadpack/internal/placement"
)

// This file holds the choices of a drain, for which any other node will do.

// EndsByItself returns a hold for a pod that a drain need not move: one that is being moved already, is terminating, or
// runs to an end under a controller. For any other pod it returns the zero Hold.
func (j *Judge) EndsByItself(pod *v1.Pod) Hold {
	switch {
	case placement.IsBeingMoved(pod):
		return Hold{Reason: BeingMoved}
	case pod.DeletionTimestamp != nil && j.isStuck(pod):
		return Hold{StuckTerminating, strings.Join(pod.Finalizers, ", ")}
	case pod.DeletionTimestamp != nil:
		return Hold{Terminating, strings.Join(pod.Finalizers, ", ")}
	case placement.RunsToAnEnd(pod) && metav1.GetControllerOfNoCopy(pod) != nil:
		return Hold{Reason: RunsToAnEnd}
	}
	return Hold{}
}

// isStuck reports whether a terminating pod has outlived its grace period by far. A pod with finalizers is given longer,
// since their controllers may have real work to do.
func (j *Judge) isStuck(pod *v1.Pod) bool {
	if len(pod.Finalizers) > 0 {
		return j.Now.Sub(pod.DeletionTimestamp.Time) > move.StartLimit
	}
	return j.Now.Sub(pod.DeletionTimestamp.Time) > access.Patience
}

// A Target is where a drain expects a pod's successor. Its Node is empty if there will be none to watch.
type Target struct {
	Node string
	// CostsZone is whether the pod's workload is then in fewer zones.
	CostsZone bool
	// MayLandOnSpot is whether it may then have no replica on demand.
	MayLandOnSpot bool
	// preempts is whether the successor fits only by preempting pause pods, which do nothing but hold spare room.
	preempts bool
}

// FindTarget returns a node that could take old's successor now, or else a hold, which is NoRoom if no node fits. It
// prefers the node named by wish, which may be empty, if that is as good as any. The Target of an eviction is empty.
func (c *Candidate) FindTarget(ctx context.Context, old *v1.Pod, wish string) (Target, Hold, error) {
	if c.Method == Evict {
		return Target{}, Hold{}, nil
	}
	found, err := c.places(ctx, old, wish)
	if len(found.nodes) == 0 || err != nil {
		return Target{}, Hold{NoRoom, found.rule}, err
	}
	// A pod that tolerates a cordon also fits nodes that are out of service. places is empty if it might land on one.
	places := c.placesInService(found.nodes)
	if len(places) == 0 {
		return Target{}, Hold{Reason: ToleratesCordon}, nil
	}
	r := c.routesFrom(old)
	// A restarted pod may land on any of the nodes. On another OS or architecture its image may not run, which
	// would show only after the old pod is gone. A surge pod that fails there is simply taken back.
	if !c.Surges() {
		if hold := r.platformHold(places); hold.Holds() {
			return Target{}, hold, nil
		}
	}
	// The wished-for node goes to the front, so that it wins ties.
	if i := slices.IndexFunc(places, func(node *v1.Node) bool { return node.Name == wish }); i >= 0 {
		places = append([]*v1.Node{places[i]}, places...)
	}
	// SpreadPack's scheduler steers a surge pod to the node that is chosen here. Any other pod may land on any of the nodes.
	if c.IsSteered() {
		places = []*v1.Node{r.best(places)}
	}
	// From here on, places is the nodes that the successor may land on, and the first is the likeliest.
	// r.onDemand counts the workload's pods on on-demand nodes, including old.
	isLastOnDemand := r.onDemand <= 1 && !placement.IsSpot(r.from)
	return Target{
		Node:          places[0].Name,
		CostsZone:     r.costsZone(places[0]),
		MayLandOnSpot: isLastOnDemand && slices.ContainsFunc(places, placement.IsSpot),
		preempts:      found.preempts,
	}, Hold{}, nil
}

// placesInService takes the nodes that a successor fits, best first, and returns those that are in service. A pod that
// tolerates a cordon also fits nodes that are not. The result is empty if the pod might land on one of those.
func (c *Candidate) placesInService(fitting []*v1.Node) []*v1.Node {
	isOutOfService := func(node *v1.Node) bool { return nodeHold(node).Reason == NodeOutOfService }
	// A pod that is not steered is expected on its scheduler's first choice.
	if !c.IsSteered() && isOutOfService(fitting[0]) {
		return nil
	}
	inService := slices.DeleteFunc(slices.Clone(fitting), isOutOfService)
	// A surge pod that lands badly is taken back, so it is worth a try. A restart must be sure.
	if !c.Surges() && len(inService) < len(fitting) {
		return nil
	}
	return inService
}

// Settle makes a drain's move in the world, without asking the scheduler. It removes the old pod and, if the target has a
// node, puts the successor there in place of any pause pods that it preempts.
func (c *Candidate) Settle(ctx context.Context, old *v1.Pod, to Target) error {
	j := c.judge
	if to.Node == "" {
		return j.Evict(ctx, old)
	}
	gone := []*v1.Pod{old}
	next := world.Running(c.Successor(old), to.Node)
	if to.preempts {
		// Only the pause pods on the target node are preempted.
		gone = append(gone, slices.DeleteFunc(j.pausePodsBelow(next), func(pod *v1.Pod) bool { return pod.Spec.NodeName != to.Node })...)
	}
	// j.lone counts, by node, the workloads whose only pod is there. Once read, it does not follow the world by itself.
	if len(c.Pods) == 1 && j.lone != nil {
		j.lone[to.Node]++
	}
	return errors.Join(j.Evict(ctx, gone...), j.Apply(ctx, next))
}

// A routes has what it takes to compare the targets of one pod that must leave its node.
type routes struct {
	*Candidate
	old      *v1.Pod
	from     *v1.Node
	peers    []*v1.Pod
	onDemand OnDemand
}

// routesFrom gathers what is needed to compare targets for old: its node, its peers, and how many of its workload's pods
// are on on-demand nodes.
func (c *Candidate) routesFrom(old *v1.Pod) routes {
	j := c.judge
	policy := j.SpreadProfile(placement.SchedulerOf(old)).Policy
	pods := j.PodsOf(c.ID)
	// A label may join the pods of several owners into one workload.
	if policy.WorkloadOf(old).Label != "" {
		pods = world.All[*v1.Pod](j.World)
	}
	peers := policy.PeersOf(old, pods)
	// The peers do not include the old pod, so 1 is added for it. The sum matters only if that pod is on an on-demand
	// node.
	return routes{c, old, world.Get[*v1.Node](j.World, "", old.Spec.NodeName), peers, j.CountOnDemand(peers) + 1}
}

// hold returns why rebalancing would not move the pod to a node, if there is a reason.
func (r routes) hold(to *v1.Node) Hold {
	return cmp.Or(r.RouteHold(MachineOf(r.from), MachineOf(to), r.onDemand), r.judge.TargetHold(to))
}

// platformHold returns a hold if one of the nodes has another OS or architecture than the pod's own node.
func (r routes) platformHold(nodes []*v1.Node) Hold {
	for _, to := range nodes {
		if hold := r.hold(to); hold.Reason == OtherOS || hold.Reason == OtherArchitecture {
			return hold
		}
	}
	return Hold{}
}

// costsZone reports whether moving the pod to a node would leave its workload in fewer zones.
func (r routes) costsZone(to *v1.Node) bool {
	return measure.LosesZone(r.judge.World, r.old, r.peers, r.from, to)
}

// best returns the first of the nodes that has no hold and costs no zone. The pod must leave in any case, so it falls back
// on the first node that has no hold, and then on the first node of all.
func (r routes) best(places []*v1.Node) *v1.Node {
	var suitable *v1.Node
	for _, to := range places {
		if r.hold(to).Holds() {
			continue
		}
		if !r.costsZone(to) {
			return to
		}
		suitable = cmp.Or(suitable, to)
	}
	return cmp.Or(suitable, places[0])
}

// Choices counts the nodes that a pod's successor should use, full or not. A drain moves the pods with the fewest choices
// first. If SpreadPack places the pod, and its workload would otherwise lose the pod's zone, only the nodes of that zone
// count. A pod that could also use a closed node, such as a cordoned one, gets 0 so that it moves first.
func (c *Candidate) Choices(ctx context.Context, pod *v1.Pod) (int, error) {
	nodes, _, err := c.judge.Reach(ctx, pod, c.judge.ClaimsOf(pod)...)
	if slices.ContainsFunc(nodes, IsClosed) {
		// The pod tolerates the cordon, so its successor could land on the node that is being drained. That is least
		// likely at the start, while that node is still full.
		return 0, err
	}
	if !c.judge.isUnderSpreadPack(pod) {
		return len(nodes), err
	}
	r := c.routesFrom(pod)
	zoneOf := c.judge.SpreadProfile(placement.SchedulerOf(pod)).Zone
	isOpenInZone := func(node *v1.Node) bool { return zoneOf(node) == zoneOf(r.from) && !IsClosed(node) }
	// Any zone will do for a lone replica, and for a pod whose zone has a peer that stays.
	if len(r.peers) == 0 || slices.ContainsFunc(measure.NodesOf(c.judge.World, r.peers), isOpenInZone) {
		return len(nodes), err
	}
	return len(slices.DeleteFunc(slices.Clone(nodes), func(node *v1.Node) bool { return !isOpenInZone(node) })), err
}
