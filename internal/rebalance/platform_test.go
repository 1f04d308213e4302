package rebalance

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/testing/generate"
	"github.com/spreadpack/spreadpack/internal/testing/scenery"
	"github.com/spreadpack/spreadpack/internal/world"
)

// A history is how a platform's pods came to lie as they do.
type history string

const (
	// scattered is by the stock scheduler, onto the emptiest node.
	scattered history = "scattered"
	// scaledDown is packed at twice the replicas, of which half then went.
	scaledDown history = "scaled-down"
	// afterOutage is packed while the zone c was out.
	afterOutage history = "after-outage"
)

// platform returns nodes of 8 CPUs and 32 GiB in three zones and two pools, and
// Deployments of several tenants that ask for 40% of them. A tenth may not move.
func platform(seed uint64, nodes int, past history, profile string) scenery.Cluster {
	random := rand.New(rand.NewPCG(seed, 0))
	size := placement.Resources{MilliCPU: 8000, Memory: 32 << 30, Pods: 110}
	var c scenery.Cluster
	var hosts []*v1.Node
	for i := range nodes {
		node := generate.Node(fmt.Sprintf("n%04d", i), string(rune('a'+i%3)), []string{"blue", "green"}[i/3%2])
		node.Status.Allocatable[v1.ResourceCPU] = resource.MustParse("8")
		node.Status.Allocatable[v1.ResourceMemory] = resource.MustParse("32Gi")
		hosts = append(hosts, node)
		c = append(c, node)
	}
	used, zoneOf := make([]placement.Resources, nodes), func(i int) int { return i % 3 }
	place := func(need placement.Resources, inZone *[3]int) (best int) {
		best = -1
		for try := range min(nodes, 60) {
			i := try
			if nodes > 60 {
				i = random.IntN(nodes)
			}
			share := used[i].Plus(need).ShareOf(size)
			if share > 0.95 || past == afterOutage && zoneOf(i) == 2 {
				continue
			}
			order := 1
			if past != scattered {
				order = -1
			}
			if best < 0 || cmp.Or(inZone[zoneOf(i)]-inZone[zoneOf(best)], order*cmp.Compare(share, used[best].Plus(need).ShareOf(size))) < 0 {
				best = i
			}
		}
		if best >= 0 {
			used[best] = used[best].Plus(need)
			inZone[zoneOf(best)]++
		}
		return best
	}

	var total placement.Resources
	for n := 0; total.ShareOf(size) < 0.4*float64(nodes); n++ {
		replicas := []int{1, 1, 2, 2, 3, 3, 4, 6}[random.IntN(8)]
		need := placement.Resources{MilliCPU: []int64{100, 250, 250, 500, 500, 1000}[random.IntN(6)], Memory: 512 << 20 << random.IntN(4), Pods: 1}
		var inZone [3]int
		var on []string
		for range replicas {
			if i := place(need, &inZone); i >= 0 {
				on = append(on, hosts[i].Name)
				total = total.Plus(need)
			}
			if past == scaledDown {
				place(need, &[3]int{})
			}
		}
		d := generate.Deployment(fmt.Sprint("app-", n), int32(len(on)), need.MilliCPU, func(spec *v1.PodSpec) {
			spec.SchedulerName = profile
			spec.Containers[0].Resources.Requests[v1.ResourceMemory] = *resource.NewQuantity(need.Memory, resource.BinarySI)
		})
		d.Spec.Template.Labels[generate.TenantLabel] = fmt.Sprint("tenant-", random.IntN(2+nodes/10))
		if random.IntN(10) == 0 {
			d.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType
		}
		c = append(c, scenery.Cluster{}.Running(d, on...)...)
	}
	return c
}

// TestPlansComeNearTheBound holds the figures of docs/rebalancing.md. With -v it prints them.
func TestPlansComeNearTheBound(t *testing.T) {
	var moves, freed int
	for _, nodes := range []int{18, 100} {
		for _, past := range []history{scattered, scaledDown, afterOutage} {
			for seed := range uint64(3) {
				r := planFor(t, platform(seed, nodes, past, "spreadpack"), Spread, Nodes)
				t.Logf("%d nodes, %s: %d → %d for a bound of %d, in %d moves; %+v → %+v",
					nodes, past, r.Before.Nodes, r.After.Nodes, r.After.Bound, len(r.Moves), r.Before.Shortfall, r.After.Shortfall)
				if limit := max(r.After.Bound+1, r.After.Bound*11/10); r.After.Nodes > limit {
					t.Errorf("%d nodes, %s, seed %d: %d nodes are in use, for a bound of %d", nodes, past, seed, r.After.Nodes, r.After.Bound)
				}
				if i := slices.IndexFunc(r.Left, func(l Left) bool { return l.Reason != CannotSurge }); i >= 0 {
					t.Errorf("%d nodes, %s, seed %d: left %+v", nodes, past, seed, r.Left[i])
				}
				if past != afterOutage {
					moves += len(r.Moves)
					freed += r.Before.Nodes - r.After.Nodes
				}
			}
		}
	}
	t.Logf("%.1f moves for each node that is freed", float64(moves)/float64(freed))
}

func BenchmarkPlan(b *testing.B) {
	for _, nodes := range []int{500, 5000} {
		for _, past := range []history{scattered, scaledDown, afterOutage} {
			b.Run(fmt.Sprintf("nodes=%d/%s", nodes, past), func(b *testing.B) {
				ctx, w := platform(0, nodes, past, "spreadpack").World(b)
				var r *Report
				for b.Loop() {
					var err error
					r, err = Plan(ctx, w, optionsFor(Spread, Nodes))
					scenery.Must(b, err)
				}
				var memory runtime.MemStats
				runtime.ReadMemStats(&memory)
				b.ReportMetric(float64(memory.Sys>>20), "peak-MiB")
				b.ReportMetric(float64(len(world.All[*v1.Pod](w))), "pods")
				b.ReportMetric(float64(len(r.Moves)), "moves")
				b.ReportMetric(float64(r.Before.Nodes), "nodes-before")
				b.ReportMetric(float64(r.After.Nodes), "nodes-after")
				b.ReportMetric(float64(r.After.Bound), "bound")
			})
		}
	}
}
