package placement

import (
	"cmp"
	"iter"
	"math"
	"slices"
	"strconv"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// A Slot numbers a ReplicaSet's pods within one zone, from 0. The pod in slot 2 gets
// the deletion cost -2. A scale-down removes the lowest costs first, so it removes
// each zone's last replica last.
//
// A zone has a gap if one of its slots is free while a higher slot is in use, as after the pod in slot 0 was deleted.
type Slot int32

// DeletionCost returns the value of the pod-deletion-cost annotation.
func (s Slot) DeletionCost() string { return strconv.Itoa(-int(s)) }

// FreeSlot returns the lowest slot that the pod's ReplicaSet does not use in the
// node's zone, and false if the pod has no ReplicaSet. Other revisions do not
// count even where they are peers: costs are compared within a ReplicaSet.
func (v *View) FreeSlot(id NodeID) (Slot, bool) {
	if v.pod.revision == notReplicaSet {
		return 0, false
	}
	zone := v.slotZone(id)
	return max(zone.freeSlot, firstSlot(zone)), true
}

// ReserveSlot counts a slot for a pod that has been given the node but does not
// carry the annotation yet. The reservation ends when SetNode finds the pod annotated,
// or gone from the node.
func (x *Index) ReserveSlot(id NodeID, pod types.UID, slot Slot) {
	x.nodes[id].reserve(pod, reservation{slot: slot, position: unseen})
}

// A reservation is a slot, and where its pod is in the node's list.
type reservation struct {
	slot     Slot
	position int
}

// unseen is the position of a pod that SetNode has yet to be given.
const unseen = -1

// SaveSlots returns a function that puts the reservations of the named nodes back as
// they are now. It is for a caller that shows SetNode a future which may never come.
// The next SetNode of those nodes must give all positions as changed.
func (x *Index) SaveSlots(names iter.Seq[string]) (restore func()) {
	saved := map[NodeID]map[types.UID]reservation{}
	for name := range names {
		if id, known := x.ids[name]; known {
			// SetNode makes a new map, so this one needs no copy.
			saved[id] = x.nodes[id].reserved
		}
	}
	return func() {
		for id, reserved := range saved {
			x.nodes[id].reserved = reserved
		}
	}
}

func (n *node) reserve(pod types.UID, held reservation) {
	if n.reserved == nil {
		n.reserved = map[types.UID]reservation{}
	}
	n.reserved[pod] = held
}

// slotOf returns the pod's slot, and whether the pod has a deletion cost. A pod with no
// cost or a positive one counts as slot 0, since it too outlasts every higher slot.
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

// readSlots finds each zone's lowest free slot among the pods of the pod's ReplicaSet, and whether that slot is a
// gap: a free slot below one that is in use, as a deleted pod leaves it. For example, a zone with the slots 0 and 2
// has a gap at 1. A zone with 0 and 1 has the free slot 2, and no gap. It also notes the lowest gap of all zones.
func (v *View) readSlots() {
	tallies := v.index.census.tallies[v.pod.owner]
	byZone := map[*zoneView][]Slot{}
	// Collect the slots in use by zone. The tallies are sorted by node, so the inner loop takes all of one node's,
	// and the map is used only once for each node. A pod with no ReplicaSet has no slots to collect.
	for i := 0; i < len(tallies) && v.pod.revision != notReplicaSet; {
		id := tallies[i].node
		zone := v.slotZone(id)
		used := byZone[zone]
		for ; i < len(tallies) && tallies[i].node == id; i++ {
			if tallies[i].revision == v.pod.revision {
				used = append(used, tallies[i].slot)
			}
		}
		byZone[zone] = used
	}
	v.lowestGap = noGap
	for zone, used := range byZone {
		zone.freeSlot = lowestFree(used, firstSlot(zone))
		// Nodes with no zone are meant to empty first, so a gap there does no harm.
		zone.hasGap = !zone.unknown && len(used) > 0 && slices.Max(used) > zone.freeSlot
		if zone.hasGap {
			v.lowestGap = min(v.lowestGap, zone.freeSlot)
		}
	}
}

const noGap Slot = math.MaxInt32

// IgnoreGaps is for a pod that will get no slot, and so cannot fill a gap. It must
// be called before any node is ranked.
func (v *View) IgnoreGaps() { v.lowestGap = noGap }

// pastGap returns the node's Rank.PastGap, which steers the pod to the zone with the lowest gap: a free slot below
// one that is in use. Lower is better, and the first case that applies decides.
//
// For example, zone a has the slots 1 and 2, and zone b has 0 and 1. A scale-down would empty a before b, so the new
// pod should go to a and take slot 0. The scheduler cannot renumber the pods that are already bound.
func (v *View) pastGap(id NodeID, terms Terms, grade Grade) Slot {
	const best, worst = 0, noGap
	zone := v.slotZone(id)
	switch {
	case v.lowestGap == noGap || !terms.Zone:
		// There is no gap to fill, or the node brings a new zone, which is at least as good.
		return best
	case zone.unknown:
		// Nodes with no zone label are meant to be emptied first, so their gaps do not matter.
		return worst
	case v.standIn && grade != Willing:
		// Each node counts as a zone here, and this one is reluctant. In a real zone a willing node could fill the gap,
		// but here the gap would force the pod onto this very node.
		return worst
	case zone.hasGap:
		// The zone with the lowest gap gets 0, and one whose gap is two slots higher gets 2.
		return zone.freeSlot - v.lowestGap
	case 0 < zone.freeSlot && zone.freeSlot < v.lowestGap:
		// This zone has, say, only slot 0, while the gap elsewhere is in slot 2. So this zone needs the pod as much.
		return best
	}
	return worst
}

// lowestFree returns the lowest slot, from first upwards, that is not in used. It needs no sorting, because n pods
// leave at least one of the first n+1 slots free.
func lowestFree(used []Slot, first Slot) Slot {
	isUsed := make([]bool, len(used)+1)
	for _, slot := range used {
		if i := int(slot - first); 0 <= i && i < len(isUsed) {
			isUsed[i] = true
		}
	}
	return first + Slot(slices.Index(isUsed, false))
}

// firstSlot returns the lowest slot that a zone gives out: 0, or 1 for the nodes with no zone label. So a pod on
// such a node never outlasts the last replica of a real zone.
func firstSlot(zone *zoneView) Slot { return Slot(bit(zone.unknown)) }

// Renumber returns new slots for a ReplicaSet's pods that close the gaps in each zone and keep the pods' order: 0,
// 2 and 5 become 0, 1 and 2. It leaves out a pod whose deletion cost a user has set, or whose node is unknown. It
// returns nil if no pod has a slot from SpreadPack.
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
	slots := map[*v1.Pod]Slot{}
	taken := map[*zoneView]Slot{}
	for _, pod := range pods {
		id, known := v.Lookup(pod.Spec.NodeName)
		_, hasCost := slotOf(pod)
		hasUsersCost := hasCost && !hasOurCost(pod)
		if !known || hasUsersCost {
			continue
		}
		zone := v.slotZone(id)
		slots[pod] = firstSlot(zone) + taken[zone]
		taken[zone]++
	}
	return slots
}

// hasOurCost reports whether the pod's deletion cost is a slot. A negative cost that a
// user has written over a slot looks the same.
func hasOurCost(pod *v1.Pod) bool {
	cost, err := strconv.Atoi(pod.Annotations[v1.PodDeletionCost])
	return err == nil && cost <= 0 && pod.Annotations[Annotation] != ""
}
