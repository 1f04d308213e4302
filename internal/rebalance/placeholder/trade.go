package placeholder

import (
	"cmp"
	"context"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/spreadpack/spreadpack/internal/cluster/diagnose"
	"github.com/spreadpack/spreadpack/internal/cluster/price"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/rebalance/candidate"
	"github.com/spreadpack/spreadpack/internal/rebalance/capacity"
	"github.com/spreadpack/spreadpack/internal/rebalance/plan"
)

// Karpenter replaces a node with a cheaper one only under the consolidation policies that also take zones away
// from workloads. In a pool where those are off, SpreadPack makes the trade itself: a placeholder asks for a
// smaller node, and a later plan empties the larger node onto it.

const (
	// smallerPercent is the assumed size of the next smaller instance type. It is a little under
	// half, because sizes double and the system takes a larger part of a small node.
	smallerPercent = 45
	// nodesTried is how many nodes findTrade and vacate each try at one reading, since each try is a simulation.
	nodesTried = 2
)

// A trade is a node that could be emptied if there were a smaller one beside it.
type trade struct {
	room *room
	gain plan.Gain
}

// gainOf returns the gain of emptying a node, as a plan would report it.
func gainOf(emptied *v1.Node) plan.Gain {
	return plan.Gain{Traits: plan.Nodes.Traits(), Node: emptied.Name}
}

// nodeKey returns a node's name as it appears in the memory and among a placeholder's waiters.
func nodeKey(node *v1.Node) string { return "Node/" + node.Name }

// typeKey returns the key of a node's instance type in the memory.
func typeKey(node *v1.Node) string { return "InstanceType/" + price.InstanceType(node) }

// tradedFor returns the two nodes of a trade: the old node that the placeholder is to replace, and the node
// that the placeholder has got. Either is nil if it does not exist, and both are nil for any other purpose.
func (r *Reading) tradedFor(placeholder *v1.Pod) (old, replacement *v1.Node) {
	if PurposeOf(placeholder) != Trade {
		return nil, nil
	}
	i := slices.IndexFunc(r.Measured.Everywhere.Nodes, func(node *v1.Node) bool { return slices.Contains(waitersOf(placeholder), nodeKey(node)) })
	if i >= 0 {
		old = r.Measured.Everywhere.Nodes[i]
	}
	return old, world.Get[*v1.Node](r.World, "", placeholder.Spec.NodeName)
}

// Opened names the nodes that have come for a trade, and are cheaper than the node that each is to replace.
// A plan may pack pods onto these nodes although they are empty.
func (r *Reading) Opened() sets.Set[string] {
	opened := sets.New[string]()
	for _, pod := range r.Placeholders {
		if old, replacement := r.tradedFor(pod); old != nil && replacement != nil && r.Prices.Of(replacement) < r.Prices.Of(old) {
			opened.Insert(replacement.Name)
		}
	}
	return opened
}

// isWorthTrading reports whether a trade's placeholder is still wanted: the old node is still
// there, and the node that came for it, if any has, is cheaper.
func (r *Round) isWorthTrading(placeholder *v1.Pod) bool {
	old, replacement := r.tradedFor(placeholder)
	return old != nil && !r.isNoCheaper(old, replacement) && r.mayTrade()
}

// isNoCheaper reports whether both nodes of a trade exist, and the trade would save nothing.
func (r *Round) isNoCheaper(old, replacement *v1.Node) bool {
	return old != nil && replacement != nil && r.Prices.Of(replacement) >= r.Prices.Of(old)
}

// noteFutileTrade keeps an instance type from being traded for a week, if the node that came for its placeholder is no cheaper.
func (r *Round) noteFutileTrade(placeholder *v1.Pod) {
	if old, replacement := r.tradedFor(placeholder); r.isNoCheaper(old, replacement) {
		r.memory.rest(typeKey(old), 1)
	}
}

// mayTrade reports whether trades are on, which takes both the goal of growing and the goal of emptying nodes.
func (r *Round) mayTrade() bool { return r.Grows && slices.Contains(r.Options.Goals, plan.Nodes) }

