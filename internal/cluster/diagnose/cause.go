package diagnose

import (
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"

	"github.com/spreadpack/spreadpack/internal/cluster/workload"
)

// Cause is one reason why a pod does not start, or cannot have certain nodes.
type Cause struct {
	// Type is a scheduler plugin's name, or else that of the Fact.
	Type string
	// Nodes is those that a filter has rejected, and Reason is that filter's own words.
	Nodes  []string `json:"-"`
	Reason string   `json:"-"`
	// Fact is nil if there is nothing to add to the filter's reason.
	Fact Fact `json:"-"`
	// OfAgent is whether the pod is a DaemonSet's, which no other node can help.
	OfAgent bool `json:"-"`
	// Standoff is set if what is in the way is the pod's own Deployment.
	Standoff *Standoff `json:"-"`
}

// IsDeadlock reports whether the pod waits for old pods that wait for it.
func (c Cause) IsDeadlock() bool { return c.Standoff != nil && c.Standoff.State == Deadlocked }

// Fact is the numbers and names behind a Cause.
//
//sumtype:decl
type Fact interface{ isFact() }

// These facts do not come from a filter.
type (
	// NoNodes is an empty cluster.
	NoNodes struct{}
	// NoController is a lost pod that nothing makes again.
	NoController struct{}
	// Gated is a pod's scheduling gates.
	Gated struct{ Gates []string }
	// OldRevision is a StatefulSet's pod that has never started, and so is not updated.
	OldRevision struct{ Pod types.NamespacedName }
	// UnknownScheduler is a name that nothing serves. Near is a known one like it.
	UnknownScheduler struct {
		Name, Near string
		Known      []string
	}
	// SchedulerDown has one piece of evidence: a Lease that has no holder, a Lease that is Missing,
	// or an Ignored pod. For is how long that has lasted, if that is known.
	SchedulerDown struct {
		Name           string
		Ours, Stock    bool
		Lease, Ignored types.NamespacedName
		Missing        bool
		For            time.Duration
	}
	// NotCreated is the API server's denial of a Deployment's pod.
	NotCreated struct {
		Deployment workload.ID
		Message    string
		// BySurge is true if a ResourceQuota denies the pod only because of the rollout's surge.
		BySurge bool
	}
	// KubeletRefused is a node whose kubelet refuses the pods that are bound to it.
	KubeletRefused struct {
		Node, Reason, Message string
		Pods                  int
	}
	// DiskInUse is a ReadWriteOnce claim that a pod on another node has.
	DiskInUse struct {
		Claim, User, Node string
		// ByChance is true if the scheduler might still choose the node that has the disk.
		ByChance bool
	}
)

// These facts explain why a filter rejected nodes.
type (
	// PodLimit is nodes that have all the pods that their kubelets allow.
	PodLimit struct{}
	// Shortage is nodes that are large enough, but too full.
	Shortage struct {
		Resource, Roomiest string
		Request, MostFree  resource.Quantity
		LargeEnough        []string
	}
	// TooLarge is a request that none of the nodes could meet if it were empty.
	TooLarge struct {
		Resource         string
		Request, Largest resource.Quantity
		// AllNodes is true if every node was rejected. NoneLarger is true if no node is large enough.
		AllNodes, NoneLarger bool
	}
	// Tainted counts the nodes by the taint that is not tolerated.
	Tainted struct {
		Unreachable []string
		Taints      map[string]int
	}
	// Cordoned is unschedulable nodes.
	Cordoned struct{}
	// Unselected is the pod's nodeSelector and node affinity. Both are empty if the profile's
	// addedAffinity rejected the nodes.
	Unselected struct {
		Labels   map[string]string
		Affinity *v1.NodeSelector
	}
	// PortsTaken is the pod's host ports.
	PortsTaken struct{ Ports []string }
	// Promised is the pods of other schedulers for which room is kept.
	Promised struct{ Nominees []string }
	// BadAffinity is rules that cannot be parsed.
	BadAffinity struct{}
	// NeedsPods is required affinity that no pod meets.
	NeedsPods struct{ Terms []Need }
	// Repelled is the pods that required anti-affinity keeps this pod from. Theirs is true if the
	// rule is on those pods.
	Repelled struct {
		Key                string
		Theirs             bool
		Terminating        string
		Old, Siblings, All []string
		// Unavailable is the maxUnavailable that a rollout needs to drop the rule, or 0.
		Unavailable int
	}
	// Skewed is the pod's DoNotSchedule rules. Unlabelled is whether the nodes lack their keys.
	Skewed struct {
		Rules      []Skew
		Unlabelled bool
	}
	// Claims is those of the pod's claims that limit it.
	Claims struct{ Claims []Claim }
	// AttachLimit is one of the nodes, which has too many volumes of a driver.
	AttachLimit struct {
		Node, Driver string
		Limit, Taken int
	}
)

