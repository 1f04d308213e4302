package cli

import (
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/spreadpack/spreadpack/internal/testing/generate"
)

func TestSimulateTriesEachLostPodThatDiffers(t *testing.T) {
	c := threeZones().running(deployment("kafka", 2, 100), "a1", "a2")
	c[len(c)-2].(*v1.Pod).Spec.NodeSelector = map[string]string{v1.LabelTopologyZone: "a"}
	expectText(t, c.run(t, exitFindings, "simulate", "--without-zone=a"), "0 of 2 survive 1 of 2", "Unreachable: a1, a2", "!toleration")
	c[2].(*v1.Node).Spec.Taints = []v1.Taint{{Key: "gpu", Effect: v1.TaintEffectNoSchedule}}
	expectText(t, c.run(t, exitFindings, "simulate", "--without-node=a1"), "Unreachable: a1. Not tolerated: gpu:NoSchedule (1 node).")
}

func TestSimulateAnOutage(t *testing.T) {
	c := threeZones().running(deployment("web", 3, 100), "a1", "b1", "c1").running(deployment("single", 1, 100), "c2")
	expectText(t, c.run(t, exitWell, "simulate", "--without-zone=c"),
		"default/web 2 of 3 survive 3 of 3", "default/single 0 of 1 survive 1 of 1", "Down until replaced Deployment default/single", "!c1")
	expectText(t, c.run(t, exitWell, "simulate", "--without-node=c1"), "2 of 3 survive 3 of 3 a, b, c a1, b1, c2", "!single")

	bare := generate.On("c1", generate.Pod("bare", "", "", "", 100))
	bare.OwnerReferences = nil
	c = threeZones().with(zonalVolume("c")...).with(bare).running(deployment("db", 1, 100, withClaim), "c1")
	expectText(t, c.run(t, exitFindings, "simulate", "--without-zone=c"), "The volume cannot move", "no controller to make it again")
	expectText(t, c.run(t, exitError, "simulate", "--without-zone=d"), "the zones are: a, b, c")
	expectText(t, c.run(t, exitError, "simulate", "--without-node=d1"), `no node "d1"`)
}

func TestSimulateARemedyForAnOutage(t *testing.T) {
	c := hosts("x", "y").running(deployment("web", 2, 3000), "x", "y")
	expectText(t, c.run(t, exitWell, "simulate", "--without-node=x", manifestOf(t, deployment("web", 1, 3000))), "1 of 2 survive 1 of 2", "scale 1 of 1", "!no node", "!in a rollout")
	expectText(t, c.run(t, exitWell, "simulate", "--without-node=x", manifestOf(t, hosts("spare")...)), "2 of 2 -×2 spare, y")
	c = hosts("x", "y").running(deployment("web", 1, 3000), "x").running(deployment("batch", 1, 3000), "y")
	expectText(t, c.run(t, exitWell, "simulate", "--without-node=x", manifestOf(t, deployment("batch", 0, 3000))), "0 of 1 survive 1 of 1")
}

func TestSimulateAnOutageUnderPodsThatCannotMove(t *testing.T) {
	pinned := deployment("web", 1, 100, func(spec *v1.PodSpec) { spec.NodeName = "x" })
	expectText(t, hosts("x", "y").running(pinned, "x").run(t, exitFindings, "simulate", "--without-node=x"), "0 of 1 survive 0 of 1", "metadata.name In [x]")
	expectText(t, hosts("x", "y").run(t, exitFindings, "simulate", "--without-node=x", manifestOf(t, pinned)), "create 0 of 1")

	driver, executor := generate.On("y", generate.Pod("driver", "", "", "", 100)), generate.On("x", generate.Pod("executor", "", "", "", 100))
	driver.OwnerReferences, executor.OwnerReferences[0].Kind, executor.OwnerReferences[0].Name = nil, "Pod", "driver"
	expectText(t, hosts("x", "y").with(driver, executor).run(t, exitWell, "simulate", "--without-node=x"), "1 of 2 survive 2 of 2")
}

func TestSimulateReplacesAPodWhoseNodeHasGone(t *testing.T) {
	web := deployment("web", 2, 100)
	expectText(t, hosts("x").running(web, "x", "gone").run(t, exitWell, "simulate", manifestOf(t, web)), "2 of 2 -×2 x×2")
}
