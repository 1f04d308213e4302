// Package manifest reads Kubernetes objects from files, and says where a file is broken.
package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// File is the text of a manifest or snapshot, in UTF-8.
type File struct {
	Name string
	Text []byte

	// mayBeForeign is for a file that was found in a dump, and not named by the user.
	mayBeForeign bool
}

// ReadFiles reads a file, the YAML and JSON files of a directory, or stdin for "-".
func ReadFiles(path string, recursive bool, stdin io.Reader) ([]File, error) {
	paths := []string{path}
	if isFolder(path) {
		var err error
		paths, err = manifestsIn(path, recursive)
		if err != nil {
			return nil, err
		}
	}
	var files []File
	for _, path := range paths {
		file, err := ReadFile(path, stdin)
		if err != nil {
			return nil, err
		}
		files = append(files, file)
	}
	return files, nil
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return path != "-" && err == nil && info.IsDir()
}

func isManifest(name string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name)))
}

// manifestsIn returns the paths of the YAML and JSON files in dir, or an error if there are none.
func manifestsIn(dir string, recursive bool) (paths []string, err error) {
	names, err := filesIn(dir, recursive)
	for _, name := range names {
		if isManifest(name) {
			paths = append(paths, filepath.Join(dir, name))
		}
	}
	if err == nil && len(paths) == 0 {
		err = fmt.Errorf("%s has no .yaml, .yml or .json file; only -R searches subdirectories", dir)
	}
	return paths, err
}

// ReadFile reads a file, or stdin for "-".
func ReadFile(path string, stdin io.Reader) (File, error) {
	if path == "-" {
		return read("standard input", stdin, 0)
	}
	file, err := os.Open(path)
	if err != nil {
		return File{}, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return File{}, err
	}
	return read(path, file, info.Size())
}

// read reads a File, converts it to UTF-8 and normalizes its line ends. size is the file's size, or 0 if that is
// not known. It lets read fail on a huge file without reading it.
func read(name string, from io.Reader, size int64) (File, error) {
	tooLarge := fmt.Errorf("%s is over the limit of 1 GiB; leave out kinds that do not bear on scheduling, or save it as YAML, which is smaller", name)
	if size > maxFileSize {
		return File{}, tooLarge
	}
	// Allow one byte more than the limit, so that a used-up reader shows a file that is too large.
	limited := &io.LimitedReader{R: from, N: maxFileSize + 1}
	text, err := io.ReadAll(transform.NewReader(limited, unicode.BOMOverride(transform.Nop)))
	if err != nil {
		return File{}, fmt.Errorf("reading %s: %w", name, err)
	}
	if limited.N == 0 {
		return File{}, tooLarge
	}
	// YAML ends a line at a lone CR too, and so must the cutting and counting here.
	for i, c := range text {
		if c == '\r' && !bytes.HasPrefix(text[i+1:], []byte("\n")) {
			text[i] = '\n'
		}
	}
	// A byte order mark stays at the start of a line where files were joined with cat.
	if joint := []byte("\n\ufeff"); bytes.Contains(text, joint) {
		text = bytes.ReplaceAll(text, joint, []byte("\n"))
	}
	return File{Name: name, Text: text}, nil
}

// Rewrite returns the file's text with each document replaced by what edit returns for it. All that stands between
// documents, and the comments above each, is kept as it is. A document that cannot be parsed, or that has more than
// one object, is an error.
func (f File) Rewrite(edit func(document []byte) ([]byte, error)) ([]byte, error) {
	if f.IsPacked() {
		return nil, errPacked(f.Name)
	}
	var out []byte
	// copied is the offset in the file up to which out is complete.
	var copied int
	for _, doc := range f.documents() {
		d := decoder{&f, Lenient, doc}
		// Two YAML objects with no "---" between them show as a second "kind". hasSecondValue, below, finds other joins.
		if err := d.checkOneKind(); err != nil {
			return nil, err
		}
		// Shrink d.span, the text that edit gets, so that it starts below the document's leading comments.
		d.start = d.firstContent(d.span)
		// Convert only to check the size limits and the syntax. Some valid JSON is not valid YAML, so let that pass.
		if _, err := d.toJSON(d.span); err != nil {
			text := d.of(d.span)
			if len(text) > maxPiece || !json.Valid(text) {
				return nil, err
			}
		}
		if d.hasSecondValue(d.span) {
			return nil, d.at(d.start).Wrap(errors.New(`this document has more than one object; put a line "---" between them`))
		}
		edited, err := edit(d.of(d.span))
		if err != nil {
			return nil, d.at(d.start).Wrap(err)
		}
		out = append(out, f.Text[copied:d.start]...)
		out = append(out, edited...)
		copied = d.end
	}
	return append(out, f.Text[copied:]...), nil
}
