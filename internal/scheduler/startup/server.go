package startup

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilversion "k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/kubernetes"
	baseversion "k8s.io/component-base/version"
	"k8s.io/klog/v2"

	"github.com/spreadpack/spreadpack/internal/access"
)

// apiServer is the API server as start-up talks to it.
type apiServer struct {
	client kubernetes.Interface
	// watcher is client with no time limit on a request.
	watcher kubernetes.Interface
	address string
	// patience is how long any one question may go unanswered.
	patience time.Duration
}

// ask repeats a request until the server gives it a definite answer, and returns
// that answer's error.
func (s apiServer) ask(ctx context.Context, request func() error) error {
	err := access.Retrier{Patience: s.patience, IsFinal: isDefinite}.Do(ctx, func() error {
		err := request()
		if err != nil && !isDefinite(err) {
			klog.FromContext(ctx).Info("Waiting for the API server", "server", s.address, "err", err)
		}
		return err
	})
	switch {
	case apierrors.IsUnauthorized(err):
		return fmt.Errorf("the API server at %s rejects the credentials; renew the kubeconfig or token: %w", s.address, err)
	case err != nil && !isDefinite(err):
		return fmt.Errorf("the API server at %s did not answer in %s; check the kubeconfig's address and the network: %w", s.address, s.patience, err)
	}
	return err
}

// isDefinite reports whether err is an answer of the API server that a retry would not change. It is false if
// there was no answer, and for the errors that a server gives while it starts or is overloaded. Those include
// Forbidden, since the authorizer starts late.
func isDefinite(err error) bool {
	var status apierrors.APIStatus
	if !errors.As(err, &status) {
		return false
	}
	code := int(status.Status().Code)
	return code < http.StatusInternalServerError && !slices.Contains([]int{http.StatusForbidden, http.StatusRequestTimeout, http.StatusTooManyRequests}, code)
}

var (
	builtFor = utilversion.MustParse(baseversion.DefaultKubeBinaryVersion)
	// Kubernetes components can emulate three minor versions back.
	oldestSupported = builtFor.SubtractMinor(3)
)

// version asks the API server for its version.
func (s apiServer) version(ctx context.Context) (*version.Info, error) {
	var body []byte
	err := s.ask(ctx, func() (err error) {
		body, err = s.client.Discovery().RESTClient().Get().AbsPath("/version").Do(ctx).Raw()
		return err
	})
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, err
	}
	// A 404, or a body that is not JSON, means that something else answers at this address.
	var info version.Info
	if err := cmp.Or(err, json.Unmarshal(body, &info)); err != nil {
		return nil, fmt.Errorf("%s does not answer like an API server; check the kubeconfig's address: %w", s.address, err)
	}
	return &info, nil
}

// versionToEmulate returns the value for --emulated-version if the server is older than this build, and otherwise "".
// Without it the scheduler would wait for ever to list resources that an older server does not have. A server that is
// too old is an error. A newer one, or a version that cannot be read, only gets a warning.
func versionToEmulate(logger klog.Logger, info *version.Info) (string, error) {
	major, minor := info.Major, info.Minor
	// A server that emulates an older version serves that version's APIs.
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
