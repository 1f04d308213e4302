// Package move takes the steps of one move, and is the only code that writes to a
// running pod. Each write is conditional on what was read, and the mark goes last,
// so a step may be repeated, raced, or cut short at any point.
//
// For example, to move web-1 from a1 to b1, Begin marks the pod and hands it from its ReplicaSet to the
// Deployment. It goes on serving, but the ReplicaSet is now one short and creates a pod, which the
// scheduler steers to b1. Advance evicts web-1 once the new pod has stayed ready for long enough. If the
// new pod crashes instead, Advance hands web-1 back, and the ReplicaSet drops the pod that it has too many.
package move

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/spreadpack/spreadpack/internal/access"
	"github.com/spreadpack/spreadpack/internal/placement"
)

// Client takes steps in the name of Component, which Events show.
type Client struct {
	kubernetes.Interface
	Component string
	// GracePeriod, unless it is nil, takes the place of an evicted pod's own, in seconds.
	GracePeriod *int64
}

// Marked lists the marked pods of all namespaces that are not on their way out.
func (c Client) Marked(ctx context.Context) ([]*v1.Pod, error) {
	pods, err := c.ListPods(ctx, metav1.NamespaceAll, metav1.ListOptions{LabelSelector: placement.MarkLabel})
	return slices.DeleteFunc(pods, placement.IsLeaving), err
}

// ListPods lists pods as they are now.
func (c Client) ListPods(ctx context.Context, namespace string, options metav1.ListOptions) ([]*v1.Pod, error) {
	list, err := c.CoreV1().Pods(namespace).List(ctx, options)
	if err != nil {
		return nil, fmt.Errorf("listing pods: %w", err)
	}
	pods := make([]*v1.Pod, len(list.Items))
	for i := range list.Items {
		pods[i] = &list.Items[i]
	}
	return pods, nil
}

// Begin hands a pod over to its Deployment, unless the pod has changed since it was
// read. siblings is the Deployment's pods. The ReplicaSet then makes a new one.
func (c Client) Begin(ctx context.Context, pod *v1.Pod, d *appsv1.Deployment, siblings []*v1.Pod, spec Spec) error {
	if err := c.patch(ctx, pod, HandOver(pod, d, siblings, spec, time.Now())); err != nil {
		return err
	}
	where := spec.To
	if spec.AnyNodeWillDo {
		where = "another node"
	}
	c.Record(ctx, referenceTo(d), v1.EventTypeNormal, "Moving", fmt.Sprintf("Starting a pod on %s, to replace %s on %s", where, pod.Name, pod.Spec.NodeName))
	return nil
}

// look reads a marked pod, its Deployment, its ReplicaSet and their other pods. It returns nil if the move is over.
func (c Client) look(ctx context.Context, name types.NamespacedName, memory *Memory) (*status, error) {
	pod, err := orNil(c.CoreV1().Pods(name.Namespace).Get(ctx, name.Name, metav1.GetOptions{}))
	if pod == nil || !placement.IsMarked(pod) || pod.DeletionTimestamp != nil {
		return nil, err
	}
	s := &status{pod: pod, onTrial: memory.onTrial}
	if s.Mark, err = Read(pod); err != nil {
		return nil, err
	}
	if s.deployment, err = orNil(c.AppsV1().Deployments(name.Namespace).Get(ctx, s.Deployment(), metav1.GetOptions{})); err != nil {
		return nil, err
	}
	if s.replicaSet, err = orNil(c.AppsV1().ReplicaSets(name.Namespace).Get(ctx, s.ReplicaSet, metav1.GetOptions{})); err != nil {
		return nil, err
	}
	// A ReplicaSet that was made again under the same name is not the one that the pod came from.
	if s.replicaSet != nil && s.replicaSet.UID != s.UID {
		s.replicaSet = nil
	}
	switch {
	case s.deployment != nil:
		s.pods, err = c.ListPods(ctx, name.Namespace, metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(s.deployment.Spec.Selector)})
	case s.replicaSet != nil:
		s.pods, err = c.ListPods(ctx, name.Namespace, metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(s.replicaSet.Spec.Selector)})
	}
	return s, err
}

// ErrEdited is in the error for a mark that cannot be followed.
var ErrEdited = errors.New("someone has edited the mark")

