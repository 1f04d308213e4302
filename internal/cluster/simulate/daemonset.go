package simulate

import (
	"context"
	"errors"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/controller/daemon"
	daemonutil "k8s.io/kubernetes/pkg/controller/daemon/util"

	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
)

// agents plays the DaemonSet controller for one revision of one set.
type agents struct {
	*simulation
	set *appsv1.DaemonSet
	// hash is the revision label of up-to-date pods. If it is empty, no pod counts as outdated.
	hash string
	// isLive is true if the DaemonSet had this template before any manifest, so that the snapshot's pods are up to
	// date.
	isLive bool
}

// daemonSet sets p's Action and its advance function for a DaemonSet. set is the version to roll out. before is the
// version that it replaces, or nil if that is not known.
func (s *simulation) daemonSet(ctx context.Context, p *play, set, before *appsv1.DaemonSet) {
	a := agents{simulation: s, set: set, hash: workload.NewHash(&set.Spec.Template)}
	existing := s.PodsOf(p.ID)
	// original is the version from before the first manifest, which the snapshot's pods are taken to have. If set has the
	// same template, isLive makes those pods count as up to date.
	if original, known := s.live[p.ID].(*appsv1.DaemonSet); known {
		a.isLive = workload.SameTemplate(&original.Spec.Template, &set.Spec.Template)
	}
	switch {
	case len(existing) == 0:
		// With no pods yet, the action stays as it is.
	case !slices.ContainsFunc(existing, a.isOutdated):
		p.Action = Unchanged
	default:
		p.Action = Update
		if why := s.Lacks("daemonsets"); why != "" && before == nil {
			s.Note("Every DaemonSet that has pods counts as changed, because %s.", why)
		}
		if set.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType {
			s.Note("The update strategy of %s leaves old pods in place, and the new template was not tried for those.", p.ID)
			a.hash = "" // No pod counts as outdated now, so none is replaced.
		}
	}
	p.advance = func() error { return a.advance(ctx, p) }
}

// isOutdated reports whether the rollout must replace the pod.
func (a agents) isOutdated(pod *v1.Pod) bool {
	if a.hash == "" || pod.Labels[appsv1.DefaultDaemonSetUniqueLabelKey] == a.hash {
		return false
	}
	// The snapshot's pods have the real controller's hash, which never equals ours, even for the same template.
	return !a.isLive || world.IsSimulated(pod)
}

// A target is a node that should run the DaemonSet, with its old and its up-to-date pod.
type target struct {
	node         string
	old, current *v1.Pod
}

// targets returns the nodes that should run the DaemonSet, each with its pods. As the controller does, it removes
// the pods from nodes where they may not stay, and all but one old pod of a node.
func (a agents) targets(ctx context.Context, id workload.ID) (targets []*target, err error) {
	byNode := map[string]*target{}
	for _, pod := range a.PodsOf(id) {
		node, _ := daemonutil.GetTargetNodeName(pod) // A pod for no node is left alone.
		if byNode[node] == nil {
			byNode[node] = &target{node: node}
		}
		switch onNode := byNode[node]; {
		case !a.isOutdated(pod):
			onNode.current = pod
		case onNode.old == nil:
			onNode.old = pod
		case hasNoNode(pod):
			// Of two old pods, the one that a stuck release has left waiting goes at once.
			err = errors.Join(err, a.remove(ctx, pod))
		default:
			// Otherwise, the old pod that was found first goes.
			err = errors.Join(err, a.remove(ctx, onNode.old))
			onNode.old = pod
		}
	}
	for _, node := range world.All[*v1.Node](a.World) {
		mayStart, mayStay := daemon.NodeShouldRunDaemonPod(klog.FromContext(ctx), node, a.set)
		switch existing := byNode[node.Name]; {
		case a.lost.Has(node.Name):
			// A lost node gets no pod.
		case existing != nil && !mayStay:
			err = errors.Join(err, a.remove(ctx, slices.DeleteFunc([]*v1.Pod{existing.old, existing.current}, func(pod *v1.Pod) bool { return pod == nil })...))
		case existing != nil && mayStart:
			targets = append(targets, existing)
		case mayStart:
			targets = append(targets, &target{node: node.Name})
		}
	}
	return targets, err
}

// advance rolls the DaemonSet out as far as maxSurge and maxUnavailable allow, and records the result in the play.
func (a agents) advance(ctx context.Context, p *play) error {
	targets, err := a.targets(ctx, p.ID)
	if err != nil {
		return err
	}
	surge, surgeErr := daemonutil.SurgeCount(a.set, len(targets))
	unavailable, unavailableErr := daemonutil.UnavailableCount(a.set, len(targets))
	if err := errors.Join(surgeErr, unavailableErr); err != nil {
		return err
	}
	// A node whose update has begun, or that runs no old pod, may go ahead whatever maxSurge and
	// maxUnavailable allow. It still counts against them, so such nodes come first.
	mayGoAhead := func(node *target) bool { return node.current != nil || node.old == nil || hasNoNode(node.old) }
	// budget is how many nodes may be in the middle of their update at once.
	budget := max(1, surge, unavailable)
	for _, isFirstPass := range []bool{true, false} {
		for _, node := range targets {
			// The first pass takes those nodes, and the second the others while the budget lasts.
			if mayGoAhead(node) != isFirstPass {
				continue
			}
			if !isFirstPass && budget <= 0 {
				continue
			}
			if err := a.update(ctx, node, surge > 0); err != nil {
				return err
			}
			// A new pod that is placed ends the node's update at once, so only one that stays Pending uses up budget.
			// With maxSurge it does so only beside an old pod, since otherwise it is no extra pod.
			if hasNoNode(node.current) && (surge == 0 || node.old != nil) {
				budget--
			}
		}
	}

	p.pods = nil
	p.OldPods = 0
	for _, node := range targets {
		if node.current != nil {
			p.pods = append(p.pods, node.current)
		}
		if node.old != nil {
			p.OldPods++
		}
	}
	p.uncreated = len(targets) - len(p.pods)
	return nil
}

// update gives a node an up-to-date pod, tries to place it, and records both pods in onNode. The old pod is removed
// first, unless surges is true and that pod runs. It then stays until the new pod is placed.
func (a agents) update(ctx context.Context, onNode *target, surges bool) (err error) {
	retire := func() error {
		old := onNode.old
		onNode.old = nil
		return a.remove(ctx, old)
	}
	if onNode.old != nil && (!surges || hasNoNode(onNode.old)) {
		if err := retire(); err != nil {
			return err
		}
	}
	if onNode.current == nil {
		template := daemonutil.CreatePodTemplate(a.set.Spec.Template, nil, a.hash)
		template.Spec.Affinity = daemonutil.ReplaceDaemonSetPodNodeNameNodeAffinity(template.Spec.Affinity, onNode.node)
		owner := metav1.NewControllerRef(a.set, appsv1.SchemeGroupVersion.WithKind(workload.DaemonSet))
		name := a.freeName(a.set.Namespace, a.set.Name+"-"+onNode.node, new(int))
		onNode.current, err = a.create(ctx, a.set.Namespace, name, &template, owner)
		if err != nil {
			return err
		}
	}
	onNode.current, err = a.place(ctx, onNode.current)
	if err != nil || onNode.old == nil || hasNoNode(onNode.current) {
		return err
	}
	return retire()
}
