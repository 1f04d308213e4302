package assess

import (
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/spreadpack/spreadpack/internal/cluster/measure"
	"github.com/spreadpack/spreadpack/internal/cluster/simulate"
	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/rebalance/candidate"
	"github.com/spreadpack/spreadpack/internal/rebalance/keep"
	"github.com/spreadpack/spreadpack/internal/rebalance/plan"
)

// Report is what a cluster has, and what it would have. "After" is with the cheapest machines that
// will do, and "to survive" with the cheapest that have room for a zone's loss too.
type Report struct {
	// Cost is nil if no node has a price. Shares is the same figures as parts of today's.
	Cost   *Cost `json:"cost"`
	Shares Costs `json:"shares"`
	// EstimatedCost, if Cost is nil, is what today's machines would cost for an hour at the default rates.
	EstimatedCost float64 `json:"estimatedCost,omitempty"`
	// Choices begins with the one that the commands lead to.
	Choices []Choice `json:"choices"`
	// Nodes counts the nodes in use. CPU (millicores) and Memory (bytes) are what they can allocate.
	Nodes  Figures `json:"nodes"`
	CPU    Figures `json:"cpu"`
	Memory Figures `json:"memory"`
	// Groups is Nodes by pool and instance type.
	Groups []Group `json:"groups"`
	// AllNodes counts the empty nodes too.
	AllNodes int `json:"allNodes"`
	// IsShort is whether the pods or the reserve take more machines than the commands lead to. NodesToAdd counts those that a reserve lacks, if a number was found.
	IsShort    bool `json:"short"`
	NodesToAdd int  `json:"nodesToAdd"`

	// KeptFor says which reserve all that follows is about.
	KeptFor keep.Reserve `json:"keptFor"`
	// Removable lists the machines to give back, and Saving is their price, less that of any new ones that the drain counts on.
	Removable []string  `json:"removable"`
	Saving    Worth     `json:"saving"`
	Machines  []Machine `json:"machines"`
	// Add is the machines to get: those that are missing, or else those that the drain counts on. New lists the latter.
	Add []Addition `json:"add"`
	New []Machine  `json:"-"`
	// Unchecked lists the resources that could keep a node, and of which the snapshot says nothing.
	Unchecked []string `json:"unchecked,omitempty"`
	// MayLackPods is whether the snapshot may have only some namespaces.
	MayLackPods bool `json:"mayLackPods,omitempty"`
	// NeedsScheduler is the part of the saving which a drain alone would not gain, or nil.
	NeedsScheduler *Part `json:"needsScheduler"`
	// Reserve lists the kept nodes that end up empty, and wait for a loss.
	Reserve []string `json:"reserve"`
	// LowerBound is that of Bounds.WithStaying, for no reserve.
	LowerBound int    `json:"lowerBound"`
	Bounds     Bounds `json:"bounds"`
	// Consents is what more of them would save, and Pinned the nodes that a few pods keep.
	Consents []Consent `json:"consents"`
	Pinned   []Pinned  `json:"pinned"`
	// Peak is nil if no HorizontalPodAutoscaler can add a pod.
	Peak *Peak `json:"peak"`
	// PeakShare is Options.Peak.
	PeakShare float64 `json:"peakShare"`

	// NodeLoss and ZoneLoss are the workloads that one such loss would take down.
	NodeLoss Risk `json:"nodeLoss"`
	ZoneLoss Risk `json:"zoneLoss"`
	// Tied lists the workloads with a pod that no added node could take after a loss.
	Tied []workload.ID `json:"tied"`
	// OnlyZone is the zone of all nodes that take pods with no tolerations, if they are in one.
	OnlyZone string `json:"onlyZone,omitempty"`
	// Spot is nil if the cluster has no spot node.
	Spot *Spot `json:"spot,omitempty"`
	// Overcommitted and WithoutRequests are where packing by requests may promise too much.
	Overcommitted   []Overcommit  `json:"overcommitted,omitempty"`
	WithoutRequests []workload.ID `json:"withoutRequests,omitempty"`

	Drain Drain `json:"drain"`
	// Interrupts lists the workloads that the drain or their opt-in would interrupt.
	Interrupts []Interruption `json:"interrupts"`
	// MayDropRequests is that of the first Choice.
	MayDropRequests []workload.ID `json:"mayDropRequests"`
	// Dips lists the other workloads of OptIn whose own maxUnavailable lets their rollout be short of pods.
	Dips []workload.ID `json:"dips"`
	// Tenants lists the namespaces that get the tenant label.
	Tenants []string `json:"tenants"`
	// OptIn lists the workloads that would roll out, and Restarts counts their pods. Moves counts the
	// pods that a rebalance would move afterwards.
	OptIn    []workload.ID `json:"optIn"`
	Restarts int           `json:"restarts"`
	Moves    int           `json:"moves"`
	// Labelled lists the namespaces that opt in by their label. Their workloads roll out only with their next deploy.
	Labelled []string `json:"labelled,omitempty"`
	// Managed lists those of OptIn that Helm, Argo CD or Flux deploys.
	Managed []Managed `json:"managed,omitempty"`
	// Stuck is the workloads whose rollout would not finish, and that were left out.
	Stuck []simulate.Workload `json:"stuck"`
	Left  []plan.Left         `json:"left"`
	Maps  Maps                `json:"maps"`

	SchedulerName string `json:"schedulerName"`
	IsInstalled   bool   `json:"installed"`
	// LacksController is whether an autoscaler runs, and our controller does not.
	LacksController bool                  `json:"-"`
	Namespace       string                `json:"-"`
	Permissions     candidate.Permissions `json:"-"`
	// Architectures is those of the nodes that could run SpreadPack's image.
	Architectures []string `json:"-"`
	// IsTrial is true if the profile comes from --config, so the cluster's scheduler may lack it.
	IsTrial bool `json:"-"`
	// OptInMustWait is whether a rollout depends on where the drain puts the pods, which is only a forecast.
	OptInMustWait bool `json:"-"`
}

