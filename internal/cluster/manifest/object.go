package manifest

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
)

// isList reports whether the type is a list of objects, such as List or PodList. A custom resource may only be
// named like one, so of those only Argo's RolloutList counts.
func isList(t metav1.TypeMeta) bool {
	return strings.HasSuffix(t.Kind, "List") && (!isCustom(t.GroupVersionKind()) || t.Kind == argoRollout.Kind+"List")
}

// An enclosure is the Lists that an object is in.
type enclosure struct {
	// TypeMeta is the innermost one's. The items of a PodList do not name their own.
	metav1.TypeMeta
	depth int
}

var errNoObject = errors.New("this is no Kubernetes object: it needs an apiVersion and a kind")

// foreign handles a value that is no Kubernetes object. In a file that was found in a folder, it returns an item
// with no kind, for readFound to judge. In a file that the user has named, it returns why as an error.
func (d decoder) foreign(at Item, why error) ([]Item, error) {
	if d.mayBeForeign {
		return []Item{at}, nil
	}
	return nil, at.Wrap(why)
}

// decodeObject decodes one object, or all the objects of a List. data is the text at source, converted to JSON,
// and in is the List that it stands in, if any. An object of a kind that does not bear on scheduling gives an Item
// with no Object.
func (d decoder) decodeObject(data []byte, source span, in enclosure) ([]Item, error) {
	item := d.at(d.firstContent(source))
	typeMeta := typeOf(data)
	// The items of a typed list, such as a PodList, take their type from the list.
	typeMeta.APIVersion = cmp.Or(typeMeta.APIVersion, in.APIVersion)
	typeMeta.Kind = cmp.Or(typeMeta.Kind, strings.TrimSuffix(in.Kind, "List"))
	switch {
	case isList(typeMeta) || bytes.HasPrefix(data, []byte("[")):
		return d.decodeList(data, item, enclosure{typeMeta, in.depth + 1})
	case bytes.Contains(data, []byte(`"Pulled":`)) && typeMeta == metav1.TypeMeta{}:
		// Helm prints this above the manifests of a chart from a registry.
		return nil, nil
	case typeMeta.Kind == "" || typeMeta.APIVersion == "":
		// This is no Kubernetes object, which is an error here unless the file was merely found in a folder.
		return d.foreign(item, errNoObject)
	}

	item.Kind = typeMeta.Kind
	if d.strictness == Strict {
		item.JSON, _ = jsontext.AppendFormat(nil, data, asKubectl...) // This copies data, which is known to be valid JSON.
	}
	kind, err := kindOf(typeMeta.GroupVersionKind(), d.strictness)
	if err != nil {
		return nil, item.Wrap(err)
	}
	if kind != nil {
		item.clusterScoped = kind.ClusterScoped
		item.Resource = kind.Resource
		item.Object, err = kind.read(data, typeMeta.GroupVersionKind(), d.strictness)
	} else if typeMeta == argoRollout && d.strictness == Strict {
		// An Argo Rollout in a manifest is read as a Deployment.
		item.Object, err = readRollout(data)
	}
	if err != nil {
		var named metav1.PartialObjectMetadata
		_ = unmarshal(data, &named, Lenient) // The name is only for the message.
		item.offset, err = d.locate(source, err)
		return nil, item.Wrap(fmt.Errorf("%s: %w", strings.TrimSpace(typeMeta.Kind+" "+named.Name), err))
	}
	if item.Object == nil {
		return []Item{item}, nil
	}
	if item.Object.GetName() == "" && item.Object.GetGenerateName() == "" {
		return nil, item.Wrap(fmt.Errorf("%s: metadata.name is missing", typeMeta.Kind))
	}
	Trim(item.Object)
	return []Item{item}, nil
}

