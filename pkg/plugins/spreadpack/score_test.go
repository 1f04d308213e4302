package spreadpack_test

import (
	"fmt"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/spreadpack/spreadpack/internal/testing/generate"
)

func TestOnePointOutweighsTheStockScorers(t *testing.T) {
	h := newHarness(t)
	nodes := []*v1.Node{generate.Node("taken", "a", "blue"), generate.Node("host", "b", "blue"), generate.Node("empty", "b", "green")}
	nodes[1].Status.Images = []v1.ContainerImage{{Names: []string{"example.com/app:1"}, SizeBytes: 4 << 30}}
	h.add(nodes, generate.On("taken", web("peer")), generate.On("host", generate.Pod("db", "db", "1", "shop", 3800)))

	if got := h.choose("spreadpack", web("next")); got != "empty" {
		t.Errorf("chose %s; want empty, at 0, over the full host with the image, at -1", got)
	}
}

func TestTheFullestNodeBreaksTies(t *testing.T) {
	for _, size := range []int{6, 150} {
		h := newHarness(t)
		h.add(grid(size), generate.On("n2", generate.Pod("a", "a", "1", "", 1000)), generate.On("n4", generate.Pod("b", "b", "1", "", 3000)))
		if got := h.choose("spreadpack", web("next")); got != "n4" {
			t.Errorf("of %d nodes chose %s, want n4", size, got)
		}
	}
}

// Node i holds i+1 peers, so there are more ranks than scores. Step 2 leaves
// only the worst ten, and step 7 would take the fullest of them.
func TestStepTwoMayRuleOutTheHundredBestRanks(t *testing.T) {
	const size, ruledOut = 120, 110
	for _, how := range []string{"taints", "affinity"} {
		t.Run(how, func(t *testing.T) {
			h := newHarness(t)
			pod := web("next")
			for i := range size {
				node := generate.Node(fmt.Sprint("n", i), fmt.Sprint("z", i), "")
				node.Status.Allocatable[v1.ResourcePods] = node.Status.Allocatable[v1.ResourceMemory]
				if i >= ruledOut {
					node.Labels["wanted"] = "yes"
				} else if how == "taints" {
					node.Spec.Taints = []v1.Taint{softTaint}
				}
				h.add([]*v1.Node{node})
				for j := range i + 1 {
					h.add(nil, generate.On(node.Name, generate.Pod(fmt.Sprint(i, "-", j), "web", "1", "shop", 30)))
				}
			}
			if how == "affinity" {
				preferNodes(pod, 1, "wanted", "yes")
			}
			for _, profile := range []string{"full", "spreadpack"} {
				if got, want := h.choose(profile, pod), fmt.Sprint("n", ruledOut); got != want {
					t.Errorf("%s chose %s, want %s", profile, got, want)
				}
			}
		})
	}
}
