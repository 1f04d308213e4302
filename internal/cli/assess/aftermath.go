package assess

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/spreadpack/spreadpack/internal/cluster/measure"
	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/placement"
)

// A state is what a report says of a world, before the commands or after them.
type state struct {
	zoneMap measure.ZoneMap
	// byNode and byZone have the workloads that the loss of one node, or of one zone, would take down.
	byNode, byZone []Fragile
	spot           Exposure
}

// stateOf describes the world as it is at this moment. The zone map shows the given nodes.
func (c *cluster) stateOf(measured *measure.Cluster, nodes []*v1.Node) state {
	s := state{spot: c.exposure(measured)}
	s.zoneMap = measure.NewZoneMap(c.world.SpreadProfile("").Policy, nodes, world.All[*v1.Pod](c.world), measure.ShortNames(measured.Workloads))
	s.byNode, s.byZone = c.fragile(measured)
	return s
}

// An aftermath is what can be seen only while a trial has the world as the commands would leave it.
type aftermath struct {
	state
	inUse           sets.Set[string]
	overcommitted   []Overcommit
	withoutRequests []workload.ID
	peak            *Peak
}

// observe records the world at the end of a trial, before the trial is rolled back. added has the trial's new nodes.
func (c *cluster) observe(ctx context.Context, added []*v1.Node) (*aftermath, error) {
	measured, err := measure.New(ctx, c.world)
	if err != nil {
		return nil, err
	}
	after := &aftermath{
		// The map shows the machines that have been given back too, as empty.
		state:           c.stateOf(measured, slices.Concat(c.machines.Nodes, added)),
		inUse:           sets.New(namesOf(measured.InUse())...),
		overcommitted:   overcommitted(c.world, c.memoryLimits),
		withoutRequests: withoutRequests(measured),
	}
	// pods is how many the HorizontalPodAutoscalers would add to reach maxReplicas, and fit how many of those have room.
	pods, fit, err := c.needs.Peak(ctx)
	if pods > 0 {
		after.peak = &Peak{Pods: pods, Fit: fit}
	}
	return after, err
}

// Peak is the pods that the HorizontalPodAutoscalers would add at maxReplicas, and how many of them fit.
type Peak struct {
	Pods int `json:"pods"`
	Fit  int `json:"fit"`
}

// Exposure counts the pods on spot nodes, and the workloads that have no replica elsewhere.
type Exposure struct {
	Pods      int `json:"pods"`
	Workloads int `json:"workloads"`
}

// Spot is the exposure before the commands, and after them.
type Spot struct {
	Now   Exposure `json:"now"`
	After Exposure `json:"after"`
}

// exposure counts the pods on spot nodes, and the long-running workloads that have all their replicas there.
func (c *cluster) exposure(measured *measure.Cluster) Exposure {
	var exposure Exposure
	for _, w := range measured.Workloads {
		var podsOnSpot int
		// NodesOf returns a node once for each pod on it.
		for _, node := range measure.NodesOf(c.world, w.Pods) {
			if placement.IsSpot(node) {
				podsOnSpot++
			}
		}
		exposure.Pods += podsOnSpot
		if w.IsLasting() && podsOnSpot > 0 && podsOnSpot == w.Replicas {
			exposure.Workloads++
		}
	}
	return exposure
}
