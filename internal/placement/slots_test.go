package placement_test

import (
	"maps"
	"slices"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/testing/generate"
)

func TestRenumberClosesGapsAndLeavesTheUsersCosts(t *testing.T) {
	index := placement.NewIndex(placement.DefaultPolicy())
	for _, node := range []*v1.Node{generate.Node("a1", "a", ""), generate.Node("a2", "a", ""), generate.Node("b1", "b", ""), generate.Node("bare", "", "")} {
		setNode(index, node, nil)
	}
	replica := func(name, node, cost string, isOurs bool) *v1.Pod {
		pod := generate.On(node, generate.Pod(name, "web", "1", "", 100))
		if cost != "" {
			pod.Annotations[v1.PodDeletionCost] = cost
		}
		if isOurs {
			pod.Annotations[placement.Annotation] = "value=0"
		}
		return pod
	}
	theirs := []*v1.Pod{replica("precious", "b1", "100", true), replica("doomed", "b1", "-100", false), replica("stock", "b1", "", false)}
	all := slices.Concat(theirs, []*v1.Pod{
		replica("late", "a1", "-7", true), replica("early", "a2", "-2", true), replica("next", "b1", "-4", true), replica("astray", "bare", "-3", true),
	})
	view := index.View(all[0], around(index, nil))

	got := map[string]placement.Slot{}
	for pod, slot := range view.Renumber(all) {
		got[pod.Name] = slot
	}
	if want := map[string]placement.Slot{"early": 0, "late": 1, "stock": 0, "next": 1, "astray": 1}; !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if got := view.Renumber(theirs); len(got) > 0 {
		t.Errorf("with no slots in use, got %v", got)
	}
}
