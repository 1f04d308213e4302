package startup

import (
	"bytes"
	"context"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/spreadpack/spreadpack/internal/access"
)

const checkInterval = 5 * time.Second

// vitalRights stand for the scheduler's roles, which start-up has checked in full.
var vitalRights = []access.Right{{Resource: "pods", Verbs: []string{"watch"}}, {Resource: "pods/binding", Verbs: []string{"create"}}}

// readiness knows whether pods that name this scheduler would be placed. The stock /readyz passes for
// ever once the caches have been filled, and a standby has no other way to notice that it is cut off.
type readiness struct {
	client kubernetes.Interface
	// lease is nil if no leader is elected. It is not the elector's, which is not safe to share.
	lease resourcelock.Interface
	// leaderless is how long the lease may go without renewal.
	leaderless time.Duration
	// record is the lease as it was last read, and renewed is when it last changed, by our own clock.
	record  []byte
	renewed time.Time

	mutex   sync.Mutex
	problem error
}

// run repeats the check every checkInterval until ctx ends, and stores the result for guard.
func (r *readiness) run(ctx context.Context) {
	r.renewed = time.Now()
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, checkInterval)
		defer cancel()
		problem := r.check(ctx, time.Now())
		r.mutex.Lock()
		defer r.mutex.Unlock()
		r.problem = problem
	}, checkInterval)
}

// check returns why pods would not be placed, or nil: the API server does not answer, the scheduler has lost a
// vital permission, or no replica has renewed the lease for too long.
func (r *readiness) check(ctx context.Context, now time.Time) error {
	for _, right := range vitalRights {
		lacking, err := right.Lacking(ctx, r.client)
		if err != nil {
			return err
		}
		if len(lacking.Verbs) > 0 {
			return fmt.Errorf("it has lost the permission to %s; apply the chart's RBAC again", lacking)
		}
	}
	if r.lease == nil {
		return nil
	}
	// A lease that cannot be read counts as not renewed. There is none until the first leader has been elected.
	if _, record, err := r.lease.Get(ctx); err == nil && !bytes.Equal(record, r.record) {
		r.record = record
		r.renewed = now
	}
	if now.Sub(r.renewed) > r.leaderless {
		return fmt.Errorf("no replica has renewed the lease %s for %s; the replicas' logs say why", r.lease.Describe(), r.leaderless)
	}
	return nil
}

// guard wraps the server's authorizer so that /readyz fails while there is a problem. The stock server takes no
// further health check, but it asks its authorizer about every request, and answers 500 to an error.
func (r *readiness) guard(stock authorizer.Authorizer) authorizer.Authorizer {
	return authorizer.AuthorizerFunc(func(ctx context.Context, request authorizer.Attributes) (authorizer.Decision, string, error) {
		r.mutex.Lock()
		problem := r.problem
		r.mutex.Unlock()
		if problem != nil && request.GetPath() == "/readyz" {
			return authorizer.DecisionDeny, "", fmt.Errorf("cannot schedule: %w", problem)
		}
		return stock.Authorize(ctx, request)
	})
}
