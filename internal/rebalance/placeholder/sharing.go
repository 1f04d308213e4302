package placeholder

import (
	"cmp"
	"math"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/spreadpack/spreadpack/internal/cluster/measure"
	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/rebalance/keep"
)

// piecesOfANode limits a placeholder that stands for several pods to a quarter of a node. Larger
// placeholders would fit few gaps, and smaller ones would be too many.
const piecesOfANode = 4

// A displaced is a pod that would need room elsewhere if its zone were lost.
type displaced struct {
	*workloadRules
	// zone is the zone that the pod runs in now.
	zone    string
	request placement.Resources
	// maxShared is the size up to which a new placeholder may be enlarged to take this pod too.
	maxShared placement.Resources
}

// workloadRules says where the displaced pods of one workload may run.
type workloadRules struct {
	*rules
	// reach has the existing nodes that the pods could use, and zones the zones that they could use.
	reach *keep.Group
	zones []string
}

// noMachine is the machine of a placeholder that has no node.
const noMachine = -1

// A share is one placeholder of the reserve, and the displaced pods that count on its room. Only one zone
// is lost at a time, so 2 CPUs in zone c can serve both 2 CPUs of pods from zone a and 2 from zone b.
type share struct {
	room
	// pod is the existing placeholder. It is nil for a new placeholder, which can still be enlarged.
	pod *v1.Pod
	// machine is the position of the placeholder's node among the machines, or noMachine.
	machine int
	// taken has, for each zone that may be lost, the requests of that zone's pods that count on this placeholder.
	taken map[string]placement.Resources
}

// admits reports whether a displaced pod could count on this placeholder, if the placeholder had the given size.
func (s *share) admits(pod *displaced, size placement.Resources) bool {
	// Room in the pod's own zone would be lost with the pod.
	if s.zone == pod.zone {
		return false
	}
	// A placeholder with other node rules will do if it is on a node that the pod can use, and only CPU and memory matter.
	isOnUsableNode := s.machine != noMachine && len(s.otherResources)+len(pod.otherResources) == 0 && pod.reach.Has(s.machine)
	if s.kind != pod.kind && !isOnUsableNode {
		return false
	}
	return size.Covers(s.taken[pod.zone].Plus(pod.request))
}

// findDisplaced returns the pods that the reserve must hold room for. It leaves out pods that cannot leave their
// zone, pods that request nothing, and pods that run to completion, which would make nodes come and go.
func findDisplaced(r *Reading) (pods []*displaced) {
	profile := r.World.SpreadProfile("")
	byWorkload := map[*measure.Workload]*workloadRules{}
	for _, pod := range r.Machines.Displaced() {
		node := r.Machines.Nodes[pod.On]
		zone := profile.Zone(node)
		if zone == "" || !pod.CanLeave(zone) || !pod.Workload.IsLasting() {
			continue
		}
		// The rules are worked out once for each workload, from the first of its pods.
		if byWorkload[pod.Workload] == nil {
			// These are the zones that both the workload and this pod can use. "" stands for nodes with no zone.
			zones := pod.Workload.Reach.Domains(measure.ZonesOf(profile)).Intersection(pod.Zones).Delete("")
			// In a rollout, the pods that replace the lost ones will soon be of the newest revision.
			newest := workload.Newest(pod.Workload.Pods)
			byWorkload[pod.Workload] = &workloadRules{rules: rulesOf(newest, node, &profile), reach: pod.Reach, zones: sets.List(zones)}
		}
		rules := byWorkload[pod.Workload]
		// A placeholder that this pod shares with others may grow only to a fraction of the pod's node.
		nodeSize := r.Measured.Room(node)
		maxShared := placement.Resources{MilliCPU: nodeSize.MilliCPU / piecesOfANode, Memory: nodeSize.Memory / piecesOfANode, Pods: rules.maxPods()}
		if pod.Request.MilliCPU+pod.Request.Memory > 0 || len(rules.otherResources) > 0 {
			pods = append(pods, &displaced{workloadRules: rules, zone: zone, request: pod.Request, maxShared: maxShared})
		}
	}
	return pods
}

// A sharing gives each displaced pod room in one of the reserve's placeholders.
type sharing struct {
	memory *memory
	shares []*share
	// load has, by zone, the requests of the displaced pods and the placeholders there.
	load map[string]placement.Resources
	// total is the requests of all displaced pods. It is the scale on which CPU and memory are compared.
	total placement.Resources
}

