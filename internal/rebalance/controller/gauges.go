package controller

import (
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus/collectors"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-base/metrics"
	"k8s.io/utils/ptr"

	"github.com/spreadpack/spreadpack/internal/cluster/measure"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/move"
	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/rebalance/placeholder"
	"github.com/spreadpack/spreadpack/internal/rebalance/plan"
)

// gauges has a registry of its own, since every world fills the global one with the
// metrics of a scheduler that places no real pod.
type gauges struct {
	registry metrics.KubeRegistry
	moves    *metrics.CounterVec
	errors   *metrics.Counter

	metrics.BaseStableCollector
	// reading is nil until the cluster has been read, so that a standby reports no zeros.
	reading atomic.Pointer[[]metrics.Metric]
}

func gauge(name, help string, labels ...string) *metrics.Desc {
	return metrics.NewDesc("spreadpack_"+name, help, labels, nil, metrics.ALPHA, "")
}

var (
	shortOfZones = gauge("workloads_short_of_zones", "Workloads whose replicas could be in more zones.", "opted_in")
	shortOfPools = gauge("workloads_short_of_pools", "Workloads whose replicas could be in more pools.", "opted_in")
	onOneNode    = gauge("workloads_on_one_node", "Workloads of several replicas that are all on one node, and could use another.", "opted_in")
	nodesInUse   = gauge("nodes_in_use", "Nodes that hold more than DaemonSet, mirror and finished pods.")
	lowerBound   = gauge("nodes_lower_bound", "The fewest nodes that could hold the requests, cover the zones and keep the pods that may never move.")
	stranded     = gauge("pods_stranded_by_zone_loss", "Pods for which the other zones would have no room if this one were lost.", "zone")
	plannedMoves = gauge("planned_moves", "Moves in the latest plan, whether or not they are due.", "goal")
	overdueMoves = gauge("overdue_moves", "Marked pods that are past their deadline, or whose mark cannot be read.")
	priceInUse   = gauge("nodes_in_use_hourly_price", "What the nodes in use cost for an hour. It is absent if no node has a price.")
	priceToSave  = gauge("removable_nodes_hourly_price", "The same for the nodes that are empty or that the latest plan would empty, unless the reserve needs them.")
	heldBack     = gauge("rebalancer_held_back", "Is 1 while the rebalancer does less than it could, for this reason.", "reason")
	placeholders = gauge("placeholders", "Pods that hold room or ask for it.", "purpose", "has_node")
	lastReading  = gauge("last_reading_timestamp_seconds", "When the rebalancer last read the cluster.")
)

// newGauges returns the rebalancer's gauges and counters, registered with a registry of their own.
func newGauges() *gauges {
	g := &gauges{
		registry: metrics.NewKubeRegistry(),
		moves: metrics.NewCounterVec(&metrics.CounterOpts{
			Name: "spreadpack_moves_total", Help: "Moves that have ended, by how.", StabilityLevel: metrics.ALPHA,
		}, []string{"result"}),
		errors: metrics.NewCounter(&metrics.CounterOpts{
			Name: "spreadpack_rebalancer_errors_total", Help: "Times that the cluster could not be read, or a plan not carried out.", StabilityLevel: metrics.ALPHA,
		}),
	}
	g.registry.MustRegister(g.moves, g.errors)
	g.registry.CustomMustRegister(g)
	g.registry.RawMustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	// Each result's series is created at 0, since an alert would not see the first increase of one that did not exist.
	for _, result := range []move.Result{move.Finished, move.Undone, move.EndedElsewhere, move.LeftOpen, move.Denied, move.Failed} {
		g.moves.WithLabelValues(string(result))
	}
	return g
}

// DescribeWithStability lists the gauges of a reading.
func (*gauges) DescribeWithStability(to chan<- *metrics.Desc) {
	for _, desc := range []*metrics.Desc{
		shortOfZones, shortOfPools, onOneNode, nodesInUse, lowerBound, stranded, plannedMoves, overdueMoves, priceInUse, priceToSave, heldBack, placeholders, lastReading,
	} {
		to <- desc
	}
}

