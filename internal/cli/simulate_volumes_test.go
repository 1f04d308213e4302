package cli

import (
	"testing"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

func TestSimulateAVolumeThatComesWithTheManifest(t *testing.T) {
	objects := zonalVolume("b").with(deployment("db", 1, 100, withClaim))
	objects[1].(*v1.PersistentVolumeClaim).Annotations = nil
	expectText(t, threeZones().run(t, exitWell, "simulate", manifestOf(t, objects...)), "create 1 of 1 b b1", "!not judged")
}

func TestSimulateClaimsWithNoVolumeYet(t *testing.T) {
	late := &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: "late"}, Provisioner: "example.com/nfs", VolumeBindingMode: ptr.To(storagev1.VolumeBindingWaitForFirstConsumer)}
	claim := func(class *string) *v1.PersistentVolumeClaim {
		return &v1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: "data"}, Spec: v1.PersistentVolumeClaimSpec{
			StorageClassName: class, AccessModes: []v1.PersistentVolumeAccessMode{v1.ReadWriteMany},
			Resources: v1.VolumeResourceRequirements{Requests: v1.ResourceList{v1.ResourceStorage: resource.MustParse("1Gi")}},
		}}
	}
	taken := &v1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "taken"}, Status: v1.PersistentVolumeStatus{Phase: v1.VolumeBound}}
	c, web := threeZones().with(late, taken), deployment("web", 2, 100, withClaim, webPerHost)
	expectText(t, c.run(t, exitWell, "simulate", manifestOf(t, claim(&late.Name), web)), "create 2 of 2", "usable from every node")
	expectText(t, c.run(t, exitFindings, "simulate", manifestOf(t, claim(nil), web)), "The claim data, for 1Gi, has no volume yet")

	db := statefulSet(deployment("db", 1, 100, newImage))
	db.Spec.VolumeClaimTemplates = []v1.PersistentVolumeClaim{*claim(&late.Name)}
	expectText(t, c.with(statefulPods("a1")...).run(t, exitWell, "simulate", manifestOf(t, db)), "the snapshot has no persistentvolumeclaims")
}

func TestSimulateGivesAReplacementItsOwnEphemeralVolume(t *testing.T) {
	scratch := func(spec *v1.PodSpec) {
		spec.Volumes = []v1.Volume{{Name: "tmp", VolumeSource: v1.VolumeSource{Ephemeral: &v1.EphemeralVolumeSource{}}}}
	}
	c := threeZones().with(zonalVolume("a")...).running(deployment("web", 1, 100, scratch), "a1")
	claim := c[len(c)-3].(*v1.PersistentVolumeClaim)
	claim.Name, claim.OwnerReferences = "web-0-tmp", []metav1.OwnerReference{{Kind: "Pod", Name: "web-0", UID: "web-0", Controller: ptr.To(true)}}
	expectText(t, c.run(t, exitWell, "simulate", "--without-zone=a"), "0 of 1 survive 1 of 1")
}
