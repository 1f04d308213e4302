package candidate

import (
	v1 "k8s.io/api/core/v1"
)

// Rules are what is asked before a pod is replaced.
type Rules struct {
	// AnyNodeWillDo is whether a move has succeeded wherever its new pod has landed. That takes
	// no steering, and so works under any scheduler.
	AnyNodeWillDo bool
	// mostConsent caps the consent that a user or a label has given.
	mostConsent Consent
	// ofOwner judges all of an owner's pods at once, and ofPod one of them. Where several rules give a hold, the first
	// lasting one is reported, or else the first.
	ofOwner []func(*Candidate) Hold
	ofPod   []func(*Candidate, *v1.Pod) Hold
}

// MustLeave is for pods whose node is being drained. It asks only whether a move would do harm.
var MustLeave = &Rules{
	AnyNodeWillDo: true,
	mostConsent:   AllowDowntime,
	ofOwner: []func(*Candidate) Hold{
		(*Candidate).methodOwnerHold,
		(*Candidate).recentFailureHold,
	},
	ofPod: []func(*Candidate, *v1.Pod) Hold{
		(*Candidate).drainDeviceHold,
		(*Candidate).podGroupHold,
		(*Candidate).methodPodHold,
		(*Candidate).optOutHold,
		(*Candidate).doNotDisruptHold,
		// Permission comes last, so that it is asked for only where it would be enough.
		(*Candidate).permissionHold,
	},
}

// WorthIt is for pods that could as well stay. It also asks whether a move is worth its risk.
var WorthIt = &Rules{
	// No gain of rebalancing is worth a workload's last pod.
	mostConsent: AllowRestart,
	ofOwner: []func(*Candidate) Hold{
		(*Candidate).optInHold,
		(*Candidate).pausedHold,
		(*Candidate).methodOwnerHold,
		(*Candidate).recentFailureHold,
		(*Candidate).readinessHold,
		(*Candidate).earlierRestartHold,
	},
	ofPod: []func(*Candidate, *v1.Pod) Hold{
		(*Candidate).criticalHold,
		(*Candidate).deviceClaimHold,
		(*Candidate).podGroupHold,
		(*Candidate).methodPodHold,
		(*Candidate).tiedVolumeHold,
		(*Candidate).optOutHold,
		(*Candidate).sourceNodeHold,
		(*Candidate).affinityHold,
		(*Candidate).doNotDisruptHold,
		(*Candidate).ageHold,
		(*Candidate).permissionHold,
	},
}

// RulesOf returns MustLeave for a drain's move, and WorthIt for any other.
func RulesOf(mustLeave bool) *Rules {
	if mustLeave {
		return MustLeave
	}
	return WorthIt
}
