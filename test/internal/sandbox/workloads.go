package sandbox

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	// Image is never pulled.
	Image = "example.com/app:1"
	// AppLabel names a pod's Deployment.
	AppLabel = "app.kubernetes.io/name"
	// TenantLabel names a pod's tenant.
	TenantLabel = "app.kubernetes.io/part-of"
)

// Template returns a pod template of the tenant "platform" that asks for 1 MiB
// with each millicore.
func Template(app, schedulerName string, milliCPU int64) v1.PodTemplateSpec {
	return v1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{AppLabel: app, TenantLabel: "platform"}},
		Spec: v1.PodSpec{
			SchedulerName: schedulerName,
			Containers: []v1.Container{{
				Name:  "app",
				Image: Image,
				Resources: v1.ResourceRequirements{Requests: v1.ResourceList{
					v1.ResourceCPU:    *resource.NewMilliQuantity(milliCPU, resource.DecimalSI),
					v1.ResourceMemory: *resource.NewQuantity(milliCPU<<20, resource.BinarySI),
				}},
			}},
		},
	}
}

// Deployment returns a Deployment of a Template.
func Deployment(namespace string, replicas int32, template v1.PodTemplateSpec) *appsv1.Deployment {
	app := template.Labels[AppLabel]
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: app},
		Spec: appsv1.DeploymentSpec{
			Replicas: &replicas,
			Selector: &metav1.LabelSelector{MatchLabels: map[string]string{AppLabel: app}},
			Template: template,
		},
	}
}

// Deploy creates Deployments, without waiting for their pods.
func (c *Cluster) Deploy(ctx context.Context, deployments ...*appsv1.Deployment) error {
	for _, d := range deployments {
		if _, err := c.Client.AppsV1().Deployments(d.Namespace).Create(ctx, d, metav1.CreateOptions{}); err != nil {
			return err
		}
	}
	return nil
}

// Restart begins a rollout, as "kubectl rollout restart" does.
func (c *Cluster) Restart(ctx context.Context, d *appsv1.Deployment) error {
	// A time, as kubectl writes, would repeat within a second.
	return c.patchDeployment(ctx, d, fmt.Sprintf(`{"spec":{"template":{"metadata":{"annotations":{"kubectl.kubernetes.io/restartedAt":%q}}}}}`, rand.Text()))
}

// Update replaces a Deployment's spec.
func (c *Cluster) Update(ctx context.Context, d *appsv1.Deployment) error {
	spec, err := json.Marshal(d.Spec)
	if err != nil {
		return err
	}
	_, err = c.Client.AppsV1().Deployments(d.Namespace).Patch(ctx, d.Name, types.JSONPatchType,
		fmt.Appendf(nil, `[{"op":"replace","path":"/spec","value":%s}]`, spec), metav1.PatchOptions{})
	return err
}

// Scale sets a Deployment's replicas.
func (c *Cluster) Scale(ctx context.Context, d *appsv1.Deployment, replicas int32) error {
	return c.patchDeployment(ctx, d, fmt.Sprintf(`{"spec":{"replicas":%d}}`, replicas))
}

func (c *Cluster) patchDeployment(ctx context.Context, d *appsv1.Deployment, patch string) error {
	_, err := c.Client.AppsV1().Deployments(d.Namespace).Patch(ctx, d.Name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	return err
}

// Settle waits until the namespace is Settled.
func (c *Cluster) Settle(ctx context.Context, namespace string) error {
	return Until(ctx, "the Deployments of "+namespace+" to roll out", func(ctx context.Context) (bool, error) {
		return c.Settled(ctx, namespace)
	})
}

// Settled reports whether every Deployment of the namespace has rolled out, and
// has as many running pods as replicas, and no others.
func (c *Cluster) Settled(ctx context.Context, namespace string) (bool, error) {
	deployments, err := c.Client.AppsV1().Deployments(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return false, err
	}
	missing := map[string]int32{}
	for _, d := range deployments.Items {
		want, status := *d.Spec.Replicas, d.Status
		if status.ObservedGeneration != d.Generation || status.UpdatedReplicas != want || status.Replicas != want {
			return false, nil
		}
		missing[d.Spec.Template.Labels[AppLabel]] = want
	}
	// The status can lag behind a pod that was deleted just now.
	pods, err := c.Client.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: appsv1.DefaultDeploymentUniqueLabelKey})
	if err != nil || slices.ContainsFunc(pods.Items, func(pod v1.Pod) bool {
		return pod.DeletionTimestamp != nil || pod.Status.Phase != v1.PodRunning
	}) {
		return false, err
	}
	for _, pod := range pods.Items {
		missing[pod.Labels[AppLabel]]--
	}
	for _, n := range missing {
		if n != 0 {
			return false, nil
		}
	}
	return true, nil
}

// Drain cordons nodes and deletes the namespace's pods on them.
func (c *Cluster) Drain(ctx context.Context, schedulerName, namespace string, nodes ...string) error {
	for _, node := range nodes {
		if err := c.Cordon(ctx, node, true); err != nil {
			return err
		}
	}
	if err := c.CatchUp(ctx, schedulerName); err != nil {
		return err
	}
	for _, node := range nodes {
		if err := c.Client.CoreV1().Pods(namespace).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{FieldSelector: "spec.nodeName=" + node}); err != nil {
			return err
		}
	}
	return nil
}