// decodeList decodes the objects of an array, or of a List that could not be cut into its items. at is where that
// stands in the file, and is the place given for all its objects. in has its own type and depth.
func (d decoder) decodeList(data []byte, at Item, in enclosure) ([]Item, error) {
	if in.depth > maxListDepth {
		return nil, at.Wrap(fmt.Errorf("its lists are nested over the limit of %d deep", maxListDepth))
	}
	var list struct {
		metav1.TypeMeta
		Items []jsontext.Value          `json:"items"`
		Other map[string]jsontext.Value `json:",embed"`
	}
	// A bare array is its own items. A List has them in a field.
	err := unmarshal(data, &list.Items, Lenient)
	if isList(in.TypeMeta) {
		err = unmarshal(data, &list, Lenient)
	}
	delete(list.Other, "metadata")
	// listed is the kind of a typed list's items, such as Pod for a PodList. It is nil if that is not one of Kinds.
	listed := kindNamed(in.GroupVersionKind().GroupVersion().WithKind(strings.TrimSuffix(in.Kind, "List")))
	// Other fields in place of "items" suggest that it is misspelt.
	lacksItems := list.Items == nil && len(list.Other) > 0
	if err != nil || lacksItems {
		err = fmt.Errorf(`a %s must have its objects in an array named "items"; check that field's spelling and indentation`, in.Kind)
		if listed == nil && in.Kind != "List" {
			// This kind is only named like a list of objects, as the APIResourceList in a support bundle is.
			return d.foreign(at, err)
		}
		return nil, at.Wrap(err)
	}
	// In a snapshot, an empty list is an item too: it says that the cluster has none of that kind.
	if len(list.Items) == 0 && isList(in.TypeMeta) && d.strictness == Lenient {
		at.Kind = in.Kind
		if listed != nil {
			at.Resource = listed.Resource
		}
		return []Item{at}, nil
	}
	var all []Item
	for _, data := range list.Items {
		items, err := d.decodeObject(data, span{at.offset, at.offset}, in)
		if err != nil {
			return nil, err
		}
		all = append(all, items...)
	}
	return all, nil
}

var decoding = map[Strictness]json.Options{Strict: decodingOptions(Strict), Lenient: decodingOptions(Lenient)}

func decodingOptions(strictness Strictness) json.Options {
	return json.JoinOptions(json.JoinOptions(asKubectl...), json.RejectUnknownMembers(bool(strictness)),
		json.WithUnmarshalers(json.UnmarshalFromFunc(func(decoder *jsontext.Decoder, into *resource.Quantity) error {
			return readQuantity(decoder, into, strictness)
		})))
}

func unmarshal(data []byte, into any, strictness Strictness) error {
	return json.Unmarshal(data, into, decoding[strictness])
}

// Trim drops what is large and has no bearing on scheduling.
func Trim(object Object) {
	object.SetManagedFields(nil)
	switch object := object.(type) {
	case *appsv1.Deployment, *appsv1.StatefulSet, *appsv1.DaemonSet:
		// A simulated kubectl apply needs the last-applied annotation.
		return
	case *appsv1.ReplicaSet:
		// A Deployment keeps ten past revisions, which can outweigh its pods.
		if owner := metav1.GetControllerOfNoCopy(object); ptr.Deref(object.Spec.Replicas, 1) == 0 && owner != nil && owner.Kind == "Deployment" {
			object.Spec.Template = v1.PodTemplateSpec{}
		}
	}
	delete(object.GetAnnotations(), v1.LastAppliedConfigAnnotation)
}

var argoRollout = metav1.TypeMeta{APIVersion: "argoproj.io/v1alpha1", Kind: "Rollout"}

// readRollout returns the Deployment that needs the same room as an Argo Rollout,
// or nil if the Rollout borrows its template from another object.
func readRollout(data []byte) (Object, error) {
	d := &appsv1.Deployment{}
	var rollout struct {
		Spec struct {
			Template jsontext.Value `json:"template"`
			Strategy struct {
				Canary *struct {
					appsv1.RollingUpdateDeployment
					TrafficRouting     *struct{} `json:"trafficRouting"`
					DynamicStableScale bool      `json:"dynamicStableScale"`
				} `json:"canary"`
			} `json:"strategy"`
		} `json:"spec"`
	}
	// A Rollout has many fields that a Deployment lacks.
	if err := errors.Join(unmarshal(data, d, Lenient), unmarshal(data, &rollout, Lenient)); err != nil {
		return nil, err
	}
	if len(d.Spec.Template.Spec.Containers) == 0 {
		return nil, nil
	}
	// The pod template is the same as a Deployment's, so that part can be checked strictly.
	if err := unmarshal(rollout.Spec.Template, &v1.PodTemplateSpec{}, Strict); err != nil {
		var fault *json.SemanticError
		if errors.As(err, &fault) {
			fault.JSONPointer = "/spec/template" + fault.JSONPointer
		}
		return nil, err
	}
	// Blue-green, and a canary behind a router, keep the old revision whole to the end, which is a surge of 100%. A
	// canary with no router, or with dynamicStableScale, rolls by its own maxSurge and maxUnavailable.
	rolling := appsv1.RollingUpdateDeployment{MaxSurge: ptr.To(intstr.FromString("100%")), MaxUnavailable: ptr.To(intstr.FromInt32(0))}
	if canary := rollout.Spec.Strategy.Canary; canary != nil && (canary.TrafficRouting == nil || canary.DynamicStableScale) {
		rolling = canary.RollingUpdateDeployment
	}
	d.Spec.Strategy = appsv1.DeploymentStrategy{RollingUpdate: &rolling}
	return d, nil
}
