package manifest

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/workqueue"
)

// A Dump is what a file or a folder says of a cluster.
type Dump struct {
	Items    []Item
	IsFolder bool
	// These name a folder's files that were skipped, by their paths in it. Unopened ones are neither JSON nor YAML,
	// Foreign ones hold no Kubernetes object, and Kindless ones have metadata but do not say of what.
	Unopened, Foreign, Kindless []string
}

// ReadDump reads a file, stdin for "-", or the JSON and YAML files at any depth of a folder.
// A newer cluster may have fields that this build does not know, so it is lenient.
func ReadDump(path string, stdin io.Reader) (Dump, error) {
	if isFolder(path) {
		return readFolder(path)
	}
	file, err := ReadFile(path, stdin)
	if err != nil {
		return Dump{}, err
	}
	items, err := file.Objects(Lenient)
	return Dump{Items: items}, err
}

// readFolder reads the JSON and YAML files at any depth of a folder, and lists the files that it skips.
func readFolder(dir string) (Dump, error) {
	names, err := filesIn(dir, true)
	if err != nil {
		return Dump{}, err
	}
	if name := firstPacked(names); name != "" {
		return Dump{}, fmt.Errorf("%s is compressed; unpack it where it is, or move it out of the folder", filepath.Join(dir, name))
	}
	// A dump can have thousands of small files, each of which would keep only one core busy, so read them in
	// parallel.
	parts := make([]Dump, len(names))
	errs := make([]error, len(names))
	workqueue.ParallelizeUntil(context.Background(), runtime.GOMAXPROCS(0), len(names), func(i int) {
		parts[i], errs[i] = readFound(dir, names[i])
	})
	all := Dump{IsFolder: true}
	for _, part := range parts {
		all.Items = append(all.Items, part.Items...)
		all.Unopened = append(all.Unopened, part.Unopened...)
		all.Foreign = append(all.Foreign, part.Foreign...)
		all.Kindless = append(all.Kindless, part.Kindless...)
	}
	return all, cmp.Or(errs...)
}

// filesIn returns the paths of the files in dir, relative to dir and in lexical order. It enters subfolders only
// if recursive is true.
func filesIn(dir string, recursive bool) (names []string, err error) {
	err = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return fmt.Errorf("in %s: %w", dir, err)
		case !entry.IsDir():
			names = append(names, name)
		case name != "." && !recursive:
			return fs.SkipDir
		}
		return nil
	})
	return names, err
}

// firstPacked returns the first compressed manifest, such as pods.json.gz, that has no unpacked copy beside it, or
// "". Other compressed files, such as a dump's logs, are of no interest.
func firstPacked(names []string) string {
	present := sets.New(names...)
	for _, name := range names {
		ending := filepath.Ext(name)
		unpacked := strings.TrimSuffix(name, ending)
		if slices.Contains([]string{".gz", ".zip", ".bz2", ".xz", ".zst", ".7z"}, strings.ToLower(ending)) && isManifest(unpacked) && !present.Has(unpacked) {
			return name
		}
	}
	return ""
}

// readFound reads one file of a folder, and returns a Dump with either its objects or its name as a skipped file.
// A folder may hold any files, so one that cannot be parsed is an error only if it could hide an object that is
// needed.
func readFound(dir, name string) (Dump, error) {
	if !isManifest(name) {
		return Dump{Unopened: []string{name}}, nil
	}
	file, err := ReadFile(filepath.Join(dir, name), nil)
	if err != nil {
		return Dump{}, err
	}
	file.mayBeForeign = true
	items, err := file.Objects(Lenient)
	if err != nil && (file.IsPacked() || neededKind.Match(file.Text)) {
		return Dump{}, err
	}
	// A value that is no Kubernetes object gives an item with no Kind. An object of a kind that does not bear on
	// scheduling gives one with no Resource and no Object.
	foreign := slices.IndexFunc(items, func(item Item) bool { return item.Kind == "" })
	switch {
	case len(items) > 0 && foreign < 0:
		// All values are Kubernetes objects. Drop those that are not needed, since an item keeps its file's text in memory.
		return Dump{Items: slices.DeleteFunc(items, func(item Item) bool { return item.Resource == "" })}, nil
	case slices.ContainsFunc(items, func(item Item) bool { return item.Object != nil }):
		// The file also has objects that are needed, so the value with no kind is likely to be a broken one.
		return Dump{}, items[foreign].Wrap(errNoObject)
	case objectMetadata.Match(file.Text):
		// The text looks like objects from a cluster, but they do not say of what kind.
		return Dump{Kindless: []string{name}}, nil
	}
	return Dump{Foreign: []string{name}}, nil
}

var (
	// neededKind finds one of Kinds, or a list of it, in text that cannot be parsed.
	neededKind = regexp.MustCompile(`\bkind["']?\s*:\s*["']?(` + strings.Join(kindNames(), "|") + `)(List)?\b`)
	// objectMetadata finds what the API server gives every object.
	objectMetadata = regexp.MustCompile(`\bcreationTimestamp"?\s*:`)
)

func kindNames() (names []string) {
	for _, kind := range Kinds {
		names = append(names, kind.Kind)
	}
	return names
}
