//go:build unix

package cli

import (
	"bytes"
	"io"
	"os"
	"testing"

	"github.com/creack/pty"
	"k8s.io/cli-runtime/pkg/genericiooptions"
)

func TestColourIsOnlyForATerminalThatWantsIt(t *testing.T) {
	for name, tc := range map[string]struct {
		open          func() (reader, writer *os.File, err error)
		term, noColor string
		want          bool
	}{
		"a terminal":      {pty.Open, "xterm", "", true},
		"under NO_COLOR":  {pty.Open, "xterm", "1", false},
		"a dumb terminal": {pty.Open, "dumb", "", false},
		"a pipe":          {os.Pipe, "xterm", "", false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("TERM", tc.term)
			if t.Setenv("NO_COLOR", tc.noColor); tc.noColor == "" {
				must(t, os.Unsetenv("NO_COLOR"))
			}
			reader, writer, err := tc.open()
			must(t, err)
			defer reader.Close()
			go func() {
				defer writer.Close()
				Run(t.Context(), genericiooptions.IOStreams{In: bytes.NewReader(threeZones().encode(t, "json")), Out: writer, ErrOut: writer}, []string{"audit", "--snapshot=-"})
			}()
			out, _ := io.ReadAll(reader) // A terminal ends with an error, not with EOF.
			if !bytes.Contains(out, []byte("No findings")) || bytes.Contains(out, []byte("\x1b[")) != tc.want {
				t.Errorf("printed %q", out)
			}
		})
	}
}
