package pluginargs

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// maxNumber keeps the sum of all weights far inside an int32.
const maxNumber = 1_000_000

// A reader stores one JSON value. Args are read a field at a time because a
// struct decoder gives up at the first value of the wrong type, and the user
// should hear of all problems at once.
type reader func(path *field.Path, raw json.RawMessage) field.ErrorList

// fields has the reader of each field of an object, by the field's name.
type fields map[string]reader

// object returns a reader of a JSON object with the known fields. It reports each unknown field as an error.
func object(known fields) reader {
	return func(path *field.Path, raw json.RawMessage) field.ErrorList {
		names := strings.Join(slices.Sorted(maps.Keys(known)), ", ")
		var given map[string]json.RawMessage
		if json.Unmarshal(raw, &given) != nil {
			return invalid(cmp.Or(path, field.NewPath("args")), raw, "must be a map with any of: "+names)
		}
		var errs field.ErrorList
		for _, name := range slices.Sorted(maps.Keys(given)) {
			read, isKnown := known[name]
			switch {
			case !isKnown:
				errs = append(errs, field.Forbidden(path.Child(name), "unknown field; the fields here are: "+names))
			// A key with nothing after it, as when its lines are commented out,
			// keeps the default.
			case string(given[name]) != "null":
				errs = append(errs, read(path.Child(name), given[name])...)
			}
		}
		return errs
	}
}

// scalar returns a reader that stores one value in into. It reports problem if the value has the wrong type, or if
// isValid rejects it.
func scalar[T int32 | bool | string](into *T, isValid func(T) bool, problem string) reader {
	return func(path *field.Path, raw json.RawMessage) field.ErrorList {
		if json.Unmarshal(raw, into) != nil || !isValid(*into) {
			return invalid(path, raw, problem)
		}
		return nil
	}
}

func upTo(limit int32) func(int32) bool { return func(n int32) bool { return n >= 0 && n <= limit } }

func number(into *int32) reader {
	return scalar(into, upTo(maxNumber), fmt.Sprintf("must be a whole number from 0 to %d, without quotes", maxNumber))
}

func percent(into *int32) reader {
	return scalar(into, upTo(100), "must be a whole number from 0 to 100, without quotes or a percent sign")
}

// maxWait is below the 10 minutes after which a Deployment reports by default that its rollout has failed.
const maxWait = 9 * time.Minute

// duration returns a reader of a duration from 0 to maxWait, such as "90s". The only number that it takes without
// a unit is 0.
func duration(into *time.Duration) reader {
	return func(path *field.Path, raw json.RawMessage) field.ErrorList {
		parsed, err := time.ParseDuration(strings.Trim(string(raw), `"`))
		if err != nil || parsed < 0 || parsed > maxWait {
			return invalid(path, raw, "must be a time with its unit, such as 90s or 2m, from 0 to 9m")
		}
		*into = parsed
		return nil
	}
}

func boolean(into *bool) reader {
	return scalar(into, func(bool) bool { return true }, "must be true or false, without quotes")
}

// constant returns a reader that accepts only the string want, and stores nothing.
func constant(want string) reader {
	return scalar(new(string), func(got string) bool { return got == want }, "must be "+want+", or left out")
}

// selector returns a reader of a label selector. Unlike in Kubernetes, an empty selector selects nothing.
func selector(into *labels.Selector) reader {
	return func(path *field.Path, raw json.RawMessage) field.ErrorList {
		var given metav1.LabelSelector
		decoder := json.NewDecoder(bytes.NewReader(raw))
		decoder.DisallowUnknownFields()
		if decoder.Decode(&given) != nil {
			return invalid(path, raw, "must be a label selector with text for values, such as {matchLabels: {nodepool: system}}, or {} for none")
		}
		parsed, err := metav1.LabelSelectorAsSelector(&given)
		if err != nil {
			return invalid(path, raw, err.Error())
		}
		*into = parsed
		if parsed.Empty() {
			*into = labels.Nothing()
		}
		return nil
	}
}

// labelKeys returns a reader of a list of label keys, which it validates.
func labelKeys(into *[]string) reader {
	return func(path *field.Path, raw json.RawMessage) field.ErrorList {
		var keys []string
		if json.Unmarshal(raw, &keys) != nil {
			return invalid(path, raw, "must be a list of keys")
		}
		var errs field.ErrorList
		for i, key := range keys {
			errs = append(errs, metav1validation.ValidateLabelName(key, path.Index(i))...)
		}
		*into = keys
		return errs
	}
}

// nodeLabels is labelKeys, except that an empty list keeps the default.
func nodeLabels(into *[]string) reader {
	return func(path *field.Path, raw json.RawMessage) field.ErrorList {
		var keys []string
		errs := labelKeys(&keys)(path, raw)
		if len(keys) > 0 {
			*into = keys
		}
		return errs
	}
}

func invalid(path *field.Path, raw json.RawMessage, detail string) field.ErrorList {
	return field.ErrorList{field.Invalid(path, raw, detail)}
}
