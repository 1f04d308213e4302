package spreadpack

import (
	"context"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	extenderv1 "k8s.io/kube-scheduler/extender/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/preemption"

	"github.com/spreadpack/spreadpack/internal/placement"
)

// candidates is the victims that would make room, by node.
type candidates = map[string]*extenderv1.Victims

// steered wraps the stock preemption. It changes which pods may preempt, which of the candidate nodes is chosen,
// and the message for a pod that a truce keeps from preempting (see booking.Ledger.MayEvict).
type steered struct {
	preemption.Interface
	plugin *plugin
}

// PodEligibleToPreemptOthers forbids preemption to the new pod of a move, and otherwise gives the stock answer.
//
// It also lets the ledger notice a preemption that was in vain. The stock answer is false while the pod's victims
// terminate, so a pod that has preempted and is eligible again did not get the room that they left. If another
// scheduler has refilled that room, the ledger starts a truce, during which the pod's workload preempts no pods of
// other schedulers. The pod is woken when the truce ends.
func (p steered) PodEligibleToPreemptOthers(ctx context.Context, pod *v1.Pod, nominatedNode *fwk.Status) (bool, string) {
	// Only the new pod of a move is steered to a node, or barred from one.
	if p.plugin.isSteered || len(p.plugin.barred) > 0 {
		return false, "not eligible, since the pod that it replaces still serves."
	}
	eligible, why := p.Interface.PodEligibleToPreemptOthers(ctx, pod, nominatedNode)
	if eligible {
		p.plugin.ledger.NoteNeedToPreempt(pod)
		p.plugin.wakeAfterTruce(ctx, pod)
	}
	return eligible, why
}

// cacheLag is longer than the scheduler's cache is usually behind the informer.
const cacheLag = time.Second

// wakeIfGone has the preemptor's pods tried again shortly, if the victim was deleted before it could be evicted.
// The queue ignores events for a pod while it preempts, so with no later deletion the pod would wait for five
// minutes.
func (pl *plugin) wakeIfGone(ctx context.Context, victim *v1.Pod, preemptor preemption.ExecutorPreemptor) {
	if pl.latest(victim) != nil {
		return
	}
	for _, pod := range preemptor.Pods() {
		pl.wakeAfter(ctx, pod, cacheLag)
	}
}

// OrderedScoreFuncs lets SpreadPack's ranks choose among candidates that cost the same.
func (p steered) OrderedScoreFuncs(ctx context.Context, victims candidates) []func(node string) int64 {
	present, err := p.plugin.handle.SnapshotSharedLister().NodeInfos().List()
	if err != nil || p.plugin.pod == nil {
		return nil
	}
	return stockOrderWith(p.plugin.levelsAfterPreemption(ctx, present, victims), victims)
}

// levelsAfterPreemption ranks the candidate nodes as they would be with their victims gone and the nominated pods
// placed. It returns a function that gives a candidate's level: 0 for the best rank, 1 for the next, and so on.
// present is the nodes as they are now.
func (pl *plugin) levelsAfterPreemption(ctx context.Context, present []fwk.NodeInfo, victims candidates) func(node string) int {
	refusedBy := pl.refusals.Nodes(pl.pod)
	view := pl.view(pl.pod, present, refusedBy)
	// future is the nodes as they would be after the preemption.
	future := slices.Clone(present)
	for i, node := range present {
		switch name := node.Node().Name; {
		case victims[name] != nil:
			future[i] = pl.afterPreemption(ctx, node, victims[name].Pods, pl.handle.NominatedPodsForNode(name))
		case view.CountsOthers():
			// This node is no candidate, so only those nominees matter that affect the ranks of other nodes, as peers do.
			// Counts says whether one pod does, and CountsOthers whether any pod could.
			nominees := slices.DeleteFunc(pl.handle.NominatedPodsForNode(name), func(n fwk.PodInfo) bool { return !view.Counts(n.GetPod()) })
			if len(nominees) > 0 {
				future[i] = withNominees{node, slices.Concat(node.GetPods(), pl.placedOn(name, nominees))}
			}
		}
	}
	// pl.view below reads future into the shared index. That drops the reserved slot (the deletion cost to come) of a victim
	// that is not yet bound. Restore it afterwards, since another candidate may be chosen and that victim spared.
	restoreSlots := pl.cluster.index.SaveSlots(maps.Keys(victims))
	defer restoreSlots()
	// restoreSlots works only if the next cycle reads all pods of these nodes again. forgetLast makes them all count as changed.
	defer pl.cluster.forgetLast()
	// The nodes need no restoring: each changed copy in future has a new generation, so the next cycle reads the real node again.
	view = pl.view(pl.pod, future, refusedBy)

	ranks := map[string]placement.Rank{}
	for name := range victims {
		id, _ := view.Lookup(name)
		ranks[name] = view.Rank(id)
	}
	order := distinct(slices.Collect(maps.Values(ranks)))
	return func(node string) int { return slices.Index(order, ranks[node]) }
}

// afterPreemption returns a copy of the node without the victims, and with the nominated pods. Those must count
// because replicas preempt one after another, long before the first of them is bound.
func (pl *plugin) afterPreemption(ctx context.Context, node fwk.NodeInfo, victims []*v1.Pod, nominees []fwk.PodInfo) fwk.NodeInfo {
	node = node.Snapshot()
	for _, nominee := range pl.placedOn(node.Node().Name, nominees) {
		node.AddPodInfo(nominee)
	}
	for _, victim := range victims {
		_ = node.RemovePod(klog.FromContext(ctx), victim) // A pod group has victims on other nodes too.
	}
	return node
}

// placedOn returns copies of the nominated pods with their NodeName set to node. It leaves out the pod that is
// being scheduled.
func (pl *plugin) placedOn(node string, nominees []fwk.PodInfo) (placed []fwk.PodInfo) {
	for _, nominee := range nominees {
		if pod := *nominee.GetPod(); pod.UID != pl.pod.UID {
			pod.Spec.NodeName = node
			placed = append(placed, &framework.PodInfo{Pod: &pod})
		}
	}
	return placed
}

// withNominees is a NodeInfo with nominated pods added to its list of pods, but not to its sums of requests.
// Adding those up is most of the work, and is not needed for a node that will not itself be ranked.
type withNominees struct {
	fwk.NodeInfo
	pods []fwk.PodInfo
}

func (n withNominees) GetPods() []fwk.PodInfo { return n.pods }

// GetGeneration returns a negative generation, which no real node has. So the index reads this copy, and reads the
// real node again in the next cycle.
func (n withNominees) GetGeneration() int64 { return unread - n.NodeInfo.GetGeneration() }
