package assess

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/spreadpack/spreadpack/internal/cluster/price"
	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/rebalance/candidate"
	"github.com/spreadpack/spreadpack/internal/rebalance/capacity"
	"github.com/spreadpack/spreadpack/internal/rebalance/plan"
)

// A Consent is what some further flags would save, beyond the report's own saving.
type Consent struct {
	Flags []string `json:"flags"`
	Saves Part     `json:"saves"`
	// IsProved is false if the cluster is so large that the figure comes from sums alone.
	IsProved bool `json:"proved"`
	// Interrupts lists the workloads that its drain or their opt-in would interrupt.
	Interrupts []Interruption `json:"interrupts"`
}

// An Interruption is a workload, and the consent that it takes to replace its pods.
type Interruption struct {
	workload.ID
	Consent candidate.Consent `json:"consent"`
}

// interruptionsOf returns the workloads that a drain's decisions or the opt-in rollouts would interrupt,
// sorted, and each with the strongest consent that either takes.
func interruptionsOf(decisions []plan.Decision, rollouts *optIns) []Interruption {
	consents := map[workload.ID]candidate.Consent{}
	raise := func(id workload.ID, consent candidate.Consent) {
		// Every consent includes the empty one, so a workload that is not interrupted gets no entry.
		if !consents[id].Includes(consent) {
			consents[id] = consent
		}
	}
	for _, decision := range decisions {
		raise(decision.Owner, decision.Interrupts)
	}
	for _, id := range rollouts.eligible {
		raise(id, rollouts.interrupts[id])
	}
	all := []Interruption{}
	for _, id := range slices.SortedFunc(maps.Keys(consents), workload.ID.Compare) {
		all = append(all, Interruption{id, consents[id]})
	}
	return all
}

// A Choice is one way to run the cluster, and what it takes to get there from today.
type Choice struct {
	// Flags is all that assess needs to print its commands, beside the prices and the scope.
	Flags []string `json:"flags"`
	// IsChosen marks the one that this report's commands lead to.
	IsChosen bool `json:"chosen"`
	// Part counts all its machines, and what they cost.
	Part
	Add []Addition `json:"add"`
	// IsProved is false if the cluster is so large that the figure comes from sums alone.
	IsProved   bool           `json:"proved"`
	Interrupts []Interruption `json:"interrupts"`
	// MayDropRequests lists the other workloads whose pods are replaced, and that lack a readiness probe or a preStop hook.
	MayDropRequests []workload.ID `json:"mayDropRequests"`
}

// An Addition is some new machines of one of today's kinds.
type Addition struct {
	InstanceType string `json:"instanceType"`
	Pool         string `json:"pool"`
	Zone         string `json:"zone"`
	// Like names a node of that kind.
	Like string `json:"like"`
	Part
}

// additionsOf groups the new machines of a proposal by their kind.
func (c *cluster) additionsOf(set *capacity.Proposal) []Addition {
	additions := []Addition{}
	// Bought has an offer once for each new machine, with equal offers next to each other, so Compact leaves one of
	// each kind.
	for _, offer := range slices.Compact(slices.Clone(set.Bought)) {
		var count int
		for _, bought := range set.Bought {
			if bought == offer {
				count++
			}
		}
		additions = append(additions, Addition{
			InstanceType: price.InstanceType(offer.Like),
			Pool:         c.profile.Policy.Pool(offer.Like),
			Zone:         c.profile.Zone(offer.Like),
			Like:         offer.Like.Name,
			Part:         Part{Nodes: count, Worth: c.worthOf(offer.Price * price.Hourly(count))},
		})
	}
	return additions
}

