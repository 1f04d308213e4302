// Package capacity finds what a cluster needs of its machines, and says whether some of them give it. Whatever
// empties a node or calls a loss safe asks here, so that all commands agree on what is needed.
//
// There are three ways to ask, which differ only in precision. Say that each of three zones has two nodes of 4 CPUs, and
// that five pods ask for 2.2 CPUs each. Sums says that five nodes survive the loss of a zone, since the three that may be left
// have 12 CPUs for 11. A Fit places the pods by their requests, and finds that a node holds only one. Prove
// has the real scheduler place them, and so also sees their rules. A Search proposes sets by sums, and learns from each proof that fails.
package capacity

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
)

// A Policy is the user's part in what is needed.
type Policy struct {
	// Pools is the most pools that a workload must be able to keep.
	Pools int
	// Peak is how far each HorizontalPodAutoscaler needs room towards its maxReplicas, from 0 to 1.
	Peak float64
	// RemoteStorage names further storage drivers that keep no data on the nodes.
	RemoteStorage []string
	// Coming is pods that the cluster knows nothing of yet.
	Coming []Batch
}

// Needs is what the machines that are kept must give.
type Needs struct {
	// Aside is the nodes that no other could stand in for.
	Aside Aside

	// lasting is pods that do not run yet, and must all fit at once. Each of singles must then fit by itself.
	lasting, singles []Batch
	// rollouts is the Deployments whose next rollout depends on where other pods are, and so must be played.
	rollouts []workload.ID
	// peak is all that the HorizontalPodAutoscalers may add. The policy's share of it is part of lasting.
	peak []Batch
	// minReplicas has the size at which such an autoscaler starts a workload that is at zero.
	minReplicas map[workload.ID]int

	world    *world.World
	machines *Machines
	policy   Policy
	demand   *demand
}

// Find works out what the cluster needs of the machines under a policy: room for the running pods and for later ones, and
// particular nodes. It leaves the world as it was.
func Find(ctx context.Context, m *Machines, p Policy) (*Needs, error) {
	n := &Needs{
		Aside: SetAside(m.world, m.measured, p.RemoteStorage), lasting: slices.Clone(p.Coming),
		world: m.world, machines: m, policy: p, demand: newDemand(m), minReplicas: map[workload.ID]int{},
	}
	n.demand.addWorkloads(m.measured.Workloads, p.Pools, func(*v1.Pod) bool { return true })
	// A cluster with no pods still needs a node.
	n.demand.keepSome("", 1, func(*v1.Node) bool { return true })
	n.keepForVolumes()
	n.keepForEntrances()
	n.keepSystemPools()
	return n, n.findLaterPods(ctx)
}
