package placeholder

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/dynamic"

	"github.com/spreadpack/spreadpack/internal/cluster/measure"
	"github.com/spreadpack/spreadpack/internal/cluster/price"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/move"
	"github.com/spreadpack/spreadpack/internal/rebalance/capacity"
	"github.com/spreadpack/spreadpack/internal/rebalance/plan"
)

// Config says which placeholders to keep.
type Config struct {
	// Template names the PodTemplate that placeholders are made from. They live in its namespace.
	Template types.NamespacedName
	// Grows turns on the placeholders for Grow and Trade, and Reserves turns on those for Reserve.
	Grows, Reserves bool
	// Zones names further zones in which to ask for nodes, even if they have no node today.
	Zones []string
	// MaxCount and MaxMilliCPU bound the placeholders for Grow. The load bounds those of the reserve.
	MaxCount    int
	MaxMilliCPU int64
	// Timeout is how long a placeholder may wait for its node, and Settle how long
	// the reserve must lack room before it asks for any.
	Timeout, Settle time.Duration
	// Tell sends an Event.
	Tell func(ctx context.Context, kind, reason, message string)
}

// A Keeper makes and removes one release's placeholders. It is not safe for concurrent use.
type Keeper struct {
	Config
	client    move.Client
	poolWatch poolWatch
	// hasWritten is true from when the keeper creates or evicts placeholders until a reading shows the change.
	hasWritten bool
	// shortSince is when the reserve began to need a new node.
	shortSince time.Time
	// lastTried is the node that findTrade last tried, and lastVacated the node that vacate last
	// tried. Each search goes on from there at the next reading.
	lastTried, lastVacated string
}

// NewKeeper returns a Keeper that reads Karpenter's NodePools through the dynamic client. It sends no request yet.
func NewKeeper(config Config, client move.Client, pools dynamic.Interface) *Keeper {
	return &Keeper{Config: config, client: client, poolWatch: poolWatch{client: pools}}
}

// A Reading is a cluster at one moment, and the plan for it.
type Reading struct {
	World        *world.World
	Measured     *measure.Cluster
	Machines     *capacity.Machines
	Prices       *price.Prices
	Placeholders []*v1.Pod
	Plan         *plan.Report
	Options      plan.Options
	// Stranded has, by zone, the pods that would find no room if that zone were lost.
	Stranded map[string][]*v1.Pod
}

// A Round is a Keeper's work on one reading: Read works out which nodes to ask for, and Tend acts on that.
type Round struct {
	*Keeper
	Reading
	// Limited counts the moves for which the bounds let no node be asked for, and Paused the
	// placeholders that wait because an earlier try has failed. Tend sets them.
	Limited, Paused int

	template *v1.PodTemplate
	memory   *memory
	// remembered is the memory's text as it was read, so that Tend writes it only if it has changed.
	remembered string
	// pools has Karpenter's NodePools by name.
	pools map[string]nodePool
	// shortfalls has the workloads that could gain a zone, keyed by nameOf.
	shortfalls map[string]*shortfall
	wishes     []wish
	// trade is nil if no node was found that a smaller node could replace.
	trade *trade
}

// Read starts a round. It loads the template and the back-off memory and, if Grows is set, works out
// which new nodes would be of use. It changes nothing in the cluster, and returns ErrStale if the reading
// lags behind the keeper's own writes. The watch on NodePools that it may start lives as long as ctx.
func (k *Keeper) Read(ctx context.Context, reading Reading) (*Round, error) {
	template, err := k.client.CoreV1().PodTemplates(k.Template.Namespace).Get(ctx, k.Template.Name, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("reading the template for placeholders, which the chart makes: %w", err)
	}
	r := &Round{Keeper: k, Reading: reading, template: template}
	r.memory = readMemory(r.template.Annotations[memoryAnnotation], reading.Options.Now)
	r.remembered = r.memory.String()
	if err := k.checkCurrent(ctx, reading); err != nil {
		return nil, err
	}
	// Another release's placeholders are not ours to tend, and terminating ones need no tending.
	r.Placeholders = slices.DeleteFunc(slices.Clone(r.Placeholders), func(pod *v1.Pod) bool {
		return !metav1.IsControlledBy(pod, r.template) || pod.DeletionTimestamp != nil
	})
	if !k.Grows {
		return r, nil
	}
	r.pools, err = k.poolWatch.byName(ctx)
	if err != nil {
		return nil, err
	}
	// A shortfall is a workload that lacks a zone, a win is a zone that one has gained, and a wish is for a node in a
	// missing zone. A trade asks for a smaller node, in order to empty a larger one.
	r.findShortfalls()
	r.noteWins()
	if err := r.findWishes(ctx); err != nil {
		return nil, err
	}
	if err := r.findTrade(ctx); err != nil {
		return nil, err
	}
	return r, nil
}

// ErrStale is for a reading that does not show the placeholders that the cluster has.
var ErrStale = errors.New("the reading is out of date")

// checkCurrent returns ErrStale if the reading has other placeholders than the API server has. A reading
// comes from a watch, which may lag, and acting on it could create the same placeholder twice. The check
// costs a list request, so it is made only after a write, and only until a reading has caught up.
func (k *Keeper) checkCurrent(ctx context.Context, reading Reading) error {
	if !k.hasWritten {
		return nil
	}
	current, err := k.client.Placeholders(ctx, k.Template.Namespace)
	if err != nil {
		return err
	}
	uidsOf := func(pods []*v1.Pod) sets.Set[types.UID] {
		uids := sets.New[types.UID]()
		for _, pod := range pods {
			if pod.Namespace == k.Template.Namespace {
				uids.Insert(pod.UID)
			}
		}
		return uids
	}
	if !uidsOf(current).Equal(uidsOf(reading.Placeholders)) {
		return ErrStale
	}
	k.hasWritten = false
	return nil
}

// BackedOff counts the workloads that lack a zone, but for which no node is requested at present: either
// the workload is resting, or a zone that it lacks is paused after a failed request.
func (r *Round) BackedOff() (count int) {
	for _, s := range r.shortfalls {
		isPaused := func(zone string) bool { return r.memory.isPaused(place{zone, s.rules.kind}) }
		if r.isResting(s) || slices.ContainsFunc(s.lacks.UnsortedList(), isPaused) {
			count++
		}
	}
	return count
}
