package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/spreadpack/spreadpack/test/internal/sandbox"
)

func demo(ctx context.Context, cluster *sandbox.Cluster) error {
	for _, schedulerName := range []string{"default-scheduler", "spreadpack"} {
		fmt.Printf("\nmanifests/examples with schedulerName: %s\n\n", schedulerName)
		namespaces, err := deployExamples(ctx, cluster, schedulerName)
		if err != nil {
			return err
		}
		layout, err := cluster.Layout(ctx, namespaces...)
		if err != nil {
			return err
		}
		if err := draw(os.Stdout, layout); err != nil {
			return err
		}
		for _, namespace := range namespaces {
			if err := cluster.DeleteNamespace(ctx, namespace); err != nil {
				return err
			}
		}
	}
	return nil
}

// deployExamples runs a copy of the examples under one scheduler, and returns
// the copy's namespaces.
func deployExamples(ctx context.Context, cluster *sandbox.Cluster, schedulerName string) ([]string, error) {
	if err := cluster.CatchUp(ctx, schedulerName); err != nil {
		return nil, err
	}
	files, err := filepath.Glob("manifests/examples/*.yaml")
	if err != nil {
		return nil, err
	}
	var namespaces []string
	for _, file := range files {
		objects, err := sandbox.ReadManifests(file)
		if err != nil {
			return nil, err
		}
		for _, object := range objects {
			if object.GetKind() == "Namespace" {
				namespaces = append(namespaces, object.GetName()+"-"+schedulerName)
				err = cluster.CreateNamespace(ctx, namespaces[len(namespaces)-1])
			} else {
				err = deployCopy(ctx, cluster, object, schedulerName)
			}
			if err != nil {
				return nil, err
			}
		}
	}
	for _, namespace := range namespaces {
		if err := cluster.Settle(ctx, namespace); err != nil {
			return nil, err
		}
	}
	return namespaces, nil
}

func deployCopy(ctx context.Context, cluster *sandbox.Cluster, deployment *unstructured.Unstructured, schedulerName string) error {
	deployment.SetNamespace(deployment.GetNamespace() + "-" + schedulerName)
	if err := unstructured.SetNestedField(deployment.Object, schedulerName, "spec", "template", "spec", "schedulerName"); err != nil {
		return err
	}
	return cluster.Apply(ctx, deployment)
}
