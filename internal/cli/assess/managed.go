package assess

import (
	"cmp"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spreadpack/spreadpack/internal/cluster/manifest"
	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
)

// Managed is the workloads that must opt in through one Helm release, Application or Kustomization.
type Managed struct {
	workload.Manager
	OptIn []workload.ID `json:"optIn"`
	// LeftOut lists its workloads that must not opt in, but would if all its manifests were edited.
	LeftOut []workload.ID `json:"leftOut,omitempty"`
}

// noteOptIns writes into the report which workloads opt in, what deploys them, and how their rollouts would disturb them.
func (r *Report) noteOptIns(w *world.World, o *optIns) {
	r.OptIn = append([]workload.ID{}, o.eligible...)
	r.Stuck = o.stuck
	r.Tenants = o.tenants
	r.Dips = []workload.ID{}
	for _, id := range o.eligible {
		r.Restarts += len(w.PodsOf(id))
		// A Deployment dips if its maxUnavailable lets the rollout be short of pods. One whose rollout interrupts it is
		// reported as interrupted instead.
		deployment, isDeployment := w.ControllerOf(id).(*appsv1.Deployment)
		if isDeployment && o.interrupts[id] == "" && workload.BudgetOf(deployment).Unavailable > 0 {
			r.Dips = append(r.Dips, id)
		}
	}
	r.Managed = groupByManager(w, o)
}

// groupByManager groups the eligible workloads by the Helm release, Application or Kustomization that deploys
// them, and where one edit can opt them all in. Each group also lists the workloads that this edit must leave out.
func groupByManager(w *world.World, o *optIns) (groups []Managed) {
	byManager := map[workload.Manager]*Managed{}
	for _, id := range o.eligible {
		if manager, found := workload.ManagerOf(w.ControllerOf(id)); found {
			byManager[manager] = cmp.Or(byManager[manager], &Managed{Manager: manager})
			byManager[manager].OptIn = append(byManager[manager].OptIn, id)
		}
	}
	// Such an edit would sweep in the manager's other workloads too, so find those that must keep their scheduler.
	for id, controller := range w.Controllers() {
		manager, _ := workload.ManagerOf(controller)
		group := byManager[manager]
		if group == nil {
			continue
		}
		// Assess passes over a workload that cannot opt in, and a Deployment whose template an Argo Rollout may use.
		isPassedOver := o.passedOver[id].Holds() || o.workloadRefs.Has(id)
		if wouldBeSweptIn(id, controller, group.Tool, isPassedOver) {
			group.LeftOut = append(group.LeftOut, id)
		}
	}
	for _, group := range slices.SortedFunc(maps.Values(byManager), func(a, b *Managed) int { return cmp.Compare(a.String(), b.String()) }) {
		groups = append(groups, *group)
	}
	return groups
}

// wouldBeSweptIn reports whether a workload must keep its scheduler, but would lose it if all the manifests that its
// tool deploys were edited at once. isPassedOver is whether assess has found that it cannot opt in.
func wouldBeSweptIn(id workload.ID, controller manifest.Object, tool workload.Tool, isPassedOver bool) bool {
	template := workload.TemplateOf(controller)
	templateForbids := workload.ApplicantOf(metav1.ObjectMeta{Labels: template.Labels}, &template.Spec).WhyNot() != ""
	if !templateForbids {
		// No tool can see a reason that lies outside the template.
		return isPassedOver || workload.IsProvidersNamespace(id.Namespace)
	}
	// Helm's post-renderer reads each template, and so leaves this workload alone. A kustomize patch cannot.
	if tool == workload.Helm {
		return false
	}
	// Assess may never have judged this workload. It is then at stake only if it has the default scheduler.
	return isPassedOver || template.Spec.SchedulerName == v1.DefaultSchedulerName
}
