// Package assess finds the cheapest set of a cluster's machines that is safe to run on, and plays the way
// there: the drain, and then the opt-in that keeps it so.
//
// It is a loop around package capacity. Say that the sums propose to give back 7 of 27 nodes. A trial drains those, and has
// each zone lost. If two pods then find no node, the search learns how full the scheduler gets each type of machine, and
// proposes a set with a little more. The first set that holds is the answer, and what its trial has seen goes into the report.
package assess

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/spreadpack/spreadpack/internal/cluster/measure"
	"github.com/spreadpack/spreadpack/internal/cluster/price"
	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/rebalance/candidate"
	"github.com/spreadpack/spreadpack/internal/rebalance/capacity"
	"github.com/spreadpack/spreadpack/internal/rebalance/keep"
)

// Options says what to try.
type Options struct {
	// Namespace, if it is set, is the only one whose workloads opt in and move.
	Namespace string
	// SchedulerName is the profile to opt in to. The default is the first that has SpreadPack.
	SchedulerName string
	Permissions   candidate.Permissions
	// Reserve is the loss to keep room for. The default is that of a zone, or of a node if ordinary pods have only one zone.
	Reserve keep.Reserve
	// AddsNodes is whether the commands may count on more machines of today's types.
	AddsNodes bool
	// Peak and RemoteStorage are those of capacity.Policy.
	Peak          float64
	RemoteStorage []string
	// Prices may be nil.
	Prices *price.List
	// IsTrial is passed on to the Report.
	IsTrial  bool
	Now      time.Time
	Progress func(string)
}

// covers reports whether the workloads of a namespace may opt in and move.
func (o *Options) covers(namespace string) bool { return o.Namespace == "" || namespace == o.Namespace }

// limits returns the limits for a drain or a rollout under the given permissions.
func (o *Options) limits(p candidate.Permissions) candidate.Limits {
	return candidate.Limits{Permissions: p, Now: o.Now, Since: o.Now, Rules: candidate.MustLeave}
}

// A cluster is what has been read of a world before anything is tried in it.
type cluster struct {
	world    *world.World
	options  *Options
	profile  world.Profile
	measured *measure.Cluster
	prices   *price.Prices
	// machines has the nodes, sorted by name. Every slice that is "by machine" has this order.
	machines *capacity.Machines
	needs    *capacity.Needs
	// pods has the pods that a drain of their node would have to move, evict or wait for.
	pods []*v1.Pod
	// memoryLimits has the sum of the pods' memory limits on each node, by the node's name.
	memoryLimits map[string]float64
}

// Run finds the cheapest safe set of the world's machines, and returns a report that compares it with
// the other choices. It leaves the world's objects as they were.
func Run(ctx context.Context, w *world.World, o Options) (*Report, error) {
	c, err := read(ctx, w, &o)
	if err != nil {
		return nil, err
	}
	m, err := (&chooser{cluster: c}).menu(ctx)
	if err != nil {
		return nil, err
	}
	return c.report(m), nil
}

// read measures the world, prices its nodes and finds what is needed of them. All choices and trials share the result.
func read(ctx context.Context, w *world.World, o *Options) (c *cluster, err error) {
	c = &cluster{world: w, options: o, profile: w.SpreadProfile(o.SchedulerName), memoryLimits: memoryLimits(w)}
	if err := check(w, c.profile, o); err != nil {
		return nil, err
	}
	// From now on the scheduler breaks ties by name, so that no trial depends on those before it.
	w.IsForTrials = true
	o.Progress("Measuring the workloads")
	c.measured, err = measure.New(ctx, w)
	if err != nil {
		return nil, err
	}
	nodes := slices.SortedFunc(slices.Values(c.measured.Everywhere.Nodes), func(a, b *v1.Node) int { return cmp.Compare(a.Name, b.Name) })
	c.prices = price.Find(w, nodes, o.Prices)
	c.machines = capacity.NewMachines(w, c.measured, nodes, c.prices, o.SchedulerName)
	c.pods = slices.DeleteFunc(world.All[*v1.Pod](w), func(pod *v1.Pod) bool {
		return !workload.IsAtWork(pod) || placement.IsNodeAgent(pod) || w.IsOrphan(pod) || c.measured.IsOnVirtualNode(pod)
	})
	slices.SortFunc(c.pods, func(a, b *v1.Pod) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	// A workload that is in several pools must keep room in two of them.
	policy := capacity.Policy{Pools: 2, Peak: o.Peak, RemoteStorage: o.RemoteStorage}
	// The report will advise installing SpreadPack, so the machines must have room for its pods too.
	if !isInstalled(w, c.profile) {
		policy.Coming = []capacity.Batch{ownPods()}
	}
	c.needs, err = capacity.Find(ctx, c.machines, policy)
	return c, err
}

// check returns an error if the options name a profile or a namespace that cannot be assessed.
// If the snapshot has no Deployments, it only adds a note.
func check(w *world.World, profile world.Profile, o *Options) error {
	if o.SchedulerName != "" {
		if err := w.RequireProfile(o.SchedulerName); err != nil {
			return err
		}
	}
	// SpreadProfile returns another profile if the named one does not have the plugin.
	isOtherProfile := o.SchedulerName != "" && profile.Name != o.SchedulerName
	switch {
	case !profile.Spreads || isOtherProfile:
		return fmt.Errorf("the profile %q does not have SpreadPack; choose one that has, or another --config", cmp.Or(o.SchedulerName, profile.Name))
	case o.Namespace != "" && !slices.ContainsFunc(world.All[*v1.Pod](w), func(pod *v1.Pod) bool { return pod.Namespace == o.Namespace }):
		return fmt.Errorf("the namespace %q has no pods; leave -n out to assess the whole cluster", o.Namespace)
	case w.Lacks("deployments") != "":
		w.Note("No Deployment could be opted in, because %s.", w.Lacks("deployments"))
	}
	return nil
}

// onlyZone returns the one zone that has all the nodes in service which take ordinary pods. It returns "" if there is no such zone.
func (c *cluster) onlyZone() string {
	zones := sets.New[string]()
	for _, node := range c.machines.Nodes {
		if candidate.IsInService(node) && placement.TakesOrdinaryPods(node) {
			zones.Insert(c.profile.Zone(node))
		}
	}
	if zones.Len() != 1 {
		return ""
	}
	return zones.UnsortedList()[0]
}

// namesOf returns the nodes' names. The result is never nil, so that JSON shows an empty list.
func namesOf(nodes []*v1.Node) []string {
	names := []string{}
	for _, node := range nodes {
		names = append(names, node.Name)
	}
	return names
}
