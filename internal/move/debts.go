package move

import (
	"context"
	"encoding/json"
	"fmt"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// DebtsAnnotation is on a drained node, and has its Debts as JSON. An evicted pod takes its own record with it,
// so this is how a later run, or another process, knows that a workload has yet to get a pod back.
const DebtsAnnotation = "spreadpack.io/owed"

// A Debt is a workload whose pods a drain takes away before they have successors.
type Debt struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// Pods is how many must have proved themselves in the end.
	Pods int `json:"pods"`
	// IsBuiltIn is whether the controller is one of Kubernetes' own, so that a snapshot shows if it is gone.
	IsBuiltIn bool `json:"builtIn,omitempty"`
}

// DebtsOf returns the debts that are noted on a node. A node that has been uncordoned has none, since that ends its drain.
func DebtsOf(node *v1.Node) (debts []Debt, _ error) {
	text, found := node.Annotations[DebtsAnnotation]
	if !found || !node.Spec.Unschedulable {
		return nil, nil
	}
	if err := json.Unmarshal([]byte(text), &debts); err != nil {
		return nil, fmt.Errorf("the annotation %s of the node %s cannot be read: %w; once its workloads are whole, remove it: kubectl annotate node %[2]s %[1]s-", DebtsAnnotation, node.Name, err)
	}
	return debts, nil
}

// Cordon closes a node, and replaces its debts.
func (c Client) Cordon(ctx context.Context, node string, debts []Debt, dryRun ...string) error {
	return c.patchNode(ctx, node, debts, map[string]bool{"unschedulable": true}, dryRun)
}

// SetDebts replaces a node's debts.
func (c Client) SetDebts(ctx context.Context, node string, debts []Debt) error {
	return c.patchNode(ctx, node, debts, nil, nil)
}

// patchNode sets some fields of a node's spec, and its debts. With no debts, it removes their annotation.
func (c Client) patchNode(ctx context.Context, node string, debts []Debt, spec map[string]bool, dryRun []string) error {
	var patch struct {
		Metadata struct {
			Annotations map[string]*string `json:"annotations"`
		} `json:"metadata"`
		Spec map[string]bool `json:"spec,omitempty"`
	}
	patch.Spec = spec
	patch.Metadata.Annotations = map[string]*string{DebtsAnnotation: nil}
	if len(debts) > 0 {
		patch.Metadata.Annotations[DebtsAnnotation] = new(encode(debts))
	}
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	_, err = c.CoreV1().Nodes().Patch(ctx, node, types.MergePatchType, body, metav1.PatchOptions{DryRun: dryRun})
	return err
}
