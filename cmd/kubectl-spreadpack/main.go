// Command kubectl-spreadpack is a kubectl plugin that explains, audits, simulates
// and rebalances pod placement.
package main

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	_ "k8s.io/client-go/plugin/pkg/client/auth" // the auth providers that kubectl has

	"github.com/spreadpack/spreadpack/internal/cli"
)

func main() {
	cli.SetUpProcess()
	args := os.Args[1:]
	// kubectl asks a program of this name for a plugin's completions, so a link
	// to this one is all that users need.
	if strings.HasPrefix(filepath.Base(os.Args[0]), "kubectl_complete-") {
		args = append([]string{cobra.ShellCompRequestCmd}, args...)
	}
	os.Exit(cli.Run(context.Background(), genericiooptions.IOStreams{In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr}, args))
}
