package faults

import (
	"fmt"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/spreadpack/spreadpack/internal/rebalance/plan"
	"github.com/spreadpack/spreadpack/test/internal/sandbox"
)

// renew renews a lease every 10 seconds, as a kubelet does. It returns after some time, or when the test ends.
func (s *scene) renew(lease types.NamespacedName, length time.Duration) {
	for end := time.Now().Add(length); time.Now().Before(end) && s.ctx.Err() == nil; pass(10 * time.Second) {
		patch := fmt.Appendf(nil, `{"spec":{"renewTime":%q}}`, time.Now().UTC().Format(metav1.RFC3339Micro))
		// It fails only when the test has ended.
		_, _ = s.Client.CoordinationV1().Leases(lease.Namespace).Patch(s.ctx, lease.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	}
}

// giveLease gives a node the lease of its kubelet. A node without one is taken to be alive.
func (s *scene) giveLease(node string) types.NamespacedName {
	s.t.Helper()
	_, err := s.Client.CoordinationV1().Leases(v1.NamespaceNodeLease).Create(s.ctx, &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: node}, Spec: coordinationv1.LeaseSpec{RenewTime: new(metav1.NowMicro()), LeaseDurationSeconds: new(int32(40))},
	}, metav1.CreateOptions{})
	s.must(err)
	return types.NamespacedName{Namespace: v1.NamespaceNodeLease, Name: node}
}

// The new pod of a node that has died goes on looking ready.
func TestTheOnlyReplicaStaysIfItsNewNodeDiesDuringTheProof(t *testing.T) {
	t.Parallel()
	for life := time.Second; life < plan.DefaultMinReady; life += 7 * time.Second {
		playCase(t, fmt.Sprint("after ", life), func(s *scene) {
			s.deploy("web", stock, 1)
			s.addZones("b")
			go s.renew(s.giveLease("b-1"), life)

			s.drain(noFault, "a-1").expectExit(1, "b-1 has not renewed its lease")

			s.expectZones("web", map[string]int{"a": 1})
			s.expectNoDip(0)
		})
	}
}

func TestADrainGoesOnOnceASilentNodeIsBack(t *testing.T) {
	t.Parallel()
	for silent, setUp := range map[string]func(*scene){
		// A move depends on the node of its new pod.
		"b-1": func(s *scene) { s.deploy("web", stock, 1) },
		// A restart depends on the node of the other replica.
		"a-2": func(s *scene) {
			s.must(s.AddNodes(s.ctx, sandbox.Node("a-2", "a", "", 4)))
			s.database("db", 2)
		},
	} {
		playCase(t, silent, func(s *scene) {
			setUp(s)
			s.addZones("b")
			lease := s.giveLease(silent)
			pass(20 * time.Second)
			drainer := s.drain(noFault, "a-1", "--allow=restart")

			drainer.awaitText(silent + " has not renewed its lease")
			s.expectNoDip(0)
			go s.renew(lease, longestRun)

			drainer.expectExit(0, "Empty, and cordoned: a-1")
		})
	}
}

// Kubelets cannot renew their leases during an outage, and take a while to do so after it.
func TestAnOutageDoesNotMakeARestartBlameASilentNode(t *testing.T) {
	t.Parallel()
	play(t, func(s *scene) {
		s.must(s.AddNodes(s.ctx, sandbox.Node("a-2", "a", "", 4)))
		s.database("db", 2)
		s.addZones("b")
		lease := s.giveLease("a-2")
		drainer := s.drain(outage(30*time.Second, writeOf(eviction, "db")), "a-1", "--allow=restart")

		pass(45 * time.Second)
		go s.renew(lease, longestRun)

		drainer.expectExit(0, "its claim lapsed", "restarted 1")
	})
}
