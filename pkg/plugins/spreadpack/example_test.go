package spreadpack_test

import (
	"os"

	"k8s.io/component-base/cli"
	"k8s.io/kubernetes/cmd/kube-scheduler/app"

	"github.com/spreadpack/spreadpack/pkg/plugins/spreadpack"
)

// This is the whole main function of a scheduler build with SpreadPack in it.
func Example() {
	command := app.NewSchedulerCommand(app.WithPlugin(spreadpack.Name, spreadpack.New))
	os.Exit(cli.Run(command))
}
