package candidate

import (
	v1 "k8s.io/api/core/v1"

	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/placement"
)

// Occupants counts the pods that keep a node in use.
type Occupants struct {
	// Jobs is the pods that run to an end, whatever their controller. Lasting is the others.
	Jobs, Lasting int
}

// OccupantsOf counts the pods that keep a node in use. DaemonSet pods, mirror pods and pods on their way out do not.
func (j *Judge) OccupantsOf(node string) (o Occupants) {
	for _, pod := range world.All[*v1.Pod](j.World) {
		if pod.Spec.NodeName == node && !placement.IsReplaced(pod) && !placement.IsNodeAgent(pod) {
			o.Add(pod)
		}
	}
	return o
}

// Add counts a pod.
func (o *Occupants) Add(pod *v1.Pod) {
	if placement.RunsToAnEnd(pod) {
		o.Jobs++
	} else {
		o.Lasting++
	}
}

// PackingHold returns a hold if the node has only pods that run to an end, and so is about to be empty. Packing pods onto
// it would free one node only to keep another in use.
func (o Occupants) PackingHold() Hold {
	if o.Jobs > 0 && o.Lasting == 0 {
		return Hold{Reason: OnlyJobs}
	}
	return Hold{}
}
