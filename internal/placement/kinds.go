package placement

import (
	"path"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
)

// endingKinds are of Argo Workflows, Tekton, OpenShift and Kubeflow.
var endingKinds = []string{"Workflow", "TaskRun", "Build", "PyTorchJob", "TFJob", "MPIJob"}

// RunsToAnEnd reports whether the pod is known to finish. Its restartPolicy does not show that: virtual
// machines and operators' databases have Never too, because their controller replaces them.
func RunsToAnEnd(pod *v1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	isOfJob := owner != nil && owner.Kind == "Job"
	if isOfJob || pod.Spec.ActiveDeadlineSeconds != nil {
		return true
	}
	mayEnd := pod.Spec.RestartPolicy == v1.RestartPolicyNever || pod.Spec.RestartPolicy == v1.RestartPolicyOnFailure
	return mayEnd && (owner == nil || slices.Contains(endingKinds, owner.Kind))
}

// daemonSetPod is the cluster autoscaler's annotation for the pods of controllers that work like a DaemonSet.
const daemonSetPod = "cluster-autoscaler.kubernetes.io/daemonset-pod"

// IsNodeAgent reports whether the pod comes with its node, as a DaemonSet pod or a mirror pod does. Such a pod
// does not count for the Host term, or every node would be a host of its tenant.
func IsNodeAgent(pod *v1.Pod) bool {
	if _, mirror := pod.Annotations[v1.MirrorPodAnnotationKey]; mirror || pod.Annotations[daemonSetPod] == "true" {
		return true
	}
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner != nil && owner.Kind == "DaemonSet"
}

// IsPausePod reports whether the pod only overprovisions the cluster: it has a negative priority, so that any
// ordinary pod preempts it, and all its containers run a pause image.
func IsPausePod(pod *v1.Pod) bool {
	if corehelpers.PodPriority(pod) >= 0 {
		return false
	}
	for i := range pod.Spec.Containers {
		// For example, the name in "registry.k8s.io/pause:3.10@sha256:..." is "pause".
		repository, _, _ := strings.Cut(pod.Spec.Containers[i].Image, "@")
		name, _, _ := strings.Cut(path.Base(repository), ":")
		if name != "pause" && !strings.HasPrefix(name, "pause-") {
			return false
		}
	}
	return true
}

// RunTheSame reports whether two pods seem to run the same application: every container name of the pod with fewer
// containers is also in the other pod. So either pod may have extra sidecars.
func RunTheSame(a, b *v1.Pod) bool {
	if len(a.Spec.Containers) > len(b.Spec.Containers) {
		a, b = b, a
	}
	return !slices.ContainsFunc(a.Spec.Containers, func(wanted v1.Container) bool {
		return !slices.ContainsFunc(b.Spec.Containers, func(c v1.Container) bool { return c.Name == wanted.Name })
	})
}
