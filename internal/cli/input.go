package cli

import (
	"context"
	"errors"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/spreadpack/spreadpack/internal/cluster/price"
	"github.com/spreadpack/spreadpack/internal/cluster/snapshot"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
)

// A reader returns the cluster at this moment, from files, from a list or from a watch.
type reader func(context.Context) (*snapshot.Snapshot, error)

// isLive reports whether the cluster is read from its API server.
func (o *options) isLive() bool { return len(o.snapshots) == 0 }

// readSnapshot reads the files of --snapshot or, without that flag, the live cluster.
func (o *options) readSnapshot(ctx context.Context) (*snapshot.Snapshot, error) {
	if o.isLive() {
		config, err := o.restConfig()
		if err != nil {
			return nil, err
		}
		o.progress.step("Waiting for " + config.Host)
		return snapshot.FromCluster(ctx, config, o.pageSize, o.progress.step)
	}
	// A script's unset variable must neither drop a part of the cluster, nor turn a drain of a snapshot into a real one.
	if slices.Contains(o.snapshots, "") {
		return nil, errors.New("--snapshot is empty; name a file or a folder, or leave the flag out to read the live cluster")
	}
	o.progress.step("Reading the snapshot")
	return snapshot.FromFiles(o.snapshots, o.In)
}

// readSnapshotWithPods is readSnapshot for a verb that empties nodes or gives them back. It fails if
// the snapshot lacks the pods, since the nodes would then seem empty.
func (o *options) readSnapshotWithPods(ctx context.Context) (*snapshot.Snapshot, error) {
	snap, err := o.readSnapshot(ctx)
	if err != nil {
		return nil, err
	}
	return snap, snap.CheckPods()
}

// readWorld reads a snapshot, and starts a simulated scheduler on it. The world lives as long as ctx.
func (o *options) readWorld(ctx context.Context, read reader) (*world.World, error) {
	snap, err := read(ctx)
	if err != nil {
		return nil, err
	}
	o.progress.step("Starting the scheduler")
	cluster, err := world.New(ctx, snap, o.config)
	if err != nil {
		return nil, err
	}
	cluster.Notes = slices.Concat(snap.Notes, cluster.Notes)
	return cluster, nil
}

// readCluster returns the cluster, and the namespace that the user means.
func (o *options) readCluster(ctx context.Context) (*world.World, string, error) {
	return o.readClusterWith(ctx, o.readSnapshot)
}

// readClusterToShrink is readCluster for a verb that chooses nodes to do without. It also checks
// that the snapshot has the pods, and checks the price list, which may be nil, against the nodes.
func (o *options) readClusterToShrink(ctx context.Context, prices *price.List) (*world.World, string, error) {
	cluster, namespace, err := o.readClusterWith(ctx, o.readSnapshotWithPods)
	if err != nil {
		return nil, "", err
	}
	return cluster, namespace, prices.Check(world.All[*v1.Node](cluster))
}

// readClusterWith is readCluster with the given reader.
func (o *options) readClusterWith(ctx context.Context, read reader) (*world.World, string, error) {
	namespace, err := o.namespace()
	if err != nil {
		return nil, "", err
	}
	cluster, err := o.readWorld(ctx, read)
	return cluster, namespace, err
}
