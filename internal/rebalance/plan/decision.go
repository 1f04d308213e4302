package plan

import (
	"cmp"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/rebalance/candidate"
)

// Way is how a pod leaves its node: by one of the methods, by waiting, or not at all.
type Way = candidate.Way

// The values of Way.
var (
	ByNewPodFirst = candidate.NewPodFirst.Way()
	ByRestart     = candidate.Restart.Way()
	ByEviction    = candidate.Evict.Way()
	// ByWaiting is for a pod that will end by itself, or that can be planned for only once something else has.
	ByWaiting Way = "Wait"
	Stays     Way = "Stay"
)

// A Decision is what a drain does about one pod.
type Decision struct {
	Owner workload.ID `json:"workload"`
	Pod   string      `json:"pod"`
	From  string      `json:"from"`
	Way   Way         `json:"method"`
	// To is only a forecast, unless SpreadPack can steer the new pod.
	To            string `json:"to,omitempty"`
	CostsZone     bool   `json:"costsZone,omitempty"`
	MayLandOnSpot bool   `json:"mayLandOnSpot,omitempty"`
	// Interrupts is the consent that the pod's restart takes, whether or not it has been given.
	// NoSurge is why it cannot move with the new pod first.
	Interrupts candidate.Consent `json:"interrupts,omitempty"`
	NoSurge    candidate.Hold    `json:"noTwin,omitzero"`
	// Fallback is the consent under which it is restarted, if its new pod never turns ready.
	Fallback candidate.Consent `json:"fallback,omitempty"`
	// IsForced is whether it goes for good, since it has no controller.
	IsForced bool `json:"forced,omitempty"`
	// Hold is why it waits or stays, and Flags is the flags that would end that.
	Hold  candidate.Hold `json:"hold,omitzero"`
	Flags []string       `json:"flags,omitempty"`

	// MayDropRequests is whether its workload has a Risk.
	MayDropRequests bool `json:"-"`

	// takes is how long its move is expected to last.
	takes time.Duration
}

// MayBeLag reports whether the pod may be held only because a controller has yet to catch up with a move.
func (d Decision) MayBeLag() bool {
	return d.Way == Stays && (d.Hold.MayBeLag() || d.NoSurge.MayBeLag())
}

// MayInterrupt reports whether the drain may take the pod away before it has a successor.
func (d Decision) MayInterrupt() bool {
	return d.Way != Stays && (d.Interrupts != "" || d.Fallback != "" || d.IsForced)
}

// A Shortage is the requests of the pods from one zone that fit no other node.
type Shortage struct {
	Zone string `json:"zone"`
	// Rule, if it is set, keeps them from the nodes that have the room.
	Rule string `json:"rule,omitempty"`
	Pods int    `json:"pods"`
	Amount
}

// shortagesOf adds up the requests of the pods that have found no room. There is one Shortage for each zone that they come
// from and each rule that keeps them out, in sorted order.
func shortagesOf(w *world.World, decisions []Decision) []Shortage {
	type cause struct{ zone, rule string }
	sums := map[cause]placement.Resources{}
	for _, decision := range decisions {
		if decision.Hold.Reason != candidate.NoRoom {
			continue
		}
		node := world.Get[*v1.Node](w, "", decision.From)
		pod := world.Get[*v1.Pod](w, decision.Owner.Namespace, decision.Pod)
		key := cause{zone: w.SpreadProfile("").Zone(node), rule: decision.Hold.Detail}
		sums[key] = sums[key].Plus(placement.RequestOf(w.Successor(pod)))
	}
	byZoneAndRule := func(a, b cause) int { return cmp.Or(cmp.Compare(a.zone, b.zone), cmp.Compare(a.rule, b.rule)) }
	shortages := []Shortage{}
	for _, key := range slices.SortedFunc(maps.Keys(sums), byZoneAndRule) {
		sum := sums[key]
		shortages = append(shortages, Shortage{Zone: key.zone, Rule: key.rule, Pods: int(sum.Pods), Amount: Amount{sum.MilliCPU, sum.Memory}})
	}
	return shortages
}
