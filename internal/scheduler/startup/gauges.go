package startup

import (
	"k8s.io/apimachinery/pkg/labels"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/component-base/metrics"

	"github.com/spreadpack/spreadpack/internal/placement"
)

var (
	pendingPods = metrics.NewDesc("spreadpack_pending_pods",
		"Pods that wait for a node, apart from gated ones and placeholders.", []string{"profile"}, nil, metrics.ALPHA, "")
	fallbackPods = metrics.NewDesc("spreadpack_fallback_pods",
		"Pods that went to the default scheduler because SpreadPack was unavailable.", []string{"profile"}, nil, metrics.ALPHA, "")
)

// podGauges counts the pods of some profiles at each scrape.
type podGauges struct {
	metrics.BaseStableCollector
	pods     corelisters.PodLister
	profiles []string
}

func (*podGauges) DescribeWithStability(to chan<- *metrics.Desc) {
	to <- pendingPods
	to <- fallbackPods
}

// CollectWithStability reports, for each profile, the pods that wait for a node, and those that the default scheduler
// got in its place.
func (g *podGauges) CollectWithStability(to chan<- metrics.Metric) {
	pods, _ := g.pods.List(labels.Everything()) // A cache cannot fail to list.
	pending, fellBack := map[string]float64{}, map[string]float64{}
	for _, pod := range pods {
		if placement.IsLeaving(pod) || placement.IsPlaceholder(pod) {
			continue
		}
		fellBack[placement.FellBackFrom(pod)]++
		if pod.Spec.NodeName == "" && len(pod.Spec.SchedulingGates) == 0 {
			pending[pod.Spec.SchedulerName]++
		}
	}
	for _, profile := range g.profiles {
		to <- metrics.NewLazyConstMetric(pendingPods, metrics.GaugeValue, pending[profile], profile)
		to <- metrics.NewLazyConstMetric(fallbackPods, metrics.GaugeValue, fellBack[profile], profile)
	}
}
