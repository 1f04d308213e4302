package startup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	configv1 "k8s.io/kube-scheduler/config/v1"
	"k8s.io/utils/ptr"

	"github.com/spreadpack/spreadpack/internal/access"
	"github.com/spreadpack/spreadpack/internal/move"
	"github.com/spreadpack/spreadpack/internal/scheduler/config"
)

// fitCluster matches the scheduler to the API server's version, by setting --emulated-version unless the user has. It
// then checks that the server offers and allows all that the scheduler will ask of it. If it does, fitCluster starts
// the background work for moves. settleFeatureGates is called once the version to emulate is known, since the gates
// depend on that version.
func fitCluster(ctx context.Context, flags *pflag.FlagSet, cfg *configv1.KubeSchedulerConfiguration, settleFeatureGates func() error) error {
	server, err := newAPIServer(text(flags, "master"), cfg.ClientConnection.Kubeconfig)
	if err != nil {
		return err
	}
	info, err := server.version(ctx)
	if err != nil {
		return err
	}
	emulate, err := versionToEmulate(klog.FromContext(ctx), info)
	if err != nil {
		return err
	}
	if emulate != "" && !flags.Changed("emulated-version") {
		klog.FromContext(ctx).Info("Emulating the API server's version", "version", emulate)
		if err := flags.Set("emulated-version", emulate); err != nil {
			return err
		}
	}
	if err := settleFeatureGates(); err != nil {
		return err
	}

	complete, err := config.Complete(cfg)
	if err != nil {
		return fmt.Errorf("config file %s:\n%w", text(flags, "config"), err)
	}
	required := requirements(complete)
	// The rights to check tokens are needed only if the scheduler serves HTTPS, and checks them with these
	// credentials.
	if text(flags, "secure-port") != "0" && text(flags, "authentication-kubeconfig") == cfg.ClientConnection.Kubeconfig {
		required = append(required, servingRequirements...)
	}
	if err := server.preflight(ctx, required); err != nil {
		return err
	}
	lease := complete.LeaderElection
	return server.supportMoves(ctx, cfg, types.NamespacedName{Namespace: lease.ResourceNamespace, Name: lease.ResourceName})
}

// newAPIServer builds the clients with which start-up talks to the API server. It sends no request.
func newAPIServer(master, kubeconfig string) (apiServer, error) {
	restConfig, err := clientConfig(master, kubeconfig)
	if err != nil {
		return apiServer{}, err
	}
	// The watcher is built before the timeout is set, which would cut its watches off.
	watcher, err := kubernetes.NewForConfig(restConfig)
	if err != nil {
		return apiServer{}, err
	}
	restConfig.Timeout = access.RequestTimeout
	// A negative QPS turns the client's rate limit off.
	restConfig.QPS = -1
	client, err := kubernetes.NewForConfig(restConfig)
	if err != nil {
		return apiServer{}, err
	}
	return apiServer{client: client, watcher: watcher, address: restConfig.Host, patience: access.Patience}, nil
}

func clientConfig(master, kubeconfig string) (*rest.Config, error) {
	if master != "" || kubeconfig != "" {
		restConfig, err := clientcmd.BuildConfigFromFlags(master, kubeconfig)
		if err != nil {
			return nil, fmt.Errorf("reading the kubeconfig %s: %w", kubeconfig, err)
		}
		return restConfig, nil
	}
	restConfig, err := rest.InClusterConfig()
	if errors.Is(err, rest.ErrNotInCluster) {
		return nil, errors.New("not running in a cluster: pass --kubeconfig FILE (like kube-scheduler, this does not read $KUBECONFIG)")
	}
	return restConfig, err
}

// supportMoves starts two goroutines, which run until ctx ends. One renews the steering Lease, which shows that these
// profiles can steer a moved pod to its target, and is named after the given lease. The other cleans up abandoned
// moves. Without the permissions for that, supportMoves only warns, and scheduling goes on.
func (s apiServer) supportMoves(ctx context.Context, cfg *configv1.KubeSchedulerConfiguration, lease types.NamespacedName) error {
	var profiles []string
	for _, profile := range cfg.Profiles {
		if config.Enables(profile) {
			profiles = append(profiles, ptr.Deref(profile.SchedulerName, ""))
		}
	}
	lease.Name += move.LeaseSuffix
	denied, err := s.denied(ctx, slices.Concat(moveRequirements, leaseRequirements(lease.Namespace, lease.Name))...)
	if err != nil {
		return err
	}
	if len(denied) > 0 {
		klog.FromContext(ctx).Info("Warning: pods cannot be rebalanced until this scheduler is restarted with more permissions, as manifests/install.yaml grants them",
			"missing", strings.Join(denied, "; "))
		return nil
	}
	go move.KeepLease(ctx, s.client, lease, profiles)
	go move.Client{Interface: s.watcher, Component: "spreadpack-scheduler"}.Sweep(ctx)
	return nil
}
