package candidate

import (
	"cmp"

	v1 "k8s.io/api/core/v1"

	"github.com/spreadpack/spreadpack/internal/placement"
)

// A Machine holds the facts about a node that matter to a move, but that no scheduler filter checks.
type Machine struct {
	Kind MachineKind
	// memory is the allocatable bytes.
	memory int64
}

// MachineKind is equal for nodes whose pods may be moved to the same targets.
type MachineKind struct {
	os, architecture string
	isSpot           bool
}

// MachineOf reads a node's labels and status.
func MachineOf(node *v1.Node) Machine {
	info := node.Status.NodeInfo
	os := cmp.Or(node.Labels[v1.LabelOSStable], info.OperatingSystem, string(v1.Linux))
	return Machine{
		Kind: MachineKind{
			// A Windows image is made for one build of Windows.
			os:           os + node.Labels[v1.LabelWindowsBuild],
			architecture: cmp.Or(node.Labels[v1.LabelArchStable], info.Architecture),
			isSpot:       placement.IsSpot(node),
		},
		memory: node.Status.Allocatable.Memory().Value(),
	}
}

// Platform returns the operating system and the architecture, as in "linux/amd64". Machines of one platform run the same
// images.
func (m Machine) Platform() string { return m.Kind.os + "/" + m.Kind.architecture }
