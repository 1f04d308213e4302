package assess

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/spreadpack/spreadpack/internal/rebalance/plan"
)

// fewPods is the most pods that the report names as the reason why a node stays. A node with more is not listed.
const fewPods = 5

// Pinned is a node that stays only because of some pods. Worth is what would be saved if they, and no others, could leave.
type Pinned struct {
	Node string          `json:"node"`
	Pods []plan.Decision `json:"pods"`
	Worth
}

// pinned returns the nodes that only a few pods keep from being given back, with the largest saving first.
func (c *cluster) pinned(ch *choice) []Pinned {
	staying := c.stayingPods(ch)
	// The outlook does not know of the pods that only a trial has found to stay.
	removalCosts := slices.Clone(ch.outlook.removalCosts)
	for name := range staying {
		removalCosts[c.machines.Position(name)].Stays = true
	}
	outOfScope := sets.New[string]()
	for _, pod := range c.pods {
		if !c.options.covers(pod.Namespace) {
			outOfScope.Insert(pod.Spec.NodeName)
		}
	}
	all := []Pinned{}
	// Worth says, for each machine that must stay, how much would be saved if it could go.
	for i, saving := range c.needs.Sums(ch.reserve).Worth(removalCosts) {
		name := c.machines.Nodes[i].Name
		pods := staying[name]
		// Freeing the pods would save nothing if the node had to stay for another reason.
		staysAnyway := c.needs.Aside[name] != "" || outOfScope.Has(name)
		if saving > 0 && len(pods) > 0 && len(pods) <= fewPods && !staysAnyway {
			all = append(all, Pinned{Node: name, Pods: pods, Worth: c.worthOf(saving)})
		}
	}
	slices.SortStableFunc(all, func(a, b Pinned) int { return cmp.Or(cmp.Compare(b.Share, a.Share), len(a.Pods)-len(b.Pods)) })
	return all
}

// stayingPods returns, by the name of each kept node, the pods that cannot leave it according to the outlook or to a trial.
func (c *cluster) stayingPods(ch *choice) map[string][]plan.Decision {
	staying := map[string][]plan.Decision{}
	for _, decision := range slices.Concat(ch.outlook.decisions, ch.stays) {
		if decision.Way != plan.Stays || !ch.set.Kept[c.machines.Position(decision.From)] {
			continue
		}
		// Several trials may have failed on the same pod.
		isSamePod := func(other plan.Decision) bool { return other.Owner == decision.Owner && other.Pod == decision.Pod }
		if !slices.ContainsFunc(staying[decision.From], isSamePod) {
			staying[decision.From] = append(staying[decision.From], decision)
		}
	}
	return staying
}
