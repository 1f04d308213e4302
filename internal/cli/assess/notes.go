package assess

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/phrase"
	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/rebalance/capacity"
)

// notePurposes adds a note for each purpose, other than room for running pods, that a choice keeps nodes for.
func (c *cluster) notePurposes(ch *choice) {
	byPurpose := map[string][]string{}
	for i, node := range c.machines.Nodes {
		purpose := cmp.Or(c.needs.Aside[node.Name], ch.set.Purposes[node.Name], ch.set.Duties[node.Name])
		if purpose != "" && ch.set.Kept[i] {
			byPurpose[purpose] = append(byPurpose[purpose], node.Name)
		}
	}
	for _, purpose := range slices.Sorted(maps.Keys(byPurpose)) {
		c.world.Note("Kept for %s: the %s.", purpose, phrase.Named("node", byPurpose[purpose]))
	}
}

// unchecked returns the API resources that could be a reason to keep a node, but that the snapshot lacks. It adds a
// note for each. CronJobs count only if some pod shows that the cluster has one.
func (c *cluster) unchecked() (resources []string) {
	isOfCronJob := func(pod *v1.Pod) bool { return workload.CronJobOf(workload.Of(pod)) != "" }
	for _, kind := range []struct {
		resource, note string
		matters        bool
	}{
		{"poddisruptionbudgets", "No pod was held back for its disruption budget", true},
		{"persistentvolumes", "The nodes that could go were not checked for local volumes", true},
		{"cronjobs", "The nodes that could go were not checked against CronJobs", slices.ContainsFunc(world.All[*v1.Pod](c.world), isOfCronJob)},
	} {
		if why := c.world.Lacks(kind.resource); why != "" && kind.matters {
			c.world.Note("%s, because %s.", kind.note, why)
			resources = append(resources, kind.resource)
		}
	}
	return resources
}

// noteLostAgents adds a note that names the DaemonSets and static pods which run only on removable nodes.
// Most of those serve only their own node, but nothing shows whether the cluster needs one of them.
func (c *cluster) noteLostAgents(removable []string) {
	gone := sets.New(removable...)
	all := sets.New[string]()
	surviving := sets.New[string]()
	for id, pods := range capacity.Agents(c.world) {
		for _, pod := range pods {
			name := id.Namespace + "/" + id.Name
			// A mirror pod's name ends in its node's name. Without that, one static pod has the same name on all nodes.
			if metav1.HasAnnotation(pod.ObjectMeta, v1.MirrorPodAnnotationKey) {
				name = pod.Namespace + "/" + strings.TrimSuffix(pod.Name, "-"+pod.Spec.NodeName)
			}
			all.Insert(name)
			if !gone.Has(pod.Spec.NodeName) {
				surviving.Insert(name)
			}
		}
	}
	if lost := sets.List(all.Difference(surviving)); len(lost) > 0 {
		c.world.Note("These DaemonSets or static pods run only on the machines that would go, and would have no pod left: %s. To keep a node, label it %s=false.", phrase.List(lost), placement.Switch)
	}
}
