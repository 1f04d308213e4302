package optin

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/spreadpack/spreadpack/internal/cluster/workload"
)

// metaOf returns the parts of an object's metadata that bear on opting in.
func (o Options) metaOf(object *kyaml.Node) *metav1.ObjectMeta {
	node := field(object, "metadata")
	meta := &metav1.ObjectMeta{
		Name:        cmp.Or(textAt(node, "name"), textAt(node, "generateName")),
		Namespace:   cmp.Or(textAt(node, "namespace"), o.Namespace),
		Labels:      mapAt(node, "labels"),
		Annotations: mapAt(node, "annotations"),
	}
	for _, owner := range itemsAt(node, "ownerReferences") {
		meta.OwnerReferences = append(meta.OwnerReferences, metav1.OwnerReference{Kind: textAt(owner, "kind"), Name: textAt(owner, "name")})
	}
	return meta
}

// obstacle returns why a workload must not be edited, or "". Of several reasons it gives the first: that the workload
// is a Helm hook, that its pod template rules out opting in, or, under SkipImmutable, that it is a Job or a bare pod.
func (o Options) obstacle(kind string, meta *metav1.ObjectMeta, t template) string {
	var immutable string
	if o.SkipImmutable && (kind == workload.Job || kind == workload.Pod) {
		immutable = "its scheduler cannot change once it exists"
	}
	// The other reasons are against opting in, and none is against opting out.
	if o.Undo {
		return immutable
	}
	// WhyNot refuses a template that names a scheduler other than the default. One of our own profiles is no obstacle,
	// so its name is hidden from WhyNot.
	scheduler := t.scheduler()
	if o.isOurs(scheduler) {
		scheduler = ""
	}
	pod := workload.Applicant{
		Labels: mapAt(t.Node, "metadata", "labels"), SchedulerName: scheduler,
		NodeName: textAt(t.Node, "spec", "nodeName"), PriorityClassName: textAt(t.Node, "spec", "priorityClassName"),
	}
	return cmp.Or(workload.WhyHookStays(meta), pod.WhyNot(), immutable)
}

// risk returns why opting a workload in is unwise, or "". Such a workload is edited all the same,
// since leaving it alone would opt it out of a release in which it has opted in already.
func risk(meta *metav1.ObjectMeta) string {
	var managed string
	if manager, found := workload.ManagerOf(meta); found {
		managed = fmt.Sprintf("the %s may undo the edit or conflict with it; kubectl spreadpack assess prints the way for that tool", manager)
	}
	return cmp.Or(workload.Applicant{Namespace: meta.Namespace}.WhyNever(), workload.WhyNotEdit(meta), managed)
}

// nameUnknown tells the user of each pod spec, in an object of an unknown kind, whose scheduler must be changed by hand.
func (o Options) nameUnknown(object *kyaml.Node, kind string) {
	visitPodSpecs(object, "", func(spec *kyaml.Node, path string) {
		hasOptedIn := o.isOurs(textAt(spec, "schedulerName"))
		shouldOptIn := !o.Undo
		if hasOptedIn != shouldOptIn {
			why := fmt.Sprintf("opt-in does not know its kind, so edit schedulerName in its %s yourself", cmp.Or(strings.TrimPrefix(path, "."), "top level"))
			o.Passed(kind, o.metaOf(object).Name, why)
		}
	})
}

// visitPodSpecs calls visit for each pod spec in or below a node, with a path such as ".spec.template.spec".
// Any mapping that has a list of containers counts as a pod spec.
func visitPodSpecs(node *kyaml.Node, path string, visit func(spec *kyaml.Node, path string)) {
	switch {
	case len(itemsAt(node, "containers")) > 0:
		visit(node, path)
	case node.Kind == kyaml.MappingNode:
		for entry := range slices.Chunk(node.Content, 2) {
			visitPodSpecs(entry[1], path+"."+entry[0].Value, visit)
		}
	case node.Kind == kyaml.SequenceNode:
		for i, item := range node.Content {
			visitPodSpecs(item, fmt.Sprintf("%s[%d]", path, i), visit)
		}
	}
}
