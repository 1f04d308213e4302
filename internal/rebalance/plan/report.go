package plan

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/spreadpack/spreadpack/internal/cluster/measure"
	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/rebalance/candidate"
)

// Report is a plan: its moves, the cluster's state before and after them, and what stays where it is.
type Report struct {
	Before State `json:"before"`
	After  State `json:"after"`
	// Moves is in an order in which each fits.
	Moves []Move `json:"moves"`
	Left  []Left `json:"left"`
	// Risks is the moved Deployments that may drop requests.
	Risks []candidate.Risk `json:"risks,omitempty"`
	// Open is the moves that were under way in the snapshot.
	Open []OpenMove `json:"open"`
	// CutShort is whether MaxMoves has left something undone.
	CutShort bool `json:"cutShort"`
	// Gains is all that the moves achieve. One move may serve two, but names only one.
	Gains []Gain `json:"-"`
	// Spare is the nodes that are empty after the moves, and that the cluster can do without.
	Spare []*v1.Node `json:"-"`
	// Rooms is what a drain's restarts will need, whether they are among the moves or still wait.
	Rooms []Room `json:"-"`
}

// State is the figures that a plan is judged by. Those of workloads count only the
// ones that it is about; the others are of the whole cluster.
type State struct {
	// Nodes is those in use. Bound is the fewest that could hold the requests, cover
	// the zones, and keep the pods that may never move.
	Nodes int `json:"nodes"`
	Bound int `json:"bound"`
	// InUse names them.
	InUse sets.Set[string] `json:"-"`
	Shortfall
	// Capacity is what the nodes in use have beside their agents, and Requested what
	// their other pods ask for. With nodes of mixed sizes these say more than a count.
	Capacity  Amount `json:"capacity"`
	Requested Amount `json:"requested"`
	// MixedSizes is whether the nodes in use differ in size.
	MixedSizes bool            `json:"mixedSizes"`
	Zones      measure.ZoneMap `json:"zones"`
}

// Shortfall counts the workloads whose replicas could lie further apart.
type Shortfall struct {
	ShortOfZones int `json:"shortOfZones"`
	ShortOfPools int `json:"shortOfPools"`
	OnOneNode    int `json:"onOneNode"`
}

// Add counts a workload under each way in which its spread falls short. Pods that run to an end, as a Job's do, do not
// stand in for one another, and so are not counted.
func (s *Shortfall) Add(w *measure.Workload) {
	if !w.IsLasting() {
		return
	}
	if w.Zones.IsShort(w.Up()) {
		s.ShortOfZones++
	}
	if w.Pools.IsShort(w.Up()) {
		s.ShortOfPools++
	}
	if w.IsOnOneNode() {
		s.OnOneNode++
	}
}

// Amount is CPU and memory.
type Amount struct {
	MilliCPU    int64 `json:"milliCPU"`
	MemoryBytes int64 `json:"memoryBytes"`
}

// A Gain is what some moves achieve together: a wider Workload, an empty Node, or a
// Node without Tenant.
type Gain struct {
	Traits
	Workload workload.ID `json:"workload,omitzero"`
	Node     string      `json:"node,omitempty"`
	Tenant   string      `json:"tenant,omitempty"`
}

// Move is the planned replacement of one pod by one on another node.
type Move struct {
	Owner workload.ID `json:"deployment"`
	// Pod is empty for one that an earlier move of the plan will have started.
	Pod  string `json:"pod,omitempty"`
	From string `json:"from"`
	To   string `json:"to"`
	Gain Gain   `json:"gain"`
	// IsRestart is whether the pod is evicted first. Its Owner may then be of any kind.
	IsRestart bool `json:"restart,omitempty"`

	// Workload is the Owner, or the label that joins it to others.
	Workload workload.ID      `json:"-"`
	Profile  string           `json:"-"`
	Method   candidate.Method `json:"-"`
	// IsReluctant is whether the plan knows that the target is.
	IsReluctant bool `json:"-"`
	// HasFallback is whether a restart follows if the new pod never turns ready.
	HasFallback bool `json:"-"`
	// Choices, in a drain, counts the nodes that the new pod may use.
	Choices int `json:"-"`
}

// moveBy returns a move of one of the candidate's pods, by the candidate's method. The caller names the pod.
func moveBy(c *candidate.Candidate, from, to string, gain Gain) Move {
	return Move{Owner: c.ID, From: from, To: to, Gain: gain, Method: c.Method, IsRestart: c.Method == candidate.Restart, Profile: c.Next.Spec.SchedulerName}
}

// OpenMove is a move that is already under way, as the mark on its old pod shows. To is empty if the mark cannot be read.
type OpenMove struct {
	Owner workload.ID `json:"deployment"`
	Pod   string      `json:"pod"`
	From  string      `json:"from"`
	To    string      `json:"to,omitempty"`
}

// Left is a Workload's pods that stay where they are, or a Node that is not emptied.
type Left struct {
	candidate.Hold
	Workload workload.ID `json:"workload,omitzero"`
	Pods     int         `json:"pods,omitempty"`
	Node     string      `json:"node,omitempty"`
}

// Due counts the moves that are left to do: the planned ones, and those under way that have yet to be finished.
func (r *Report) Due() int { return len(r.Moves) + r.UnderWay() }

// UnderWay counts the open moves that SpreadPack can finish. A move whose mark cannot be read is left to the user.
func (r *Report) UnderWay() int {
	return len(slices.DeleteFunc(slices.Clone(r.Open), func(open OpenMove) bool { return open.To == "" }))
}
