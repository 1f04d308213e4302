// Package snapshot is a cluster at one moment, read from its API server or from files.
package snapshot

import (
	"cmp"
	"iter"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/kubernetes/pkg/api/legacyscheme"

	"github.com/spreadpack/spreadpack/internal/cluster/manifest"
	"github.com/spreadpack/spreadpack/internal/placement"
)

// Command makes a snapshot that serves most purposes.
const Command = "kubectl get nodes,pods,ns,deploy,rs,sts,ds,cj,leases,pv,pvc,sc,csinodes,limits,pc,svc,pdb,hpa,netpol,quota,mutatingwebhookconfigurations,validatingwebhookconfigurations -A -o yaml"

// Snapshot holds the objects that bear on scheduling, with API defaults applied.
// Neither it nor they are ever changed.
type Snapshot struct {
	objects []manifest.Object
	// Placeholders are not among the objects, since their room is free to any other pod.
	Placeholders []*v1.Pod
	// Notes say what the files may have left out.
	Notes []string
	// MayLackPods is whether it may have only some namespaces.
	MayLackPods bool
	// lacks says, by resource, why a kind's objects are not known.
	lacks map[string]string
	// served has the resources that the API server has listed. It is nil for files.
	served sets.Set[string]
}

// Objects yields the objects in the order in which they were read. If one was read
// twice, the later is the one that counts.
func (s *Snapshot) Objects() iter.Seq[manifest.Object] { return slices.Values(s.objects) }

// Lacks returns why the snapshot says nothing of a resource, such as "leases", or "" if the resource is known. A
// snapshot with an empty list of a kind does know that resource: there are none.
func (s *Snapshot) Lacks(plural string) string { return s.lacks[plural] }

// Serves reports whether the cluster is known to serve a resource.
func (s *Snapshot) Serves(plural string) bool { return s.served.Has(plural) }

// Of returns the snapshot of a cluster that has these objects and no others. It fills in their defaults and keeps
// them, so the caller must not change them afterwards.
func Of(objects ...manifest.Object) *Snapshot {
	for _, object := range objects {
		Complete(object)
	}
	return newSnapshot(objects, map[string]string{})
}

func newSnapshot(objects []manifest.Object, lacks map[string]string) *Snapshot {
	s := &Snapshot{lacks: lacks}
	for _, object := range objects {
		if pod, isPod := object.(*v1.Pod); isPod && placement.IsPlaceholder(pod) {
			s.Placeholders = append(s.Placeholders, pod)
		} else {
			s.objects = append(s.objects, object)
		}
	}
	return s
}

// kubeletMaxPods is the kubelet's default.
const kubeletMaxPods = "110"

// Complete gives an object that was written by hand what every real one has: the API defaults and a UID, and for a
// node its hostname label and its limit on pods. It also clears the resourceVersion of any pod, and gives one to any
// other object that has none.
func Complete(object manifest.Object) {
	legacyscheme.Scheme.Default(object)
	if _, isPod := object.(*v1.Pod); isPod {
		// The plugin treats two pods with the same resourceVersion as one. That is true in a cluster,
		// but need not be in a file.
		object.SetResourceVersion("")
	} else if object.GetResourceVersion() == "" {
		object.SetResourceVersion("1")
	}
	// A UID is made from the name, so that an owner reference with no UID matches its owner.
	uid := func(name string) types.UID { return types.UID(object.GetNamespace() + "/" + name) }
	owners := object.GetOwnerReferences()
	for i := range owners {
		owners[i].UID = cmp.Or(owners[i].UID, uid(owners[i].Name))
	}
	// An object with a UID comes from a real cluster, or has been completed before.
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
