package diagnose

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
func Count(n int, noun string) string { return fmt.Sprint(n, " ", choose(n, noun, noun+"s")) }

func choose(n int, singular, plural string) string {
	if n == 1 {
		return singular
	}
	return plural
}

func podNames(names []string) string { return choose(len(names), "pod ", "pods ") + List(names) }
