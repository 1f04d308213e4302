package cli

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata"

	"github.com/spreadpack/spreadpack/internal/cli/render"
	"github.com/spreadpack/spreadpack/internal/cluster/manifest"
	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/scheduler/config"
)

// completionTimeout keeps a cluster that does not answer from freezing the shell.
const completionTimeout = 5 * time.Second

// complete registers the shell completion of a flag. It panics if the flag does not exist or has one already, which is a programming error.
func complete(cmd *cobra.Command, flag string, with cobra.CompletionFunc) {
	if err := cmd.RegisterFlagCompletionFunc(flag, with); err != nil {
		panic(err)
	}
}

// list returns the metadata of one kind's objects, from the snapshot or the live cluster. An empty namespace
// means all. Shell completion has nowhere to show an error, so list returns nothing if it fails.
func (o *options) list(cmd *cobra.Command, kind string, resource schema.GroupVersionResource, namespace string) []metav1.Object {
	o.progress.stop()
	switch {
	case slices.Contains(o.snapshots, "-"):
		// Reading standard input would block the shell.
		return nil
	case o.isLive():
		return o.listLive(cmd, resource, namespace)
	}
	return o.listFromSnapshot(kind, namespace)
}

// listFromSnapshot is list for --snapshot. It keeps the files' items, since one completion may list several kinds.
func (o *options) listFromSnapshot(kind, namespace string) (objects []metav1.Object) {
	if o.items == nil {
		for _, path := range o.snapshots {
			dump, _ := manifest.ReadDump(path, nil)
			o.items = append(o.items, dump.Items...)
		}
	}
	for _, item := range o.items {
		if item.Kind != kind || item.Object == nil {
			continue
		}
		if namespace == "" || item.Object.GetNamespace() == namespace {
			objects = append(objects, item.Object)
		}
	}
	return objects
}

// listLive is list for a live cluster.
func (o *options) listLive(cmd *cobra.Command, resource schema.GroupVersionResource, namespace string) (objects []metav1.Object) {
	restConfig, err := o.restConfig()
	if err != nil {
		return nil
	}
	restConfig.Timeout = cmp.Or(restConfig.Timeout, completionTimeout)
	client, err := metadata.NewForConfig(restConfig)
	if err != nil {
		return nil
	}
	list, err := client.Resource(resource).Namespace(namespace).List(cmd.Context(), metav1.ListOptions{})
	if err != nil {
		return nil
	}
	for i := range list.Items {
		objects = append(objects, &list.Items[i])
	}
	return objects
}

// offer returns the completions for what has been typed: the objects' names that begin with it, sorted and without duplicates.
func offer[T metav1.Object](typed string, objects []T, nameOf func(T) string) (names []string, _ cobra.ShellCompDirective) {
	for _, object := range objects {
		if name := nameOf(object); name != "" && strings.HasPrefix(name, typed) {
			names = append(names, render.Printable(name))
		}
	}
	slices.Sort(names)
	return slices.Compact(names), cobra.ShellCompDirectiveNoFileComp
}

// completeTargets completes the argument of explain: a pod's name, deployment/NAME or statefulset/NAME.
func (o *options) completeTargets(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	namespace, err := o.namespace()
	if len(args) > 0 || err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	names, directive := offer(typed, o.list(cmd, "Pod", v1.SchemeGroupVersion.WithResource("pods"), namespace), metav1.Object.GetName)
	for _, kind := range []string{"Deployment", "StatefulSet"} {
		singular := strings.ToLower(kind)
		more, _ := offer(typed, o.list(cmd, kind, appsv1.SchemeGroupVersion.WithResource(singular+"s"), namespace),
			func(workload metav1.Object) string { return singular + "/" + workload.GetName() })
		names = append(names, more...)
	}
	return names, directive
}

func (o *options) completeNamespaces(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	return offer(typed, o.list(cmd, "Namespace", v1.SchemeGroupVersion.WithResource("namespaces"), ""), metav1.Object.GetName)
}

func (o *options) completeContexts(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	kubeconfig, _ := o.kube.ToRawKubeConfigLoader().RawConfig()
	return slices.Sorted(maps.Keys(kubeconfig.Contexts)), cobra.ShellCompDirectiveNoFileComp
}

func (o *options) nodes(cmd *cobra.Command) []metav1.Object {
	return o.list(cmd, "Node", v1.SchemeGroupVersion.WithResource("nodes"), "")
}

func (o *options) completeNodes(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	return offer(typed, o.nodes(cmd), metav1.Object.GetName)
}

// completeZones completes a zone's name from the nodes' labels, as the default policy reads them.
func (o *options) completeZones(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	var nodes []*v1.Node
	for _, object := range o.nodes(cmd) {
		nodes = append(nodes, &v1.Node{ObjectMeta: metav1.ObjectMeta{Labels: object.GetLabels()}})
	}
	policy := placement.DefaultPolicy()
	return offer(typed, nodes, policy.Zones(nodes))
}

// completeProfiles completes a scheduler's name with the built-in profiles, and with some more names. It reads no cluster.
func completeProfiles(names ...string) cobra.CompletionFunc {
	for _, profile := range config.BuiltIn().Profiles {
		names = append(names, *profile.SchedulerName)
	}
	return cobra.FixedCompletions(names, cobra.ShellCompDirectiveNoFileComp)
}
