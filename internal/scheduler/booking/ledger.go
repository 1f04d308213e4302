// Package booking keeps a scheduler from giving away room that another scheduler
// has claimed, or is about to. The scheduler's cache shows another's pod only
// once it is bound, which is too late; the pod informer shows it from the start.
//
// There are three guards, in the order in which a pod meets them:
//
//   - Promises has the room for which another scheduler has preempted.
//   - WaitLeft says how long to let other schedulers' waiting pods go first.
//   - Check looks at the node once more, just before the Binding.
//
// A pod that waits may still lose its node. Doubtful lists those, so that no other is bound on the strength of one.
//
// The other scheduler may refill the room that we preempt for. MayEvict ends that fight.
package booking

import (
	"context"
	"errors"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/informers"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"
	"k8s.io/utils/lru"

	"github.com/spreadpack/spreadpack/internal/placement"
)

// Ledger is what one scheduler knows of the claims on its nodes' room. It is safe
// for concurrent use.
type Ledger struct {
	// pods and nodes are never behind the scheduler's cache, since an informer
	// stores each change before it tells any handler.
	pods  cache.Indexer
	nodes corelisters.NodeLister
	clock clock.PassiveClock
	// evictions maps a pod's UID to its eviction, and truces a workload to its last truce.
	evictions, truces *utilcache.Expiring
	// weighed has PodInfos by the pod's address. A pod that changes gets a new one.
	weighed *lru.Cache

	mu sync.Mutex
	// ours is the profiles of this scheduler.
	ours sets.Set[string]
	// bookings is the pods that this scheduler has placed but not yet bound, by node
	// and oldest first. bookingOf has the same by pod, and doubtful those that may be lost.
	bookings            map[string][]*Booking
	bookingOf, doubtful map[types.UID]*Booking
	// claimed is, by node, what the booked pods and the bound pods ask for together.
	claimed map[string]placement.Resources
	// blocked is this scheduler's pods that a promise has kept from a node.
	blocked map[types.UID]*blockedPod

	// The rest is kept by the event handlers.

	// rivals is the other schedulers' pods that wait for a node.
	rivals map[types.UID]*rival
	// lastRival is when the newest of them came.
	lastRival time.Time
	// progress is when a scheduler last dealt with a pod of a backlog, and lastProgress when any did.
	progress     map[backlog]time.Time
	lastProgress time.Time
	// waiting counts the waiting pods of every scheduler name, ours included.
	waiting map[string]int
	// opened is when each node last gained room.
	opened map[string]time.Time
	// seenNodes and seenPods tell whether the handlers are behind on a node.
	seenNodes map[string]*v1.Node
	seenPods  map[string]int
}

// ledgers has the one Ledger of each scheduler in this process.
var ledgers = struct {
	sync.Mutex
	of map[informers.SharedInformerFactory]*Ledger
}{of: map[informers.SharedInformerFactory]*Ledger{}}

// Join returns the ledger of the scheduler that owns factory, and adds a profile
// to those that it counts as its own. The framework gives a plugin no other way
// to share anything between profiles.
func Join(ctx context.Context, factory informers.SharedInformerFactory, profile string) (*Ledger, error) {
	ledgers.Lock()
	defer ledgers.Unlock()
	l := ledgers.of[factory]
	if l == nil {
		l = newLedger(factory, clock.RealClock{})
		if err := l.watch(factory); err != nil {
			return nil, err
		}
		ledgers.of[factory] = l
		context.AfterFunc(ctx, func() {
			ledgers.Lock()
			defer ledgers.Unlock()
			delete(ledgers.of, factory)
		})
	}
	// The scheduler's other profiles are its own too, if WithSiblings has named them.
	siblings, _ := ctx.Value(siblingsKey{}).([]string)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ours.Insert(profile).Insert(siblings...)
	return l, nil
}

type siblingsKey struct{}

// WithSiblings names all profiles of a scheduler for Join. One that lacks the
// plugin would otherwise be waited for like another scheduler.
func WithSiblings(ctx context.Context, profiles []string) context.Context {
	return context.WithValue(ctx, siblingsKey{}, profiles)
}

func newLedger(factory informers.SharedInformerFactory, clock clock.Clock) *Ledger {
	return &Ledger{
		pods:      factory.Core().V1().Pods().Informer().GetIndexer(),
		nodes:     factory.Core().V1().Nodes().Lister(),
		clock:     clock,
		evictions: utilcache.NewExpiringWithClock(clock),
		truces:    utilcache.NewExpiringWithClock(clock),
		weighed:   lru.New(maxWeighed),
		ours:      sets.New[string](),
		bookings:  map[string][]*Booking{},
		bookingOf: map[types.UID]*Booking{},
		doubtful:  map[types.UID]*Booking{},
		claimed:   map[string]placement.Resources{},
		progress:  map[backlog]time.Time{},
		blocked:   map[types.UID]*blockedPod{},
		rivals:    map[types.UID]*rival{},
		waiting:   map[string]int{},
		opened:    map[string]time.Time{},
		seenNodes: map[string]*v1.Node{},
		seenPods:  map[string]int{},
	}
}

// watch registers the ledger's handlers for pods and nodes, and adds the byPlace index.
func (l *Ledger) watch(factory informers.SharedInformerFactory) error {
	pods := factory.Core().V1().Pods().Informer()
	_, podsErr := pods.AddEventHandler(onChange(l.podChanged))
	_, nodesErr := factory.Core().V1().Nodes().Informer().AddEventHandler(onChange(l.nodeChanged))
	return errors.Join(podsErr, nodesErr, pods.AddIndexers(cache.Indexers{byPlace: placeOf}))
}

const (
	// byPlace indexes bound pods by their node, and all nominated pods under one key.
	byPlace = "spreadpack.io/place"
	// nominated is that key. No node can have this name.
	nominated = "(nominated)"
)

// placeOf is the index function of byPlace. It files a bound pod under its node, and a nominated pod under the key
// nominated.
func placeOf(obj any) ([]string, error) {
	switch pod := obj.(*v1.Pod); {
	case pod.Spec.NodeName != "":
		return []string{pod.Spec.NodeName}, nil
	case nominationOf(pod) != "":
		return []string{nominated}, nil
	}
	return nil, nil
}

// podsAt returns the pods that are bound to the named node, or all nominated pods for the key nominated.
func (l *Ledger) podsAt(place string) []*v1.Pod {
	objects, _ := l.pods.ByIndex(byPlace, place) // The only error is an unknown index.
	pods := make([]*v1.Pod, len(objects))
	for i, object := range objects {
		pods[i] = object.(*v1.Pod)
	}
	return pods
}

// latest returns the pod as it is now, or nil if it is gone.
func (l *Ledger) latest(pod *v1.Pod) *v1.Pod {
	latest, err := corelisters.NewPodLister(l.pods).Pods(pod.Namespace).Get(pod.Name)
	if err != nil || latest.UID != pod.UID {
		return nil
	}
	return latest
}
