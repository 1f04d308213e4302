package capacity

import (
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/spreadpack/spreadpack/internal/cluster/simulate"
	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/rebalance/keep"
)

// An Order is one in which displaced pods may come. In a real outage they come in any.
type Order int

const (
	// LargestLast is hard for a scheduler that fills all nodes evenly, and so leaves no large gap.
	LargestLast Order = iota
	// AsSimulated is that of simulate, by priority and name. It mixes the pods, so that some take the only nodes that others can use.
	AsSimulated
)

// A Trial is what a proof tries.
type Trial struct {
	Reserve keep.Reserve
	// Spares are nodes that the world lacks. They show whether a further machine would help a pod.
	Spares []*v1.Node
	// Orders is those in which the pods of each loss are placed.
	Orders   []Order
	Progress func(string)
}

// Prove has the real scheduler meet the needs on the nodes that the world has now, and returns what it could not place.
// It first places the pods that do not run yet but must all fit at once, such as Pending ones. Beside those it then
// tries each single batch (such as a CronJob's run), each rollout and each loss by itself. It leaves the world as it
// was.
func (n *Needs) Prove(ctx context.Context, t Trial) ([]Unmet, error) {
	p := n.prover(t)
	err := n.world.Try(ctx, func() error {
		if _, err := p.placeBatches(ctx, n.lasting); err != nil {
			return err
		}
		// IsDue marks the pods that are wanted for good, as Pending ones are. That is all that have found no node so far,
		// except those of Policy.Coming, which the cluster does not know of yet.
		for i, u := range p.unmet {
			p.unmet[i].IsDue = !n.isComing(u.Pods[0])
		}
		for _, b := range n.singles {
			if err := p.tryBatch(ctx, b); err != nil {
				return err
			}
		}
		for i, id := range n.rollouts {
			t.Progress(fmt.Sprintf("Rolling out %d of %d", i+1, len(n.rollouts)))
			if err := p.tryRollout(ctx, id); err != nil {
				return fmt.Errorf("%s: %w", id, err)
			}
		}
		// The pods of Policy.Coming are not placed again after a loss, since the sums already keep room for them. Placing
		// them might split the last free room into useless pieces, and so fail a cluster that the simulate command, which
		// does not know of them, finds safe.
		return p.loseEach(ctx, func(pod *v1.Pod) bool { return !n.isComing(pod) })
	})
	return p.unmet, err
}

// isComing reports whether the pod is of a workload that the policy announces in Coming.
func (n *Needs) isComing(pod *v1.Pod) bool {
	return slices.ContainsFunc(n.policy.Coming, func(b Batch) bool { return workload.Of(b.Like) == workload.Of(pod) })
}

// tryRollout plays a Deployment's rollout, and records the first pod that gets stuck. It leaves the world as it was.
func (p *prover) tryRollout(ctx context.Context, id workload.ID) error {
	return p.world.Try(ctx, func() error {
		stuck, err := simulate.RollOut(ctx, p.world, id)
		if len(stuck) == 0 || err != nil {
			return err
		}
		return p.diagnose(ctx, []Unmet{{Purpose: rolloutOf(id), Pods: stuck[:1]}}, p.Spares)
	})
}

// Place has the scheduler bind the given pods in the world, where they stay, and returns the pods that find no node.
func (n *Needs) Place(ctx context.Context, t Trial, pods []*v1.Pod) ([]Unmet, error) {
	p := n.prover(t)
	left, err := p.placeAll(ctx, pods, nil)
	if err == nil {
		err = p.diagnose(ctx, left, t.Spares)
	}
	return p.unmet, err
}

// Peak returns how many pods the HorizontalPodAutoscalers would add to reach maxReplicas, and how many of those fit the
// world as it is now.
func (n *Needs) Peak(ctx context.Context) (pods, fit int, _ error) {
	for _, b := range n.peak {
		pods += b.Pods
	}
	err := n.world.Try(ctx, func() (err error) {
		fit, err = n.prover(Trial{}).placeBatches(ctx, n.peak)
		return err
	})
	return pods, fit, err
}

func (n *Needs) prover(t Trial) *prover {
	return &prover{Trial: t, machines: n.machines, world: n.world}
}

// tryBatch checks that all of a batch's pods can be placed at once, and records any that cannot. It leaves the world as it
// was.
func (p *prover) tryBatch(ctx context.Context, b Batch) error {
	if b.Pods == 1 {
		// The filters alone are much quicker than a whole cycle, and most batches are a surge pod.
		if fits, err := p.world.Fits(ctx, b.Like); fits || err != nil {
			return err
		}
	}
	return p.world.Try(ctx, func() error {
		_, err := p.placeBatches(ctx, []Batch{b})
		return err
	})
}

// placeBatches has the scheduler place the batches' pods in the world, records those that find no node, and returns how
// many it has placed. Each round places one pod of each batch, so that no batch takes all the room. A batch ends at its
// first pod that finds no node.
func (p *prover) placeBatches(ctx context.Context, batches []Batch) (placed int, _ error) {
	var stuck []Batch
	for round := 0; len(batches) > 0; round++ {
		var unfinished []Batch
		for _, b := range batches {
			isPlaced, err := p.place(ctx, b.pod(round), "")
			switch {
			case err != nil:
				return 0, err
			case !isPlaced:
				// This pod and all later ones of the batch are unmet.
				stuck = append(stuck, Batch{b.pod(round), b.Pods - round, b.Purpose})
				continue
			case round+1 < b.Pods:
				unfinished = append(unfinished, b)
			}
			placed++
		}
		batches = unfinished
	}
	var unmet []Unmet
	for _, b := range stuck {
		unmet = append(unmet, Unmet{Purpose: b.Purpose, Pods: slices.Repeat([]*v1.Pod{b.Like}, b.Pods)})
	}
	return placed, p.diagnose(ctx, unmet, p.Spares)
}
