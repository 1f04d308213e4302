package diagnose

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/agnivade/levenshtein"
	coordinationv1 "k8s.io/api/coordination/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/utils/ptr"

	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/placement"
)

const (
	// clockSkew is how far the clocks of two lease holders may differ.
	clockSkew = time.Minute
	// longSilence is more than a running scheduler takes to look at a new pod.
	longSilence = 5 * time.Minute
)

// Schedulers knows which scheduler names are served.
type Schedulers struct {
	cluster *world.World
	leases  []*coordinationv1.Lease
	// answered is, by scheduler name, the newest pod that has been bound or rejected.
	answered map[string]*v1.Pod
	// unanswered is the pods that no scheduler has looked at.
	unanswered []*v1.Pod
	// now is the latest time in the snapshot. A file is older than the clock,
	// and a laptop's clock may differ from the cluster's.
	now time.Time
}

// FindSchedulers collects the evidence of which schedulers are running: the Leases, the newest pod that each
// scheduler has answered by setting its PodScheduled condition, and the pods that have had no answer.
func FindSchedulers(cluster *world.World) *Schedulers {
	s := &Schedulers{cluster: cluster, leases: world.All[*coordinationv1.Lease](cluster), answered: map[string]*v1.Pod{}}
	s.now = clockOf(s.leases)
	for _, pod := range world.All[*v1.Pod](cluster) {
		s.now = later(s.now, pod.CreationTimestamp.Time)
		_, condition := podutil.GetPodCondition(&pod.Status, v1.PodScheduled)
		switch newest := s.answered[pod.Spec.SchedulerName]; {
		case condition == nil:
			// A gated pod waits outside the queue, and so does one whose device claims are missing.
			waitsOutsideQueue := len(pod.Spec.SchedulingGates) > 0 || len(pod.Spec.ResourceClaims) > 0
			if pod.Spec.NodeName == "" && !placement.IsLeaving(pod) && !waitsOutsideQueue {
				s.unanswered = append(s.unanswered, pod)
			}
		case condition.Reason == v1.PodReasonSchedulingGated:
			// The API server sets this condition, so it is no sign of a scheduler.
		case newest == nil || newest.CreationTimestamp.Before(&pod.CreationTimestamp):
			s.answered[pod.Spec.SchedulerName] = pod
		}
	}
	return s
}

// Now returns the latest time in the snapshot.
func (s *Schedulers) Now() time.Time { return s.now }

