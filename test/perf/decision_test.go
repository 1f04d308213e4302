package perf

import (
	"context"
	"fmt"
	"runtime"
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

	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/testing/testbed"
	"github.com/spreadpack/spreadpack/test/internal/sandbox"
)

type decisionCase struct {
	arm      arm
	scenario scenario
}

// BenchmarkDecision times what the scheduler does for one pod before it binds:
// the snapshot, all plugins up to the choice, assuming the pod, and Reserve.
func BenchmarkDecision(b *testing.B) {
	standard := scenario{name: "standard"}
	alone := []decisionCase{{ours, standard}}
	var all []decisionCase
	for _, arm := range []arm{affinity, softSpread, noRules, floor, ours, even, unnarrowed} {
		all = append(all, decisionCase{arm, standard})
	}
	for _, s := range []scenario{
		{name: "one-deployment", replicas: 2000},
		{name: "node-selector", edit: selectPool},
		{name: "preferred-nodes", edit: preferPool},
		{name: "preferred-in-vain", edit: preferInVain},
	} {
		all = append(all, decisionCase{affinity, s}, decisionCase{ours, s})
	}
	clusters := []struct {
		nodes, pods int
		cases       []decisionCase
	}{{5000, 50_000, all}, {5000, 15_000, alone}, {5000, 150_000, alone}, {15_000, 150_000, alone}, {50_000, 150_000, alone}}
	if *sizeName == "quick" {
		clusters = clusters[:1]
		clusters[0].nodes, clusters[0].pods = 120, 1200
	}

	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nNODES\tPODS\tSCENARIO\tARM\tDECISION\tOF AFFINITY'S")
	for _, cluster := range clusters {
		b.Run(fmt.Sprintf("%d-nodes-%d-pods", cluster.nodes, cluster.pods), func(b *testing.B) {
			ctx := klog.NewContext(b.Context(), klog.Logger{})
			bed := populate(ctx, b, cluster.nodes, cluster.pods)
			baseline := map[string]time.Duration{}
			for _, c := range cluster.cases {
				b.Run(c.scenario.name+"/"+c.arm.name, func(b *testing.B) {
					each := decide(ctx, b, bed, c, cluster.nodes/nodesPerTenant)
					if c.arm.name == affinity.name {
						baseline[c.scenario.name] = each
					}
					fmt.Fprintf(table, "%d\t%d\t%s\t%s\t%s\t", cluster.nodes, cluster.pods, c.scenario.name, c.arm.name, each.Round(time.Microsecond))
					if base, measured := baseline[c.scenario.name]; measured {
						fmt.Fprintf(table, "1/%.1f", float64(base)/float64(each))
					}
					fmt.Fprintln(table)
				})
			}
		})
	}
	must(b, table.Flush())
	report = text.String()
}

func populate(ctx context.Context, b *testing.B, nodes, pods int) *testbed.Bed {
	bed, err := testbed.New(ctx, fake.NewSimpleClientset(), nil, profiles()...)
	must(b, err)
	for i := range nodes {
		must(b, bed.Add(ctx, []*v1.Node{node(strconv.Itoa(i), strconv.Itoa(i%zones), strconv.Itoa(i%pools))}))
	}
	for i := range pods {
		p := resident(strconv.Itoa(i/replicas), strconv.Itoa(i%nodes/nodesPerTenant), strconv.Itoa(i%nodes), residentCPU)
		must(b, bed.Add(ctx, nil, owned(p, "residents", i)))
	}
	return bed
}

// owned makes p the pod of a real Deployment, as scheduler_perf cannot. The
// decision then includes its slot, and the search for older revisions.
func owned(p *v1.Pod, namespace string, number int) *v1.Pod {
	replicaSet := p.Labels[sandbox.AppLabel] + "-1"
	p.Namespace, p.Name = namespace, strconv.Itoa(number)
	p.UID = types.UID(namespace + p.Name)
	p.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: replicaSet, UID: types.UID(replicaSet), Controller: ptr.To(true)}}
	p.Labels["pod-template-hash"] = "1"
	delete(p.Labels, placement.WorkloadLabel)
	return p
}

// decide returns the mean time for one pod. The oldest new pod leaves as each
// one comes, so the cluster stays as it is however long the benchmark runs.
func decide(ctx context.Context, b *testing.B, bed *testbed.Bed, c decisionCase, tenants int) time.Duration {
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
		p := owned(pod(fmt.Sprint("app-", app), strconv.Itoa(app%tenants), newPodCPU, arm), "new", next)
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
	runtime.GC()

	var total time.Duration
	for b.Loop() {
		total += place(c.arm)
	}
	b.ReportMetric(float64(total)/float64(b.N), "ns/op")
	return total / time.Duration(b.N)
}
