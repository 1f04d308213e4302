package snapshot

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/spreadpack/spreadpack/internal/cluster/manifest"
	"github.com/spreadpack/spreadpack/internal/phrase"
)

// FromFiles reads files and folders of YAML or JSON as one cluster. The path "-" is stdin. It returns an error if
// they have no node.
func FromFiles(paths []string, stdin io.Reader) (*Snapshot, error) {
	var items []manifest.Item
	var notes []string
	var hasFolder bool
	for _, path := range paths {
		dump, err := manifest.ReadDump(path, stdin)
		if err != nil {
			return nil, err
		}
		items = append(items, dump.Items...)
		notes = append(notes, notesOnSkipped(path, dump)...)
		hasFolder = hasFolder || dump.IsFolder
	}
	s := Of(distinct(items)...)
	s.Notes = notes
	if !slices.ContainsFunc(s.objects, is[*v1.Node]) {
		return nil, s.refusal("the snapshot has no nodes")
	}
	if hasFolder {
		s.noteNamespaces()
	}
	// A kind with no object and no empty list was not saved, which differs from the cluster having none.
	listed := sets.New[string]()
	for _, item := range items {
		listed.Insert(item.Resource)
	}
	for _, kind := range manifest.Kinds {
		if !listed.Has(kind.Resource) {
			s.lacks[kind.Resource] = "the snapshot has no " + kind.Resource
		}
	}
	return s, nil
}

// CheckPods returns an error for files with no pods, in which any node would seem to be spare.
func (s *Snapshot) CheckPods() error {
	if s.served != nil || slices.ContainsFunc(s.objects, is[*v1.Pod]) {
		return nil
	}
	return s.refusal("the snapshot has no pods, so every node would count as empty")
}

// refusal returns the error for files that cannot serve as a snapshot. It includes the notes, since what is
// missing may be in a file that was skipped.
func (s *Snapshot) refusal(cause string) error {
	message := fmt.Sprintf("%s; pass --snapshot once for each of its files, or make a whole one with: %s", cause, Command)
	return errors.New(strings.Join(slices.Concat([]string{message}, s.Notes), "\n"))
}

func is[T manifest.Object](object manifest.Object) bool {
	_, is := object.(T)
	return is
}

// distinct returns the items' objects without duplicates. Of several with one kind, namespace and name, the last
// that was read wins. An object with no namespace is put into the default one.
func distinct(items []manifest.Item) (objects []manifest.Object) {
	type identity struct{ kind, namespace, name string }
	places := map[identity]int{}
	for _, item := range items {
		if item.Object == nil {
			continue
		}
		item.PutIn(metav1.NamespaceDefault)
		id := identity{item.Kind, item.Object.GetNamespace(), item.Object.GetName()}
		if place, isKnown := places[id]; isKnown {
			objects[place] = item.Object
		} else {
			places[id] = len(objects)
			objects = append(objects, item.Object)
		}
	}
	return objects
}

func notesOnSkipped(folder string, dump manifest.Dump) (notes []string) {
	skipped := func(files []string, why string) {
		if len(files) > 0 {
			notes = append(notes, fmt.Sprintf("Skipped %s in %s %s: %s.", phrase.Count(len(files), "file"), folder, why, phrase.List(files)))
		}
	}
	skipped(dump.Kindless, "whose objects name no kind, so that they cannot be counted")
	skipped(dump.Foreign, "with no Kubernetes object")
	if len(dump.Unopened) > 0 {
		notes = append(notes, fmt.Sprintf("Skipped %s in %s with no ending .json, .yaml or .yml, such as %s.", phrase.Count(len(dump.Unopened), "file"), folder, dump.Unopened[0]))
	}
	return notes
}

// noteNamespaces notes which namespaces have pods, and that others may be missing. The tools that write folders
// take only some namespaces by default, and a folder does not say whether its tool did.
func (s *Snapshot) noteNamespaces() {
	namespaces := sets.New[string]()
	for _, object := range s.objects {
		if is[*v1.Pod](object) {
			namespaces.Insert(object.GetNamespace())
		}
	}
	if len(namespaces) > 0 {
		note := fmt.Sprintf("The snapshot has pods in the %s. If the cluster has others, its nodes are fuller than they seem: "+
			"must-gather leaves out your own namespaces, and so does cluster-info dump without -A.", phrase.Named("namespace", sets.List(namespaces)))
		s.Notes = slices.Insert(s.Notes, 0, note)
		s.MayLackPods = true
	}
}
