package candidate

import (
	"context"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/spreadpack/spreadpack/internal/cluster/measure"
	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/placement"
)

// evict implements the method Evict.
type evict struct{}

// NeedsNoSuccessor reports whether a drain may simply evict the pod, with no successor to wait for. That is so for a pod
// without a controller, a pause pod, and a pod that has gone down with its node.
func (j *Judge) NeedsNoSuccessor(pod *v1.Pod) bool {
	return metav1.GetControllerOfNoCopy(pod) == nil || placement.IsPausePod(pod) || j.IsDead(pod)
}

// IsDead reports whether a Deployment's pod has gone down with its node, and may be replaced at once.
func (j *Judge) IsDead(pod *v1.Pod) bool {
	node := world.Get[*v1.Node](j.World, "", pod.Spec.NodeName)
	if node == nil || !measure.IsDown(node) || podutil.IsPodReady(pod) {
		return false
	}
	d := (&Candidate{ID: workload.Of(pod), judge: j}).Deployment()
	// The node may only be cut off, with the pod still running. So it must be safe for the workload to have one pod too
	// many.
	return d != nil && workload.BudgetOf(d).Surge > 0 && !j.surgeVolumeHold(pod).Holds()
}

func (evict) Way() Way { return "Evict" }

// predict returns the newest running pod. An eviction has no successor to predict, but the rules need a pod to read.
func (evict) predict(_ context.Context, c *Candidate) (*v1.Pod, Hold) {
	if len(c.Pods) == 0 {
		return nil, Hold{Reason: ShortOfPods}
	}
	return workload.Newest(c.Pods), Hold{}
}

func (evict) ownerHold(*Candidate) Hold { return Hold{} }

// podHold returns why the pod should not simply be evicted: it needs a successor after all, its controller would put it
// back on the node, or else it has data on the node or a budget that forbids it.
func (evict) podHold(c *Candidate, pod *v1.Pod) Hold {
	j := c.judge
	hasController := metav1.GetControllerOfNoCopy(pod) != nil
	cordon := v1.Taint{Key: v1.TaintNodeUnschedulable, Effect: v1.TaintEffectNoSchedule}
	switch {
	case !j.NeedsNoSuccessor(pod):
		// Its node has come back since the plan was made.
		return Hold{Reason: NotInPlan}
	// In the next two cases the controller's new pod would return to the node, and be evicted again without end.
	case hasController && j.TemplateOf(pod) != nil && j.TemplateOf(pod).Spec.NodeName != "":
		return Hold{NoOtherNode, "nodeName: " + pod.Spec.NodeName}
	case hasController && corehelpers.TolerationsTolerateTaint(klog.Logger{}, pod.Spec.Tolerations, &cordon, false):
		return Hold{Reason: ToleratesCordon}
	// A dead pod serves nobody, so neither its data on the node nor a budget holds it.
	case j.IsDead(pod):
		return Hold{}
	}
	return likeliestToLast(j.hostPathHold(pod), j.BlockingBudget(pod), j.budgetHold(pod))
}

// needs asks for --force if no controller would make the pod again, and for permission to lose its scratch volume.
func (evict) needs(c *Candidate, pod *v1.Pod) Needs {
	return Needs{Force: metav1.GetControllerOfNoCopy(pod) == nil, EmptyDir: c.judge.scratchVolumeOf(pod)}
}

// open removes the old pod from the world.
func (evict) open(ctx context.Context, c *Candidate, old *v1.Pod, _ string) error {
	return c.judge.Evict(ctx, old)
}

// IsDead reports whether the pod has gone down with its node, as Judge.IsDead does.
func (c *Candidate) IsDead(pod *v1.Pod) bool { return c.judge.IsDead(pod) }
