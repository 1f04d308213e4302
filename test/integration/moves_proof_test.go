package integration

import (
	"fmt"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/spreadpack/spreadpack/test/internal/sandbox"
)

func (s *scene) awaitLog(process *sandbox.Process, text string) {
	s.t.Helper()
	s.until("the log to have "+text, func() bool { return strings.Contains(process.Log(), text) || process.Exited() })
	s.expectText(process.Log(), text)
}

// report plays a kubelet that has news of a pod's container.
func (s *scene) report(pod *v1.Pod, status string) {
	s.t.Helper()
	_, err := s.Client.CoreV1().Pods(s.namespace).Patch(s.ctx, pod.Name, types.MergePatchType,
		fmt.Appendf(nil, `{"status":{"containerStatuses":[{"name":"app",%s}]}}`, status), metav1.PatchOptions{}, "status")
	s.must(err)
}

// restartedAfterCrash is a container with no readiness probe, whose pod is ready again at once.
const restartedAfterCrash = `"ready":true,"restartCount":1,"state":{"running":{}},"lastState":{"terminated":{"exitCode":3,"reason":"Error"}}`

func TestAPodThatFailsAfterItsMoveEndsItsDeploymentsMoves(t *testing.T) {
	t.Parallel()
	s := newScene(t, sandbox.Grid(abc, nil, 1, 4)...)
	s.deployIn("a", s.app("web", 3, 100))
	g := s.newGate()
	mover := g.mover()
	g.nextOf(mover, eviction).pass()
	// The move's last write is its Event.
	event := g.next(mover)
	s.report(&s.layout().On("b-1").Pods[0], restartedAfterCrash)
	event.pass()
	g.open()

	s.expectText(s.expectExit(mover, 1), "Moved 1 pod", "1 of the new pods failed", "moved in the last hour has failed")
	s.expectCounts("zones", s.settle().PerZone(), map[string]int{"a": 2, "b": 1})
}

func TestANodeOnWhichTwoNewPodsHaveFailedIsNoTarget(t *testing.T) {
	t.Parallel()
	s := newScene(t, sandbox.Grid([]string{"a", "b"}, nil, 1, 4)...)
	s.deployIn("a", s.app("w", 2, 100), s.app("x", 2, 100), s.app("y", 2, 100), s.app("z", 2, 100))
	defer s.Refuse("b-1", "SysctlForbidden")()
	witness := s.watch()

	log := s.expectExit(s.mover("--parallel=1"), 1)

	s.expectText(log, "the new pod has failed: SysctlForbidden: Pod was rejected", "undid 2 moves", "No target, because")
	if seen, err := witness.Testify(s.ctx); err != nil || seen.Dips > 0 || seen.Evicted > 0 {
		t.Errorf("the witness saw %+v, %v", seen, err)
	}
}

func TestAMoveSaysWhatItWaitsFor(t *testing.T) {
	t.Parallel()
	s, _ := oneMoveDue(t)
	defer s.Stall(s.namespace)()
	mover := s.mover()
	marked := s.awaitOpenMove()

	s.report(&s.layout().On("b-1").Pods[0], `"state":{"waiting":{"reason":"ImagePullBackOff","message":"no such tag"}}`)
	s.awaitLog(mover, "waiting: container app: ImagePullBackOff: no such tag")

	other := *s
	other.namespace = s.newNamespace()
	other.deployIn("a", other.app("api", 2, 100))
	s.awaitLog(other.mover("--parallel=1"), "waiting: as many moves are open as --parallel allows: those of "+s.namespace+"/"+marked.Name)

	s.expire(marked)
	s.expectText(s.expectExit(mover, 1), "not available by the deadline: container app: ImagePullBackOff")
}

