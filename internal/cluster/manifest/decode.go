package manifest

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/yaml"

	"github.com/spreadpack/spreadpack/internal/scheduler/config"
)

// Strictness says whether an unknown field is an error.
type Strictness bool

// The two values of Strictness.
const (
	Strict  Strictness = true
	Lenient Strictness = false
)

// Item is one object of a file, as it was written: defaults are not applied, unless it had to be converted from
// another version. With Lenient an empty list is an item too, since it says that the cluster has none of a kind.
type Item struct {
	Kind string
	// Resource is the plural of the object's kind or the list's, if that is one of Kinds.
	Resource string
	// Object is nil for a list, and for a kind that does not bear on scheduling.
	Object Object
	// JSON is the object's text, if the file was read with Strict.
	JSON []byte

	clusterScoped bool
	file          *File
	document      int
	offset        int
}

// Wrap returns err with the item's place in its file.
func (i Item) Wrap(err error) error {
	return fmt.Errorf("%s, document %d, line %d: %w", i.file.Name, i.document, i.file.lineAt(i.offset), err)
}

// PutIn puts the object into the namespace, if it names none. It clears the namespace of a cluster-scoped object.
func (i Item) PutIn(namespace string) {
	if i.clusterScoped {
		i.Object.SetNamespace("")
	} else if i.Object.GetNamespace() == "" {
		i.Object.SetNamespace(namespace)
	}
}

// Objects returns the file's objects, with Lists flattened, or the first error,
// which names the document and line.
func (f File) Objects(strictness Strictness) ([]Item, error) {
	if f.IsPacked() {
		return nil, errPacked(f.Name)
	}
	return decodeEach(f.documents(), func(doc document) ([]Item, error) {
		return decoder{&f, strictness, doc}.decode()
	})
}

// decodeEach decodes the parts in parallel, and returns their items in order. If several parts fail, it returns the
// error of the earliest.
func decodeEach[Part document | span](parts []Part, decode func(Part) ([]Item, error)) ([]Item, error) {
	items, errs := make([][]Item, len(parts)), make([]error, len(parts))
	// failedAt is a part that has failed. Later parts are skipped, since their results would not be used.
	var failedAt atomic.Int64
	failedAt.Store(int64(len(parts)))
	workqueue.ParallelizeUntil(context.Background(), runtime.GOMAXPROCS(0), len(parts), func(i int) {
		if int64(i) > failedAt.Load() {
			return
		}
		items[i], errs[i] = decode(parts[i])
		if errs[i] != nil {
			failedAt.Store(int64(i))
		}
	})
	if err := cmp.Or(errs...); err != nil {
		return nil, err
	}
	return slices.Concat(items...), nil
}

// A decoder reads one document.
type decoder struct {
	*File
	strictness Strictness
	document
}

// at returns an empty Item at an offset of the file, for locating an object or an error.
func (d decoder) at(offset int) Item {
	return Item{file: d.File, document: d.number, offset: offset}
}

// errUncut says that a document is not a List that can be read one item at a time.
var errUncut = errors.New("uncut")

// decode returns the objects of one document. It first tries to cut the document into its objects and decode those
// one by one, which saves memory and gives exact lines. If that fails, it parses the document as a whole.
func (d decoder) decode() ([]Item, error) {
	if err := d.checkOneKind(); err != nil {
		return nil, err
	}
	// Helm puts a comment above each document, JSON too.
	d.start = d.firstContent(d.span)
	decodeInPieces := d.decodeYAMLList
	if text := bytes.TrimSpace(d.of(d.span)); bytes.HasPrefix(text, []byte("{")) || bytes.HasPrefix(text, []byte("[")) {
		decodeInPieces = d.decodeJSON
	}
	items, err := decodeInPieces()
	switch {
	case err == nil:
		return items, nil
	case errors.Is(err, errUncut):
		// The document is no List in block style, so it has no pieces.
		return d.decodeWhole()
	}
	// Decoding in pieces has failed, yet the whole may be good YAML: flow style, which looks like JSON, or items that
	// share anchors. If it is not, err has the better position.
	data, yamlErr := d.toJSON(d.span)
	if yamlErr != nil || d.hasSecondValue(d.span) {
		return nil, err
	}
	items, wholeErr := d.decodeObject(data, d.span, enclosure{})
	// If both attempts have failed, report the first error, unless it only said that the text is not JSON.
	if wholeErr == nil || errors.As(err, new(noJSON)) {
		return items, wholeErr
	}
	return nil, err
}

