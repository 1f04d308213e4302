// Command archive packs a directory's files as .zip or .tar.gz. Unlike tar and zip
// it is wherever Go is, and it records no owner or time, so that the same files
// give the same checksum on any machine.
package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"testing/fstest"
	"time"
)

// epoch is the earliest time that zip can hold.
var epoch = time.Date(1980, 1, 1, 0, 0, 0, 0, time.UTC)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatal("usage: archive FILE.zip|FILE.tar.gz DIR")
	}
	if err := pack(os.Args[1], os.DirFS(os.Args[2])); err != nil {
		log.Fatal(err)
	}
}

func pack(path string, dir fs.FS) error {
	files, err := anonymous(dir)
	if err != nil {
		return err
	}
	var out bytes.Buffer
	if filepath.Ext(path) == ".zip" {
		archive := zip.NewWriter(&out)
		err = errors.Join(archive.AddFS(files), archive.Close())
	} else {
		compressed := gzip.NewWriter(&out)
		archive := tar.NewWriter(compressed)
		err = errors.Join(archive.AddFS(files), archive.Close(), compressed.Close())
	}
	if err != nil {
		return err
	}
	return os.WriteFile(path, out.Bytes(), 0o644)
}

// anonymous keeps of each file only its name, its content and whether it runs.
func anonymous(dir fs.FS) (fs.FS, error) {
	entries, err := fs.ReadDir(dir, ".")
	files := fstest.MapFS{}
	for _, entry := range entries {
		info, statErr := entry.Info()
		data, readErr := fs.ReadFile(dir, entry.Name())
		if err := errors.Join(statErr, readErr); err != nil {
			return nil, err
		}
		file := &fstest.MapFile{Data: data, Mode: 0o644, ModTime: epoch}
		if info.Mode()&0o100 != 0 {
			file.Mode = 0o755
		}
		files[entry.Name()] = file
	}
	return files, err
}
