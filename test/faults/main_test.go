// Package faults tests what depends on time: drain, rebalance and the rebalancer under faults,
// with their default waits, and the races between two schedulers.
//
// Each test runs in a bubble of testing/synctest, on the cluster of the package memory. The clock there jumps ahead
// whenever all goroutines wait. So a deadline of ten minutes passes in a moment, and no result depends on the machine's speed.
package faults

import (
	"net/http"
	"os"
	"os/signal"
	"runtime/debug"
	"testing"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/klog/v2"
)

func TestMain(m *testing.M) {
	debug.SetGCPercent(400)
	klog.SetLogger(klog.Logger{})
	// The stock handler paces errors by a time that all bubbles would share.
	utilruntime.ErrorHandlers = nil
	// The first Notify starts a goroutine that never ends, which no bubble may own.
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt)
	signal.Stop(signals)
	// A client with no TLS uses this transport.
	http.DefaultTransport.(*http.Transport).RegisterProtocol(protocol, roundTripper(route))
	m.Run()
}