// decodeWhole converts the whole document from YAML at once, and decodes it as one object or List.
func (d decoder) decodeWhole() ([]Item, error) {
	data, err := d.toJSON(d.span)
	if err != nil || string(data) == "null" {
		return nil, err
	}
	if d.hasSecondValue(d.span) {
		return nil, d.at(d.start).Wrap(errors.New(`more text follows the object that starts here; put a line "---" between objects`))
	}
	return d.decodeObject(data, d.span, enclosure{})
}

// decodeJSON decodes a document that is a stream of JSON objects, Lists or arrays.
func (d decoder) decodeJSON() ([]Item, error) {
	objects, offset, err := d.jsonObjects(d.span)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("unexpected end of the JSON; the file may have been cut short")
	} else if err != nil && bytes.HasPrefix(d.Text[offset:], []byte("==== START logs")) {
		err = errors.New("this is from kubectl cluster-info dump, and has logs in it; run that with -A --output-directory FOLDER, and pass the folder")
	}
	if err != nil {
		return nil, d.at(offset).Wrap(err)
	}
	var all []Item
	for _, object := range objects {
		// A List is decoded item by item. Anything else is one piece, and so is a List with no items,
		// which decodeList must check. An empty array has no piece at all.
		pieces := []span{object.span}
		var in enclosure
		if isList(object.TypeMeta) && (len(object.items) > 0 || object.isArray) {
			pieces = object.items
			in = enclosure{TypeMeta: object.TypeMeta, depth: 1}
		}
		items, err := decodeEach(pieces, func(piece span) ([]Item, error) { return d.decodeObject(d.of(piece), piece, in) })
		if err != nil {
			return nil, err
		}
		all = append(all, items...)
	}
	return all, nil
}

// decodeYAMLList decodes a YAML List one item at a time. It returns errUncut if the document is not a List in
// block style.
func (d decoder) decodeYAMLList() ([]Item, error) {
	// rest is the document without its items. It is parsed only for the List's kind, within the usual limits.
	pieces, rest := d.yamlItems(d.span)
	if len(pieces) == 0 || len(rest) > maxPiece || config.CheckAliases(rest) != nil {
		return nil, errUncut
	}
	var list metav1.TypeMeta
	if err := yaml.Unmarshal(rest, &list); err != nil {
		return nil, errUncut
	}
	if list.Kind != "" && !isList(list) {
		return nil, errUncut
	}
	// kubectl prints the kind after the items, so a file that was cut short lacks it.
	if list.Kind == "" {
		return nil, d.at(d.end).Wrap(errors.New(`the list has no "kind: List"; the file may have been cut short`))
	}
	return decodeEach(pieces, func(piece span) ([]Item, error) {
		listOfOne, err := d.toJSON(piece)
		if err != nil {
			return nil, err
		}
		// The piece starts with "- ", so its JSON is an array of one object. Strip the brackets.
		return d.decodeObject(listOfOne[1:len(listOfOne)-1], piece, enclosure{TypeMeta: list, depth: 1})
	})
}

var yamlLine = regexp.MustCompile(`(?s)^yaml: (?:line (\d+): )?(.*)`)

// toJSON converts a span of YAML to JSON, within the limits on size and aliases. Its error names the line in the
// file.
func (d decoder) toJSON(s span) ([]byte, error) {
	if len(d.of(s)) > maxPiece {
		return nil, d.at(s.start).Wrap(errors.New("only a List as kubectl get prints it may be over the limit of 16 MiB"))
	}
	if err := config.CheckAliases(d.of(s)); err != nil {
		return nil, d.at(s.start).Wrap(err)
	}
	// The strict conversion would fail on a merge key whose fields are overridden.
	data, err := yaml.YAMLToJSON(d.of(s))
	if err == nil {
		return data, nil
	}
	// The parser counts lines from the start of the piece, and names none for the first.
	offset := s.start
	if match := yamlLine.FindStringSubmatch(err.Error()); match != nil {
		line, _ := strconv.Atoi(match[1])
		offset = d.startOfLine(s, line)
		err = errors.New(match[2])
	}
	return nil, d.at(offset).Wrap(err)
}