// findTrade sets r.trade if it finds a node that a smaller node could replace. It looks only when no move is
// planned and no workload wants a node in another zone, and tries at most nodesTried nodes.
func (r *Round) findTrade(ctx context.Context) error {
	if !r.mayTrade() || len(r.Plan.Moves)+len(r.wishes) > 0 || r.memory.isFull() {
		return nil
	}
	profile := r.World.SpreadProfile("")
	nodes := r.tradeCandidates(&profile)
	// Start at the node that was last tried. A trade starts only once it has been found for a while, so the same one
	// must be found again. If that node has none, the search moves on, and so every node gets its turn.
	first, _ := slices.BinarySearchFunc(nodes, r.lastTried, func(node *v1.Node, name string) int { return cmp.Compare(node.Name, name) })
	for i := range min(nodesTried, len(nodes)) {
		node := nodes[(first+i)%len(nodes)]
		r.lastTried = node.Name
		found, err := r.tryTrade(ctx, node, &profile)
		if found != nil || err != nil {
			r.trade = found
			return err
		}
	}
	return nil
}

// tradeCandidates returns the nodes in use that a smaller node might replace, sorted by name. Its tests need no simulation.
func (r *Round) tradeCandidates(profile *world.Profile) []*v1.Node {
	judge := candidate.NewJudge(r.World, r.Options.Limits)
	// spare is the free room on all nodes in use.
	var spare placement.Resources
	for _, node := range r.Measured.InUse() {
		spare = spare.Plus(r.Measured.Free(node.Name))
	}
	mustKeep := capacity.SetAside(r.World, r.Measured, r.Options.RemoteStorage)
	nodes := slices.DeleteFunc(r.Measured.InUse(), func(node *v1.Node) bool {
		// Rests has what is not to be traded for now: each node for which a trade began within the last week, and each
		// instance type whose trade brought no cheaper node.
		_, wasTried := r.memory.Rests[nodeKey(node)]
		_, hasNoCheaperType := r.memory.Rests[typeKey(node)]
		if wasTried || hasNoCheaperType {
			return true
		}
		// Only Karpenter picks a node's size by the pod, and a pool that consolidates shrinks its nodes by itself.
		pool := node.Labels[diagnose.KarpenterLabel]
		if pool == "" || r.pools[pool].removesNodesInUse() || profile.Zone(node) == "" {
			return true
		}
		// The cluster must be able to do without the difference in size, and the node must be ours to empty.
		lost := placement.AllocatableOf(node).Minus(nextSmallerSize(node))
		return !spare.Covers(lost) || !candidate.IsInService(node) || judge.IsLeftToKarpenter(node) || mustKeep.Hold(node).Holds()
	})
	slices.SortFunc(nodes, func(a, b *v1.Node) int { return cmp.Compare(a.Name, b.Name) })
	return nodes
}

// nextSmallerSize estimates what a node of the next smaller instance type could allocate.
func nextSmallerSize(node *v1.Node) placement.Resources {
	size := placement.AllocatableOf(node)
	return placement.Resources{MilliCPU: size.MilliCPU * smallerPercent / 100, Memory: size.Memory * smallerPercent / 100, Pods: size.Pods}
}

// tryTrade simulates adding a smaller node beside the given node, and packing that node's pods. It returns
// the trade if the node ends up empty and the smaller node is needed for that, and nil otherwise.
func (r *Round) tryTrade(ctx context.Context, node *v1.Node, profile *world.Profile) (*trade, error) {
	smaller := r.smallerNodeLike(node)
	// The plan may move only this node's pods, and may pack them onto the smaller node although that is empty.
	options := r.Options
	options.Goals = []plan.Goal{plan.Nodes}
	options.Opened = sets.New(smaller.Name)
	options.Covers = func(pod *v1.Pod) bool { return pod.Spec.NodeName == node.Name && r.Options.Includes(pod) }
	var found *trade
	err := r.World.Try(ctx, func() error {
		if err := r.World.Apply(ctx, smaller); err != nil {
			return err
		}
		report, err := plan.Play(ctx, r.World, options)
		if err != nil {
			return err
		}
		moved := slices.DeleteFunc(world.All[*v1.Pod](r.World), func(pod *v1.Pod) bool { return pod.Spec.NodeName != smaller.Name })
		if len(moved) > 0 && !report.After.InUse.Has(node.Name) {
			found = &trade{room: roomInPlaceOf(node, moved, profile), gain: gainOf(node)}
		}
		return nil
	})
	if found == nil || err != nil {
		return nil, err
	}
	// If the placeholder fitted an existing node, Karpenter would not add the smaller node.
	fit, err := r.fit(ctx, nil, []*room{found.room})
	if len(fit.schedulable) > 0 {
		return nil, err
	}
	return found, err
}

