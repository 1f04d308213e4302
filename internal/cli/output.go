package cli

import (
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/cli-runtime/pkg/printers"

	"github.com/spreadpack/spreadpack/internal/cli/render"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
)

// outputFor returns how to render an answer about a cluster.
func (o *options) outputFor(cluster *world.World) render.Output {
	// The output suggests commands, and those repeat the user's flags so that they reach the same cluster.
	given := func(names ...string) (args []string) {
		for _, name := range names {
			if flag := o.flags.Lookup(name); flag.Changed {
				args = append(args, "--"+name, flag.Value.String())
			}
		}
		return args
	}
	// Tokens and passwords are left out, since output gets pasted into tickets.
	connection := given("kubeconfig", "context", "cluster", "user", "server", "as")
	var snapshots []string
	for _, path := range o.snapshots {
		snapshots = append(snapshots, "--snapshot", path)
	}
	return render.Output{
		Format: o.output, Colour: printers.AllowsColorOutput(o.Out), AllRows: o.allRows,
		KubectlFlags: connection, PluginFlags: slices.Concat(connection, snapshots, given("config")),
		Config: cluster.ConfigSource, Notes: cluster.Notes,
	}
}

// write prints a rendered answer, unless err, the error of rendering it, is set. If well is false it
// then returns errFindings, which makes the plugin exit with code 1.
func (o *options) write(out []byte, err error, well bool) error {
	o.progress.stop()
	if err == nil {
		_, err = o.Out.Write(out)
	}
	if err == nil && !well {
		return errFindings
	}
	return err
}

const progressInterval = 2 * time.Second

// progress prints the current step now and then, so quick work prints nothing.
type progress struct {
	current atomic.Pointer[string]
	// stop returns once nothing more will be printed.
	stop func()
}

// newProgress starts a goroutine that prints the current step every progressInterval, until stop is called.
func newProgress(w io.Writer) *progress {
	done := make(chan struct{})
	var printing sync.WaitGroup
	p := &progress{stop: sync.OnceFunc(func() {
		close(done)
		printing.Wait()
	})}
	printing.Go(func() {
		start := time.Now()
		ticks := time.Tick(progressInterval)
		for {
			select {
			case <-done:
				return
			case <-ticks:
				if step := p.current.Load(); step != nil {
					fmt.Fprintf(w, "%s (%s)\n", render.Printable(*step), time.Since(start).Round(time.Second))
				}
			}
		}
	})
	return p
}

// step sets the text to print at the next tick.
func (p *progress) step(text string) { p.current.Store(&text) }
