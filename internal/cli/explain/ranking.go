package explain

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/spreadpack/spreadpack/internal/cluster/diagnose"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/placement"
)

// topNodes is how many of the best nodes a ranking lists, apart from the pod's own.
const topNodes = 5

// Ranking is how the nodes would stand if the pod were placed again today.
type Ranking struct {
	Profile  string `json:"profile"`
	Feasible int    `json:"feasible"`
	// NodesStandIn is whether each node counts as a zone, since the pod can reach
	// fewer than two.
	NodesStandIn bool `json:"nodesStandIn,omitempty"`
	// Nodes is the best few, and the pod's own.
	Nodes []Node `json:"nodes"`
	// Better is why nodes that rank above the pod's own do not fit.
	Better []diagnose.Cause `json:"better,omitempty"`
	// Own is why the pod would not fit its own node today.
	Own []diagnose.Cause `json:"own,omitempty"`
}

// Node is one node's standing.
type Node struct {
	Place int     `json:"place"`
	Name  string  `json:"name"`
	Zone  string  `json:"zone,omitempty"`
	Pool  string  `json:"pool,omitempty"`
	Value int32   `json:"value"`
	Terms Addends `json:"terms"`
	// ZonePeers and PoolPeers are the pods behind the terms.
	ZonePeers  []string `json:"zonePeers,omitempty"`
	PoolPeers  []string `json:"poolPeers,omitempty"`
	TenantPods int      `json:"tenantPods"`

	// Reluctant is why the node counts as Pool = 1 and Host = 0, if it does.
	Reluctant []string `json:"reluctant,omitempty"`
	// AvoidedPods is the pods on or near it that the pod's soft rules select.
	AvoidedPods []string `json:"avoidedPods,omitempty"`
	// Each of these puts the node behind others, whatever its value. placement.Rank defines them.
	Refused        bool `json:"refused,omitempty"`
	OtherOS        bool `json:"otherOS,omitempty"`
	OffTarget      bool `json:"offTarget,omitempty"`
	AwayFromVolume bool `json:"awayFromVolume,omitempty"`
	Stacks         bool `json:"stacks,omitempty"`
	SkipsGap       bool `json:"skipsGap,omitempty"`
}

// Addends is what each term adds to the value.
type Addends struct {
	Zone int32 `json:"zone"`
	Pool int32 `json:"pool"`
	Node int32 `json:"node"`
	Host int32 `json:"host"`
}

// rank returns how the nodes would rank if a bound pod were scheduled again, and why its own node or better ones would
// reject it. It removes the pod from cluster, which is only a copy in memory, and does not put it back.
func rank(ctx context.Context, cluster *world.World, bound *v1.Pod) (*Ranking, error) {
	profile := cluster.SpreadProfile(placement.SchedulerOf(bound))
	pod := world.Unbound(bound)
	// Otherwise the pod would count as its own peer, and take up its own room.
	if err := cluster.Evict(ctx, bound); err != nil {
		return nil, err
	}
	evaluation, err := cluster.Evaluate(ctx, profile.Name, pod)
	if err != nil {
		return nil, err
	}
	nodes, err := cluster.Nodes(ctx)
	if err != nil {
		return nil, err
	}
	// The view has what SpreadPack's formula knows of each node for this pod. There is none if its PreFilter has not run.
	view := evaluation.View
	if view == nil {
		view = cluster.DefaultView(ctx, pod)
	}
	s := newStandings(profile, view, nodes, pod)

	ranking := &Ranking{Profile: profile.Name, Feasible: len(evaluation.Fits), NodesStandIn: view.NodesStandIn(), Nodes: []Node{}}
	// Fits has the best node first.
	for i, node := range evaluation.Fits {
		if i < topNodes || node.Node().Name == bound.Spec.NodeName {
			ranking.Nodes = append(ranking.Nodes, s.describe(i+1, node))
		}
	}
	own, better := s.relevantRejections(evaluation.Rejected, bound.Spec.NodeName)
	ranking.Own, err = diagnose.Rejections(ctx, cluster, pod, own)
	if err != nil {
		return nil, err
	}
	ranking.Better, err = diagnose.Rejections(ctx, cluster, pod, better)
	return ranking, err
}

// relevantRejections returns the rejection of the pod's own node, if there is one, and those of the nodes that rank above
// it by all of SpreadPack's criteria, not only by the formula. If the own node no longer exists, every node counts as better.
func (s standings) relevantRejections(all []world.Rejection, ownNode string) (own, better []world.Rejection) {
	ownID, exists := s.view.Lookup(ownNode)
	if !exists {
		return nil, slices.Clone(all)
	}
	for _, rejection := range all {
		id := s.id(rejection.Node.Node())
		switch {
		case id == ownID:
			own = append(own, rejection)
		case s.view.Rank(id).Compare(s.view.Rank(ownID)) < 0:
			better = append(better, rejection)
		}
	}
	return own, better
}
