package placeholder

import (
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/spreadpack/spreadpack/internal/cluster/diagnose"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/rebalance/plan"
	"github.com/spreadpack/spreadpack/internal/testing/scenery"
)

// ofKarpenter returns nodes of one type in a pool that SpreadPack may pack.
func ofKarpenter(names ...string) scenery.Cluster {
	c := scenery.Nodes(names...)
	for _, name := range names {
		labels := scenery.Find[*v1.Node](c, name).Labels
		labels[diagnose.KarpenterLabel], labels[v1.LabelInstanceTypeStable], labels["spreadpack.io/rebalance"] = "general", "large", "true"
	}
	return c
}

func TestANodeIsTradedOnlyIfASmallerOneWouldEmptyIt(t *testing.T) {
	unpacked := ofKarpenter("a1").Running(app("web", 1, 1000), "a1")
	delete(scenery.Find[*v1.Node](unpacked, "a1").Labels, "spreadpack.io/rebalance")
	ofItsType := func(spec *v1.PodSpec) { spec.NodeSelector = map[string]string{v1.LabelInstanceTypeStable: "large"} }
	for what, c := range map[string]struct {
		scenery.Cluster
		milliCPU int64
	}{
		"a quarter is used":         {ofKarpenter("a1").Running(app("web", 1, 1000), "a1"), 1063},
		"a half is used":            {ofKarpenter("a1").Running(app("web", 1, 2000), "a1"), 0},
		"another node takes a part": {ofKarpenter("a1", "a2").Running(app("web", 1, 1500), "a1").Running(app("api", 1, 1000), "a1").Pods("StatefulSet", app("db", 1, 2000), "a2"), 1063},
		"a pod must stay":           {ofKarpenter("a1").Running(app("web", 1, 500), "a1").Pods("StatefulSet", app("db", 1, 100), "a1"), 0},
		"a pod wants that type":     {ofKarpenter("a1").Running(app("web", 1, 500, ofItsType), "a1"), 0},
		"its agents take the room":  {ofKarpenter("a1").Running(app("web", 1, 1000), "a1").Pods("DaemonSet", app("agent", 1, 900), "a1"), 0},
		"Karpenter packs the pool":  {unpacked, 0},
		"it is not Karpenter's":     {scenery.Nodes("a1").Running(app("web", 1, 1000), "a1"), 0},
	} {
		r := newTrial(t, c.Cluster)
		scenery.Must(t, r.findTrade(r.ctx))
		var got int64
		if r.trade != nil {
			got = r.trade.room.size.MilliCPU
		}
		if got != c.milliCPU {
			t.Errorf("%s: it asks for %dm, want %dm", what, got, c.milliCPU)
		}
	}
}

func TestPodsFollowOnlyToACheaperNode(t *testing.T) {
	busy := ofKarpenter("a1").Running(app("web", 1, 1000), "a1")
	first := newTrial(t, busy)
	scenery.Must(t, first.findTrade(first.ctx))
	placeholder := first.trade.room.pod(first.template)
	for cpus, want := range map[string]int{"2": 1, "8": 0} {
		next := scenery.Find[*v1.Node](ofKarpenter("a2"), "a2")
		next.Labels[v1.LabelInstanceTypeStable], next.Status.Allocatable[v1.ResourceCPU] = "other", resource.MustParse(cpus)
		if reach := placement.ReachOf(placeholder); !reach.Admits(next) || reach.Admits(scenery.Find[*v1.Node](busy, "a1")) {
			t.Fatalf("the placeholder asks for %v and %v", placeholder.Spec.NodeSelector, placeholder.Spec.Affinity)
		}
		r := newTrial(t, busy.With(next))
		r.Placeholders = []*v1.Pod{world.Running(placeholder, "a2")}
		r.Options.Opened = r.Opened()
		report, err := plan.Plan(r.ctx, r.World, r.Options)
		scenery.Must(t, err)
		r.noteFutileTrade(r.Placeholders[0])
		isWorthIt := r.isWorthTrading(r.Placeholders[0])
		scenery.Must(t, r.findTrade(r.ctx))
		if len(report.Moves) != want || isWorthIt != (want == 1) || want == 0 && r.trade != nil {
			t.Errorf("with a node of %s CPUs: %d moves, and the next trade is %v", cpus, len(report.Moves), r.trade)
		}
	}
}
