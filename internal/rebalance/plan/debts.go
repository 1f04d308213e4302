package plan

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/move"
	"github.com/spreadpack/spreadpack/internal/rebalance/candidate"
)

// debtRecords has what a drain owes to workloads, as read before any of its plan is played. A debt is the number of
// healthy pods that a workload must have again after the drain has taken one away.
type debtRecords struct {
	// recorded has the debts that are noted on each node, by the node's name.
	recorded map[string][]move.Debt
	// unpaid has a decision for each workload whose recorded debt is still open.
	unpaid []Decision
	// possible has what each workload on the nodes would be owed if the drain took one of its pods away.
	possible map[workload.ID]move.Debt
	// dead marks the workloads with a pod that has gone down with one of the nodes.
	dead map[workload.ID]bool
	// restarting marks the workloads with a pod on the nodes whose restart has begun.
	restarting map[workload.ID]bool
}

// readDebts reads the debts that earlier drains have noted on the nodes, and finds which are still unpaid. A debt is the
// number of healthy pods that a workload must have again after a drain has taken one away. For the workloads of the given
// pods, it also works out what this drain would owe. It must run before the moves are simulated, since they change the pods.
func (e *emptier) readDebts(nodes []string, pods []*v1.Pod) (*debtRecords, error) {
	records := &debtRecords{recorded: map[string][]move.Debt{}, possible: map[workload.ID]move.Debt{}, dead: map[workload.ID]bool{}, restarting: map[workload.ID]bool{}}
	noteUnpaid := func(node string, debts []move.Debt) {
		for _, debt := range debts {
			owner := candidate.OwnerOf(debt)
			// The hold says why the debt is not paid yet, and is empty if it is paid.
			hold := e.judge.DebtHold(debt, nil)
			// A workload is listed once, even if several nodes owe it a pod.
			if hold.Holds() && !slices.ContainsFunc(records.unpaid, func(decision Decision) bool { return decision.Owner == owner }) {
				records.unpaid = append(records.unpaid, Decision{Owner: owner, From: node, Way: e.wayOf(hold), Hold: hold})
			}
		}
	}
	for _, node := range nodes {
		debts, err := move.DebtsOf(world.Get[*v1.Node](e.judge.World, "", node))
		if err != nil {
			return nil, err
		}
		records.recorded[node] = debts
		noteUnpaid(node, debts)
	}
	noteUnpaid("", e.options.DebtsOfGoneNodes)
	for id, pods := range workload.GroupBy(pods, workload.Of) {
		records.possible[id] = e.judge.DebtTo(id)
		records.dead[id] = slices.ContainsFunc(pods, e.judge.IsDead)
		records.restarting[id] = slices.ContainsFunc(pods, func(pod *v1.Pod) bool { return metav1.HasAnnotation(pod.ObjectMeta, move.ClaimAnnotation) })
	}
	return records, nil
}

// after returns the debts that each node must record before the decisions are carried out. A decision brings a debt if it
// may take a pod away before it has a successor. Those debts are added to r.recorded, which is the result.
func (r *debtRecords) after(decisions []Decision) map[string][]move.Debt {
	for _, decision := range decisions {
		// A forced pod has no controller, so no successor is owed for it.
		mayRestart := decision.MayInterrupt() && !decision.IsForced
		evictsDeadPod := decision.Way == ByEviction && r.dead[decision.Owner]
		if !mayRestart && !evictsDeadPod {
			continue
		}
		debts := r.recorded[decision.From]
		possible := r.possible[decision.Owner]
		i := slices.IndexFunc(debts, func(debt move.Debt) bool { return candidate.OwnerOf(debt) == decision.Owner })
		if i < 0 {
			r.recorded[decision.From] = append(debts, possible)
			continue
		}
		// The workload has a debt already. That never falls, since the workload may be short of pods by now. It rises if a
		// pod has turned ready since it was recorded, but not during a restart: an operator that migrates a pod has the
		// old one and its successor ready at once, and both would be counted.
		if !r.restarting[decision.Owner] {
			debts[i].Pods = max(debts[i].Pods, possible.Pods)
		}
	}
	return r.recorded
}