// Need is a term of required pod affinity.
type Need struct{ Selector, Key string }

// Skew is a spread rule and its domains, emptiest first.
type Skew struct {
	v1.TopologySpreadConstraint
	Domains []Domain
}

// Domain is how many pods a spread rule counts in one domain.
type Domain struct {
	Name string
	Pods int
	// Tainted is whether the pod can use none of its nodes.
	Tainted bool
}

// Claim is how one claim limits a pod.
type Claim struct {
	*v1.PersistentVolumeClaim
	State ClaimState
	// Volume is set if the claim is bound.
	Volume *v1.PersistentVolume
	// Classes is those that exist.
	Classes []string
}

// ClaimState is what is the matter with a Claim.
type ClaimState int

// The values of ClaimState.
const (
	Unbound ClaimState = iota
	// NoDefaultClass is a claim that leaves its class to a default that does not exist.
	NoDefaultClass
	NoSuchClass
	// Exclusive is a ReadWriteOncePod claim that another pod has.
	Exclusive
	// Tied is a volume that only some nodes can use, and Stranded one that none can.
	Tied
	Stranded
)

// A Standoff describes how other pods of the same Deployment keep a pod from starting.
type Standoff struct {
	Deployment workload.ID
	State      StandoffState
	Blockers   []string
	// Budget is nil if the Deployment is not known.
	Budget  *workload.Budget
	Running int
	// Unready lists the new pods that are bound but not ready. Useless lists the unready old pods,
	// which the controller removes first, but whose removal frees no node for this pod.
	Unready, Useless []string
	// Domains is set if the pod's own anti-affinity on Key has too few domains for all replicas.
	Key     string
	Domains int
}

// Unavailable returns the maxUnavailable that ends a deadlock. It must cover the replicas that do not run, the old
// pods whose removal frees no node, and one more pod, whose removal does.
func (s *Standoff) Unavailable() int { return s.Budget.Replicas - s.Running + len(s.Useless) + 1 }

// StandoffState says whether the blockers will leave.
type StandoffState int

// The values of StandoffState.
const (
	Terminating StandoffState = iota
	FreeToGo
	AwaitingReadiness
	Deadlocked
)

func (NoNodes) isFact()          {}
func (NoController) isFact()     {}
func (Gated) isFact()            {}
func (OldRevision) isFact()      {}
func (UnknownScheduler) isFact() {}
func (SchedulerDown) isFact()    {}
func (NotCreated) isFact()       {}
func (KubeletRefused) isFact()   {}
func (DiskInUse) isFact()        {}
func (PodLimit) isFact()         {}
func (Shortage) isFact()         {}
func (TooLarge) isFact()         {}
func (Tainted) isFact()          {}
func (Cordoned) isFact()         {}
func (Unselected) isFact()       {}
func (PortsTaken) isFact()       {}
func (Promised) isFact()         {}
func (BadAffinity) isFact()      {}
func (NeedsPods) isFact()        {}
func (Repelled) isFact()         {}
func (Skewed) isFact()           {}
func (Claims) isFact()           {}
func (AttachLimit) isFact()      {}
