package perf

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	configv1 "k8s.io/kube-scheduler/config/v1"

	"github.com/spreadpack/spreadpack/internal/config"
)

type size struct {
	nodes int
	// fast and slow are the pods in one measurement of such an arm.
	fast, slow int
	rounds     int
}

var sizes = map[string]size{
	"quick": {nodes: 120, fast: 40, slow: 40, rounds: 1},
	"500":   {nodes: 500, fast: 1500, slow: 600, rounds: 1},
	"5000":  {nodes: 5000, fast: 3000, slow: 200, rounds: 3},
}

const (
	residentsPerNode = 10
	// podsForARate outlast the two seconds that scheduler_perf needs to report a
	// rate. The quick size gives them to one arm, to prove that reading it works.
	podsForARate = 1500
)

// op is one step of a scheduler_perf workload.
type op struct {
	Opcode                            string   `json:"opcode"`
	Count                             int      `json:"count,omitempty"`
	Namespace                         string   `json:"namespace,omitempty"`
	CollectMetrics                    bool     `json:"collectMetrics,omitempty"`
	NodeTemplatePath                  string   `json:"nodeTemplatePath,omitempty"`
	PodTemplatePath                   string   `json:"podTemplatePath,omitempty"`
	PersistentVolumeTemplatePath      string   `json:"persistentVolumeTemplatePath,omitempty"`
	PersistentVolumeClaimTemplatePath string   `json:"persistentVolumeClaimTemplatePath,omitempty"`
	TemplatePaths                     []string `json:"templatePaths,omitempty"`
	Mode                              string   `json:"mode,omitempty"`
	Number                            int      `json:"number,omitempty"`
	IntervalMilliseconds              int      `json:"intervalMilliseconds,omitempty"`
}

// A scenario is a kind of pod, or a state of the cluster.
type scenario struct {
	name string
	edit func(*v1.Pod)
	// replicas, if set, makes all pods one Deployment of at most that many.
	replicas int
	claims   bool
	// slow is whether even SpreadPack gets few pods.
	slow bool
}

// A measurement is one arm in one scenario. Its pods have their own namespace.
type measurement struct{ scenario, arm, namespace string }

// plan writes scheduler_perf's configuration, so that its profiles and rules
// are the ones that everything else here uses.
type plan struct {
	size
	b            *testing.B
	dir          string
	files        int
	ops          []op
	measurements []measurement
}

func newPlan(b *testing.B, size size) *plan {
	p := &plan{size: size, b: b, dir: b.TempDir()}
	p.ops = append(p.ops, op{Opcode: "createNodes", Count: size.nodes,
		NodeTemplatePath: write(p, node("{{.Index}}", mod(".Index", zones), mod(".Index", pools)))})
	onNode := fmt.Sprintf("(Mod .Index %d)", size.nodes)
	p.fill("residents", size.nodes*residentsPerNode,
		resident(div(".Index", replicas), div(onNode, nodesPerTenant), mod(".Index", size.nodes), residentCPU))

	if *ruleResidents {
		p.measure(scenario{name: "resident-rules"}, affinity, floor, ours)
		return p
	}

	// The arms that end up close take turns, so that drift hits them alike.
	standard := scenario{name: "standard"}
	for range size.rounds {
		p.measure(standard, ours, floor, noRules)
	}
	p.measure(standard, even, unnarrowed, softSpread, affinity)
	p.measure(scenario{name: "one-deployment", replicas: 2000}, ours, affinity)
	p.measure(scenario{name: "preferred-nodes", edit: preferPool}, ours, affinity)
	p.measure(scenario{name: "preferred-in-vain", edit: preferInVain, slow: true}, ours, affinity)
	p.measure(scenario{name: "claims", claims: true, slow: true}, ours, affinity)

	p.fill("ballast", p.fullNodes(), resident("ballast", "none", "{{.Index}}", nodeCPUs*1000-residentsPerNode*residentCPU))
	p.measure(scenario{name: "90-percent-full"}, ours, affinity)
	p.ops = append(p.ops, op{Opcode: "deletePods", Namespace: "ballast"})

	// Churn goes on to the end. Its nodes are too small to be given a pod.
	passing := node("", "0", "0")
	passing.TypeMeta, passing.Name, passing.GenerateName = metav1.TypeMeta{APIVersion: "v1", Kind: "Node"}, "", "passing-"
	passing.Labels[v1.LabelHostname], passing.Status.Allocatable[v1.ResourceCPU] = "passing", resource.MustParse("100m")
	p.ops = append(p.ops, op{Opcode: "churn", Mode: "recreate", Number: 10, IntervalMilliseconds: 100, TemplatePaths: []string{write(p, passing)}})
	p.measure(scenario{name: "node-churn"}, ours, affinity)
	return p
}

