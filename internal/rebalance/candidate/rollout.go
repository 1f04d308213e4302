package candidate

import (
	"cmp"
	"slices"

	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/placement"
)

// Rollout judges the replacement of all of an owner's pods by a change to their template. It returns the permissions that
// this takes, and the first hold that stands against it. The owner must have a pod.
func (j *Judge) Rollout(id workload.ID) (Needs, Hold) {
	c := &Candidate{ID: id, Pods: slices.DeleteFunc(j.PodsOf(id), placement.IsReplaced), judge: j}
	needs := Needs{Consent: AllowRestart, EmptyDir: j.scratchVolumeOf(c.Pods[0])}
	// budget is how many pods the rollout may add, and may have unavailable. A controller of an unknown kind is taken to
	// replace one pod at a time, with no surge.
	budget := workload.Budget{Replicas: len(c.Pods), Unavailable: 1}
	if d := c.Deployment(); d != nil {
		budget = workload.BudgetOf(d)
	} else if set := c.statefulSet(); set != nil {
		budget.Unavailable = workload.BudgetOfSet(set).Unavailable
	}
	switch {
	// The rollout may take all pods down at once.
	case budget.MinAvailable() < 1:
		needs.Consent = AllowDowntime
	// A rollout that surges and keeps a pod available takes no consent, since its own strategy bounds how many are
	// unavailable.
	case budget.Surge > 0:
		needs.Consent = ""
	}
	for _, pod := range c.Pods {
		holds := []Hold{c.optOutHold(pod), j.restartVolumeHold(pod)}
		if budget.Surge > 0 {
			holds = append(holds, j.surgeVolumeHold(pod))
		}
		// label is set if a label on the pod or its namespace, and not the user's flag, decides the consent. One that allows
		// no restart forbids any unavailable pod, even in a rollout that takes no consent.
		if consent, label := j.consentFor(pod); label != "" && !consent.Includes(AllowRestart) && budget.Unavailable > 0 {
			holds = append(holds, Hold{ConsentWithheld, label})
		}
		if hold := cmp.Or(append(holds, j.permissionHold(pod, needs))...); hold.Holds() {
			return needs, hold
		}
	}
	return needs, Hold{}
}
