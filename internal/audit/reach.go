package audit

import (
	"context"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/spreadpack/spreadpack/internal/workload"
	"github.com/spreadpack/spreadpack/internal/world"
)

// reach is where pods with the same constraints could go.
type reach struct {
	nodes []*v1.Node
	// domains caches the values that the nodes have, by the name of a domain.
	domains map[string]sets.Set[string]
}

func newReach(nodes []*v1.Node) *reach { return &reach{nodes, map[string]sets.Set[string]{}} }

// reachOf returns the reach of a workload's newest pod. A volume limits it only
// if the replicas share it; a new replica would get a volume of its own anywhere.
func (a *auditor) reachOf(ctx context.Context, pods []*v1.Pod) (*reach, error) {
	var claims []*v1.PersistentVolumeClaim
	if len(pods) > 1 {
		claims = a.sharedClaims(pods)
	}
	nodes, key, err := a.Reach(ctx, workload.Newest(pods), claims...)
	if a.reaches[key] == nil {
		a.reaches[key] = newReach(nodes)
	}
	return a.reaches[key], err
}

// sharedClaims returns the claims that all of the pods use.
func (a *auditor) sharedClaims(pods []*v1.Pod) (claims []*v1.PersistentVolumeClaim) {
	for _, volume := range pods[0].Spec.Volumes {
		name := world.ClaimName(pods[0], &volume)
		claim := world.Get[*v1.PersistentVolumeClaim](a.World, pods[0].Namespace, name)
		lacksIt := func(pod *v1.Pod) bool {
			return !slices.ContainsFunc(pod.Spec.Volumes, func(v v1.Volume) bool { return world.ClaimName(pod, &v) == name })
		}
		if claim != nil && !slices.ContainsFunc(pods, lacksIt) {
			claims = append(claims, claim)
		}
	}
	return claims
}

// claimWith returns a shared claim that has only this access mode, or nil.
func (a *auditor) claimWith(mode v1.PersistentVolumeAccessMode, pods []*v1.Pod) *v1.PersistentVolumeClaim {
	for _, claim := range a.sharedClaims(pods) {
		if slices.Equal(claim.Spec.AccessModes, []v1.PersistentVolumeAccessMode{mode}) {
			return claim
		}
	}
	return nil
}

func (r *reach) values(name string, of func(*v1.Node) string) sets.Set[string] {
	if r.domains[name] == nil {
		r.domains[name] = sets.New[string]()
		for _, node := range r.nodes {
			r.domains[name].Insert(of(node))
		}
	}
	return r.domains[name]
}

// labelled returns the values that the nodes have for a label, and "" for none.
func (r *reach) labelled(key string) sets.Set[string] {
	return r.values("label "+key, func(node *v1.Node) string { return node.Labels[key] })
}

// spare counts the values of a label that none of the hosts has.
func (r *reach) spare(key string, hosts []*v1.Node) int {
	domains, taken := r.labelled(key), sets.New[string]()
	for _, host := range hosts {
		if domains.Has(host.Labels[key]) {
			taken.Insert(host.Labels[key])
		}
	}
	return domains.Len() - taken.Len()
}

// cover takes the nodes of the replicas, one for each. A node with no such label
// covers nothing, and may be lost along with any domain.
func (r *reach) cover(name string, of func(*v1.Node) string, hosts []*v1.Node) Coverage {
	counts := map[string]int{}
	for _, host := range hosts {
		counts[of(host)]++
	}
	unlabelled, reachable := counts[""], r.values(name, of)
	delete(counts, "")
	c := Coverage{Covered: len(counts), Reachable: reachable.Len()}
	if reachable.Has("") {
		c.Reachable--
	}
	for domain := range counts {
		if !reachable.Has(domain) {
			c.Reachable++
		}
	}
	c.LeftAfterWorst = len(hosts) - unlabelled - slices.Max(append(slices.Collect(maps.Values(counts)), 0))
	return c
}
