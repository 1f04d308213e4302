// Package audit judges how well a cluster's workloads are spread and packed.
package audit

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/spreadpack/spreadpack/internal/diagnose"
	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/internal/workload"
	"github.com/spreadpack/spreadpack/internal/world"
	"github.com/spreadpack/spreadpack/internal/zonemap"
)

// Report is the state of one namespace, or of all.
type Report struct {
	Zones     zonemap.Map `json:"zones"`
	Workloads []Workload  `json:"workloads"`
	Tenants   []Tenant    `json:"tenants"`
	// Findings are faults. A healthy cluster has none, but may still get Advice.
	Findings []Finding `json:"findings"`
	Advice   []Finding `json:"advice"`
}

// Finding is something to act on.
type Finding struct {
	Type    string `json:"type"`
	Subject string `json:"subject"`
	Message string `json:"message"`
	Fix     string `json:"fix"`
}

type auditor struct {
	*world.World
	Report
	// policy names the zones and tenants of the cluster as a whole.
	policy     placement.Policy
	schedulers *diagnose.Schedulers
	unserved   map[string][]diagnose.Cause
	reaches    map[string]*reach
	everywhere *reach
	suspects   []suspect
}

// Run audits a namespace, or all of them if it is empty.
func Run(ctx context.Context, cluster *world.World, namespace string, progress func(string)) (*Report, error) {
	a := &auditor{
		World:      cluster,
		Report:     Report{Workloads: []Workload{}, Tenants: []Tenant{}, Findings: []Finding{}, Advice: []Finding{}},
		policy:     cluster.SpreadProfile("").Policy,
		schedulers: diagnose.FindSchedulers(cluster),
		unserved:   map[string][]diagnose.Cause{},
		reaches:    map[string]*reach{},
	}
	nodes, pods := world.All[*v1.Node](cluster), world.All[*v1.Pod](cluster)
	a.everywhere = newReach(nodes)
	inScope := func(pod *v1.Pod) bool {
		return (namespace == "" || pod.Namespace == namespace) && !placement.IsLeaving(pod) && !placement.IsNodeAgent(pod)
	}
	audited := slices.DeleteFunc(slices.Clone(pods), func(pod *v1.Pod) bool { return !inScope(pod) })
	if namespace != "" && len(audited) == 0 {
		if cluster.Lacks("namespaces") == "" && world.Get[*v1.Namespace](cluster, "", namespace) == nil {
			return nil, fmt.Errorf("there is no namespace %q; -A audits all of them", namespace)
		}
		cluster.Note("The namespace %s has no pods; -A audits all namespaces.", namespace)
	}

	a.Zones = zonemap.New(a.policy, nodes, pods, func(pod *v1.Pod) string {
		if !inScope(pod) {
			return ""
		}
		return a.workloadOf(pod).Name
	})
	if err := a.checkNodeLabels(ctx); err != nil {
		return nil, err
	}
	for id, replicas := range groupBy(audited, a.workloadOf) {
		progress(fmt.Sprintf("Auditing: %d workloads so far", len(a.Workloads)))
		if err := a.checkWorkload(ctx, id, replicas); err != nil {
			return nil, fmt.Errorf("%s: %w", id, err)
		}
	}
	a.checkTenants(nodes, pods, inScope)
	return &a.Report, a.checkRollouts(ctx, len(nodes)+len(pods), progress)
}

// groupBy yields each workload with its pods, by namespace and name.
func groupBy(pods []*v1.Pod, workloadOf func(*v1.Pod) workload.ID) iter.Seq2[workload.ID, []*v1.Pod] {
	groups := map[workload.ID][]*v1.Pod{}
	for _, pod := range pods {
		id := workloadOf(pod)
		groups[id] = append(groups[id], pod)
	}
	return func(yield func(workload.ID, []*v1.Pod) bool) {
		for _, id := range slices.SortedFunc(maps.Keys(groups), workload.ID.Compare) {
			if !yield(id, groups[id]) {
				return
			}
		}
	}
}

// workloadOf groups pods as they are spread: by workload label, else by owner.
func (a *auditor) workloadOf(pod *v1.Pod) workload.ID {
	if name := a.policy.WorkloadName(pod); name != "" {
		return workload.ID{Kind: "Workload", Namespace: pod.Namespace, Name: name}
	}
	return workload.Of(pod)
}

func (a *auditor) find(kind string, subject fmt.Stringer, message, fix string) {
	a.Findings = append(a.Findings, Finding{kind, subject.String(), message, fix})
}

func (a *auditor) advise(kind string, subject fmt.Stringer, message, fix string) {
	a.Advice = append(a.Advice, Finding{kind, subject.String(), message, fix})
}

// checkNodeLabels looks only at nodes that ordinary pods can use, since control
// plane nodes often have no pool.
func (a *auditor) checkNodeLabels(ctx context.Context) error {
	nodes, _, err := a.Reach(ctx, &v1.Pod{})
	for _, term := range []struct {
		kind, name, key, effect string
		of                      func(*v1.Node) string
	}{
		{"NoZoneLabel", "zone", a.policy.ZoneLabels[0], "replicas are spread over nodes instead", a.SpreadProfile("").Zone},
		{"NoPoolLabel", "pool", "one of pool.nodeLabels", "replicas are not spread over pools", a.policy.Pool},
	} {
		var without []string
		for _, node := range nodes {
			if term.of(node) == "" {
				without = append(without, node.Name)
			}
		}
		slices.Sort(without)
		fix := fmt.Sprintf("Label them with %s, or name your own label in %s.nodeLabels.", term.key, term.name)
		switch len(without) {
		case 0:
		case len(nodes):
			a.Advice = append(a.Advice, Finding{term.kind, "Nodes", fmt.Sprintf("No node has a %s label, so %s.", term.name, term.effect), fix})
		default:
			a.Findings = append(a.Findings, Finding{term.kind, "Nodes",
				fmt.Sprintf("%d of %d have no %s label: %s.", len(without), len(nodes), term.name, diagnose.List(without)), fix})
		}
	}
	return err
}
