package capacity

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/rebalance/keep"
)

// Unmet is some equal pods that have found no node.
type Unmet struct {
	// Purpose is empty for pods that run today. Loss is the zone or the node whose loss has displaced them, if any.
	Purpose, Loss string
	Pods          []*v1.Pod
	// IsDue is whether they are wanted for good, as Pending pods are, and not only for a run or a rollout.
	IsDue bool

	// os is what they must run on, if that is known.
	os v1.OSName
	// among is the machines of which one more would take them. It is nil if none would.
	among *keep.Group
	// isCrowdedOut is whether no empty machine would take them, but a full one would if it had the room.
	isCrowdedOut bool
	scene        *scene
}

// IsHopeless reports whether no further machine would help, as when a volume ties the pods to a lost zone.
func (u Unmet) IsHopeless() bool { return u.among == nil }

// runsOn reports whether the node has the operating system that the pods need, or none is known. The scheduler cannot be
// left to check this, since it would rather use a node of another OS than none.
func (u Unmet) runsOn(node *v1.Node) bool { return u.os == "" || placement.OSOf(node) == u.os }

// A scene is what the working nodes had free, by name, at a moment when pods found none.
type scene struct {
	free map[string]placement.Resources
}

// A prover places pods with the real scheduler, and collects those that find no node.
type prover struct {
	Trial
	machines *Machines
	world    *world.World
	unmet    []Unmet
}

// place has the scheduler bind a pod in the world, and reports whether it has. If the pod lands on a node of another
// operating system than os, that is undone. An empty os allows any.
func (p *prover) place(ctx context.Context, pod *v1.Pod, os v1.OSName) (bool, error) {
	return p.world.Attempt(ctx, func() (bool, error) {
		bound, err := p.world.Schedule(ctx, pod.Spec.SchedulerName, pod)
		if bound == nil {
			return false, err
		}
		node := world.Get[*v1.Node](p.world, "", bound.Spec.NodeName)
		return Unmet{os: os}.runsOn(node), err
	})
}

// placeAll has the scheduler bind the pods in their order. It returns those that find no node, with equal pods in one
// Unmet. osOf, which may be nil, has the operating system that each pod needs.
func (p *prover) placeAll(ctx context.Context, pods []*v1.Pod, osOf map[*v1.Pod]v1.OSName) (left []Unmet, _ error) {
	for _, pod := range pods {
		// A cycle that fails looks at every node, and would fail again for an equal pod.
		if i := slices.IndexFunc(left, func(u Unmet) bool { return areAlike(u.Pods[0], pod) }); i >= 0 {
			left[i].Pods = append(left[i].Pods, pod)
			continue
		}
		isPlaced, err := p.place(ctx, pod, osOf[pod])
		if err != nil {
			return nil, err
		}
		if !isPlaced {
			left = append(left, Unmet{Pods: []*v1.Pod{pod}, os: osOf[pod]})
		}
	}
	return left, ctx.Err()
}

// diagnose records pods that have found no node, with the room that was free at that moment and the machines that would
// help. To find those, it adds the spare nodes to the world for a moment.
func (p *prover) diagnose(ctx context.Context, unmet []Unmet, spares []*v1.Node) error {
	if len(unmet) == 0 {
		return nil
	}
	now, err := p.sceneNow(ctx)
	if err != nil {
		return err
	}
	return p.world.Try(ctx, func() error {
		for _, spare := range spares {
			if err := p.world.Restore(ctx, spare); err != nil {
				return err
			}
		}
		for _, u := range unmet {
			u.scene = now
			if err := p.findHelp(ctx, &u, spares); err != nil {
				return err
			}
			p.unmet = append(p.unmet, u)
		}
		return nil
	})
}

// findHelp sets u.among to the machines of which one more would help u's pods, or leaves it nil if none would. Those are
// the machines that the pods can use, in the zones where a spare would take one of the pods. The spares are empty nodes
// that could be added, and must be in the world.
func (p *prover) findHelp(ctx context.Context, u *Unmet, spares []*v1.Node) error {
	m := p.machines
	zones, err := p.zonesWhereSparesFit(ctx, u, spares)
	// Pods that a loss has displaced may lack only room even if no spare fits: an empty node has no pod for an affinity
	// rule to select, and there may be no spares. Then use the zones where a node would take them if it had the room.
	if zones.Len() == 0 && u.Loss != "" && err == nil {
		zones, err = p.zonesWhereOnlyRoomLacks(ctx, u)
		u.isCrowdedOut = zones.Len() > 0
	}
	reach := m.reachOf(u.Pods[0]).machines
	among := m.fleet.Where(func(i int) bool {
		return reach.Has(i) && zones.Has(m.zones.domainOf[i]) && u.runsOn(m.Nodes[i])
	})
	// u.Loss names the lost zone or node. If no spare fits, and among has no machine but the lost node, nothing helps.
	isTiedToLostNode := u.isCrowdedOut && !slices.ContainsFunc(among.Members, func(i int) bool { return m.Nodes[i].Name != u.Loss })
	if len(among.Members) > 0 && !isTiedToLostNode {
		u.among = among
	}
	return err
}

// zonesWhereSparesFit returns the zones of the spare nodes that would take one of u's pods.
func (p *prover) zonesWhereSparesFit(ctx context.Context, u *Unmet, spares []*v1.Node) (sets.Set[string], error) {
	pod := u.Pods[0]
	profile, _ := p.world.Profile(pod.Spec.SchedulerName)
	var names []string
	for _, spare := range spares {
		names = append(names, spare.Name)
	}
	opinions, err := p.world.Opinions(ctx, profile.Name, pod, names...)
	zones := sets.New[string]()
	for i, opinion := range opinions {
		if opinion.Fits && u.runsOn(spares[i]) {
			zones.Insert(p.machines.profile.Zone(spares[i]))
		}
	}
	return zones, err
}

// zonesWhereOnlyRoomLacks returns the zones of the working nodes that would take one of u's pods if it requested nothing.
func (p *prover) zonesWhereOnlyRoomLacks(ctx context.Context, u *Unmet) (sets.Set[string], error) {
	pod := u.Pods[0]
	profile, _ := p.world.Profile(pod.Spec.SchedulerName)
	evaluation, err := p.world.Sample(ctx, profile.Name, withoutRequests(pod), "")
	zones := sets.New[string]()
	for _, node := range evaluation.Fits {
		if _, isUp := u.scene.free[node.Node().Name]; isUp && u.runsOn(node.Node()) {
			zones.Insert(p.machines.profile.Zone(node.Node()))
		}
	}
	return zones, err
}

// sceneNow returns what each working node of the world has free at this moment.
func (p *prover) sceneNow(ctx context.Context) (*scene, error) {
	nodes, err := p.world.Nodes(ctx)
	now := &scene{free: map[string]placement.Resources{}}
	for _, node := range nodes {
		// An outage leaves a node nothing to allocate, so this skips the lost nodes.
		if size := placement.AllocatableOf(node.Node()); size.Pods > 0 {
			asked := node.GetRequested()
			now.free[node.Node().Name] = size.Minus(placement.Resources{MilliCPU: asked.GetMilliCPU(), Memory: asked.GetMemory(), Pods: int64(len(node.GetPods()))})
		}
	}
	return now, err
}