// CollectWithStability sends the latest reading.
func (g *gauges) CollectWithStability(to chan<- metrics.Metric) {
	for _, metric := range ptr.Deref(g.reading.Load(), nil) {
		to <- metric
	}
}

// countMove counts a move once, when it ends.
func (g *gauges) countMove(result move.Result) {
	if result != move.Begun && result != move.Resumed && result != move.Waiting {
		g.moves.WithLabelValues(string(result)).Inc()
	}
}

// observe computes all gauges from a reading of the cluster, and from the causes that hold the controller back.
// It replaces them at once, so that a scrape never mixes two readings.
func (g *gauges) observe(r placeholder.Reading, held holds) {
	w := r.World
	measured := r.Measured
	report := r.Plan
	now := r.Options.Now
	var samples []metrics.Metric
	set := func(desc *metrics.Desc, value int, labels ...string) {
		samples = append(samples, metrics.NewLazyConstMetric(desc, metrics.GaugeValue, float64(value), labels...))
	}
	// The key is whether a workload has opted in.
	shortfalls := map[bool]*plan.Shortfall{true: {}, false: {}}
	for _, measuredWorkload := range measured.Workloads {
		profile, known := w.Profile(measuredWorkload.Scheduler)
		shortfalls[known && profile.Spreads].Add(measuredWorkload)
	}
	for optedIn, s := range shortfalls {
		set(shortOfZones, s.ShortOfZones, strconv.FormatBool(optedIn))
		set(shortOfPools, s.ShortOfPools, strconv.FormatBool(optedIn))
		set(onOneNode, s.OnOneNode, strconv.FormatBool(optedIn))
	}
	set(nodesInUse, report.Before.Nodes)
	set(lowerBound, report.Before.Bound)

	for zone := range measured.Everywhere.Domains(measure.ZonesOf(w.SpreadProfile(""))) {
		if zone != "" {
			set(stranded, len(r.Stranded[zone]), zone)
		}
	}
	byGoal := map[string]int{}
	for _, planned := range report.Moves {
		byGoal[planned.Gain.Goal]++
	}
	for _, goal := range plan.Names(plan.AllGoals()) {
		set(plannedMoves, byGoal[goal], goal)
	}
	// There is no currency if no node has a price.
	if r.Prices.Currency != "" {
		for desc, nodes := range map[*metrics.Desc][]*v1.Node{priceInUse: measured.InUse(), priceToSave: removable(r)} {
			samples = append(samples, metrics.NewLazyConstMetric(desc, metrics.GaugeValue, r.Prices.Sum(nodes).Float()))
		}
	}
	for _, why := range causes {
		value := 0
		if held[why] != "" {
			value = 1
		}
		set(heldBack, value, string(why))
	}
	for _, purpose := range []placeholder.Purpose{placeholder.Grow, placeholder.Reserve, placeholder.Trade} {
		byHasNode := map[bool]int{true: 0, false: 0}
		for _, pod := range r.Placeholders {
			if placeholder.PurposeOf(pod) == purpose {
				byHasNode[pod.Spec.NodeName != ""]++
			}
		}
		for hasNode, count := range byHasNode {
			set(placeholders, count, string(purpose), strconv.FormatBool(hasNode))
		}
	}
	set(overdueMoves, countOverdue(w, now))
	set(lastReading, int(now.Unix()))
	g.reading.Store(&samples)
}

// removable returns the plan's spare nodes, except those that a placeholder keeps.
func removable(r placeholder.Reading) []*v1.Node {
	held := sets.New[string]()
	for _, pod := range r.Placeholders {
		held.Insert(pod.Spec.NodeName)
	}
	return slices.DeleteFunc(slices.Clone(r.Plan.Spare), func(node *v1.Node) bool { return held.Has(node.Name) })
}

// countOverdue counts the open moves that are past their deadline, or whose mark cannot be read.
func countOverdue(w *world.World, now time.Time) (count int) {
	for _, pod := range world.All[*v1.Pod](w) {
		if !placement.IsBeingMoved(pod) {
			continue
		}
		if m, err := placement.ReadMark(pod); err != nil || now.After(m.Deadline) {
			count++
		}
	}
	return count
}
