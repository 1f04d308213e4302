package simulate

import (
	"context"
	"fmt"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/kubernetes/pkg/apis/batch"
	"k8s.io/utils/ptr"
)

// jobPods returns how many pods a Job runs at once.
func jobPods(job *batchv1.Job) int32 {
	if ptr.Deref(job.Spec.Suspend, false) {
		return 0
	}
	return min(*job.Spec.Parallelism, ptr.Deref(job.Spec.Completions, *job.Spec.Parallelism))
}

func (s *simulation) job(ctx context.Context, p *play, job *batchv1.Job) error {
	template := job.Spec.Template.DeepCopy()
	// Rules that keep a Job's pods apart select them by one of these.
	template.Labels = labels.Merge(template.Labels, labels.Set{batchv1.JobNameLabel: job.Name, batch.LegacyJobNameLabel: job.Name})
	var names []string
	for i := range jobPods(job) {
		names = append(names, fmt.Sprintf("%s-new-%d", job.Name, i))
	}
	return s.replace(ctx, p, names, template, metav1.NewControllerRef(job, batchv1.SchemeGroupVersion.WithKind("Job")))
}

func (s *simulation) barePod(ctx context.Context, p *play, pod *v1.Pod) error {
	return s.replace(ctx, p, []string{pod.Name}, &v1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec}, nil)
}

// replace is for kinds whose pods cannot be changed, only deleted and made again.
func (s *simulation) replace(ctx context.Context, p *play, names []string, template *v1.PodTemplateSpec, owner *metav1.OwnerReference) error {
	old := s.pods[p.Workload.Workload]
	if len(old) > 0 {
		p.Action = Update
	}
	if err := s.remove(ctx, old...); err != nil {
		return err
	}
	for _, name := range names {
		pod, err := s.newPod(ctx, p.Namespace, name, template, owner)
		if err != nil {
			return err
		}
		p.pods = append(p.pods, pod)
	}
	s.pods[p.Workload.Workload] = p.pods
	p.advance = func() error { return s.placeAll(ctx, p.pods) }
	return nil
}
