// Package world is a cluster that can be changed, under the real scheduler. It has
// no filter or formula of its own, changes nothing outside, and gives the same
// answers to the same calls in every run.
//
// For example, to learn where a pod would go if a1 were drained, call Try with a function that cordons a1,
// evicts the pod, applies its Successor and passes that to Schedule. The result is the new pod on the node
// that the scheduler has picked, or nil if none fits. When Try returns, a1 is open again and has the old
// pod.
package world

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/klog/v2"
	configv1 "k8s.io/kube-scheduler/config/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/spreadpack/spreadpack/internal/cluster/dryrun"
	"github.com/spreadpack/spreadpack/internal/cluster/manifest"
	"github.com/spreadpack/spreadpack/internal/cluster/snapshot"
	"github.com/spreadpack/spreadpack/internal/cluster/workload"
)

// A World is a copy of a cluster, with a scheduler that sees each change to it at once. It is not safe for
// concurrent use.
type World struct {
	Profiles []Profile
	// ConfigSource says where the profiles came from.
	ConfigSource string
	// Notes say what could not be judged.
	Notes []string
	// IsForTrials is set by a caller that tries out many alternatives on one world. Ties between nodes then go by
	// name, so that no trial depends on those before it, and a profile that scores only a part of a large cluster
	// scores as few nodes as it can.
	IsForTrials bool

	origin *snapshot.Snapshot
	store  store
	// undo has the steps that roll changes back, to be run last first. It is kept only while checkpoints, the number
	// of running calls of Try and Attempt, is above 0.
	undo        []func(context.Context) error
	checkpoints int
	// writes counts the calls of Apply. New UIDs, resource versions and creation times are made from it.
	writes int64
	// nextSample is where Sample has stopped in the scheduler's list of nodes.
	nextSample int

	client    *fake.Clientset
	scheduler *dryrun.Scheduler
	// binding is the last one that the scheduler has sent.
	binding *v1.Binding
	// reaches caches the results of Reach, by their key.
	reaches map[string][]*v1.Node
}

// New builds a world from a snapshot. The world lives as long as ctx. configPath names the scheduler's config
// file; if it is empty, the installed or the built-in profiles are used.
func New(ctx context.Context, snap *snapshot.Snapshot, configPath string) (*World, error) {
	w := &World{
		origin:  snap,
		store:   store{shelves: map[reflect.Type]*shelf{}, places: map[workload.ID][]int{}, listed: map[placeOf]bool{}},
		client:  fake.NewSimpleClientset(),
		reaches: map[string][]*v1.Node{},
	}
	var objects []manifest.Object
	for object := range snap.Objects() {
		dropInfeasibleResize(object)
		w.store.set(object, object)
	}
	// If the snapshot has an object twice, only the copy that the store has kept counts.
	for object := range snap.Objects() {
		if w.Stored(object) == object {
			objects = append(objects, object)
		}
	}
	if err := w.chooseProfiles(configPath); err != nil {
		return nil, err
	}
	w.noteGaps()
	if err := w.startScheduler(ctx, objects); err != nil {
		return nil, err
	}
	for _, object := range objects {
		// The scheduler's cache refuses a new object only if it is a pod whose UID it has already.
		if err := w.show(ctx, nil, object); err != nil {
			return nil, fmt.Errorf("two pods have the same UID: %w", err)
		}
	}
	return w, nil
}

// startScheduler builds the scheduler on the fake client, and waits until it has synced. The client gets only what
// cannot be passed to the scheduler later: the failed pods and the DRA objects.
func (w *World) startScheduler(ctx context.Context, objects []manifest.Object) (err error) {
	w.client.PrependReactor("create", "pods", w.takeBinding)
	dryrun.ServeFailedPods(w.client, All[*v1.Pod](w))
	for _, object := range objects {
		if isDeviceKind(object) {
			err = errors.Join(err, w.client.Tracker().Add(object))
		}
		// A claim that a pod owns also gets an unallocated copy, for that pod's successor to use.
		if claim, is := object.(*resourcev1.ResourceClaim); is && metav1.GetControllerOfNoCopy(claim) != nil {
			err = errors.Join(err, w.client.Tracker().Add(blankOf(claim)))
		}
	}
	if err != nil {
		return err
	}
	// The first two profiles are for the world's own queries, and no pod can ask for them.
	profiles := []configv1.KubeSchedulerProfile{lastingProfile, viewProfile}
	for _, profile := range w.Profiles {
		profiles = append(profiles, profile.config)
	}
	hasDevices := slices.ContainsFunc(objects, isDeviceKind)
	w.scheduler, err = dryrun.NewIndexedScheduler(ctx, w.client, hasDevices, profiles...)
	if err != nil {
		return fmt.Errorf("building the scheduler with the %s config: %w", w.ConfigSource, err)
	}
	w.scheduler.StartInformers()
	return w.scheduler.WaitForHandlersSync(ctx)
}

// Lacks returns why the snapshot said nothing of a resource, such as "leases", or
// "" if it did.
func (w *World) Lacks(plural string) string { return w.origin.Lacks(plural) }

// MayLackPods reports whether the snapshot may have only some namespaces.
func (w *World) MayLackPods() bool { return w.origin.MayLackPods }

// noteGaps adds notes on the gaps in the snapshot that bear on every answer.
func (w *World) noteGaps() {
	if why := w.Lacks("pods"); why != "" {
		w.Note("All nodes count as empty, because %s.", why)
	}
	nodes, pods := All[*v1.Node](w), All[*v1.Pod](w)
	if i := slices.IndexFunc(nodes, func(node *v1.Node) bool { return len(node.Status.Allocatable) == 0 }); i >= 0 {
		w.Note("Nodes with no status.allocatable, such as %s, have room for nothing.", nodes[i].Name)
	}
	if i := slices.IndexFunc(pods, w.IsOrphan); i >= 0 {
		w.Note("Pods on nodes that are not known, such as %s on %s, count as having none.", pods[i].Name, pods[i].Spec.NodeName)
	}
}

// IsOrphan reports whether a running pod's node is not known.
func (w *World) IsOrphan(pod *v1.Pod) bool {
	return takesRoom(pod) && Get[*v1.Node](w, "", pod.Spec.NodeName) == nil
}

// Note records, once, something that the user should know.
func (w *World) Note(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(w.Notes, note) {
		w.Notes = append(w.Notes, note)
	}
}

// Nodes returns the nodes as they are now, with their pods.
func (w *World) Nodes(ctx context.Context) ([]fwk.NodeInfo, error) {
	if err := w.scheduler.Cache.UpdateSnapshot(klog.FromContext(ctx), w.scheduler.Snapshot); err != nil {
		return nil, err
	}
	return w.scheduler.Snapshot.List()
}