// clockOf estimates the cluster's time from its Leases. Each Lease is renewed by its holder's clock, and some
// clock is often wrong. So the result is the latest renewal in kube-system or that of the median node, whichever
// is later. Other Leases count only if there are none of those.
func clockOf(leases []*coordinationv1.Lease) time.Time {
	var nodes []time.Time
	var trusted, others time.Time
	for _, lease := range leases {
		switch {
		case lease.Spec.RenewTime == nil:
		case lease.Namespace == v1.NamespaceNodeLease:
			nodes = append(nodes, lease.Spec.RenewTime.Time)
		case lease.Namespace == metav1.NamespaceSystem:
			trusted = later(trusted, lease.Spec.RenewTime.Time)
		default:
			others = later(others, lease.Spec.RenewTime.Time)
		}
	}
	slices.SortFunc(nodes, time.Time.Compare)
	if len(nodes) > 0 {
		trusted = later(trusted, nodes[(len(nodes)-1)/2])
	}
	if trusted.IsZero() {
		return others
	}
	return trusted
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// Unknown returns a cause if name is no profile, and no other scheduler shows
// any sign of serving it.
func (s *Schedulers) Unknown(name string) []Cause {
	_, known := s.cluster.Profile(name)
	hasLease := slices.ContainsFunc(s.leases, func(lease *coordinationv1.Lease) bool { return lease.Name == name })
	if known || s.answered[name] != nil || hasLease {
		return nil
	}
	served := sets.KeySet(s.answered)
	for _, profile := range s.cluster.Profiles {
		served.Insert(profile.Name)
	}
	fact := UnknownScheduler{Name: name, Known: sets.List(served)}
	// distance counts the edits between two names, or between their stems if that is less, so that "kube-scheduler"
	// is close to "default-scheduler".
	distance := func(other string) int {
		return min(levenshtein.ComputeDistance(name, other), levenshtein.ComputeDistance(stem(name), stem(other)))
	}
	// Suggest the closest known name, if it is close enough to be a typo.
	near := slices.MinFunc(fact.Known, func(a, b string) int { return cmp.Compare(distance(a), distance(b)) })
	if distance(near) <= 3 {
		fact.Near = near
	}
	return []Cause{{Type: "UnknownScheduler", Fact: fact}}
}

// stem returns the part of a scheduler's name that tells it from others. "kube-scheduler" and "default-scheduler"
// both give "default".
func stem(name string) string {
	name = strings.TrimSuffix(strings.ToLower(name), "-scheduler")
	if name == "kube" {
		return "default"
	}
	return name
}

// Unserved returns a cause if the scheduler name is unknown, or if there is evidence that its scheduler is not
// running. Otherwise it returns nil. The scheduler's Lease is the best evidence. Only where that says nothing does a
// pod count that the scheduler has long ignored.
func (s *Schedulers) Unserved(name string) []Cause {
	if causes := s.Unknown(name); causes != nil {
		return causes
	}
	profile, known := s.cluster.Profile(name)
	fact := SchedulerDown{Name: name, Ours: known && name != v1.DefaultSchedulerName, Stock: name == v1.DefaultSchedulerName}
	wanted := profile.Lease
	if !known {
		// Most schedulers name their lease after themselves.
		wanted = types.NamespacedName{Name: name}
	}
	lease, held := s.leaseOf(wanted)
	lacksLeases := s.cluster.Lacks("leases")
	switch {
	case held:
		return nil
	case known && s.runsAsTheOnlyScheduler():
		// One SpreadPack serves all profiles, under a lease that may have another name.
		return nil
	case lease != nil:
		// The lease exists, but has no holder or has expired.
		fact.Lease = types.NamespacedName{Namespace: lease.Namespace, Name: lease.Name}
		if ptr.Deref(lease.Spec.HolderIdentity, "") != "" && lease.Spec.RenewTime != nil {
			fact.For = s.now.Sub(lease.Spec.RenewTime.Time)
		}
	case fact.Ours && wanted.Name != "" && lacksLeases == "":
		// SpreadPack would have created its lease, and the snapshot would show it.
		fact.Lease = wanted
		fact.Missing = true
	default:
		// A missing lease proves nothing here, since managed clusters need not show the stock scheduler's. Look
		// for a pod that the scheduler has ignored instead.
		pod := s.ignoredBy(name)
		if pod == nil {
			if lacksLeases != "" {
				s.cluster.Note("Whether the schedulers are running is not known, because %s.", lacksLeases)
			}
			return nil
		}
		fact.Ignored = types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}
		fact.For = s.now.Sub(pod.CreationTimestamp.Time)
	}
	return []Cause{{Type: "SchedulerDown", Fact: fact}}
}

// runsAsTheOnlyScheduler reports whether a running SpreadPack serves default-scheduler too, as its annotation on
// that name's newest pod shows. It then holds one lease for all names, which may be its own or the stock one.
func (s *Schedulers) runsAsTheOnlyScheduler() bool {
	pod := s.answered[v1.DefaultSchedulerName]
	return pod != nil && pod.Annotations[placement.Annotation] != "" && slices.ContainsFunc(s.cluster.Profiles, func(p world.Profile) bool {
		_, held := s.leaseOf(p.Lease)
		return held
	})
}

// leaseOf returns the Lease of this name, or nil, and whether it is held. An empty namespace matches any. Of
// several matches, it prefers a Lease that is held.
func (s *Schedulers) leaseOf(name types.NamespacedName) (found *coordinationv1.Lease, held bool) {
	for _, lease := range s.leases {
		isInNamespace := name.Namespace == "" || lease.Namespace == name.Namespace
		if lease.Name != name.Name || !isInNamespace {
			continue
		}
		found = lease
		if s.isHeld(lease) {
			return lease, true
		}
	}
	return found, false
}

// isHeld reports whether the lease has a holder, and has been renewed within its duration, give or take clockSkew.
func (s *Schedulers) isHeld(lease *coordinationv1.Lease) bool {
	if ptr.Deref(lease.Spec.HolderIdentity, "") == "" || lease.Spec.RenewTime == nil {
		return false
	}
	duration := time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second
	return s.now.Sub(lease.Spec.RenewTime.Time) <= duration+clockSkew
}

// ignoredBy returns a pod that has waited longer than longSilence for a first answer from the named scheduler, or
// nil. A pod does not count if the scheduler has answered a newer pod, which shows that it was running.
func (s *Schedulers) ignoredBy(name string) *v1.Pod {
	var lastAnswer time.Time
	if pod := s.answered[name]; pod != nil {
		lastAnswer = pod.CreationTimestamp.Time
	}
	for _, pod := range s.unanswered {
		if pod.Spec.SchedulerName == name && s.now.Sub(pod.CreationTimestamp.Time) > longSilence && pod.CreationTimestamp.After(lastAnswer) {
			return pod
		}
	}
	return nil
}
