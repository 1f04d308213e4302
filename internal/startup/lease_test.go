package startup

import (
	"testing"

	"github.com/spreadpack/spreadpack/internal/config"
)

func TestCheckLease(t *testing.T) {
	for text, refused := range map[string]bool{
		"": false,
		"leaderElection: {resourceName: kube-scheduler}":                                                 true,
		"leaderElection: {resourceName: kube-scheduler, resourceNamespace: other}":                       false,
		"leaderElection: {resourceName: kube-scheduler, leaderElect: false}":                             false,
		"leaderElection: {resourceName: kube-scheduler}\nprofiles: [{}]":                                 true,
		"leaderElection: {resourceName: kube-scheduler}\nprofiles: [{schedulerName: default-scheduler}]": false,
	} {
		cfg, err := config.Parse([]byte("apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n" + text))
		if err != nil {
			t.Fatal(err)
		}
		if err := checkLease(cfg); (err != nil) != refused {
			t.Errorf("%q: got %v, want refused = %t", text, err, refused)
		}
	}
}
