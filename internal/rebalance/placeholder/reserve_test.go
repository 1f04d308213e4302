package placeholder

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/spreadpack/spreadpack/internal/cluster/measure"
	"github.com/spreadpack/spreadpack/internal/cluster/snapshot"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/rebalance/keep"
	"github.com/spreadpack/spreadpack/internal/rebalance/plan"
	"github.com/spreadpack/spreadpack/internal/testing/generate"
	"github.com/spreadpack/spreadpack/internal/testing/scenery"
)

// settle tends the reserve, with the world's scheduler for the real one, until nothing changes.
func (r *trial) settle(held []*v1.Pod) []*v1.Pod {
	r.t.Helper()
	for round := range 20 {
		coming, going, err := r.tendReserve(r.ctx, map[Purpose][]*v1.Pod{Reserve: held})
		scenery.Must(r.t, err)
		if len(coming)+len(going) == 0 {
			return held
		}
		held = slices.DeleteFunc(slices.Clone(held), func(pod *v1.Pod) bool { return slices.Contains(going, pod) })
		scenery.Must(r.t, r.World.Try(r.ctx, func() error {
			for _, pod := range held {
				scenery.Must(r.t, r.World.Restore(r.ctx, pod))
			}
			for i, pod := range coming {
				pod.Name = fmt.Sprint("held-", round, "-", i)
				pod.UID, pod.CreationTimestamp = types.UID(pod.Name), metav1.NewTime(scenery.Noon.Add(time.Duration(round)*time.Second))
				snapshot.Complete(pod)
				bound, err := r.World.Schedule(r.ctx, pod.Spec.SchedulerName, pod)
				scenery.Must(r.t, err)
				if bound != nil {
					pod = bound
				}
				held = append(held, pod)
			}
			return nil
		}))
	}
	r.t.Fatal("the reserve does not come to rest")
	return nil
}

func milliCPUByZone(placeholders []*v1.Pod) map[string]int64 {
	sums := map[string]int64{}
	for _, pod := range placeholders {
		sums[placeOf(pod).zone] += placement.RequestOf(pod).MilliCPU
	}
	return sums
}

// changingPools has an old pod in the pool main, and its Pending successor wants the pool next.
func changingPools() scenery.Cluster {
	inPool := func(pool string) func(*v1.PodSpec) {
		return func(spec *v1.PodSpec) { spec.NodeSelector = map[string]string{"nodepool": pool} }
	}
	c := scenery.Nodes("a1", "b1").With(generate.Node("b2", "b", "next")).Running(app("web", 1, 1000, inPool("main")), "a1")
	next := generate.Replicas(app("web", 1, 1000, inPool("next")), "")[0]
	next.Name, next.UID, next.CreationTimestamp = "web-next", "web-next", metav1.NewTime(scenery.Noon)
	return c.With(next)
}

func TestTheReserveIsNoLargerThanALossNeeds(t *testing.T) {
	nodes := scenery.Nodes("a1", "b1", "c1")
	for what, c := range map[string]struct {
		scenery.Cluster
		want map[string]int64
	}{
		"even zones":                {nodes.Running(app("web", 6, 1000), "a1", "a1", "b1", "b1", "c1", "c1"), map[string]int64{"a": 1000, "b": 1000, "c": 1000}},
		"one full zone":             {nodes.Running(app("web", 4, 1000), "a1", "a1", "a1", "a1"), map[string]int64{"b": 2000, "c": 2000}},
		"a tied pod":                {nodes.Disk("data", v1.LabelTopologyZone, "a").Pods("StatefulSet", app("db", 1, 1000, scenery.Mount("data")), "a1"), map[string]int64{}},
		"a node's agent":            {nodes.Pods("DaemonSet", app("agent", 3, 1000), "a1", "b1", "c1"), map[string]int64{}},
		"a Job":                     {nodes.Pods("Job", app("report", 1, 1000, func(spec *v1.PodSpec) { spec.RestartPolicy = v1.RestartPolicyNever }), "a1"), map[string]int64{}},
		"a rollout to another pool": {changingPools(), map[string]int64{"b": 1000}},
		"a single zone":             {scenery.Nodes("a1", "a2").Running(app("web", 2, 1000), "a1", "a2"), map[string]int64{}},
	} {
		if got := milliCPUByZone(newTrial(t, c.Cluster).settle(nil)); !maps.Equal(got, c.want) {
			t.Errorf("%s: it holds %v, want %v", what, got, c.want)
		}
	}
}

func TestTheReserveAsksForANodeOnlyAfterAWhile(t *testing.T) {
	r := newTrial(t, scenery.Nodes("a1", "b1").Running(app("web", 3, 2000), "a1", "a1", "b1"))
	r.Settle = time.Minute
	held := r.settle(nil)
	if got := milliCPUByZone(held); !maps.Equal(got, map[string]int64{"b": 2000}) {
		t.Errorf("at first it holds %v", got)
	}
	r.Options.Now = r.Options.Now.Add(r.Settle)
	if got := milliCPUByZone(r.settle(held)); !maps.Equal(got, map[string]int64{"a": 2000, "b": 4000}) {
		t.Errorf("then it asks for %v", got)
	}
}