// choicesOf returns the rows of the report's table of choices, with the chosen row first. For each row that takes more
// consent than the user has given, it also returns what that consent would save over the chosen row.
func (c *cluster) choicesOf(m *menu) (choices []Choice, consents []Consent) {
	consents = []Consent{}
	for i, ch := range slices.Concat([]*choice{m.chosen}, m.consents, []*choice{m.withMore, m.forZone, m.tight}) {
		if ch == nil {
			continue
		}
		// After the chosen row, at 0, a row for another reserve is worth showing only if its cost differs. This also
		// keeps the chosen row from appearing twice, since it may be forZone or tight itself.
		isOtherReserve := i > 0 && (ch == m.forZone || ch == m.tight)
		if isOtherReserve && byCost(ch, m.chosen) == 0 {
			continue
		}
		row := c.choiceOf(ch, m.chosen)
		choices = append(choices, row)
		if slices.Contains(m.consents, ch) {
			saves := Part{Nodes: len(ch.set.Removable) - len(m.chosen.set.Removable), Worth: c.worthOf(m.chosen.set.Cost - ch.set.Cost)}
			consents = append(consents, Consent{Flags: ch.Flags(), Saves: saves, IsProved: row.IsProved, Interrupts: row.Interrupts})
		}
	}
	return choices, consents
}

// choiceOf returns the report's row for a choice. chosen is the choice that the report's commands lead to.
func (c *cluster) choiceOf(ch, chosen *choice) Choice {
	row := Choice{Flags: append([]string{}, ch.Flags()...), IsChosen: ch == chosen, IsProved: ch.trial != nil}
	if ch.addsNodes {
		row.Flags = append(row.Flags, "--add-nodes")
	}
	// The flag is left out only where assess would pick this reserve by default.
	if ch.reserve != chosen.reserve || c.options.Reserve != "" {
		row.Flags = append(row.Flags, "--reserve="+string(ch.reserve))
	}
	// If today's machines are too few, the row counts those that are missing too.
	set := ch.complete().set
	row.Part = Part{Nodes: machinesIn(set), Worth: c.worthOf(set.Cost)}
	row.Add = c.additionsOf(set)

	leaving, rollouts := c.replacementsOf(ch)
	row.Interrupts = interruptionsOf(leaving, rollouts)
	risky := ch.outlook.mayDropRequests(leaving, rollouts)
	// A workload that is listed as interrupted needs no second, weaker warning.
	for _, interruption := range row.Interrupts {
		risky.Delete(interruption.ID)
	}
	row.MayDropRequests = sortedIDs(risky)
	return row
}

// machinesIn counts the machines that a proposal keeps or adds. Kept has an entry for each of today's machines, kept or not.
func machinesIn(set *capacity.Proposal) int { return len(set.Kept) - len(set.Removable) + len(set.New) }

// replacementsOf returns what replaces pods on the way to a choice: the drain's decision for each pod that
// leaves its node, and the opt-in rollouts. Both come from the choice's trial, or are forecast if it has none.
func (c *cluster) replacementsOf(ch *choice) ([]plan.Decision, *optIns) {
	if ch.trial != nil {
		return ch.trial.drainage.Pods, ch.trial.optIns
	}
	kept := ch.complete().set.Kept
	leaving := slices.DeleteFunc(slices.Clone(ch.outlook.decisions), func(decision plan.Decision) bool { return kept[c.machines.Position(decision.From)] })
	return leaving, c.findOptIns(ch.scenario)
}

// mayDropRequests returns the workloads whose pods the drain or a rollout replaces, and that may drop requests meanwhile.
func (o *outlook) mayDropRequests(leaving []plan.Decision, rollouts *optIns) sets.Set[workload.ID] {
	replaced := sets.New(rollouts.eligible...)
	for _, decision := range leaving {
		replaced.Insert(decision.Owner)
	}
	risky := sets.New[workload.ID]()
	// The outlook has judged the pods of all nodes, and so also those that only a rollout replaces.
	for _, decision := range o.decisions {
		if decision.MayDropRequests && replaced.Has(decision.Owner) {
			risky.Insert(decision.Owner)
		}
	}
	return risky
}
