// Command kubectl-spreadpack is a read-only kubectl plugin that explains, audits
// and simulates pod placement.
package main

import (
	"context"
	"os"

	"k8s.io/cli-runtime/pkg/genericiooptions"
	_ "k8s.io/client-go/plugin/pkg/client/auth" // the auth providers that kubectl has

	"github.com/spreadpack/spreadpack/internal/cli"
)

func main() {
	cli.SetUpProcess()
	os.Exit(cli.Run(context.Background(), genericiooptions.IOStreams{In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr}, os.Args[1:]))
}
