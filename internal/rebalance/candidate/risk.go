package candidate

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/spreadpack/spreadpack/internal/cluster/workload"
)

// A Risk is why a Service may drop requests when one of an owner's pods is replaced,
// by a move or by anything else.
type Risk struct {
	Owner   workload.ID `json:"deployment"`
	Service string      `json:"service"`
	// NoPreStop is whether the old pod stops while nodes still send it requests.
	NoPreStop bool `json:"noPreStop"`
	// NoReadinessProbe is whether the new pod gets requests before it can answer them.
	NoReadinessProbe bool `json:"noReadinessProbe"`
	// LocalTraffic is whether it is a lone replica, for which only its own node answers a load balancer.
	LocalTraffic bool `json:"localTraffic,omitempty"`
}

// Risk returns why replacing one of the candidate's pods may drop requests, and whether there is such a risk. There is
// none if no Service selects the pods.
func (c *Candidate) Risk() (Risk, bool) {
	containers := c.Next.Spec.Containers
	risk := Risk{
		Owner:            c.ID,
		NoPreStop:        !slices.ContainsFunc(containers, func(c v1.Container) bool { return c.Lifecycle != nil && c.Lifecycle.PreStop != nil }),
		NoReadinessProbe: !slices.ContainsFunc(containers, func(c v1.Container) bool { return c.ReadinessProbe != nil || c.StartupProbe != nil }),
	}
	services := c.judge.neighbours.servicesOf(c.Next)
	if len(services) == 0 {
		return Risk{}, false
	}
	risk.Service = services[0].Name
	// A lone replica behind a Service with externalTrafficPolicy: Local is at risk too. The hold's Detail names that Service.
	if hold := c.localTrafficHold(); hold.Holds() {
		risk.Service = hold.Detail
		risk.LocalTraffic = true
	}
	return risk, risk.NoPreStop || risk.NoReadinessProbe || risk.LocalTraffic
}

// servicesOf returns the Services that select a pod.
func (n neighbours) servicesOf(pod *v1.Pod) (services []*v1.Service) {
	for _, service := range n.in(pod.Namespace).services {
		if len(service.Spec.Selector) > 0 && labels.SelectorFromValidatedSet(service.Spec.Selector).Matches(labels.Set(pod.Labels)) {
			services = append(services, service)
		}
	}
	return services
}
