package spreadpack

import (
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
	schedutil "k8s.io/kubernetes/pkg/scheduler/util"
)

// ports is a list of host ports. A replica with a host port raises its node's Host term, but also makes the
// filters reject that node for the next replica. The walk compares ports itself, or it would probe all such nodes
// first.
type ports []fwk.ProtocolPort

func portsOf(pod *v1.Pod) (wanted ports) {
	for _, port := range schedutil.GetHostPorts(pod) {
		wanted = append(wanted, *fwk.NewProtocolPort(string(port.Protocol), port.HostPort))
	}
	return wanted
}

// portsTakenOn returns the host ports that are in use on all of the node's addresses. A port that is in use on
// only one address is left to the NodePorts filter.
func portsTakenOn(info fwk.NodeInfo) ports {
	return slices.Collect(maps.Keys(info.GetUsedPorts()[fwk.DefaultBindAllHostIP]))
}

func (p ports) overlap(other ports) bool {
	return slices.ContainsFunc(p, func(port fwk.ProtocolPort) bool { return slices.Contains(other, port) })
}
