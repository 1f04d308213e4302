// Package simulate plays changes to a cluster through the real scheduler.
package simulate

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spreadpack/spreadpack/internal/diagnose"
	"github.com/spreadpack/spreadpack/internal/dryrun"
	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/snapshot"
)

// Options says what happens: first the loss of zones and nodes, then the files.
type Options struct {
	Files []snapshot.File
	// Namespace is for the objects that name none.
	Namespace                  string
	WithoutZones, WithoutNodes []string
	// SchedulerName, if set, replaces that of every pod that is placed.
	SchedulerName string
	ConfigPath    string
	Progress      func(string)
}

// Report has one entry for each workload that is touched, in order.
type Report struct {
	Workloads []Workload `json:"workloads"`
}

// Action is what happens to a workload.
type Action string

// The values of Action.
const (
	Create    Action = "create"
	Update    Action = "update"
	Scale     Action = "scale"
	Unchanged Action = "unchanged"
	Recover   Action = "recover"
)

// Workload is how one workload ends up.
type Workload struct {
	dryrun.Workload
	Action Action `json:"action"`
	// Survivors is how many pods were outside the lost zones and nodes.
	Survivors *int  `json:"survivors,omitempty"`
	Pods      []Pod `json:"pods"`
	// Unplaced is how many of the wanted pods would have no node.
	Unplaced int `json:"unplaced"`
	// OldPods is how many pods of older revisions a deadlock leaves running.
	OldPods int              `json:"oldPods,omitempty"`
	Causes  []diagnose.Cause `json:"causes,omitempty"`
}

// Pod is a pod with a node.
type Pod struct {
	Name string `json:"name"`
	Node string `json:"node"`
	Zone string `json:"zone,omitempty"`
	Pool string `json:"pool,omitempty"`
}

// Unplaced returns how many pods would have no node.
func (r *Report) Unplaced() (n int) {
	for _, workload := range r.Workloads {
		n += workload.Unplaced
	}
	return n
}

type simulation struct {
	Options
	*dryrun.Cluster
	schedulers *diagnose.Schedulers
	// pods is each workload's pods as they are now, without those that are leaving.
	pods   map[dryrun.Workload][]*v1.Pod
	placed int
}

// Run adds the files' objects to snap, and returns the cluster as it ends up too.
func Run(ctx context.Context, snap *snapshot.Snapshot, options Options) (*Report, *dryrun.Cluster, error) {
	changes, ignored, err := readChanges(ctx, snap, options)
	if err != nil {
		return nil, nil, err
	}
	cluster, err := dryrun.New(ctx, snap, options.ConfigPath)
	if err == nil && options.SchedulerName != "" {
		err = cluster.RequireProfile(options.SchedulerName)
	}
	if err != nil {
		return nil, nil, err
	}
	if len(ignored) > 0 {
		cluster.Note("These kinds make pods, but are not simulated: %s.", diagnose.List(ignored))
	}
	s := &simulation{Options: options, Cluster: cluster, schedulers: diagnose.FindSchedulers(cluster), pods: map[dryrun.Workload][]*v1.Pod{}}
	// Terminating pods go at once: they only delay the end that is simulated.
	for _, pod := range snapshot.All[*v1.Pod](snap) {
		if workload := dryrun.WorkloadOf(pod); !placement.IsLeaving(pod) {
			s.pods[workload] = append(s.pods[workload], pod)
		} else if err := cluster.Remove(ctx, pod); err != nil {
			return nil, nil, err
		}
	}

	report := &Report{}
	if report.Workloads, err = s.loseNodes(ctx); err != nil {
		return nil, nil, err
	}
	for _, change := range changes {
		result, err := s.apply(ctx, change)
		if err != nil {
			return nil, nil, change.wrap(err)
		}
		report.Workloads = append(report.Workloads, result)
	}
	return report, cluster, nil
}

