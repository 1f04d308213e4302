package perf

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"text/tabwriter"

	v1 "k8s.io/api/core/v1"
	configv1 "k8s.io/kube-scheduler/config/v1"
	schedulerperf "k8s.io/kubernetes/test/integration/scheduler_perf"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"

	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/scheduler/config"
)

// ofReplicas ends the name of a variant whose preemptors are one workload's replicas, and so must be spread.
const ofReplicas = "OfReplicas"

// An upstream is one of Kubernetes' own test cases, with our sizes for its parameters.
type upstream struct {
	dir, name string
	params    map[string]int
}

// upstreams returns the test cases that make up the geometric mean, and those that are only listed.
func upstreams(s size) (inMean, others []upstream) {
	// Some need a node for each pod.
	nodes, pods := s.upstreamNodes, s.upstreamNodes*3/4
	usual := map[string]int{"initNodes": nodes, "initPods": nodes / 5, "measurePods": pods}
	// Half the nodes is upstream's own size for preemption.
	preempting := map[string]int{"initNodes": nodes / 2, "initPods": 2 * nodes, "measurePods": nodes / 4}
	inMean = []upstream{
		{"misc", "SchedulingBasic", usual},
		{"affinity", "SchedulingNodeAffinity", usual},
		{"affinity", "SchedulingPodAffinity", usual},
		{"affinity", "SchedulingPodAntiAffinity", usual},
		{"affinity", "SchedulingPreferredPodAffinity", usual},
		{"affinity", "SchedulingPreferredPodAntiAffinity", usual},
		{"topology_spreading", "TopologySpreading", usual},
		{"topology_spreading", "PreferredTopologySpreading", usual},
		{"volumes", "SchedulingCSIPVs", usual},
		{"batching", "HostPortConflict", map[string]int{"initNodes": nodes, "measurePods": pods, "signatureBatchSize": 10}},
		{"misc", "SchedulingWithExtendedResource", map[string]int{"nodesWithoutExtendedResource": 0, "nodesWithExtendedResource": nodes, "measurePods": pods}},
		{"default_preemption", "PreemptionBasic", preempting},
	}
	others = []upstream{
		{"default_preemption", "PreemptionBasic" + ofReplicas, preempting},
		// These keep the proportions of upstream's largest size. The first two put all pods on one node.
		{"misc", "SchedulingDaemonset", map[string]int{"initNodes": nodes, "measurePods": 2 * nodes}},
		{"misc", "SchedulingWhileGated", map[string]int{"gatedPods": nodes, "deletingPods": 2 * nodes, "measurePods": 2 * nodes}},
		{"misc", "SchedulingWithMixedChurn", map[string]int{"initNodes": nodes, "measurePods": 2 * nodes}},
		{"default_preemption", "Unschedulable", map[string]int{"initNodes": nodes, "initPods": nodes / 50, "measurePods": 2 * nodes}},
		{"default_preemption", "PreemptionAsync", map[string]int{"initNodes": nodes, "initPods": 4 * nodes, "measurePods": nodes}},
	}
	return inMean, others
}

// runs has the figures of one arm, with an entry for each run: pods a second, and milliseconds of CPU a pod.
type runs struct{ rates, cpu []float64 }

func (r *runs) String() string {
	return fmt.Sprintf("%.0f (%.0f-%.0f)\t%.2f", median(r.rates), slices.Min(r.rates), slices.Max(r.rates), median(r.cpu))
}

// add runs the arm once more, and leaves the results in dir.
func (r *runs) add(b *testing.B, u upstream, arm arm, dir string) {
	watch := &stopwatch{before: u.params["initPods"] + u.params["deletingPods"], measured: u.params["measurePods"]}
	run(b, dir, u.configFile(b, arm), schedulerperf.WithPrepareFn(watch.start))
	r.rates, r.cpu = append(r.rates, watch.podsPerSecond()), append(r.cpu, watch.millisecondsPerPod(b, dir))
}

func geometricMean(ratios []float64) float64 {
	product := 1.0
	for _, ratio := range ratios {
		product *= ratio
	}
	return math.Pow(product, 1/float64(len(ratios)))
}

