package capacity

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/placement"
)

// A Batch is a number of pods that are all like one pod. Purpose says, in words for the user, why they need room.
type Batch struct {
	Like    *v1.Pod
	Pods    int
	Purpose string
}

// pod returns the batch's pod number i. Its name has a "+", and so cannot be that of a real pod.
func (b Batch) pod(i int) *v1.Pod {
	pod := b.Like.DeepCopy()
	pod.Name = fmt.Sprint(pod.Name, "+", i)
	pod.UID = types.UID(pod.Namespace + "/" + pod.Name)
	return pod
}

// findLaterPods adds the needs of the pods that do not run yet: missing replicas, the autoscalers' peak, Pending pods, the
// next pod or run of each workload, and the next rollouts.
func (n *Needs) findLaterPods(ctx context.Context) error {
	// n.lasting is the later pods that must all fit at once. findMissing adds to it, and findPeak fills n.peak.
	if err := errors.Join(n.findMissing(ctx), n.findPeak(ctx)); err != nil {
		return err
	}
	// Only the policy's share of the peak needs room. With 0.5, an autoscaler that may add 5 pods gets room for 3.
	for _, b := range n.peak {
		b.Pods = int(math.Ceil(n.policy.Peak * float64(b.Pods)))
		if b.Pods > 0 {
			n.lasting = append(n.lasting, b)
		}
	}
	for _, b := range n.lasting {
		n.demand.addBatch(b)
	}
	// Pending pods join n.lasting only now, so that they stay out of the sums in n.demand. They may be Pending because no
	// machine could take them, and then no set of machines would meet those sums.
	for id, pods := range n.pending() {
		for _, pod := range pods {
			n.lasting = append(n.lasting, Batch{pod, 1, "the Pending pods of the " + id.String()})
		}
	}
	for _, t := range n.templates() {
		if err := n.keepFor(ctx, t); err != nil {
			return fmt.Errorf("%s: %w", t.of, err)
		}
	}
	n.findRollouts()
	return nil
}

// another returns one more pod of a workload, or nil if it has none. It copies the newest pod, since that shows what
// webhooks add to the template.
func another(w *world.World, id workload.ID) *v1.Pod {
	pods := slices.DeleteFunc(w.PodsOf(id), placement.IsReplaced)
	if len(pods) == 0 {
		return nil
	}
	pod := w.Successor(workload.Newest(pods))
	// A further pod would get new volumes in place of these, so they must not tie it to the newest pod's zone or node.
	pod.Spec.Volumes = slices.DeleteFunc(pod.Spec.Volumes, func(v v1.Volume) bool {
		isStatefulClaim := v.PersistentVolumeClaim != nil && id.Kind == workload.StatefulSet
		return v.Ephemeral != nil || isStatefulClaim
	})
	return pod
}

// maxPods is the most that Kubernetes supports in a cluster.
const maxPods = 150_000

// morePods returns one batch with the given number of further pods of a workload. It returns no batch if that number is
// not positive, or if no valid pod can be made.
func (n *Needs) morePods(ctx context.Context, id workload.ID, pods int, purpose string) ([]Batch, error) {
	if pods <= 0 {
		return nil, nil
	}
	like := another(n.world, id)
	// A workload that has no pod to copy gets one from its template.
	if template := workload.TemplateOf(n.world.ControllerOf(id)); like == nil && template != nil {
		var err error
		like, err = n.world.NewPod(ctx, id.Namespace, id.Name, template, nil)
		if err != nil && !errors.Is(err, world.ErrInvalidPod) {
			return nil, fmt.Errorf("%s: %w", id, err)
		}
	}
	if like == nil {
		return nil, nil
	}
	return []Batch{{like, min(pods, maxPods), purpose}}, nil
}

// sizeOf returns how many pods a workload has, and how many it asks for.
func (n *Needs) sizeOf(id workload.ID) (existing, wanted int) {
	return len(slices.DeleteFunc(n.world.PodsOf(id), placement.IsReplaced)), workload.ReplicasOf(n.world.ControllerOf(id))
}

// findMissing finds the replicas that have yet to be created, as when a StatefulSet starts one after another.
func (n *Needs) findMissing(ctx context.Context) error {
	for id := range n.world.Controllers() {
		existing, wanted := n.sizeOf(id)
		more, err := n.morePods(ctx, id, wanted-existing, "the missing replicas of the "+id.String())
		if err != nil {
			return err
		}
		n.lasting = append(n.lasting, more...)
	}
	return nil
}

// findPeak notes each HorizontalPodAutoscaler's minReplicas, and the pods that it would add to reach its maxReplicas.
// It adds a note for the user if a peak is asked for, and the snapshot lacks the autoscalers.
func (n *Needs) findPeak(ctx context.Context) error {
	all := world.All[*autoscalingv2.HorizontalPodAutoscaler](n.world)
	slices.SortFunc(all, func(a, b *autoscalingv2.HorizontalPodAutoscaler) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	for _, hpa := range all {
		id := workload.ID{Kind: hpa.Spec.ScaleTargetRef.Kind, Namespace: hpa.Namespace, Name: hpa.Spec.ScaleTargetRef.Name}
		n.minReplicas[id] = min(int(*hpa.Spec.MinReplicas), maxPods)
		existing, wanted := n.sizeOf(id)
		// Replicas that are wanted but missing are counted by findMissing.
		more, err := n.morePods(ctx, id, int(hpa.Spec.MaxReplicas)-max(existing, wanted), "the peak of the "+id.String())
		if err != nil {
			return err
		}
		n.peak = append(n.peak, more...)
	}
	if why := n.world.Lacks("horizontalpodautoscalers"); why != "" && n.policy.Peak > 0 {
		n.world.Note("No room was kept for a peak, because %s.", why)
	}
	return nil
}
