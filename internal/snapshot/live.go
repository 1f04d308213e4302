package snapshot

import (
	"context"
	"errors"
	"fmt"
	"path"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/pager"
)

// FromCluster lists a cluster's objects, and calls progress as it goes. Only
// nodes and pods must be readable; Lacks reports the other kinds that are not.
func FromCluster(ctx context.Context, config *rest.Config, progress func(string)) (*Snapshot, error) {
	config = rest.CopyConfig(config)
	config.ContentType, config.QPS = runtime.ContentTypeProtobuf, -1
	client, err := corev1.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	s := newSnapshot()
	var denied error
	for _, kind := range kinds {
		if kind.unlisted {
			continue
		}
		err := kind.list(ctx, client.RESTClient(), func(object Object) {
			s.Add(object)
			progress(fmt.Sprintf("Listing %s: %d objects so far", kind.resource, len(s.Objects)))
		})
		switch {
		case apierrors.IsForbidden(err):
			s.lacks[kind.resource] = fmt.Sprintf("you lack the permission to list %s (API group %q) cluster-wide", kind.resource, kind.Group)
			if kind.essential {
				denied = errors.Join(denied, errors.New(s.lacks[kind.resource]+"; ask for it, or for a --snapshot"))
			}
		case apierrors.IsNotFound(err) && !kind.essential:
			// A cluster has none of a kind that it does not serve.
		case err != nil:
			return nil, errors.Join(denied, fmt.Errorf("listing %s: %w", kind.resource, err))
		}
	}
	if denied != nil {
		return nil, denied
	}
	return s, nil
}

func (k kind) list(ctx context.Context, client rest.Interface, add func(Object)) error {
	prefix := "/apis"
	if k.Group == "" {
		prefix = "/api"
	}
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return client.Get().AbsPath(path.Join(prefix, k.Group, k.Version, k.resource)).VersionedParams(&options, scheme.ParameterCodec).Do(ctx).Get()
	})
	return pages.EachListItem(ctx, metav1.ListOptions{LabelSelector: k.selector}, func(item runtime.Object) error {
		object, ok := item.(Object)
		if !ok {
			return fmt.Errorf("the server sent a %T", item)
		}
		trim(object)
		add(object)
		return nil
	})
}
