// Package dryrun runs the real scheduler, with the real plugins, on a copy of a
// cluster. It has no filter or formula of its own, and changes nothing outside.
package dryrun

import (
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/klog/v2"
	configv1 "k8s.io/kube-scheduler/config/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/spreadpack/spreadpack/internal/snapshot"
)

// Cluster is a snapshot with a scheduler on it. Placing and removing pods
// changes the scheduler's copy, and leaves Snapshot as it was read.
type Cluster struct {
	Snapshot *snapshot.Snapshot
	Profiles []Profile
	// ConfigSource says where the profiles came from.
	ConfigSource string
	// Notes say what could not be judged.
	Notes []string

	scheduler *Scheduler
	removed   map[types.UID]bool
	reaches   map[string][]*v1.Node
}

// New builds the scheduler, which lives as long as ctx. configPath may be empty.
func New(ctx context.Context, snap *snapshot.Snapshot, configPath string) (*Cluster, error) {
	c := &Cluster{Snapshot: snap, removed: map[types.UID]bool{}, reaches: map[string][]*v1.Node{}}
	if err := c.chooseProfiles(configPath); err != nil {
		return nil, err
	}
	if why := snap.Lacks("pods"); why != "" {
		c.Note("All nodes count as empty, because %s.", why)
	}

	// Nodes and bound pods go straight into the cache, which spares a copy.
	client := fake.NewSimpleClientset()
	var bound, nominated []*v1.Pod
	for _, object := range snap.Objects {
		switch object := object.(type) {
		case *v1.Node, *v1.ConfigMap:
			continue
		case *v1.Pod:
			if IsFinished(object) || object.Spec.NodeName == "" && object.Status.NominatedNodeName == "" {
				continue
			}
			if object.Spec.NodeName != "" {
				bound = append(bound, object)
				continue
			}
			nominated = append(nominated, object)
		}
		if err := client.Tracker().Add(object); err != nil {
			return nil, err
		}
	}
	profiles := []configv1.KubeSchedulerProfile{reachProfile}
	for _, profile := range c.Profiles {
		profiles = append(profiles, profile.config)
	}
	// Among equal nodes, the first to pass the filters wins. With one worker that
	// is the same node in every run.
	oneWorker := []scheduler.Option{scheduler.WithParallelism(1)}
	var err error
	if c.scheduler, err = NewScheduler(ctx, client, oneWorker, profiles...); err != nil {
		return nil, fmt.Errorf("building the scheduler with the %s config: %w", c.ConfigSource, err)
	}
	c.scheduler.StartInformers()
	if err := c.scheduler.WaitForHandlersSync(ctx); err != nil {
		return nil, err
	}
	for _, pod := range nominated {
		info, _ := framework.NewPodInfo(pod) // A term that cannot be parsed is left out.
		c.scheduler.SchedulingQueue.AddNominatedPod(klog.FromContext(ctx), info,
			&fwk.NominatingInfo{NominatingMode: fwk.ModeOverride, NominatedNodeName: pod.Status.NominatedNodeName})
	}
	if err := c.scheduler.Add(ctx, snapshot.All[*v1.Node](snap), bound...); err != nil {
		return nil, fmt.Errorf("two pods have the same UID: %w", err)
	}
	return c, nil
}

// IsFinished reports whether the pod has given its resources back.
func IsFinished(pod *v1.Pod) bool {
	return pod.Status.Phase == v1.PodSucceeded || pod.Status.Phase == v1.PodFailed
}

// Note records, once, something that the user should know.
func (c *Cluster) Note(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(c.Notes, note) {
		c.Notes = append(c.Notes, note)
	}
}

// Nodes returns the nodes as they are now, with their pods.
func (c *Cluster) Nodes(ctx context.Context) ([]fwk.NodeInfo, error) {
	if err := c.scheduler.Cache.UpdateSnapshot(klog.FromContext(ctx), c.scheduler.Snapshot); err != nil {
		return nil, err
	}
	return c.scheduler.Snapshot.List()
}

// Remove takes a pod off its node, if it is on one.
func (c *Cluster) Remove(ctx context.Context, pod *v1.Pod) error {
	if pod.Spec.NodeName == "" || IsFinished(pod) || c.removed[pod.UID] {
		return nil
	}
	c.removed[pod.UID] = true
	return c.scheduler.Cache.RemovePod(klog.FromContext(ctx), pod)
}

// Fail makes a node unreachable. It stays in the cluster, as a lost node does,
// and so still counts for topology spread constraints.
func (c *Cluster) Fail(ctx context.Context, node *v1.Node) {
	failed := node.DeepCopy()
	failed.Spec.Taints = append(failed.Spec.Taints, v1.Taint{Key: v1.TaintNodeUnreachable, Effect: v1.TaintEffectNoSchedule})
	// Even a pod that tolerates everything would not start there.
	failed.Status.Allocatable = nil
	c.scheduler.Cache.UpdateNode(klog.FromContext(ctx), node, failed)
}