func TestALackThatIsPausedDoesNotShortenTheNextWait(t *testing.T) {
	r := newTrial(t, scenery.Nodes("a1", "b1").Running(app("web", 2, 3000), "a1", "b1"))
	r.Settle = time.Minute
	r.settle(nil)
	more, _ := (&reserve{round: r.Round, displaced: findDisplaced(&r.Reading)}).share(nil)
	for _, room := range more {
		r.memory.noteMiss(room.place())
	}
	if r.Options.Now = r.Options.Now.Add(r.Settle); len(r.settle(nil)) > 0 || r.Paused != 2 || !r.shortSince.IsZero() {
		t.Errorf("%d are paused, and room has lacked since %v", r.Paused, r.shortSince)
	}
}

func TestTheReserveKeepsNoNodeWithoutNeed(t *testing.T) {
	r := newTrial(t, scenery.Nodes("a1", "a2", "b1").Running(app("web", 2, 1000), "a1", "b1"))
	held := r.settle(nil)
	i := slices.IndexFunc(held, func(pod *v1.Pod) bool { return pod.Spec.NodeName == "a1" })
	held[i] = world.Running(held[i], "a2")
	if held = r.settle(held); len(held) != 2 || len((&reserve{round: r.Round}).byOtherwiseEmptyNode(held)) > 0 {
		t.Errorf("%d placeholders keep %v", len(held), slices.Collect(maps.Keys((&reserve{round: r.Round}).byOtherwiseEmptyNode(held))))
	}
}

func TestTheReserveChangesZonesToGiveNodesBack(t *testing.T) {
	nodes := scenery.Nodes("a1", "a2", "b1", "c1", "c2")
	// With all pods in b, the reserve is in a and c, and takes a second node in each.
	var held []*v1.Pod
	for _, pod := range newTrial(t, nodes.Running(app("web", 4, 1000), "b1", "b1", "b1", "b1")).settle(nil) {
		held = append(held, world.Running(pod, placeOf(pod).zone+"2"))
		held[len(held)-1].Name, held[len(held)-1].UID = "old-"+pod.Name, "old-"+pod.UID
	}
	r := newTrial(t, nodes.Running(app("web", 6, 1000), "a1", "a1", "b1", "b1", "c1", "c1"))
	if held = r.settle(held); len(held) != 3 || len((&reserve{round: r.Round}).byOtherwiseEmptyNode(held)) > 0 {
		t.Errorf("%d placeholders keep %v", len(held), slices.Collect(maps.Keys((&reserve{round: r.Round}).byOtherwiseEmptyNode(held))))
	}
}

// The platform is packed, and an autoscaler removes each node that has neither pods nor placeholders.
func TestALostZonesPodsFitOnTheNodesThatAreLeft(t *testing.T) {
	for seed := range uint64(6) {
		r := newTrial(t, scenery.Platform(seed, 18*(1+int(seed%3)), scenery.Scattered, "spreadpack"))
		w, options := r.World, r.Options
		options.Reserve = keep.ReserveZone
		report, err := plan.Play(r.ctx, w, options)
		scenery.Must(t, err)
		r.Measured, err = measure.New(r.ctx, w)
		scenery.Must(t, err)
		kept := report.After.InUse
		held := r.settle(nil)
		for _, pod := range held {
			kept.Insert(pod.Spec.NodeName)
		}
		for _, node := range world.All[*v1.Node](w) {
			if !kept.Has(node.Name) {
				scenery.Must(t, w.Remove(r.ctx, node))
			}
		}
		var stranded int
		for _, zone := range r.Zones {
			scenery.Must(t, w.Try(r.ctx, func() error {
				outage := w.Outage(w.NodesIn(w.SpreadProfile(""), zone))
				scenery.Must(t, outage.Strike(r.ctx))
				for _, pod := range outage.Displaced {
					bound, err := w.Schedule(r.ctx, "spreadpack", w.Successor(pod))
					scenery.Must(t, err)
					if bound == nil {
						stranded++
					}
				}
				return nil
			}))
		}
		// The plan's own figure is by sums, which no scheduler can fill.
		if stranded > 0 || kept.Has("") || 4*kept.Len() > 5*report.After.Nodes {
			t.Errorf("seed %d: %d pods find no room on %d nodes, where the sums need %d", seed, stranded, kept.Len(), report.After.Nodes)
		}
	}
}

func TestOnlyAMoveThatWillEndHoldsTheReserveBack(t *testing.T) {
	// A mark that cannot be read has no target.
	for to, want := range map[string]bool{"b1": true, "": false} {
		r := newTrial(t, scenery.Nodes("a1", "b1").Running(app("web", 1, 100), "a1"))
		r.Plan.Open = []plan.OpenMove{{Pod: "web-0", From: "a1", To: to}}
		if got := r.isRoomInUse(); got != want {
			t.Errorf("with a move to %q, got %t", to, got)
		}
	}
}