// IsTight reports whether the machines that are kept have no reserve in which rollouts could run side by side.
func (r *Report) IsTight() bool { return r.KeptFor != keep.ReserveZone || r.IsShort }

// Figures is one quantity at three stages. ToSurviveZoneLoss is nil with fewer than two zones.
type Figures struct {
	Now               int64  `json:"now"`
	After             int64  `json:"after"`
	ToSurviveZoneLoss *int64 `json:"toSurviveZoneLoss"`
}

// Group is the nodes of one pool and instance type.
type Group struct {
	Pool         string `json:"pool"`
	InstanceType string `json:"instanceType"`
	Figures
}

// Drain counts the pods that the drain would move with the new pod first, restart, or wait for.
type Drain struct {
	Moves    int `json:"moves"`
	Restarts int `json:"restarts"`
	Waits    int `json:"waits"`
	// LostZones lists the workloads that their own scheduler would then have in fewer zones.
	LostZones []workload.ID `json:"lostZones"`
}

// noteDrain sums up a drain's decisions in r.Drain.
func (r *Report) noteDrain(decisions []plan.Decision) {
	byWay := map[plan.Way]int{}
	lost := sets.New[workload.ID]()
	for _, decision := range decisions {
		byWay[decision.Way]++
		if decision.CostsZone {
			lost.Insert(decision.Owner)
		}
	}
	r.Drain = Drain{Moves: byWay[plan.ByNewPodFirst], Restarts: byWay[plan.ByRestart], Waits: byWay[plan.ByWaiting], LostZones: sortedIDs(lost)}
}

// Maps is where the pods are, and would be.
type Maps struct {
	Now   measure.ZoneMap `json:"now"`
	After measure.ZoneMap `json:"after"`
}

// noteLeft records the workloads that the rebalance would not move. Where the planner says only that a workload
// has not opted in, or is no Deployment, the reason why it could not opt in says more, and takes its place.
func (r *Report) noteLeft(left []plan.Left, passedOver map[workload.ID]candidate.Hold) {
	r.Left = left
	for i, entry := range left {
		isVague := entry.Reason == candidate.NotOptedIn || entry.Reason == candidate.NotADeployment
		if hold := passedOver[entry.Workload]; isVague && hold.Holds() {
			r.Left[i].Hold = hold
		}
	}
}
