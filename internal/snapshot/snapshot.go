// Package snapshot is a copy of a cluster, read from its API server or a file.
package snapshot

import (
	"cmp"
	"fmt"
	"reflect"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/kubernetes/pkg/api/legacyscheme"
)

// Object is any of the API objects that a snapshot holds.
type Object interface {
	metav1.Object
	runtime.Object
}

// Snapshot holds the objects that bear on scheduling, with API defaults applied.
type Snapshot struct {
	// Objects are in the order in which they were read.
	Objects []Object

	positions map[key]int
	// lacks says, by resource, why a kind's objects are not known.
	lacks map[string]string
}

type key struct {
	kind            reflect.Type
	namespace, name string
}

func newSnapshot() *Snapshot {
	return &Snapshot{positions: map[key]int{}, lacks: map[string]string{}}
}

// Add puts an object in, in place of any of the same kind and name.
func (s *Snapshot) Add(object Object) {
	legacyscheme.Scheme.Default(object)
	fillIn(object)
	if _, isPod := object.(*v1.Pod); isPod {
		object.SetResourceVersion("")
	} else if object.GetResourceVersion() == "" {
		object.SetResourceVersion("1")
	}
	k := keyOf(object)
	if i, known := s.positions[k]; known {
		s.Objects[i] = object
		return
	}
	s.positions[k] = len(s.Objects)
	s.Objects = append(s.Objects, object)
}

// fillIn gives an object that was written by hand what every real one has.
func fillIn(object Object) {
	uid := func(name string) types.UID { return types.UID(object.GetNamespace() + "/" + name) }
	owners := object.GetOwnerReferences()
	for i := range owners {
		owners[i].UID = cmp.Or(owners[i].UID, uid(owners[i].Name))
	}
	if object.GetUID() != "" {
		return
	}
	object.SetUID(uid(object.GetName()))
	if node, ok := object.(*v1.Node); ok {
		metav1.SetMetaDataLabel(&node.ObjectMeta, v1.LabelHostname, cmp.Or(node.Labels[v1.LabelHostname], node.Name))
		if _, given := node.Status.Allocatable[v1.ResourcePods]; !given && node.Status.Allocatable != nil {
			node.Status.Allocatable[v1.ResourcePods] = resource.MustParse(kubeletMaxPods)
		}
	}
}

// kubeletMaxPods is the kubelet's default.
const kubeletMaxPods = "110"

// Twin returns the snapshot's object of the same kind and name, or nil.
func (s *Snapshot) Twin(object Object) Object {
	if i, known := s.positions[keyOf(object)]; known {
		return s.Objects[i]
	}
	return nil
}

func keyOf(object Object) key {
	return key{reflect.TypeOf(object), object.GetNamespace(), object.GetName()}
}

// All returns the objects of one kind.
func All[T Object](s *Snapshot) (all []T) {
	for _, object := range s.Objects {
		if typed, ok := object.(T); ok {
			all = append(all, typed)
		}
	}
	return all
}

// Get returns one object, or nil.
func Get[T Object](s *Snapshot, namespace, name string) (object T) {
	if i, known := s.positions[key{reflect.TypeFor[T](), namespace, name}]; known {
		return s.Objects[i].(T)
	}
	return object
}

// Lacks returns why the snapshot says nothing of a resource, such as "leases",
// or "" if it does.
func (s *Snapshot) Lacks(plural string) string { return s.lacks[plural] }

// FromFile reads the output of kubectl get, in YAML or JSON.
func FromFile(file File) (*Snapshot, error) {
	// A newer cluster may have fields that this build does not know.
	items, err := file.Objects(Lenient)
	if err != nil {
		return nil, err
	}
	s, seen := newSnapshot(), map[string]bool{}
	for _, item := range items {
		if item.Object != nil {
			item.PutIn(metav1.NamespaceDefault)
			s.Add(item.Object)
			seen[item.Kind] = true
		}
	}
	for _, kind := range kinds {
		if !seen[kind.Kind] {
			s.lacks[kind.resource] = "the snapshot has no " + kind.resource
		}
	}
	if !seen["Node"] {
		return nil, fmt.Errorf("%s has no nodes; make a snapshot with: %s", file.Name, Command)
	}
	return s, nil
}

// Command makes a snapshot that serves most purposes.
const Command = "kubectl get nodes,pods,ns,deploy,rs,sts,leases,pv,pvc,sc,csinodes,limits,pc -A -o yaml"
