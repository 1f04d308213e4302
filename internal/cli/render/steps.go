package render

import (
	"fmt"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/spreadpack/spreadpack/internal/cli/assess"
	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/rebalance/plan"
)

// A nextStep is one thing that the user should do after an assessment, with the commands for it, if there are any.
type nextStep struct {
	Text     string   `json:"text"`
	Commands []string `json:"commands"`
}

// imageTag is the chart's version. The user builds the image, so the tag need only be the same in
// the command that pushes it and the one that installs it.
const imageTag = "0.1.0"

// nextSteps returns the steps that lead to a report's result. As a rule they add machines, give machines back, adopt
// SpreadPack and rebalance, in that order. Adoption comes before the drain if the saving needs it, and is left for
// a second assessment if it depends on where the drain puts the pods.
func (o Output) nextSteps(r *assess.Report) []nextStep {
	// The commands are for the live cluster, so they leave out --snapshot and --config.
	live := Output{KubectlFlags: o.KubectlFlags, PluginFlags: o.KubectlFlags}
	add := addSteps(r)
	giveBack := live.giveBackSteps(r)
	if r.OptInMustWait {
		return append(slices.Concat(add, giveBack), nextStep{"Assess again, for the commands that opt the workloads in. " +
			"With so little room, their rollouts depend on where the drain has put each pod.", []string{}})
	}
	adopt := live.adoptionSteps(r)
	steps := add
	if r.NeedsScheduler != nil {
		// The saving needs SpreadPack's packing, so the workloads opt in before the drain. The
		// cordon keeps their new pods off the machines that are to go.
		cordon := nextStep{"Close the machines to new pods.", []string{live.kubectl(append([]string{"cordon"}, r.Removable...)...)}}
		steps = append(steps, slices.Concat([]nextStep{cordon}, adopt, giveBack)...)
	} else {
		steps = append(steps, slices.Concat(giveBack, adopt)...)
	}
	if len(r.OptIn)+r.Moves > 0 {
		steps = append(steps, live.spreadStep(r))
	}
	return steps
}

// spreadStep returns the last step, which is a rebalance for the goal of spreading.
func (o Output) spreadStep(r *assess.Report) nextStep {
	scope := []string{"-A"}
	if r.Namespace != "" {
		scope = []string{"-n", r.Namespace}
	}
	// The earlier steps have only just replaced the pods, so the default --min-age would hold them back.
	return nextStep{"Once all pods are ready, win back any zones and pools that a workload lacks. It shows its plan, and asks first.", []string{
		o.plugin(slices.Concat([]string{"rebalance"}, scope, []string{"--goals", plan.Spread.Traits().Goal, "--min-age", "0s", "--apply"})...),
	}}
}

// addSteps returns the step that adds machines, or an empty list. The step has no command, since each provider has its own.
func addSteps(r *assess.Report) []nextStep {
	var kinds []string
	for _, a := range r.Add {
		kind := fmt.Sprint(a.Nodes, " like ", a.Like)
		if details := slices.DeleteFunc([]string{a.InstanceType, a.Zone}, func(text string) bool { return text == "" }); len(details) > 0 {
			kind += " (" + strings.Join(details, ", ") + ")"
		}
		kinds = append(kinds, kind)
	}
	if len(kinds) == 0 {
		return []nextStep{}
	}
	return []nextStep{{"Add these machines at your provider, and wait until their nodes are ready: " + strings.Join(kinds, "; ") + ".", []string{}}}
}

// controllerValues returns the chart's values that turn the controller on, with the reserve of the report.
func controllerValues(r *assess.Report) []string {
	return []string{"rebalancer.enabled=true", "rebalancer.mode=apply", "rebalancer.reserve=" + string(r.KeptFor)}
}

