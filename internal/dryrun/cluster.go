// Package dryrun runs the real scheduler, with the real plugins, on a copy of a
// cluster. It has no filter or formula of its own, and changes nothing outside.
package dryrun

import (
	"context"
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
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

	client      *fake.Clientset
	scheduler   *Scheduler
	limitRanges map[string][]*v1.LimitRange
	removed     map[types.UID]bool
	provisioned map[types.UID]bool
	reaches     map[string][]*v1.Node
}

// New builds the scheduler, which lives as long as ctx. configPath may be empty.
func New(ctx context.Context, snap *snapshot.Snapshot, configPath string) (*Cluster, error) {
	c := &Cluster{
		Snapshot: snap, client: fake.NewSimpleClientset(),
		limitRanges: map[string][]*v1.LimitRange{}, reaches: map[string][]*v1.Node{},
		removed: map[types.UID]bool{}, provisioned: map[types.UID]bool{},
	}
	if err := c.chooseProfiles(configPath); err != nil {
		return nil, err
	}
	c.noteGaps()
	ServeFailedPods(c.client, snapshot.All[*v1.Pod](snap))

	// The client would copy each object twice. So the numerous kinds go straight to
	// where the scheduler reads them, and those that it never reads go nowhere.
	var bound, nominated []*v1.Pod
	for _, object := range snap.Objects {
		switch object := object.(type) {
		case *v1.Node, *appsv1.ReplicaSet, *v1.ConfigMap, *appsv1.Deployment, *batchv1.Job, *coordinationv1.Lease:
			continue
		case *v1.LimitRange:
			c.limitRanges[object.Namespace] = append(c.limitRanges[object.Namespace], object)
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
		if err := c.client.Tracker().Add(object); err != nil {
			return nil, err
		}
	}
	profiles := []configv1.KubeSchedulerProfile{reachProfile, viewProfile}
	for _, profile := range c.Profiles {
		profiles = append(profiles, profile.config)
	}
	// Among equal nodes, the first to pass the filters wins. With one worker that
	// is the same node in every run.
	oneWorker := []scheduler.Option{scheduler.WithParallelism(1)}
	var err error
	if c.scheduler, err = NewScheduler(ctx, c.client, oneWorker, profiles...); err != nil {
		return nil, fmt.Errorf("building the scheduler with the %s config: %w", c.ConfigSource, err)
	}
	c.scheduler.StartInformers()
	if err := c.scheduler.WaitForHandlersSync(ctx); err != nil {
		return nil, err
	}
	for _, set := range snapshot.All[*appsv1.ReplicaSet](snap) {
		if err := c.AddReplicaSet(set); err != nil {
			return nil, err
		}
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

// noteGaps says what the snapshot lacks that bears on every answer.
func (c *Cluster) noteGaps() {
	if why := c.Snapshot.Lacks("pods"); why != "" {
		c.Note("All nodes count as empty, because %s.", why)
	}
	nodes, pods := snapshot.All[*v1.Node](c.Snapshot), snapshot.All[*v1.Pod](c.Snapshot)
	if i := slices.IndexFunc(nodes, func(node *v1.Node) bool { return len(node.Status.Allocatable) == 0 }); i >= 0 {
		c.Note("Nodes with no status.allocatable, such as %s, have room for nothing.", nodes[i].Name)
	}
	if i := slices.IndexFunc(pods, c.IsOrphan); i >= 0 {
		c.Note("Pods on nodes that are not known, such as %s on %s, count as having none.", pods[i].Name, pods[i].Spec.NodeName)
	}
}

// IsOrphan reports whether a running pod's node is not in the snapshot.
func (c *Cluster) IsOrphan(pod *v1.Pod) bool {
	return pod.Spec.NodeName != "" && !IsFinished(pod) && snapshot.Get[*v1.Node](c.Snapshot, "", pod.Spec.NodeName) == nil
}

// AddReplicaSet shows the scheduler a ReplicaSet. The stock profile spreads a pod
// by default only if it finds the pod's owner.
func (c *Cluster) AddReplicaSet(set *appsv1.ReplicaSet) error {
	return c.scheduler.informers.Apps().V1().ReplicaSets().Informer().GetStore().Add(set)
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

// FitsWithout returns the nodes that an unbound pod would fit if the others, which
// must be on nodes, were gone.
func (c *Cluster) FitsWithout(ctx context.Context, profile string, pod *v1.Pod, others []*v1.Pod) ([]fwk.NodeInfo, error) {
	for _, other := range others {
		if err := c.scheduler.Cache.RemovePod(klog.FromContext(ctx), other); err != nil {
			return nil, err
		}
	}
	evaluation, err := c.Evaluate(ctx, profile, pod)
	return evaluation.Fits, errors.Join(err, c.scheduler.Add(ctx, nil, others...))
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
