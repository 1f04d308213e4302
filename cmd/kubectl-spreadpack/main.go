// Command kubectl-spreadpack is a read-only kubectl plugin that explains, audits
// and simulates pod placement.
package main

import (
	"context"
	"os"
	"runtime/debug"

	"k8s.io/cli-runtime/pkg/genericiooptions"
	_ "k8s.io/client-go/plugin/pkg/client/auth" // the auth providers that kubectl has
	"k8s.io/klog/v2"

	"github.com/spreadpack/spreadpack/internal/cli"
)

// softMemoryLimit has the collector work harder before a large snapshot takes
// twice the memory that it needs.
const softMemoryLimit = 1536 << 20

func main() {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(softMemoryLimit)
	}
	// The scheduler's log is of no use here, and has cluster text in it.
	klog.SetLogger(klog.Logger{})
	os.Exit(cli.Run(context.Background(), genericiooptions.IOStreams{In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr}, os.Args[1:]))
}
