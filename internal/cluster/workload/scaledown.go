package workload

import (
	"slices"
	"sort"

	v1 "k8s.io/api/core/v1"
	"k8s.io/kubernetes/pkg/controller"
)

// Replicas is the pods of one ReplicaSet that have a node.
type Replicas struct {
	// queues has each node's pods in deletion order. The controller gives all pods of a node the same
	// rank, so only the first of each queue can be the next to go.
	queues []*queue
	byNode map[string]*queue
	count  int
}

// A queue is the pods of one node. sorted is whether they are in deletion order yet.
type queue struct {
	pods   []*v1.Pod
	sorted bool
}

// Len returns the number of pods.
func (r *Replicas) Len() int { return r.count }

// On returns the number of pods on a node.
func (r *Replicas) On(node string) int {
	if q := r.byNode[node]; q != nil {
		return len(q.pods)
	}
	return 0
}

// Add adds a pod, which must have a node.
func (r *Replicas) Add(pod *v1.Pod) {
	q := r.byNode[pod.Spec.NodeName]
	if q == nil {
		if r.byNode == nil {
			r.byNode = map[string]*queue{}
		}
		q = &queue{}
		r.byNode[pod.Spec.NodeName] = q
		r.queues = append(r.queues, q)
	}
	q.pods = append(q.pods, pod)
	q.sorted = false
	r.count++
}

// Remove takes out and returns the n pods that the ReplicaSet controller would delete. n must be at most Len.
// related counts the pods of all the Deployment's revisions on a node. That is a pod's rank: other things being
// equal, the controller deletes from the most crowded node.
func (r *Replicas) Remove(n int, related func(node string) int) []*v1.Pod {
	r.queues = slices.DeleteFunc(r.queues, func(q *queue) bool { return len(q.pods) == 0 })
	// heads has the next pod to go of each node, in the order of the queues. As in the controller, the ranks are
	// worked out once, and do not fall as pods are removed.
	heads := controller.ActivePodsWithRanks{}
	for _, q := range r.queues {
		if !q.sorted {
			sort.Stable(controller.ActivePodsWithRanks{Pods: q.pods, Rank: make([]int, len(q.pods))})
			q.sorted = true
		}
		heads.Pods = append(heads.Pods, q.pods[0])
		heads.Rank = append(heads.Rank, related(q.pods[0].Spec.NodeName))
	}
	removed := make([]*v1.Pod, n)
	for i := range removed {
		// Take the head that the controller would delete first, and let the next pod of its node move up.
		first := -1
		for j, q := range r.queues {
			if len(q.pods) > 0 && (first < 0 || heads.Less(j, first)) {
				first = j
			}
		}
		q := r.queues[first]
		removed[i] = q.pods[0]
		q.pods = q.pods[1:]
		if len(q.pods) > 0 {
			heads.Pods[first] = q.pods[0]
		} else {
			delete(r.byNode, removed[i].Spec.NodeName)
		}
	}
	r.count -= n
	return removed
}
