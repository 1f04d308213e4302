package manifest

import (
	"bytes"
	"errors"
	"io"
	"iter"
	"slices"

	yamlv3 "go.yaml.in/yaml/v3"
)

// The libraries' readers keep no positions, and hold a whole List as a tree of
// maps, which takes many times the file's size. So the text is cut up here, and
// each piece then goes to the libraries.

// A span is part of a file's text.
type span struct{ start, end int }

func (f File) of(s span) []byte { return f.Text[s.start:s.end] }

func (f File) lineAt(offset int) int { return 1 + bytes.Count(f.Text[:offset], []byte("\n")) }

// lines yields each line of a span, with the line's own span.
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

// isBlank reports whether a line is empty, or has only a YAML comment.
func isBlank(line []byte) bool {
	line = bytes.TrimSpace(line)
	return len(line) == 0 || line[0] == '#'
}

// startOfLine returns the offset of a span's nth line, counted from 1, or of its last line if it has fewer.
func (f File) startOfLine(within span, n int) int {
	offset := within.start
	for at := range f.lines(within) {
		offset = at.start
		n--
		if n <= 0 {
			break
		}
	}
	return offset
}

// firstContent returns the offset of the first line that is not blank, or else
// the span's end.
func (f File) firstContent(within span) int {
	for at, line := range f.lines(within) {
		if !isBlank(line) {
			return at.start
		}
	}
	return within.end
}

// A document is the text between two "---", and its number from 1.
type document struct {
	span
	number int
}

// documents cuts the file at its "---" lines, and returns the documents that are not empty.
func (f File) documents() (documents []document) {
	next := document{number: 1}
	closeAt := func(end int) {
		next.end = end
		if f.firstContent(next.span) < end {
			documents = append(documents, next)
		}
	}
	for at, line := range f.lines(span{0, len(f.Text)}) {
		rest, found := bytes.CutPrefix(line, []byte("---"))
		isSeparator := found && (isBlank(rest) || rest[0] == ' ' || rest[0] == '\t')
		if !isSeparator {
			continue
		}
		closeAt(at.start)
		// A separator on the first line opens the first document, and not the second.
		if at.start > 0 {
			next.number++
		}
		next.start = at.end
		if !isBlank(rest) {
			// The document starts on the separator's own line, as in "--- {kind: Pod}". Go back over the rest of
			// the line, except for the space after the dashes.
			next.start -= len(rest) - 1
		}
	}
	closeAt(len(f.Text))
	return documents
}

// checkOneKind returns an error if the document has two top-level "kind" keys, as when two YAML files were joined
// with no separator.
func (d decoder) checkOneKind() error {
	var found bool
	for at, line := range d.lines(d.span) {
		isKind := bytes.HasPrefix(line, []byte("kind:"))
		if isKind && found {
			return d.at(at.start).Wrap(errors.New(`a second "kind" in one document would hide the first; put a line "---" between the objects`))
		}
		found = found || isKind
	}
	return nil
}

// hasSecondValue reports whether text follows a document's first value. The conversion to JSON would ignore such
// text in silence.
func (f File) hasSecondValue(document span) bool {
	decoder := yamlv3.NewDecoder(bytes.NewReader(f.of(document)))
	var first, second yamlv3.Node
	return decoder.Decode(&first) == nil && !errors.Is(decoder.Decode(&second), io.EOF)
}

// yamlItems cuts up a document with a top-level "items" in block style, as kubectl and yq print it. items has the
// span of each item with its "- ", so each is a YAML list of one. rest is the document without the items. Both are
// nil if there are no such items.
func (f File) yamlItems(document span) (items []span, rest []byte) {
	// list.start is -1 until the "items:" line is found.
	list := span{-1, document.end}
	var indent int
	for at, line := range f.lines(document) {
		if list.start < 0 {
			if after, found := bytes.CutPrefix(line, []byte("items:")); found && isBlank(after) {
				list.start = at.end
			}
			continue
		}
		text := bytes.TrimLeft(line, " ")
		// The first item sets the indentation of all items.
		if len(items) == 0 {
			indent = len(line) - len(text)
		}
		depth := len(line) - len(text) - indent
		// A dash at that indentation starts an item, and any other text there ends the list. Deeper lines belong
		// to the last item.
		if depth == 0 && bytes.HasPrefix(text, []byte("- ")) {
			items = append(items, at)
		} else if depth <= 0 && !isBlank(text) {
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
