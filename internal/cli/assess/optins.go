package assess

import (
	"cmp"
	"context"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/spreadpack/spreadpack/internal/cluster/manifest"
	"github.com/spreadpack/spreadpack/internal/cluster/simulate"
	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/rebalance/candidate"
	"github.com/spreadpack/spreadpack/internal/rebalance/capacity"
)

// optIns is the workloads that can opt in by a rollout, and why the others cannot.
type optIns struct {
	cluster    *cluster
	eligible   []workload.ID
	passedOver map[workload.ID]candidate.Hold
	// interrupts has the consent that each eligible workload's rollout takes, or "" if it takes none.
	interrupts map[workload.ID]candidate.Consent
	// stuck has the workloads whose rollout has been played, and would not finish.
	stuck []simulate.Workload
	// tenants has the namespaces that get the tenant label, since some of their pods have no tenant.
	tenants []string
	// workloadRefs has the Deployments whose template an Argo Rollout may use.
	workloadRefs sets.Set[workload.ID]
}

// findOptIns decides which workloads can opt in under a scenario, and lists them in the order of their rollouts. It
// records why the others cannot, but ignores those that have opted in already or have no template. For Argo Rollouts
// under the default scheduler, it only adds a note.
func (c *cluster) findOptIns(sc scenario) *optIns {
	o := &optIns{
		cluster:      c,
		passedOver:   map[workload.ID]candidate.Hold{},
		interrupts:   map[workload.ID]candidate.Consent{},
		stuck:        []simulate.Workload{},
		tenants:      []string{},
		workloadRefs: findWorkloadRefs(c.world),
	}
	judge := candidate.NewJudge(c.world, c.options.limits(sc.Permissions))
	inScope := slices.DeleteFunc(world.All[*v1.Pod](c.world), func(pod *v1.Pod) bool {
		return !c.options.covers(pod.Namespace) || placement.IsReplaced(pod) || placement.IsNodeAgent(pod)
	})
	for id, pods := range workload.GroupBy(inScope, workload.Of) {
		scheduler := placement.SchedulerOf(workload.Newest(pods))
		if id.Kind == workload.Rollout && scheduler == v1.DefaultSchedulerName {
			c.world.Note("Argo Rollouts were left as they are. They can opt in too, and gain zones by it, but their pods are never moved.")
			continue
		}
		profile, isKnown := c.world.Profile(scheduler)
		hasOptedIn := isKnown && profile.Spreads
		hasTemplate := workload.TemplateOf(c.world.ControllerOf(id)) != nil
		if hasTemplate && !hasOptedIn {
			o.consider(id, pods, judge, sc)
		}
	}
	c.orderRollouts(o)
	return o
}

// consider records a workload as eligible to opt in, or as passed over with the first reason that applies. A lack of
// consent is reported late, so that no flag is suggested for a workload that an earlier reason rules out.
func (o *optIns) consider(id workload.ID, pods []*v1.Pod, judge *candidate.Judge, sc scenario) {
	whyNot := o.whyNotEditable(id, placement.SchedulerOf(workload.Newest(pods)))
	// needs has the permissions that the rollout takes, and hold is what forbids the rollout, if anything does.
	needs, hold := judge.Rollout(id)
	interrupts := needs.Consent != ""
	switch {
	case whyNot != "":
		o.passOver(id, whyNot)
	case slices.ContainsFunc(pods, workload.IsAtWork) && !slices.ContainsFunc(pods, podutil.IsPodReady):
		o.passOver(id, "none of its pods is ready, so its rollout might not finish")
	// An interruption gains no zone for a lone replica, or for pods that their volumes keep where they are.
	case interrupts && (len(pods) == 1 || slices.ContainsFunc(pods, o.cluster.world.IsTiedByVolume)):
		o.passOver(id, "its rollout would interrupt it, and could not spread it")
	// An opt-in before the drain runs with nodes cordoned, so a pod that is stopped first may find no room again.
	case interrupts && sc.optsInFirst:
		o.passOver(id, "its rollout would interrupt it, and might find no room")
	case hold.LacksPermission():
		o.passOver(id, "its rollout needs "+strings.Join(needs.Flags(), " "))
	case hold.Holds():
		o.passedOver[id] = hold
	default:
		o.eligible = append(o.eligible, id)
		o.interrupts[id] = needs.Consent
	}
}

// whyNotEditable returns why a workload must not or cannot opt in by an edit of its template, or "".
// scheduler is the scheduler that its newest pod has.
func (o *optIns) whyNotEditable(id workload.ID, scheduler string) string {
	controller := o.cluster.world.ControllerOf(id)
	template := workload.TemplateOf(controller)
	applicant := workload.ApplicantOf(metav1.ObjectMeta{Namespace: id.Namespace, Labels: template.Labels}, &template.Spec)
	// The pod's scheduler counts, and not the template's: a webhook may have chosen it, and would choose it again.
	applicant.SchedulerName = scheduler
	return cmp.Or(
		applicant.WhyNot(),
		o.cluster.whyNeeded(o, id, template),
		workload.WhyHookStays(controller),
		workload.WhyNotEdit(controller),
		whyNoRollout(controller),
	)
}

