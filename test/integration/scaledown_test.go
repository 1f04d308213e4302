package integration

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spreadpack/spreadpack/test/internal/sandbox"
)

// skew is the difference between the fullest and emptiest of the three zones.
func skew(app sandbox.Layout) int {
	counts := app.PerZone()
	return max(counts["a"], counts["b"], counts["c"]) - min(counts["a"], counts["b"], counts["c"])
}

func TestScaleDownKeepsZones(t *testing.T) {
	t.Parallel()
	for _, profile := range profiles {
		for _, replacements := range []int{0, 6} {
			t.Run(fmt.Sprintf("%s after %d rounds of replacements", profile, replacements), func(t *testing.T) {
				random := rand.New(rand.NewPCG(1, 0))
				s := newScene(t, sandbox.Grid(abc, []string{"blue", "green"}, 4, 4)...)
				var apps []*appsv1.Deployment
				target := map[string]int32{}
				for repeat := range 3 {
					for _, step := range [][2]int32{{9, 3}, {12, 6}, {7, 3}, {6, 2}} {
						name := fmt.Sprintf("from-%d-to-%d-%d", step[0], step[1], repeat)
						apps, target[name] = append(apps, s.app(name, step[0], 100+50*random.Int64N(5), under(profile))), step[1]
					}
				}
				before := s.deploy(apps...)
				for range replacements {
					for _, app := range apps {
						pods := before.App(app.Name).Pods
						for _, i := range random.Perm(len(pods))[:1+random.IntN(2)] {
							s.must(s.Client.CoreV1().Pods(s.namespace).Delete(s.ctx, pods[i].Name, metav1.DeleteOptions{}))
						}
					}
					before = s.settle()
				}

				for _, app := range apps {
					s.must(s.Scale(s.ctx, app, target[app.Name]))
				}
				after := s.settle()

				for _, name := range slices.Sorted(maps.Keys(target)) {
					was, is := before.App(name), after.App(name)
					if len(is.PerZone()) != min(3, len(is.Pods)) || skew(was) <= 1 && skew(is) > 1 {
						t.Errorf("%s went from %v to %v", name, was.PerZone(), is.PerZone())
					}
				}
			})
		}
	}
}

// With 3/2/2 replicas, losing slot 0 of the first zone ties all three zones. If
// the replacement went elsewhere, that zone would be the first to be emptied.
func TestAReplacementRefillsItsZonesSlot(t *testing.T) {
	t.Parallel()
	s := newScene(t, sandbox.Grid(abc, nil, 1, 8)...)
	layout := s.deploy(s.app("web", 7, 100))
	want := layout.PerZone()
	for node, pods := range layout.PerNode() {
		if pods == 2 {
			s.pod("bait-"+node, 4000, on(node))
		}
	}
	for _, pod := range layout.Pods {
		if layout.PerNode()[pod.Spec.NodeName] == 3 && pod.Annotations[v1.PodDeletionCost] == "0" {
			s.must(s.Client.CoreV1().Pods(s.namespace).Delete(s.ctx, pod.Name, metav1.DeleteOptions{}))
		}
	}

	layout = s.settle().App("web")
	s.expectCounts("per zone", layout.PerZone(), want)
	s.expectSlots(layout)
}

func TestAUsersDeletionCostIsKept(t *testing.T) {
	t.Parallel()
	s := newScene(t, sandbox.Grid(abc, nil, 1, 4)...)
	layout := s.deploy(s.app("web", 4, 100, func(t *v1.PodTemplateSpec) { t.Annotations = map[string]string{v1.PodDeletionCost: "42"} }))

	for _, pod := range layout.Pods {
		if pod.Annotations[v1.PodDeletionCost] != "42" || pod.Annotations[placementAnnotation] == "" {
			t.Errorf("%s has the annotations %v", pod.Name, pod.Annotations)
		}
	}
}
