package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/agnivade/levenshtein"
	coordinationv1 "k8s.io/api/coordination/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/utils/ptr"

	"github.com/spreadpack/spreadpack/internal/dryrun"
	"github.com/spreadpack/spreadpack/internal/snapshot"
)

// Types of Cause that no plugin gives.
const (
	// UnknownScheduler: nothing serves the pod's schedulerName.
	UnknownScheduler = "UnknownScheduler"
	// SchedulerDown: the name is right, but nobody holds that scheduler's lease.
	SchedulerDown = "SchedulerDown"
)

// clockSkew is how far the clocks of two lease holders may differ.
const clockSkew = time.Minute

// Schedulers knows which scheduler names are served.
type Schedulers struct {
	cluster *dryrun.Cluster
	leases  []*coordinationv1.Lease
	// working is the names under which some pod has been bound or refused.
	working sets.Set[string]
	// now is the latest time in the snapshot. A file is older than the clock,
	// and a laptop's clock may differ from the cluster's.
	now time.Time
}

// FindSchedulers gathers the evidence.
func FindSchedulers(cluster *dryrun.Cluster) *Schedulers {
	s := &Schedulers{cluster: cluster, leases: snapshot.All[*coordinationv1.Lease](cluster.Snapshot), working: sets.New[string]()}
	see := func(t time.Time) {
		if t.After(s.now) {
			s.now = t
		}
	}
	var nodeClocks []time.Time
	for _, lease := range s.leases {
		switch {
		case lease.Spec.RenewTime == nil:
		case lease.Namespace == v1.NamespaceNodeLease:
			nodeClocks = append(nodeClocks, lease.Spec.RenewTime.Time)
		default:
			see(lease.Spec.RenewTime.Time)
		}
	}
	// Among many nodes, some clock is wrong.
	if slices.SortFunc(nodeClocks, time.Time.Compare); len(nodeClocks) > 0 {
		see(nodeClocks[(len(nodeClocks)-1)/2])
	}
	for _, pod := range snapshot.All[*v1.Pod](cluster.Snapshot) {
		see(pod.CreationTimestamp.Time)
		if _, c := podutil.GetPodCondition(&pod.Status, v1.PodScheduled); c != nil && c.Reason != v1.PodReasonSchedulingGated {
			s.working.Insert(pod.Spec.SchedulerName)
		}
	}
	return s
}

// Unknown returns a cause if name is no profile, and no other scheduler shows
// any sign of serving it.
func (s *Schedulers) Unknown(name string) []Cause {
	if _, known := s.cluster.Profile(name); known || s.working.Has(name) ||
		slices.ContainsFunc(s.leases, func(lease *coordinationv1.Lease) bool { return lease.Name == name }) {
		return nil
	}
	served := s.working.Clone()
	for _, profile := range s.cluster.Profiles {
		served.Insert(profile.Name)
	}
	cause := Cause{
		Type:   UnknownScheduler,
		Reason: fmt.Sprintf("no scheduler is named %q", name),
		Detail: "Known schedulers: " + List(sets.List(served)) + ".",
		Fix:    "Install that scheduler, or change schedulerName in the pod's template.",
	}
	distance := func(other string) int { return levenshtein.ComputeDistance(name, other) }
	if near := slices.MinFunc(sets.List(served), func(a, b string) int { return cmp.Compare(distance(a), distance(b)) }); distance(near) <= 3 {
		cause.Fix = fmt.Sprintf("Did you mean %q? Correct schedulerName in the pod's template; a pod's own cannot be changed.", near)
	}
	return []Cause{cause}
}

// Unserved is Unknown, or else a cause if the scheduler is known but not leading.
func (s *Schedulers) Unserved(name string) []Cause {
	profile, known := s.cluster.Profile(name)
	if !known {
		return s.Unknown(name)
	}
	if why := s.cluster.Snapshot.Lacks("leases"); why != "" {
		s.cluster.Note("Whether the schedulers are running is not known, because %s.", why)
		return nil
	}
	detail := "There is no lease " + profile.Lease.Name + ", so it has never run here."
	// Managed clusters need not show the stock scheduler's lease.
	down := profile.Lease.Name != "" && name != v1.DefaultSchedulerName
	for _, lease := range s.leases {
		if lease.Name != profile.Lease.Name || profile.Lease.Namespace != "" && lease.Namespace != profile.Lease.Namespace {
			continue
		}
		down, detail = true, fmt.Sprintf("Nobody holds the lease %s/%s.", lease.Namespace, lease.Name)
		if spec := lease.Spec; ptr.Deref(spec.HolderIdentity, "") != "" && spec.RenewTime != nil {
			age := s.now.Sub(spec.RenewTime.Time)
			if age <= clockSkew+time.Duration(ptr.Deref(spec.LeaseDurationSeconds, 0))*time.Second {
				return nil
			}
			detail += fmt.Sprintf(" It was last renewed at least %s ago.", age.Round(time.Second))
		}
	}
	if !down {
		return nil
	}
	fix := "Install it, or see why its pods are not ready: kubectl get pods -A -l " + snapshot.InstallSelector
	if name == v1.DefaultSchedulerName {
		fix = "Check kube-scheduler on the control plane."
	}
	return []Cause{{
		Type:   SchedulerDown,
		Reason: fmt.Sprintf("the name %q is right, but that scheduler is not running", name),
		Detail: detail,
		Fix:    fix,
	}}
}
