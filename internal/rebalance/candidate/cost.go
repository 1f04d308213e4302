package candidate

import (
	"strconv"

	v1 "k8s.io/api/core/v1"

	"github.com/spreadpack/spreadpack/internal/placement"
)

// OwnCost returns the deletion cost that a user or the application has given a pod, or 0. Of pods that are otherwise
// equal, the one with the lowest cost is moved.
func (c *Candidate) OwnCost(pod *v1.Pod) int {
	text, found := pod.Annotations[v1.PodDeletionCost]
	if !found {
		return 0
	}
	cost, _ := strconv.Atoi(text) // The API server denies a cost that is no number.
	// SpreadPack's scheduler may write a cost itself, to order scale-downs: the pod's slot, or number in its zone, from 0
	// down to minus the number of replicas. That says nothing of how busy the pod is. So a cost in that range is ignored
	// if the pod has the scheduler's annotation.
	isInRangeOfSlots := -len(c.Pods) <= cost && cost <= 0
	if isInRangeOfSlots && pod.Annotations[placement.Annotation] != "" {
		return 0
	}
	return cost
}