// giveBackSteps returns the two steps that drain the removable nodes and delete them, or none if no node can go.
func (o Output) giveBackSteps(r *assess.Report) []nextStep {
	if len(r.Removable) == 0 {
		return nil
	}
	return []nextStep{
		{"Empty the machines. It shows its plan, and asks first.", []string{o.plugin(slices.Concat([]string{"drain"}, r.Removable, r.Permissions.Flags())...)}},
		{"Only once the drain has left no pod on them, delete these very machines at your provider, and then their nodes. An autoscaler does both by itself.", []string{
			o.kubectl(slices.Concat([]string{"delete", "node"}, r.Removable, []string{"--ignore-not-found"})...),
		}},
	}
}

// adoptionSteps returns the steps that install or configure SpreadPack, name the tenants, and opt the workloads in.
func (o Output) adoptionSteps(r *assess.Report) (steps []nextStep) {
	// If no workload opts in and no pod moves, SpreadPack has nothing to do.
	if len(r.OptIn)+r.Moves == 0 {
		return nil
	}
	switch {
	case !r.IsInstalled:
		steps = append(steps, o.installStep(r))
	case r.LacksController:
		steps = append(steps, nextStep{"Turn the controller on, by upgrading SpreadPack's release with the values " + strings.Join(controllerValues(r), ", ") +
			". docs/tasks/autoscalers.md says what to set in the autoscaler.", []string{}})
	}
	// IsTrial means that the assessed profile comes from --config, so the installed scheduler may lack it.
	if r.IsTrial {
		steps = append(steps, nextStep{fmt.Sprintf("Put the profile %s of your config file into the chart's values, under args or extraProfiles, and upgrade the release. "+
			"Pods that name a profile that it lacks stay Pending.", r.SchedulerName), []string{}})
	}
	if len(r.Tenants) > 0 {
		step := nextStep{Text: "Name the tenants, which are the groups of pods to pack together. Namespaces may share one."}
		for _, namespace := range r.Tenants {
			step.Commands = append(step.Commands, o.kubectl("label", "namespace", namespace, placement.TenantLabel+"="+namespace))
		}
		steps = append(steps, step)
	}
	return append(steps, o.optInSteps(r)...)
}

// installStep returns the step that pushes SpreadPack's image and installs its chart.
func (o Output) installStep(r *assess.Report) nextStep {
	flags := o.helmFlags()
	// A release serves two profiles: NAME and NAME-even.
	if release := strings.TrimSuffix(r.SchedulerName, "-even"); release != "spreadpack" {
		flags = append(flags, "--set", "schedulerName="+release)
	}
	text := "Install SpreadPack, from its source directory. REGISTRY must be one that your nodes can pull from."
	if r.LacksController {
		flags = append(flags, "--set", strings.Join(controllerValues(r), ","))
		text += " This turns the controller on, which moves pods that have opted in. docs/tasks/autoscalers.md says what to set in the autoscaler."
	}
	push := `make push IMAGE="${REGISTRY:?}/spreadpack-scheduler:` + imageTag + `"`
	if len(r.Architectures) > 0 {
		push += " ARCH=" + shellescape.Quote(strings.Join(r.Architectures, " "))
	}
	install := strings.TrimSpace(`helm upgrade --install spreadpack manifests/charts/spreadpack -n spreadpack-system --create-namespace --wait ` +
		`--set image.repository="${REGISTRY:?}/spreadpack-scheduler" --set image.tag=` + imageTag + " " + shellescape.QuoteCommand(flags))
	return nextStep{text, []string{push, install}}
}

// helmFlags returns the user's connection flags as Helm spells them. It drops --cluster and --user, which Helm lacks.
func (o Output) helmFlags() (flags []string) {
	spellings := map[string]string{"--kubeconfig": "--kubeconfig", "--context": "--kube-context", "--server": "--kube-apiserver", "--as": "--kube-as-user"}
	for pair := range slices.Chunk(o.KubectlFlags, 2) {
		if spelling, known := spellings[pair[0]]; known {
			flags = append(flags, spelling, pair[1])
		}
	}
	return flags
}
