package manifest

import (
	"bytes"
	"errors"
	"io"

	"github.com/go-json-experiment/json/jsontext"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// asKubectl lets through what encoding/json does.
var asKubectl = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true), jsontext.PreserveRawStrings(true)}

// A scanner finds object boundaries in JSON several times faster than encoding/json. That matters
// because this step cannot run in parallel.
type scanner struct {
	*jsontext.Decoder
	// start is where its text starts in the file.
	start int
}

func newScanner(text []byte, start int) scanner {
	// From a bytes.Buffer, the decoder reads without copying.
	return scanner{jsontext.NewDecoder(bytes.NewBuffer(text), asKubectl...), start}
}

// offset returns how far the scanner has read, as an offset in the file.
func (s scanner) offset() int { return s.start + int(s.InputOffset()) }

// A jsonObject is where an object is, and where its items are if it has any. An
// array counts as a List.
type jsonObject struct {
	span
	metav1.TypeMeta
	items   []span
	isArray bool
}

// noJSON is a JSON syntax error. The text may still be valid YAML.
type noJSON struct{ error }

func (e noJSON) Unwrap() error { return e.error }

// jsonObjects finds the top-level objects of a document that is a stream of JSON values. If it returns an error,
// offset is where in the file that error is.
func (f File) jsonObjects(document span) (objects []jsonObject, offset int, err error) {
	s := newScanner(f.of(document), document.start)
	for {
		// Never stop early, since the object's end and its items are needed.
		object, err := s.object(func(metav1.TypeMeta) bool { return false })
		var syntax *jsontext.SyntacticError
		switch {
		case errors.As(err, &syntax):
			return nil, s.start + int(syntax.ByteOffset), noJSON{syntax.Err}
		case errors.Is(err, io.EOF):
			return objects, 0, nil
		case err != nil:
			return nil, s.offset(), err
		}
		objects = append(objects, object)
	}
}

// typeOf returns the apiVersion and kind of a JSON object, or empty ones for anything else. It stops as soon as it
// has both, since they mostly come first.
func typeOf(data []byte) metav1.TypeMeta {
	if !bytes.HasPrefix(data, []byte("{")) {
		return metav1.TypeMeta{}
	}
	object, _ := newScanner(data, 0).object(func(t metav1.TypeMeta) bool { return t.APIVersion != "" && t.Kind != "" })
	return object.TypeMeta
}

// object scans the next object or array, and returns its type, its span and the spans of its items. It stops early
// if enough returns true for the type read so far.
func (s scanner) object(enough func(metav1.TypeMeta) bool) (object jsonObject, err error) {
	if s.PeekKind() == '[' {
		object.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "List"}
		object.isArray = true
		object.items, err = s.elements()
		return object, err
	}
	token, err := s.ReadToken()
	if err == nil && token.Kind() != '{' {
		err = errors.New("a JSON object must start here")
	}
	// The opening brace has just been read.
	object.start = s.offset() - 1
	// Each round reads one field: first its name, and then its value.
	for err == nil && !enough(object.TypeMeta) {
		token, err = s.ReadToken()
		if err != nil || token.Kind() == '}' {
			break
		}
		switch name, kind := token.String(), s.PeekKind(); {
		case name == "apiVersion" && kind == '"':
			object.APIVersion, err = s.text()
		case name == "kind" && kind == '"':
			object.Kind, err = s.text()
		case name == "items" && kind == '[':
			object.items, err = s.elements()
		default:
			_, err = s.ReadValue()
		}
	}
	object.end = s.offset()
	return object, err
}

func (s scanner) text() (string, error) {
	token, err := s.ReadToken()
	return token.String(), err
}

// elements scans the array that comes next, and returns the span of each element.
func (s scanner) elements() (elements []span, err error) {
	elements = []span{}
	_, err = s.ReadToken() // This is the opening bracket.
	for err == nil && s.PeekKind() != ']' {
		var value jsontext.Value
		value, err = s.ReadValue()
		elements = append(elements, span{s.offset() - len(value), s.offset()})
	}
	if err == nil {
		_, err = s.ReadToken()
	}
	return elements, err
}
