package integration

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/informers"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/spreadpack/spreadpack/test/internal/sandbox"
)

var rolloutRounds = flag.Int("rollout-rounds", 4, "how often TestRolloutsKeepZones rolls each Deployment")

const defaultStrategy = "25%/25%"

func TestRolloutsKeepZones(t *testing.T) {
	rollouts, exposed := map[string]int{}, map[string]int{}
	for _, profile := range profiles {
		t.Run(profile, func(t *testing.T) {
			random := rand.New(rand.NewPCG(1, 0))
			s := newScene(t, sandbox.Grid(abc, []string{"blue", "green"}, 6, 4)...)
			var apps []*appsv1.Deployment
			strategyOf := map[string]string{}
			for _, strategy := range []struct {
				surge, unavailable string
				copies             int
			}{{"25%", "25%", 9}, {"1", "0", 1}, {"0", "1", 1}, {"3", "1", 1}, {"100%", "0", 1}} {
				for _, replicas := range slices.Repeat([]int32{2, 3, 5}, strategy.copies) {
					app := s.app(fmt.Sprint("app", len(apps)), replicas, 100+50*random.Int64N(4), under(profile))
					apps = append(apps, rolling(app, strategy.surge, strategy.unavailable))
					strategyOf[app.Name] = strategy.surge + "/" + strategy.unavailable
				}
			}
			watch := s.watchReadyZones(s.deploy(apps...))

			for range *rolloutRounds {
				watch.takeExposed(s)
				random.Shuffle(len(apps), func(i, j int) { apps[i], apps[j] = apps[j], apps[i] })
				var layout sandbox.Layout
				for batch := range slices.Chunk(apps, 10) {
					layout = s.restart(batch...)
				}
				inOneZone := watch.takeExposed(s)
				for _, app := range apps {
					if pods := layout.App(app.Name); len(pods.PerZone()) != min(3, len(pods.Pods)) {
						t.Errorf("%s at %s ended as %v", app.Name, strategyOf[app.Name], pods.PerZone())
					}
					for _, key := range []string{strategyOf[app.Name], fmt.Sprintf("%s, %d replicas", strategyOf[app.Name], *app.Spec.Replicas)} {
						rollouts[key]++
						if inOneZone[app.Name] {
							exposed[key]++
						}
					}
				}
			}
		})
	}
	for _, key := range slices.Sorted(maps.Keys(rollouts)) {
		t.Logf("%-22s all ready pods in one zone in %d of %d rollouts", key, exposed[key], rollouts[key])
	}
	if exposed[defaultStrategy]*100 >= rollouts[defaultStrategy] {
		t.Error("at the default strategy that is 1% or more")
	}
}

// readyZones follows every change to a namespace's pods, in order.
type readyZones struct {
	mutex sync.Mutex
	// zones has each app's ready pods, with their zones.
	zones   map[string]map[string]string
	exposed map[string]bool
	marks   int
}

func (s *scene) watchReadyZones(layout sandbox.Layout) *readyZones {
	w := &readyZones{zones: map[string]map[string]string{}, exposed: map[string]bool{}}
	factory := informers.NewSharedInformerFactoryWithOptions(s.Client, 0, informers.WithNamespace(s.namespace))
	s.must(sandbox.OnPodChange(factory, func(pod *v1.Pod) {
		w.mutex.Lock()
		defer w.mutex.Unlock()
		app := pod.Labels[sandbox.AppLabel]
		if w.zones[app] == nil {
			w.zones[app] = map[string]string{}
		}
		delete(w.zones[app], pod.Name)
		if pod.DeletionTimestamp == nil && podutil.IsPodReady(pod) {
			w.zones[app][pod.Name] = layout.Nodes[pod.Spec.NodeName].Labels[v1.LabelTopologyZone]
		}
		if len(slices.Compact(slices.Sorted(maps.Values(w.zones[app])))) < 2 {
			w.exposed[app] = true
		}
	}))
	factory.Start(s.t.Context().Done())
	factory.WaitForCacheSync(s.t.Context().Done())
	return w
}

// takeExposed returns the apps that have had no ready pod outside one zone at
// some moment since the last call.
func (w *readyZones) takeExposed(s *scene) (exposed map[string]bool) {
	w.marks++
	mark := s.pod(fmt.Sprint("mark", w.marks), 0, under("nobody"))
	s.until("the watch to catch up", func() bool {
		w.mutex.Lock()
		defer w.mutex.Unlock()
		if w.zones[mark.Name] == nil {
			return false
		}
		exposed, w.exposed = w.exposed, map[string]bool{}
		return true
	})
	return exposed
}

func TestARestartRestoresADrainedZone(t *testing.T) {
	for _, profile := range profiles {
		t.Run(profile, func(t *testing.T) {
			s := newScene(t, sandbox.Grid(abc, []string{"blue", "green"}, 2, 4)...)
			apps := []*appsv1.Deployment{s.app("api", 3, 500, under(profile)), s.app("web", 6, 250, under(profile))}
			s.deploy(apps...)

			s.must(s.Drain(s.ctx, profile, s.namespace, "c-1", "c-2"))
			if zones := s.settle().PerZone(); zones["a"]+zones["b"] != 9 {
				t.Errorf("during the outage the pods are in %v", zones)
			}
			s.events("Scheduled", 12)
			if failed := s.events("FailedScheduling", 0); len(failed) > 0 {
				t.Errorf("FailedScheduling: %s", failed[0].Message)
			}

			s.must(s.Cordon(s.ctx, "c-1", false))
			s.must(s.Cordon(s.ctx, "c-2", false))
			s.catchUp()
			layout := s.restart(apps...)
			s.expectShape("api per zone", layout.App("api").PerZone(), 1, 1, 1)
			if zones := layout.App("web").PerZone(); len(zones) != 3 || profile == "spreadpack-even" && zones["c"] != 2 {
				t.Errorf("web is in %v", zones)
			}
		})
	}
}
