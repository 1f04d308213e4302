package spreadpack

import (
	"maps"
	"sync/atomic"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/spreadpack/spreadpack/internal/placement"
)

// namespaceTenants is the namespaces that name the tenant of all their pods.
type namespaceTenants struct {
	store cache.Indexer
	index string
	// isStale is set under the store's lock, so a read that follows it sees the change.
	isStale atomic.Bool
	// byNamespace belongs to the scheduling cycle.
	byNamespace map[string]string
}

const namesATenant = "true"

// watchTenants starts to follow the tenant labels of namespaces. It learns of changes through an index function,
// which the store calls as it changes. An event handler would hear of a change only after the lister shows it, and
// in a dry run never.
func watchTenants(namespaces cache.SharedIndexInformer, profile string) (*namespaceTenants, error) {
	t := &namespaceTenants{store: namespaces.GetIndexer(), index: Name + "/" + profile}
	return t, namespaces.AddIndexers(cache.Indexers{t.index: func(object any) ([]string, error) {
		if object.(*v1.Namespace).Labels[placement.TenantLabel] == "" {
			return nil, nil
		}
		// The store calls this function for the old object too, so the removal of a label is also noticed.
		t.isStale.Store(true)
		return []string{namesATenant}, nil
	}})
}

// refresh reads the namespaces' tenants again if they may be stale, and reports whether any has changed since the
// last call.
func (t *namespaceTenants) refresh() bool {
	if !t.isStale.Swap(false) {
		return false
	}
	before := t.byNamespace
	t.byNamespace = map[string]string{}
	named, _ := t.store.ByIndex(t.index, namesATenant) // The index exists.
	for _, object := range named {
		namespace := object.(*v1.Namespace)
		t.byNamespace[namespace.Name] = namespace.Labels[placement.TenantLabel]
	}
	return !maps.Equal(before, t.byNamespace)
}

// of returns the namespace's tenant as of the last refresh, or "".
func (t *namespaceTenants) of(namespace string) string { return t.byNamespace[namespace] }
