package startup

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spreadpack/spreadpack/internal/access"
)

// preflight returns an error that names every requirement the cluster does not
// meet. The scheduler itself would retry each for ever while looking healthy.
func (s apiServer) preflight(ctx context.Context, required []requirement) error {
	var unserved, denied []string
	for _, r := range required {
		// Only watched resources are looked up, since an informer would wait for ever for one that is not served.
		if slices.Contains(r.verbs, "watch") {
			served, err := s.serves(ctx, r)
			if err != nil {
				return fmt.Errorf("asking the API server what it serves in %s: %w", r.api, err)
			}
			if !served {
				unserved = append(unserved, r.describeUnserved())
				continue
			}
		}
		missing, err := s.denied(ctx, r)
		if err != nil {
			return err
		}
		denied = append(denied, missing...)
	}
	report := section("The API server does not serve these resources:", unserved) +
		section("These permissions are missing; grant them to this scheduler's user, as manifests/install.yaml does:", denied)
	if report == "" {
		return nil
	}
	return fmt.Errorf("cannot schedule in this cluster%s", report)
}

// serves reports whether the API server offers the requirement's resource.
func (s apiServer) serves(ctx context.Context, r requirement) (bool, error) {
	var list *metav1.APIResourceList
	err := s.ask(ctx, func() (err error) {
		list, err = s.client.Discovery().ServerResourcesForGroupVersion(r.api.String())
		return err
	})
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	return slices.ContainsFunc(list.APIResources, func(served metav1.APIResource) bool { return served.Name == r.resource }), nil
}

// denied returns a description of each requirement for which this scheduler lacks a permission.
func (s apiServer) denied(ctx context.Context, required ...requirement) (denied []string, _ error) {
	for _, r := range required {
		var lacking access.Right
		err := s.ask(ctx, func() (err error) {
			lacking, err = access.Right{Group: r.api.Group, Resource: r.resource, Verbs: r.verbs, Namespace: r.namespace, Name: r.name}.Lacking(ctx, s.client)
			return err
		})
		if err != nil {
			return nil, err
		}
		if len(lacking.Verbs) > 0 {
			denied = append(denied, lacking.String())
		}
	}
	return denied, nil
}

func (r requirement) describeUnserved() string {
	fix := "enable that API on the server"
	if r.gate != "" {
		fix += fmt.Sprintf(", or start this scheduler with --feature-gates=%s=false or an older --emulated-version", r.gate)
	}
	return fmt.Sprintf("%s in %s: %s", r.resource, r.api, fix)
}

// section returns a heading with indented lines below it, or "" if there are no lines.
func section(heading string, lines []string) string {
	if len(lines) == 0 {
		return ""
	}
	return "\n" + heading + "\n  " + strings.Join(lines, "\n  ")
}
