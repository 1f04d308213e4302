package faults

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/spreadpack/spreadpack/test/internal/memory"
)

// protocol is the scheme of every kubeconfig here. No request with it can reach a socket.
const protocol = "memory"

// The writes that the tests name.
const (
	patchOfPod = "patch pods"
	eviction   = "create pods/eviction"
)

// wires has each program's transport, by the host in its kubeconfig.
var wires sync.Map

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func route(r *http.Request) (*http.Response, error) {
	wire, found := wires.Load(r.URL.Host)
	if !found {
		return nil, errors.New("no cluster is at " + r.URL.Host)
	}
	return wire.(roundTripper)(r)
}

// A call is one request of a program.
type call struct {
	// what is like "patch pods", and name is that of the object.
	what, name string
	// isWrite is false for reads, dry runs and checks of permissions.
	isWrite bool
}

// A fault stands between a program and the API. send passes the call on, and returns the answer.
type fault func(c call, send func() (*http.Response, error)) (*http.Response, error)

func noFault(_ call, send func() (*http.Response, error)) (*http.Response, error) { return send() }

// kubeconfig returns a file whose requests go through a fault.
func (s *scene) kubeconfig(f fault) string {
	host := rand.Text()
	wires.Store(host, roundTripper(func(r *http.Request) (*http.Response, error) {
		info := memory.Parse(r)
		return f(call{
			what: info.Verb + " " + path.Join(info.Resource, info.Subresource), name: info.Name,
			isWrite: r.Method != http.MethodGet && !r.URL.Query().Has("dryRun") && !strings.HasSuffix(info.Resource, "reviews"),
		}, func() (*http.Response, error) { return s.api.RoundTrip(detached(r)) })
	}))
	s.t.Cleanup(func() { wires.Delete(host) })
	file := filepath.Join(s.t.TempDir(), "kubeconfig")
	s.must(os.WriteFile(file, []byte("apiVersion: v1\nkind: Config\ncurrent-context: c\ncontexts: [{name: c, context: {cluster: c}}]\n"+
		"clusters: [{name: c, cluster: {server: '"+protocol+"://"+host+"'}}]"), 0o600))
	return file
}

func status(code int) (*http.Response, error) {
	return memory.Failure(apierrors.NewGenericServerResponse(code, "", schema.GroupResource{}, "", "", 0, false)), nil
}

// failing answers with an error to each call that matches, and keeps the call from the API.
func failing(code int, matches func(call) bool) fault {
	return func(c call, send func() (*http.Response, error)) (*http.Response, error) {
		if matches(c) {
			return status(code)
		}
		return send()
	}
}

// unanswered lets each call that matches take effect, and then answers with a timeout.
func unanswered(matches func(call) bool) fault {
	return func(c call, send func() (*http.Response, error)) (*http.Response, error) {
		answer, err := send()
		if err != nil || !matches(c) {
			return answer, err
		}
		answer.Body.Close()
		return status(http.StatusGatewayTimeout)
	}
}

// before runs an action just before the first call that matches.
func before(matches func(call) bool, action func()) fault {
	once := sync.OnceFunc(action)
	return func(c call, send func() (*http.Response, error)) (*http.Response, error) {
		if matches(c) {
			once()
		}
		return send()
	}
}

// outage fails every call for a while, from the first that matches.
func outage(length time.Duration, matches func(call) bool) fault {
	var end atomic.Pointer[time.Time]
	return failing(http.StatusServiceUnavailable, func(c call) bool {
		if matches(c) {
			end.CompareAndSwap(nil, new(time.Now().Add(length)))
		}
		return end.Load() != nil && time.Now().Before(*end.Load())
	})
}

// nthWrite matches one write, counted from 1.
func nthWrite(n int32) func(call) bool {
	var writes atomic.Int32
	return func(c call) bool { return c.isWrite && writes.Add(1) == n }
}

// writeOf matches the writes of one kind, to objects whose names have a prefix.
func writeOf(what, prefix string) func(call) bool {
	return func(c call) bool { return c.isWrite && c.what == what && strings.HasPrefix(c.name, prefix) }
}

// detached lets a write take effect although its client has given up on it, as can happen on a network.
func detached(r *http.Request) *http.Request {
	if r.Method == http.MethodGet {
		return r
	}
	return r.WithContext(context.WithoutCancel(r.Context()))
}
