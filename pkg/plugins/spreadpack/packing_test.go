package spreadpack_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	configv1 "k8s.io/kube-scheduler/config/v1"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/utils/ptr"

	"github.com/spreadpack/spreadpack/internal/testing/generate"
	"github.com/spreadpack/spreadpack/internal/testing/testbed"
)

// A mix is the sizes of pods that are heavy on either CPU or memory, each from and
// to so many thousandths of a node.
type mix struct{ heavy, light [2]int64 }

// Packing could fill a node's CPU and strand its memory, or the reverse.
func TestPackingStrandsNoMoreRoomThanStock(t *testing.T) {
	const nodes = 18
	total := map[string]int{}
	for _, m := range []mix{
		{heavy: [2]int64{60, 200}, light: [2]int64{10, 50}},
		{heavy: [2]int64{100, 250}, light: [2]int64{10, 40}},
		{heavy: [2]int64{250, 250}, light: [2]int64{31, 31}},
	} {
		unplaced := map[string]int{}
		for seed := range uint64(24) {
			pods := m.pods(rand.New(rand.NewPCG(seed, 0)), nodes*4000*9/10, nodes*16384*9/10)
			h := newHarness(t, testbed.Profile("no-headroom", `{"headroom": 0}`), configv1.KubeSchedulerProfile{SchedulerName: ptr.To("stock")})
			h.add(grid(nodes))
			for _, profile := range []string{"spreadpack", "no-headroom", "stock"} {
				n := h.unplaced(profile, pods)
				unplaced[profile] += n
				total[profile] += n
			}
		}
		t.Logf("pods with no node, of %+v: %v", m, unplaced)
	}
	// Ties are broken at random, which moves each figure by a few pods.
	if total["spreadpack"] > total["stock"] {
		t.Errorf("SpreadPack strands more room than the stock scheduler: %v", total)
	}
	if total["no-headroom"] <= total["stock"] {
		t.Errorf("the mixes strand no room without headroom, and so show nothing: %v", total)
	}
}

// unplaced returns how many of the pods find no node, and leaves the cluster as it is.
func (h *harness) unplaced(profile string, pods []*v1.Pod) int {
	var placed []*v1.Pod
	for _, pod := range pods {
		assumed, err := h.Place(h.ctx, framework.NewCycleState(), under(profile, pod))
		if fit := (*framework.FitError)(nil); !errors.As(err, &fit) {
			h.must(err)
			placed = append(placed, assumed)
		}
	}
	for _, pod := range placed {
		h.must(h.Cache.ForgetPod(quiet, pod))
	}
	return len(pods) - len(placed)
}

// pods returns one tenant's Deployments, until one of the two totals is reached.
func (m mix) pods(random *rand.Rand, milliCPU, mebibytes int64) (pods []*v1.Pod) {
	draw := func(bounds [2]int64) int64 { return bounds[0] + random.Int64N(bounds[1]-bounds[0]+1) }
	for app := 0; ; app++ {
		cpu, memory := draw(m.heavy), draw(m.light)
		if random.IntN(2) == 0 {
			cpu, memory = memory, cpu
		}
		cpu, memory = cpu*4, memory*16384/1000
		for replica := range 1 + random.IntN(4) {
			milliCPU -= cpu
			mebibytes -= memory
			if milliCPU < 0 || mebibytes < 0 {
				return pods
			}
			pod := generate.Pod(fmt.Sprint(app, "-", replica), fmt.Sprint("app", app), "1", "shop", cpu)
			pod.Spec.Containers[0].Resources.Requests[v1.ResourceMemory] = *resource.NewQuantity(memory<<20, resource.BinarySI)
			pods = append(pods, pod)
		}
	}
}
