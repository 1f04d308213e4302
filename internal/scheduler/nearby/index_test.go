package nearby

import (
	"fmt"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/spreadpack/spreadpack/internal/testing/generate"
)

func TestTheIndexDoesNotGrowWithEveryKeyThatASelectorHasUsed(t *testing.T) {
	var nodes []fwk.NodeInfo
	var selectors []map[string]string
	for i := range 3 * maxKeys {
		pod := generate.Pod(fmt.Sprint("p", i), "job", "1", "", 100)
		pod.Labels = map[string]string{fmt.Sprint("job-", i): "yes"}
		node := framework.NewNodeInfo(pod)
		node.SetNode(generate.Node(fmt.Sprint("n", i), "a", "blue"))
		nodes, selectors = append(nodes, node), append(selectors, pod.Labels)
	}
	var f finder

	// The second round asks for keys that have been forgotten.
	for range 2 {
		for i, labels := range selectors {
			term := v1.PodAffinityTerm{LabelSelector: &metav1.LabelSelector{MatchLabels: labels}}
			if got := f.syncedIndex(nodes).selectedBy([]v1.PodAffinityTerm{term}, "default").among(nodes); len(got) != 1 || got[0] != nodes[i] {
				t.Fatalf("%v selects %v; want only n%d", labels, got, i)
			}
			if keys := len(f.index.podsByLabel); keys > maxKeys+1 {
				t.Fatalf("the index counts pods by %d keys", keys)
			}
		}
	}
}