// BenchmarkUpstream runs Kubernetes' own workloads, each arm on a control plane of its own. The arms take turns.
func BenchmarkUpstream(b *testing.B) {
	module, err := exec.CommandContext(b.Context(), "go", "list", "-m", "-f", "{{.Dir}}", "k8s.io/kubernetes").Output()
	must(b, err)
	root, results := filepath.Join(strings.TrimSpace(string(module)), "test", "integration", "scheduler_perf"), resultsDir(b)
	size := sizes[*sizeName]
	arms := []arm{ours, noRules, packing}

	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "\nPODS/S AT %d NODES\tSPREADPACK\tCPU ms/POD\tDEFAULT\tCPU ms/POD\tMOST ALLOCATED\tCPU ms/POD\t× DEFAULT\t× THE FASTER\n", size.upstreamNodes)
	var overDefault, overFaster []float64
	hasRows := false
	inMean, others := upstreams(size)
	for i, u := range slices.Concat(inMean, others) {
		byArm := map[string]*runs{}
		b.Run(u.name, func(b *testing.B) {
			// Their files name templates by relative paths.
			b.Chdir(filepath.Join(root, u.dir))
			for round := range size.rounds {
				for _, arm := range arms {
					byArm[arm.name] = cmp.Or(byArm[arm.name], &runs{})
					byArm[arm.name].add(b, u, arm, filepath.Join(results, fmt.Sprint(u.name, "-", arm.name, "-", round)))
				}
			}
		})
		// The flag -bench may have left this test case out.
		if len(byArm) == 0 || b.Failed() {
			continue
		}
		own, stock, packed := byArm[ours.name], byArm[noRules.name], byArm[packing.name]
		toDefault := median(own.rates) / median(stock.rates)
		toFaster := min(toDefault, median(own.rates)/median(packed.rates))
		fmt.Fprintf(table, "%s\t%v\t%v\t%v\t%.2f\t%.2f\n", u.name, own, stock, packed, toDefault, toFaster)
		hasRows = true
		if i < len(inMean) {
			overDefault = append(overDefault, toDefault)
			overFaster = append(overFaster, toFaster)
		}
	}
	if len(overDefault) > 0 {
		fmt.Fprintf(table, "Geometric mean of the first %d\t\t\t\t\t\t\t%.2f\t%.2f\n", len(overDefault), geometricMean(overDefault), geometricMean(overFaster))
	}
	if hasRows {
		must(b, table.Flush())
		report += text.String()
	}
}

// fields is a test case, most of which is passed on unread.
type fields map[string]json.RawMessage

// configFile keeps the test case's steps, and for the stock arm its profile too.
func (u upstream) configFile(b *testing.B, arm arm) string {
	text, err := os.ReadFile("performance-config.yaml")
	must(b, err)
	name, isOfReplicas := strings.CutSuffix(u.name, ofReplicas)
	if isOfReplicas {
		const path = "templates/pod-high-priority.yaml"
		template, err := os.ReadFile(path)
		must(b, err)
		var replica v1.Pod
		must(b, yaml.Unmarshal(template, &replica))
		replica.Labels = map[string]string{placement.WorkloadLabel: "urgent", placement.TenantLabel: "platform"}
		text = bytes.ReplaceAll(text, []byte(" "+path), []byte(" "+write(b, &replica)))
	}
	var all []fields
	must(b, yaml.Unmarshal(text, &all))
	i := slices.IndexFunc(all, func(f fields) bool { return string(f["name"]) == `"`+name+`"` })
	if i < 0 {
		b.Fatalf("Kubernetes no longer has %s in %s", u.name, u.dir)
	}
	testCase := all[i]
	testCase["metricsCollectorConfig"] = json.RawMessage("{}")
	testCase["workloads"], err = json.Marshal([]workload{{Name: arm.name, Labels: []string{"performance"}, Params: u.params}})
	must(b, err)
	if arm.profile != v1.DefaultSchedulerName {
		// Their pods name no scheduler.
		scheduler := config.BuiltIn()
		scheduler.Profiles = slices.DeleteFunc(config.WithStandIns(profiles()), func(p configv1.KubeSchedulerProfile) bool { return *p.SchedulerName != arm.profile })
		scheduler.Profiles[0].SchedulerName = ptr.To(v1.DefaultSchedulerName)
		testCase["schedulerConfigPath"], err = json.Marshal(write(b, scheduler))
		must(b, err)
	}
	return write(b, []fields{testCase})
}
