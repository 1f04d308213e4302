// Package audit judges how well a cluster's workloads are spread and packed.
//
// A check reports a fault as a finding, with find, and a mere risk as advice, with advise. A domain is one value of a
// topology key, such as a zone. A workload's reach is the nodes that its pods could use if those had room.
package audit

import (
	"context"
	"fmt"

	v1 "k8s.io/api/core/v1"

	"github.com/spreadpack/spreadpack/internal/cluster/diagnose"
	"github.com/spreadpack/spreadpack/internal/cluster/measure"
	"github.com/spreadpack/spreadpack/internal/cluster/workload"
	"github.com/spreadpack/spreadpack/internal/cluster/world"
	"github.com/spreadpack/spreadpack/internal/rebalance/capacity"
)

// Report is the state of one namespace, or of all.
type Report struct {
	Zones     measure.ZoneMap     `json:"zones"`
	Workloads []*measure.Workload `json:"workloads"`
	Tenants   []Tenant            `json:"tenants"`
	// Findings are faults. Advice is risks, which a healthy cluster may have.
	Findings []Finding `json:"findings"`
	Advice   []Finding `json:"advice"`
}

// An auditor runs the checks on one world, and collects their results in its Report.
type auditor struct {
	*world.World
	Report
	measured  *measure.Cluster
	machines  *capacity.Machines
	namespace string
	// profile decides the zones and tenants in checks that are about the whole cluster.
	profile    world.Profile
	schedulers *diagnose.Schedulers
	// unserved caches, by schedulerName, why no scheduler answers to that name. No causes means that one does.
	unserved map[string][]diagnose.Cause
	// labelled is built when selectsOnly first needs it.
	labelled labelIndex
	// suspects has the Deployments whose rollout checkRollouts may try.
	suspects []suspect
}

// Run audits a namespace, or all of them if it is empty. The checks of nodes and zones are always of the whole cluster.
func Run(ctx context.Context, cluster *world.World, namespace string, progress func(string)) (*Report, error) {
	progress("Measuring the workloads")
	measured, err := measure.New(ctx, cluster)
	if err != nil {
		return nil, err
	}
	a := &auditor{
		World: cluster, measured: measured, machines: capacity.MachinesOf(cluster, measured), namespace: namespace, profile: cluster.SpreadProfile(""),
		Report:     Report{Workloads: []*measure.Workload{}, Tenants: []Tenant{}, Findings: []Finding{}, Advice: []Finding{}},
		schedulers: diagnose.FindSchedulers(cluster), unserved: map[string][]diagnose.Cause{},
	}
	for _, w := range measured.Workloads {
		if a.covers(w.Namespace) {
			a.Workloads = append(a.Workloads, w)
		}
	}
	if namespace != "" && len(a.Workloads) == 0 {
		// Only a snapshot that has the namespaces can tell a misspelt name from an empty namespace.
		if cluster.Lacks("namespaces") == "" && world.Get[*v1.Namespace](cluster, "", namespace) == nil {
			return nil, fmt.Errorf("there is no namespace %q; -A audits all of them", namespace)
		}
		cluster.Note("The namespace %s has no pods; -A audits all namespaces.", namespace)
	}
	nodes := measured.Everywhere.Nodes
	pods := world.All[*v1.Pod](cluster)
	a.Zones = measure.NewZoneMap(a.profile.Policy, nodes, pods, measure.ShortNames(a.Workloads))

	if err := a.checkNodeLabels(ctx); err != nil {
		return nil, err
	}
	if err := a.checkZones(ctx); err != nil {
		return nil, err
	}
	for i, w := range a.Workloads {
		progress(fmt.Sprintf("Auditing: %d workloads so far", i))
		if err := a.checkWorkload(ctx, w); err != nil {
			return nil, fmt.Errorf("%s: %w", w.ID, err)
		}
	}
	a.checkIdleTemplates()
	a.checkAgents(pods)
	a.checkMoves(pods)
	a.checkTenants()
	// This comes last, since checkWorkload has collected the Deployments whose rollouts it simulates.
	return &a.Report, a.checkRollouts(ctx, len(nodes)+len(pods), progress)
}

// covers reports whether the audit is about the given namespace.
func (a *auditor) covers(namespace string) bool { return a.namespace == "" || a.namespace == namespace }

// find reports a fault, which makes the audit exit with code 1.
func (a *auditor) find(kind string, id workload.ID, fact Fact) {
	a.Findings = append(a.Findings, Finding{kind, id, fact})
}

// advise reports a risk that a healthy cluster may have. It does not change the exit code.
func (a *auditor) advise(kind string, id workload.ID, fact Fact) {
	a.Advice = append(a.Advice, Finding{kind, id, fact})
}
