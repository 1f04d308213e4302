package spreadpack

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	corelisters "k8s.io/client-go/listers/core/v1"
	storagelisters "k8s.io/client-go/listers/storage/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/component-helpers/storage/ephemeral"
	volumehelper "k8s.io/component-helpers/storage/volume"
	v1helper "k8s.io/kubernetes/pkg/apis/core/v1/helper"
	"k8s.io/utils/ptr"

	"github.com/spreadpack/spreadpack/internal/placement"
)

// storage reads what the stock volume plugins read.
type storage struct {
	claims  corelisters.PersistentVolumeClaimLister
	volumes corelisters.PersistentVolumeLister
	classes storagelisters.StorageClassLister
	drivers storagelisters.CSIDriverLister
	// unbound has the volumes that a claim may yet get, under their class, in the index of this name.
	unbound cache.Indexer
	index   string
}

// watchStorage returns the listers for volumes, and adds an index of the unbound PersistentVolumes by storage
// class. The index is named after the profile, since all profiles share the informer.
func watchStorage(factory informers.SharedInformerFactory, profile string) (*storage, error) {
	volumes := factory.Core().V1().PersistentVolumes()
	s := &storage{
		claims:  factory.Core().V1().PersistentVolumeClaims().Lister(),
		volumes: volumes.Lister(),
		classes: factory.Storage().V1().StorageClasses().Lister(),
		drivers: factory.Storage().V1().CSIDrivers().Lister(),
		unbound: volumes.Informer().GetIndexer(),
		index:   Name + "/" + profile,
	}
	return s, volumes.Informer().AddIndexers(cache.Indexers{s.index: func(object any) ([]string, error) {
		// A volume counts as unbound until it has a claim's UID. One that is provisioned for a claim has that from the
		// start, and so is never listed.
		if volume := object.(*v1.PersistentVolume); volume.Spec.ClaimRef == nil || volume.Spec.ClaimRef.UID == "" {
			return []string{volumehelper.GetPersistentVolumeClass(volume)}, nil
		}
		return nil, nil
	}})
}

// claimsOf returns the names of the pod's PersistentVolumeClaims, including those of its ephemeral volumes.
func claimsOf(pod *v1.Pod) (claims []string) {
	for i := range pod.Spec.Volumes {
		switch volume := &pod.Spec.Volumes[i]; {
		case volume.PersistentVolumeClaim != nil:
			claims = append(claims, volume.PersistentVolumeClaim.ClaimName)
		case volume.Ephemeral != nil:
			claims = append(claims, ephemeral.VolumeClaimName(pod, volume))
		}
	}
	return claims
}

// volumeNeeds is what a pod's claims are sure to ask of a node's labels. VolumeBinding may ask more.
type volumeNeeds struct {
	keys  []string
	tests []func(*v1.Node) bool
	// isScored is whether VolumeBinding may like some nodes more, for the size of their volumes.
	isScored bool
	// isUnbound is whether a claim has no volume yet.
	isUnbound bool
}

// areMetBy reports whether the node passes all the tests.
func (n *volumeNeeds) areMetBy(node *v1.Node) bool {
	return !slices.ContainsFunc(n.tests, func(passes func(*v1.Node) bool) bool { return !passes(node) })
}

// needsOf returns what the pod's claims ask of a node. It skips a claim that it cannot find, since VolumeBinding
// reports that.
func (s *storage) needsOf(pod *v1.Pod) *volumeNeeds {
	needs := &volumeNeeds{}
	for _, name := range claimsOf(pod) {
		switch claim, err := s.claims.PersistentVolumeClaims(pod.Namespace).Get(name); {
		case err != nil:
		case claim.Spec.VolumeName != "":
			s.addVolume(needs, claim.Spec.VolumeName)
		default:
			needs.isUnbound = true
			s.addClass(needs, volumehelper.GetPersistentVolumeClaimClass(claim))
		}
	}
	return needs
}

// addVolume adds the required node affinity of the named PersistentVolume to needs, if it is a CSI or local volume.
func (s *storage) addVolume(needs *volumeNeeds, name string) {
	volume, err := s.volumes.Get(name)
	if err != nil || volume.Spec.NodeAffinity == nil || volume.Spec.NodeAffinity.Required == nil {
		return
	}
	// For an in-tree volume, VolumeBinding may test a CSI translation of the affinity, depending on the node. So the
	// affinity as written is not sure to rule a node out.
	if volume.Spec.CSI == nil && volume.Spec.Local == nil {
		return
	}
	selector := nodeaffinity.NewLazyErrorNodeSelector(volume.Spec.NodeAffinity.Required)
	needs.keys = append(needs.keys, placement.KeysOf(volume.Spec.NodeAffinity.Required.NodeSelectorTerms...)...)
	needs.tests = append(needs.tests, func(node *v1.Node) bool {
		// As in VolumeBinding's filter, the affinity is matched against the node's labels alone, without its name.
		matches, _ := selector.Match(&v1.Node{ObjectMeta: metav1.ObjectMeta{Labels: node.Labels}})
		return matches
	})
}

// addClass adds to needs what an unbound claim of the named StorageClass asks of a node, which is to lie in the
// class's allowed topologies. It also notes whether VolumeBinding will score nodes for the claim.
func (s *storage) addClass(needs *volumeNeeds, name string) {
	class, err := s.classes.Get(name)
	unboundVolumes, _ := s.unbound.IndexKeys(s.index, name)
	if err != nil || len(unboundVolumes) > 0 {
		// The claim may get an existing volume, which can lie outside the class's topologies. So rule out no node.
		needs.isScored = true
		return
	}
	// VolumeBinding also scores nodes by their free storage, if the driver publishes that.
	if driver, err := s.drivers.Get(class.Provisioner); err == nil && ptr.Deref(driver.Spec.StorageCapacity, false) {
		needs.isScored = true
	}
	for _, term := range class.AllowedTopologies {
		for _, requirement := range term.MatchLabelExpressions {
			needs.keys = append(needs.keys, requirement.Key)
		}
	}
	needs.tests = append(needs.tests, func(node *v1.Node) bool {
		return v1helper.MatchTopologySelectorTerms(class.AllowedTopologies, node.Labels)
	})
}
