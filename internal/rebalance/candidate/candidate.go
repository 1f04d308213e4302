// Package candidate says which pods may be moved, by which method, and why the others
// must stay. The planner and the executor both ask it, and have no such rule of their own.
//
// A surge pod is the new pod of a move that starts it while the old one still runs. A move is steered if SpreadPack's
// scheduler is told which node to give the new pod. A world is a copy of the cluster, in which moves can be tried out.
//
// For example, a drain meets a Deployment with two replicas and the strategy Recreate. By the method
// NewPodFirst its pods have the Hold CannotSurge. By Restart they have NeedsRestart, until the user passes
// --allow=restart. With only one replica nothing would serve in the meantime, so the Hold would be
// NeedsDowntime.
package candidate

import (
	"cmp"
	"context"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/move"
	"github.com/spreadpack/spreadpack/internal/placement"
)

// Limits is what holds pods back apart from the cluster's own state.
type Limits struct {
	// Rules is WorthIt if it is nil.
	Rules  *Rules
	MinAge time.Duration
	// MinReady is how long a new pod must stay ready before the old one goes.
	MinReady time.Duration
	Now      time.Time
	// Since, if it is set, is when someone asked for these moves. Earlier failures hold none back.
	Since time.Time
	Permissions

	// These may be nil. IsResting picks the controllers whose pods now move only for urgent goals.
	// LastSetback knows of the failures that could not be noted on a pod.
	IsResting   func(controller types.UID, replicas int) bool
	LastSetback func(workload.ID) (Setback, bool)
}

// A Judge finds the candidates of a world.
type Judge struct {
	*world.World
	Limits
	neighbours neighbours
	// failuresOn counts, by node, the new pods that have failed there lately.
	failuresOn map[string]int
	// onDemandNodes is those that are in service, and not spot.
	onDemandNodes sets.Set[string]
	// debts is those of all drained nodes, by namespace.
	debts map[string][]move.Debt
	// lone counts, by node, the owners whose only pod is there. It is nil until a drain asks.
	lone map[string]int
}

// NewJudge reads the objects that bear on moves, such as Services and PodDisruptionBudgets.
func NewJudge(w *world.World, limits Limits) *Judge {
	limits.Rules = cmp.Or(limits.Rules, WorthIt)
	j := &Judge{World: w, Limits: limits, neighbours: findNeighbours(w), onDemandNodes: sets.New[string]()}
	j.findOnDemandNodes()
	j.findDebts()
	j.countFailures()
	return j
}

// A Candidate is the pods of one owner, such as a Deployment, as far as moves go.
type Candidate struct {
	workload.ID
	// Pods is its replicas.
	Pods []*v1.Pod
	// Method is how they would be replaced, and Next the pod that would replace one.
	Method Method
	Next   *v1.Pod
	// Hold, if it is set, keeps all its pods from moving. Next may then be nil.
	Hold Hold
	// PackingHold keeps them from being moved for any goal that is not urgent.
	PackingHold Hold

	judge *Judge
	// memoryLimit is in bytes, and 0 if there is none.
	memoryLimit int64
}

// Candidate judges an owner's pods for the gentlest method that can replace them. That is NewPodFirst, or else Restart if
// someone has consented to it. If neither can, it returns the candidate for NewPodFirst, with its Hold.
func (j *Judge) Candidate(ctx context.Context, id workload.ID) *Candidate {
	gentlest := j.CandidateBy(ctx, id, NewPodFirst)
	mayRestart := func(pod *v1.Pod) bool {
		consent, _ := j.consentFor(pod)
		return consent.Includes(AllowRestart)
	}
	// A restart is considered only if a lasting hold rules out NewPodFirst, and some pod has consent for it.
	if !gentlest.Hold.Lasts() || !slices.ContainsFunc(gentlest.Pods, mayRestart) {
		return gentlest
	}
	if c := j.CandidateBy(ctx, id, Restart); !c.Hold.Lasts() {
		return c
	}
	return gentlest
}

// CandidateBy judges an owner's pods for one method, by the rules that concern all of them. HoldOn adds the rules for a
// single pod.
func (j *Judge) CandidateBy(ctx context.Context, id workload.ID, method Method) *Candidate {
	c := &Candidate{ID: id, Pods: slices.DeleteFunc(j.PodsOf(id), placement.IsReplaced), Method: method, judge: j}
	c.Next, c.Hold = method.predict(ctx, c)
	if c.Hold.Holds() {
		return c
	}
	var holds []Hold
	for _, rule := range j.Rules.ofOwner {
		holds = append(holds, rule(c))
	}
	c.Hold = likeliestToLast(holds...)
	c.PackingHold = c.packingHold()
	c.memoryLimit = c.highestMemoryLimit()
	return c
}

// HoldOn returns why one of the candidate's pods must stay. It prefers a lasting reason to a temporary one.
func (c *Candidate) HoldOn(pod *v1.Pod) Hold {
	if c.Hold.Lasts() {
		return c.Hold
	}
	return likeliestToLast(c.holdsOn(pod)...)
}

// HoldOnEviction is HoldOn for a pod whose replacement already serves. It ignores the temporary holds
// that only concern starting a new pod. It also lets a pod leave a node that is out of service.
func (c *Candidate) HoldOnEviction(pod *v1.Pod) Hold {
	for _, hold := range c.holdsOn(pod) {
		isLasting := hold.Lasts() && hold.Reason != NodeOutOfService
		// Karpenter's annotation with a duration is temporary too, but it forbids the eviction itself.
		isProtected := hold == Hold{TooYoung, placement.DoNotDisrupt}
		if isLasting || isProtected {
			return hold
		}
	}
	return Hold{}
}

// holdsOn returns the owner's hold, and then each rule's answer for the pod. Any of them may be the zero Hold.
func (c *Candidate) holdsOn(pod *v1.Pod) []Hold {
	holds := []Hold{c.Hold}
	// The rules for a pod read its successor.
	if c.Next == nil {
		return holds
	}
	for _, rule := range c.judge.Rules.ofPod {
		holds = append(holds, rule(c, pod))
	}
	return holds
}
