package scenery

import (
	"cmp"
	"fmt"
	"math/rand/v2"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/testing/generate"
)

// A History is how a platform's pods came to lie as they do.
type History string

// The values of History.
const (
	// Scattered is by the stock scheduler, onto the emptiest node.
	Scattered History = "scattered"
	// ScaledDown is packed at twice the replicas, of which half then went.
	ScaledDown History = "scaled-down"
	// AfterOutage is packed while the zone c was out.
	AfterOutage History = "after-outage"
)

// Platform returns nodes of 8 CPUs and 32 GiB in three zones and two pools, and
// Deployments of several tenants that ask for 40% of them. A tenth may not move.
func Platform(seed uint64, nodes int, past History, profile string) Cluster {
	random := rand.New(rand.NewPCG(seed, 0))
	size := placement.Resources{MilliCPU: 8000, Memory: 32 << 30, Pods: 110}
	var c Cluster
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
			if share > 0.95 || past == AfterOutage && zoneOf(i) == 2 {
				continue
			}
			order := 1
			if past != Scattered {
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
			if past == ScaledDown {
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
		c = append(c, Cluster{}.Running(d, on...)...)
	}
	return c
}
