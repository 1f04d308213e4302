// Package controller is the rebalancer that runs in a cluster. It makes each plan from a fresh
// snapshot of what its watches have seen, and remembers only what keeps it from moving too much.
package controller

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/klog/v2"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/spreadpack/spreadpack/internal/cluster/manifest"
	"github.com/spreadpack/spreadpack/internal/cluster/price"
	"github.com/spreadpack/spreadpack/internal/cluster/snapshot"
	"github.com/spreadpack/spreadpack/internal/move"
	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/rebalance/candidate"
	"github.com/spreadpack/spreadpack/internal/rebalance/execute"
	"github.com/spreadpack/spreadpack/internal/rebalance/placeholder"
	"github.com/spreadpack/spreadpack/internal/rebalance/plan"
)

const (
	component = "spreadpack-rebalancer"
	// replanInterval is how long one plan is followed. A fresh read then notices an outage, and updates the gauges.
	replanInterval = 2 * time.Minute
	// shortRest is the least between two readings, when the second comes early.
	shortRest = 2 * time.Second
)

// A controller is one running rebalancer: its parsed flags, its clients, and what it remembers between plans.
type controller struct {
	*options
	goals      []plan.Goal
	prices     *price.List
	namespaces labels.Selector
	windows    windows

	watcher  *snapshot.Watcher
	executor *execute.Executor
	// keeper is nil unless there are placeholders to keep.
	keeper *placeholder.Keeper
	gauges *gauges
	// early asks for a reading before the interval is over.
	early chan struct{}
	// drained asks for a reading even in the middle of a plan, because a node has been cordoned.
	drained chan struct{}
	// closed has the names of the cordoned nodes that have been seen.
	closed   sync.Map
	lastRead time.Time

	pause pause
	pulse pulse

	restraint restraint
	holds     holds
	// self is what Events are about.
	self v1.ObjectReference
}

// run rebalances until ctx ends. A pause undoes the open moves, and the executor starts again at once, so that
// the gauges stay current. After an error, it starts again when the interval is over.
func (c *controller) run(ctx context.Context) {
	for ctx.Err() == nil {
		acting, stop := c.pause.until(ctx)
		// The watches must outlive a pause, so a plan is made under the outer context.
		err := c.executor.Run(acting, func(_ context.Context, last execute.Outcome) (*execute.Plan, error) { return c.next(ctx, acting, last) })
		isPaused := acting.Err() != nil && errors.Is(err, context.Canceled)
		stop()
		if !isPaused {
			c.fail(ctx, err)
			c.pulse.beat(c.interval)
			restFor(ctx, c.interval, c.early)
		}
	}
}

// fail counts and logs an error. It ignores nil, and the errors of a shutdown.
func (c *controller) fail(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil {
		c.gauges.errors.Inc()
		klog.FromContext(ctx).Error(err, "Could not rebalance")
	}
}

func restFor(ctx context.Context, rest time.Duration, orUntil <-chan struct{}) {
	select {
	case <-ctx.Done():
	case <-time.After(rest):
	case <-orUntil:
	}
}

func nudge(to chan<- struct{}) {
	select {
	case to <- struct{}{}:
	default:
	}
}

// noteChange is called for each change that the watches see. It asks for an early reading of the cluster if a pause has
// begun or ended, if a node was just cordoned and drains are a goal, or if a placeholder was evicted.
func (c *controller) noteChange(object manifest.Object, isGone bool) {
	var isUrgent bool
	switch object := object.(type) {
	case *appsv1.Deployment:
		// The controller's own Deployment is named like its lease, and may have the pause annotation.
		if object.Namespace == c.lease.Namespace && object.Name == c.lease.Name {
			isUrgent = c.pause.follow(object)
		}
	case *v1.Node:
		if isGone || !candidate.IsClosed(object) {
			c.closed.Delete(object.Name)
			break
		}
		// A cordoned node goes on sending updates, of which only the first is news.
		_, isKnown := c.closed.LoadOrStore(object.Name, true)
		if !isKnown && slices.Contains(c.goals, plan.Drains) {
			// c.early is heard only while no moves run. c.drained ends a plan even in the middle of its moves.
			nudge(c.drained)
			isUrgent = true
		}
	case *v1.Pod:
		// An autoscaler evicts a placeholder when it sees room for it elsewhere. Unless the placeholder
		// is made again at once, the autoscaler would remove that room too.
		_, disruption := podutil.GetPodCondition(&object.Status, v1.DisruptionTarget)
		isUrgent = isGone && placement.IsPlaceholder(object) && disruption != nil && disruption.Reason != v1.PodReasonPreemptionByScheduler
	}
	if isUrgent {
		nudge(c.early)
	}
}

// tell logs a message, and records it as an Event. It uses the global logger, since that of ctx may be silenced.
func (c *controller) tell(ctx context.Context, kind, reason, message string) {
	logger := klog.Background()
	logger.Info(message, "reason", reason)
	c.executor.Record(klog.NewContext(ctx, logger), &c.self, kind, reason, message)
}

// hear counts and logs the news of a move.
func (c *controller) hear(ctx context.Context, n execute.Notice) {
	if n.Result == move.Begun {
		c.restraint.noteMove(n.Controller, time.Now())
	}
	c.gauges.countMove(n.Result)
	klog.FromContext(ctx).Info("Move", "result", n.Result, "restart", n.Way == plan.ByRestart, "pod", n.Pod, "from", n.From, "to", n.To, "why", n.Why)
}
