package integration

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/test/internal/sandbox"
)

func TestAPodThatItsBudgetWouldKeepForGoodGoes(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		minAvailable, replicas  int32
		isUpgraded, isAbandoned bool
	}{
		"an upgrade to no replicas":    {minAvailable: 1, replicas: 0, isUpgraded: true},
		"the same with the mover dead": {minAvailable: 1, replicas: 0, isUpgraded: true, isAbandoned: true},
		"from 3 replicas to 1":         {minAvailable: 2, replicas: 1},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, sandbox.Grid([]string{"a", "b"}, nil, 1, 4)...)
			web := s.app("web", 3, 100)
			s.deployIn("a", web)
			s.budget("web", intstr.FromInt32(tc.minAvailable), ofApp("web"))
			g := s.newGate()
			mover := g.mover("--max-moves=1")
			// The new pod is ready, and the eviction waits at the gate until the Deployment has changed.
			held := g.nextOf(mover, eviction)
			marked := s.awaitOpenMove()
			if tc.isAbandoned {
				mover.Kill()
			}

			web.Spec.Replicas = &tc.replicas
			if tc.isUpgraded {
				web.Spec.Template.Spec.Containers[0].Image = "example.com/app:2"
			}
			s.must(s.Update(s.ctx, web))
			s.until("the budget to allow no eviction", func() bool {
				budget, err := s.Client.PolicyV1().PodDisruptionBudgets(s.namespace).Get(s.ctx, "web", metav1.GetOptions{})
				return err == nil && budget.Status.CurrentHealthy == tc.replicas+1
			})
			if tc.isAbandoned {
				held.drop()
				s.expire(marked)
			}
			g.open()

			s.until("only the wanted pods to be left", func() bool {
				layout := s.layout()
				return len(layout.Pods) == int(tc.replicas) && len(layout.Where(placement.IsMarked).Pods) == 0
			})
		})
	}
}

func TestAStrayMarkLabelHoldsUpNoOtherWorkload(t *testing.T) {
	t.Parallel()
	s := newScene(t, sandbox.Grid([]string{"a", "b"}, nil, 1, 4)...)
	s.deployIn("a", s.app("stray", 2, 100), s.app("web", 2, 100))
	s.shell("label pod " + s.layout().App("stray").Pods[0].Name + " -n " + s.namespace + " " + placement.MarkLabel + "=true")

	s.expectText(s.expectExit(s.mover("--parallel=1"), 2), "Moved 1 pod", "someone has edited the mark")
	s.expectCounts("zones", s.layout().PerZone(), map[string]int{"a": 3, "b": 1})
}
