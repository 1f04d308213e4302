// Package access is how the scheduler and the rebalancer both deal with the API server:
// they ask for their permissions up front, and they ride out its restarts.
package access

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

const (
	// Patience is how long the API server may fail, as when it restarts.
	Patience = time.Minute
	// RequestTimeout is shorter, so that a request on a dead connection leaves time for a retry.
	RequestTimeout = 20 * time.Second

	// The pause between two steps grows while nothing happens.
	shortestPause = 20 * time.Millisecond
	longestPause  = 2 * time.Second
)

// A Retrier repeats work that fails, until it has failed for longer than Patience or
// gives an error that IsFinal accepts. It then returns that error.
type Retrier struct {
	Patience time.Duration
	IsFinal  func(error) bool
}

// Do calls request until it succeeds.
func (r Retrier) Do(ctx context.Context, request func() error) error {
	return r.Repeat(ctx, func() (bool, bool, error) { return false, true, request() })
}

// Repeat calls step until it is done without an error, ctx ends, or the Retrier gives up. The pause between two calls
// grows by half each time, and is shortest again after a step that has changed something.
func (r Retrier) Repeat(ctx context.Context, step func() (changed, done bool, _ error)) error {
	pause := shortestPause
	lastSuccess := time.Now()
	for ctx.Err() == nil {
		changed, done, err := step()
		switch {
		case err == nil && done:
			return nil
		case err == nil:
			lastSuccess = time.Now()
		case r.IsFinal(err) || time.Since(lastSuccess) > r.Patience:
			return err
		}
		pause = min(pause*3/2, longestPause)
		if changed && err == nil {
			pause = shortestPause
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
	return ctx.Err()
}

// IsDenied reports whether the API server denied a write, as a policy or a webhook may. A retry will not help.
func IsDenied(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)
}

// IsStale reports whether a request failed only because its object has changed or gone since it was read.
func IsStale(err error) bool { return apierrors.IsConflict(err) || apierrors.IsNotFound(err) }
