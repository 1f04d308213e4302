package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/spreadpack/spreadpack/internal/cluster/measure"
	"github.com/spreadpack/spreadpack/internal/cluster/price"
	"github.com/spreadpack/spreadpack/internal/cluster/snapshot"
	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/phrase"
	"github.com/spreadpack/spreadpack/internal/rebalance/candidate"
	"github.com/spreadpack/spreadpack/internal/rebalance/capacity"
	"github.com/spreadpack/spreadpack/internal/rebalance/execute"
	"github.com/spreadpack/spreadpack/internal/rebalance/placeholder"
	"github.com/spreadpack/spreadpack/internal/rebalance/plan"
)

// next is the executor's Planner. It reads the cluster, updates the gauges and the placeholders, and returns the
// moves that are due. Moves and placeholders use the context acting, which a pause cancels. All else uses ctx.
func (c *controller) next(ctx, acting context.Context, last execute.Outcome) (_ *execute.Plan, err error) {
	if s := last.Surprise; s != nil {
		klog.FromContext(ctx).Info("Ended the plan early", "deployment", klog.KRef(s.Owner.Namespace, s.Owner.Name), "why", cmp.Or(string(s.Reason), s.Why), "detail", s.Detail)
	}
	// This keeps /healthz passing.
	c.pulse.beat(c.interval)
	// A burst of changes must not cause one reading after another with no pause.
	restFor(acting, min(shortRest, c.interval)-time.Since(c.lastRead), nil)
	defer func() { c.lastRead = time.Now() }()
	// c.drained asks for a new reading after a cordon. This is that reading, so clear the signal.
	select {
	case <-c.drained:
	default:
	}
	snap, err := c.watcher.Snapshot(ctx)
	if err != nil {
		return nil, err
	}
	// Silence the simulated scheduler, which would log about pods that do not exist.
	quiet := klog.NewContext(ctx, klog.Logger{})
	simulating, endWorld := context.WithCancel(quiet)
	// On success the plan owns the world, and the executor closes it.
	defer func() {
		if err != nil {
			endWorld()
		}
	}()
	r, err := c.read(simulating, snap)
	if err != nil {
		return nil, err
	}
	// A faulty row of the price list is only reported, since its node has been given a guessed price.
	c.fail(ctx, c.prices.Check(r.Measured.Everywhere.Nodes))
	held := holds{}
	if err := held.findStrain(quiet, r.World, r.Measured); err != nil {
		return nil, err
	}
	if !c.windows.areOpen(r.Options.Now) {
		held[outsideWindow] = "No node is emptied and no pod restarted, because no window is open"
	}
	round := c.readPlaceholders(ctx, r, held)
	c.noteGains(ctx, r, round)

	next := &execute.Plan{World: r.World, Close: endWorld, Report: &plan.Report{}, Options: r.Options, Rest: c.interval, Wake: c.early}
	if c.mode == modeApply && c.pause.isOn() {
		held[paused] = "Nothing is changed while the Deployment has the annotation " + pauseAnnotation
	}
	if c.mode == modeApply && !held.stopAll() {
		if err := c.choose(acting, next, r, round, held); err != nil {
			return nil, err
		}
	}
	c.gauges.observe(r, held)
	if c.mode == modeApply {
		c.announce(ctx, held)
	}
	return next, nil
}

// readPlaceholders returns nil if the controller keeps no placeholders, or cannot read them. A watch that lags
// holds everything back. Any other error is only logged, so that moves go on.
func (c *controller) readPlaceholders(ctx context.Context, r placeholder.Reading, held holds) *placeholder.Round {
	if c.keeper == nil {
		return nil
	}
	round, err := c.keeper.Read(klog.NewContext(ctx, klog.Logger{}), r)
	if errors.Is(err, placeholder.ErrStale) {
		held[staleWatch] = "Nothing is changed, because the watch of pods lags behind the cluster"
	} else {
		c.fail(ctx, err)
	}
	return round
}

