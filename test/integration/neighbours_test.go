package integration

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/informers"
	volumehelper "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"github.com/spreadpack/spreadpack/internal/scheduler/booking"
	"github.com/spreadpack/spreadpack/test/internal/sandbox"
)

const stock = v1.DefaultSchedulerName

func critical(t *v1.PodTemplateSpec) { t.Spec.PriorityClassName = "system-node-critical" }

func lingering(t *v1.PodTemplateSpec) { t.Spec.TerminationGracePeriodSeconds = ptr.To[int64](3600) }

// daemonSet creates a DaemonSet of the stock scheduler.
func (s *scene) daemonSet(name string, milliCPU int64, edits ...func(*v1.PodTemplateSpec)) {
	s.t.Helper()
	d := s.app(name, 0, milliCPU, append(edits, under(stock), noTenant)...)
	_, err := s.Client.AppsV1().DaemonSets(s.namespace).Create(s.ctx,
		&appsv1.DaemonSet{ObjectMeta: d.ObjectMeta, Spec: appsv1.DaemonSetSpec{Selector: d.Spec.Selector, Template: d.Spec.Template}}, metav1.CreateOptions{})
	s.must(err)
}

// countEvictions returns a count of the namespace's pods that a scheduler preempts.
func (s *scene) countEvictions() func() int {
	s.t.Helper()
	var mu sync.Mutex
	evicted := sets.New[types.UID]()
	factory := informers.NewSharedInformerFactoryWithOptions(s.Client, 0, informers.WithNamespace(s.namespace))
	s.must(sandbox.OnPodChange(factory, func(pod *v1.Pod) {
		for _, condition := range pod.Status.Conditions {
			if condition.Reason == v1.PodReasonPreemptionByScheduler {
				mu.Lock()
				evicted.Insert(pod.UID)
				mu.Unlock()
			}
		}
	}))
	factory.Start(s.t.Context().Done())
	factory.WaitForCacheSync(s.t.Context().Done())
	return func() int {
		mu.Lock()
		defer mu.Unlock()
		return evicted.Len()
	}
}

// awaitTried returns once the app has n pods that are bound or unschedulable.
func (s *scene) awaitTried(app string, n int) {
	s.t.Helper()
	s.until(fmt.Sprintf("%d pods of %s to be tried", n, app), func() bool {
		return len(s.layout().App(app).Where(func(pod *v1.Pod) bool { return isBound(pod) || failure(pod) != "" }).Pods) == n
	})
}

func (s *scene) expectNoOverbooking() {
	s.t.Helper()
	if over := s.layout().Overbooked(); len(over) > 0 {
		s.t.Errorf("overbooked: %v", over)
	}
}

// endLingering ends the pods that are terminating, as their grace period would.
func (s *scene) endLingering() {
	s.t.Helper()
	pods, err := s.Client.CoreV1().Pods(s.namespace).List(s.ctx, metav1.ListOptions{})
	s.must(err)
	for _, pod := range pods.Items {
		if pod.DeletionTimestamp != nil {
			s.must(s.Client.CoreV1().Pods(s.namespace).Delete(s.ctx, pod.Name, metav1.DeleteOptions{GracePeriodSeconds: new(int64)}))
		}
	}
}

func TestAVictimsReplacementLeavesTheRoomToThePreemptor(t *testing.T) {
	t.Parallel()
	for _, victimsLinger := range []bool{false, true} {
		t.Run(fmt.Sprint("victims linger: ", victimsLinger), func(t *testing.T) {
			s := newScene(t, sandbox.Grid(abc, nil, 3, 4)...)
			small := s.app("small", 3, 200)
			if victimsLinger {
				lingering(&small.Spec.Template)
			}
			s.deploy(s.app("large", 3, 3500))
			before := s.deploy(small)
			s.expectShape("before the agents", before.PerNode(), 2, 2, 2)
			evictions := s.countEvictions()

			s.daemonSet("agent", 400, critical)

			s.until("three replacements to be bound", func() bool {
				isNew := func(pod *v1.Pod) bool { return isBound(pod) && before.PerNode()[pod.Spec.NodeName] == 0 }
				return len(s.layout().App("small").Where(isNew).Pods) == 3 || evictions() > 3
			})
			if victimsLinger {
				s.endLingering()
			}
			if got := evictions(); got > 3 {
				t.Fatalf("%d evictions, want 3", got)
			}
			s.awaitBound("agent", 9)
			s.expectShape("per zone", s.settle().App("small").PerZone(), 1, 1, 1)
			s.expectNoOverbooking()
		})
	}
}

