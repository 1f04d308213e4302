package explain

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/spreadpack/spreadpack/internal/diagnose"
	"github.com/spreadpack/spreadpack/internal/dryrun"
	"github.com/spreadpack/spreadpack/internal/placement"
)

const topNodes = 5

// Ranking is how the nodes would stand if the pod were placed again today.
type Ranking struct {
	Profile  string `json:"profile"`
	Feasible int    `json:"feasible"`
	// Nodes is the best few, and the pod's own.
	Nodes []Node `json:"nodes"`
	// Better is why nodes that the formula prefers to the pod's own do not fit.
	Better []diagnose.Cause `json:"better,omitempty"`
	// Own is why the pod would not fit its own node today.
	Own []diagnose.Cause `json:"own,omitempty"`
}

// Node is one node's standing.
type Node struct {
	Place int    `json:"place"`
	Name  string `json:"name"`
	Zone  string `json:"zone,omitempty"`
	Pool  string `json:"pool,omitempty"`
	Value int32  `json:"value"`
	Terms Terms  `json:"terms"`
	// ZonePeers and PoolPeers are the pods behind the terms.
	ZonePeers  []string `json:"zonePeers,omitempty"`
	PoolPeers  []string `json:"poolPeers,omitempty"`
	TenantPods int      `json:"tenantPods"`
}

// Terms is what each term adds to the value.
type Terms struct {
	Zone int32 `json:"zone"`
	Pool int32 `json:"pool"`
	Node int32 `json:"node"`
	Host int32 `json:"host"`
}

func rank(ctx context.Context, cluster *dryrun.Cluster, bound *v1.Pod) (*Ranking, error) {
	profile, pod := cluster.SpreadProfile(bound.Spec.SchedulerName), dryrun.Unbound(bound)
	if err := cluster.Remove(ctx, bound); err != nil {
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
	s := newStandings(profile.Policy, nodes, pod)

	ranking := &Ranking{Profile: profile.Name, Feasible: len(evaluation.Fits), Nodes: []Node{}}
	for i, node := range evaluation.Fits {
		if i < topNodes || node.Node().Name == bound.Spec.NodeName {
			ranking.Nodes = append(ranking.Nodes, s.describe(i+1, node))
		}
	}
	own, exists := s.index.Lookup(bound.Spec.NodeName)
	var better, refusedOwn []dryrun.Refusal
	for _, refusal := range evaluation.Refused {
		if id, _ := s.index.Lookup(refusal.Node.Node().Name); exists && id == own {
			refusedOwn = append(refusedOwn, refusal)
		} else if !exists || s.view.Rank(id).Compare(s.view.Rank(own)) < 0 {
			better = append(better, refusal)
		}
	}
	if ranking.Own, err = diagnose.Refusals(ctx, cluster, pod, refusedOwn); err != nil {
		return nil, err
	}
	ranking.Better, err = diagnose.Refusals(ctx, cluster, pod, better)
	return ranking, err
}

// standings has the terms, which the framework's scores do not show.
type standings struct {
	policy placement.Policy
	pod    *v1.Pod
	index  *placement.Index
	view   *placement.View
	peers  map[*v1.Node][]string
}

func newStandings(policy placement.Policy, nodes []fwk.NodeInfo, pod *v1.Pod) standings {
	s := standings{policy: policy, pod: pod, index: placement.NewIndex(policy), peers: map[*v1.Node][]string{}}
	isPeer := policy.PeersOf(pod)
	for _, node := range nodes {
		var pods []*v1.Pod
		for _, info := range node.GetPods() {
			pods = append(pods, info.GetPod())
			if isPeer(info.GetPod()) {
				s.peers[node.Node()] = append(s.peers[node.Node()], info.GetPod().Name)
			}
		}
		s.index.SetNode(node.Node(), slices.Values(pods))
	}
	s.view = s.index.View(pod)
	return s
}

func (s standings) describe(place int, info fwk.NodeInfo) Node {
	node := info.Node()
	id, _ := s.index.Lookup(node.Name)
	terms := s.view.Terms(id)
	n := Node{Place: place, Name: node.Name, Zone: s.policy.Zone(node), Pool: s.policy.Pool(node), Value: terms.Value}
	n.Terms.Zone, n.Terms.Pool, n.Terms.Node, n.Terms.Host = s.policy.Weigh(terms)
	for other, peers := range s.peers {
		otherID, _ := s.index.Lookup(other.Name)
		if s.view.SameZone(id, otherID) {
			n.ZonePeers = append(n.ZonePeers, peers...)
		}
		if terms.Pool && s.policy.Pool(other) == n.Pool {
			n.PoolPeers = append(n.PoolPeers, peers...)
		}
	}
	slices.Sort(n.ZonePeers)
	slices.Sort(n.PoolPeers)
	for _, other := range info.GetPods() {
		if pod := other.GetPod(); terms.Host && s.policy.Tenant(pod) == s.policy.Tenant(s.pod) && !placement.IsLeaving(pod) && !placement.IsNodeAgent(pod) {
			n.TenantPods++
		}
	}
	return n
}
