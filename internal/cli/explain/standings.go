package explain

import (
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/placement"
)

// standings describes how nodes stand for one pod under SpreadPack's formula. The view only counts the pods behind
// each of the formula's terms, so standings also finds their names.
type standings struct {
	profile world.Profile
	pod     *v1.Pod
	view    *placement.View
	tied    []tiedPod
}

// A tiedPod is a running pod that affects where the explained pod goes: a peer, or a pod that its soft rules select.
type tiedPod struct {
	placement.Tie
	name string
	node *v1.Node
}

// newStandings finds the pods on the nodes that are tied to the given pod, and sorts them by name.
func newStandings(profile world.Profile, view *placement.View, nodes []fwk.NodeInfo, pod *v1.Pod) standings {
	s := standings{profile: profile, pod: pod, view: view}
	for _, node := range nodes {
		for _, info := range node.GetPods() {
			if tie := view.TieTo(info.GetPod()); tie.Zone || tie.Pool || len(tie.Keys) > 0 {
				s.tied = append(s.tied, tiedPod{tie, info.GetPod().Name, node.Node()})
			}
		}
	}
	slices.SortFunc(s.tied, func(a, b tiedPod) int { return strings.Compare(a.name, b.name) })
	return s
}

// id returns the number under which the view knows a node.
func (s standings) id(node *v1.Node) placement.NodeID {
	id, _ := s.view.Lookup(node.Name)
	return id
}

// describe returns a node's row in the ranking: the terms of the formula, the pods behind them, and whatever else
// sets the node back. place counts from 1.
func (s standings) describe(place int, info fwk.NodeInfo) Node {
	node := info.Node()
	policy := &s.profile.Policy
	id := s.id(node)
	terms := s.view.Terms(id)
	rank := s.view.Rank(id)
	row := Node{
		Place: place, Name: node.Name, Zone: s.profile.Zone(node), Pool: policy.Pool(node), Value: terms.Value,
		Reluctant: terms.Reluctance.Names(), Refused: rank.Refused, OtherOS: rank.OtherOS, OffTarget: rank.OffTarget,
		AwayFromVolume: rank.AwayFromVolume, Stacks: rank.Stacks, SkipsGap: rank.PastGap > 0,
	}
	row.Terms.Zone, row.Terms.Pool, row.Terms.Node, row.Terms.Host = policy.Weigh(terms)

	// terms has Pool = 1 and Host = 0 for a node that SpreadPack avoids, whatever runs there. facts has the
	// terms without that adjustment, and so says whether there are pods to name.
	facts := s.view.Facts(id)
	breaksSoftRule := terms.Reluctance&placement.SoftRule != 0
	// other.Zone and other.Pool say whether a pod counts for that term. other.Keys has the other
	// topology keys of the soft rules that select it.
	for _, other := range s.tied {
		if other.Zone && s.view.SameZone(id, s.id(other.node)) {
			row.ZonePeers = append(row.ZonePeers, other.name)
		}
		if other.Pool && facts.Pool && policy.Pool(other.node) == row.Pool {
			row.PoolPeers = append(row.PoolPeers, other.name)
		}
		sharesDomain := func(key string) bool { return node.Labels[key] != "" && node.Labels[key] == other.node.Labels[key] }
		if breaksSoftRule && slices.ContainsFunc(other.Keys, sharesDomain) {
			row.AvoidedPods = append(row.AvoidedPods, other.name)
		}
	}
	if facts.Host {
		row.TenantPods = s.tenantPodsOn(info)
	}
	return row
}

// tenantPodsOn counts a node's pods of the explained pod's tenant, apart from DaemonSet and mirror pods and those being replaced.
func (s standings) tenantPodsOn(info fwk.NodeInfo) (count int) {
	policy := &s.profile.Policy
	for _, other := range info.GetPods() {
		pod := other.GetPod()
		if policy.Tenant(pod) == policy.Tenant(s.pod) && !placement.IsReplaced(pod) && !placement.IsNodeAgent(pod) {
			count++
		}
	}
	return count
}
