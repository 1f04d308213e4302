package snapshot

import (
	"context"
	"errors"
	"fmt"
	"path"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes/scheme"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/pager"

	"github.com/spreadpack/spreadpack/internal/cluster/manifest"
	"github.com/spreadpack/spreadpack/internal/cluster/workload"
)

var (
	// essential is the resources that every command needs.
	essential = sets.New("nodes", "pods")
	// unlisted is the resources that matter only in manifests, and are not read from a cluster.
	unlisted = sets.New("jobs")
	// selectors limit what is listed.
	selectors = map[string]string{"configmaps": workload.InstallSelector, "mutatingadmissionpolicies": workload.InstallSelector}
)

// DefaultPageSize is kubectl's.
const DefaultPageSize = 500

// FromCluster lists a cluster's objects, all at once if pageSize is 0, and calls progress as it goes. Only
// nodes and pods must be readable; Lacks reports the other kinds that are not.
func FromCluster(ctx context.Context, config *rest.Config, pageSize int64, progress func(string)) (*Snapshot, error) {
	client, err := newClient(config)
	if err != nil {
		return nil, err
	}
	return gather(func(kind manifest.Kind, soFar int) ([]manifest.Object, error) {
		return inServedVersion(kind, func(served manifest.Kind) ([]manifest.Object, error) {
			objects, err := list(ctx, client, served, pageSize, func(n int) {
				progress(fmt.Sprintf("Listing %s: %d objects so far", kind.Resource, soFar+n))
			})
			for i := 0; i < len(objects) && err == nil; i++ {
				objects[i], err = convert(objects[i], served, kind)
			}
			return objects, err
		})
	})
}

func newClient(config *rest.Config) (rest.Interface, error) {
	config = rest.CopyConfig(config)
	config.ContentType = runtime.ContentTypeProtobuf
	config.QPS = -1
	client, err := corev1.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	return client.RESTClient(), nil
}

// gather calls read for each kind, and makes a snapshot of the objects, to which it adds no defaults. soFar is how
// many objects have been read before. A kind that the user is forbidden to list is recorded as lacking. For nodes
// and pods, which are essential, that is an error.
func gather(read func(kind manifest.Kind, soFar int) ([]manifest.Object, error)) (*Snapshot, error) {
	var all []manifest.Object
	var denied error
	lacks := map[string]string{}
	served := sets.New[string]()
	for _, kind := range manifest.Kinds {
		if unlisted.Has(kind.Resource) {
			continue
		}
		objects, err := read(kind, len(all))
		all = append(all, objects...)
		switch {
		case apierrors.IsForbidden(err):
			lacks[kind.Resource] = fmt.Sprintf("you lack the permission to list %s (API group %q) cluster-wide", kind.Resource, kind.Group)
			if essential.Has(kind.Resource) {
				denied = errors.Join(denied, errors.New(lacks[kind.Resource]+"; ask for it, or for a --snapshot"))
			}
		case apierrors.IsNotFound(err) && !essential.Has(kind.Resource):
			// A cluster has none of a kind that it does not serve.
		case err != nil:
			return nil, errors.Join(denied, fmt.Errorf("listing %s: %w", kind.Resource, err))
		default:
			served.Insert(kind.Resource)
		}
	}
	if denied != nil {
		return nil, denied
	}
	s := newSnapshot(all, lacks)
	s.served = served
	return s, nil
}

// inServedVersion calls read for a kind. If the cluster does not serve that version and the kind has a beta, it
// calls read again for the beta.
func inServedVersion[T any](kind manifest.Kind, read func(served manifest.Kind) (T, error)) (T, error) {
	result, err := read(kind)
	if !apierrors.IsNotFound(err) || kind.Beta == "" {
		return result, err
	}
	kind.Version = kind.Beta
	return read(kind)
}

// convert converts an object from the served version to the wanted one, if they differ, and fills in its defaults.
func convert(object manifest.Object, served, wanted manifest.Kind) (_ manifest.Object, err error) {
	if served.Version != wanted.Version {
		object, err = wanted.Convert(object)
		if err != nil {
			return nil, err
		}
	}
	Complete(object)
	return object, nil
}

// request returns the request that lists or watches a kind in all namespaces.
func request(client rest.Interface, kind manifest.Kind, options metav1.ListOptions) *rest.Request {
	options.LabelSelector = selectors[kind.Resource]
	prefix := dynamic.LegacyAPIPathResolverFunc(kind.GroupVersionKind)
	return client.Get().AbsPath(path.Join(prefix, kind.Group, kind.Version, kind.Resource)).VersionedParams(&options, scheme.ParameterCodec)
}

// list reads all objects of a kind page by page, and calls progress before each page. It trims each page as it
// comes, to save memory.
func list(ctx context.Context, client rest.Interface, kind manifest.Kind, pageSize int64, progress func(listed int)) ([]manifest.Object, error) {
	listed := 0
	// If a continue token expires, the pager starts again with one request for all.
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		progress(listed)
		page, err := request(client, kind, options).Do(ctx).Get()
		if err != nil {
			return nil, err
		}
		listed += meta.LenList(page)
		return page, meta.EachListItem(page, func(item runtime.Object) error {
			manifest.Trim(item.(manifest.Object))
			return nil
		})
	})
	pages.PageSize = pageSize
	whole, _, err := pages.List(ctx, metav1.ListOptions{})
	return Items(whole, err)
}

// Items takes the answer to a List request, and returns its objects.
func Items(list runtime.Object, err error) (objects []manifest.Object, _ error) {
	if err != nil {
		return nil, err
	}
	err = meta.EachListItem(list, func(item runtime.Object) error {
		objects = append(objects, item.(manifest.Object))
		return nil
	})
	return objects, err
}