// noteGains starts the --settle wait for each gain, such as a node to empty, that is new in this reading. It logs a plan
// that has changed. round, unless it is nil, adds the gains that new nodes would bring.
func (c *controller) noteGains(ctx context.Context, r placeholder.Reading, round *placeholder.Round) {
	gains := r.Plan.Gains
	if round != nil {
		gains = slices.Concat(gains, round.Gains())
	}
	if c.executor.HasOpenMoves() {
		// A plan leaves out a workload that is being moved, and its gains must not start their wait again.
		gains = slices.AppendSeq(slices.Clone(gains), maps.Keys(c.restraint.firstSeen))
	}
	if c.restraint.see(gains, r.Options.Now) {
		before, after := r.Plan.Before, r.Plan.After
		klog.FromContext(ctx).Info("The plan has changed", "moves", len(r.Plan.Moves), "nodes", before.Nodes, "nodesAfter", after.Nodes,
			"shortOfZones", before.ShortOfZones, "shortOfZonesAfter", after.ShortOfZones, "goals", c.goalNames)
	}
}

// choose puts into next those moves of the reading's plan that are due: their gain has been seen for --settle, nothing
// in held forbids them, and --max-moves-per-hour allows them. Unless round is nil, it also creates and evicts placeholders.
// It adds to held whatever else it finds to hold the controller back.
func (c *controller) choose(ctx context.Context, next *execute.Plan, r placeholder.Reading, round *placeholder.Round, held holds) (err error) {
	quiet := klog.NewContext(ctx, klog.Logger{})
	now := r.Options.Now
	// The limits are written into next's own options, so that any new plan below obeys them.
	wanted := &next.Options
	// A plan made while pods are being moved would count pods that are about to go, so no gain is due then. Only moves
	// and evictions within the last replanInterval count, so that a slow one cannot hold all others up for good.
	isInFlux := c.executor.HasPodsInFluxSince(now.Add(-replanInterval))
	wanted.Wants = func(g plan.Gain) bool {
		if g.IsDrain {
			// Someone waits for that node, so a drain waits for nothing.
			return true
		}
		// An urgent gain protects a workload, and so goes on while packing is held back.
		isAllowed := g.IsUrgent || !held.stopPacking()
		return isAllowed && !isInFlux && c.restraint.hasSeenFor(g, c.settle, now)
	}
	wanted.MaxMoves = max(0, c.maxMovesPerHour-c.restraint.movesSince(now.Add(-time.Hour)))
	isInWindow := held[outsideWindow] == ""
	if !isInWindow {
		// Outside a window nothing is restarted, not even a pod whose label consents.
		wanted.MayInterrupt = func(workload.ID) bool { return false }
	}
	// The reading's plan has every move. If some must wait, the rest are planned again, since they may depend on those.
	due := r.Plan
	restartsWait := !isInWindow && slices.ContainsFunc(due.Moves, func(m plan.Move) bool { return m.IsRestart })
	gainsWait := slices.ContainsFunc(due.Gains, func(g plan.Gain) bool { return !wanted.Wants(g) })
	if restartsWait || gainsWait || len(due.Moves) > wanted.MaxMoves {
		if due, err = plan.Plan(quiet, r.World, *wanted); err != nil {
			return err
		}
	}
	if due.CutShort {
		held[movesSpent] = fmt.Sprintf("Some moves wait, because at most %d may begin in an hour", c.maxMovesPerHour)
	}
	if round != nil && !isInFlux {
		// A new node is of use only if the hourly limit leaves a move for it.
		isDue := func(g plan.Gain) bool { return wanted.Wants(g) && len(due.Moves) < wanted.MaxMoves }
		// tend creates and removes the placeholders. c.fail only logs and counts an error, if there is one.
		c.fail(ctx, tend(quiet, round, held, isDue))
	}
	// EditedMarks returns an error for the pods whose marks cannot be read.
	c.fail(ctx, execute.EditedMarks(r.World, due))
	c.schedule(next, due, isInWindow)
	return nil
}

