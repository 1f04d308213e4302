package faults

import (
	"fmt"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/spreadpack/spreadpack/internal/testing/testbed"
	"github.com/spreadpack/spreadpack/test/internal/sandbox"
)

// SpreadPack gives another scheduler a head start of some seconds. On a real clock, a busy machine could use that up.

// submit creates a Deployment that is named after its scheduler, and does not wait for its pods.
func (s *scene) submit(scheduler string, replicas int32, milliCPU int64) {
	s.t.Helper()
	s.must(s.Deploy(s.ctx, sandbox.Deployment(namespace, replicas, sandbox.Template(scheduler, scheduler, milliCPU))))
}

// expectFull checks that each node has less CPU left than the smallest pod asks for, and that none is overbooked.
func (s *scene) expectFull(smallest int64) {
	s.t.Helper()
	layout := s.layout()
	for name, node := range layout.Nodes {
		if left := node.Status.Allocatable.Cpu().MilliValue() - layout.On(name).MilliCPU(); left < 0 || left >= smallest {
			s.t.Errorf("%s has %dm of CPU left", name, left)
		}
	}
}

func TestANewNodeIsFilledButNotBookedTwice(t *testing.T) {
	t.Parallel()
	const second = "second"
	for _, other := range []string{stock, second} {
		for _, pause := range []time.Duration{0, time.Minute} {
			playCase(t, fmt.Sprintf("beside %s, with %s between the nodes", other, pause), func(s *scene) {
				// Two releases of SpreadPack must not both wait, and then collide.
				s.startScheduler(s.Client, testbed.Profile(second, "{}"))
				s.submit(other, 10, 1500)
				s.submit(ours, 30, 1000)
				pass(time.Minute)

				for _, node := range sandbox.Grid([]string{"b", "c"}, nil, 4, 4) {
					s.must(s.AddNodes(s.ctx, node))
					pass(pause)
				}

				pass(time.Minute)
				s.expectFull(1000)
			})
		}
	}
}

func TestABurstBesideASlowSchedulerOverbooksNoNode(t *testing.T) {
	t.Parallel()
	play(t, func(s *scene) {
		s.must(s.AddNodes(s.ctx, sandbox.Grid([]string{"b", "c"}, nil, 4, 4)...))
		// It takes 10 s to send its Bindings, which is longer than its first head start.
		slowClient, err := kubernetes.NewForConfig(&rest.Config{Host: s.Config.Host, Transport: s.api, QPS: 5, Burst: 5})
		s.must(err)
		s.startScheduler(slowClient, stockProfile("slow"))
		pass(time.Minute)

		// Together they ask for a little more than there is, so both want each node's last room.
		s.submit("slow", 50, 400)
		s.submit(ours, 50, 400)

		pass(2 * time.Minute)
		s.expectFull(400)
		if bound := len(s.layout().App(ours).Where(func(pod *v1.Pod) bool { return pod.Spec.NodeName != "" }).Pods); bound == 0 {
			t.Error("SpreadPack has placed no pod")
		}
	})
}