// Read is placement.ReadMark, with an error that says what to do.
func Read(pod *v1.Pod) (placement.Mark, error) {
	m, err := placement.ReadMark(pod)
	if err == nil {
		return m, nil
	}
	// A move hands its pod to the Deployment. A pod with another owner only has a stray mark.
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && owner.Kind != "Deployment" {
		return m, fmt.Errorf("%w of the pod %s/%s: %w; it is not being moved, so remove the mark: kubectl patch pod %[3]s -n %[2]s -p '%[5]s'",
			ErrEdited, pod.Namespace, pod.Name, err, Erasure)
	}
	return m, fmt.Errorf("%w of the pod %s/%s: %w; once its Deployment is available, delete it: kubectl delete pod %[3]s -n %[2]s",
		ErrEdited, pod.Namespace, pod.Name, err)
}

// annotate renumbers the deletion costs of the ReplicaSet's pods, so that a scale-down keeps their zones. It also
// notes on the new pod which pod it replaces, since only SpreadPack's scheduler does that by itself. It must run
// before the eviction: once the marked pod is gone, nothing would tell a restarted process that this is still to do.
func (c Client) annotate(ctx context.Context, s *status, slotsOf func([]*v1.Pod) map[*v1.Pod]placement.Slot) error {
	if s.isOvertaken() {
		// The ReplicaSet is gone, or a rollout is removing its pods.
		return nil
	}
	// A cost in the template is the user's own choice, and stays.
	var slots map[*v1.Pod]placement.Slot
	if !metav1.HasAnnotation(s.replicaSet.Spec.Template.ObjectMeta, v1.PodDeletionCost) {
		slots = slotsOf(s.siblings())
	}
	replacement := s.replacement()
	for _, pod := range s.siblings() {
		annotations := map[string]string{}
		if slot, found := slots[pod]; found {
			annotations[v1.PodDeletionCost] = slot.DeletionCost()
		}
		// If a pod with this note fails later, the move is blamed. So the note is left off if the old pod was unready too.
		if pod == replacement && !s.wasAiling() {
			annotations[placement.ReplacesAnnotation] = s.pod.Name
		}
		if err := c.setAnnotations(ctx, pod, annotations); err != nil {
			return err
		}
	}
	return nil
}

// evictReplaced evicts the marked pod.
func (c Client) evictReplaced(ctx context.Context, s *status) error {
	if err := c.evict(ctx, s.pod); err != nil {
		return err
	}
	c.Record(ctx, referenceTo(s.deployment), v1.EventTypeNormal, "Moved", fmt.Sprintf("Evicted %s from %s, now that it has been replaced", s.pod.Name, s.pod.Spec.NodeName))
	return nil
}

// handBack returns the old pod to its ReplicaSet, which then has one pod too many and deletes the new one. Unless failure
// is nil, it is noted on the old pod, which keeps the move from being tried again soon. An Event says why.
func (c Client) handBack(ctx context.Context, s *status, why string, failure *Failure) error {
	// Give the new pod the lowest deletion cost, or the ReplicaSet might delete another ready pod and lose a zone.
	// While another pod is not ready, the ReplicaSet deletes that one whatever the costs are.
	spare := s.replacement()
	isAnotherUnready := slices.ContainsFunc(s.siblings(), func(pod *v1.Pod) bool { return pod != spare && !podutil.IsPodReady(pod) })
	if spare != nil && !isAnotherUnready {
		err := c.setAnnotations(ctx, spare, map[string]string{v1.PodDeletionCost: strconv.Itoa(math.MinInt32)})
		if err != nil && !access.IsDenied(err) {
			return err
		}
	}
	pod := HandBack(s.Mark, s.pod)
	kind := v1.EventTypeNormal
	if failure != nil {
		Failure{At: time.Now(), To: s.To, Why: why, OnTarget: failure.OnTarget, NeverReady: failure.NeverReady}.NoteOn(pod)
		kind = v1.EventTypeWarning
	}
	if err := c.patch(ctx, s.pod, pod); err != nil {
		return err
	}
	c.Record(ctx, referenceTo(s.deployment), kind, "MoveUndone", fmt.Sprintf("%s stays on %s, because %s", pod.Name, pod.Spec.NodeName, why))
	return nil
}

// orNil takes the results of a Get, and turns NotFound into a nil object with no error.
func orNil[T v1.Pod | appsv1.Deployment | appsv1.ReplicaSet | appsv1.StatefulSet](object *T, err error) (*T, error) {
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return object, nil
}
