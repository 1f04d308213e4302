package simulate

import (
	"context"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/kubernetes/pkg/apis/batch"
	"k8s.io/utils/ptr"

	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
)

// jobPods returns how many pods a Job runs at once.
func jobPods(job *batchv1.JobSpec) int32 {
	if ptr.Deref(job.Suspend, false) {
		return 0
	}
	parallelism := ptr.Deref(job.Parallelism, 1)
	return min(parallelism, ptr.Deref(job.Completions, parallelism))
}

// job prepares the play of a Job, whose new pods replace any that it has.
func (s *simulation) job(ctx context.Context, p *play, job *batchv1.Job) error {
	template := job.Spec.Template.DeepCopy()
	// Rules that keep a Job's pods apart select them by one of these.
	template.Labels = labels.Merge(template.Labels, labels.Set{batchv1.JobNameLabel: job.Name, batch.LegacyJobNameLabel: job.Name})
	owner := metav1.NewControllerRef(job, batchv1.SchemeGroupVersion.WithKind(workload.Job))
	next := 0
	return s.replace(ctx, p, workload.ID{Kind: workload.Job, Namespace: job.Namespace, Name: job.Name}, jobPods(&job.Spec), func() (*v1.Pod, error) {
		return s.create(ctx, job.Namespace, s.freeName(job.Namespace, job.Name+"-new", &next), template, owner)
	})
}

// cronJob prepares the play of a CronJob's next run.
func (s *simulation) cronJob(ctx context.Context, p *play, cron *batchv1.CronJob) {
	name := cron.Name + "-0"
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: cron.Namespace, Name: name, UID: types.UID(name)}, Spec: cron.Spec.JobTemplate.Spec}
	job.Spec.Suspend = cron.Spec.Suspend
	p.passing = true
	p.advance = func() error {
		if err := s.job(ctx, p, job); err != nil {
			return err
		}
		return s.placeAll(ctx, p.pods)
	}
}

// barePod prepares the play of a Pod manifest, which replaces any pod of the same name.
func (s *simulation) barePod(ctx context.Context, p *play, pod *v1.Pod) error {
	return s.replace(ctx, p, p.ID, 1, func() (*v1.Pod, error) {
		// A pod of that name may have a controller, and so not be among the old ones.
		if namesake := world.Get[*v1.Pod](s.World, pod.Namespace, pod.Name); namesake != nil {
			if err := s.remove(ctx, namesake); err != nil {
				return nil, err
			}
		}
		return s.create(ctx, pod.Namespace, pod.Name, &v1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec}, nil)
	})
}

// replace removes the pods of the workload id, calls create once for each of count new pods, and sets p to place
// those. It is for the kinds whose pods cannot be rolled out, only deleted and made again.
func (s *simulation) replace(ctx context.Context, p *play, id workload.ID, count int32, create func() (*v1.Pod, error)) error {
	old := s.PodsOf(id)
	if len(old) > 0 {
		p.Action = Update
	}
	if err := s.remove(ctx, old...); err != nil {
		return err
	}
	for range count {
		pod, err := create()
		if err != nil {
			return err
		}
		p.pods = append(p.pods, pod)
	}
	p.advance = func() error { return s.placeAll(ctx, p.pods) }
	return nil
}
