package explain

import (
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"

	"github.com/spreadpack/spreadpack/internal/cluster/diagnose"
	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/testing/generate"
	"github.com/spreadpack/spreadpack/internal/testing/scenery"
)

func explained(t *testing.T, c scenery.Cluster, text string) *Report {
	t.Helper()
	target, err := ParseTarget(text)
	scenery.Must(t, err)
	ctx, w := c.World(t)
	report, err := Explain(ctx, w, "default", target)
	scenery.Must(t, err)
	return report
}

func TestAQuotaThatRefusesPods(t *testing.T) {
	api := generate.Deployment("api", 1, 100)
	api.Status.Conditions = []appsv1.DeploymentCondition{{Type: appsv1.DeploymentReplicaFailure, Status: v1.ConditionTrue, Message: "exceeded quota: team"}}
	for wantSurge, nodes := range map[bool][]string{true: {"a1"}, false: nil} {
		report := explained(t, scenery.Nodes("a1").Running(api, nodes...), "deployment/api")
		if fact := report.Obstacles[0].Fact.(diagnose.NotCreated); report.IsWell() || fact.BySurge != wantSurge {
			t.Errorf("with pods on %v: got %+v, and well is %v", nodes, fact, report.IsWell())
		}
	}

	// A pod that has failed is no replica, so the pod that was denied is its replacement.
	c := scenery.Nodes("a1").Running(api, "a1")
	scenery.Find[*v1.Pod](c, "api-0").Status.Phase = v1.PodFailed
	if fact := explained(t, c, "deployment/api").Obstacles[0].Fact.(diagnose.NotCreated); fact.BySurge {
		t.Errorf("with a failed pod: got %+v", fact)
	}
}

func TestAKubeletThatKeepsRefusing(t *testing.T) {
	c := scenery.Nodes("a1", "b1").Running(generate.Deployment("web", 1, 100), "a1", "a1", "a1")
	for _, name := range []string{"web-0", "web-1"} {
		scenery.Find[*v1.Pod](c, name).Status = v1.PodStatus{Phase: v1.PodFailed, Reason: "OutOfcpu"}
	}
	scenery.Find[*v1.Pod](c, "web-2").Status = v1.PodStatus{Phase: v1.PodPending}

	want := diagnose.KubeletRefused{Node: "a1", Reason: "OutOfcpu", Pods: 2}
	if got := explained(t, c, "deployment/web").Obstacles; len(got) != 1 || got[0].Fact != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestAWorkloadIsExplainedByThePodThatHasGotLeastFar(t *testing.T) {
	c := scenery.Nodes("a1").Running(generate.Deployment("web", 3, 3000), "a1", "", "a1").Pods("Job", generate.Deployment("nightly-29000000", 0, 1), "a1")
	for target, want := range map[string]string{"deploy/web": "web-1", "cronjob/nightly": "nightly-29000000-0"} {
		if got := explained(t, c, target).Pod.Name; got != want {
			t.Errorf("%s is explained by %s, want %s", target, got, want)
		}
	}
}

func TestNodesThatLoseToAGapAreNamed(t *testing.T) {
	c := scenery.Nodes("a1", "b1").Running(generate.Deployment("web", 4, 100), "a1", "a1", "a1", "b1")
	for i, cost := range []string{"0", "-1", "-2", "0"} {
		pod := scenery.Find[*v1.Pod](c, fmt.Sprint("web-", i))
		pod.Annotations = map[string]string{v1.PodDeletionCost: cost, placement.Annotation: "value=0"}
	}

	nodes := explained(t, c, "pod/web-0").Ranking.Nodes

	if len(nodes) != 2 || nodes[0].Name != "a1" || nodes[0].SkipsGap || !nodes[1].SkipsGap {
		t.Errorf("got %+v, want a1 first, and b1 behind it for skipping the gap", nodes)
	}
}

func TestNodesOfAnotherOSAreNamed(t *testing.T) {
	c := scenery.Nodes("a1", "b1").Running(generate.Deployment("web", 2, 100), "a1", "a1")
	scenery.Find[*v1.Node](c, "b1").Labels[v1.LabelOSStable] = "windows"

	nodes := explained(t, c, "pod/web-0").Ranking.Nodes

	if len(nodes) != 2 || nodes[0].Name != "a1" || nodes[0].OtherOS || !nodes[1].OtherOS {
		t.Errorf("got %+v, want a1 first, and b1 behind it for running Windows", nodes)
	}
}
