package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/spreadpack/spreadpack/test/internal/sandbox"
)

const (
	namespace = "shop"
	lostZone  = "zone-c"
)

// demo tells one platform's story in three maps.
func demo(ctx context.Context, cluster *sandbox.Cluster) error {
	apps, err := readExamples()
	if err != nil {
		return err
	}
	s := story{cluster, apps}
	for _, chapter := range []func(context.Context) error{s.scatter, s.optIn, s.rebalance, s.loseZone, s.rebalance} {
		if err := chapter(ctx); err != nil {
			return err
		}
	}
	return nil
}

// readExamples returns their Deployments, all in one namespace.
func readExamples() (apps []*appsv1.Deployment, _ error) {
	files, err := filepath.Glob("manifests/examples/*.yaml")
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		objects, err := sandbox.ReadManifests(file)
		if err != nil {
			return nil, err
		}
		for _, object := range objects {
			if object.GetKind() != "Deployment" {
				continue
			}
			d := &appsv1.Deployment{}
			if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, d); err != nil {
				return nil, err
			}
			d.Namespace = namespace
			apps = append(apps, d)
		}
	}
	return apps, nil
}

type story struct {
	*sandbox.Cluster
	apps []*appsv1.Deployment
}

func (s story) scatter(ctx context.Context) error {
	fmt.Print("\n1. The stock scheduler places the platform of manifests/examples.\n\n")
	if err := errors.Join(s.CreateNamespace(ctx, namespace), s.CatchUp(ctx, v1.DefaultSchedulerName)); err != nil {
		return err
	}
	for _, d := range s.apps {
		stock := d.DeepCopy()
		stock.Spec.Template.Spec.SchedulerName = v1.DefaultSchedulerName
		if err := s.Deploy(ctx, stock); err != nil {
			return err
		}
	}
	layout, err := s.settled(ctx)
	if err != nil {
		return err
	}
	return draw(os.Stdout, layout)
}

func (s story) optIn(ctx context.Context) error {
	fmt.Print("\n2. Its Deployments roll out with schedulerName: spreadpack.\n\n")
	for _, d := range s.apps {
		if err := s.Update(ctx, d); err != nil {
			return err
		}
	}
	return s.summarize(ctx)
}

func (s story) loseZone(ctx context.Context) error {
	fmt.Printf("\n3. %s fails, and comes back. Its pods have long been made again elsewhere.\n\n", lostZone)
	layout, err := s.Layout(ctx)
	if err != nil {
		return err
	}
	maps.DeleteFunc(layout.Nodes, func(_ string, node *v1.Node) bool { return node.Labels[v1.LabelTopologyZone] != lostZone })
	lost := slices.Collect(maps.Keys(layout.Nodes))
	if err := errors.Join(s.Drain(ctx, "spreadpack", namespace, lost...), s.Settle(ctx, namespace)); err != nil {
		return err
	}
	for _, node := range lost {
		if err := s.Cordon(ctx, node, false); err != nil {
			return err
		}
	}
	return s.summarize(ctx)
}

func (s story) rebalance(ctx context.Context) error {
	fmt.Print("\n  $ kubectl spreadpack rebalance -A --apply\n")
	if err := s.CatchUp(ctx, "spreadpack"); err != nil {
		return err
	}
	witness, err := s.Watch(ctx, namespace)
	if err != nil {
		return err
	}
	log, err := s.Rebalance(ctx, "-A")
	if err != nil {
		return err
	}
	for line := range strings.Lines(log) {
		if strings.Contains(line, "before the eviction") {
			fmt.Print("  ", line)
		}
	}
	layout, err := s.settled(ctx)
	if err != nil {
		return err
	}
	seen, err := witness.Testify(ctx)
	if err != nil {
		return err
	}
	fmt.Printf("\n  A watch on the pods saw %d moves, and %d moments at which a Deployment was short of a ready pod.\n\n", seen.Evicted, seen.Dips)
	return draw(os.Stdout, layout)
}

func (s story) summarize(ctx context.Context) error {
	layout, err := s.settled(ctx)
	fmt.Print(summary(layout))
	return err
}

func (s story) settled(ctx context.Context) (sandbox.Layout, error) {
	if err := s.Settle(ctx, namespace); err != nil {
		return sandbox.Layout{}, err
	}
	return s.Layout(ctx, namespace)
}