// nominate plays another scheduler that preempts for a pod, or gives that up.
func (s *scene) nominate(pod *v1.Pod, node string) {
	s.t.Helper()
	_, err := s.Client.CoreV1().Pods(s.namespace).Patch(s.ctx, pod.Name, types.MergePatchType,
		fmt.Appendf(nil, `{"status":{"nominatedNodeName":%q}}`, node), metav1.PatchOptions{}, "status")
	s.must(err)
}

func TestNominationsAreHonouredByPriority(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*scene, *v1.Pod){
		"withdrawn": func(s *scene, nominee *v1.Pod) { s.nominate(nominee, "") },
		"deleted": func(s *scene, nominee *v1.Pod) {
			s.must(s.Client.CoreV1().Pods(s.namespace).Delete(s.ctx, nominee.Name, metav1.DeleteOptions{}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, sandbox.Node("only", "", "", 4))
			nominee := s.pod("nominee", 3000, under("elsewhere"))
			s.nominate(nominee, "only")

			equal := s.await(s.pod("equal", 2000))
			s.expectText(failure(equal), "1 node(s) had their room promised to a pod of another scheduler")
			s.nodeOf(s.pod("small", 500))
			s.nodeOf(s.pod("urgent", 1500, s.urgent()))

			// Were the pod not woken, it would wait out the queue's five minutes.
			end(s, nominee)
			s.nodeOf(equal)
		})
	}
}

func TestPreemptionStopsWhereTheOtherSchedulerRefillsTheRoom(t *testing.T) {
	t.Parallel()
	s := newScene(t, sandbox.Node("only", "", "", 4))
	s.pod("first", 3000, under("elsewhere"), on("only"), lingering)
	second := s.pod("second", 3000, under("elsewhere"))
	evictions := s.countEvictions()
	s.must(s.Deploy(s.ctx, s.app("web", 1, 3000, s.urgent())))
	s.until("the first eviction", func() bool { return len(s.layout().App("first").Pods) == 0 })

	// This plays a scheduler that always wins the race for the freed room.
	s.must(s.Client.CoreV1().Pods(s.namespace).Bind(s.ctx, &v1.Binding{ObjectMeta: second.ObjectMeta, Target: v1.ObjectReference{Name: "only"}}, metav1.CreateOptions{}))
	s.endLingering()

	s.until("the pod to give up, or preempt again", func() bool {
		return evictions() > 1 || strings.Contains(failure(&s.layout().App("web").Pods[0]), "that scheduler refilled the room")
	})
	if got := evictions(); got != 1 {
		t.Errorf("%d evictions, want 1", got)
	}
}

func TestAPodWaitsOnlyForRoomThatIsContested(t *testing.T) {
	t.Parallel()
	s := newScene(t, sandbox.Node("only", "", "", 4))
	urgent := s.urgent()
	s.pod("bystander", 500, on("only"))
	waits := func() int { return s.metric(s.scheduler, "spreadpack_waits_total", nil) }
	before := waits()

	s.nodeOf(s.pod("alone", 500))
	s.pod("too-large", 3500, under("nobody"))
	s.pod("tiny", 100, under("nobody"))
	s.nodeOf(s.pod("beside-them", 500))
	if got := waits() - before; got != 0 {
		t.Fatalf("%d waits, want none", got)
	}

	// This one's scheduler never comes. The wait must end, with nobody preempted.
	s.until("a pod to arrive within its rival's head start", func() bool {
		start := time.Now()
		rival := s.pod("rival", 2000, under("nobody"))
		s.catchUp()
		patient := s.pod("patient", 2000, urgent)
		s.nodeOf(patient)
		if waits() > before || time.Since(start) < booking.HeadStart {
			return true
		}
		// The machine stalled for the whole head start, so this try shows nothing.
		for _, pod := range []*v1.Pod{rival, patient} {
			s.must(s.Client.CoreV1().Pods(s.namespace).Delete(s.ctx, pod.Name, metav1.DeleteOptions{GracePeriodSeconds: new(int64)}))
		}
		return false
	})
	if got := waits() - before; got != 1 {
		t.Errorf("%d waits, want 1", got)
	}
	s.expectCounts("pods", s.layout().PerNode(), map[string]int{"only": 4})
	if failed := s.events("FailedScheduling", 0); len(failed) > 0 {
		t.Errorf("FailedScheduling: %s", failed[0].Message)
	}
}

func mountingData(t *v1.PodTemplateSpec) {
	t.Spec.Volumes = []v1.Volume{{Name: "data", VolumeSource: v1.VolumeSource{PersistentVolumeClaim: &v1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}}}}
}

