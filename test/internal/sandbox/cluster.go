// Package sandbox runs a Kubernetes cluster on loopback: etcd, the API server,
// the controllers and the stock scheduler are real, and only kubelets are faked.
// With Options.RealKubelets, it is the control plane of nodes that the caller runs.
package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

const (
	loopback     = "127.0.0.1"
	pollInterval = 50 * time.Millisecond
	// waitLimit is far above any healthy wait, even on a loaded machine.
	waitLimit = 10 * time.Minute
)

// Options says which cluster to start.
type Options struct {
	// Root is the repository's top directory, with bin and manifests in it.
	Root string
	// EmulatedVersion, such as "1.34", makes the control plane act as that one.
	EmulatedVersion string
	// KubernetesDir holds kube-apiserver and its siblings, to be run in place of
	// bin/control-plane.
	KubernetesDir string
	// APIServerFlags are added to the API server's.
	APIServerFlags []string
	// RealKubelets leaves the fake kubelets out, runs all the stock controllers, and
	// serves the API at RoutedAddress. The caller must be in a network namespace of
	// its own that has this address.
	RealKubelets bool
}

// Cluster is a running sandbox.
type Cluster struct {
	// Client, Config and Kubeconfig are the administrator's.
	Client     kubernetes.Interface
	Config     *rest.Config
	Kubeconfig string

	options     Options
	dir         string
	credentials credentials
	etcdURL     string
	port        string
	apiServer   *Process
	// refusals maps a node to the reason for which its kubelet refuses pods.
	refusals sync.Map
	// stalled holds the namespaces whose pods the kubelets do not start.
	stalled sync.Map
	// cleanups are run last to first.
	cleanups []func()
}

// Start returns once the cluster can run Deployments. It has no nodes yet.
func Start(ctx context.Context, options Options) (*Cluster, error) {
	dir, err := os.MkdirTemp("", "spreadpack-sandbox-")
	if err != nil {
		return nil, err
	}
	c := &Cluster{options: options, dir: dir}
	steps := []func(context.Context) error{
		c.startEtcd, c.makeCredentials, c.startAPIServer, c.startControllers, c.startStockScheduler,
		func(ctx context.Context) error { return c.CreateNamespace(ctx, barrierNamespace) },
	}
	if !options.RealKubelets {
		steps = append(steps, c.startKubelets)
	}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return nil, errors.Join(err, c.Stop())
		}
	}
	return c, nil
}

// Adopt returns a Cluster whose control plane the caller runs. It starts only the fake kubelets.
func Adopt(ctx context.Context, config *rest.Config) (*Cluster, error) {
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	c := &Cluster{Client: client, Config: config}
	return c, c.startKubelets(ctx)
}

// Stop ends every process of the cluster and removes its files.
func (c *Cluster) Stop() error {
	for _, cleanup := range slices.Backward(c.cleanups) {
		cleanup()
	}
	c.cleanups = nil
	return os.RemoveAll(c.dir)
}

func (c *Cluster) path(name string) string { return filepath.Join(c.dir, name) }

// Until polls done until it is true. A description of what is awaited goes into
// the error.
func Until(ctx context.Context, what string, done func(context.Context) (bool, error)) error {
	ctx, cancel := context.WithTimeout(ctx, waitLimit)
	defer cancel()
	// Slowing down keeps a long wait from starving what it waits for.
	delays := wait.Backoff{Duration: pollInterval, Factor: 1.5, Steps: 4}.DelayFunc()
	if err := delays.Until(ctx, true, true, done); err != nil {
		return fmt.Errorf("waiting for %s: %w", what, err)
	}
	return nil
}
