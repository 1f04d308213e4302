package render

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/spreadpack/spreadpack/internal/cli/assess"
	"github.com/spreadpack/spreadpack/internal/cluster/workload"
)

const (
	helmPlugin    = "spreadpack"
	helmPluginDir = "manifests/helm-plugin"
	componentDir  = "manifests/opt-in"
)

// gitOpsWays says, for each tool that deploys from a repository, where the kustomize component goes.
var gitOpsWays = []struct {
	tool workload.Tool
	how  string
}{
	{workload.ArgoCD, "Copy " + componentDir + " into the repository, list it under components in kustomization.yaml, and sync. " +
		"Argo CD runs no post-renderer, so for a Helm chart set the scheduler in its values, or opt its namespace in as docs/tasks/opt-in.md says and restart its workloads."},
	{workload.FluxKustomization, "Copy " + componentDir + " into the repository, and list it under spec.components, relative to spec.path."},
	{workload.FluxHelmRelease, "In the repository, copy the patches of " + componentDir + "/kustomization.yaml to spec.postRenderers[].kustomize.patches."},
}

// optInSteps returns the steps that opt the workloads in, each by the way that suits it: a label on its
// namespace, a kubectl patch, or a change in the tool that deploys it.
func (o Output) optInSteps(r *assess.Report) (steps []nextStep) {
	if len(r.Labelled) > 0 {
		steps = append(steps, o.labelStep(r))
	}
	edited := sets.New(r.Edited()...)
	// A manager is what deploys a workload, such as a Helm release. The workloads to edit fall into three groups:
	// those with no manager (unmanaged), those whose manager can opt in as a whole (byTool), and those whose
	// manager also has workloads that must be left out (partial).
	unmanaged := edited.Clone()
	byTool := map[workload.Tool][]workload.Manager{}
	var partial []nextStep
	for _, managed := range r.Managed {
		unmanaged.Delete(managed.OptIn...)
		if !edited.HasAny(managed.OptIn...) {
			continue
		}
		if len(managed.LeftOut) > 0 {
			partial = append(partial, partialStep(managed, r.SchedulerName))
		} else {
			byTool[managed.Tool] = append(byTool[managed.Tool], managed.Manager)
		}
	}
	if unmanaged.Len() > 0 {
		steps = append(steps, o.kubectlStep(r, unmanaged))
	}
	if releases := byTool[workload.Helm]; len(releases) > 0 {
		steps = append(steps, o.helmStep(releases, r.SchedulerName))
	}
	for _, way := range gitOpsWays {
		if managers := byTool[way.tool]; len(managers) > 0 {
			text := fmt.Sprintf("Opt in the %s. %s The patches must name the scheduler %s. They overwrite any other, unless the workload has the label %s.",
				joined(managers), way.how, r.SchedulerName, workload.OptOutLabel+`: "true"`)
			steps = append(steps, nextStep{text, []string{}})
		}
	}
	return append(steps, partial...)
}

// labelStep returns the step that opts whole namespaces in by their label.
func (o Output) labelStep(r *assess.Report) nextStep {
	return nextStep{
		"Opt the namespaces in. That edits no manifest and restarts nothing: each workload comes over with its next deploy.",
		[]string{o.kubectl(slices.Concat([]string{"label", "namespace"}, r.Labelled, []string{workload.OptInLabel + "=" + r.SchedulerName, "--overwrite"})...)},
	}
}

// kubectlStep returns the step that patches the given workloads, and waits for their rollouts. A namespace's workloads
// roll out together only where there is room to spare. Otherwise one workload could take the room that another's old
// pod has just left, and that other workload would be short of a pod for good.
func (o Output) kubectlStep(r *assess.Report, ids sets.Set[workload.ID]) nextStep {
	step := nextStep{Text: "Opt the workloads in, and let each command end before the next. Make the same change where their manifests are kept."}
	// A patch changes nothing else. Replacing the live object would write its replicas into the
	// record of the last apply, and the next apply of a manifest that has none would scale it to 1.
	patch := fmt.Sprintf(`{"spec":{"template":{"spec":{"schedulerName":%q}}}}`, r.SchedulerName)
	patchAndWait := func(namespace string, names ...string) string {
		return o.kubectl(slices.Concat([]string{"patch"}, names, []string{"-n", namespace, "-p", patch})...) +
			" && " + o.kubectl(slices.Concat([]string{"rollout", "status"}, names, []string{"-n", namespace})...)
	}
	// together has the workloads' names by namespace, and alone a command for each of the other workloads.
	together := map[string][]string{}
	var alone []string
	// OptIn is in the order in which the rollouts were simulated.
	for _, id := range r.OptIn {
		if !ids.Has(id) {
			continue
		}
		name := strings.ToLower(id.Kind) + "/" + id.Name
		isInterrupted := slices.ContainsFunc(r.Interrupts, func(i assess.Interruption) bool { return i.ID == id })
		if r.IsTight() || isInterrupted {
			alone = append(alone, patchAndWait(id.Namespace, name))
		} else {
			together[id.Namespace] = append(together[id.Namespace], name)
		}
	}
	for _, namespace := range slices.Sorted(maps.Keys(together)) {
		step.Commands = append(step.Commands, patchAndWait(namespace, together[namespace]...))
	}
	step.Commands = append(step.Commands, alone...)
	return step
}

var notInVariableName = regexp.MustCompile(`[^A-Z0-9]`)

// helmStep returns the step that upgrades Helm releases with SpreadPack's post-renderer. Each release's
// command reads its chart from a shell variable, such as CHART_SHOP__WEB, that the user must set.
func (o Output) helmStep(releases []workload.Manager, scheduler string) nextStep {
	step := nextStep{
		"Opt the Helm releases in, from SpreadPack's source directory. Set each variable to the directory or archive of the chart version that " +
			"helm list -A shows. Pass the post-renderer in every later upgrade too. Helm takes only one, so if a release has its own, " +
			"pipe that one's output through kubectl spreadpack opt-in -f - instead. These commands are for Helm 4; docs/tasks/opt-in.md has the flags for Helm 3.",
		[]string{fmt.Sprintf("helm plugin list | grep -q %s || helm plugin install %s", helmPlugin, helmPluginDir)},
	}
	for _, release := range releases {
		// With one variable for all, pasting the commands would upgrade a release to another's chart.
		variable := notInVariableName.ReplaceAllString(strings.ToUpper("chart_"+release.Namespace+"__"+release.Name), "_")
		flags := []string{"-n", release.Namespace, "--reuse-values", "--post-renderer", helmPlugin}
		if scheduler != "spreadpack" {
			flags = append(flags, "--post-renderer-args", "--scheduler-name="+scheduler)
		}
		step.Commands = append(step.Commands, fmt.Sprintf(`helm upgrade %s "${%s:?}" %s`,
			shellescape.Quote(release.Name), variable, shellescape.QuoteCommand(append(flags, o.helmFlags()...))))
	}
	return step
}

// partialStep returns the step for a manager that has some workloads which must not opt in. It has no command, since the edit is made by hand.
func partialStep(m assess.Managed, scheduler string) nextStep {
	return nextStep{fmt.Sprintf("In the values or manifests of the %s, set schedulerName to %s only for %s. Leave out %s.",
		m.Manager, scheduler, joined(m.OptIn), joined(m.LeftOut)), []string{}}
}

// joined lists all of the items, since a step that left some out could not be followed.
func joined[T fmt.Stringer](items []T) string {
	var names []string
	for _, item := range items {
		names = append(names, item.String())
	}
	return strings.Join(names, ", ")
}
