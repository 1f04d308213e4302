package placement

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"
)

// anyOS is the operating system of a pod that is not kept to one.
const anyOS v1.OSName = ""

// OSOf returns the node's operating system. Every kubelet sets the label, so only a
// node that was written by hand lacks it. Such a node is taken as Linux.
func OSOf(node *v1.Node) v1.OSName {
	return cmp.Or(v1.OSName(node.Labels[v1.LabelOSStable]), v1.Linux)
}

func declaredOS(pod *v1.Pod) v1.OSName {
	if pod.Spec.OS == nil {
		return anyOS
	}
	return pod.Spec.OS.Name
}

// os returns the operating system that the pod is kept to. Most Linux workloads never
// say that they are, so a pod that says nothing is taken as Linux. The exception is one
// whose other rules leave it no Linux node, as when it selects a Windows pool by name.
func (r Reach) os(reachesLinux func() bool) v1.OSName {
	switch {
	case r.declaredOS != anyOS:
		return r.declaredOS
	case slices.Contains(r.keys, v1.LabelOSStable):
		// The pod's selector has chosen, and may allow more than one.
		return anyOS
	case reachesLinux():
		return v1.Linux
	}
	return anyOS
}

// osWithin returns the operating system that the pod is kept to, or anyOS. A pod that neither names nor selects one
// is kept to Linux, if the cluster has several and the pod can use a Linux node. admits tells which nodes the pod's
// selector, affinity and tolerations allow.
func (v *View) osWithin(admits *Answers[bool]) v1.OSName {
	if v.index.systems.labelled() < 2 {
		// With one operating system there is nothing to guess, so no node is looked at.
		return v.reach.declaredOS
	}
	reachesLinux := func() bool {
		for id := range NodeID(len(v.index.nodes)) {
			if v.canUse(scope{admits, v1.Linux}, id) {
				return true
			}
		}
		return false
	}
	return v.reach.os(reachesLinux)
}

// runs reports whether the node runs the operating system. Every node runs anyOS.
func (x *Index) runs(id NodeID, os v1.OSName) bool {
	return os == anyOS || x.systems.byID[x.nodes[id].system].name == string(os)
}
