// Package simulate plays the controllers on a world, and reports how each workload
// ends up. A play is the simulation of one workload's controller. It is first prepared, and then advanced until it
// is done or stuck. Every pod that gets a node turns ready at once.
//
// For example, web has one replica in each of the zones a, b and c, and WithoutZones names a. Run fails a's
// nodes, makes a successor for the lost pod, and has the scheduler place it. The Report lists web with the
// action Recover and two survivors. If the successor fits no node of b or c, Unplaced is 1 and Causes says
// why.
package simulate

import (
	"context"
	"errors"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/spreadpack/spreadpack/internal/cluster/diagnose"
	"github.com/spreadpack/spreadpack/internal/cluster/manifest"
	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/placement"
)

// Options says what happens: first the loss of zones and nodes, then the files.
type Options struct {
	Files []manifest.File
	// Namespace is for the objects that name none.
	Namespace                  string
	WithoutZones, WithoutNodes []string
	// SchedulerName, if set, replaces that of every pod that is placed.
	SchedulerName string
	Progress      func(string)
}

// A simulation is the state that all plays of one run share. It keeps no pod of its own, but reads them from the
// world at each step.
type simulation struct {
	Options
	*world.World
	schedulers *diagnose.Schedulers
	// steps counts the pods that were placed or removed. While it stays the same, no play has made progress.
	steps int
	// used is the schedulers that have been asked.
	used sets.Set[string]
	// lost is the nodes of the outage.
	lost sets.Set[string]
	// live has each workload as it was before the first of its manifests, or nil if it was not known. By this, a
	// later manifest is recognized as a rollback.
	live map[workload.ID]manifest.Object
}

func newSimulation(w *world.World, options Options) *simulation {
	return &simulation{Options: options, World: w, schedulers: diagnose.FindSchedulers(w), used: sets.New[string](), live: map[workload.ID]manifest.Object{}}
}

// Run simulates the outage and then the manifests of options, and reports how each workload ends up. It leaves its
// changes in the world, so a later Run goes on from there.
func Run(ctx context.Context, w *world.World, options Options) (*Report, error) {
	s := newSimulation(w, options)
	if s.SchedulerName != "" {
		if err := w.RequireProfile(s.SchedulerName); err != nil {
			return nil, err
		}
	}
	changes, err := s.readFiles(ctx)
	if err != nil {
		return nil, err
	}
	if len(changes)+len(s.WithoutZones)+len(s.WithoutNodes) == 0 {
		return nil, errors.New("the files have no Deployment, StatefulSet, DaemonSet, Job, CronJob, Argo Rollout or Pod")
	}
	// Terminating and moving pods would only delay the final state, so they go at once.
	if err := s.endTransitions(ctx); err != nil {
		return nil, err
	}
	// A recovery is the play of a controller that replaces the pods lost in the outage.
	recoveries, err := s.loseNodes(ctx)
	if err != nil {
		return nil, err
	}
	workloads, err := s.applyAll(ctx, recoveries, changes)
	if err != nil {
		return nil, err
	}
	for _, name := range sets.List(s.used) {
		if s.Lacks("leases") == "" && len(s.schedulers.Unserved(name)) > 0 {
			s.Note("The scheduler %q is not running. Its pods are shown where it would place them.", name)
		}
	}
	return &Report{Workloads: workloads}, nil
}

// endTransitions removes terminating and moving pods at once, since they only delay the final
// state. It also recreates the pods whose node no longer exists.
func (s *simulation) endTransitions(ctx context.Context) (err error) {
	for _, pod := range world.All[*v1.Pod](s.World) {
		if placement.IsReplaced(pod) {
			err = errors.Join(err, s.Evict(ctx, pod))
		} else if s.IsOrphan(pod) {
			err = errors.Join(err, s.Evict(ctx, pod), s.Apply(ctx, s.Successor(pod)))
		}
	}
	return err
}