// schedule gives next the due moves, and sets what ends it: replanInterval, the close of the present --window, or a
// change in the cluster.
func (c *controller) schedule(next *execute.Plan, due *plan.Report, isInWindow bool) {
	now := next.Options.Now
	next.Until = time.Now().Add(replanInterval)
	if isInWindow {
		// No move of a plan begins after the window in which it was made has closed.
		next.Until = now.Add(c.windows.openFor(now, next.Until.Sub(now)))
	}
	// The window may have closed while the plan was made.
	if time.Now().Before(next.Until) {
		next.Report = due
	}
	if len(next.Report.Moves) > 0 || c.executor.HasOpenMoves() {
		// A signal on Wake ends the plan. The usual channel, c.early, would also fire for the placeholders that a move
		// itself evicts. So while moves run, use c.drained, which fires only when a node is cordoned.
		next.Wake = c.drained
	}
}

// read turns a snapshot into a Reading: a simulated cluster, its measurements and prices, and a plan. The plan has all
// moves, due or not, so that their --settle wait goes on while the controller holds back.
func (c *controller) read(ctx context.Context, snap *snapshot.Snapshot) (r placeholder.Reading, err error) {
	r.Placeholders = snap.Placeholders
	// c.config is the scheduler's config. It comes from a file, so that the controller needs no right to read ConfigMaps.
	if r.World, err = world.New(ctx, snap, c.config); err != nil {
		return r, err
	}
	// Events need the UID of the controller's own Deployment.
	if own := world.Get[*appsv1.Deployment](r.World, c.self.Namespace, c.self.Name); own != nil {
		c.self.UID = own.UID
	}
	if r.Measured, err = measure.New(ctx, r.World); err != nil {
		return r, err
	}
	r.Prices = price.Find(r.World, r.Measured.Everywhere.Nodes, c.prices)
	r.Options = c.wanted(r.World, time.Now())
	// complete adds the plan, and the pods that the loss of each zone would leave without room.
	err = complete(ctx, &r)
	return r, err
}

// complete adds the plan and the stranded pods to a reading.
func complete(ctx context.Context, r *placeholder.Reading) (err error) {
	r.Options.Opened = r.Opened()
	// Only a gauge of money asks for the spare nodes.
	r.Options.NamesSpare = r.Prices.Currency != ""
	r.Machines = capacity.MachinesOf(r.World, r.Measured)
	if r.Stranded, err = r.Machines.Stranded(ctx); err != nil {
		return err
	}
	r.Plan, err = plan.Plan(ctx, r.World, r.Options)
	return err
}

// wanted turns the flags into the planner's options, with no limit on the moves.
func (c *controller) wanted(w *world.World, now time.Time) plan.Options {
	return plan.Options{
		Goals: c.goals, MaxMoves: plan.Unlimited, Prices: c.prices, Reserve: c.reserve, RemoteStorage: c.remoteStorage,
		Limits: candidate.Limits{
			MinAge: c.minAge, MinReady: c.minReady, Now: now, LastSetback: c.executor.LastSetback, Permissions: c.permissions,
			IsResting: func(set types.UID, replicas int) bool { return c.restraint.isResting(set, replicas, now) },
		},
		Covers: func(pod *v1.Pod) bool {
			namespace := world.Get[*v1.Namespace](w, "", pod.Namespace)
			return namespace != nil && c.namespaces.Matches(labels.Set(namespace.Labels))
		},
	}
}

// tend creates and removes the placeholders that are due, and notes in held why any others were not created.
func tend(ctx context.Context, round *placeholder.Round, held holds, isDue func(plan.Gain) bool) error {
	err := round.Tend(ctx, isDue)
	if round.Limited > 0 {
		held[placeholderLimit] = "No node is asked for " + phrase.Count(round.Limited, "pod") + ", because placeholders may be no more or larger; raise the values under rebalancer.grow"
	}
	if round.BackedOff()+round.Paused > 0 {
		held[backingOff] = "Some room is not asked for, because an earlier try has failed"
	}
	return err
}
