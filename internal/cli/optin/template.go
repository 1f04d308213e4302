package optin

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/spreadpack/spreadpack/internal/placement"
)

// A template is a pod's metadata and spec, and the selector that must go on matching it.
type template struct {
	*kyaml.Node
	selector *kyaml.Node
}

func (t template) label(key string) string { return textAt(t.Node, "metadata", "labels", key) }

func (t template) scheduler() string { return textAt(t.Node, "spec", "schedulerName") }

// text returns the template as YAML, so that a caller can tell whether an edit has changed it.
func (t template) text() string { return kyaml.NewRNode(t.Node).MustString() }

// editWorkload opts one workload in or out, and reports whether it has changed anything. It tells o.Passed of an obstacle,
// and o.Warned of a risky edit. specPath leads to the spec that holds the pod template, and is nil for a bare pod.
func (o Options) editWorkload(object *kyaml.Node, kind string, specPath []string) (changed bool, _ error) {
	t := template{Node: object}
	if specPath != nil {
		spec := field(object, specPath...)
		t = template{field(spec, "template"), field(spec, "selector")}
	}
	// A Rollout with a workloadRef has no template, and a kustomize patch need not have one.
	if field(t.Node, "spec") == nil {
		return false, nil
	}
	if o.Undo && !o.isOurs(t.scheduler()) {
		return false, nil
	}
	meta := o.metaOf(object)
	if why := o.obstacle(kind, meta, t); why != "" {
		o.Passed(kind, meta.Name, why)
		return false, nil
	}
	if o.Undo {
		o.undo(t)
		return true, nil
	}
	before := t.text()
	if err := o.apply(t); err != nil {
		return false, fmt.Errorf("%s %s: its pod template is not laid out as one: %w", kind, meta.Name, err)
	}
	changed = t.text() != before
	if why := risk(meta); changed && why != "" {
		o.Warned(kind, meta.Name, why)
	}
	return changed, nil
}

// isOurs reports whether the scheduler is either profile of the chosen release.
func (o Options) isOurs(scheduler string) bool {
	return strings.TrimSuffix(scheduler, evenSuffix) == strings.TrimSuffix(o.SchedulerName, evenSuffix)
}

// evenSuffix ends the name of a release's second profile, as in spreadpack-even.
const evenSuffix = "-even"

// apply opts a template in: it sets its schedulerName and, if a tenant is given, a tenant label. That is the label of
// --tenant-label if the template has no tenant yet and its selector does not use that key, and otherwise SpreadPack's own.
func (o Options) apply(t template) error {
	hadOptedIn := o.isOurs(t.scheduler())
	// A template that has asked for even zones keeps them.
	if t.scheduler() != o.SchedulerName+evenSuffix {
		if err := set(t.Node, o.SchedulerName, "spec", "schedulerName"); err != nil {
			return err
		}
	}
	if o.Tenant == "" {
		return nil
	}
	// Two labels can name the tenant. SpreadPack's own takes precedence over that of --tenant-label.
	currentTenant := cmp.Or(t.label(placement.TenantLabel), t.label(o.TenantLabel))
	if hadOptedIn && currentTenant == o.Tenant {
		return nil
	}
	if currentTenant == "" && !t.selects(o.TenantLabel) {
		return set(t.Node, o.Tenant, "metadata", "labels", o.TenantLabel)
	}
	// Selectors, here or in the cluster, may depend on the existing label, so it stays and our own label
	// overrides it. Ours is set even if both agree, so that --undo removes ours and keeps the existing one.
	return set(t.Node, o.Tenant, "metadata", "labels", placement.TenantLabel)
}

// undo removes a template's schedulerName, and the one tenant label that apply would have set.
// A label that the workload's selector uses is never removed.
func (o Options) undo(t template) {
	remove(t.Node, "spec", "schedulerName")
	for _, key := range []string{placement.TenantLabel, o.TenantLabel} {
		if o.Tenant != "" && t.label(key) == o.Tenant && !t.selects(key) {
			remove(t.Node, "metadata", "labels", key)
			return
		}
	}
}

// selects reports whether the workload's selector uses a label key.
func (t template) selects(key string) bool {
	mentions := func(expression *kyaml.Node) bool { return textAt(expression, "key") == key }
	return field(t.selector, "matchLabels", key) != nil || slices.ContainsFunc(itemsAt(t.selector, "matchExpressions"), mentions)
}
