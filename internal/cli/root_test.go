package cli

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/spreadpack/spreadpack/internal/cli/explain"
	"github.com/spreadpack/spreadpack/internal/testing/generate"
)

func configWithZoneWeight(weight int) string {
	return fmt.Sprintf(`
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - plugins: {multiPoint: {enabled: [{name: SpreadPack, weight: 1000}]}}
    pluginConfig: [{name: SpreadPack, args: {zone: {weight: %d}}}]`, weight)
}

func TestWhichConfigIsUsed(t *testing.T) {
	c := threeZones()[:4].running(deployment("web", 2, 100), "a1", "a2")
	installed := func(weight int) cluster {
		return c.with(&v1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Namespace: "system", Name: "spreadpack", Labels: map[string]string{"app.kubernetes.io/name": "spreadpack"}},
			Data:       map[string]string{"config.yaml": configWithZoneWeight(weight)},
		})
	}
	flag := "--config=" + file(t, []byte(configWithZoneWeight(44)))

	expectText(t, c.run(t, exitWell, "explain", "web-1"), "-30 -20", "config: built-in (the snapshot has no configmaps)")
	expectText(t, c.run(t, exitWell, "explain", "web-1", flag), "-54 -44", "config: file ")
	expectText(t, installed(33).run(t, exitWell, "explain", "web-1"), "-43 -33", "config: installed (ConfigMap system/spreadpack)")
	expectText(t, installed(33).run(t, exitWell, "explain", "web-1", flag), "-54 -44", "config: file ")
	expectText(t, installed(-1).run(t, exitWell, "explain", "web-1"), "-30 -20", "The ConfigMap system/spreadpack was not used", "zone.weight")
	expectText(t, c.run(t, exitError, "audit", "--config="+file(t, []byte(configWithZoneWeight(-1)))), "zone.weight")
}

func TestClusterTextCannotSteerTheTerminal(t *testing.T) {
	const hostile = "x\x1b[2J\u009b\r\a\u202e\nFix: forged"
	pod := generate.On(hostile, generate.Pod("p", hostile, "1", hostile, 100))
	pod.Annotations["spreadpack.io/placement"] = hostile
	c := cluster{generate.Node(hostile, hostile, hostile), generate.Node("n", "z", "p"), pod}

	for _, args := range [][]string{{"explain", "p"}, {"audit"}, {"simulate", "--without-node=n"}, {"explain", "p", "-o=json"}, {"explain", "p", "-o=yaml"}} {
		if out := c.run(t, exitWell, args...); strings.ContainsAny(out, "\x1b\u009b\r\a\u202e") || strings.Contains(out, "\nFix: forged") {
			t.Errorf("%v printed %q", args, out)
		}
	}
	if out := c.run(t, exitError, "simulate", "--without-zone=other"); strings.ContainsAny(out, "\x1b\u009b\r\a\u202e") {
		t.Errorf("the error is %q", out)
	}
	for _, format := range []string{"json", "yaml"} {
		if got := decode[*explain.Report](t, c.run(t, exitWell, "explain", "p", "-o", format)).Pod.Recorded; got != hostile {
			t.Errorf("%s changed the text to %q", format, got)
		}
	}
}

func TestOutputStaysShortOnALargeCluster(t *testing.T) {
	c := largeCluster(150, 1000)
	for _, tc := range []struct {
		code int
		args []string
	}{{exitFindings, []string{"audit"}}, {exitWell, []string{"explain", "app0-0"}}, {exitWell, []string{"simulate", "--without-zone=z0"}}} {
		if lines := strings.Count(c.run(t, tc.code, tc.args...), "\n"); lines > 160 {
			t.Errorf("%v printed %d lines", tc.args, lines)
		}
	}
}

func TestUsageErrors(t *testing.T) {
	for want, args := range map[string][]string{
		"choose json or yaml":        {"audit", "-o", "wide"},
		"takes one POD":              {"explain"},
		"nothing to simulate":        {"simulate"},
		"can be standard input":      {"simulate", "-f", "-"},
		"missing.yaml: no such":      {"simulate", "-f", "missing.yaml"},
		"unknown flag: --zone":       {"audit", "--zone"},
		"Did you mean this? explain": {"explian"},
	} {
		expectText(t, threeZones().run(t, exitError, args...), want)
	}
}

// Only the config is built here, so that a fault could not reach any address.
func TestAMissingKubeconfigIsNotTakenForLocalhost(t *testing.T) {
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	o := options{kube: genericclioptions.NewConfigFlags(false)}
	*o.kube.KubeConfig = file(t, nil)
	if _, err := o.restConfig(); !errors.Is(err, errNoCluster) {
		t.Errorf("got %v", err)
	}
}

func TestCompletion(t *testing.T) {
	snapshot := "--snapshot=" + file(t, threeZones().running(deployment("web", 1, 100), "a1").encode(t, "json"))
	for want, args := range map[string][]string{
		"web-0\ndeployment/web\n:4\n":       {"explain", snapshot, ""},
		"a\nb\nc\n:4\n":                     {"simulate", snapshot, "--without-zone", ""},
		"staging\n:4\n":                     {"audit", "--kubeconfig=" + file(t, []byte("contexts: [{name: staging}]")), "--context", ""},
		"spreadpack\nspreadpack-even\n:4\n": {"opt-in", "--scheduler-name", ""},
		"b1\nb2\n:4\n":                      {"simulate", snapshot, "--without-node", "b"},
	} {
		var out bytes.Buffer
		Run(t.Context(), genericiooptions.IOStreams{Out: &out, ErrOut: &bytes.Buffer{}}, append([]string{"__complete"}, args...))
		if out.String() != want {
			t.Errorf("%v offers %q, want %q", args, &out, want)
		}
	}
}
