package candidate

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/move"
	"github.com/spreadpack/spreadpack/internal/placement"
)

// predict returns the pod that the controller would make in place of the candidate's newest. It returns nil and a hold if
// the controller could make no pod that would start on another node.
func (c *Candidate) predict(ctx context.Context) (*v1.Pod, Hold) {
	if len(c.Pods) == 0 {
		return nil, Hold{Reason: ShortOfPods}
	}
	w := c.judge.World
	newest := workload.Newest(c.Pods)
	// The prediction starts from a running pod, since only that shows what webhooks add.
	next := c.Successor(newest)
	template := c.nextTemplate(newest)
	// Of a controller of an unknown kind, nothing more can be learnt.
	if template == nil {
		return next, Hold{}
	}
	// A pod that is made from the template shows what the API server would do with it today.
	fromTemplate, err := w.NewPod(ctx, c.Namespace, c.Name+"-next", template, metav1.GetControllerOf(newest))
	switch {
	case err != nil:
		return nil, Hold{CannotCreate, err.Error()}
	case fromTemplate.Spec.NodeName != "":
		return nil, Hold{NoOtherNode, "nodeName: " + fromTemplate.Spec.NodeName}
	case len(fromTemplate.Spec.SchedulingGates) > 0:
		return nil, Hold{CannotCreate, "its pods wait at the scheduling gate " + fromTemplate.Spec.SchedulingGates[0].Name}
	}
	// The namespace may have opted in or out since the running pod was made, so the scheduler is taken from fromTemplate.
	// But a snapshot may lack the admission policy that acts on the namespace's opt-in label. So the running pod's
	// scheduler is kept if that label still names it, and the new pod may opt in.
	namespace := world.Get[*v1.Namespace](w, "", c.Namespace)
	labelNamesScheduler := namespace != nil && namespace.Labels[workload.OptInLabel] == next.Spec.SchedulerName
	staysOptedIn := labelNamesScheduler && workload.ApplicantOf(fromTemplate.ObjectMeta, &fromTemplate.Spec).WhyNot() == ""
	if !staysOptedIn {
		next.Spec.SchedulerName = fromTemplate.Spec.SchedulerName
	}
	// What a webhook or a vertical autoscaler gave any of the pods, it may give the next one too.
	world.PadRequests(next, fromTemplate)
	for _, pod := range c.Pods {
		world.PadRequests(next, pod)
	}
	return next, Hold{}
}

// nextTemplate returns what the controller would send to the API server, or nil if its kind is not known.
func (c *Candidate) nextTemplate(newest *v1.Pod) *v1.PodTemplateSpec {
	if set := c.statefulSet(); set != nil {
		return workload.StatefulTemplate(set, set.Name+"-0", "next")
	}
	d := c.Deployment()
	if d == nil {
		return nil
	}
	// A ReplicaSet's pods have this label, which the Deployment's template lacks.
	const hashLabel = appsv1.DefaultDeploymentUniqueLabelKey
	template := d.Spec.Template
	template.Labels = labels.Merge(template.Labels, labels.Set{hashLabel: newest.Labels[hashLabel]})
	return &template
}

// Successor returns the pod that would replace one of the candidate's.
func (c *Candidate) Successor(old *v1.Pod) *v1.Pod {
	next := c.judge.Successor(old)
	// What the old pod has got from moves, and from being created and run, is not passed on.
	move.Unclaim(next)
	delete(next.Annotations, placement.ReplacesAnnotation)
	delete(next.Annotations, move.FailedAnnotation)
	next.UID = ""
	next.CreationTimestamp = metav1.Time{}
	next.Status.ResourceClaimStatuses = nil
	// c.Next has the scheduler and the requests that a new pod would get today. They apply only under a known controller,
	// whose pods all come from one template.
	if c.Next != nil && c.judge.ControllerOf(c.ID) != nil {
		next.Spec.SchedulerName = c.Next.Spec.SchedulerName
		world.PadRequests(next, c.Next)
	}
	// A surge pod runs beside the old one, so it is renamed until no pod in the world has its name.
	for n := 0; c.Surges() && c.judge.Stored(next) != nil; n++ {
		next.Name = fmt.Sprint(c.Name, "-moved-", n)
	}
	return next
}

// isUnderSpreadPack reports whether the pod names one of SpreadPack's profiles.
func (j *Judge) isUnderSpreadPack(pod *v1.Pod) bool {
	profile, known := j.Profile(placement.SchedulerOf(pod))
	return known && profile.Spreads
}
