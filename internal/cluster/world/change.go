package world

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/spreadpack/spreadpack/internal/cluster/manifest"
	"github.com/spreadpack/spreadpack/internal/cluster/snapshot"
)

// dawn is when a world's clock starts. It is later than the creation time of any real object.
var dawn = time.Date(3000, 1, 1, 0, 0, 0, 0, time.UTC)

// madeHere starts the UIDs and resource versions that a world makes up.
const madeHere = "simulated-"

// IsSimulated reports whether the object was created in a world, and did not come from the snapshot.
func IsSimulated(object manifest.Object) bool {
	return strings.HasPrefix(string(object.GetUID()), madeHere)
}

// Apply creates an object, or replaces the one of its kind and name. It gives the object the defaults, UID and
// creation time that the API server would, and keeps it, so the caller must not change it afterwards.
func (w *World) Apply(ctx context.Context, object manifest.Object) error {
	snapshot.Complete(object)
	w.writes++
	if stored := w.Stored(object); stored != nil {
		object.SetUID(stored.GetUID())
		object.SetCreationTimestamp(stored.GetCreationTimestamp())
	} else {
		// The count of writes makes the UID unique, and the object newer than all others: dawn is after any real time.
		object.SetUID(types.UID(fmt.Sprint(madeHere, w.writes)))
		object.SetCreationTimestamp(metav1.NewTime(dawn.Add(time.Duration(w.writes) * time.Second)))
		// A PersistentVolumeClaim also gets the default class, and is bound if it names its volume.
		w.admitClaim(object)
	}
	// A pod gets no resourceVersion. The SpreadPack plugin then reads it again after each change.
	if _, isPod := object.(*v1.Pod); !isPod {
		object.SetResourceVersion(fmt.Sprint(madeHere, w.writes))
	}
	return w.replace(ctx, w.Stored(object), object)
}

// Restore is Apply for an object that keeps the identity it has.
func (w *World) Restore(ctx context.Context, object manifest.Object) error {
	snapshot.Complete(object)
	dropInfeasibleResize(object)
	return w.replace(ctx, w.Stored(object), object)
}

// Evict removes pods at once. One that is gone already is passed over.
func (w *World) Evict(ctx context.Context, pods ...*v1.Pod) error {
	for _, pod := range pods {
		if stored := w.Stored(pod); stored != nil && stored.GetUID() == pod.UID {
			if err := w.replace(ctx, stored, nil); err != nil {
				return err
			}
		}
	}
	return nil
}

// Cordon closes nodes to new pods.
func (w *World) Cordon(ctx context.Context, nodes ...string) error {
	for _, name := range nodes {
		node := Get[*v1.Node](w, "", name).DeepCopy()
		node.Spec.Unschedulable = true
		if err := w.Apply(ctx, node); err != nil {
			return err
		}
	}
	return nil
}

// Remove deletes one of the world's objects.
func (w *World) Remove(ctx context.Context, object manifest.Object) error {
	return w.replace(ctx, object, nil)
}

// replace replaces before with after in the store and in the scheduler, and records how to undo that. before is
// nil for a creation, and after is nil for a deletion. All changes to a world go through here.
func (w *World) replace(ctx context.Context, before, after manifest.Object) error {
	write := func(ctx context.Context, before, after manifest.Object) error {
		w.store.set(cmp.Or(after, before), after)
		return w.show(ctx, before, after)
	}
	w.onRollback(func(ctx context.Context) error { return write(ctx, after, before) })
	return write(ctx, before, after)
}

// onRollback records a step that undoes a change, if a Try or an Attempt is running.
func (w *World) onRollback(undo func(context.Context) error) {
	if w.checkpoints > 0 {
		w.undo = append(w.undo, undo)
	}
}

// Try runs change from a checkpoint, and then rolls back all that it did to the
// world, at a cost that follows the change and not the cluster. Tries may nest.
// Notes are kept.
func (w *World) Try(ctx context.Context, change func() error) error {
	_, err := w.Attempt(ctx, func() (bool, error) { return false, change() })
	return err
}

// Attempt runs change, and keeps what it did to the world if it returns true and no error. Otherwise it rolls that
// back, as Try does. kept says which happened.
func (w *World) Attempt(ctx context.Context, change func() (keep bool, _ error)) (kept bool, _ error) {
	checkpoint := len(w.undo)
	w.checkpoints++
	keep, err := change()
	w.checkpoints--
	if keep && err == nil {
		// An enclosing Try may still roll this change back, so only the outermost call drops the undo steps.
		if w.checkpoints == 0 {
			w.undo = nil
		}
		return true, nil
	}
	for _, undo := range slices.Backward(w.undo[checkpoint:]) {
		err = errors.Join(err, undo(ctx))
	}
	w.undo = w.undo[:checkpoint]
	return false, err
}
