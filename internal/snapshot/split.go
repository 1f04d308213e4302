package snapshot

import (
	"bytes"
	"encoding/json"
	"iter"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The libraries' readers keep no positions, and hold a whole List as a tree of
// maps, which takes many times the file's size. So the text is cut up here, and
// each piece then goes to the libraries.

// A span is part of a file's text.
type span struct{ start, end int }

func (f File) of(s span) []byte { return f.Text[s.start:s.end] }

func (f File) lineAt(offset int) int { return 1 + bytes.Count(f.Text[:offset], []byte("\n")) }

func (f File) lines(within span) iter.Seq2[span, []byte] {
	return func(yield func(span, []byte) bool) {
		at := within.start
		for line := range bytes.Lines(f.of(within)) {
			if !yield(span{at, at + len(line)}, line) {
				return
			}
			at += len(line)
		}
	}
}

func isBlank(line []byte) bool {
	line = bytes.TrimSpace(line)
	return len(line) == 0 || line[0] == '#'
}

// documents cuts the file at its "---" lines.
func (f File) documents() (documents []span) {
	start := 0
	for at, line := range f.lines(span{0, len(f.Text)}) {
		if rest, found := bytes.CutPrefix(line, []byte("---")); found && isBlank(rest) {
			// A separator on the first line opens the first document.
			if at.start > 0 {
				documents = append(documents, span{start, at.start})
			}
			start = at.end
		}
	}
	return append(documents, span{start, len(f.Text)})
}

// secondObject finds where two YAML files were joined with no separator.
func (f File) secondObject(document span) (offset int, found bool) {
	for at, line := range f.lines(document) {
		if bytes.HasPrefix(line, []byte("kind:")) {
			if found {
				return at.start, true
			}
			found = true
		}
	}
	return 0, false
}

// yamlItems finds a top-level "items" in the layout that kubectl prints. It
// returns each item as a list of one, and the document without them.
func (f File) yamlItems(document span) (items []span, rest []byte) {
	list := span{-1, document.end}
	for at, line := range f.lines(document) {
		if list.start < 0 {
			if after, found := bytes.CutPrefix(line, []byte("items:")); found && isBlank(after) {
				list.start = at.end
			}
			continue
		}
		continues := isBlank(line) || line[0] == ' ' && len(items) > 0
		if bytes.HasPrefix(line, []byte("- ")) {
			items = append(items, at)
		} else if !continues {
			list.end = at.start
			break
		}
		if len(items) > 0 {
			items[len(items)-1].end = at.end
		}
	}
	if len(items) == 0 {
		return nil, nil
	}
	return items, slices.Concat(f.Text[document.start:list.start], f.Text[list.end:document.end])
}

// A jsonObject is one top-level JSON object.
type jsonObject struct {
	span
	metav1.TypeMeta
	items []span
}

// jsonObjects reads a stream of JSON objects. With an error it returns the
// offset that it had reached.
func (f File) jsonObjects(document span) (objects []jsonObject, reached int, err error) {
	decoder := json.NewDecoder(bytes.NewReader(f.of(document)))
	offset := func() int { return document.start + int(decoder.InputOffset()) }
	var value json.RawMessage
	for err == nil && decoder.More() {
		object := jsonObject{span: span{start: offset()}}
		_, err = decoder.Token()
		for err == nil && decoder.More() {
			var key json.Token
			switch key, err = decoder.Token(); {
			case err != nil:
			case key == "apiVersion":
				err = decoder.Decode(&object.APIVersion)
			case key == "kind":
				err = decoder.Decode(&object.Kind)
			case key == "items" && bytes.HasPrefix(bytes.TrimLeft(f.Text[offset():], ": \t\r\n"), []byte("[")):
				for _, err = decoder.Token(); err == nil && decoder.More(); {
					if err = decoder.Decode(&value); err == nil {
						object.items = append(object.items, span{offset() - len(value), offset()})
					}
				}
				if err == nil {
					_, err = decoder.Token()
				}
			default:
				err = decoder.Decode(&value)
			}
		}
		if err == nil {
			_, err = decoder.Token()
		}
		object.end = offset()
		objects = append(objects, object)
	}
	return objects, offset(), err
}
