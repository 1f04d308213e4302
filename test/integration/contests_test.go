package integration

import (
	"fmt"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spreadpack/spreadpack/test/internal/sandbox"
)

func TestNoPodIsBoundBesideOneThatThenLosesItsNode(t *testing.T) {
	t.Parallel()
	s := newScene(t, sandbox.Grid([]string{"a"}, nil, 2, 4)...)
	selectedNode, provide := s.slowClaim("data")
	cache := s.pod("cache", 3000, mountingData)
	first := selectedNode()
	app := s.pod("app", 100, func(t *v1.PodTemplateSpec) {
		t.Spec.Affinity = &v1.Affinity{PodAffinity: &v1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []v1.PodAffinityTerm{{
			TopologyKey: v1.LabelHostname, LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{sandbox.AppLabel: "cache"}},
		}}}}
	})
	s.catchUp()

	// This plays a scheduler that takes the room, and knows no nominations.
	s.pod("intruder", 2000, on(first))
	s.catchUp()
	provide()

	if nodes := fmt.Sprint(s.nodeOf(cache), " ", s.nodeOf(app)); s.nodeOf(cache) != s.nodeOf(app) || s.nodeOf(cache) == first {
		t.Errorf("cache and app are on %s, want both on the node that is not %s", nodes, first)
	}
}

func TestVolumesAreMadeSideBySideThoughASpreadRestsOnThem(t *testing.T) {
	t.Parallel()
	s := newScene(t, sandbox.Grid([]string{"a", "b"}, nil, 1, 4)...)
	var pods []*v1.Pod
	var provide []func()
	for i := range 3 {
		name := fmt.Sprint("db-", i)
		selectedNode, provideOne := s.slowClaim(name)
		provide = append(provide, provideOne)
		pods = append(pods, s.pod(name, 100, mountingData, func(t *v1.PodTemplateSpec) {
			t.Labels[sandbox.AppLabel], t.Spec.Volumes[0].PersistentVolumeClaim.ClaimName = "db", name
			sandbox.HardSpreadRule(t)
			t.Spec.Affinity = nil
		}))
		selectedNode()
	}

	// The third shares a zone with one of the others, which is allowed only because the other zone has a pod too.
	provide[2]()
	s.until("the third claim to be bound", func() bool {
		claim, err := s.Client.CoreV1().PersistentVolumeClaims(s.namespace).Get(s.ctx, "db-2", metav1.GetOptions{})
		s.must(err)
		return claim.Status.Phase == v1.ClaimBound
	})
	provide[0]()
	provide[1]()

	for _, pod := range pods {
		s.nodeOf(pod)
	}
	s.expectShape("per zone", s.layout().PerZone(), 2, 1)
}