// applyAll plays the changes together with the recoveries from the outage, for which they may make room. It returns
// how each workload ends up.
func (s *simulation) applyAll(ctx context.Context, recoveries []*play, changes []change) ([]Workload, error) {
	results := []Workload{}
	plays := recoveries
	// playing has the workloads whose manifests are among the plays.
	playing := sets.New[workload.ID]()
	// endPlays runs the plays so far to their end, and moves them to the results.
	endPlays := func() error {
		settled, err := s.settle(ctx, plays)
		results = append(results, settled...)
		plays = nil
		recoveries = nil
		clear(playing)
		return err
	}
	for _, c := range changes {
		// A second manifest of one workload is a later release, so all plays so far must end first.
		if playing.Has(c.id()) {
			if err := endPlays(); err != nil {
				return nil, err
			}
		}
		// A manifest takes over from the recovery of the same workload, whose result is recorded as it stands.
		if i := slices.IndexFunc(recoveries, func(p *play) bool { return p.ID == c.id() }); i >= 0 {
			if err := s.finish(ctx, recoveries[i]); err != nil {
				return nil, err
			}
			recoveries[i].Superseded = true
		}
		p, err := s.start(ctx, c)
		if err != nil {
			return nil, c.wrap(err)
		}
		// Run its controller as far as it gets for now. endPlays runs it again, in case later plays make room.
		if err := s.try(p); err != nil {
			return nil, err
		}
		plays = append(plays, p)
		playing.Insert(c.id())
	}
	err := endPlays()
	return results, err
}

// start applies a workload's manifest, and returns the play of its controller, not yet advanced.
func (s *simulation) start(ctx context.Context, c change) (*play, error) {
	p := &play{Workload: Workload{ID: c.id(), Action: Create}, wrap: c.wrap}
	before, err := s.store(ctx, &c)
	if err != nil {
		return nil, err
	}
	// Only the first manifest of a workload finds its original version, so keep that for a rollback.
	if _, seen := s.live[p.ID]; !seen {
		s.live[p.ID] = before
	}
	// Check again, since a manifest with no replicas has now taken the live number.
	if s.podsWanted(c.Object) > maxPods {
		return nil, errTooManyPods
	}
	switch object := c.Object.(type) {
	case *appsv1.Deployment:
		before, _ := before.(*appsv1.Deployment)
		err = s.deployment(ctx, p, object, before)
	case *appsv1.StatefulSet:
		before, _ := before.(*appsv1.StatefulSet)
		err = s.statefulSet(ctx, p, object, before)
	case *appsv1.DaemonSet:
		before, _ := before.(*appsv1.DaemonSet)
		s.daemonSet(ctx, p, object, before)
	case *batchv1.Job:
		err = s.job(ctx, p, object)
	case *batchv1.CronJob:
		s.cronJob(ctx, p, object)
	case *v1.Pod:
		err = s.barePod(ctx, p, object)
	}
	return p, err
}

// Report has one entry for each workload that is touched, in order.
type Report struct {
	Workloads []Workload `json:"workloads"`
}

// Action is what happens to a workload.
type Action string

// The values of Action.
const (
	Create    Action = "create"
	Update    Action = "update"
	Scale     Action = "scale"
	Unchanged Action = "unchanged"
	Recover   Action = "recover"
)

// Workload is how one workload ends up.
type Workload struct {
	workload.ID
	Action Action `json:"action"`
	// Survivors is how many pods were outside the lost zones and nodes.
	Survivors *int  `json:"survivors,omitempty"`
	Pods      []Pod `json:"pods"`
	// Unplaced is how many of the wanted pods would have no node.
	Unplaced int `json:"unplaced"`
	// OldPods is how many pods of older revisions a deadlock leaves running.
	OldPods int              `json:"oldPods,omitempty"`
	Causes  []diagnose.Cause `json:"causes,omitempty"`
	// Superseded is true for a recovery whose workload also has a manifest. That later entry counts.
	Superseded bool `json:"superseded,omitempty"`
}

// Pod is a pod with a node.
type Pod struct {
	Name string `json:"name"`
	Node string `json:"node"`
	Zone string `json:"zone,omitempty"`
	Pool string `json:"pool,omitempty"`
}

// Unplaced returns how many pods would have no node.
func (r *Report) Unplaced() (n int) {
	for _, w := range r.Workloads {
		if !w.Superseded {
			n += w.Unplaced
		}
	}
	return n
}
