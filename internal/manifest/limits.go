package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	yamlv3 "go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/api/resource"
)

const (
	maxFileSize = 1 << 30
	// maxPiece bounds the YAML that is parsed at once, which takes some 40 times its
	// size in memory. The API server stores no object of even half this size.
	maxPiece = 16 << 20
	// maxGrowth is how many times its size a piece may have with its aliases written out.
	maxGrowth = 100
	// maxListDepth bounds Lists within Lists, each of which is read again.
	maxListDepth = 8

	// Up to these, the scheduler can add up a node's requests in 64 bits.
	maxCPUs    = 1e9
	maxRequest = 1e15
	// maxQuantity is just above 8Ei, which some storage gives for "no limit".
	maxQuantity = 1e19
)

// endless matches a quantity that would take the parser minutes.
var endless = regexp.MustCompile(`[eE][+-]?\d{3}|.{64}`)

// readQuantity is the library's own reading, within the limits above.
func readQuantity(decoder *jsontext.Decoder, into *resource.Quantity, strictness Strictness) error {
	text, err := decoder.ReadValue()
	if err != nil {
		return err
	}
	const usual = "write it like 500m, 2 or 512Mi"
	if endless.Match(text) {
		return errors.New("a quantity may have 60 characters, and an exponent of 2 digits; " + usual)
	}
	if into.UnmarshalJSON(text) != nil {
		return fmt.Errorf("%s is no quantity; %s", text, usual)
	}
	amount := into.AsApproximateFloat64()
	if amount <= maxCPUs {
		return nil
	}
	limit := maxQuantity
	// In a manifest, a limit is the request too unless that is given.
	switch place := decoder.StackPointer(); {
	case place.LastToken() == "storage":
	case !strings.HasSuffix(string(place.Parent()), "/requests") && (strictness == Lenient || !strings.HasSuffix(string(place.Parent()), "/limits")):
	case place.LastToken() == "cpu":
		limit = maxCPUs
	default:
		limit = maxRequest
	}
	if amount > limit {
		return fmt.Errorf("%s is over the limit of %.0e; %s", text, limit, usual)
	}
	return nil
}

// checkAliases refuses a text that its aliases would blow up. The parser counts
// their nodes, but not their bytes.
func checkAliases(text []byte) error {
	var root yamlv3.Node
	if !bytes.Contains(text, []byte("*")) || yamlv3.Unmarshal(text, &root) != nil {
		return nil //nolint:nilerr // The conversion reports it, with its line.
	}
	limit := min(maxGrowth*len(text), maxPiece)
	sizes := map[*yamlv3.Node]int{}
	var sizeOf func(*yamlv3.Node) int
	sizeOf = func(node *yamlv3.Node) int {
		if node.Alias != nil {
			return sizes[node.Alias]
		}
		size := 1 + len(node.Value)
		for _, child := range node.Content {
			size = min(size+sizeOf(child), limit+1)
		}
		if node.Anchor != "" {
			sizes[node] = size
		}
		return size
	}
	if sizeOf(&root) > limit {
		return fmt.Errorf("with its aliases written out, this is over the limit of %d times its size or 16 MiB; use its anchors less often", maxGrowth)
	}
	return nil
}
