package snapshot

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"regexp"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/kubernetes/pkg/api/legacyscheme"
	kjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"
)

// Strictness says whether an unknown field is an error.
type Strictness bool

// The two values of Strictness.
const (
	Strict  Strictness = true
	Lenient Strictness = false
)

// smallDocument is the size up to which a document may be parsed in one piece.
const smallDocument = 4 << 20

// Item is one object of a file, as it was written: defaults are not applied.
type Item struct {
	Kind string
	// Object is nil for a kind that does not bear on scheduling.
	Object Object

	file     File
	document int
	offset   int
}

// Wrap returns err with the item's place in its file.
func (i Item) Wrap(err error) error {
	return fmt.Errorf("%s, document %d, line %d: %w", i.file.Name, i.document, i.file.lineAt(i.offset), err)
}

// Objects yields the file's objects, with Lists flattened. It ends at the first
// error, which names the document and line.
func (f File) Objects(strictness Strictness) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) {
		for i, document := range f.documents() {
			d := decoder{File: f, strictness: strictness, document: i + 1}
			items, err := d.decodeDocument(document)
			if err != nil {
				yield(Item{}, err)
				return
			}
			for _, item := range items {
				if !yield(item, nil) {
					return
				}
			}
		}
	}
}

type decoder struct {
	File
	strictness Strictness
	document   int
	items      []Item
}

func (d *decoder) at(offset int) Item {
	return Item{file: d.File, document: d.document, offset: offset}
}

func (d *decoder) decodeDocument(document span) ([]Item, error) {
	if offset, found := d.secondObject(document); found {
		return nil, d.at(offset).Wrap(errors.New(`a second "kind" in one document would hide the first; put a line "---" between the objects`))
	}
	decodeLists := d.decodeYAMLList
	if bytes.HasPrefix(bytes.TrimSpace(d.of(document)), []byte("{")) {
		decodeLists = d.decodeJSON
	}
	done, err := decodeLists(document)
	if done && err == nil {
		return d.items, nil
	}
	// What cannot be cut up may still be good YAML: flow style, or items that
	// share anchors. If it is not, the first error has the better position.
	if err != nil && len(d.of(document)) > smallDocument {
		return nil, err
	}
	d.items = nil
	data, wholeErr := d.toJSON(document)
	if wholeErr == nil && string(data) != "null" {
		wholeErr = d.decodeObject(data, d.firstContent(document), metav1.TypeMeta{})
	}
	if wholeErr != nil {
		return nil, cmp.Or(err, wholeErr)
	}
	return d.items, nil
}

func (d *decoder) firstContent(document span) int {
	for at, line := range d.lines(document) {
		if !isBlank(line) {
			return at.start
		}
	}
	return document.start
}

func (d *decoder) decodeJSON(document span) (done bool, err error) {
	objects, reached, err := d.jsonObjects(document)
	if err != nil {
		// The decoder's offsets count from the value that it was reading.
		var syntax *json.SyntaxError
		if len(objects) == 1 && errors.As(json.Unmarshal(d.of(document), &struct{}{}), &syntax) {
			reached, err = document.start+int(syntax.Offset), syntax
		}
		return true, d.at(min(reached, document.end)).Wrap(err)
	}
	for _, object := range objects {
		items, list := object.items, object.TypeMeta
		if !isList(list) {
			items, list = []span{object.span}, metav1.TypeMeta{}
		}
		for _, item := range items {
			if err := d.decodeObject(d.of(item), item.start, list); err != nil {
				return true, err
			}
		}
	}
	return true, nil
}

func (d *decoder) decodeYAMLList(document span) (done bool, err error) {
	items, rest := d.yamlItems(document)
	var list metav1.TypeMeta
	if len(items) == 0 || yaml.Unmarshal(rest, &list) != nil || !isList(list) && list.Kind != "" {
		return false, nil //nolint:nilerr // Parsing the whole document reports it, with the right line.
	}
	if list.Kind == "" {
		return true, d.at(document.end).Wrap(errors.New(`the list has no "kind: List"; the file may have been cut short`))
	}
	for _, item := range items {
		data, err := d.toJSON(item)
		if err != nil {
			return true, err
		}
		if err := d.decodeObject(data[1:len(data)-1], item.start, list); err != nil {
			return true, err
		}
	}
	return true, nil
}

var yamlLine = regexp.MustCompile(`(?s)^yaml: line (\d+): (.*)`)

func (d *decoder) toJSON(s span) ([]byte, error) {
	// The strict conversion would refuse a merge key whose fields are overridden.
	data, err := yaml.YAMLToJSON(d.of(s))
	if err == nil {
		return data, nil
	}
	// The parser counts lines from the start of the piece.
	offset := s.start
	if match := yamlLine.FindStringSubmatch(err.Error()); match != nil {
		line, _ := strconv.Atoi(match[1])
		for at := range d.lines(s) {
			if offset, line = at.start, line-1; line == 0 {
				break
			}
		}
		err = errors.New(match[2])
	}
	return nil, d.at(offset).Wrap(err)
}

func isList(t metav1.TypeMeta) bool { return strings.HasSuffix(t.Kind, "List") }

// decodeObject takes the type of the enclosing list, since the items of a
// PodList, unlike those of a List, do not name their own.
func (d *decoder) decodeObject(data []byte, offset int, list metav1.TypeMeta) error {
	item := d.at(offset)
	head := struct {
		metav1.TypeMeta
		Items json.RawMessage `json:"items"`
	}{TypeMeta: metav1.TypeMeta{APIVersion: list.APIVersion, Kind: strings.TrimSuffix(list.Kind, "List")}}
	if kjson.UnmarshalCaseSensitivePreserveInts(data, &head) != nil || head.Kind == "" || head.APIVersion == "" {
		return item.Wrap(errors.New("this is no Kubernetes object: it needs an apiVersion and a kind"))
	}
	var children []json.RawMessage
	if isList(head.TypeMeta) && json.Unmarshal(head.Items, &children) == nil {
		for _, child := range children {
			if err := d.decodeObject(child, offset, head.TypeMeta); err != nil {
				return err
			}
		}
		return nil
	}

	item.Kind = head.Kind
	var err error
	if item.Object, err = d.typed(data, head.TypeMeta); err != nil {
		return item.Wrap(err)
	}
	d.items = append(d.items, item)
	return nil
}

func (d *decoder) typed(data []byte, t metav1.TypeMeta) (Object, error) {
	given := t.GroupVersionKind()
	i := slices.IndexFunc(kinds, func(k kind) bool {
		// A custom resource's group always has a dot.
		return k.Kind == given.Kind && (k.Group == given.Group || !strings.Contains(given.Group, "."))
	})
	if i < 0 {
		return nil, nil
	}
	if kinds[i].GroupVersionKind != given {
		return nil, fmt.Errorf("the apiVersion of a %s must be %s, not %s", t.Kind, kinds[i].GroupVersion(), t.APIVersion)
	}
	blank, err := legacyscheme.Scheme.New(given)
	if err != nil {
		return nil, err
	}
	object := blank.(Object)
	unknown, err := kjson.UnmarshalStrict(data, object, kjson.DisallowUnknownFields)
	if err == nil && d.strictness == Strict {
		err = errors.Join(unknown...)
	}
	if err == nil && object.GetName() == "" && object.GetGenerateName() == "" {
		err = errors.New("metadata.name is missing")
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", strings.TrimSpace(t.Kind+" "+object.GetName()), err)
	}
	return object, nil
}
