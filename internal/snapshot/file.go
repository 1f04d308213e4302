package snapshot

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxFileSize = 1 << 30

// File is the text of a manifest or snapshot, in UTF-8.
type File struct {
	Name string
	Text []byte
}

// ReadFiles reads a file, the YAML and JSON files of a directory, or stdin for "-".
func ReadFiles(path string, stdin io.Reader) ([]File, error) {
	paths := []string{path}
	if entries, err := os.ReadDir(path); err == nil && path != "-" {
		paths = nil
		for _, entry := range entries {
			if !entry.IsDir() && slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(entry.Name()))) {
				paths = append(paths, filepath.Join(path, entry.Name()))
			}
		}
		if len(paths) == 0 {
			return nil, fmt.Errorf("%s has no .yaml, .yml or .json file; subdirectories are not searched", path)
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

// read takes the size if it is known, so as to refuse or allocate at once.
func read(name string, from io.Reader, size int64) (File, error) {
	tooLarge := fmt.Errorf("%s is over the limit of 1 GiB; leave out kinds that do not bear on scheduling, or save it as YAML, which is smaller", name)
	if size > maxFileSize {
		return File{}, tooLarge
	}
	limited := &io.LimitedReader{R: from, N: maxFileSize + 1}
	text := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
	if _, err := text.ReadFrom(transform.NewReader(limited, unicode.BOMOverride(transform.Nop))); err != nil {
		return File{}, fmt.Errorf("reading %s: %w", name, err)
	}
	if limited.N == 0 {
		return File{}, tooLarge
	}
	return File{Name: name, Text: text.Bytes()}, nil
}
