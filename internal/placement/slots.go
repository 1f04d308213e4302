package placement

import (
	"cmp"
	"math"
	"slices"
	"strconv"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// A Slot numbers a ReplicaSet's pods within one zone, from 0. As a negative
// deletion cost it makes a scale-down remove every zone's highest slots first,
// and so each zone's last replica last.
type Slot int32

// DeletionCost returns the value of the pod-deletion-cost annotation.
func (s Slot) DeletionCost() string { return strconv.Itoa(-int(s)) }

// A zoneSlot is a slot in a zone, real or stand-in.
type zoneSlot struct {
	zone *zoneView
	slot Slot
}

// FreeSlot returns the lowest slot that the pod's ReplicaSet does not use in the
// node's zone, and false if the pod has no ReplicaSet. Other revisions do not
// count even where they are peers: costs are compared within a ReplicaSet.
func (v *View) FreeSlot(id NodeID) (Slot, bool) {
	if v.pod.revision == notReplicaSet {
		return 0, false
	}
	zone := v.slotZone(id)
	slot := firstSlot(zone)
	for v.uses(zone, slot) {
		slot++
	}
	return slot, true
}

// HoldSlot counts a slot for a pod that has been given the node but does not
// carry the annotation yet. The hold ends when SetNode finds the pod annotated,
// or gone from the node.
func (x *Index) HoldSlot(id NodeID, pod types.UID, slot Slot) {
	x.nodes[id].hold(pod, slot)
}

func (n *node) hold(pod types.UID, slot Slot) {
	if n.held == nil {
		n.held = map[types.UID]Slot{}
	}
	n.held[pod] = slot
}

// slotOf returns the slot that a pod's annotation gives it, and whether it has
// one. A pod with no cost, or a positive one, outlasts every higher slot just as
// slot 0 does, so it counts as that.
func slotOf(pod *v1.Pod) (Slot, bool) {
	text, annotated := pod.Annotations[v1.PodDeletionCost]
	if !annotated {
		return 0, false
	}
	cost, err := strconv.ParseInt(text, 10, 32)
	if err != nil || cost > 0 {
		return 0, true
	}
	return Slot(min(-cost, math.MaxInt32)), true
}

func (v *View) readSlots() {
	if v.pod.revision == notReplicaSet {
		return
	}
	tallies := v.index.census.tallies[v.pod.owner]
	v.slots = make(map[zoneSlot]struct{}, len(tallies))
	for _, t := range tallies {
		if t.revision == v.pod.revision {
			v.slots[zoneSlot{v.slotZone(t.node), t.slot}] = struct{}{}
		}
	}
	for used := range v.slots {
		if used.slot > firstSlot(used.zone) && !v.uses(used.zone, used.slot-1) {
			used.zone.hasGap = true
		}
	}
}

// firstSlot keeps slot 0 from unlabelled nodes, so that a pod there never
// outlasts the last replica of a real zone.
func firstSlot(zone *zoneView) Slot { return Slot(bit(zone.unknown)) }

func (v *View) uses(zone *zoneView, slot Slot) bool {
	_, used := v.slots[zoneSlot{zone, slot}]
	return used
}

// Renumber closes the gaps in the slots of a ReplicaSet's pods, and keeps their
// order. It leaves out a pod whose cost is the user's, and all pods if none has a slot.
func (v *View) Renumber(pods []*v1.Pod) map[*v1.Pod]Slot {
	if !slices.ContainsFunc(pods, hasOurCost) {
		return nil
	}
	pods = slices.Clone(pods)
	slices.SortFunc(pods, func(a, b *v1.Pod) int {
		slotA, _ := slotOf(a)
		slotB, _ := slotOf(b)
		return cmp.Or(cmp.Compare(slotA, slotB), cmp.Compare(a.Name, b.Name))
	})
	slots, taken := map[*v1.Pod]Slot{}, map[*zoneView]Slot{}
	for _, pod := range pods {
		id, known := v.Lookup(pod.Spec.NodeName)
		if _, hasCost := slotOf(pod); !known || hasCost && !hasOurCost(pod) {
			continue
		}
		zone := v.slotZone(id)
		slots[pod] = firstSlot(zone) + taken[zone]
		taken[zone]++
	}
	return slots
}

// hasOurCost cannot tell a slot from a negative cost that a user has put in its place.
func hasOurCost(pod *v1.Pod) bool {
	cost, err := strconv.Atoi(pod.Annotations[v1.PodDeletionCost])
	return err == nil && cost <= 0 && pod.Annotations[Annotation] != ""
}