// slowClaim creates a claim whose volume is made only when the test calls provide.
func (s *scene) slowClaim(name string) (selectedNode func() string, provide func()) {
	s.t.Helper()
	class, err := s.Client.StorageV1().StorageClasses().Create(s.ctx, &storagev1.StorageClass{
		ObjectMeta:  metav1.ObjectMeta{GenerateName: "slow-"},
		Provisioner: "example.com/slow", VolumeBindingMode: ptr.To(storagev1.VolumeBindingWaitForFirstConsumer),
	}, metav1.CreateOptions{})
	s.must(err)
	s.deleteAfterwards(s.Client.StorageV1().StorageClasses(), class.Name)
	size, modes := v1.ResourceList{v1.ResourceStorage: resource.MustParse("1Gi")}, []v1.PersistentVolumeAccessMode{v1.ReadWriteOnce}
	claims := s.Client.CoreV1().PersistentVolumeClaims(s.namespace)
	claim, err := claims.Create(s.ctx, &v1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       v1.PersistentVolumeClaimSpec{StorageClassName: &class.Name, AccessModes: modes, Resources: v1.VolumeResourceRequirements{Requests: size}},
	}, metav1.CreateOptions{})
	s.must(err)

	selectedNode = func() (node string) {
		s.until("a node to be chosen for the claim", func() bool {
			claim, err := claims.Get(s.ctx, name, metav1.GetOptions{})
			s.must(err)
			node = claim.Annotations[volumehelper.AnnSelectedNode]
			return node != ""
		})
		return node
	}
	provide = func() {
		_, err := s.Client.CoreV1().PersistentVolumes().Create(s.ctx, &v1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: class.Name}, Spec: v1.PersistentVolumeSpec{
			StorageClassName: class.Name, Capacity: size, AccessModes: modes,
			ClaimRef:               &v1.ObjectReference{Namespace: s.namespace, Name: name, UID: claim.UID},
			PersistentVolumeSource: v1.PersistentVolumeSource{CSI: &v1.CSIPersistentVolumeSource{Driver: "slow.example.com", VolumeHandle: class.Name}},
		}}, metav1.CreateOptions{})
		s.must(err)
		s.deleteAfterwards(s.Client.CoreV1().PersistentVolumes(), class.Name)
	}
	return selectedNode, provide
}

func TestRoomThatIsTakenWhileAVolumeIsMadeIsGivenUp(t *testing.T) {
	t.Parallel()
	s := newScene(t, sandbox.Grid([]string{"a"}, nil, 2, 4)...)
	selectedNode, provide := s.slowClaim("data")
	lost := s.metric(s.scheduler, "spreadpack_room_lost_total", nil)
	db := s.pod("db", 3000, mountingData)
	first := selectedNode()

	s.nodeOf(s.pod("intruder", 2000, under(stock), func(t *v1.PodTemplateSpec) { t.Spec.NodeSelector = map[string]string{v1.LabelHostname: first} }))
	s.catchUp()
	provide()

	if node := s.nodeOf(db); node == first {
		t.Errorf("the pod was bound to %s all the same", node)
	}
	if got := s.metric(s.scheduler, "spreadpack_room_lost_total", nil) - lost; got != 1 {
		t.Errorf("room was lost %d times, want 1", got)
	}
}

// The placeholders have our schedulerName, as the docs advise.
func TestReplicasThatPreemptPlaceholdersSpread(t *testing.T) {
	t.Parallel()
	s := newScene(t, sandbox.Grid(abc, nil, 3, 4)...)
	spare := s.priority(-10)
	// The stock order takes the youngest victims, which here are all in zone c.
	for _, zone := range abc {
		s.deploy(s.app("placeholder-"+zone, 3, 3000, spare, noTenant, lingering, inOnly(zone)))
	}
	evictions := s.countEvictions()

	s.must(s.Deploy(s.ctx, s.app("web", 3, 3000)))
	s.until("three placeholders to be preempted", func() bool {
		return evictions() == 3 && len(s.layout().Where(isBound).Pods) == 6
	})
	s.endLingering()

	s.expectShape("per zone", s.awaitBound("web", 3).PerZone(), 1, 1, 1)
	s.expectNoOverbooking()
}

func TestPreemptionPutsPrioritiesAboveTheFormula(t *testing.T) {
	t.Parallel()
	s := newScene(t, sandbox.Grid([]string{"a", "b"}, nil, 2, 4)...)
	cheap, dear := s.priority(-20), s.priority(-10)
	for node, priority := range map[string]func(*v1.PodTemplateSpec){"a-1": cheap, "a-2": cheap, "b-1": dear, "b-2": dear} {
		s.pod("on-"+node, 3000, priority, noTenant, on(node))
	}

	s.expectCounts("per zone", s.deploy(s.app("web", 2, 3000)).App("web").PerZone(), map[string]int{"a": 2})
}
