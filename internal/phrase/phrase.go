// Package phrase puts lists and counts into sentences.
package phrase

import (
	"fmt"
	"strings"
)

// List joins the first few items, and counts the rest.
func List(items []string) string {
	const shown = 5
	if len(items) <= shown {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:shown], ", "), len(items)-shown)
}

// Count returns "1 node" or "2 nodes".
func Count(n int, noun string) string { return fmt.Sprint(n, " ", For(n, noun, noun+"s")) }

// Named returns "pod a" or "pods a, b".
func Named(noun string, names []string) string {
	return For(len(names), noun, noun+"s") + " " + List(names)
}

// For returns the form that goes with n.
func For(n int, singular, plural string) string {
	if n == 1 {
		return singular
	}
	return plural
}
