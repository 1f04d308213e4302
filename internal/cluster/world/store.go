package world

import (
	"reflect"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spreadpack/spreadpack/internal/cluster/manifest"
	"github.com/spreadpack/spreadpack/internal/cluster/workload"
)

// store holds all objects. Each keeps the place that its name first got, so that
// every listing has the same order in every run, and after a rollback.
type store struct {
	shelves map[reflect.Type]*shelf
	// places has the positions on the shelf where each workload's pods are, or have been.
	places map[workload.ID][]int
	// listed has each entry of places, so that none is added twice.
	listed map[placeOf]bool
}

// A placeOf is a position on the shelf of pods that one of a workload's pods has had.
type placeOf struct {
	workload workload.ID
	place    int
}

// A shelf holds the objects of one kind, with nil for those that are gone.
type shelf struct {
	objects []manifest.Object
	places  map[name]int
}

type name struct{ namespace, name string }

// shelf returns the shelf of a kind, which it adds if there is none yet.
func (s *store) shelf(kind reflect.Type) *shelf {
	if s.shelves[kind] == nil {
		s.shelves[kind] = &shelf{places: map[name]int{}}
	}
	return s.shelves[kind]
}

func (s *store) get(kind reflect.Type, n name) manifest.Object {
	if place, known := s.shelf(kind).places[n]; known {
		return s.shelf(kind).objects[place]
	}
	return nil
}

// set stores object, or deletes the entry if object is nil. like gives the entry's kind and name, which a nil could not.
func (s *store) set(like, object manifest.Object) {
	ofKind := s.shelf(reflect.TypeOf(like))
	n := name{like.GetNamespace(), like.GetName()}
	// A place is a position in ofKind.objects. A name keeps its place even after a deletion.
	place, known := ofKind.places[n]
	if !known {
		place = len(ofKind.objects)
		ofKind.places[n] = place
		ofKind.objects = append(ofKind.objects, nil)
	}
	ofKind.objects[place] = object
	// s.places lets a workload's pods be found without a search. It lists each place once, and never drops one.
	if pod, isPod := object.(*v1.Pod); isPod {
		if at := (placeOf{workload.Of(pod), place}); !s.listed[at] {
			s.listed[at] = true
			s.places[at.workload] = append(s.places[at.workload], place)
		}
	}
}

// Get returns one object, or nil. Like all that a World returns, it must not be changed.
func Get[T manifest.Object](w *World, namespace, objectName string) T {
	object, _ := w.store.get(reflect.TypeFor[T](), name{namespace, objectName}).(T)
	return object
}

// All returns the objects of one kind.
func All[T manifest.Object](w *World) []T {
	var all []T
	for _, object := range w.store.shelf(reflect.TypeFor[T]()).objects {
		if object != nil {
			all = append(all, object.(T))
		}
	}
	return all
}

// Stored returns the object of the same kind and name, or nil.
func (w *World) Stored(object manifest.Object) manifest.Object {
	return w.store.get(reflect.TypeOf(object), name{object.GetNamespace(), object.GetName()})
}

// PodsOf returns a workload's pods.
func (w *World) PodsOf(id workload.ID) []*v1.Pod {
	var pods []*v1.Pod
	all := w.store.shelf(reflect.TypeFor[*v1.Pod]()).objects
	for _, place := range w.store.places[id] {
		// The pod at a place may be gone, or another workload's pod may have taken its name.
		if pod, exists := all[place].(*v1.Pod); exists && workload.Of(pod) == id {
			pods = append(pods, pod)
		}
	}
	return pods
}

// ControllerOf returns a Deployment or StatefulSet, or nil.
func (w *World) ControllerOf(id workload.ID) manifest.Object {
	meta := metav1.ObjectMeta{Namespace: id.Namespace, Name: id.Name}
	switch id.Kind {
	case workload.Deployment:
		return w.Stored(&appsv1.Deployment{ObjectMeta: meta})
	case workload.StatefulSet:
		return w.Stored(&appsv1.StatefulSet{ObjectMeta: meta})
	}
	return nil
}
