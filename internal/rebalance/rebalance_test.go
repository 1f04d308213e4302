package rebalance

import (
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"github.com/spreadpack/spreadpack/internal/testing/scenery"
)

func TestMain(m *testing.M) {
	klog.SetLogger(klog.Logger{})
	m.Run()
}

func optionsFor(goals ...Goal) Options {
	return Options{Goals: sets.New(goals...), MinAge: DefaultMinAge, MaxMoves: Unlimited, Now: scenery.Noon}
}

func planFor(t *testing.T, c scenery.Cluster, goals ...Goal) *Report {
	t.Helper()
	return planWith(t, c, optionsFor(goals...))
}

func planWith(t *testing.T, c scenery.Cluster, o Options) *Report {
	t.Helper()
	ctx, w := c.World(t)
	r, err := Plan(ctx, w, o)
	scenery.Must(t, err)
	return r
}
