package faults

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr/funcr"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/klog/v2"

	"github.com/spreadpack/spreadpack/internal/cli"
	"github.com/spreadpack/spreadpack/internal/rebalance/controller"
)

// longestRun is far above every limit that the programs set themselves.
const longestRun = 2 * time.Hour

var errKilled = errors.New("the program was killed")

// A program is a run of the kubectl plugin or of the rebalancer.
type program struct {
	scene *scene
	// interrupt does what Ctrl-C would.
	interrupt context.CancelFunc
	isKilled  atomic.Bool
	exited    chan struct{}
	code      int

	mutex  sync.Mutex
	output strings.Builder
}

// start runs main, and gives it the flag for a kubeconfig with the fault.
func (s *scene) start(f fault, main func(ctx context.Context, p *program, kubeconfigFlag string) int) *program {
	ctx, cancel := context.WithCancel(s.ctx)
	p := &program{scene: s, interrupt: cancel, exited: make(chan struct{})}
	kubeconfig := s.kubeconfig(func(c call, send func() (*http.Response, error)) (*http.Response, error) {
		if p.isKilled.Load() {
			return nil, errKilled
		}
		return f(c, send)
	})
	go func() {
		defer close(p.exited)
		p.code = main(ctx, p, "--kubeconfig="+kubeconfig)
	}()
	s.t.Cleanup(func() {
		p.kill()
		<-p.exited
	})
	return p
}

func (s *scene) plugin(f fault, args ...string) *program {
	return s.start(f, func(ctx context.Context, p *program, kubeconfigFlag string) int {
		return cli.Run(ctx, genericiooptions.IOStreams{In: strings.NewReader(""), Out: p, ErrOut: p}, append(args, kubeconfigFlag))
	})
}

func (s *scene) rebalance(f fault, flags ...string) *program {
	return s.plugin(f, append([]string{"rebalance", "--apply", "--yes"}, flags...)...)
}

func (s *scene) drain(f fault, args ...string) *program {
	return s.plugin(f, append([]string{"drain", "--yes"}, args...)...)
}

// rebalancer starts the controller, in the mode in which it moves pods.
func (s *scene) rebalancer(f fault, flags ...string) *program {
	return s.start(f, func(ctx context.Context, p *program, kubeconfigFlag string) int {
		command := controller.NewCommand()
		// That step sets up logging for the whole process.
		command.PersistentPreRunE = nil
		// A goroutine that waits on a socket would stop the clock, so nothing is served.
		command.SetArgs(append(flags, kubeconfigFlag, "--mode=apply", "--port=0"))
		command.SetOut(p)
		command.SetErr(p)
		logger := funcr.New(func(_, line string) { fmt.Fprintln(p, time.Now().Format(time.TimeOnly), line) }, funcr.Options{})
		if command.ExecuteContext(klog.NewContext(ctx, logger)) != nil {
			return 1
		}
		return 0
	})
}

// kill lets no further request reach the cluster, which cannot tell that from SIGKILL.
func (p *program) kill() {
	p.isKilled.Store(true)
	p.interrupt()
}

func (p *program) Write(text []byte) (int, error) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return p.output.Write(text)
}

func (p *program) log() string {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return p.output.String()
}

// says ignores how the output is wrapped.
func (p *program) says(text string) bool {
	return strings.Contains(strings.Join(strings.Fields(p.log()), " "), text)
}

func (p *program) awaitText(text string) {
	p.scene.t.Helper()
	p.scene.until("the log to have "+text, func() bool { return p.says(text) })
}

// wait returns the exit code.
func (p *program) wait() int {
	p.scene.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(longestRun):
		p.scene.t.Fatalf("it still runs after %s:\n%s", longestRun, p.log())
	}
	return p.code
}

// expectExit waits for the program, and checks its exit code and that it has printed some texts.
func (p *program) expectExit(code int, texts ...string) {
	p.scene.t.Helper()
	if got := p.wait(); got != code {
		p.scene.t.Errorf("the exit code is %d, want %d:\n%s", got, code, p.log())
	}
	for _, text := range texts {
		if !p.says(text) {
			p.scene.t.Errorf("the log lacks %q:\n%s", text, p.log())
		}
	}
}
