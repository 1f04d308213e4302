package candidate

import (
	"context"

	v1 "k8s.io/api/core/v1"
)

// The values of Method, gentlest first.
var (
	// NewPodFirst starts the new pod before it evicts the old one, so the workload is never
	// short of a ready pod. It works for a Deployment that may have one pod too many.
	NewPodFirst Method = newPodFirst{}
	// Restart evicts a pod, and waits until its controller has made another that proves itself.
	// It takes one pod of a namespace at a time, and only with consent.
	Restart Method = restart{}
	// Evict only takes a pod away. It is for one that gets no successor, or that serves nobody.
	Evict Method = evict{}
)

// A Way names a Method. The values stand in JSON, and so are part of the API.
type Way string

// A Method is a way to get a pod off its node, as far as it is judged. The executor has the steps.
type Method interface {
	Way() Way
	// predict returns the pod that would replace the candidate's, or why there would be none.
	predict(ctx context.Context, c *Candidate) (*v1.Pod, Hold)
	// ownerHold and podHold return what keeps the method from replacing any of the pods, and one of them.
	ownerHold(c *Candidate) Hold
	podHold(c *Candidate, pod *v1.Pod) Hold
	// needs returns what the user must have permitted for one pod.
	needs(c *Candidate, pod *v1.Pod) Needs
	// open makes the candidate's world what the scheduler will see when it places the
	// successor. to is the node that the move aims at, and may be empty.
	open(ctx context.Context, c *Candidate, old *v1.Pod, to string) error
}

// methodOwnerHold returns what keeps the candidate's method from replacing any of its pods.
func (c *Candidate) methodOwnerHold() Hold { return c.Method.ownerHold(c) }

// methodPodHold returns what keeps the candidate's method from replacing one pod.
func (c *Candidate) methodPodHold(pod *v1.Pod) Hold { return c.Method.podHold(c, pod) }

// Needs returns what the user must have permitted before one of the pods is replaced.
func (c *Candidate) Needs(pod *v1.Pod) Needs { return c.Method.needs(c, pod) }

// Surges reports whether the old pod serves until the new one has proved itself. Only such a move can be undone.
func (c *Candidate) Surges() bool { return c.Method == NewPodFirst }

// IsSteered reports whether the move decides the new pod's node. That takes a surge pod that SpreadPack schedules, since
// the scheduler reads the target from the mark on the old pod.
func (c *Candidate) IsSteered() bool {
	return c.Surges() && c.Next != nil && c.judge.isUnderSpreadPack(c.Next)
}
