// Package refusal remembers which nodes' kubelets have just refused a workload's
// pods. A kubelet knows things that no scheduler does, such as how its CPUs are
// laid out, and would refuse each replacement in turn.
package refusal

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/informers"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"

	"github.com/spreadpack/spreadpack/internal/placement"
)

const (
	// Memory is how long a refusal counts.
	Memory = 5 * time.Minute
	// FailedPods is the field selector of the pods that a Log watches.
	FailedPods = "status.phase=" + string(v1.PodFailed)
)

// Log is the recent refusals. It is an informer of its own, because the
// scheduler's leaves out failed pods: there a refusal is a deletion with no reason.
type Log struct {
	cache.SharedIndexInformer
	handler cache.ResourceEventHandlerRegistration
	err     error
	clock   clock.Clock
	// byOwner maps a placement.Owner to the time of each node's last refusal. It outlasts
	// the failed pods, which a StatefulSet deletes at once.
	byOwner *utilcache.Expiring
}

// failedPod is the Log's key in an informer factory, since the scheduler's informer has v1.Pod.
type failedPod struct{ v1.Pod }

// Watch returns the factory's Log, which starts when the factory does.
func Watch(factory informers.SharedInformerFactory) (*Log, error) {
	log := factory.InformerFor(&failedPod{}, func(client kubernetes.Interface, _ time.Duration) cache.SharedIndexInformer {
		return newLog(client, clock.RealClock{})
	}).(*Log)
	return log, log.err
}

func newLog(client kubernetes.Interface, clock clock.Clock) *Log {
	l := &Log{clock: clock, byOwner: utilcache.NewExpiringWithClock(clock)}
	l.SharedIndexInformer = coreinformers.NewFilteredPodInformer(client, metav1.NamespaceAll, 0, nil,
		func(options *metav1.ListOptions) { options.FieldSelector = FailedPods })
	l.handler, l.err = l.AddEventHandler(cache.ResourceEventHandlerDetailedFuncs{
		AddFunc: func(pod any, isInInitialList bool) { l.note(pod.(*v1.Pod), isInInitialList) },
	})
	l.err = errors.Join(l.err, l.SetTransform(trim))
	return l
}

// HasSynced reports whether the handler, and not only the informer, has seen the initial list. So the first pod to
// be scheduled sees all refusals.
func (l *Log) HasSynced() bool { return l.handler.HasSynced() }

// HasSyncedChecker is HasSynced for callers that wait on a channel instead of polling.
func (l *Log) HasSyncedChecker() cache.DoneChecker { return l.handler.HasSyncedChecker() }

// trim is the informer's transform. It keeps only the fields of a pod that note reads, since a cluster may hold
// thousands of failed pods.
func trim(obj any) (any, error) {
	pod := obj.(*v1.Pod)
	small := &v1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, ResourceVersion: pod.ResourceVersion}}
	if WasRefused(pod) {
		small.Labels = pod.Labels
		small.OwnerReferences = pod.OwnerReferences
		small.CreationTimestamp = pod.CreationTimestamp
		small.Spec.NodeName = pod.Spec.NodeName
		small.Status = pod.Status
	}
	return small, nil
}

// WasRefused reports whether the kubelet refused the pod, as opposed to a pod that ran and failed.
// The kubelet has many reasons for that, but they follow a few patterns.
func WasRefused(pod *v1.Pod) bool {
	status := &pod.Status
	if status.Phase != v1.PodFailed {
		return false
	}
	return strings.HasPrefix(status.Message, "Pod was rejected") ||
		strings.HasPrefix(status.Reason, "OutOf") ||
		strings.HasSuffix(status.Reason, "AffinityError") ||
		strings.HasSuffix(status.Reason, "AdmissionError")
}

// note records a failed pod, if it has an owner and its kubelet has recently refused it. isOld is whether the pod
// had failed before the informer started, in which case its own timestamps say when.
func (l *Log) note(pod *v1.Pod, isOld bool) {
	owner, owned := placement.OwnerOf(pod)
	at := l.clock.Now()
	if isOld {
		at = ptr.Deref(pod.Status.StartTime, pod.CreationTimestamp).Time
	}
	if !owned || !WasRefused(pod) || l.clock.Since(at) >= Memory {
		return
	}
	// Collect turns a nil map into an empty one, which can be written to.
	times := maps.Collect(maps.All(l.recent(owner)))
	if at.After(times[pod.Spec.NodeName]) {
		times[pod.Spec.NodeName] = at
	}
	l.byOwner.Set(owner, times, Memory)
}

// recent returns a copy of the owner's refusals that still count, by node. It may be nil.
func (l *Log) recent(owner placement.Owner) map[string]time.Time {
	stored, _ := l.byOwner.Get(owner)
	times, _ := stored.(map[string]time.Time)
	times = maps.Clone(times)
	maps.DeleteFunc(times, func(_ string, at time.Time) bool { return l.clock.Since(at) >= Memory })
	return times
}

// Nodes returns the nodes that have just refused a pod of the same owner.
func (l *Log) Nodes(pod *v1.Pod) []string {
	owner, _ := placement.OwnerOf(pod)
	return slices.Sorted(maps.Keys(l.recent(owner)))
}