// share assigns each displaced pod to a placeholder in another zone, and uses the given placeholders before
// it plans new ones. It returns the new placeholders, and the given placeholders that no pod was assigned to.
func (r *reserve) share(placeholders []*v1.Pod) (newRooms []*room, unused []*v1.Pod) {
	sh := r.newSharing(placeholders)
	for _, pod := range r.displaced {
		s := sh.shareFor(pod)
		if s != nil {
			s.taken[pod.zone] = s.taken[pod.zone].Plus(pod.request)
		}
	}
	for _, s := range sh.shares {
		switch {
		case s.pod == nil:
			newRooms = append(newRooms, &s.room)
		case len(s.taken) == 0:
			unused = append(unused, s.pod)
		}
	}
	return newRooms, unused
}

// newSharing returns a sharing of the existing placeholders in which no pod is assigned yet.
func (r *reserve) newSharing(placeholders []*v1.Pod) *sharing {
	sh := &sharing{memory: r.round.memory, load: map[string]placement.Resources{}}
	for _, pod := range r.cheapestFirst(placeholders) {
		s := r.existingShare(pod)
		sh.shares = append(sh.shares, s)
		sh.load[s.zone] = sh.load[s.zone].Plus(placement.RequestOf(pod))
	}
	for _, pod := range r.displaced {
		sh.load[pod.zone] = sh.load[pod.zone].Plus(pod.request)
		sh.total = sh.total.Plus(pod.request)
	}
	// zoneFor compares zones by the largest share that their load is of any resource in total. Only CPU and memory are
	// to count, so make the share of pods all but zero.
	sh.total.Pods = math.MaxInt64
	return sh
}

// existingShare returns the share for an existing placeholder, with all of its room still free.
func (r *reserve) existingShare(placeholder *v1.Pod) *share {
	at := placeOf(placeholder)
	s := &share{pod: placeholder, machine: noMachine, taken: map[string]placement.Resources{}}
	s.room = room{rules: &rules{kind: at.kind, otherResources: otherResourcesOf(placeholder)}, zone: at.zone, size: placement.RequestOf(placeholder)}
	// The placeholder is one pod, but may stand for many.
	s.size.Pods = s.maxPods()
	if world.Get[*v1.Node](r.round.World, "", placeholder.Spec.NodeName) != nil {
		s.machine = r.round.Machines.Position(placeholder.Spec.NodeName)
	}
	return s
}

// shareFor returns the placeholder that is to hold room for the pod. It prefers one that has the room already, then
// enlarges one that is yet to be created, and only then adds another. It returns nil if the pod can use no zone but its own.
func (sh *sharing) shareFor(pod *displaced) *share {
	// Covers is a quick first test, which spares most calls of admits.
	hasRoom := func(s *share) bool { return s.size.Covers(pod.request) && s.admits(pod, s.size) }
	if i := slices.IndexFunc(sh.shares, hasRoom); i >= 0 {
		return sh.shares[i]
	}
	zone, found := sh.zoneFor(pod)
	if !found {
		return nil
	}
	canBeEnlarged := func(s *share) bool { return s.pod == nil && s.zone == zone && s.admits(pod, pod.maxShared) }
	i := slices.IndexFunc(sh.shares, canBeEnlarged)
	if i < 0 {
		i = len(sh.shares)
		sh.shares = append(sh.shares, &share{room: room{rules: pod.rules, purpose: Reserve, zone: zone}, machine: noMachine, taken: map[string]placement.Resources{}})
	}
	s := sh.shares[i]
	// The size is the most that any one lost zone needs of the placeholder, and not the sum over the zones.
	needed := s.taken[pod.zone].Plus(pod.request)
	enlarged := placement.Resources{MilliCPU: max(s.size.MilliCPU, needed.MilliCPU), Memory: max(s.size.Memory, needed.Memory), Pods: s.maxPods()}
	sh.load[zone] = sh.load[zone].Plus(enlarged.Minus(s.size))
	s.size = enlarged
	return s
}

// zoneFor chooses the zone in which to add room for a pod, and returns false if the pod can use no zone but its own.
// It prefers a zone that is not paused, and then the least loaded, since the reserve is smallest when all zones end up equally large.
func (sh *sharing) zoneFor(pod *displaced) (string, bool) {
	zones := slices.DeleteFunc(slices.Clone(pod.zones), func(zone string) bool { return zone == pod.zone })
	if len(zones) == 0 {
		return "", false
	}
	return slices.MinFunc(zones, func(a, b string) int {
		return cmp.Or(
			sh.pauseRank(place{a, pod.kind})-sh.pauseRank(place{b, pod.kind}),
			cmp.Compare(sh.load[a].ShareOf(sh.total), sh.load[b].ShareOf(sh.total)),
		)
	}), true
}

// pauseRank is 1 for a paused place and 0 for any other, so that paused places sort last.
func (sh *sharing) pauseRank(p place) int {
	if sh.memory.isPaused(p) {
		return 1
	}
	return 0
}
