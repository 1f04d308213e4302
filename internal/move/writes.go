package move

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/klog/v2"
)

// evict removes a pod, unless it has changed since it was read. The error is TooManyRequests
// while its disruption budget does not allow that.
func (c Client) evict(ctx context.Context, pod *v1.Pod, dryRun ...string) error {
	eviction := &policyv1.Eviction{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		// If the move has just been undone, the pod is back in its ReplicaSet and must stay. Its resourceVersion has then
		// changed, so the precondition fails.
		DeleteOptions: &metav1.DeleteOptions{GracePeriodSeconds: c.GracePeriod, DryRun: dryRun, Preconditions: &metav1.Preconditions{UID: &pod.UID, ResourceVersion: &pod.ResourceVersion}},
	}
	// The request is built by hand to turn off client-go's retries, which would evict later without checking again that
	// the workload can spare the pod.
	request := c.PolicyV1().RESTClient().Post().AbsPath("/api/v1").Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction")
	if err := request.MaxRetries(0).Body(eviction).Do(ctx).Error(); err != nil {
		if cause, found := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); found {
			err = fmt.Errorf("%w %s", err, cause.Message)
		}
		return fmt.Errorf("evicting the pod %s/%s: %w", pod.Namespace, pod.Name, err)
	}
	return nil
}

// setAnnotations adds annotations to a pod. It sends no request if the pod has them already.
func (c Client) setAnnotations(ctx context.Context, pod *v1.Pod, annotations map[string]string) error {
	merged := labels.Merge(pod.Annotations, annotations)
	if maps.Equal(merged, pod.Annotations) {
		return nil
	}
	changed := *pod
	changed.Annotations = merged
	return c.patch(ctx, pod, &changed)
}

// patch changes a pod's metadata from before to after. The error is a Conflict if before is out of date. It sends a
// dry run first, and returns a BadRequest if that shows that the pod's spec would change too.
func (c Client) patch(ctx context.Context, before, after *v1.Pod) error {
	was := v1.Pod{ObjectMeta: before.ObjectMeta}
	// Clearing the resourceVersion here puts it into the patch, where it acts as a precondition.
	was.ResourceVersion = ""
	original, err := json.Marshal(was)
	if err != nil {
		return err
	}
	modified, err := json.Marshal(v1.Pod{ObjectMeta: after.ObjectMeta})
	if err != nil {
		return err
	}
	patch, err := strategicpatch.CreateTwoWayMergePatch(original, modified, v1.Pod{})
	if err != nil {
		return err
	}
	send := func(dryRun ...string) (*v1.Pod, error) {
		return c.CoreV1().Pods(before.Namespace).Patch(ctx, before.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{DryRun: dryRun})
	}
	// A mutating policy that matches updates could give the serving pod another image, and so restart it.
	tried, err := send(metav1.DryRunAll)
	if err == nil && !equality.Semantic.DeepEqual(tried.Spec, before.Spec) {
		err = apierrors.NewBadRequest("a mutating policy or webhook would change its spec; have that match only CREATE")
	}
	if err == nil {
		_, err = send()
	}
	if err != nil {
		return fmt.Errorf("patching the pod %s/%s: %w", before.Namespace, before.Name, err)
	}
	return nil
}

// referenceTo returns nil for a Deployment that is gone.
func referenceTo(d *appsv1.Deployment) *v1.ObjectReference {
	if d == nil {
		return nil
	}
	return &v1.ObjectReference{APIVersion: appsv1.SchemeGroupVersion.String(), Kind: "Deployment", Namespace: d.Namespace, Name: d.Name, UID: d.UID}
}

// Record creates an Event about an object, unless that is nil. kind is Normal or Warning. It sends the Event at once and
// not in the background, since the kubectl plugin may be about to exit. A failure is only logged.
func (c Client) Record(ctx context.Context, about *v1.ObjectReference, kind, reason, message string) {
	if about == nil {
		return
	}
	now := metav1.Now()
	_, err := c.CoreV1().Events(about.Namespace).Create(ctx, &v1.Event{
		ObjectMeta:     metav1.ObjectMeta{GenerateName: about.Name + "-"},
		InvolvedObject: *about,
		Source:         v1.EventSource{Component: c.Component},
		Type:           kind, Reason: reason, Message: message, Count: 1, FirstTimestamp: now, LastTimestamp: now,
	}, metav1.CreateOptions{})
	if err != nil {
		klog.FromContext(ctx).Error(err, "Could not record an event", "object", klog.KRef(about.Namespace, about.Name), "message", message)
	}
}
