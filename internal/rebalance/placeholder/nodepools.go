package placeholder

import (
	"context"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/tools/cache"

	"github.com/spreadpack/spreadpack/internal/cluster/snapshot"
)

var nodePoolResource = schema.GroupVersionResource{Group: "karpenter.sh", Version: "v1", Resource: "nodepools"}

// nodePool has the few fields of a Karpenter NodePool that this package reads.
type nodePool struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Template struct {
			Spec struct {
				Requirements []v1.NodeSelectorRequirement `json:"requirements"`
			} `json:"spec"`
		} `json:"template"`
		Disruption struct {
			ConsolidationPolicy string `json:"consolidationPolicy"`
			ConsolidateAfter    string `json:"consolidateAfter"`
		} `json:"disruption"`
	} `json:"spec"`
}

// zones returns the zones that the pool's requirements list under any of the given zone labels.
func (p nodePool) zones(labels []string) (zones []string) {
	for _, r := range p.Spec.Template.Spec.Requirements {
		if r.Operator == v1.NodeSelectorOpIn && slices.Contains(labels, r.Key) {
			zones = append(zones, r.Values...)
		}
	}
	return zones
}

// removesNodesInUse reports whether Karpenter consolidates nodes of this pool that still run pods.
// It is false for the zero value, which stands for a node that is in no NodePool.
func (p nodePool) removesNodesInUse() bool {
	disruption := p.Spec.Disruption
	return p.Name != "" && disruption.ConsolidationPolicy != "WhenEmpty" && disruption.ConsolidateAfter != "Never"
}

// poolWatch keeps a cache of Karpenter's NodePools. Its informer starts on first use.
type poolWatch struct {
	client dynamic.Interface
	// store is nil until the informer has synced.
	store cache.Store
	// notServed is when the API server last said that it has no such resource.
	notServed time.Time
}

// byName returns the NodePools by name, or nil if Karpenter is not installed. It starts the informer
// if need be, which then lives as long as ctx.
func (w *poolWatch) byName(ctx context.Context) (map[string]nodePool, error) {
	if err := w.start(ctx); err != nil || w.store == nil {
		return nil, err
	}
	pools := map[string]nodePool{}
	for _, object := range w.store.List() {
		var pool nodePool
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.(*unstructured.Unstructured).Object, &pool); err != nil {
			return nil, fmt.Errorf("reading Karpenter's NodePools: %w", err)
		}
		pools[pool.Name] = pool
	}
	return pools, nil
}

// start runs the informer and waits for it to sync, unless it runs already. If Karpenter is not installed,
// start leaves the store nil, and does not look again until snapshot.AskAgainAfter has passed.
func (w *poolWatch) start(ctx context.Context) error {
	if w.store != nil || time.Since(w.notServed) < snapshot.AskAgainAfter {
		return nil
	}
	// An informer would retry for ever on a missing CRD, so one small request checks for that first.
	_, err := w.client.Resource(nodePoolResource).List(ctx, metav1.ListOptions{Limit: 1})
	switch {
	case apierrors.IsNotFound(err):
		w.notServed = time.Now()
		return nil
	case err != nil:
		return fmt.Errorf("listing Karpenter's NodePools: %w", err)
	}
	informer := dynamicinformer.NewFilteredDynamicInformer(w.client, nodePoolResource, metav1.NamespaceAll, 0, nil, nil).Informer()
	go informer.RunWithContext(ctx)
	if !cache.WaitFor(ctx, "", informer.HasSyncedChecker()) {
		return ctx.Err()
	}
	w.store = informer.GetStore()
	return nil
}
