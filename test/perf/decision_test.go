package perf

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"text/tabwriter"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/utils/ptr"

	"github.com/spreadpack/spreadpack/internal/dryrun"
	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/testing/generate"
	"github.com/spreadpack/spreadpack/test/internal/sandbox"
)

type shape struct{ nodes, pods, tenants int }

type decisionCase struct {
	shape
	scenario scenario
	arm      arm
}

func decisionCases(main shape, withGrowth bool) []decisionCase {
	standard := scenario{name: "standard"}
	var cases []decisionCase
	for _, arm := range []arm{affinity, softSpread, noRules, floor, ours, even, unnarrowed} {
		cases = append(cases, decisionCase{main, standard, arm})
	}
	for _, s := range []scenario{
		{name: "one-deployment", replicas: min(2000, main.nodes)},
		{name: "node-selector", edit: selectPool},
		{name: "soft-rule", edit: avoidOwnHosts},
		{name: "preferred-nodes", edit: preferPool},
		{name: "preferred-in-vain", edit: preferInVain},
	} {
		cases = append(cases, decisionCase{main, s, affinity}, decisionCase{main, s, ours})
	}
	if withGrowth {
		for _, shape := range []shape{{5000, 50_000, 1}, {5000, 15_000, 500}, {5000, 150_000, 500}, {15_000, 150_000, 1500}, {50_000, 150_000, 5000}} {
			cases = append(cases, decisionCase{shape, standard, ours})
		}
	}
	return cases
}

// avoidOwnHosts adds the rule that many charts ship by default.
func avoidOwnHosts(p *v1.Pod) {
	generate.Avoid(&p.Spec, v1.LabelHostname, map[string]string{sandbox.AppLabel: p.Labels[sandbox.AppLabel]})
}

// BenchmarkDecision times what the scheduler does for one pod before it binds:
// the snapshot, all plugins up to the choice, assuming the pod, and Reserve. The
// cases take turns, so that a machine's slow spells hit them alike.
func BenchmarkDecision(b *testing.B) {
	cases, rounds := decisionCases(shape{5000, 50_000, 500}, true), 7
	if *sizeName == "quick" {
		cases, rounds = decisionCases(shape{120, 1200, 12}, false), 1
	}
	// The scheduler logs a trace of each slow cycle.
	klog.SetLogger(klog.Logger{})
	ctx := b.Context()
	beds := map[shape]*dryrun.Scheduler{}
	times := make([][]float64, len(cases))
	for range rounds {
		for i, c := range cases {
			b.Run(fmt.Sprintf("%d-nodes-%d-pods-%d-tenants/%s/%s", c.nodes, c.pods, c.tenants, c.scenario.name, c.arm.name), func(b *testing.B) {
				if beds[c.shape] == nil {
					beds[c.shape] = populate(ctx, b, c.shape)
				}
				times[i] = append(times[i], decide(ctx, b, beds[c.shape], c))
			})
		}
	}

	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nNODES\tPODS\tTENANTS\tSCENARIO\tARM\tMEDIAN µs\tRANGE\tOF AFFINITY'S")
	baseline := map[string]float64{}
	for i, c := range cases {
		if len(times[i]) == 0 {
			continue
		}
		each, peers := median(times[i]), fmt.Sprint(c.shape, c.scenario.name)
		if c.arm.name == affinity.name {
			baseline[peers] = each
		}
		fmt.Fprintf(table, "%d\t%d\t%d\t%s\t%s\t%.0f\t%.0f-%.0f\t", c.nodes, c.pods, c.tenants, c.scenario.name, c.arm.name, each, slices.Min(times[i]), slices.Max(times[i]))
		if base, measured := baseline[peers]; measured {
			fmt.Fprintf(table, "1/%.1f", base/each)
		}
		fmt.Fprintln(table)
	}
	must(b, table.Flush())
	report = text.String()
}

func populate(ctx context.Context, b *testing.B, s shape) *dryrun.Scheduler {
	bed, err := dryrun.NewScheduler(ctx, fake.NewSimpleClientset(), nil, profiles()...)
	must(b, err)
	for i := range s.nodes {
		must(b, bed.Add(ctx, []*v1.Node{node(strconv.Itoa(i), strconv.Itoa(i%zones), strconv.Itoa(i%pools))}))
	}
	for i := range s.pods {
		p := resident(strconv.Itoa(i/replicas), strconv.Itoa(i%s.nodes*s.tenants/s.nodes), strconv.Itoa(i%s.nodes), residentCPU)
		must(b, bed.Add(ctx, nil, owned(p, "residents", i)))
	}
	return bed
}

// owned makes p the pod of a real Deployment, as scheduler_perf cannot. The
// decision then includes its slot, and the search for older revisions.
func owned(p *v1.Pod, namespace string, number int) *v1.Pod {
	replicaSet := p.Labels[sandbox.AppLabel] + "-1"
	p.Namespace, p.Name = namespace, strconv.Itoa(number)
	p.UID, p.ResourceVersion = types.UID(namespace+p.Name), generate.NewVersion()
	p.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: replicaSet, UID: types.UID(replicaSet), Controller: ptr.To(true)}}
	p.Labels["pod-template-hash"] = "1"
	delete(p.Labels, placement.WorkloadLabel)
	return p
}

// decide returns the mean microseconds for one pod. The oldest new pod leaves as
// each one comes, so the cluster stays as it is however long the benchmark runs.
func decide(ctx context.Context, b *testing.B, bed *dryrun.Scheduler, c decisionCase) float64 {
	var placed []*v1.Pod
	forgetAllBut := func(keep int) {
		for ; len(placed) > keep; placed = placed[1:] {
			must(b, bed.Cache.ForgetPod(klog.FromContext(ctx), placed[0]))
		}
	}
	defer forgetAllBut(0)
	next := 0
	place := func(arm arm) time.Duration {
		app := next / replicas
		if c.scenario.replicas > 0 {
			app = 0
		}
		p := owned(pod(fmt.Sprint("app-", app), strconv.Itoa(app%c.tenants), newPodCPU, arm), "new", next)
		if c.scenario.edit != nil {
			c.scenario.edit(p)
		}
		next++
		start := time.Now()
		assumed, err := bed.Place(ctx, framework.NewCycleState(), p)
		took := time.Since(start)
		must(b, err)
		placed = append(placed, assumed)
		forgetAllBut(max(c.scenario.replicas, 100))
		return took
	}

	for range c.scenario.replicas {
		place(ours)
	}
	// A profile's first cycle reads the whole cluster.
	place(c.arm)

	var total time.Duration
	for b.Loop() {
		total += place(c.arm)
	}
	b.ReportMetric(float64(total)/float64(b.N), "ns/op")
	return float64(total.Microseconds()) / float64(b.N)
}
