package integration

import (
	"flag"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/spreadpack/spreadpack/internal/cli/assess"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/testing/scenery"
	"github.com/spreadpack/spreadpack/test/internal/sandbox"
)

func (s *livedIn) pricesFlag() string {
	list := "instanceType,hourlyPrice\n"
	for _, kind := range scenery.MachineTypes {
		list += fmt.Sprintln(kind.Name+",", kind.HourlyPrice)
	}
	return "--prices=" + s.file(list)
}

// expectCost adds up the nodes that are open or in use, and then waits for the cluster to be at rest.
func (s *livedIn) expectCost(stage string, want float64) {
	s.t.Helper()
	var got float64
	var kept int
	layout := s.everything()
	inUse := layout.Where(func(pod *v1.Pod) bool { return !placement.IsNodeAgent(pod) }).PerNode()
	for name, node := range layout.Nodes {
		if !node.Spec.Unschedulable || inUse[name] > 0 {
			got += hourlyPrice(node)
			kept++
		}
	}
	s.t.Logf("%s: %d nodes for $%.0f a month", stage, kept, 730*got)
	if math.Abs(got-want) > 1e-6 {
		s.t.Errorf("%s: an hour costs %v, but assess said %v", stage, got, want)
	}
	s.until("all pods to be ready", func() bool {
		return !slices.ContainsFunc(s.everything().Pods, func(pod v1.Pod) bool { return !placement.IsNodeAgent(&pod) && !podutil.IsPodReady(&pod) })
	})
	s.awaitBudgets()
}

// The owners first try what needs no consent, then give consent, and at last give up the reserve.
func TestALivedInClusterCostsWhatAssessSays(t *testing.T) {
	t.Parallel()
	s := newLivedIn(t, 1)
	s.endJobs()
	prices := s.pricesFlag()
	promise := s.assess(prices).Report
	s.expectCost("at first", promise.Cost.Now)
	dips := s.watchAll()
	s.takeSteps(promise.Next[0])
	s.expectCounts("the workloads that dipped with no consent", dips(), map[string]int{})
	s.expectCost("with no consent", *promise.Cost.ToSurviveZoneLoss)
	s.script("kubectl uncordon " + strings.Join(promise.Removable, " "))

	consent := []string{prices, "--allow=downtime", "--delete-emptydir-data"}
	promise = s.assess(consent...).Report
	s.takeSteps(promise.Next[:2]...)
	s.expectCost("with consent", *promise.Cost.ToSurviveZoneLoss)

	withReserve := *promise.Cost.ToSurviveZoneLoss
	// A last step with no commands says to assess again.
	for again := true; again; again = len(promise.Next[len(promise.Next)-1].Commands) == 0 {
		promise = s.assess(append(consent, "--reserve=none")...).Report
		s.takeSteps(promise.Next...)
		s.expectCost("with no reserve", promise.Cost.After)
	}
	if promise.Cost.After > withReserve*0.7 {
		t.Errorf("giving up the reserve saves too little: %v an hour for %v", promise.Cost.After, withReserve)
	}
	if audit := s.script("kubectl spreadpack audit -A -o json || true"); strings.Contains(audit, "NoTenantLabel") {
		t.Errorf("some pods have no tenant:\n%s", audit)
	}
}