func (s *simulation) apply(ctx context.Context, c change) (Workload, error) {
	result := Workload{Workload: dryrun.Workload{Kind: c.Kind, Namespace: c.Object.GetNamespace(), Name: c.Object.GetName()}, Action: Create}
	var err error
	switch object := c.Object.(type) {
	case *appsv1.Deployment:
		err = s.deployment(ctx, &result, object, c.before)
	case *appsv1.StatefulSet:
		err = s.statefulSet(ctx, &result, object, c.before)
	case *batchv1.Job:
		err = s.job(ctx, &result, object)
	case *v1.Pod:
		err = s.barePod(ctx, &result, object)
	}
	return result, err
}

// place returns the pod with a node, or nil.
func (s *simulation) place(ctx context.Context, pod *v1.Pod) (*v1.Pod, error) {
	if pod = s.retarget(pod); len(s.obstacles(pod)) > 0 {
		return nil, nil
	}
	s.placed++
	s.Progress(fmt.Sprintf("Placing pod %d", s.placed))
	return s.Place(ctx, pod)
}

func (s *simulation) retarget(pod *v1.Pod) *v1.Pod {
	if s.SchedulerName != "" {
		pod = pod.DeepCopy()
		pod.Spec.SchedulerName = s.SchedulerName
	}
	return pod
}

// obstacles returns what keeps a pod from ever reaching the filters. A scheduler
// that is known but not installed yet is none: trying it out is the point.
func (s *simulation) obstacles(pod *v1.Pod) []diagnose.Cause {
	return append(s.schedulers.Unknown(pod.Spec.SchedulerName), diagnose.Gates(pod)...)
}

// newPod makes a pod. One whose template names a node is there at once.
func (s *simulation) newPod(ctx context.Context, namespace, name string, template *v1.PodTemplateSpec, owner *metav1.OwnerReference) (*v1.Pod, error) {
	pod, err := s.NewPod(ctx, namespace, name, template, owner)
	if err != nil || pod.Spec.NodeName == "" {
		return pod, err
	}
	s.Note("Pods that name their node skip the scheduler, and were not checked.")
	return s.Place(ctx, pod)
}

// placeAll gives the pods that have no node one, as far as it can.
func (s *simulation) placeAll(ctx context.Context, pods []*v1.Pod) error {
	var refused *v1.Pod
	for i, pod := range pods {
		// A failed cycle is slow, and a twin's would end the same way.
		if pod.Spec.NodeName != "" || refused != nil && maps.Equal(pod.Labels, refused.Labels) && equality.Semantic.DeepEqual(pod.Spec, refused.Spec) {
			continue
		}
		bound, err := s.place(ctx, pod)
		if err != nil {
			return err
		}
		if bound != nil {
			pods[i] = bound
		} else {
			refused = pod
		}
	}
	return nil
}

// finish records a workload's wanted pods, and why any of them has no node.
func (s *simulation) finish(ctx context.Context, result *Workload, pods []*v1.Pod) error {
	s.pods[result.Workload], result.Pods = pods, []Pod{}
	for _, pod := range pods {
		if pod.Spec.NodeName == "" {
			result.Unplaced++
			continue
		}
		p := Pod{Name: pod.Name, Node: pod.Spec.NodeName}
		if node := snapshot.Get[*v1.Node](s.Snapshot, "", p.Node); node != nil {
			policy := s.SpreadProfile(pod.Spec.SchedulerName).Policy
			p.Zone, p.Pool = policy.Zone(node), policy.Pool(node)
		}
		result.Pods = append(result.Pods, p)
	}
	i := slices.IndexFunc(pods, hasNoNode)
	if i < 0 {
		return nil
	}
	pod := s.retarget(pods[i])
	if pod.Spec.PriorityClassName != "" {
		s.Note("Preemption is not simulated, so a pod with a high priority may be placed after all.")
	}
	causes, _, err := diagnose.Pending(ctx, s.Cluster, pod)
	result.Causes = append(s.schedulers.Unknown(pod.Spec.SchedulerName), causes...)
	return err
}

func hasNoNode(pod *v1.Pod) bool { return pod.Spec.NodeName == "" }

func (s *simulation) remove(ctx context.Context, pods ...*v1.Pod) (err error) {
	for _, pod := range pods {
		err = errors.Join(err, s.Remove(ctx, pod))
	}
	return err
}
