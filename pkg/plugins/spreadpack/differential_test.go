package spreadpack_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/utils/ptr"

	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/testing/generate"
	"github.com/spreadpack/spreadpack/internal/testing/oracle"
	"github.com/spreadpack/spreadpack/internal/testing/testbed"
)

// TestNarrowingChangesNothingButSpeed decides every pod twice on one cache.
func TestNarrowingChangesNothingButSpeed(t *testing.T) {
	var narrowed, full, unschedulable int
	for seed := range uint64(16) {
		d := dice{rand.New(rand.NewPCG(seed, 0))}
		policy := placement.DefaultPolicy()
		policy.EvenZones = seed%2 == 1
		h := newHarness(t,
			testbed.Profile("fast", fmt.Sprintf(`{"evenZones": %t}`, policy.EvenZones)),
			testbed.Profile("slow", fmt.Sprintf(`{"evenZones": %t, "narrowing": false}`, policy.EvenZones)))
		nodes, pods := d.cluster(h)

		for i := range 100 {
			pod := d.pod(fmt.Sprint("p", i))
			fast, fastErr := h.Decide(h.ctx, framework.NewCycleState(), under("fast", pod))
			slow, slowErr := h.Decide(h.ctx, framework.NewCycleState(), under("slow", pod))
			if fmt.Sprint(fastErr) != fmt.Sprint(slowErr) {
				t.Fatalf("seed %d, pod %d: narrowed, the error is %v; in full, %v", seed, i, fastErr, slowErr)
			}
			if slowErr != nil {
				unschedulable++
				continue
			}

			verdicts := oracle.Judge(policy, nodes, pods, pod)
			standing := func(node string) []int { return verdicts[node].Order }
			if fast.EvaluatedNodes < len(nodes) {
				narrowed++
				// Only a full cycle may trade a taint against an affinity.
				standing = func(node string) []int { return append(preferences(h, pod, node), verdicts[node].Order...) }
			} else {
				full++
			}
			if got, want := standing(fast.SuggestedHost), standing(slow.SuggestedHost); !slices.Equal(got, want) {
				t.Fatalf("seed %d, pod %d: narrowed, %s at %v; in full, %s at %v", seed, i, fast.SuggestedHost, got, slow.SuggestedHost, want)
			}
			pods = append(pods, generate.On(fast.SuggestedHost, pod))
			h.add(nil, pods[len(pods)-1])
		}
	}
	t.Logf("%d narrowed, %d in full, %d unschedulable", narrowed, full, unschedulable)
	if narrowed < 1000 || full < 10 || unschedulable < 10 {
		t.Error("the clusters no longer reach all three outcomes often enough")
	}
}

// preferences returns what step 2 goes by.
func preferences(h *harness, pod *v1.Pod, name string) []int {
	info, err := h.Snapshot.Get(name)
	h.must(err)
	var taints, affinity int
	if slices.Contains(info.Node().Spec.Taints, softTaint) && len(pod.Spec.Tolerations) == 0 {
		taints = 1
	}
	if pod.Spec.Affinity != nil && pod.Spec.Affinity.NodeAffinity != nil {
		terms, err := nodeaffinity.NewPreferredSchedulingTerms(pod.Spec.Affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution)
		h.must(err)
		affinity = int(terms.Score(info.Node()))
	}
	return []int{taints, affinity}
}

type dice struct{ *rand.Rand }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func (d dice) of(choices ...string) string { return choices[d.IntN(len(choices))] }

func (d dice) cluster(h *harness) (nodes []*v1.Node, pods []*v1.Pod) {
	zones := [][]string{{"a", "b", "c"}, {"a", "b", "c", "d", ""}, {"a", ""}}[d.IntN(3)]
	for i := range 101 + d.IntN(60) {
		node := generate.Node(fmt.Sprint("n", i), d.of(zones...), d.of("p", "q", "r", ""))
		node.Labels["disk"] = d.of("ssd", "hdd", "hdd")
		node.Labels["rack"] = fmt.Sprint(d.IntN(50))
		node.Spec.Unschedulable = d.oneIn(12)
		if d.oneIn(5) {
			node.Spec.Taints = append(node.Spec.Taints, softTaint)
		}
		if d.oneIn(10) {
			node.Spec.Taints = append(node.Spec.Taints, v1.Taint{Key: "reserved", Effect: v1.TaintEffectNoSchedule})
		}
		nodes = append(nodes, node)

		other := generate.Pod(fmt.Sprint("resident", i), "other", "1", d.of("x", "y", ""), 3000+100*d.Int64N(12))
		switch d.IntN(8) {
		case 0, 1, 2:
			pods = append(pods, generate.On(node.Name, other))
		case 3:
			other.Spec.Priority = ptr.To[int32](10)
			h.must(h.client.Tracker().Add(other))
			defer h.nominate(other, node.Name)
		}
	}
	h.add(nodes, pods...)
	h.StartInformers()
	h.must(h.WaitForHandlersSync(h.ctx))
	return nodes, pods
}

func (h *harness) nominate(pod *v1.Pod, node string) {
	info, err := framework.NewPodInfo(pod)
	h.must(err)
	h.SchedulingQueue.AddNominatedPod(quiet, info, &fwk.NominatingInfo{NominatingMode: fwk.ModeOverride, NominatedNodeName: node})
	if len(h.SchedulingQueue.NominatedPodsForNode(node)) != 1 {
		h.t.Fatalf("%s was not nominated", pod.Name)
	}
}

func (d dice) pod(name string) *v1.Pod {
	pod := generate.Pod(name, d.of("web", "api", "db", "cache"), d.of("1", "2"), d.of("x", "y", ""), 100*d.Int64N(20))
	term := v1.PodAffinityTerm{TopologyKey: d.of(v1.LabelHostname, v1.LabelHostname, "rack"), LabelSelector: ofApp(d.of("web", "db"))}
	pod.Spec.Affinity = &v1.Affinity{}
	switch d.IntN(12) {
	case 0:
		pod.Spec.Affinity.PodAffinity = &v1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []v1.PodAffinityTerm{term}}
	case 1:
		pod.Spec.Affinity.PodAntiAffinity = &v1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []v1.PodAffinityTerm{term}}
	case 2:
		pod.Spec.Affinity.PodAffinity = &v1.PodAffinity{PreferredDuringSchedulingIgnoredDuringExecution: []v1.WeightedPodAffinityTerm{{Weight: 100, PodAffinityTerm: term}}}
	case 3:
		spread(pod, v1.LabelTopologyZone, v1.DoNotSchedule)
	case 4:
		spread(pod, "rack", v1.ScheduleAnyway)
	case 5:
		pod.Spec.NodeSelector = map[string]string{"disk": "ssd"}
	case 6:
		pod.Spec.NodeSelector = map[string]string{"rack": fmt.Sprint(d.IntN(60))}
	}
	if d.oneIn(4) {
		pod.Spec.Containers[0].Ports = []v1.ContainerPort{{HostPort: 80}}
	}
	if d.oneIn(5) {
		pod.Spec.Tolerations = []v1.Toleration{{Operator: v1.TolerationOpExists}}
	}
	if d.oneIn(4) {
		preferNodes(pod, 1+d.Int32N(100), "disk", "ssd")
		preferNodes(pod, 1+d.Int32N(100), "rack", fmt.Sprint(d.IntN(50)), fmt.Sprint(d.IntN(50)))
	}
	return pod
}
