package startup

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilversion "k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/discovery"
	baseversion "k8s.io/component-base/version"
	"k8s.io/klog/v2"
)

var (
	builtFor = utilversion.MustParse(baseversion.DefaultKubeBinaryVersion)
	// Kubernetes components can emulate three minor versions back.
	oldestSupported = builtFor.SubtractMinor(3)
)

// awaitServer returns the server's version once it answers.
func awaitServer(ctx context.Context, client discovery.DiscoveryInterface, host string, patience time.Duration) (*version.Info, error) {
	var info version.Info
	var last error
	err := wait.PollUntilContextTimeout(ctx, patience/30, patience, true, func(pollCtx context.Context) (bool, error) {
		body, err := client.RESTClient().Get().AbsPath("/version").Do(pollCtx).Raw()
		switch {
		case err == nil:
			return true, json.Unmarshal(body, &info)
		case apierrors.IsUnauthorized(err):
			return false, err
		case pollCtx.Err() == nil || last == nil:
			// Running out of patience must not hide the error that led to it.
			last = err
			klog.FromContext(ctx).Info("Waiting for the API server", "server", host, "err", err)
		}
		return false, nil
	})
	switch {
	case err == nil:
		return &info, nil
	case apierrors.IsUnauthorized(err):
		return nil, fmt.Errorf("the API server at %s rejects the credentials; renew the kubeconfig or token: %w", host, err)
	case wait.Interrupted(err):
		return nil, fmt.Errorf("the API server at %s did not answer in %s; check the kubeconfig's address and the network: %w", host, patience, last)
	default:
		return nil, fmt.Errorf("%s does not answer like an API server; check the kubeconfig's address: %w", host, err)
	}
}

// versionToEmulate returns the value for --emulated-version, or "" for none.
// Without it the scheduler would wait for ever to list resources that an older
// server does not have.
func versionToEmulate(logger klog.Logger, info *version.Info) (string, error) {
	major, minor := info.Major, info.Minor
	if info.EmulationMinor != "" {
		major, minor = info.EmulationMajor, info.EmulationMinor
	}
	// Managed clusters report minors such as "34+", and some builds none at all.
	server, err := utilversion.ParseMajorMinor(major + "." + strings.TrimSuffix(minor, "+"))
	if err != nil {
		server, err = utilversion.ParseMajorMinor(info.GitVersion)
	}
	switch {
	case err != nil:
		logger.Info("Warning: cannot read the API server's version; set --emulated-version if it is older than this build", "server", info.GitVersion, "build", builtFor.String())
	case server.LessThan(oldestSupported):
		return "", fmt.Errorf("the API server is Kubernetes %s, and this build supports %s to %s; upgrade the cluster", server, oldestSupported, builtFor)
	case server.LessThan(builtFor):
		return server.String(), nil
	case server.GreaterThan(builtFor):
		logger.Info("Warning: the API server is newer than this build, which ignores the pod fields added since; upgrade SpreadPack", "server", server.String(), "build", builtFor.String())
	}
	return "", nil
}