// orderRollouts sorts the eligible workloads so that no rollout takes room that a later rollout needs.
// First come the workloads that need free room, the largest pod first: each leaves a gap in which the next
// fits. Last come the workloads that are interrupted, since their pods go before their successors come.
func (c *cluster) orderRollouts(o *optIns) {
	// Lower keys go first. A negated size is below both constants, and is lowest for the largest pod.
	const middle, last = 1, 2
	sortKey := map[workload.ID]float64{}
	for _, id := range o.eligible {
		switch {
		case o.interrupts[id] != "":
			sortKey[id] = last
		case capacity.NeedsFreeRoom(c.world, id):
			sortKey[id] = -c.machines.BulkOf(workload.Newest(c.world.PodsOf(id)))
		default:
			sortKey[id] = middle
		}
	}
	slices.SortStableFunc(o.eligible, func(a, b workload.ID) int { return cmp.Compare(sortKey[a], sortKey[b]) })
}

// passOver records why a workload cannot opt in.
func (o *optIns) passOver(id workload.ID, why string) {
	o.passedOver[id] = candidate.Hold{Reason: candidate.CannotOptIn, Detail: why}
}

// whyNeeded returns why something else in the cluster needs a workload's template to stay as it is, or "".
func (c *cluster) whyNeeded(o *optIns, id workload.ID, template *v1.PodTemplateSpec) string {
	if webhook := c.world.WebhookServedBy(id.Namespace, template.Labels); webhook != "" {
		return "it serves the webhook " + webhook + ", without which SpreadPack's own pods may not be created"
	}
	if o.workloadRefs.Has(id) {
		return "an Argo Rollout may use its template, so an edit would start a canary"
	}
	return ""
}

// findWorkloadRefs returns the Deployments that may be the workloadRef of an Argo Rollout. A snapshot
// has no Rollouts, but their pods have the labels of the template that they were made from.
func findWorkloadRefs(w *world.World) sets.Set[workload.ID] {
	rolloutPods := map[string][]*v1.Pod{}
	for _, pod := range world.All[*v1.Pod](w) {
		if workload.Of(pod).Kind == workload.Rollout {
			rolloutPods[pod.Namespace] = append(rolloutPods[pod.Namespace], pod)
		}
	}
	workloadRefs := sets.New[workload.ID]()
	for id, controller := range w.Controllers() {
		hasTemplateLabels := labels.SelectorFromValidatedSet(workload.TemplateOf(controller).Labels)
		if id.Kind == workload.Deployment && slices.ContainsFunc(rolloutPods[id.Namespace], func(pod *v1.Pod) bool { return hasTemplateLabels.Matches(labels.Set(pod.Labels)) }) {
			workloadRefs.Insert(id)
		}
	}
	return workloadRefs
}

// whyNoRollout returns why a new template would not replace a workload's pods, or "".
func whyNoRollout(controller manifest.Object) string {
	if d, is := controller.(*appsv1.Deployment); is && d.Spec.Paused {
		return "it is paused"
	}
	if set, is := controller.(*appsv1.StatefulSet); is && set.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType {
		return "its pods are replaced only when they are deleted"
	}
	return ""
}

// play opts the eligible workloads in, in the world: it labels their namespaces as tenants where need be, and
// simulates their rollouts. A workload whose rollout is stuck or cannot be tried is no longer eligible afterwards.
func (o *optIns) play(ctx context.Context, progress func(string)) error {
	if err := o.labelTenants(ctx); err != nil {
		return err
	}
	c := o.cluster
	notSwitched, err := simulate.Switch(ctx, c.world, o.eligible, simulate.Options{SchedulerName: c.profile.Name, Progress: progress})
	for _, stuck := range notSwitched.Stuck {
		o.stuck = append(o.stuck, stuck)
		o.passOver(stuck.ID, "its rollout would not finish")
	}
	for _, id := range o.eligible {
		if why := notSwitched.Untried[id]; why != nil {
			c.world.Note("%s was not tried: %v", id, why)
			o.passOver(id, why.Error())
		}
	}
	o.eligible = slices.DeleteFunc(o.eligible, func(id workload.ID) bool { return o.passedOver[id].Holds() })
	return err
}

// labelTenants makes each namespace a tenant of its own name, if it has an eligible workload whose pods have no tenant.
func (o *optIns) labelTenants(ctx context.Context) error {
	c := o.cluster
	for _, id := range o.eligible {
		pod := workload.Newest(c.world.PodsOf(id))
		if c.profile.Policy.Tenant(pod) != "" || slices.Contains(o.tenants, id.Namespace) {
			continue
		}
		o.tenants = append(o.tenants, id.Namespace)
		namespace := world.Get[*v1.Namespace](c.world, "", id.Namespace).DeepCopy()
		if namespace == nil {
			// A snapshot need not have its Namespace objects.
			namespace = &v1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: id.Namespace}}
		}
		metav1.SetMetaDataLabel(&namespace.ObjectMeta, placement.TenantLabel, id.Namespace)
		if err := c.world.Apply(ctx, namespace); err != nil {
			return err
		}
	}
	return nil
}
