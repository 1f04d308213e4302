package candidate

import (
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// packingHold returns why the candidate's pods should not be moved merely to save room, though they may move for spread.
// It checks the lasting reasons first.
func (c *Candidate) packingHold() Hold {
	j := c.judge
	if !c.Surges() {
		return Hold{Reason: RestartsOnlyForSpread}
	}
	if hpa := j.neighbours.in(c.Namespace).scaledOnMemory[c.Name]; hpa != "" {
		return Hold{ScalesOnMemory, hpa}
	}
	if hold := c.localTrafficHold(); hold.Holds() {
		return hold
	}
	// A controller rests once its pods have been moved often enough for one day.
	if j.IsResting != nil && j.IsResting(metav1.GetControllerOfNoCopy(c.Next).UID, len(c.Pods)) {
		return Hold{Reason: MovedEnough}
	}
	return Hold{}
}

// localTrafficHold returns a hold if the candidate is a lone replica behind a Service with externalTrafficPolicy: Local.
// After a move, the load balancer would go on sending requests to the old node until its health checks fail there.
func (c *Candidate) localTrafficHold() Hold {
	if len(c.Pods) > 1 {
		return Hold{}
	}
	for _, service := range c.judge.neighbours.servicesOf(c.Next) {
		if service.Spec.ExternalTrafficPolicy == v1.ServiceExternalTrafficPolicyLocal {
			return Hold{LoneWithLocalTraffic, service.Name}
		}
	}
	return Hold{}
}
