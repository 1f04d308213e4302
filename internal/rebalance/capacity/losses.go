package capacity

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/spreadpack/spreadpack/internal/cluster/measure"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/rebalance/keep"
)

// A loss is an outage of a zone or of one node.
type loss struct {
	name  string
	nodes sets.Set[string]
	// spares is the trial's spare nodes, without any that are in the lost zone.
	spares []*v1.Node
}

// losses returns the outages that the reserve must cover: one for each zone, one for each node, or none.
func (p *prover) losses() (losses []loss) {
	profile := p.machines.profile
	for _, zone := range p.machines.zonesToLose(p.Reserve) {
		// Spares are further machines that could be had. One in the lost zone would be lost too.
		spares := slices.DeleteFunc(slices.Clone(p.Spares), func(node *v1.Node) bool { return profile.Zone(node) == zone })
		losses = append(losses, loss{zone, p.world.NodesIn(profile, zone), spares})
	}
	var down []string
	for _, node := range world.All[*v1.Node](p.world) {
		switch {
		case measure.IsDown(node):
			down = append(down, node.Name)
		case p.Reserve == keep.ReserveNode && !measure.IsVirtual(node):
			losses = append(losses, loss{node.Name, sets.New(node.Name), p.Spares})
		}
	}
	// Pods on a node that is down already need room beside those of any loss.
	for _, l := range losses {
		l.nodes.Insert(down...)
	}
	return losses
}

// loseEach plays each loss that the reserve must cover, once for each order in which the displaced pods may come, and
// records those that find no node. It places only the pods for which isPlayed is true. It first evicts the pods that
// are leaving or being moved, so the caller must roll the world back.
func (p *prover) loseEach(ctx context.Context, isPlayed func(*v1.Pod) bool) error {
	// Those pods will have ended by the time of a loss. The verb simulate assumes the same.
	staying := func(pod *v1.Pod) bool { return !placement.IsReplaced(pod) }
	if err := p.world.Evict(ctx, slices.DeleteFunc(world.All[*v1.Pod](p.world), staying)...); err != nil {
		return err
	}
	losses := p.losses()
	for i, l := range losses {
		p.Progress(fmt.Sprintf("Losing %s, %d of %d", l.name, i+1, len(losses)))
		outage := p.world.Outage(l.nodes)
		displaced := p.displacedBy(l, outage, isPlayed)
		for _, order := range p.Orders {
			pods := displaced
			if order == LargestLast {
				pods = p.machines.largestLast(displaced)
			}
			if err := p.world.Try(ctx, func() error { return p.lose(ctx, l, outage, pods) }); err != nil {
				return err
			}
		}
	}
	return nil
}

// displacedBy returns the pods that an outage displaces, and that the scheduler is to place again. The pods that no room
// could bring back are recorded as unmet at once: those without a controller, and those whose volume is lost with a zone.
func (p *prover) displacedBy(l loss, outage *world.Outage, isPlayed func(*v1.Pod) bool) (displaced []*v1.Pod) {
	hopeless := outage.Unowned
	for _, pod := range outage.Displaced {
		switch {
		case p.machines.measured.IsOnVirtualNode(pod) || !isPlayed(pod):
			continue
		case p.Reserve == keep.ReserveZone && outage.TakesVolumeOf(pod):
			hopeless = append(hopeless, pod)
		default:
			displaced = append(displaced, pod)
		}
	}
	for _, pod := range hopeless {
		p.unmet = append(p.unmet, Unmet{Loss: l.name, Pods: []*v1.Pod{pod}})
	}
	return displaced
}

// lose takes an outage's nodes down in the world, and has the scheduler place the successors of the displaced pods in the
// given order. It records the pods that find no node.
func (p *prover) lose(ctx context.Context, l loss, outage *world.Outage, displaced []*v1.Pod) error {
	if len(displaced) == 0 {
		return nil
	}
	var successors []*v1.Pod
	// Only its old node shows which operating system a pod's images are built for.
	osOf := map[*v1.Pod]v1.OSName{}
	for _, pod := range displaced {
		next := p.world.Successor(pod)
		successors = append(successors, next)
		osOf[next] = placement.OSOf(world.Get[*v1.Node](p.world, "", pod.Spec.NodeName))
	}
	if err := outage.Strike(ctx); err != nil {
		return err
	}
	left, err := p.placeWithRetry(ctx, successors, osOf)
	if err != nil {
		return err
	}
	for i := range left {
		left[i].Loss = l.name
	}
	// diagnose records those pods in p.unmet. It tries them on the spares, to learn which further machine would help.
	return p.diagnose(ctx, left, l.spares)
}

// placeWithRetry is placeAll with a second try for the pods that have a required rule about other pods. Such a rule may
// make a pod wait for one that comes later.
func (p *prover) placeWithRetry(ctx context.Context, pods []*v1.Pod, osOf map[*v1.Pod]v1.OSName) ([]Unmet, error) {
	unplaced, err := p.placeAll(ctx, pods, osOf)
	if err != nil {
		return nil, err
	}
	var left []Unmet
	var again []*v1.Pod
	for _, u := range unplaced {
		if DependsOnOtherPods(u.Pods[0]) {
			again = append(again, u.Pods...)
		} else {
			left = append(left, u)
		}
	}
	stillLeft, err := p.placeAll(ctx, again, osOf)
	if err != nil {
		return nil, err
	}
	return append(left, stillLeft...), nil
}

// BulkOf returns a number by which to sort pods by size: the largest share that the pod requests of any resource of the
// first machine.
func (m *Machines) BulkOf(pod *v1.Pod) float64 {
	if len(m.Nodes) == 0 {
		return 0
	}
	return placement.RequestOf(pod).ShareOf(m.measured.Room(m.Nodes[0]))
}

// largestLast returns a copy of the pods, sorted from the smallest to the largest.
func (m *Machines) largestLast(pods []*v1.Pod) []*v1.Pod {
	bulk := map[*v1.Pod]float64{}
	for _, pod := range pods {
		bulk[pod] = m.BulkOf(pod)
	}
	return slices.SortedStableFunc(slices.Values(pods), func(a, b *v1.Pod) int { return cmp.Compare(bulk[a], bulk[b]) })
}
