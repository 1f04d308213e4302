package spreadpack

import (
	"strconv"
	"sync"

	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"

	"github.com/spreadpack/spreadpack/internal/placement"
)

const metricsNamespace = "spreadpack"

var (
	placements = newCounter("placements_total",
		"Pods bound, by whether a peer was already in the zone or the pool, and whether the node was new to the pod's tenant.",
		"shared_zone", "shared_pool", "new_node")
	zoneShortfalls = newCounter("zone_shortfalls_total",
		"Pods bound in a zone that had a peer, or an unknown zone, while another zone had none.")
	reluctantPlacements = newCounter("reluctant_placements_total",
		"Pods bound to a reluctant node, counted once for each cause.",
		"cause")
	waits = newCounter("waits_total",
		"Times that a pod waited for another scheduler to go first.")
	zoneWaits = newCounter("zone_waits_total",
		"Pods of rollouts that waited for room in a zone that their workload lacked.")
	roomLost = newCounter("room_lost_total",
		"Times that a pod was sent back, because its room was taken before it could be bound.")
	narrowings = newCounter("narrowing_total",
		"Scheduling cycles, by whether PreFilter narrowed them to the best node or why it did not.",
		"outcome")
	narrowingMisses = newCounter("narrowing_misses_total",
		"Narrowed cycles whose node stopped fitting, and that were run again on all nodes.")
	indexSize = metrics.NewGaugeVec(&metrics.GaugeOpts{
		Namespace:      metricsNamespace,
		Name:           "index_size",
		Help:           "Nodes, pods and groups of pods in the index, as of the profile's last scheduling cycle.",
		StabilityLevel: metrics.ALPHA,
	}, []string{"profile", "type"})

	registerMetrics = sync.OnceFunc(func() {
		legacyregistry.MustRegister(placements, zoneShortfalls, reluctantPlacements, waits, zoneWaits, roomLost, narrowings, narrowingMisses, indexSize)
	})
)

// newCounter returns a counter with the label "profile", followed by the given labels.
func newCounter(name, help string, labels ...string) *metrics.CounterVec {
	return metrics.NewCounterVec(&metrics.CounterOpts{
		Namespace:      metricsNamespace,
		Name:           name,
		Help:           help,
		StabilityLevel: metrics.ALPHA,
	}, append([]string{"profile"}, labels...))
}

// profileMetrics is one profile's series. Making them up front exports them as
// 0, without which an alert would not see their first increase.
type profileMetrics struct {
	profile             string
	shortfalls, misses  metrics.CounterMetric
	waits, roomLost     metrics.CounterMetric
	zoneWaits           metrics.CounterMetric
	nodes, pods, groups metrics.GaugeMetric
}

func newProfileMetrics(profile string) profileMetrics {
	registerMetrics()
	return profileMetrics{
		profile:    profile,
		shortfalls: zoneShortfalls.WithLabelValues(profile),
		waits:      waits.WithLabelValues(profile),
		zoneWaits:  zoneWaits.WithLabelValues(profile),
		roomLost:   roomLost.WithLabelValues(profile),
		misses:     narrowingMisses.WithLabelValues(profile),
		nodes:      indexSize.WithLabelValues(profile, "nodes"),
		pods:       indexSize.WithLabelValues(profile, "pods"),
		groups:     indexSize.WithLabelValues(profile, "groups"),
	}
}

func (m *profileMetrics) observeIndex(size placement.Size) {
	m.nodes.Set(float64(size.Nodes))
	m.pods.Set(float64(size.Pods))
	m.groups.Set(float64(size.Groups))
}

func (m *profileMetrics) countPlacement(d *decision) {
	placements.WithLabelValues(m.profile,
		strconv.FormatBool(d.terms.Zone), strconv.FormatBool(d.sharesPool), strconv.FormatBool(d.opensNode)).Inc()
	if d.leavesZone {
		m.shortfalls.Inc()
	}
	for _, cause := range d.terms.Reluctance.Names() {
		reluctantPlacements.WithLabelValues(m.profile, cause).Inc()
	}
}
