package diagnose

import (
	"cmp"
	"fmt"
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

	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/snapshot"
	"github.com/spreadpack/spreadpack/internal/world"
)

// Types of Cause that no plugin gives.
const (
	// UnknownScheduler: nothing serves the pod's schedulerName.
	UnknownScheduler = "UnknownScheduler"
	// SchedulerDown: the name is right, but nobody holds that scheduler's lease.
	SchedulerDown = "SchedulerDown"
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
	// answered is, by scheduler name, the newest pod that has been bound or refused.
	answered map[string]*v1.Pod
	// unanswered is the pods that no scheduler has looked at.
	unanswered []*v1.Pod
	// now is the latest time in the snapshot. A file is older than the clock,
	// and a laptop's clock may differ from the cluster's.
	now time.Time
}

// FindSchedulers gathers the evidence.
func FindSchedulers(cluster *world.World) *Schedulers {
	s := &Schedulers{cluster: cluster, leases: world.All[*coordinationv1.Lease](cluster), answered: map[string]*v1.Pod{}}
	s.now = clockOf(s.leases)
	for _, pod := range world.All[*v1.Pod](cluster) {
		s.now = later(s.now, pod.CreationTimestamp.Time)
		_, condition := podutil.GetPodCondition(&pod.Status, v1.PodScheduled)
		switch newest := s.answered[pod.Spec.SchedulerName]; {
		case condition == nil:
			// A pod whose device claims are missing waits outside the queue.
			if pod.Spec.NodeName == "" && !placement.IsLeaving(pod) && len(pod.Spec.SchedulingGates)+len(pod.Spec.ResourceClaims) == 0 {
				s.unanswered = append(s.unanswered, pod)
			}
		case condition.Reason == v1.PodReasonSchedulingGated:
		case newest == nil || newest.CreationTimestamp.Before(&pod.CreationTimestamp):
			s.answered[pod.Spec.SchedulerName] = pod
		}
	}
	return s
}

// clockOf returns the time by the leases. Each is stamped by its holder's clock,
// and among many nodes or applications some clock is wrong.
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
	if slices.SortFunc(nodes, time.Time.Compare); len(nodes) > 0 {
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
	if _, known := s.cluster.Profile(name); known || s.answered[name] != nil ||
		slices.ContainsFunc(s.leases, func(lease *coordinationv1.Lease) bool { return lease.Name == name }) {
		return nil
	}
	served := sets.KeySet(s.answered)
	for _, profile := range s.cluster.Profiles {
		served.Insert(profile.Name)
	}
	cause := Cause{
		Type:   UnknownScheduler,
		Reason: fmt.Sprintf("no scheduler is named %q", name),
		Detail: "Known schedulers: " + List(sets.List(served)) + ".",
		Fix:    "Install that scheduler, or change schedulerName in the pod's template.",
	}
	distance := func(other string) int {
		return min(levenshtein.ComputeDistance(name, other), levenshtein.ComputeDistance(stem(name), stem(other)))
	}
	if near := slices.MinFunc(sets.List(served), func(a, b string) int { return cmp.Compare(distance(a), distance(b)) }); distance(near) <= 3 {
		cause.Fix = fmt.Sprintf("Did you mean %q? Correct schedulerName in the pod's template; a pod's own cannot be changed.", near)
	}
	return []Cause{cause}
}

// stem is the part of a scheduler's name that tells it from others.
func stem(name string) string {
	if name = strings.TrimSuffix(strings.ToLower(name), "-scheduler"); name == "kube" {
		return "default"
	}
	return name
}

// Unserved is Unknown, or else a cause if the scheduler is not running.
func (s *Schedulers) Unserved(name string) []Cause {
	if causes := s.Unknown(name); causes != nil {
		return causes
	}
	profile, known := s.cluster.Profile(name)
	lease, ours := profile.Lease, known && name != v1.DefaultSchedulerName
	if !known {
		// Most schedulers name their lease after themselves.
		lease = types.NamespacedName{Name: name}
	}
	detail, found := s.whyNotHeld(lease)
	lacksLeases := s.cluster.Lacks("leases")
	switch {
	case found:
	case ours && lease.Name != "" && lacksLeases == "":
		detail = "There is no lease " + lease.Name + ", so it is not installed, or has never started."
	default:
		// Managed clusters need not show the stock scheduler's lease.
		if detail = s.silence(name); detail == "" && lacksLeases != "" {
			s.cluster.Note("Whether the schedulers are running is not known, because %s.", lacksLeases)
		}
	}
	if detail == "" {
		return nil
	}
	fix := "Start that scheduler, or change schedulerName in the pod's template."
	if ours {
		fix = "Install it, or see why its pods are not ready: kubectl get pods -A -l " + snapshot.InstallSelector
	} else if known {
		fix = "Check kube-scheduler on the control plane."
	}
	return []Cause{{Type: SchedulerDown, Reason: fmt.Sprintf("the name %q is right, but that scheduler is not running", name), Detail: detail, Fix: fix}}
}

// whyNotHeld returns "" for a lease that is held. An empty namespace means any.
func (s *Schedulers) whyNotHeld(name types.NamespacedName) (why string, found bool) {
	for _, lease := range s.leases {
		if lease.Name != name.Name || name.Namespace != "" && lease.Namespace != name.Namespace {
			continue
		}
		why = fmt.Sprintf("Nobody holds the lease %s/%s.", lease.Namespace, lease.Name)
		if spec := lease.Spec; ptr.Deref(spec.HolderIdentity, "") != "" && spec.RenewTime != nil {
			age := s.now.Sub(spec.RenewTime.Time)
			if age <= clockSkew+time.Duration(ptr.Deref(spec.LeaseDurationSeconds, 0))*time.Second {
				return "", true
			}
			why += fmt.Sprintf(" It was last renewed at least %s ago.", age.Round(time.Second))
		}
	}
	return why, why != ""
}

// silence describes a pod that has waited long for a first answer, unless the
// scheduler has answered a later one.
func (s *Schedulers) silence(name string) string {
	var lastAnswer time.Time
	if pod := s.answered[name]; pod != nil {
		lastAnswer = pod.CreationTimestamp.Time
	}
	for _, pod := range s.unanswered {
		if age := s.now.Sub(pod.CreationTimestamp.Time); pod.Spec.SchedulerName == name && age > longSilence && pod.CreationTimestamp.After(lastAnswer) {
			return fmt.Sprintf("It has not looked at the pod %s/%s in at least %s, nor at any later one.", pod.Namespace, pod.Name, age.Round(time.Second))
		}
	}
	return ""
}
