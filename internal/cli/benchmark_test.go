package cli

import (
	"fmt"
	"io"
	"runtime"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/spreadpack/spreadpack/internal/snapshot"
	"github.com/spreadpack/spreadpack/internal/testing/generate"
)

// largeCluster has Deployments of five, of which every tenth is in one zone. Its
// pods have about as much in them as running ones do.
func largeCluster(nodes, pods int) cluster {
	c := cluster{lease("spreadpack", noon)}
	for i := range nodes {
		c = append(c, generate.Node(fmt.Sprint("n", i), fmt.Sprint("z", i%3), fmt.Sprint("p", i%5)))
	}
	realistic := func(spec *v1.PodSpec) {
		spec.Tolerations = []v1.Toleration{{Key: v1.TaintNodeNotReady, Operator: v1.TolerationOpExists, Effect: v1.TaintEffectNoExecute}}
		spec.Volumes = []v1.Volume{{Name: "kube-api-access", VolumeSource: v1.VolumeSource{Projected: &v1.ProjectedVolumeSource{Sources: []v1.VolumeProjection{
			{ServiceAccountToken: &v1.ServiceAccountTokenProjection{Path: "token"}},
			{ConfigMap: &v1.ConfigMapProjection{LocalObjectReference: v1.LocalObjectReference{Name: "kube-root-ca.crt"}}},
		}}}}}
		spec.Containers[0].VolumeMounts = []v1.VolumeMount{{Name: "kube-api-access", MountPath: "/var/run/secrets/kubernetes.io/serviceaccount"}}
		for i := range 10 {
			spec.Containers[0].Env = append(spec.Containers[0].Env, v1.EnvVar{Name: fmt.Sprint("SETTING_", i), Value: "https://service.example.com/path"})
		}
	}
	for app := range pods / 5 {
		d, stride := deployment(fmt.Sprint("app", app), 5, 200, realistic), 1
		if d.Spec.Template.Labels[generate.TenantLabel] = fmt.Sprint("t", app/20); app%10 == 0 {
			stride = 3
		}
		var hosts []string
		for i := range 5 {
			hosts = append(hosts, fmt.Sprint("n", (app*5+i*stride)%nodes))
		}
		for _, object := range (cluster{}).running(d, hosts...) {
			if pod, ok := object.(*v1.Pod); ok {
				pod.Status.ContainerStatuses = []v1.ContainerStatus{{Name: "app", Image: "example.com/app:1", ImageID: fmt.Sprintf("example.com/app@sha256:%064d", app), Ready: true}}
				for _, kind := range []v1.PodConditionType{v1.PodScheduled, v1.PodInitialized, v1.ContainersReady, v1.PodReadyToStartContainers} {
					pod.Status.Conditions = append(pod.Status.Conditions, v1.PodCondition{Type: kind, Status: v1.ConditionTrue, LastTransitionTime: metav1.NewTime(noon)})
				}
			}
			c = append(c, object)
		}
	}
	return c
}

// BenchmarkSnapshot times whole commands against only decoding their snapshot.
func BenchmarkSnapshot(b *testing.B) {
	for _, format := range []string{"json", "yaml"} {
		for _, nodes := range []int{1250, 2500, 5000} {
			b.Run(fmt.Sprintf("%s/%d-nodes", format, nodes), func(b *testing.B) { benchmarkSnapshot(b, format, nodes) })
		}
	}
}

func benchmarkSnapshot(b *testing.B, format string, nodes int) {
	text := largeCluster(nodes, 10*nodes).encode(b, format)
	path, megabytes := file(b, text), float64(len(text))/1e6
	var decoding time.Duration
	for _, args := range [][]string{{"decode"}, {"audit", "-A"}, {"explain", "app0-0"}} {
		b.Run(args[0], func(b *testing.B) {
			runtime.GC()
			for b.Loop() {
				runOn(b, path, args)
			}
			each := b.Elapsed() / time.Duration(b.N)
			if args[0] == "decode" {
				decoding = each
			}
			b.ReportMetric(float64(each)/float64(decoding), "×decode")
			b.ReportMetric(float64(each.Microseconds())/float64(10*nodes), "µs/pod")
			b.ReportMetric(megabytes, "MB")
		})
	}
}

func runOn(b *testing.B, path string, args []string) {
	if args[0] == "decode" {
		file, err := snapshot.ReadFile(path, nil)
		must(b, err)
		_, err = snapshot.FromFile(file)
		must(b, err)
	} else if Run(b.Context(), genericiooptions.IOStreams{Out: io.Discard, ErrOut: io.Discard}, append(args, "--snapshot="+path)) == exitError {
		b.Fatalf("%v failed", args)
	}
}
