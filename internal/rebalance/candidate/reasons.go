package candidate

import (
	"github.com/spreadpack/spreadpack/internal/move"
	"github.com/spreadpack/spreadpack/internal/placement"
)

// Reason is the kind of a Hold. The values stand in JSON, and so are part of the API.
type Reason string

// A trait says how a reason comes to an end.
type trait uint8

const (
	// lasts is until someone changes a workload or a node. Only such a reason raises a plan's lower bound on nodes.
	lasts trait = 1 << iota
	// passes is for a state of the moment, with no sign of when it will be over.
	passes
	// mayEnd is soon, if all goes well, and ends is for sure.
	mayEnd
	ends

	// The rest go with one of those. See the methods of Hold.
	lags
	noSurge
	byFlag
)

const (
	loseData = `If its content may be lost, annotate the pod or its template with ` + placement.Switch + `: "true".`
	runAgain = "Run this again once that is over."
)

// This is the one table of reasons: the name, how it ends, what it is and, where a user can end it, how.
var (
	// The workload.
	NotADeployment    = define("NotADeployment", lasts|noSurge, "Not of a Deployment", "")
	NotOptedIn        = define("NotOptedIn", lasts, "Not placed by SpreadPack", "Set schedulerName in the pod template, as kubectl spreadpack opt-in does.")
	CannotOptIn       = define("CannotOptIn", lasts, "Cannot opt in", "")
	CannotSurge       = define("CannotSurge", lasts|noSurge, "Its strategy allows no extra pod", "If two of its pods may run at once, use RollingUpdate with a maxSurge of 1 or more.")
	CannotCreate      = define("CannotCreate", lasts, "A new pod would not start", "")
	UnknownController = define("UnknownController", lasts, "Its controller is not known, and might not make it again", "If the controller is gone, delete the pod.")
	Paused            = define("Paused", lasts, "Its Deployment is paused", "")
	OtherRevision     = define("OtherRevision", lasts, "Would come back at another revision", "Finish the StatefulSet's update, or take it back.")
	RollingOut        = define("RollingOut", passes, "Rolling out", "Finish the rollout, or take it back.")
	NotReady          = define("NotReady", passes|lags, "Not all of its replicas are ready", "")
	ShortOfPods       = define("ShortOfPods", mayEnd, "Its workload has more or fewer pods than it wants", runAgain)
	Starting          = define("Starting", ends, "Another pod is still starting", "")
	CrashedLately     = define("CrashedLately", mayEnd, "Another pod has crashed in the last 10 minutes", "Run this again once that has run for 10 minutes.")
	BeingMoved        = define("BeingMoved", ends, "One of its pods is being moved", "")
	AwaitsTurn        = define("AwaitsTurn", ends, "Another pod of its namespace is being restarted", "")

	// The pod.
	Critical          = define("Critical", lasts, "Of system-critical priority", "")
	DeviceClaim       = define("DeviceClaim", lasts, "Has a device claim", "")
	PodGroup          = define("PodGroup", lasts, "In a pod group", "")
	OptedOut          = define("OptedOut", lasts, "Asked to stay", "")
	AffinityRestsOnIt = define("AffinityRestsOnIt", lasts, "A pod's required affinity rests on it", "")
	SelectedByHash    = define("SelectedByHash", lasts|noSurge, "Selected by its pod-template-hash", "")
	TooYoung          = define("TooYoung", passes, "Started too recently", "Wait, or lower --min-age.")
	RunsToAnEnd       = define("RunsToAnEnd", ends, "Runs to an end, as a Job's pod does", "")
	Terminating       = define("Terminating", ends, "Is terminating", "")
	StuckTerminating  = define("StuckTerminating", lasts, "Has not ended, though its grace period is over",
		"Look at its finalizers, and whether its node's kubelet runs. To leave it behind, pass --skip-wait-for-delete-timeout=60.")

	// Its data.
	Volume           = define("Volume", lasts|noSurge, "Has a volume that a pod on another node could not share", "")
	LocalVolume      = define("LocalVolume", lasts, "Has a volume on the node itself", "If that is a hostPath that it can do without, annotate the pod or its template with "+placement.Switch+`: "true".`)
	UnknownClaim     = define("UnknownClaim", lasts, "Has a claim that is not known", "A snapshot needs pvc and pv.")
	SharedDisk       = define("SharedDisk", lasts, "Shares a single-node disk with another pod", "")
	EmptyDir         = define("EmptyDir", lasts|byFlag, "Would lose its emptyDir", loseData)
	LoneWithEmptyDir = define("LoneWithEmptyDir", lasts|byFlag, "A lone replica with an emptyDir", loseData)

	// Consent.
	NeedsRestart    = define("NeedsRestart", lasts|byFlag, "Can only be restarted, while another replica serves", "")
	NeedsDowntime   = define("NeedsDowntime", lasts|byFlag, "Can only be restarted, and no other replica would serve", "")
	NoController    = define("NoController", lasts|byFlag, "No controller would make it again", "Delete the pod when it has done its work.")
	ConsentWithheld = define("ConsentWithheld", lasts, "A label does not allow the restart that it needs", "To allow it, set the label to restart, or for a drain of a lone replica to downtime.")
	NotInPlan       = define("NotInPlan", lasts, "Now needs a restart, which the first plan did not name", "Run this again, and read the new plan.")

	// Budgets and quotas.
	StrictBudget     = define("StrictBudget", lasts, "Its disruption budget allows no disruption", "")
	TwoBudgets       = define("TwoBudgets", lasts, "Under two disruption budgets", "Kubernetes evicts no such pod, not even for a drain. Keep one budget.")
	BudgetBroken     = define("BudgetBroken", passes, "Kubernetes cannot work out its disruption budget, and so evicts none of its pods", "Narrow the budget's selector to the Deployment's own pods.")
	BudgetSpent      = define("BudgetSpent", passes|lags, "Its disruption budget is already short of pods", "")
	BudgetRecovering = define("BudgetRecovering", mayEnd, "Its disruption budget is spent on a pod that is being replaced", runAgain)
	BudgetClosed     = define("BudgetClosed", mayEnd, "An operator keeps its disruption budget closed", "See the operator's own steps for a node's maintenance.")
	QuotaSpent       = define("QuotaSpent", passes|lags|noSurge, "Its quota has no room for one more pod", "Raise the quota by one pod.")

	// Earlier moves.
	FailedLately   = define("FailedLately", passes, "A move failed in the last hour", "Wait, or remove the annotation "+move.FailedAnnotation+" from its pod.")
	HoldsLease     = define("HoldsLease", passes|noSurge, "A new pod does not turn ready while this one holds a lease", "")
	MovedPodFailed = define("MovedPodFailed", passes, "A pod that was moved in the last hour has failed", "")
	RestartFailed  = define("RestartFailed", passes, "A restart has failed", "")
	Denied         = define("Refused", passes, "The API server has denied its move", "")

	// What holds back only packing.
	ScalesOnMemory        = define("ScalesOnMemory", lasts, "Scales on memory, and so moves only for spread", "")
	LoneWithLocalTraffic  = define("LoneWithLocalTraffic", lasts, "A lone replica behind externalTrafficPolicy: Local, which moves only for spread", "Run a second replica, or use the policy Cluster.")
	RestartsOnlyForSpread = define("RestartsOnlyForSpread", lasts, "Needs a restart, and so moves only for spread", "")
	MovedEnough           = define("MovedEnough", passes, "Moved often enough for one day, and so moves only for spread", "")

	// Its node.
	NodeOutOfService  = define("NodeOutOfService", lasts, "Its node is out of service", "")
	ScaleDownDisabled = define("ScaleDownDisabled", lasts, "The cluster autoscaler may not remove the node", "")
	KarpentersNode    = define("KarpentersNode", lasts, "Karpenter consolidates the node by itself", "To have SpreadPack pack it, select its NodePool in the plugin argument pool.pack.")
	NodeIsNeeded      = define("NodeIsNeeded", lasts, "The node is needed even if its pods could leave", "")
	VirtualNode       = define("VirtualNode", lasts, "Virtual nodes neither give nor take pods", "")

	// Where it would go.
	OtherOS           = define("OtherOS", lasts, "A node that might take it has another operating system", "Give it a nodeSelector for kubernetes.io/os.")
	OtherArchitecture = define("OtherArchitecture", lasts, "A node that might take it has another architecture", "Give it a nodeSelector for kubernetes.io/arch. If its image runs on both, evict it yourself.")
	LimitAboveNode    = define("LimitAboveNode", lasts, "The node that would take it is smaller than its memory limit", "If it never needs so much, lower the limit.")
	LastOnDemand      = define("LastOnDemand", lasts, "The node that would take it is spot, and it is its workload's last pod on an on-demand node", "")
	ToleratesCordon   = define("ToleratesCordon", lasts, "Tolerates the cordon, and would come back", "Narrow its tolerations, so that they leave out node.kubernetes.io/unschedulable.")
	NoOtherNode       = define("NoOtherNode", lasts, "No other node would take it, not even a new one like its own", "Look for a selector, an affinity rule, a volume or a device that ties it to this node.")
	OnlyJobs          = define("OnlyJobs", passes, "The node that would take it holds only Jobs' pods, and is about to be empty", "")
	NewPodsFail       = define("NewPodsFail", passes, "No target, because two moved pods have failed on it in the last hour", "")
	NoRoom            = define("NoRoom", passes|lags, "No other node has a place for it", "")
	RoomClaimed       = define("RoomClaimed", ends, "Its new pod might take the room that a restart needs", "")
	SurgeFitsNowhere  = define("TwinFitsNowhere", passes, "No node would take a second pod while the first runs", "")
	NoPlace           = define("NoPlace", passes, "Could be spread further, but no node there would take a pod", "Add room in the zone or pool that it lacks, or look at its own rules.")
)

type definition struct {
	traits    trait
	what, fix string
}

var reasons = map[Reason]definition{}

// define adds a reason to the table, with its traits and its words for the user, and returns its name.
func define(name Reason, traits trait, what, fix string) Reason {
	reasons[name] = definition{traits, what, fix}
	return name
}

// What describes the reason in words for the user.
func (r Reason) What() string { return reasons[r].what }

// Fix tells the user how to end the reason. It is empty if there is no advice.
func (r Reason) Fix() string { return reasons[r].fix }
