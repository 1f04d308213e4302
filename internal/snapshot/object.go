package snapshot

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/kubernetes/pkg/api/legacyscheme"
	"k8s.io/utils/ptr"
	kjson "sigs.k8s.io/json"
)

func isList(t metav1.TypeMeta) bool { return strings.HasSuffix(t.Kind, "List") }

// decodeObject reads the JSON that source stands for. It takes the type of the
// enclosing list, since the items of a PodList do not name their own.
func (d decoder) decodeObject(data []byte, source span, list metav1.TypeMeta) ([]Item, error) {
	item, t := d.at(d.firstContent(source)), typeOf(data)
	t.APIVersion, t.Kind = cmp.Or(t.APIVersion, list.APIVersion), cmp.Or(t.Kind, strings.TrimSuffix(list.Kind, "List"))
	if t.Kind == "" || t.APIVersion == "" {
		return nil, item.Wrap(errors.New("this is no Kubernetes object: it needs an apiVersion and a kind"))
	}
	var nested struct{ Items []json.RawMessage }
	if isList(t) && json.Unmarshal(data, &nested) == nil {
		var all []Item
		for _, child := range nested.Items {
			items, err := d.decodeObject(child, span{item.offset, item.offset}, t)
			if err != nil {
				return nil, err
			}
			all = append(all, items...)
		}
		return all, nil
	}

	if item.Kind = t.Kind; d.strictness == Strict {
		item.JSON = data
	}
	given := t.GroupVersionKind()
	i := slices.IndexFunc(kinds, func(k kind) bool {
		// A custom resource's group always has a dot.
		return k.Kind == given.Kind && (k.Group == given.Group || !strings.Contains(given.Group, "."))
	})
	if meant := misspeltKind(given); i < 0 && meant != "" {
		return nil, item.Wrap(fmt.Errorf("there is no kind %q; did you mean %s?", given.Kind, meant))
	}
	// Clusters still serve the beta versions of the device kinds.
	if i < 0 || given.Group == resourcev1.GroupName && kinds[i].GroupVersionKind != given {
		return []Item{item}, nil
	}
	if kinds[i].GroupVersionKind != given {
		return nil, item.Wrap(fmt.Errorf("the apiVersion of a %s must be %s, not %s", t.Kind, kinds[i].GroupVersion(), t.APIVersion))
	}
	item.clusterScoped = kinds[i].clusterScoped
	var err error
	if item.Object, err = d.unmarshal(data, given); err != nil {
		if fault, found := d.locate(source, given); found {
			item.offset, err = fault.offset, fault.err
		}
		var named metav1.PartialObjectMetadata
		_ = json.Unmarshal(data, &named) // The name is only for the message.
		return nil, item.Wrap(fmt.Errorf("%s: %w", strings.TrimSpace(t.Kind+" "+named.Name), err))
	}
	if item.Object.GetName() == "" && item.Object.GetGenerateName() == "" {
		return nil, item.Wrap(fmt.Errorf("%s: metadata.name is missing", t.Kind))
	}
	trim(item.Object)
	return []Item{item}, nil
}

// misspeltKind returns the kind that was meant, which must not be passed over as
// if it were unrelated.
func misspeltKind(given schema.GroupVersionKind) string {
	if strings.Contains(given.Group, ".") || legacyscheme.Scheme.Recognizes(given) {
		return ""
	}
	for _, k := range kinds {
		if levenshtein.ComputeDistance(strings.ToLower(given.Kind), strings.ToLower(k.Kind)) <= min(2, len(k.Kind)/3) {
			return k.Kind
		}
	}
	return ""
}

func (d decoder) unmarshal(data []byte, kind schema.GroupVersionKind) (Object, error) {
	object, err := legacyscheme.Scheme.New(kind)
	if err != nil {
		return nil, err
	}
	unknown, err := kjson.UnmarshalStrict(data, object, kjson.DisallowUnknownFields)
	if err == nil && len(unknown) > 0 && d.strictness == Strict {
		err = unknownField{unknown[0]}
	}
	return object.(Object), err
}

type unknownField struct{ error }

// trim drops what is large and has no bearing on scheduling.
func trim(object Object) {
	object.SetManagedFields(nil)
	switch object := object.(type) {
	case *appsv1.Deployment, *appsv1.StatefulSet:
		// A simulated apply needs the last one.
		return
	case *appsv1.ReplicaSet:
		// A Deployment keeps ten past revisions, which can outweigh its pods.
		if ptr.Deref(object.Spec.Replicas, 1) == 0 {
			object.Spec.Template = v1.PodTemplateSpec{}
		}
	}
	delete(object.GetAnnotations(), v1.LastAppliedConfigAnnotation)
}
