package perf

import (
	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/spreadpack/spreadpack/internal/placement"
	"github.com/spreadpack/spreadpack/test/internal/sandbox"
)

// The shape of every cluster here. Node i is in zone i mod 3 and pool i mod 5,
// and resident pod i is on node i mod nodes.
const (
	zones, pools   = 3, 5
	nodeCPUs       = 16
	nodesPerTenant = 10
	replicas       = 5
	residentCPU    = 400
	newPodCPU      = 250
)

// The functions below take strings, which are numbers for the Go benchmarks and
// template expressions for scheduler_perf.

func node(number, zone, pool string) *v1.Node {
	n := sandbox.Node("node-"+number, "zone-"+zone, "pool-"+pool, nodeCPUs)
	n.Labels[v1.LabelOSStable] = "linux"
	return n
}

// pod returns a pod as admission leaves it. It has a workload label and no owner,
// because scheduler_perf's garbage collector deletes pods of made-up owners.
func pod(app, tenant string, milliCPU int64, arm arm) *v1.Pod {
	t := sandbox.Template(app, arm.profile, milliCPU)
	t.GenerateName = "pod-"
	t.Labels[placement.WorkloadLabel], t.Labels[sandbox.TenantLabel] = app, "tenant-"+tenant
	t.Spec.TerminationGracePeriodSeconds = ptr.To[int64](0)
	t.Spec.ServiceAccountName = "default"
	t.Spec.Volumes = []v1.Volume{{Name: "kube-api-access", VolumeSource: v1.VolumeSource{Projected: &v1.ProjectedVolumeSource{Sources: []v1.VolumeProjection{
		{ServiceAccountToken: &v1.ServiceAccountTokenProjection{Path: "token", ExpirationSeconds: ptr.To[int64](3607)}},
		{ConfigMap: &v1.ConfigMapProjection{LocalObjectReference: v1.LocalObjectReference{Name: "kube-root-ca.crt"}}},
	}}}}}
	t.Spec.Containers[0].VolumeMounts = []v1.VolumeMount{{Name: "kube-api-access", MountPath: "/var/run/secrets/kubernetes.io/serviceaccount", ReadOnly: true}}
	arm.rule(&t)
	return &v1.Pod{ObjectMeta: t.ObjectMeta, Spec: t.Spec}
}

// resident returns a bound pod. Without rules it flatters the stock arms, which
// would otherwise pay for the rules of existing pods too.
func resident(app, tenant, node string, milliCPU int64, hasRules bool) *v1.Pod {
	arm := noRules
	if hasRules {
		arm = affinity
	}
	p := pod("resident-"+app, tenant, milliCPU, arm)
	p.Spec.NodeName = "node-" + node
	return p
}
