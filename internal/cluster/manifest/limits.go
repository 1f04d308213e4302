package manifest

import (
	"errors"
	"fmt"
	"regexp"

	"github.com/go-json-experiment/json/jsontext"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"
)

const (
	maxFileSize = 1 << 30
	// maxPiece bounds the YAML that is parsed at once, which takes some 40 times its
	// size in memory. The API server stores no object of even half this size.
	maxPiece = 16 << 20
	// maxListDepth bounds Lists within Lists, each of which is read again.
	maxListDepth = 8

	// Up to these, the scheduler can add up a node's requests in 64 bits.
	maxCPUs    = 1e9
	maxRequest = 1e15
	// maxQuantity is just above 8Ei, which some storage gives for "no limit".
	maxQuantity = 1e19
)

// These name the fields whose quantities can end up in a pod's requests.
var (
	becomesARequest   = sets.New("requests", "defaultRequest", "overhead", "podFixed")
	mayBecomeARequest = sets.New("limits", "default", "max", "min")
)

// endless matches a quantity that would take the parser minutes.
var endless = regexp.MustCompile(`[eE][+-]?\d{3}|.{64}`)

// readQuantity decodes a resource.Quantity as the library does, but returns an error for one that would take
// minutes to parse, or that is so large that the scheduler's sums would overflow.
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
	// maxCPUs is the lowest of the limits, so nearly every quantity ends here.
	if amount <= maxCPUs {
		return nil
	}
	// The limit depends on the field. For .../requests/cpu, resourceName is "cpu" and within is "requests".
	place := decoder.StackPointer()
	resourceName := place.LastToken()
	within := place.Parent().LastToken()
	// Strict is for manifests, which have no defaults yet. There, a limit can become the request, and so can a
	// LimitRange's default, max or min.
	isRequest := becomesARequest.Has(within) || (strictness == Strict && mayBecomeARequest.Has(within))
	var limit float64
	switch {
	case !isRequest || resourceName == "storage":
		limit = maxQuantity
	case resourceName == "cpu":
		limit = maxCPUs
	default:
		limit = maxRequest
	}
	if amount > limit {
		return fmt.Errorf("%s is over the limit of %.0e; %s", text, limit, usual)
	}
	return nil
}
