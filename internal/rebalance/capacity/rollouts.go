package capacity

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
)

// findRollouts notes what each Deployment's next rollout needs. One whose pods have rules about other pods goes into
// n.rollouts, to be simulated in full. Any other only adds one surge pod to n.singles, unless it can remove an old pod first.
func (n *Needs) findRollouts() {
	for id, controller := range n.world.Controllers() {
		if _, isDeployment := controller.(*appsv1.Deployment); !isDeployment {
			continue
		}
		switch newPod := another(n.world, id); {
		case newPod == nil:
			// A Deployment without pods has nothing to roll out.
		case DependsOnOtherPods(newPod):
			n.rollouts = append(n.rollouts, id)
		case NeedsFreeRoom(n.world, id):
			n.singles = append(n.singles, Batch{newPod, 1, rolloutOf(id)})
		}
	}
}

// NeedsFreeRoom reports whether the workload is a Deployment whose rollout may need free room. It does not if it may
// remove an old pod first, and put the new one in its place.
func NeedsFreeRoom(w *world.World, id workload.ID) bool {
	d, isDeployment := w.ControllerOf(id).(*appsv1.Deployment)
	if !isDeployment {
		return false
	}
	// A rule about other pods may keep the new pod out of the old one's place.
	return workload.BudgetOf(d).Unavailable == 0 || slices.ContainsFunc(w.PodsOf(id), DependsOnOtherPods)
}

// rolloutOf returns the purpose, in words for the user, of the room that a workload's rollout needs.
func rolloutOf(id workload.ID) string { return "the next rollout of the " + id.String() }
