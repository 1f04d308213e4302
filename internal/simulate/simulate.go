// Package simulate plays changes to a cluster through the real scheduler.
package simulate

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/spreadpack/spreadpack/internal/diagnose"
	"github.com/spreadpack/spreadpack/internal/dryrun"
	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/snapshot"
)

// Options says what happens: first the loss of zones and nodes, then the files.
type Options struct {
	Files []snapshot.File
	// Namespace is for the objects that name none.
	Namespace                  string
	WithoutZones, WithoutNodes []string
	// SchedulerName, if set, replaces that of every pod that is placed.
	SchedulerName string
	ConfigPath    string
	Progress      func(string)
}

type simulation struct {
	Options
	*dryrun.Cluster
	schedulers *diagnose.Schedulers
	// pods is each workload's pods as they are now, without those that are leaving.
	pods map[dryrun.Workload][]*v1.Pod
	// moves counts the pods that were placed or removed.
	moves int
	// used is the schedulers that have been asked.
	used sets.Set[string]
	// lost is the nodes of the outage.
	lost sets.Set[string]
}

// Run adds the files' objects to snap, and returns the cluster as it ends up too.
func Run(ctx context.Context, snap *snapshot.Snapshot, options Options) (*Report, *dryrun.Cluster, error) {
	changes, ignored, err := readChanges(ctx, snap, options)
	if err != nil {
		return nil, nil, err
	}
	cluster, err := dryrun.New(ctx, snap, options.ConfigPath)
	if err == nil && options.SchedulerName != "" {
		err = cluster.RequireProfile(options.SchedulerName)
	}
	if err != nil {
		return nil, nil, err
	}
	if len(ignored) > 0 {
		cluster.Note("These kinds make pods, but are not simulated: %s.", diagnose.List(ignored))
	}
	s := &simulation{Options: options, Cluster: cluster, schedulers: diagnose.FindSchedulers(cluster), pods: map[dryrun.Workload][]*v1.Pod{}, used: sets.New[string]()}
	if err := s.gatherPods(ctx); err != nil {
		return nil, nil, err
	}
	recoveries, err := s.loseNodes(ctx)
	if err != nil {
		return nil, nil, err
	}
	workloads, err := s.applyAll(ctx, recoveries, changes)
	if err != nil {
		return nil, nil, err
	}
	for _, name := range sets.List(s.used) {
		if snap.Lacks("leases") == "" && len(s.schedulers.Unserved(name)) > 0 {
			s.Note("The scheduler %q is not running. Its pods are shown where it would place them.", name)
		}
	}
	return &Report{Workloads: workloads}, cluster, nil
}

// gatherPods lets terminating pods go at once, since they only delay the end that
// is simulated. A pod whose node has gone will be made again.
func (s *simulation) gatherPods(ctx context.Context) error {
	for _, pod := range snapshot.All[*v1.Pod](s.Snapshot) {
		workload := dryrun.WorkloadOf(pod)
		switch {
		case placement.IsLeaving(pod):
		case s.IsOrphan(pod):
			s.pods[workload] = append(s.pods[workload], s.replacement(pod))
		default:
			s.pods[workload] = append(s.pods[workload], pod)
			continue
		}
		if err := s.Remove(ctx, pod); err != nil {
			return err
		}
	}
	return nil
}

// applyAll plays the changes beside the recoveries, which they may make room for.
func (s *simulation) applyAll(ctx context.Context, recoveries []*play, changes []change) ([]Workload, error) {
	plays, playing := recoveries, sets.New[dryrun.Workload]()
	for i, c := range changes {
		// A second manifest of one workload is a later release.
		if playing.Has(c.workload()) {
			first, err := s.settle(ctx, plays)
			if err != nil {
				return nil, err
			}
			rest, err := s.applyAll(ctx, nil, changes[i:])
			return append(first, rest...), err
		}
		if i := slices.IndexFunc(recoveries, func(p *play) bool { return p.Workload.Workload == c.workload() }); i >= 0 {
			if err := s.finish(ctx, recoveries[i]); err != nil {
				return nil, recoveries[i].wrap(err)
			}
			recoveries[i].Superseded = true
		}
		p, err := s.start(ctx, c)
		if err != nil {
			return nil, c.wrap(err)
		}
		if err := s.try(p); err != nil {
			return nil, err
		}
		plays = append(plays, p)
		playing.Insert(c.workload())
	}
	return s.settle(ctx, plays)
}

func (s *simulation) start(ctx context.Context, c change) (p *play, err error) {
	p = &play{Workload: Workload{Workload: c.workload(), Action: Create}, wrap: c.wrap}
	// Causes are worded from the snapshot, where reading the files left their last release.
	if c.Kind == "Deployment" || c.Kind == "StatefulSet" {
		s.Snapshot.Add(c.Object)
	}
	if c.dropsLiveFields {
		s.Note("The manifest of %s is taken as its whole spec, as by Helm. It leaves out live fields that kubectl apply would keep.", c.workload())
	}
	switch object := c.Object.(type) {
	case *appsv1.Deployment:
		before, _ := c.before.(*appsv1.Deployment)
		err = s.deployment(ctx, p, object, before)
	case *appsv1.StatefulSet:
		before, _ := c.before.(*appsv1.StatefulSet)
		err = s.statefulSet(ctx, p, object, before)
	case *batchv1.Job:
		err = s.job(ctx, p, object)
	case *v1.Pod:
		err = s.barePod(ctx, p, object)
	}
	return p, err
}
