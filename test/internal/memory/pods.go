package memory

import (
	"cmp"
	"errors"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/utils/ptr"
)

// remove deletes an object. A pod that runs on a node only gets a deletionTimestamp, and its kubelet ends it.
func (s *store) remove(k key, options *metav1.DeleteOptions, isEviction bool) (object, error) {
	doomed, err := s.get(k)
	if err != nil {
		return nil, err
	}
	wanted := ptr.Deref(options.Preconditions, metav1.Preconditions{})
	if err := checkPreconditions(k, doomed, string(ptr.Deref(wanted.UID, "")), ptr.Deref(wanted.ResourceVersion, "")); err != nil || len(options.DryRun) > 0 {
		return doomed, err
	}
	var grace int64
	pod, isPod := doomed.(*v1.Pod)
	if isPod && pod.Spec.NodeName != "" && !podutil.IsPodTerminal(pod) {
		grace = *cmp.Or(options.GracePeriodSeconds, pod.Spec.TerminationGracePeriodSeconds)
	}
	switch {
	case grace == 0:
		s.commit(k, nil)
	case pod.DeletionTimestamp == nil:
		if isEviction {
			podutil.UpdatePodCondition(&pod.Status, &v1.PodCondition{Type: v1.DisruptionTarget, Status: v1.ConditionTrue, Reason: "EvictionByEvictionAPI"})
		}
		pod.DeletionGracePeriodSeconds = &grace
		pod.DeletionTimestamp = new(metav1.NewTime(time.Now().Add(time.Duration(grace) * time.Second).Truncate(time.Second)))
		s.commit(k, pod)
	}
	return doomed, nil
}

func (s *store) bind(k key, binding *v1.Binding) (object, error) {
	stored, err := s.get(k)
	if err != nil {
		return nil, err
	}
	pod := stored.(*v1.Pod)
	if pod.Spec.NodeName != "" {
		return nil, apierrors.NewConflict(k.resource(), k.name, errors.New("the pod is already bound"))
	}
	if err := checkPreconditions(k, pod, string(binding.UID), binding.ResourceVersion); err != nil {
		return nil, err
	}
	pod.Spec.NodeName = binding.Target.Name
	pod.Annotations = labels.Merge(pod.Annotations, binding.Annotations)
	pod.Status.NominatedNodeName = ""
	podutil.UpdatePodCondition(&pod.Status, &v1.PodCondition{Type: v1.PodScheduled, Status: v1.ConditionTrue})
	s.commit(k, pod)
	return binding, nil
}
