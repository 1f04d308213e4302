package render

import (
	"cmp"
	"maps"
	"slices"

	"github.com/spreadpack/spreadpack/internal/mark"
	"github.com/spreadpack/spreadpack/internal/phrase"
	"github.com/spreadpack/spreadpack/internal/rebalance"
)

// reasons says of each what it is and, where a user can end it, how.
var reasons = map[rebalance.Reason]struct{ what, fix string }{
	rebalance.NotADeployment:    {what: "Not of a Deployment"},
	rebalance.NotOptedIn:        {"Not placed by SpreadPack", "Set schedulerName in the pod template, as kubectl spreadpack opt-in does."},
	rebalance.CannotOptIn:       {what: "Cannot opt in"},
	rebalance.CannotSurge:       {"Its strategy allows no extra pod", "If two of its pods may run at once, use RollingUpdate with a maxSurge of 1 or more."},
	rebalance.CannotCreate:      {what: "A new pod would not start"},
	rebalance.Paused:            {what: "Its Deployment is paused"},
	rebalance.Critical:          {what: "Of system-critical priority"},
	rebalance.Volume:            {what: "Has a volume that a pod on another node could not share"},
	rebalance.LoneWithEmptyDir:  {"A lone replica with an emptyDir", `If its content may be lost, annotate the pod or its template with ` + rebalance.Switch + `: "true".`},
	rebalance.DeviceClaim:       {what: "Has a device claim"},
	rebalance.PodGroup:          {what: "In a pod group"},
	rebalance.OptedOut:          {what: "Asked to stay"},
	rebalance.StrictBudget:      {what: "Its disruption budget allows no disruption"},
	rebalance.TwoBudgets:        {"Under two disruption budgets", "Kubernetes evicts no such pod, not even for a drain. Keep one budget."},
	rebalance.AffinityRestsOnIt: {what: "A pod's required affinity rests on it"},
	rebalance.SelectedByHash:    {what: "Selected by its pod-template-hash"},
	rebalance.ScalesOnMemory:    {what: "Scales on memory, and so moves only for spread"},
	rebalance.NodeOutOfService:  {what: "Its node is out of service"},
	rebalance.ScaleDownDisabled: {what: "The cluster autoscaler may not remove the node"},
	rebalance.KarpentersNode:    {"Karpenter consolidates the node by itself", `To have SpreadPack pack it, label it ` + rebalance.Switch + `: "true".`},
	rebalance.RollingOut:        {what: "Rolling out"},
	rebalance.NotReady:          {what: "Not all of its replicas are ready"},
	rebalance.BeingMoved:        {what: "One of its pods is being moved"},
	rebalance.TooYoung:          {"Started too recently", "Wait, or lower --min-age."},
	rebalance.FailedLately:      {"A move failed in the last hour", "Wait, or remove the annotation " + mark.FailedAnnotation + " from its pod."},
	rebalance.Refused:           {what: "The API server has refused to hand a pod over"},
	rebalance.MovedEnough:       {what: "Moved often enough for one day"},
	rebalance.BudgetSpent:       {what: "Its disruption budget is already short of pods"},
	rebalance.QuotaSpent:        {"Its quota has no room for one more pod", "Raise the quota by one pod."},
	rebalance.NoPlace:           {"Could be spread further, but no node there would take a pod", "Add room in the zone or pool that it lacks, or look at its own rules."},
}

func withDetail(text, detail string) string {
	if detail == "" {
		return text
	}
	return text + " (" + detail + ")"
}

// A leftGroup is what stays for one reason.
type leftGroup struct {
	What, Count, Fix string
	Names            []string
}

func groupLeft(all []rebalance.Left) (groups []leftGroup) {
	byReason := map[rebalance.Reason][]rebalance.Left{}
	for _, l := range all {
		byReason[l.Reason] = append(byReason[l.Reason], l)
	}
	for _, reason := range slices.Sorted(maps.Keys(byReason)) {
		g := leftGroup{What: reasons[reason].what, Fix: reasons[reason].fix}
		var pods int
		for _, l := range byReason[reason] {
			pods += l.Pods
			g.Names = append(g.Names, withDetail(cmp.Or(l.Node, l.Workload.Namespace+"/"+l.Workload.Name), l.Detail))
		}
		if g.Count = phrase.Count(pods, "pod"); pods == 0 {
			g.Count = phrase.Count(len(g.Names), "node")
		}
		groups = append(groups, g)
	}
	return groups
}

func (p *printer) left(all []rebalance.Left) {
	if len(all) > 0 {
		p.heading(bold, "Left as it is")
	}
	for _, g := range groupLeft(all) {
		p.paragraph("  ", g.What+": "+g.Count)
		p.paragraph("    ", p.list(g.Names))
		p.fix("    ", do(g.Fix))
	}
}
