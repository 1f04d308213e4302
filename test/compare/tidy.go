package main

import (
	"context"

	"github.com/spreadpack/spreadpack/test/internal/sandbox"
)

// maxPasses bounds the descheduler, which at a high threshold never comes to rest.
const maxPasses = 5

// A pass is one run of an arm's mover, which ends by itself.
type pass func(*trial, context.Context) error

func (t *trial) rebalance(ctx context.Context) error {
	_, err := t.Rebalance(ctx, "--namespace="+t.namespace())
	return err
}

func (t *trial) deschedule(ctx context.Context) error { return t.Deschedule(ctx, t.threshold) }

// tidy lets the arm's mover work until it has had its passes, and then once more.
func (t *trial) tidy(ctx context.Context) error {
	if t.arm.mover == nil {
		return nil
	}
	for range t.arm.passes {
		seen, err := t.watchPass(ctx)
		if err != nil || seen.Evicted == 0 {
			return err
		}
		t.noted[moves] += seen.Evicted
		t.noted[dips] += seen.Dips
	}
	seen, err := t.watchPass(ctx)
	t.noted[movesOnceSettled] = seen.Evicted
	return err
}

func (t *trial) watchPass(ctx context.Context) (sandbox.Testimony, error) {
	if err := t.CatchUp(ctx, t.arm.scheduler); err != nil {
		return sandbox.Testimony{}, err
	}
	witness, err := t.Watch(ctx, t.namespace())
	if err != nil {
		return sandbox.Testimony{}, err
	}
	if err := t.arm.mover(t, ctx); err != nil {
		return sandbox.Testimony{}, err
	}
	if err := t.rest(ctx); err != nil {
		return sandbox.Testimony{}, err
	}
	return witness.Testify(ctx)
}
