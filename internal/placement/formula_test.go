package placement_test

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/testing/generate"
)

// TestValues has values worked out from docs/placement.md, so that the code and
// the oracle cannot both be wrong in the same way unseen.
func TestValues(t *testing.T) {
	node := generate.Node
	zoned := []*v1.Node{node("a1", "a", "blue"), node("a2", "a", "green"), node("b1", "b", "blue"), node("b2", "b", "green"), node("c1", "c", "green")}
	flat := []*v1.Node{node("1", "a", ""), node("2", "a", ""), node("3", "", ""), node("4", "", "")}
	pod := func(deployment, revision, node string, edits ...func(*v1.Pod)) *v1.Pod {
		pod := generate.On(node, generate.Pod("p", deployment, revision, "shop", 1))
		for _, edit := range edits {
			edit(pod)
		}
		return pod
	}
	inPodGroup := func(pod *v1.Pod) { pod.Labels["scheduling.x-k8s.io/pod-group"] = "training" }

	for name, tc := range map[string]struct {
		nodes []*v1.Node
		pods  []*v1.Pod
		edit  func(*v1.Pod)
		want  []int32
	}{
		"the worked example": {
			nodes: zoned, pods: []*v1.Pod{pod("web", "2", "a1"), pod("db", "1", "b1"), pod("db", "1", "b2")},
			want: []int32{-21, -20, -1, 9, 0},
		},
		"terms are not counts": {
			nodes: zoned, pods: []*v1.Pod{pod("web", "2", "a1"), pod("web", "2", "a1"), pod("db", "1", "a1"), pod("db", "1", "a1")},
			want: []int32{-21, -20, -10, 0, 0},
		},
		"another revision is a tenant but no peer": {
			nodes: zoned, pods: []*v1.Pod{pod("web", "1", "a1")},
			want: []int32{9, 0, 0, 0, 0},
		},
		"another namespace is a tenant but no peer": {
			nodes: zoned, pods: []*v1.Pod{pod("web", "2", "a1", func(pod *v1.Pod) { pod.Namespace = "other" })},
			want: []int32{9, 0, 0, 0, 0},
		},
		"a PodGroup's pods are peers": {
			nodes: zoned, pods: []*v1.Pod{pod("db", "1", "a1", inPodGroup)}, edit: inPodGroup,
			want: []int32{-21, -20, -10, 0, 0},
		},
		"terminating and DaemonSet pods do not count": {
			nodes: zoned,
			pods: []*v1.Pod{
				pod("web", "2", "a1", func(pod *v1.Pod) { pod.DeletionTimestamp = &metav1.Time{} }),
				pod("agent", "1", "b1", func(pod *v1.Pod) { pod.OwnerReferences[0].Kind = "DaemonSet" }),
			},
			want: []int32{0, 0, 0, 0, 0},
		},
		"no owner and no labels is neutral": {
			nodes: zoned, pods: []*v1.Pod{pod("web", "2", "a1", func(pod *v1.Pod) { pod.ObjectMeta = metav1.ObjectMeta{} })},
			edit: func(pod *v1.Pod) { pod.ObjectMeta = metav1.ObjectMeta{} },
			want: []int32{0, 0, 0, 0, 0},
		},
		"an unlabelled node may be in any zone, and unlabelled pools are one": {
			nodes: append(slices.Clone(zoned[:3]), node("x", "", ""), node("y", "", "")), pods: []*v1.Pod{pod("web", "2", "x")},
			want: []int32{0, 0, 0, -21, -30},
		},
		"nodes stand in for zones": {
			nodes: flat, pods: []*v1.Pod{pod("web", "2", "1"), pod("web", "2", "3")},
			want: []int32{-11, 0, -11, 0},
		},
		"three stand-ins are enough": {
			nodes: flat, pods: []*v1.Pod{pod("web", "2", "1"), pod("web", "2", "2"), pod("web", "2", "3")},
			want: []int32{-11, -11, -11, -20},
		},
	} {
		t.Run(name, func(t *testing.T) {
			index := placement.NewIndex(placement.DefaultPolicy())
			var ids []placement.NodeID
			for _, node := range tc.nodes {
				ids = append(ids, index.SetNode(node, slices.Values(podsOn(node.Name, tc.pods))))
			}
			next := pod("web", "2", "")
			if tc.edit != nil {
				tc.edit(next)
			}
			view := index.View(next)
			var got []int32
			for _, id := range ids {
				got = append(got, view.Terms(id).Value)
			}
			if diff := cmp.Diff(tc.want, got); diff != "" {
				t.Errorf("values (-want +got):\n%s", diff)
			}
		})
	}
}

func TestOddDeletionCostsAreReadSafely(t *testing.T) {
	for cost, want := range map[string]placement.Slot{"0": 1, "-1": 0, "7": 1, "": 1, "many": 1, "-2147483648": 0, "-99999999999": 1} {
		sibling := generate.Pod("sibling", "web", "1", "", 1)
		sibling.Annotations[v1.PodDeletionCost] = cost
		index := placement.NewIndex(placement.DefaultPolicy())
		id := index.SetNode(generate.Node("n", "", ""), slices.Values([]*v1.Pod{sibling}))
		if got, _ := index.View(generate.Pod("next", "web", "1", "", 1)).FreeSlot(id); got != want {
			t.Errorf("beside a cost of %q the free slot is %d, want %d", cost, got, want)
		}
	}
}
