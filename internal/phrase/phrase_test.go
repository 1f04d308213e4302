package phrase

import (
	"strings"
	"testing"
)

func TestPhrases(t *testing.T) {
	for want, got := range map[string]string{
		"a, b, c, d, e":            List(strings.Split("abcde", "")),
		"a, b, c, d, e and 2 more": List(strings.Split("abcdefg", "")),
		"0 nodes":                  Count(0, "node"),
		"1 node":                   Count(1, "node"),
		"pods a, b":                Named("pod", []string{"a", "b"}),
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
