package spreadpack

import (
	"cmp"
	"context"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/spreadpack/spreadpack/internal/placement"
)

// Score returns the node's value by the formula.
func (pl *plugin) Score(_ context.Context, state fwk.CycleState, _ *v1.Pod, node fwk.NodeInfo) (int64, *fwk.Status) {
	c, found := read[*cycle](state, cycleKey)
	id, known := pl.cluster.index.Lookup(node.Node().Name)
	if !found || !known {
		return 0, nil
	}
	return int64(c.view.Terms(id).Value), nil
}

// ScoreExtensions returns the plugin, for NormalizeScore.
func (pl *plugin) ScoreExtensions() fwk.ScoreExtensions { return pl }

// NormalizeScore gives the best rank 100, the next 99, and so on down to 0. A
// linear scale would blur values that are one point apart, and would have no
// place for the tie-breaks.
func (pl *plugin) NormalizeScore(ctx context.Context, state fwk.CycleState, pod *v1.Pod, scores fwk.NodeScoreList) *fwk.Status {
	c, found := read[*cycle](state, cycleKey)
	if !found {
		return nil
	}
	ranks := make([]placement.Rank, len(scores))
	for i := range scores {
		if id, known := pl.cluster.index.Lookup(scores[i].Name); known {
			ranks[i] = c.view.Rank(id)
		}
	}
	levels := distinct(ranks)
	// With more ranks than scores, the worst ranks all get 0. The pod's stated preferences, such as node affinity,
	// outweigh this score, and may leave the winner among those ties. So spend the scores on the nodes that those
	// preferences like best.
	if int64(len(levels)) > fwk.MaxScore+1 {
		preferred := pl.preferredRanks(ctx, state, pod, scores, ranks)
		if len(preferred) > 0 {
			levels = distinct(preferred)
		}
	}
	for i := range scores {
		// level is how many of the distinct ranks are better than this node's.
		level, _ := slices.BinarySearchFunc(levels, ranks[i], placement.Rank.Compare)
		scores[i].Score = max(fwk.MinScore, fwk.MaxScore-int64(level))
	}
	return nil
}

// distinct returns each of the ranks once, best first.
func distinct(ranks []placement.Rank) []placement.Rank {
	return slices.SortedFunc(maps.Keys(sets.Set[placement.Rank]{}.Insert(ranks...)), placement.Rank.Compare)
}

// preferredRanks returns the ranks of the nodes that get the highest total from the explicit scorers:
// TaintToleration, NodeAffinity and DynamicResources. It has to run those scorers again, because the framework does
// not show one plugin the scores of another.
//
// ranks is in the order of scores. It returns nil if a node cannot be found or a scorer fails; the cycle's own run
// of that scorer reports the error.
func (pl *plugin) preferredRanks(ctx context.Context, state fwk.CycleState, pod *v1.Pod, scores fwk.NodeScoreList, ranks []placement.Rank) (preferred []placement.Rank) {
	nodes := make([]fwk.NodeInfo, len(scores))
	for i := range scores {
		node, err := pl.handle.SnapshotSharedLister().NodeInfos().Get(scores[i].Name)
		if err != nil {
			return nil
		}
		nodes[i] = node
	}
	explicitOnly := state.Clone()
	explicitOnly.SetSkipScorePlugins(state.GetSkipScorePlugins().Union(pl.profile().notExplicit).Insert(Name))
	totals, status := pl.handle.RunScorePlugins(ctx, explicitOnly, pod, nodes)
	if !status.IsSuccess() {
		return nil
	}
	best := slices.MaxFunc(totals, func(a, b fwk.NodePluginScores) int { return cmp.Compare(a.TotalScore, b.TotalScore) })
	for i, total := range totals {
		if total.TotalScore == best.TotalScore {
			preferred = append(preferred, ranks[i])
		}
	}
	return preferred
}
