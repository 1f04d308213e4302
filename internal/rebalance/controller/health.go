package controller

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"k8s.io/component-base/metrics"
)

// longestStep is far above the time that one reading and its plans take on 5,000 nodes.
const longestStep = 10 * time.Minute

// A pulse shows that the loop is going round. The zero value is healthy, as a standby is.
type pulse struct{ due atomic.Pointer[time.Time] }

// beat shows that the loop is alive. The next beat is due after the given rest and one more step.
func (p *pulse) beat(rest time.Duration) { p.due.Store(new(time.Now().Add(rest + longestStep))) }

func (p *pulse) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	if due := p.due.Load(); due != nil && time.Now().After(*due) {
		http.Error(w, fmt.Sprintf("the loop has taken no step for %s", longestStep), http.StatusInternalServerError)
		return
	}
	fmt.Fprintln(w, "ok")
}

// serve answers on /metrics and /healthz until stop is called.
func (c *controller) serve(ctx context.Context, address string) (stop func(), _ error) {
	listener, err := (&net.ListenConfig{}).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another --bind-address or --port", err)
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", metrics.HandlerFor(c.gauges.registry, metrics.HandlerOpts{}))
	mux.Handle("GET /healthz", &c.pulse)
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	// If it ends early, the liveness probe fails.
	go func() { _ = server.Serve(listener) }()
	return func() { _ = server.Close() }, nil
}
