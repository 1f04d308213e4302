// Package memory is a cluster with no sockets and no processes, so that it can run on the clock of
// testing/synctest. The scheduler and the controllers of Deployments, ReplicaSets and StatefulSets are real.
//
// The API server needs etcd, and so is replaced by API. That has versions, preconditions, watches and graceful
// deletion. It has no admission, validation, authorization, disruption budgets or garbage collection, so tests
// of those belong on the sandbox's real control plane.
package memory

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	authorizationv1 "k8s.io/api/authorization/v1"
	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/client-go/kubernetes/scheme"
)

// latency keeps a client that retries without a pause from stopping the clock.
const latency = time.Millisecond

var (
	paths = request.RequestInfoFactory{APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api")}
	kinds = sync.OnceValue(func() map[schema.GroupVersionResource]schema.GroupVersionKind {
		byResource := map[schema.GroupVersionResource]schema.GroupVersionKind{}
		for kind := range scheme.Scheme.AllKnownTypes() {
			resource, _ := meta.UnsafeGuessKindToResource(kind)
			byResource[resource] = kind
		}
		return byResource
	})
)

// An API answers the requests of Kubernetes' clients, as their transport.
type API struct {
	mutex sync.Mutex
	store
}

// NewAPI returns an API with no objects.
func NewAPI() *API {
	// The version 0 would mean "any", so the history starts with a change that no watch sees.
	return &API{store: store{objects: map[key]object{}, history: []change{{}}, changed: make(chan struct{})}}
}

// Parse says what a request asks for.
func Parse(r *http.Request) *request.RequestInfo {
	info, _ := paths.NewRequestInfo(r) // It fails only for paths that no client makes.
	return info
}

// RoundTrip implements http.RoundTripper.
func (a *API) RoundTrip(r *http.Request) (*http.Response, error) {
	select {
	case <-time.After(latency):
	case <-r.Context().Done():
		return nil, r.Context().Err()
	}
	info := Parse(r)
	if !info.IsResourceRequest {
		return answer(http.StatusOK, &metav1.Status{}), nil
	}
	kind, isServed := kinds()[schema.GroupVersionResource{Group: info.APIGroup, Version: info.APIVersion, Resource: info.Resource}]
	k := key{kind: kind, namespace: info.Namespace, name: info.Name}
	if kind.Kind == "Namespace" {
		k.namespace = ""
	}
	switch {
	case !isServed:
		return Failure(apierrors.NewNotFound(schema.GroupResource{Group: info.APIGroup, Resource: info.Resource}, "")), nil
	case info.Verb == "watch":
		events, err := a.watch(r, k)
		if err != nil {
			return Failure(err), nil
		}
		return response(http.StatusOK, events), nil
	}
	result, err := a.serve(r, info, k)
	if err != nil {
		return Failure(err), nil
	}
	return answer(http.StatusOK, result), nil
}

func (a *API) serve(r *http.Request, info *request.RequestInfo, k key) (runtime.Object, error) {
	body, err := io.ReadAll(cmp.Or(r.Body, io.ReadCloser(http.NoBody)))
	if err != nil {
		return nil, err
	}
	a.mutex.Lock()
	defer a.mutex.Unlock()
	switch info.Verb {
	case "get":
		return a.get(k)
	case "list":
		return a.listOf(r, k)
	case "patch":
		if body, err = a.patched(k, types.PatchType(r.Header.Get("Content-Type")), body); err != nil {
			return nil, err
		}
	}
	sent, _, err := scheme.Codecs.UniversalDeserializer().Decode(body, &k.kind, nil)
	if err != nil {
		return nil, err
	}
	switch sent := sent.(type) {
	case *metav1.DeleteOptions:
		return a.remove(k, sent, false)
	case *policyv1.Eviction:
		return a.remove(k, cmp.Or(sent.DeleteOptions, &metav1.DeleteOptions{}), true)
	case *v1.Binding:
		return a.bind(k, sent)
	case *authorizationv1.SelfSubjectAccessReview:
		sent.Status.Allowed = true
		return sent, nil
	}
	if info.Verb == "create" {
		return a.create(k, sent.(object))
	}
	return a.update(k, sent.(object), info.Subresource == "status", r.URL.Query().Has("dryRun"))
}

func (a *API) listOf(r *http.Request, all key) (runtime.Object, error) {
	matches, err := selectorOf(r.URL.Query())
	if err != nil {
		return nil, err
	}
	kind := all.kind.GroupVersion().WithKind(all.kind.Kind + "List")
	list, err := scheme.Scheme.New(kind)
	if err != nil {
		return nil, err
	}
	list.GetObjectKind().SetGroupVersionKind(kind)
	list.(metav1.ListInterface).SetResourceVersion(a.version())
	return list, meta.SetList(list, a.list(all, matches))
}

// patched returns the JSON that an object would have after a patch.
func (a *API) patched(k key, kind types.PatchType, patch []byte) ([]byte, error) {
	stored, err := a.get(k)
	if err != nil {
		return nil, err
	}
	original, err := json.Marshal(stored)
	switch {
	case err != nil:
		return nil, err
	case kind == types.StrategicMergePatchType:
		return strategicpatch.StrategicMergePatch(original, patch, stored)
	case kind == types.MergePatchType:
		return jsonpatch.MergePatch(original, patch)
	}
	return nil, apierrors.NewBadRequest("the patch type " + string(kind) + " is not served")
}

// Failure returns the answer with which an API server reports an error.
func Failure(err error) *http.Response {
	known := apierrors.NewInternalError(err)
	errors.As(err, &known)
	status := known.Status()
	status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
	return answer(int(status.Code), &status)
}

func answer(code int, o runtime.Object) *http.Response {
	body, _ := json.Marshal(o) // Kubernetes' own types always encode.
	return response(code, io.NopCloser(bytes.NewReader(body)))
}

func response(code int, body io.ReadCloser) *http.Response {
	return &http.Response{StatusCode: code, Header: http.Header{"Content-Type": {runtime.ContentTypeJSON}}, Body: body}
}
