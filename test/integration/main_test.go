// Package integration tests the built binary on a real control plane. Run it
// with "make test-integration", which builds what it runs.
package integration

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"testing"

	"k8s.io/klog/v2"

	"github.com/spreadpack/spreadpack/test/internal/sandbox"
)

const root = "../.."

var profiles = []string{"spreadpack", "spreadpack-even"}

// shared is the cluster of all tests that leave its components alone. They run
// one at a time, because zones and pools are cluster-wide.
var shared struct {
	*sandbox.Cluster
	scheduler *sandbox.Scheduler
}

func TestMain(m *testing.M) {
	flag.Parse()
	// Informers in this process complain whenever a test stops an API server.
	klog.SetLogger(klog.Logger{})
	if err := run(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(m *testing.M) (err error) {
	ctx := context.Background()
	if shared.Cluster, err = sandbox.Start(ctx, sandbox.Options{Root: root}); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, shared.Stop()) }()
	if shared.scheduler, err = shared.InstallAndStart(ctx); err != nil {
		return err
	}
	m.Run()
	return forbiddenRequests(shared.Cluster)
}

// forbiddenRequests reports the requests that the shipped RBAC did not allow.
func forbiddenRequests(cluster *sandbox.Cluster) error {
	requests, err := cluster.Requests()
	if err == nil && len(requests) == 0 {
		return errors.New("the audit log is empty")
	}
	for _, request := range requests {
		if request.Annotations["authorization.k8s.io/decision"] == "forbid" {
			err = errors.Join(err, fmt.Errorf("%s was forbidden to %s %s", request.User.Username, request.Verb, request.RequestURI))
		}
	}
	return err
}
