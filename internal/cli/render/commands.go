package render

import (
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/spreadpack/spreadpack/internal/cluster/workload"
)

// A fix is what to do, and perhaps a command that does it.
type fix struct{ text, command string }

// do returns a fix that is only advice, and has no command.
func do(text string) fix { return fix{text: text} }

func (f fix) String() string { return strings.TrimSpace(f.text + " " + f.command) }

// kubectl returns a kubectl command that is quoted for a shell, and has the user's connection flags.
func (o Output) kubectl(args ...string) string {
	return shellescape.QuoteCommand(slices.Concat([]string{"kubectl"}, args, o.KubectlFlags))
}

// plugin returns a kubectl spreadpack command that is quoted for a shell, and reads the same cluster or snapshot as this run.
func (o Output) plugin(args ...string) string {
	return shellescape.QuoteCommand(slices.Concat([]string{"kubectl", "spreadpack"}, args, o.PluginFlags))
}

// restart returns the command that restarts a Deployment or a StatefulSet, and "" for any other kind.
func (o Output) restart(id workload.ID) string {
	if id.Kind != workload.Deployment && id.Kind != workload.StatefulSet {
		return ""
	}
	return o.kubectl("rollout", "restart", strings.ToLower(id.Kind)+"/"+id.Name, "-n", id.Namespace)
}

// setStrategy returns the command that patches a Deployment's spec.strategy with the given JSON.
func (o Output) setStrategy(id workload.ID, strategy string) string {
	return o.kubectl("patch", "deployment/"+id.Name, "-n", id.Namespace, "-p", `{"spec":{"strategy":`+strategy+`}}`)
}

// recreate returns the fix that switches a Deployment to the Recreate strategy.
func (o Output) recreate(id workload.ID) fix {
	// The API server denies Recreate while the defaulted rollingUpdate is there.
	return fix{"Use the strategy Recreate, which stops the old pod first:", o.setStrategy(id, `{"type":"Recreate","rollingUpdate":null}`)}
}
