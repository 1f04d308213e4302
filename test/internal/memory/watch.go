package memory

import (
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strconv"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
)

// selectorOf returns the test that a list or a watch asks for. No nil object passes it.
func selectorOf(query url.Values) (func(object) bool, error) {
	byLabels, err := labels.Parse(query.Get("labelSelector"))
	if err != nil {
		return nil, err
	}
	byFields, err := fields.ParseSelector(query.Get("fieldSelector"))
	return func(o object) bool {
		return o != nil && byLabels.Matches(labels.Set(o.GetLabels())) && byFields.Matches(fieldsOf(o))
	}, err
}

func fieldsOf(o object) fields.Set {
	set := fields.Set{"metadata.namespace": o.GetNamespace(), "metadata.name": o.GetName()}
	if pod, isPod := o.(*v1.Pod); isPod {
		set["spec.nodeName"] = pod.Spec.NodeName
		set["status.phase"] = string(pod.Status.Phase)
	}
	return set
}

// watch streams the changes after the request's resourceVersion, until the request ends.
func (a *API) watch(r *http.Request, all key) (io.ReadCloser, error) {
	query := r.URL.Query()
	matches, err := selectorOf(query)
	if err != nil {
		return nil, err
	}
	seen, err := strconv.Atoi(query.Get("resourceVersion"))
	if err != nil || query.Has("sendInitialEvents") {
		// An informer then lists first.
		return nil, apierrors.NewBadRequest("a watch must start at the version of a list")
	}
	reader, writer := io.Pipe()
	go func() {
		defer writer.Close()
		for {
			a.mutex.Lock()
			history, changed := a.history, a.changed
			a.mutex.Unlock()
			for ; seen < len(history); seen++ {
				event := eventOf(history[seen], seen+1, all, matches)
				if event != nil && json.NewEncoder(writer).Encode(event) != nil {
					return
				}
			}
			select {
			case <-changed:
			case <-r.Context().Done():
				return
			}
		}
	}()
	return reader, nil
}

// eventOf returns a change as one watch sees it, or nil. To a watch, an object that stops matching is deleted.
func eventOf(c change, version int, all key, matches func(object) bool) *metav1.WatchEvent {
	if !all.covers(c.key) {
		return nil
	}
	event := func(kind watch.EventType, o object) *metav1.WatchEvent {
		return &metav1.WatchEvent{Type: string(kind), Object: runtime.RawExtension{Object: o}}
	}
	switch matchedBefore, matchesNow := matches(c.before), matches(c.after); {
	case matchedBefore && matchesNow:
		return event(watch.Modified, c.after)
	case matchesNow:
		return event(watch.Added, c.after)
	case matchedBefore:
		last := c.before.DeepCopyObject().(object)
		last.SetResourceVersion(strconv.Itoa(version))
		return event(watch.Deleted, last)
	}
	return nil
}
