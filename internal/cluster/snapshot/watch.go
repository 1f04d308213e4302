package snapshot

import (
	"cmp"
	"context"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/spreadpack/spreadpack/internal/cluster/manifest"
)

const (
	// AskAgainAfter is how long a kind that the cluster does not serve is taken to stay so.
	AskAgainAfter = time.Hour
	probeTimeout  = 30 * time.Second
	// longestSilence is how long a watch may bring nothing. An API server sends a bookmark each minute.
	longestSilence = 150 * time.Second
)

// unwatched is the resources that no plan needs, so that a Watcher's account need not read them.
var unwatched = sets.New("mutatingwebhookconfigurations", "validatingwebhookconfigurations")

// A Watcher keeps a copy of a cluster, of which it can take many snapshots. It is not safe for concurrent use.
type Watcher struct {
	// HasOwnConfig spares it the ConfigMaps, which only hold the installed scheduler's config.
	HasOwnConfig bool

	client rest.Interface
	// onChange is called from other goroutines.
	onChange func(_ manifest.Object, isGone bool)
	// feeds has the running watches, and notServed when each unknown kind was last asked for. Both are by resource.
	feeds     map[string]*feed
	notServed map[string]time.Time
}

// A feed is the watch of one kind.
type feed struct {
	store    cache.Store
	informer cache.Controller
	stop     context.CancelFunc
	// version is the informer's at the last snapshot, and heard is when that was first seen.
	version string
	heard   time.Time
}

// isSilent reports whether the watch has brought nothing for longestSilence, as when a proxy keeps a dead
// connection open. It tells by the informer's resource version, which it records on each call.
func (f *feed) isSilent() bool {
	if version := f.informer.LastSyncResourceVersion(); version != f.version {
		f.version = version
		f.heard = time.Now()
	}
	return time.Since(f.heard) > longestSilence
}

// NewWatcher returns a Watcher that calls onChange, from other goroutines, when a watched object changes. It sends
// no request before the first Snapshot.
func NewWatcher(config *rest.Config, onChange func(_ manifest.Object, isGone bool)) (*Watcher, error) {
	client, err := newClient(config)
	return &Watcher{client: client, onChange: onChange, feeds: map[string]*feed{}, notServed: map[string]time.Time{}}, err
}

// Snapshot returns the cluster as FromCluster would, but from its watches, which it starts where needed. Those
// outlive ctx, and end with Close.
func (w *Watcher) Snapshot(ctx context.Context) (*Snapshot, error) {
	// An informer goes on serving what it has when the API server is gone, so check that the server still answers.
	if err := w.client.Get().AbsPath("/version").Timeout(probeTimeout).Do(ctx).Error(); err != nil {
		return nil, err
	}
	return gather(func(kind manifest.Kind, _ int) (objects []manifest.Object, _ error) {
		isUnneeded := unwatched.Has(kind.Resource) || (w.HasOwnConfig && kind.Resource == "configmaps")
		// notServed has when the cluster last said that it does not serve the kind. Do not ask again too soon.
		isNotServed := time.Since(w.notServed[kind.Resource]) < AskAgainAfter
		if isUnneeded || isNotServed {
			return nil, nil
		}
		// Drop a dead watch, so that a new one is started below.
		if f := w.feeds[kind.Resource]; f != nil && f.isSilent() {
			f.stop()
			delete(w.feeds, kind.Resource)
		}
		if w.feeds[kind.Resource] == nil {
			f, err := inServedVersion(kind, func(served manifest.Kind) (*feed, error) { return w.start(ctx, served, kind) })
			if apierrors.IsNotFound(err) && !essential.Has(kind.Resource) {
				w.notServed[kind.Resource] = time.Now()
			}
			if err != nil {
				return nil, err
			}
			w.feeds[kind.Resource] = f
		}
		for _, object := range w.feeds[kind.Resource].store.List() {
			objects = append(objects, object.(manifest.Object))
		}
		slices.SortFunc(objects, func(a, b manifest.Object) int {
			return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
		})
		return objects, nil
	})
}

// Close ends the watches.
func (w *Watcher) Close() {
	for _, f := range w.feeds {
		f.stop()
	}
	clear(w.feeds)
}

// start starts to watch a kind in the served version, and returns the feed once it has all objects. They are
// stored in the wanted version.
func (w *Watcher) start(ctx context.Context, served, wanted manifest.Kind) (*feed, error) {
	ask := func(options metav1.ListOptions) *rest.Request {
		if served.Resource == "leases" {
			// Only those of schedulers matter, and each node renews one every 10 seconds.
			options.FieldSelector = "metadata.namespace!=" + v1.NamespaceNodeLease
		}
		return request(w.client, served, options)
	}
	// Probe with one request first. An informer would try for ever, and never say that the kind is forbidden or
	// unknown.
	if err := ask(metav1.ListOptions{Limit: 1}).Timeout(probeTimeout).Do(ctx).Error(); err != nil {
		return nil, err
	}
	example, err := scheme.Scheme.New(served.GroupVersionKind)
	if err != nil {
		return nil, err
	}
	store, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ObjectType: example,
		ListerWatcher: &cache.ListWatch{
			ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
				return ask(options).Do(ctx).Get()
			},
			WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
				options.Watch = true
				return ask(options).Watch(ctx)
			},
		},
		Transform: func(object any) (any, error) {
			manifest.Trim(object.(manifest.Object))
			return convert(object.(manifest.Object), served, wanted)
		},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(object any) { w.onChange(object.(manifest.Object), false) },
			UpdateFunc: func(_, object any) { w.onChange(object.(manifest.Object), false) },
			DeleteFunc: func(object any) {
				// If the watch has missed the deletion, a tombstone comes in place of the object, and is not passed on.
				if last, isKnown := object.(manifest.Object); isKnown {
					w.onChange(last, true)
				}
			},
		},
	})
	// The watch must outlive ctx. If it ended with ctx, later snapshots would get a stale copy, with no sign of
	// that.
	watching, stop := context.WithCancel(context.WithoutCancel(ctx))
	go informer.RunWithContext(watching)
	if !cache.WaitFor(ctx, "", informer.HasSyncedChecker()) {
		stop()
		return nil, ctx.Err()
	}
	return &feed{store: store, informer: informer, stop: stop, version: informer.LastSyncResourceVersion(), heard: time.Now()}, nil
}