func TestAPodWithAnEphemeralVolumeMoves(t *testing.T) {
	t.Parallel()
	s := newScene(t, sandbox.Grid([]string{"a", "b"}, nil, 1, 4)...)
	class, size := "scratch-"+s.namespace, v1.ResourceList{v1.ResourceStorage: resource.MustParse("1Gi")}
	modes := []v1.PersistentVolumeAccessMode{v1.ReadWriteOnce}
	s.shell("apply -f " + s.file(`{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: `+class+`}, provisioner: kubernetes.io/no-provisioner, volumeBindingMode: WaitForFirstConsumer}`))
	t.Cleanup(func() { s.must(s.Client.StorageV1().StorageClasses().Delete(s.ctx, class, metav1.DeleteOptions{})) })
	for i, zone := range []string{"a", "a", "b"} {
		volume, err := s.Client.CoreV1().PersistentVolumes().Create(s.ctx, &v1.PersistentVolume{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(class, "-", i)},
			Spec: v1.PersistentVolumeSpec{
				StorageClassName: class, AccessModes: modes, Capacity: size,
				PersistentVolumeSource: v1.PersistentVolumeSource{Local: &v1.LocalVolumeSource{Path: "/scratch"}},
				NodeAffinity: &v1.VolumeNodeAffinity{Required: &v1.NodeSelector{NodeSelectorTerms: []v1.NodeSelectorTerm{{
					MatchExpressions: []v1.NodeSelectorRequirement{{Key: v1.LabelTopologyZone, Operator: v1.NodeSelectorOpIn, Values: []string{zone}}},
				}}}},
			},
		}, metav1.CreateOptions{})
		s.must(err)
		t.Cleanup(func() {
			s.must(s.Client.CoreV1().PersistentVolumes().Delete(s.ctx, volume.Name, metav1.DeleteOptions{}))
		})
	}
	s.deployIn("a", s.app("web", 2, 100, func(t *v1.PodTemplateSpec) {
		t.Spec.Volumes = []v1.Volume{{Name: "scratch", VolumeSource: v1.VolumeSource{Ephemeral: &v1.EphemeralVolumeSource{
			VolumeClaimTemplate: &v1.PersistentVolumeClaimTemplate{Spec: v1.PersistentVolumeClaimSpec{
				StorageClassName: &class, AccessModes: modes, Resources: v1.VolumeResourceRequirements{Requests: size},
			}},
		}}}}
	}))

	s.expectText(s.rebalance("--delete-emptydir-data"), "Moved 1 pod")
	s.expectCounts("zones", s.settle().PerZone(), map[string]int{"a": 1, "b": 1})
}

func TestEveryRuleIsAskedAgainBeforeTheEviction(t *testing.T) {
	t.Parallel()
	for why, change := range map[string]func(s *scene, marked *v1.Pod){
		"karpenter.sh/do-not-disrupt": func(s *scene, marked *v1.Pod) { s.annotate(marked, "karpenter.sh/do-not-disrupt", "true") },
		"strategy: Recreate": func(s *scene, _ *v1.Pod) {
			_, err := s.Client.AppsV1().Deployments(s.namespace).Patch(s.ctx, "web", types.MergePatchType,
				[]byte(`{"spec":{"strategy":{"type":"Recreate","rollingUpdate":null}}}`), metav1.PatchOptions{})
			s.must(err)
		},
		`"web" not found`: func(s *scene, _ *v1.Pod) { s.shell("delete deployment web --cascade=orphan -n " + s.namespace) },
		"b-1 is cordoned": func(s *scene, _ *v1.Pod) { s.must(s.Cordon(s.ctx, "b-1", true)) },
	} {
		t.Run(why, func(t *testing.T) {
			s, _ := oneMoveDue(t)
			witness, release := s.watch(), s.Stall(s.namespace)
			mover := s.mover("--max-moves=1")

			change(s, s.awaitOpenMove())
			release()

			s.expectText(s.expectExit(mover, 1), "undone, because", why)
			s.until("the spare pod to go", func() bool { return len(s.layout().Pods) == 2 })
			s.expectCounts("zones", s.layout().PerZone(), map[string]int{"a": 2})
			if seen, err := witness.Testify(s.ctx); err != nil || seen.Dips > 0 || seen.Evicted > 0 {
				t.Errorf("the witness saw %+v, %v", seen, err)
			}
		})
	}
}

func TestNoPatchMayChangeAServingPodsSpec(t *testing.T) {
	t.Parallel()
	s, _ := oneMoveDue(t)
	policy := s.file(strings.ReplaceAll(`
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata: {name: NAME}
spec:
  reinvocationPolicy: Never
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: NAME}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [UPDATE]}]
  mutations:
    - patchType: JSONPatch
      jsonPatch: {expression: '[JSONPatch{op: "replace", path: "/spec/containers/0/image", value: "mirror.example.com/app:1"}]'}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata: {name: NAME}
spec: {policyName: NAME}`, "NAME", s.namespace))
	s.shell("apply -f " + policy)
	t.Cleanup(func() { s.shell("delete -f " + policy) })
	s.until("the policy to take effect", func() bool {
		pod, err := s.Client.CoreV1().Pods(s.namespace).Update(s.ctx, &s.layout().Pods[0], metav1.UpdateOptions{DryRun: []string{metav1.DryRunAll}})
		return err == nil && pod.Spec.Containers[0].Image != sandbox.Image
	})

	s.expectText(s.expectExit(s.mover(), 1), "not begun, because", "would change its spec")
	if changed := s.layout().Where(func(pod *v1.Pod) bool { return pod.Spec.Containers[0].Image != sandbox.Image }).Pods; len(changed) > 0 {
		t.Errorf("%s has another image", changed[0].Name)
	}
}
