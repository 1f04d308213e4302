package integration

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/spreadpack/spreadpack/internal/cli/render"
	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/testing/scenery"
	"github.com/spreadpack/spreadpack/test/internal/sandbox"
)

// sidecarPolicy stands in for a mesh's webhook.
const sidecarPolicy = `
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata: {name: mesh}
spec:
  reinvocationPolicy: Never
  matchConstraints:
    namespaceSelector: {matchLabels: {%q: "true"}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]
  mutations:
    - patchType: ApplyConfiguration
      applyConfiguration:
        expression: >
          Object{spec: Object.spec{
            containers: [Object.spec.containers{name: %q, image: %q, resources: Object.spec.containers.resources{requests: {"cpu": %q, "memory": %q}}}],
            volumes: [Object.spec.volumes{name: %q, emptyDir: Object.spec.volumes.emptyDir{}}]}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata: {name: mesh}
spec: {policyName: mesh}`

// A livedIn is a cluster of its own that runs scenery.LivedIn, and no SpreadPack.
type livedIn struct {
	*scene
	namespaces []string
}

func newLivedIn(t *testing.T, seed uint64) *livedIn {
	t.Helper()
	return newLivedInOf(t, scenery.LivedIn(seed))
}

func newLivedInOf(t *testing.T, declared scenery.Cluster) *livedIn {
	t.Helper()
	s := &livedIn{scene: ownScene(t, sandbox.Options{})}
	proxy, socket := scenery.Sidecar()
	asked := proxy.Resources.Requests
	s.shell("apply -f " + s.file(fmt.Sprintf(sidecarPolicy, scenery.SidecarLabel, proxy.Name, proxy.Image, asked.Cpu(), asked.Memory(), socket.Name)))
	s.label(s.namespace, scenery.SidecarLabel, "true")
	s.until("the mesh to take effect", func() bool {
		pod, err := s.Client.CoreV1().Pods(s.namespace).Create(s.ctx, &v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "try"}, Spec: template("try", 1).Spec},
			metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		s.must(err)
		return len(pod.Spec.Containers) == 2
	})

	var objects []*unstructured.Unstructured
	var nodes, pods int
	for _, object := range declared {
		switch object := object.(type) {
		case *v1.Node:
			s.must(s.AddNodes(s.ctx, object))
			nodes++
			continue
		case *v1.Namespace:
			s.namespaces = append(s.namespaces, object.Name)
		case *appsv1.Deployment:
			pods += int(*object.Spec.Replicas)
		case *appsv1.StatefulSet:
			pods += int(*object.Spec.Replicas)
		case *batchv1.Job:
			pods += int(*object.Spec.Parallelism)
		case *appsv1.DaemonSet:
			pods += nodes
		}
		objects = append(objects, s.asManifest(object))
	}
	s.must(s.CatchUp(s.ctx, stock))
	s.must(s.Apply(s.ctx, objects...))
	s.until(fmt.Sprint(pods, " pods to be ready"), func() bool { return len(s.everything().Where(podutil.IsPodReady).Pods) == pods })
	s.awaitBudgets()
	return s
}

func (s *scene) asManifest(object runtime.Object) *unstructured.Unstructured {
	kinds, _, err := scheme.Scheme.ObjectKinds(object)
	s.must(err)
	object.GetObjectKind().SetGroupVersionKind(kinds[0])
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	s.must(err)
	delete(fields, "status")
	return &unstructured.Unstructured{Object: fields}
}

// awaitBudgets returns once each has counted all its pods as healthy.
func (s *livedIn) awaitBudgets() {
	s.until("the budgets to be counted", func() bool {
		budgets, err := s.Client.PolicyV1().PodDisruptionBudgets(metav1.NamespaceAll).List(s.ctx, metav1.ListOptions{})
		s.must(err)
		return !slices.ContainsFunc(budgets.Items, func(b policyv1.PodDisruptionBudget) bool {
			return b.Status.ExpectedPods == 0 || b.Status.CurrentHealthy < b.Status.ExpectedPods
		})
	})
}

// everything returns the layout of all namespaces, without the pods that have finished.
func (s *livedIn) everything() sandbox.Layout {
	layout, err := s.Layout(s.ctx, s.namespaces...)
	s.must(err)
	return layout.Where(func(pod *v1.Pod) bool { return !workload.IsFinished(pod) })
}

func (s *livedIn) endJobs() {
	s.endPods(s.everything().Where(func(pod *v1.Pod) bool { return workload.Of(pod).Kind == workload.Job }).Pods)
}

// watchAll returns a function that ends the watch, and gives the fewest ready pods of each
// workload that has dipped, by namespace and name.
func (s *livedIn) watchAll() func() map[string]int {
	witnesses := map[string]*sandbox.Witness{}
	for _, namespace := range s.namespaces {
		var err error
		witnesses[namespace], err = s.Watch(s.ctx, namespace)
		s.must(err)
	}
	return func() map[string]int {
		fewest := map[string]int{}
		for namespace, witness := range witnesses {
			for app, ready := range s.testimony(witness).Fewest {
				fewest[namespace+"/"+app] = ready
			}
		}
		return fewest
	}
}

func TestALivedInClusterGivesBackSevenNodesInOneCommand(t *testing.T) {
	t.Parallel()
	s := newLivedIn(t, 1)
	nodes := []string{"a-compute-0", "b-compute-0", "c-compute-0", "a-small-0", "b-small-0", "c-small-0", "a-general-0"}
	before, dips := s.everything(), s.watchAll()

	drainer := s.drainer(append(nodes, "--allow=downtime", "--delete-emptydir-data", "-o=json")...)
	s.awaitLog(drainer, "[1/")
	s.endJobs()
	_, text, _ := strings.Cut(s.expectExit(drainer, 0), "{\n")

	var answer struct{ Report render.Draining }
	s.must(json.Unmarshal([]byte("{"+text), &answer))
	named := map[string]int{}
	for _, f := range answer.Report.Pods {
		if replicas := len(before.Where(func(pod *v1.Pod) bool { return workload.Of(pod) == f.Owner }).Pods); f.Interrupts != "" {
			named[f.Owner.Namespace+"/"+f.Owner.Name] = replicas - 1
		}
	}
	s.expectCounts("the fewest ready pods of the workloads that dipped", dips(), named)
	after := s.everything()
	for _, pod := range after.Pods {
		if !podutil.IsPodReady(&pod) || placement.IsMarked(&pod) || slices.Contains(nodes, pod.Spec.NodeName) && !placement.IsNodeAgent(&pod) {
			t.Errorf("%s/%s is on %q, and %s", pod.Namespace, pod.Name, pod.Spec.NodeName, pod.Status.Phase)
		}
	}
	t.Logf("%d pods; %d moved and %d restarted, of %d workloads", len(before.Pods), answer.Report.Result.Moved, answer.Report.Result.Restarted, len(named))
}