// fullNodes is how many nodes, from the first, the ballast fills. New pods
// belong to the tenants of those nodes, whose hosts then all lack room.
func (p *plan) fullNodes() int { return p.nodes * 9 / 10 }

func (p *plan) fill(namespace string, count int, template *v1.Pod) {
	p.ops = append(p.ops, op{Opcode: "createPods", Namespace: namespace, Count: count, PodTemplatePath: write(p, template)})
}

// measure runs arms in turn, and removes each one's pods before the next.
func (p *plan) measure(s scenario, arms ...arm) {
	for _, arm := range arms {
		namespace := fmt.Sprintf("%s--%s--%d", s.name, arm.name, len(p.measurements)+1)
		p.measurements = append(p.measurements, measurement{s.name, arm.name, namespace})

		create := op{Opcode: "createPods", Namespace: namespace, Count: p.fast, CollectMetrics: true}
		switch {
		case len(p.measurements) == 1:
			create.Count = max(p.fast, podsForARate)
		case arm.slow:
			create.Count = p.slow
		case s.slow:
			create.Count = min(p.fast, 3*p.slow)
		}
		app, tenant := div(".Index", replicas), mod(fmt.Sprintf("(DivideInt .Index %d)", replicas), p.fullNodes()/nodesPerTenant)
		if s.replicas > 0 {
			app, tenant, create.Count = "0", "0", min(create.Count, s.replicas)
		}
		template := pod("app-"+app, tenant, newPodCPU, arm)
		if s.edit != nil {
			s.edit(template)
		}
		if s.claims {
			// scheduler_perf replaces the pod's volumes with the claim.
			template.Spec.Containers[0].VolumeMounts = nil
			create.PersistentVolumeTemplatePath, create.PersistentVolumeClaimTemplatePath = p.volumeTemplates()
		}
		create.PodTemplatePath = write(p, template)
		p.ops = append(p.ops, create, op{Opcode: "deletePods", Namespace: namespace})
	}
}

// volumeTemplates returns a volume that is tied to one zone, and its claim.
func (p *plan) volumeTemplates() (volume, claim string) {
	size, modes := v1.ResourceList{v1.ResourceStorage: resource.MustParse("1Gi")}, []v1.PersistentVolumeAccessMode{v1.ReadWriteOnce}
	volume = write(p, &v1.PersistentVolume{Spec: v1.PersistentVolumeSpec{
		Capacity: size, AccessModes: modes,
		PersistentVolumeSource: v1.PersistentVolumeSource{CSI: &v1.CSIPersistentVolumeSource{Driver: "disk.example.com"}},
		NodeAffinity: &v1.VolumeNodeAffinity{Required: &v1.NodeSelector{NodeSelectorTerms: []v1.NodeSelectorTerm{{
			MatchExpressions: []v1.NodeSelectorRequirement{{Key: v1.LabelTopologyZone, Operator: v1.NodeSelectorOpIn, Values: []string{"zone-1"}}},
		}}}},
	}})
	claim = write(p, &v1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{"pv.kubernetes.io/bind-completed": "true"}},
		Spec:       v1.PersistentVolumeClaimSpec{AccessModes: modes, Resources: v1.VolumeResourceRequirements{Requests: size}},
	})
	return volume, claim
}

type (
	workload struct {
		Name   string   `json:"name"`
		Labels []string `json:"labels"`
	}
	testCase struct {
		Name                string     `json:"name"`
		SchedulerConfigPath string     `json:"schedulerConfigPath"`
		WorkloadTemplate    []op       `json:"workloadTemplate"`
		Workloads           []workload `json:"workloads"`
		// An empty config collects throughput alone.
		MetricsCollectorConfig struct{} `json:"metricsCollectorConfig"`
	}
)

// configFile returns the path to give to scheduler_perf.
func (p *plan) configFile() string {
	scheduler := config.BuiltIn()
	scheduler.Profiles = profiles()
	return write(p, []testCase{{
		Name: "arms", SchedulerConfigPath: write(p, scheduler), WorkloadTemplate: p.ops,
		Workloads: []workload{{Name: fmt.Sprint(p.nodes, "-nodes"), Labels: []string{"performance"}}},
	}})
}

type document interface {
	*v1.Node | *v1.Pod | *v1.PersistentVolume | *v1.PersistentVolumeClaim | *configv1.KubeSchedulerConfiguration | []testCase
}

func write[T document](p *plan, content T) string {
	p.files++
	path := filepath.Join(p.dir, fmt.Sprint(p.files, ".json"))
	data, err := json.Marshal(content)
	if err == nil {
		err = os.WriteFile(path, data, 0o600)
	}
	if err != nil {
		p.b.Fatal(err)
	}
	return path
}

func mod(number string, by int) string { return fmt.Sprintf("{{Mod %s %d}}", number, by) }

func div(number string, by int) string { return fmt.Sprintf("{{DivideInt %s %d}}", number, by) }
