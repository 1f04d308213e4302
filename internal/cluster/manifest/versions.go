package manifest

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/kubernetes/pkg/api/legacyscheme"
)

// isCustom reports whether a kind is a custom resource, whose API group always has a dot.
func isCustom(kind schema.GroupVersionKind) bool {
	return strings.Contains(kind.Group, ".") && !legacyscheme.Scheme.IsGroupRegistered(kind.Group)
}

// kindNamed returns the entry of Kinds with the given kind's name, whatever the version. It returns nil if there
// is none, or if given is a custom resource.
func kindNamed(given schema.GroupVersionKind) *Kind {
	i := slices.IndexFunc(Kinds, func(k Kind) bool { return k.Kind == given.Kind })
	if i < 0 || isCustom(given) {
		return nil
	}
	return &Kinds[i]
}

// kindOf returns the Kind as which to read an object, or nil if the object does not bear on scheduling. It returns
// an error for a version that cannot be read, and for a likely typo of a known kind. strictness is Strict for a
// manifest, and Lenient for a snapshot.
func kindOf(given schema.GroupVersionKind, strictness Strictness) (*Kind, error) {
	kind := kindNamed(given)
	switch {
	case kind == nil:
		return nil, misspelling(given, strictness)
	case kind.onlyLive && strictness == Strict:
		// Only a snapshot needs this kind, so a manifest of it is ignored.
		return nil, nil
	case kind.GroupVersionKind == given:
		return kind, nil
	case kind.canRead(given) && (strictness == Lenient || kind.hasBetas):
		// A snapshot may have any version that can be converted. A manifest may have one only if clusters still serve
		// other versions of the kind (hasBetas).
		return kind, nil
	}
	cause := fmt.Sprintf("the apiVersion of a %s must be %s, not %s", given.Kind, kind.GroupVersion(), given.GroupVersion())
	if strictness == Strict {
		return nil, fmt.Errorf("%s; write it for that version", cause)
	}
	return nil, fmt.Errorf("%s; take such objects out, and if the cluster serves that version, add the output of: kubectl get %s -A -o yaml", cause, kind.fullName())
}

// canRead reports whether an object of the given version can be converted to the kind's own.
func (k *Kind) canRead(given schema.GroupVersionKind) bool {
	return given.Group == k.Group && (legacyscheme.Scheme.Recognizes(given) || slices.Contains(k.alike, given.Version))
}

// fullName returns the name, such as deployments.v1.apps, by which kubectl asks for this version of the kind.
func (k *Kind) fullName() string {
	if k.Group == "" {
		return k.Resource
	}
	return k.Resource + "." + k.Version + "." + k.Group
}

// read decodes an object of a version that kindOf has accepted, and returns it in the kind's own version.
func (k *Kind) read(data []byte, given schema.GroupVersionKind, strictness Strictness) (Object, error) {
	// A version in k.alike cannot be converted, but the fields that we use are the same. So decode it as the kind's own.
	if slices.Contains(k.alike, given.Version) {
		given = k.GroupVersionKind
	}
	blank, err := legacyscheme.Scheme.New(given)
	if err != nil {
		return nil, err
	}
	object := blank.(Object)
	if err := unmarshal(data, object, strictness); err != nil {
		return nil, err
	}
	if given == k.GroupVersionKind {
		return object, nil
	}
	return k.Convert(object)
}

// Convert converts an object of another version to the kind's own, as the API server would. It applies the old
// version's defaults first, so that the object keeps its meaning where versions differ: in policy/v1beta1 an empty
// selector selects no pod, and a beta's webhook fails open by default.
func (k *Kind) Convert(object Object) (Object, error) {
	legacyscheme.Scheme.Default(object)
	internal, err := legacyscheme.Scheme.ConvertToVersion(object, runtime.InternalGroupVersioner)
	if err != nil {
		return nil, err
	}
	converted, err := legacyscheme.Scheme.ConvertToVersion(internal, k.GroupVersion())
	if err != nil {
		return nil, err
	}
	return converted.(Object), nil
}

// misspelling returns an error for a likely typo of a known kind, which would otherwise be ignored.
func misspelling(given schema.GroupVersionKind, strictness Strictness) error {
	if isCustom(given) {
		return nil
	}
	if strings.ContainsFunc(given.Kind, func(r rune) bool { return r >= utf8.RuneSelf }) {
		return fmt.Errorf("the kind %+q has characters that are not ASCII; type it again", given.Kind)
	}
	// This is a kind that Kubernetes defines, or one of a group such as storage.k8s.io, whose newer kinds may be
	// unknown here.
	if strings.Contains(given.Group, ".") || legacyscheme.Scheme.Recognizes(given) {
		return nil
	}
	for _, k := range Kinds {
		// A kind that only a snapshot needs is ignored in a manifest, and so is a typo of it.
		isNeeded := !k.onlyLive || strictness == Lenient
		// Allow two wrong letters, but fewer in a short name: only one for Pod or Node.
		if isNeeded && levenshtein.ComputeDistance(strings.ToLower(given.Kind), strings.ToLower(k.Kind)) <= min(2, len(k.Kind)/3) {
			return fmt.Errorf("there is no kind %q; did you mean %s?", given.Kind, k.Kind)
		}
	}
	return nil
}
