package capacity

import (
	"context"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/rebalance/keep"
)

// stepsToProve bounds what Stranded asks of the real scheduler, since a controller calls it at each reading. A pod takes a step for each node.
const stepsToProve = 500_000

// A stranding names a workload whose pods find no node after the loss of a zone.
type stranding struct {
	zone string
	of   workload.ID
}

// Stranded returns, by zone, the pods for which the other zones would have no room if it were lost. It goes by
// requests, and asks the real scheduler only about the workloads whose rules may change the answer.
// It leaves out the pods that no further machine would help.
func (m *Machines) Stranded(ctx context.Context) (map[string][]*v1.Pod, error) {
	l := m.layout()
	byRequests := map[string][]Displaced{}
	for zone := range sets.New(m.zones.domainOf...).Delete("") {
		byRequests[zone] = m.strandedBy(zone, l, keep.All(len(m.Nodes)))
	}
	unmet, err := m.loseZonesOf(ctx, m.podsToProve(l, byRequests))

	// Where the scheduler has failed to place a workload's pods, its answer takes the place of the one by requests.
	byZone := map[string][]*v1.Pod{}
	judged := sets.New[stranding]()
	for _, u := range unmet {
		judged.Insert(stranding{u.Loss, workload.Of(u.Pods[0])})
		if !u.IsHopeless() {
			byZone[u.Loss] = append(byZone[u.Loss], u.Pods...)
		}
	}
	for zone, left := range byRequests {
		for _, d := range left {
			if !judged.Has(stranding{zone, d.owner}) {
				byZone[zone] = append(byZone[zone], d.Pod)
			}
		}
	}
	return byZone, err
}

// podsToProve returns the pods that the real scheduler must place, because a check by requests may be wrong about them.
// Those are the pods with a rule that the check does not know, and those of a workload with one replica per node that
// it has found stranded. byRequests has the stranded pods by zone. stepsToProve limits the result.
func (m *Machines) podsToProve(l *layout, byRequests map[string][]Displaced) sets.Set[types.UID] {
	doubtful := sets.New[workload.ID]()
	for _, stranded := range byRequests {
		for _, d := range stranded {
			// The check cannot tell whether a further node would help such a pod. None would if, say, its workload has
			// one on each control-plane node.
			if d.isOnePerNode {
				doubtful.Insert(d.owner)
			}
		}
	}
	pods := sets.New[types.UID]()
	var steps int
	for _, d := range l.displaced {
		if steps >= stepsToProve {
			break
		}
		if doubtful.Has(d.owner) || hasUnseenRule(d.Pod) {
			pods.Insert(d.Pod.UID)
			steps += len(m.Nodes)
		}
	}
	return pods
}

// loseZonesOf plays the loss of each zone, and has the real scheduler place only the given pods again. It returns those
// that find no node, and leaves the world as it was.
func (m *Machines) loseZonesOf(ctx context.Context, pods sets.Set[types.UID]) ([]Unmet, error) {
	if pods.Len() == 0 {
		return nil, nil
	}
	p := &prover{Trial: Trial{Reserve: keep.ReserveZone, Orders: []Order{AsSimulated}, Progress: func(string) {}}, machines: m, world: m.world}
	for _, o := range m.offers() {
		p.Spares = append(p.Spares, o.Model)
	}
	err := m.world.Try(ctx, func() error { return p.loseEach(ctx, func(pod *v1.Pod) bool { return pods.Has(pod.UID) }) })
	return p.unmet, err
}