// smallerNodeLike returns an imaginary node that is like the given node, but of the next smaller instance type.
func (r *Round) smallerNodeLike(node *v1.Node) *v1.Node {
	const name = "smaller"
	smaller := world.NodeLike(node, name)
	world.Relabel(smaller, price.InstanceType(node), name)
	// Nothing says which devices or huge pages another type would have.
	smaller.Status.Allocatable = v1.ResourceList{v1.ResourceEphemeralStorage: *node.Status.Allocatable.StorageEphemeral()}
	// The imaginary node runs no DaemonSet pods, so their requests are taken off its size.
	daemonRequests := placement.AllocatableOf(node).Minus(r.Measured.Room(node))
	world.Resize(smaller, nextSmallerSize(node).Minus(daemonRequests))
	return smaller
}

// roomInPlaceOf returns the placeholder for a trade. It asks for a node that can take the given pods, in the
// same zone and pool as the node to replace, but of another instance type.
func roomInPlaceOf(node *v1.Node, pods []*v1.Pod, profile *world.Profile) *room {
	rules := rulesOf(podForNodesLike(node, pods), node, profile)
	// With this kind, all trades in a zone share one back-off after a failure.
	rules.kind = string(Trade)
	rules.terms = []v1.NodeSelectorTerm{{MatchExpressions: []v1.NodeSelectorRequirement{
		{Key: v1.LabelInstanceTypeStable, Operator: v1.NodeSelectorOpNotIn, Values: []string{price.InstanceType(node)}},
	}}}
	var usage placement.Usage
	var memoryLimit int64
	for _, pod := range pods {
		usage = usage.Plus(placement.UsageOf(pod))
		memoryLimit = max(memoryLimit, memoryLimitOf(pod))
	}
	// No pod is packed into a node's headroom, so the node must be larger than the pods. With a headroom of 10% and 1%
	// to spare, pods of 890m need a node of 1000m. Nor is a pod moved to a node with less memory than its limit.
	usablePercent := int64(100 - profile.Policy.HeadroomPercent - 1)
	size := placement.Resources{
		MilliCPU: usage.Assumed.MilliCPU * 100 / usablePercent,
		Memory:   max(usage.Assumed.Memory*100/usablePercent, memoryLimit),
	}
	return &room{rules: rules, purpose: Trade, zone: profile.Zone(node), size: size, waiters: []string{nodeKey(node)}}
}

// podForNodesLike returns a pod that tolerates every taint, and selects nodes that have the given node's pool,
// its capacity type, and its value for each label that the given pods select by.
func podForNodesLike(node *v1.Node, pods []*v1.Pod) *v1.Pod {
	keys := []string{diagnose.KarpenterLabel, placement.CapacityTypeLabel}
	for _, pod := range pods {
		keys = append(keys, placement.KeysOf(placement.RequiredTerms(pod)...)...)
		keys = slices.AppendSeq(keys, maps.Keys(pod.Spec.NodeSelector))
	}
	selector := map[string]string{}
	for _, key := range keys {
		// The new node must differ in its name and its instance type.
		if value, has := node.Labels[key]; has && key != v1.LabelHostname && key != v1.LabelInstanceTypeStable {
			selector[key] = value
		}
	}
	return &v1.Pod{Spec: v1.PodSpec{NodeSelector: selector, Tolerations: []v1.Toleration{{Operator: v1.TolerationOpExists}}}}
}
