package memory

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apiserver/pkg/storage/names"
	"k8s.io/kubernetes/pkg/api/legacyscheme"
	_ "k8s.io/kubernetes/pkg/apis/apps/install" // For the defaults of its kinds.
	_ "k8s.io/kubernetes/pkg/apis/core/install" // The same.
)

type object interface {
	runtime.Object
	metav1.Object
}

// A key names an object. Without a name, it stands for all objects of the kind in its namespace, or in all namespaces.
type key struct {
	kind            schema.GroupVersionKind
	namespace, name string
}

func (k key) resource() schema.GroupResource {
	return schema.GroupResource{Group: k.kind.Group, Resource: strings.ToLower(k.kind.Kind) + "s"}
}

func (k key) covers(other key) bool {
	return k.kind == other.kind && (k.namespace == "" || k.namespace == other.namespace)
}

// A change is one write. before is nil for a new object, and after is nil for one that is gone.
type change struct {
	key           key
	before, after object
}

// A store holds the objects. It never changes a stored object in place, and its caller holds the lock.
type store struct {
	objects map[key]object
	// history has every change. A resourceVersion is the length of the history at that time.
	history []change
	// changed is closed at each change, and then replaced.
	changed chan struct{}
}

func (s *store) version() string { return strconv.Itoa(len(s.history)) }

// commit stores an object, or removes the key's object if after is nil.
func (s *store) commit(k key, after object) {
	s.history = append(s.history, change{key: k, before: s.objects[k], after: after})
	if after == nil {
		delete(s.objects, k)
	} else {
		after.GetObjectKind().SetGroupVersionKind(k.kind)
		after.SetResourceVersion(s.version())
		s.objects[k] = after
	}
	close(s.changed)
	s.changed = make(chan struct{})
}

// get returns a copy.
func (s *store) get(k key) (object, error) {
	stored, found := s.objects[k]
	if !found {
		return nil, apierrors.NewNotFound(k.resource(), k.name)
	}
	return stored.DeepCopyObject().(object), nil
}

func (s *store) list(all key, matches func(object) bool) (items []runtime.Object) {
	keys := slices.DeleteFunc(slices.Collect(maps.Keys(s.objects)), func(k key) bool { return !all.covers(k) || !matches(s.objects[k]) })
	slices.SortFunc(keys, func(a, b key) int { return strings.Compare(a.namespace+"/"+a.name, b.namespace+"/"+b.name) })
	for _, k := range keys {
		items = append(items, s.objects[k])
	}
	return items
}

func (s *store) create(k key, fresh object) (object, error) {
	if fresh.GetName() == "" {
		fresh.SetName(names.SimpleNameGenerator.GenerateName(fresh.GetGenerateName()))
	}
	k.name = fresh.GetName()
	if s.objects[k] != nil {
		return nil, apierrors.NewAlreadyExists(k.resource(), k.name)
	}
	fresh.SetNamespace(k.namespace)
	fresh.SetUID(uuid.NewUUID())
	fresh.SetGeneration(1)
	fresh.SetCreationTimestamp(metav1.Now().Rfc3339Copy())
	legacyscheme.Scheme.Default(fresh)
	if pod, isPod := fresh.(*v1.Pod); isPod {
		pod.Status = v1.PodStatus{Phase: v1.PodPending}
	}
	s.commit(k, fresh)
	return fresh, nil
}

// update writes either the status of an object, or all else.
func (s *store) update(k key, sent object, isStatus, isDryRun bool) (object, error) {
	stored := s.objects[k]
	if stored == nil {
		return nil, apierrors.NewNotFound(k.resource(), k.name)
	}
	if err := checkPreconditions(k, stored, string(sent.GetUID()), sent.GetResourceVersion()); err != nil {
		return nil, err
	}
	legacyscheme.Scheme.Default(sent)
	next, statusFrom := sent, stored
	if isStatus {
		next, statusFrom = stored.DeepCopyObject().(object), sent
	}
	if status := field(next, "Status"); status.IsValid() {
		status.Set(field(statusFrom, "Status"))
	}
	next.GetObjectKind().SetGroupVersionKind(k.kind)
	next.SetResourceVersion(stored.GetResourceVersion())
	if spec := field(next, "Spec"); spec.IsValid() && !equality.Semantic.DeepEqual(spec.Interface(), field(stored, "Spec").Interface()) {
		next.SetGeneration(stored.GetGeneration() + 1)
	}
	// A write that changes nothing makes no event, or the controllers would never come to rest.
	if !isDryRun && !equality.Semantic.DeepEqual(next, stored) {
		s.commit(k, next)
	}
	return next, nil
}

func field(o object, name string) reflect.Value { return reflect.ValueOf(o).Elem().FieldByName(name) }

// checkPreconditions returns a Conflict if the UID or the version is set, and is not the stored one.
func checkPreconditions(k key, stored object, uid, version string) error {
	switch {
	case uid != "" && uid != string(stored.GetUID()):
		return apierrors.NewConflict(k.resource(), k.name, fmt.Errorf("the object no longer has the UID %s", uid))
	case version != "" && version != stored.GetResourceVersion():
		return apierrors.NewConflict(k.resource(), k.name, errors.New("the object has been modified"))
	}
	return nil
}
