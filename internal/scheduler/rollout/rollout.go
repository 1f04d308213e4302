// Package rollout tells from pods alone which of them a rollout has just made, and which
// are on their way out. Watching Deployments would cost every installation more rights and memory.
package rollout

import (
	"cmp"
	"math"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/utils/lru"
	"k8s.io/utils/ptr"

	"github.com/spreadpack/spreadpack/internal/placement"
)

const (
	// reaction is how long controllers take to follow one step of a rollout with the
	// next. Half of it is for the timestamps, which are cut to whole seconds.
	reaction = 2 * time.Second
	// lull is how long a rollout may show no change, and still count as going on. It covers
	// controllers that are behind, a short minReadySeconds, and a kubelet that is slow to report.
	lull = 10 * time.Second
	// patience is how long a new pod may take to find a node, and then to turn ready.
	patience = 2 * time.Minute
)

// Index finds the pods of a Deployment or an Argo Rollout, bound or not.
type Index struct {
	pods cache.Indexer
	// arrivals numbers the latest revisions, by their UID, in the order in which their first pods were seen.
	arrivals *lru.Cache
}

const (
	byDeployment = "spreadpack.io/deployment"
	maxArrivals  = 4096
)

// Watch returns an Index over the informer's pods. It registers a handler that numbers new revisions as they
// arrive, and adds the byDeployment index unless another profile has done so.
func Watch(pods cache.SharedIndexInformer) (Index, error) {
	x := Index{pods.GetIndexer(), lru.New(maxArrivals)}
	arrived := 0
	_, err := pods.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: func(object any) {
		if pod := object.(*v1.Pod); keyOf(pod) != "" && x.arrivalOf(pod) == notArrived {
			arrived++
			x.arrivals.Add(revisionOf(pod), arrived)
		}
	}})
	if _, exists := x.pods.GetIndexers()[byDeployment]; exists || err != nil {
		return x, err
	}
	return x, pods.AddIndexers(cache.Indexers{byDeployment: func(object any) ([]string, error) {
		if key := keyOf(object.(*v1.Pod)); key != "" {
			return []string{key}, nil
		}
		return nil, nil
	}})
}

// notArrived comes last, as befits a revision so new that the handler has yet to hear of it.
const notArrived = math.MaxInt

// arrivalOf returns the number of the pod's revision in the order of arrival, or notArrived.
func (x Index) arrivalOf(pod *v1.Pod) int {
	if arrival, known := x.arrivals.Get(revisionOf(pod)); known {
		return arrival.(int)
	}
	return notArrived
}

// keyOf returns the key of the pod's Deployment or Argo Rollout in the byDeployment index, or "" if the pod has no
// such owner.
func keyOf(pod *v1.Pod) string {
	kind, name := placement.NameOfOwner(pod)
	hasRevisions := kind == "Deployment" || kind == "Rollout"
	if !hasRevisions || metav1.GetControllerOfNoCopy(pod).Kind != "ReplicaSet" {
		return ""
	}
	return kind + "/" + pod.Namespace + "/" + name
}

// revisionOf returns the UID of the pod's ReplicaSet. The pod must have one.
func revisionOf(pod *v1.Pod) types.UID { return metav1.GetControllerOfNoCopy(pod).UID }

// A rollout is a Deployment's pods, by whether they are of its newest revision.
type rollout struct {
	fresh, old []*v1.Pod
	// lost is the newest revision's pods that are leaving.
	lost []*v1.Pod
}

// rolloutOf returns the pods of the Deployment with this key, sorted into those of its newest revision and the rest.
// The newest revision is the one whose oldest pod is the youngest. A revision's younger pods prove nothing, since an
// old ReplicaSet replaces its lost pods too.
func (x Index) rolloutOf(key string) rollout {
	objects, _ := x.pods.ByIndex(byDeployment, key) // The only error is an unknown index.
	oldestOf := map[types.UID]*v1.Pod{}
	for _, object := range objects {
		pod := object.(*v1.Pod)
		// A revision that is rolled back to may still have terminating pods from its earlier life.
		if placement.IsLeaving(pod) {
			continue
		}
		known := oldestOf[revisionOf(pod)]
		if known == nil || pod.CreationTimestamp.Before(&known.CreationTimestamp) {
			oldestOf[revisionOf(pod)] = pod
		}
	}
	var newest *v1.Pod
	for _, pod := range oldestOf {
		if newest == nil || x.compareAge(pod, newest) > 0 {
			newest = pod
		}
	}
	var r rollout
	for _, object := range objects {
		switch pod := object.(*v1.Pod); {
		case newest == nil || revisionOf(pod) != revisionOf(newest):
			r.old = append(r.old, pod)
		case placement.IsLeaving(pod):
			r.lost = append(r.lost, pod)
		default:
			r.fresh = append(r.fresh, pod)
		}
	}
	return r
}

// compareAge returns a negative number if pod a is older than pod b. Timestamps are whole seconds, so a tie goes
// by the order in which the pods' revisions arrived.
func (x Index) compareAge(a, b *v1.Pod) int {
	return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(x.arrivalOf(a), x.arrivalOf(b)))
}

// CanWait reports whether the pod can be postponed without harm: it is a new pod of a rollout, and other replicas
// serve in the meantime.
func (x Index) CanWait(pod *v1.Pod) bool {
	key := keyOf(pod)
	if key == "" {
		return false
	}
	r := x.rolloutOf(key)
	if !slices.ContainsFunc(r.fresh, func(other *v1.Pod) bool { return other.UID == pod.UID }) {
		return false
	}
	// isPredecessor reports whether other was deleted at about the time when the pod was created.
	isPredecessor := func(other *v1.Pod) bool {
		return other.DeletionTimestamp != nil && pod.CreationTimestamp.Sub(deletedAt(other)).Abs() < reaction
	}
	switch {
	case slices.ContainsFunc(r.lost, isPredecessor):
		// The pod replaces a lost pod of its own revision, so it is no step of the rollout.
		return false
	case slices.ContainsFunc(r.old, serves):
		return true
	}
	// No old pod serves any more. The pod may still be the last of a rollout with no surge, which is made just as the
	// last old pod begins to terminate. One that comes later is a scale-up, and must not wait.
	return slices.ContainsFunc(r.old, isPredecessor) && slices.ContainsFunc(r.fresh, serves)
}

func serves(pod *v1.Pod) bool { return !placement.IsLeaving(pod) && podutil.IsPodReady(pod) }

// deletedAt returns when a terminating pod was deleted. Its deletionTimestamp is later than that by the grace
// period.
func deletedAt(pod *v1.Pod) time.Time {
	return pod.DeletionTimestamp.Add(-time.Duration(ptr.Deref(pod.DeletionGracePeriodSeconds, 0)) * time.Second)
}
