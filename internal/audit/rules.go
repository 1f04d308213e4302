package audit

import (
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	deploymentutil "k8s.io/kubernetes/pkg/controller/deployment/util"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	schedutil "k8s.io/kubernetes/pkg/scheduler/util"
	"k8s.io/utils/ptr"

	"github.com/spreadpack/spreadpack/internal/diagnose"
	"github.com/spreadpack/spreadpack/internal/dryrun"
	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/snapshot"
)

// checkSoftRules finds preferences that say again what the formula says.
func (a *auditor) checkSoftRules(w Workload, policy placement.Policy, pod *v1.Pod) {
	selectsItself := func(selector *metav1.LabelSelector) bool {
		parsed, err := metav1.LabelSelectorAsSelector(selector)
		return err == nil && parsed.Matches(labels.Set(pod.Labels))
	}
	// Spread over hosts is not among them: by default the formula packs those.
	isSpreadKey := func(key string) bool {
		return slices.Contains(policy.ZoneLabels, key) || slices.Contains(policy.PoolLabels, key)
	}
	var rules []string
	affinity := ptr.Deref(pod.Spec.Affinity, v1.Affinity{})
	for _, term := range ptr.Deref(affinity.PodAntiAffinity, v1.PodAntiAffinity{}).PreferredDuringSchedulingIgnoredDuringExecution {
		if t := term.PodAffinityTerm; isSpreadKey(t.TopologyKey) && selectsItself(t.LabelSelector) {
			rules = append(rules, "preferred anti-affinity on "+t.TopologyKey)
		}
	}
	for _, term := range ptr.Deref(affinity.PodAffinity, v1.PodAffinity{}).PreferredDuringSchedulingIgnoredDuringExecution {
		if t := term.PodAffinityTerm; t.TopologyKey == v1.LabelHostname && selectsItself(t.LabelSelector) && policy.Tenant(pod) != "" {
			rules = append(rules, "preferred affinity on "+t.TopologyKey)
		}
	}
	for _, c := range pod.Spec.TopologySpreadConstraints {
		if c.WhenUnsatisfiable == v1.ScheduleAnyway && isSpreadKey(c.TopologyKey) && selectsItself(c.LabelSelector) {
			rules = append(rules, "ScheduleAnyway spread on "+c.TopologyKey)
		}
	}
	if len(rules) > 0 {
		a.find("RedundantRules", w, "SpreadPack already does what these ask, and they slow it down: "+strings.Join(rules, ", ")+".", "Remove them from the pod template.")
	}
}

// checkNextRollout asks the scheduler for the first pod of a next revision,
// where a rule that allows one replica per domain may have used them all up.
func (a *auditor) checkNextRollout(ctx context.Context, w dryrun.Workload, pods []*v1.Pod) error {
	if w.Kind != "Deployment" {
		return nil
	}
	reach, err := a.reachOf(ctx, newestOf(pods))
	if err != nil {
		return err
	}
	hosts := a.hostsOf(pods)
	d := snapshot.Get[*appsv1.Deployment](a.Snapshot, w.Namespace, w.Name)
	if why := a.Snapshot.Lacks("deployments"); why != "" {
		a.Note("Rollouts were not checked for deadlocks, because %s.", why)
	}
	if d == nil || !deploymentutil.IsRollingUpdate(d) || len(hosts) > int(*d.Spec.Replicas-deploymentutil.MaxUnavailable(*d)) {
		return nil
	}
	// A scheduling cycle for every Deployment would take too long. Pending pods
	// are reason enough, since the rule may be one that only the old pods have.
	if len(hosts) == len(pods) && !slices.ContainsFunc(exclusiveKeys(&d.Spec.Template), func(key string) bool {
		of := func(node *v1.Node) string { return node.Labels[key] }
		taken := sets.New[string]()
		for _, host := range hosts {
			taken.Insert(of(host))
		}
		reachable := reach.values(key, of)
		return reachable.Len() <= taken.Len() && taken.IsSuperset(reachable)
	}) {
		return nil
	}

	template, owner := dryrun.NextRevision(d)
	pod, err := dryrun.NewPod(ctx, d.Namespace, d.Name+"-next", template, owner)
	if err != nil {
		a.Note("The next rollout of %s was not checked: %v", w, err)
		return nil
	}
	causes, _, err := diagnose.Pending(ctx, a.Cluster, pod)
	// A cause with no fix passes by itself.
	if i := slices.IndexFunc(causes, func(c diagnose.Cause) bool {
		return c.Fix != "" && (c.Type == names.InterPodAffinity || c.Type == names.NodePorts)
	}); i >= 0 {
		a.find("RolloutDeadlock", w, fmt.Sprintf("A new revision's first pod would fit nowhere. %s", causes[i].Detail), causes[i].Fix)
	}
	return err
}

// exclusiveKeys returns the topology keys in whose domains a pod wants to be alone.
func exclusiveKeys(template *v1.PodTemplateSpec) (keys []string) {
	if len(schedutil.GetHostPorts(&v1.Pod{Spec: template.Spec})) > 0 || template.Spec.HostNetwork {
		keys = append(keys, v1.LabelHostname)
	}
	affinity := ptr.Deref(template.Spec.Affinity, v1.Affinity{})
	for _, term := range ptr.Deref(affinity.PodAntiAffinity, v1.PodAntiAffinity{}).RequiredDuringSchedulingIgnoredDuringExecution {
		keys = append(keys, term.TopologyKey)
	}
	return keys
}