func TestAClusterWithMoreMachinesCostsWhatAssessSays(t *testing.T) {
	t.Parallel()
	s := newLivedIn(t, 1)
	s.endJobs()
	consent := []string{s.pricesFlag(), "--allow=downtime", "--delete-emptydir-data"}
	plain := s.assess(consent...).Report
	i := slices.IndexFunc(plain.Choices, func(c assess.Choice) bool { return slices.Contains(c.Flags, "--add-nodes") })
	if i < 0 || len(plain.Add) > 0 {
		t.Fatalf("it adds %+v, and offers %+v", plain.Add, plain.Choices)
	}
	promise := s.assess(append(consent, "--add-nodes")...).Report

	before := s.everything()
	agents := before.Where(placement.IsNodeAgent).PerNode()
	for _, a := range promise.Add {
		for n := range a.Nodes {
			node := world.NodeLike(before.Nodes[a.Like], fmt.Sprint(a.Like, "-more-", n))
			node.UID, node.Status = "", before.Nodes[a.Like].Status
			s.must(s.AddNodes(s.ctx, node))
			s.until("the new node's DaemonSet pods", func() bool { return s.everything().Where(placement.IsNodeAgent).PerNode()[node.Name] == agents[a.Like] })
		}
	}
	s.must(s.CatchUp(s.ctx, stock))
	s.takeSteps(promise.Next[:3]...)
	s.expectCost("with more machines", *plain.Choices[i].Hourly)
	if audit := s.script("kubectl spreadpack audit -A -o json || true"); strings.Contains(audit, "NoRoomAfterZoneLoss") {
		t.Errorf("the reserve is not there:\n%s", audit)
	}
}

// packedByStock returns the lived-in cluster under the best stock setup: MostAllocated, and a required spread over zones.
func packedByStock(seed uint64) scenery.Cluster {
	declared := scenery.LivedIn(seed)
	pack := func(template *v1.PodTemplateSpec, selector *metav1.LabelSelector) {
		template.Spec.SchedulerName = sandbox.PackedProfile
		template.Spec.TopologySpreadConstraints = append(template.Spec.TopologySpreadConstraints,
			v1.TopologySpreadConstraint{MaxSkew: 1, TopologyKey: v1.LabelTopologyZone, WhenUnsatisfiable: v1.DoNotSchedule, LabelSelector: selector})
	}
	for _, object := range declared {
		switch object := object.(type) {
		case *appsv1.Deployment:
			pack(&object.Spec.Template, object.Spec.Selector)
		case *appsv1.StatefulSet:
			// Its disks have chosen its zones.
			object.Spec.Template.Spec.SchedulerName = sandbox.PackedProfile
		}
	}
	return declared
}

var deschedulerPasses = flag.Int("descheduler-passes", 0, "how often bin/descheduler runs at each threshold, in TestALivedInClusterCostsMoreUnderMostAllocated")

// The stock setup places every pod afresh, which is its best case, and keeps no reserve.
func TestALivedInClusterCostsMoreUnderMostAllocated(t *testing.T) {
	t.Parallel()
	s := newLivedInOf(t, packedByStock(1))
	s.endJobs()
	ours := s.assess(s.pricesFlag(), "--allow=downtime", "--delete-emptydir-data", "--reserve=none").Report.Cost.After
	pods := len(s.everything().Pods)

	cheapest := s.costInUse("under MostAllocated")
	// The descheduler does nothing if all nodes are below its threshold, or none is. So each threshold gets its turn.
	for threshold := 20; threshold <= 90; threshold += 10 {
		for range *deschedulerPasses {
			s.must(s.Deschedule(s.ctx, threshold))
			s.until("the evicted pods to be replaced", func() bool { return len(s.everything().Where(podutil.IsPodReady).Pods) == pods })
			s.awaitBudgets()
			cheapest = min(cheapest, s.costInUse(fmt.Sprintf("after the descheduler at %d%%", threshold)))
		}
	}
	if cheapest <= ours {
		t.Errorf("an hour costs %v under the stock setup, and %v by assess", cheapest, ours)
	}
}

// costInUse returns the hourly price of the nodes that an autoscaler would not find empty.
func (s *livedIn) costInUse(stage string) (hourly float64) {
	layout := s.everything()
	inUse := layout.Where(func(pod *v1.Pod) bool { return !placement.IsNodeAgent(pod) }).PerNode()
	for name := range inUse {
		hourly += hourlyPrice(layout.Nodes[name])
	}
	s.t.Logf("%s: %d nodes for $%.0f a month", stage, len(inUse), 730*hourly)
	return hourly
}

func hourlyPrice(node *v1.Node) float64 {
	i := slices.IndexFunc(scenery.MachineTypes, func(kind scenery.MachineType) bool { return kind.Name == node.Labels[v1.LabelInstanceTypeStable] })
	return scenery.MachineTypes[i].HourlyPrice
}
